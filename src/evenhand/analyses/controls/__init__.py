"""The gap before and after legitimate factors, each factor's part in it, and which are proxies."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.controls import section
from evenhand.analyses.controls.regressors import Control, factor_of
from evenhand.analyses.controls.tables import (
    ADJUSTED_COLUMNS,
    DRIVER_COLUMNS,
    UNEXPLAINED,
    Regression,
)
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.limits import MAX_CONTROLS
from evenhand.policy.attributes import Attribute
from evenhand.policy.tables import to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.rows.rows import Rows
from evenhand.settings import Several
from evenhand.store.manifest import Kind


class Controls(Analysis):
    name = "controls"
    tables = {
        "adjusted": Schema(ADJUSTED_COLUMNS, groups("group", "privileged")),
        "drivers": Schema(DRIVER_COLUMNS, groups("group", "privileged")),
    }

    controls: Several[str] = Field((), max_length=MAX_CONTROLS)
    """Columns that may rightly bear on the decision, such as income."""

    def mistakes(self, audit: Audit) -> Iterator[str]:
        if UNEXPLAINED in self.controls:
            yield f"controls: the name {UNEXPLAINED!r} is reserved. Rename that column"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(self.controls) and kind == "audit"

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs.holding(self.controls, "controls")

    def run(self, context: Context) -> Output:
        rows, parameters = context.population.whole(), context.parameters
        controls = [Control.read(rows, name) for name in dict.fromkeys(self.controls)]
        adjusted, drivers, notes = [], [], []
        for attribute in parameters.attributes:
            # An attribute may be held equal while another is examined, but not against itself.
            own = {c for name in attribute.columns for c in context.audit.columns_of(name)}
            others = [each for each in controls if each.name not in own]
            if regression := others and _regression(rows, attribute, others):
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
        return Output(tables, remarks=Remarks(notes=tuple(notes)))

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("What drives the gap", list(section.controls(view)))


def _regression(rows: Rows, attribute: Attribute, controls: Sequence[Control]) -> Regression | None:
    groups, decisions, units = rows.groups(attribute), rows.y_pred, rows.units
    codes = groups.codes
    if (codes < 0).any():
        known = np.flatnonzero(codes >= 0)
        codes, decisions, units = codes[known], decisions[known], units.take(known)
        controls = [control.take(known) for control in controls]
    occurs = np.bincount(codes, minlength=len(groups.categories)) > 0
    if not occurs[0] or occurs.sum() < 2:
        return None
    names = list(groups.categories[occurs])
    return Regression(attribute.name, names, factor_of(codes).codes, decisions, controls, units)
