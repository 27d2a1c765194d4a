"""The gap before and after legitimate factors, each factor's part in it, and which are proxies."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.controls import section
from evenhand.analyses.controls.holes import hidden_gaps, unknown_group
from evenhand.analyses.controls.regressors import Control
from evenhand.analyses.controls.tables import (
    ADJUSTED_COLUMNS,
    DRIVER_COLUMNS,
    UNEXPLAINED,
    adjusted_tests,
    estimated_gaps,
    regression_of,
)
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.limits import MAX_CONTROLS
from evenhand.policy.holes import Hole
from evenhand.policy.results import TESTS
from evenhand.policy.summaries import Summaries
from evenhand.policy.tables import stacked, to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.settings import Several
from evenhand.store.manifest import Kind, RunParameters


class Controls(Analysis):
    name = "controls"
    takes_probabilities = True
    summaries = {"adjusted": Schema(ADJUSTED_COLUMNS, groups("group", "privileged"))}
    tables = {"drivers": Schema(DRIVER_COLUMNS, groups("group", "privileged"))}

    controls: Several[str] = Field((), max_length=MAX_CONTROLS)
    """Columns that may rightly bear on the decision, such as income."""

    def mistakes(self, audit: Audit) -> Iterator[str]:
        if UNEXPLAINED in self.controls:
            yield f"controls: the name {UNEXPLAINED!r} is reserved. Rename that column"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(self.controls) and not audit.columns.amount

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs.holding(self.controls, "controls")

    def run(self, context: Context) -> Output:
        rows, parameters = context.population.whole(), context.parameters
        controls = [Control.read(rows, name) for name in dict.fromkeys(self.controls)]
        adjusted, drivers, notes, holes = list[dict[str, Any]](), [], [], list[Hole]()
        for attribute in parameters.attributes:
            # An attribute may be held equal while another is examined, but not against itself.
            own = {c for name in attribute.columns for c in context.audit.columns_of(name)}
            others = [each for each in controls if each.name not in own]
            regression = regression_of(rows, rows.groups(attribute), attribute, others)
            if attribute.estimated:
                stats = context.summaries[context.key].group_stats(attribute)
                gaps = list(estimated_gaps(stats, attribute, parameters.policy))
            elif regression:
                gaps = list(regression.adjusted(parameters.policy.conf_level))
                drivers += list(regression.drivers(parameters.mask_below))
            else:
                gaps = []
                notes.append(
                    f"The controls were not applied to {attribute.name}: that takes people of "
                    f"{attribute.privileged} and of another group, and a control other than itself."
                )
            adjusted += gaps
            holes += unknown_group(context, attribute, others)
            holes += hidden_gaps(context, attribute, regression, gaps) if regression else ()
        tables = {
            "adjusted": to_frame(adjusted, ADJUSTED_COLUMNS),
            "drivers": to_frame(
                drivers, DRIVER_COLUMNS | {"privileged": "str", "is_private": "bool"}
            ),
        }
        tests = self.compute(context.summaries[context.key].beside(tables), parameters).tables
        return Output(
            {**tables, **tests},
            remarks=Remarks(notes=tuple(notes), holes=tuple(holes)),
        )

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        if not parameters.earns_passes:
            return Output()
        return Output(
            {TESTS: stacked(adjusted_tests(summaries.tables["adjusted"], parameters.policy))}
        )

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("What drives the gap", list(section.controls(view)))
