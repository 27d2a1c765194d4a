"""A decision that is a number: its distribution by group, and its gap before and after controls."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from evenhand.analyses.amounts import section
from evenhand.analyses.amounts.distribution import distributions
from evenhand.analyses.amounts.regression import Regression
from evenhand.analyses.amounts.tables import (
    ADJUSTED_COLUMNS,
    AMOUNT_COLUMNS,
    GROUPS,
    adjusted,
    amounts,
    drivers,
)
from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.controls import Controls
from evenhand.analyses.controls.regressors import Control
from evenhand.analyses.controls.tables import DRIVER_COLUMNS
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.executor import on_threads
from evenhand.limits import MAX_ABSORBED_CATEGORIES
from evenhand.policy.summaries import ADJUSTED_FIT, AMOUNT_MOMENTS, JOINT, Summaries
from evenhand.policy.tables import Tables, stacked, to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.amounts import amount_moments, amounts_of, level_name
from evenhand.rows.needs import Needs
from evenhand.rows.population import Population
from evenhand.settings import Several
from evenhand.store.manifest import Kind, RunParameters

_COMPARED = groups("group", "privileged")


class Amounts(Analysis):
    name = "amounts"
    takes_probabilities = True
    summaries = {GROUPS: Schema(), "amount_bins": Schema(rests_on=groups("group"))}
    tables = {
        "amounts": Schema(AMOUNT_COLUMNS, _COMPARED),
        "adjusted": Schema(ADJUSTED_COLUMNS, _COMPARED),
        "drivers": Schema(DRIVER_COLUMNS, _COMPARED),
    }

    controls: Several[str] = Controls.model_fields["controls"]  # type: ignore[assignment]

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.columns.amount)

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs.holding(self.controls, "controls") if self.controls else Needs()

    def prepare(self, rows: Population, audit: Audit) -> tuple[Population, Tables]:
        """Every test of the mean then rests on what the controls leave of it."""
        if not self.controls or rows.model == JOINT:
            return rows, {AMOUNT_MOMENTS: amount_moments(rows)}
        whole, levels, fits = rows.whole(), {}, []
        y = np.log(amounts_of(whole)) if rows.is_log else amounts_of(whole)
        controls = [
            Control.read(whole, name, MAX_ABSORBED_CATEGORIES)
            for name in dict.fromkeys(self.controls)
        ]
        both = list(zip(controls, on_threads(Control.regressor, controls), strict=True))
        for attribute in rows.attributes:
            # An attribute may be held equal while another is examined, but not against itself.
            own = {audit.column_of(name) for name in attribute.columns}
            if others := [each for each in both if each[0].name not in own]:
                regression = Regression(whole, y, attribute, *zip(*others, strict=True))
                levels[level_name(attribute)] = regression.level()
                fits.append(
                    pd.DataFrame(regression.summary(audit.mask_below)).assign(model=rows.model)
                )
        rows = rows.holding(whole.with_values(**levels))
        return rows, {AMOUNT_MOMENTS: amount_moments(rows)} | (
            {ADJUSTED_FIT: stacked(fits)} if stacked(fits).size else {}
        )

    def summarise(self, context: Context) -> Tables:
        return dict(
            zip(
                self.summaries,
                distributions(context.population, context.audit.mask_below),
                strict=True,
            )
        )

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        attributes = parameters.attributes
        raw = (amounts(summaries, each, parameters) for each in attributes)
        parts = chain.from_iterable(drivers(summaries, each) for each in attributes)
        tables = {
            "amounts": to_frame(raw, AMOUNT_COLUMNS | {"shows_bands": "bool"}),
            "adjusted": to_frame(
                (adjusted(summaries, a, parameters) for a in attributes), ADJUSTED_COLUMNS
            ),
            "drivers": to_frame(
                parts, DRIVER_COLUMNS | {"privileged": "str", "is_private": "bool"}
            ),
        }
        return Output(tables)

    def run(self, context: Context) -> Output:
        note = "There is no impact table, since an amount has no selection rate."
        notes = (note,) if getattr(context.audit, "impact_table", None) else ()
        return replace(super().run(context), remarks=Remarks(notes=notes))

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("The amounts", list(section.amounts(view)))
        yield Section("What drives the gap", list(section.controls(view)))
