"""The gap before and after legitimate factors, each factor's part in it, and which are proxies."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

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
    tables = {"adjusted": ADJUSTED_COLUMNS, "drivers": DRIVER_COLUMNS}

    controls: Several[str] = Field((), max_length=MAX_CONTROLS)
    """Columns that may rightly bear on the decision, such as income."""

    def mistakes(self, audit: Audit) -> Iterator[str]:
        if UNEXPLAINED in self.controls:
            yield f"controls: the name {UNEXPLAINED!r} is reserved. Rename that column"

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(self.controls) and kind == "audit"

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        if not self.applies(audit, kind):
            return Needs()
        return Needs.holding(self.controls, "controls")

    def run_for_readers(self, everyone: Context, shown: Context | None) -> tuple[Output, Output]:
        """A value that few people have is fitted to their decisions, so readers never get one."""
        level, fewest = everyone.parameters.policy.conf_level, everyone.parameters.mask_below
        stored: list[_Fitted] = []
        read: list[_Fitted] = []
        reduced = self._regressions(shown) if shown else None
        for attribute, regression in self._regressions(everyone):
            stored.append(_Fitted.of(attribute, regression, level))
            blurred = next(reduced)[1] if reduced else regression
            blurred = blurred and blurred.without_rare_values(fewest)
            read.append(
                stored[-1] if blurred is regression else _Fitted.of(attribute, blurred, level)
            )
        return _output(stored), _output(read)

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("What drives the gap", list(section.controls(view)))

    def _regressions(self, context: Context) -> Iterator[tuple[Attribute, Regression | None]]:
        rows = context.population.whole()
        controls = [Control.read(rows, name) for name in dict.fromkeys(self.controls)]
        for attribute in context.population.attributes:
            # An attribute may be held equal while another is examined, but not against itself.
            own = {context.audit.column_of(name) for name in attribute.columns}
            others = [each for each in controls if each.name not in own]
            yield attribute, _regression(rows, attribute, others) if others else None


class _Fitted(NamedTuple):
    adjusted: list[dict[str, Any]]
    drivers: list[dict[str, Any]]
    notes: list[str]

    @classmethod
    def of(cls, attribute: Attribute, regression: Regression | None, level: float) -> "_Fitted":
        if regression:
            return cls(list(regression.adjusted(level)), list(regression.drivers()), [])
        note = (
            f"The controls were not applied to {attribute.name}: that takes people of "
            f"{attribute.privileged} and of another group, and a control other than itself."
        )
        return cls([], [], [note])


def _output(fitted: Sequence[_Fitted]) -> Output:
    tables = {
        "adjusted": to_frame(chain(*(each.adjusted for each in fitted)), ADJUSTED_COLUMNS),
        "drivers": to_frame(chain(*(each.drivers for each in fitted)), DRIVER_COLUMNS),
    }
    return Output(tables, Remarks(notes=tuple(chain(*(each.notes for each in fitted)))))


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
