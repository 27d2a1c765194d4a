"""Scales, training and mitigation. Its `stages` come first, and make the models' rows."""

from collections.abc import Iterator

from evenhand.analyses.analysis import Analysis
from evenhand.analyses.study import mitigation_section, model_section
from evenhand.audit_file.schema import Audit
from evenhand.document.blocks import Section
from evenhand.document.view import View
from evenhand.rows.guards import has_values
from evenhand.rows.needs import Needs
from evenhand.scales.guards import answer_guards
from evenhand.scales.of_audit import keys_of, raw_features
from evenhand.store.manifest import Kind


class Study(Analysis):
    name = "study"
    tables = {
        name: {}
        for name in (
            *("scores", "reliability", "grid", "tree", "trained_on"),
            *("repeats", "improvement", "changes"),
        )
    }

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.scales or audit.model or audit.mitigation)

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        keys, features = keys_of(audit), raw_features(audit)
        names = [*(item for key in keys for item in key.items), *features]
        if audit.mitigation and audit.columns.score:
            names.append(audit.columns.score)
        if names and audit.columns.id:
            names.append(audit.columns.id)
        return Needs(
            score=bool(audit.mitigation),
            covariates=tuple(names),
            guards=(*(g for key in keys for g in answer_guards(key)), *map(has_values, features)),
        )

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Mitigation", list(mitigation_section.mitigation(view)))

    def appendices(self, view: View) -> Iterator[Section]:
        yield Section("Scales", list(model_section.scales(view)))
        yield Section("The model", list(model_section.trained_model(view)))
