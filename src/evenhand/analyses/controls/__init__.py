"""The gap before and after legitimate factors, each factor's part in it, and which are proxies."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.controls import section
from evenhand.analyses.controls.regressors import Control, factor_of
from evenhand.analyses.controls.tables import (
    ADJUSTED_COLUMNS,
    DRIVER_COLUMNS,
    UNEXPLAINED,
    Regression,
    adjusted_tests,
    estimated_gaps,
)
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.limits import MAX_CONTROLS
from evenhand.policy.attributes import UNKNOWN, Attribute
from evenhand.policy.holes import LEAST_UNKNOWN_GROUP, Hole
from evenhand.policy.missing_data import unknown_as_a_group
from evenhand.policy.results import TESTS
from evenhand.policy.summaries import Summaries
from evenhand.policy.tables import stacked, to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.rows.rows import Rows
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
            if attribute.estimated:
                adjusted += estimated_gaps(
                    context.summaries[context.key].group_stats(attribute),
                    attribute,
                    parameters.policy,
                )
                continue
            # An attribute may be held equal while another is examined, but not against itself.
            own = {c for name in attribute.columns for c in context.audit.columns_of(name)}
            others = [each for each in controls if each.name not in own]
            holes += _unknown_group(context, attribute, others) if others else ()
            if regression := others and _regression(
                rows, rows.groups(attribute), attribute, others
            ):
                adjusted += list(regression.adjusted(parameters.policy.conf_level))
                drivers += list(regression.drivers(parameters.mask_below))
            else:
                notes.append(
                    f"The controls were not applied to {attribute.name}: that takes people of "
                    f"{attribute.privileged} and of another group, and a control other than itself."
                )
        tables = {
            "adjusted": to_frame(adjusted, ADJUSTED_COLUMNS),
            "drivers": to_frame(
                drivers, DRIVER_COLUMNS | {"privileged": "str", "is_private": "bool"}
            ),
        }
        tests = self.compute(context.summaries[context.key].beside(tables), parameters).tables
        return Output({**tables, **tests}, remarks=Remarks(notes=tuple(notes), holes=tuple(holes)))

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        if not parameters.earns_passes:
            return Output()
        return Output(
            {TESTS: stacked(adjusted_tests(summaries.tables["adjusted"], parameters.policy))}
        )

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("What drives the gap", list(section.controls(view)))


def _unknown_group(
    context: Context, attribute: Attribute, controls: Sequence[Control]
) -> list[Hole]:
    """Blanking a whole group would take its gap out of the regression."""
    stats, rows = context.summaries[context.key].group_stats(attribute), context.population.whole()
    if attribute.is_intersection or stats.unknown_share < LEAST_UNKNOWN_GROUP:
        return []
    codes, policy = rows.groups(attribute).codes, context.parameters.policy
    sides = np.select([codes == 0, codes < 0], [0, 1], -1)
    groups = pd.Categorical.from_codes(sides, [attribute.privileged, UNKNOWN])
    regression = _regression(rows, groups, attribute, controls)
    adjusted = to_frame(
        regression.adjusted(policy.conf_level) if regression else [], ADJUSTED_COLUMNS
    )
    tests = stacked(adjusted_tests(adjusted, policy))
    return list(unknown_as_a_group(tests, attribute, stats, policy, context.parameters.judged_on))


def _regression(
    rows: Rows, groups: pd.Categorical, attribute: Attribute, controls: Sequence[Control]
) -> Regression | None:
    codes, decisions, units = groups.codes, rows.y_pred, rows.units
    if (codes < 0).any():
        known = np.flatnonzero(codes >= 0)
        codes, decisions, units = codes[known], decisions[known], units.take(known)
        controls = [control.take(known) for control in controls]
    occurs = np.bincount(codes, minlength=len(groups.categories)) > 0
    if not occurs[0] or occurs.sum() < 2:
        return None
    names = list(groups.categories[occurs])
    return Regression(attribute.name, names, factor_of(codes).codes, decisions, controls, units)
