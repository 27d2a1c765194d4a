"""The report on scales, training and mitigation. The stages of `modeling` make its tables."""

from collections.abc import Iterator
from typing import Any

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.study import alternatives_section, mitigation_section, model_section
from evenhand.analyses.study.columns import TABLES
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Cell, RestsOn, Schema, everyone, nobody
from evenhand.labels import INTERSECTION_JOINER
from evenhand.policy.attributes import UNKNOWN
from evenhand.policy.summaries import BASELINE, JOINT
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.store.manifest import Kind


def _its_group(row: Any) -> list[Cell]:
    """A measure over all groups leaves out the small ones, and is a mean over many splits."""
    return [Cell(row.attribute, row.group)] if row.group else []


_RESTS_ON: dict[str, RestsOn] = {
    **dict.fromkeys(["repeats", "improvement"], _its_group),
    "changes": lambda row: [Cell(row.attribute, row.group or UNKNOWN)],
    # A tree's section stops above any node of too few people.
    **dict.fromkeys(["reliability", "grid", "tree", "proxies"], nobody),
}
_COMPARED = "methods", "alternatives"
_OF_EVERYONE = ("selection_rate", "accuracy", "balanced_accuracy"), everyone


class Study(Analysis):
    name = "study"
    days = "matured"
    tables = {name: Schema(TABLES[name], _RESTS_ON.get(name)) for name in TABLES} | {
        name: Schema(TABLES[name], nobody, needs_labels=True, partly=_OF_EVERYONE)
        for name in _COMPARED
    }

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.scales or audit.model or audit.mitigation)

    def run(self, context: Context) -> Output:
        """The stages' tables. For `disclosure`, they learn whose held-out rows they are of."""
        tables, mitigation = dict(context.made), context.audit.mitigation
        if mitigation:
            held_out = min(context.summaries, key=lambda key: key.model in (BASELINE, JOINT)).model
            about = {"model": held_out, "attribute": INTERSECTION_JOINER.join(mitigation.sensitive)}
            for name in tables.keys() & {"repeats", "improvement", "changes", *_COMPARED}:
                tables[name] = tables[name].assign(**about)
        return Output(tables)

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Mitigation", list(mitigation_section.mitigation(view)))
        yield Section("Group-blind alternatives", list(alternatives_section.alternatives(view)))

    def appendices(self, view: View) -> Iterator[Section]:
        yield Section("Scales", list(model_section.scales(view)))
        yield Section("The model", list(model_section.trained_model(view)))
