"""A decision that is a number: its distribution by group, and its gap before and after controls."""

from collections.abc import Iterator, Sequence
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
from evenhand.analyses.controls.regressors import Control, blank_controls
from evenhand.analyses.controls.tables import DRIVER_COLUMNS
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.executor import on_threads
from evenhand.limits import MAX_ABSORBED_CATEGORIES
from evenhand.policy.holes import Hole
from evenhand.policy.summaries import ADJUSTED_FIT, AMOUNT_MOMENTS, DOUBTFUL, JOINT, Summaries
from evenhand.policy.tables import Tables, stacked, to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.amounts import amount_moments, amounts_of, blanks_name, level_name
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
        if rows.model == JOINT:
            return rows, {AMOUNT_MOMENTS: amount_moments(rows)}
        doubts, tables, column = [], dict[str, pd.DataFrame](), audit.columns.amount or ""
        if not audit.is_numeric(column):
            zeros = sum(
                rows.map(lambda own: own.units.take(np.flatnonzero(amounts_of(own) == 0)).size())
            )
            doubts += [("zero_amount", column, zeros)] if zeros else []
            rows = replace(rows, doubts_zeros=bool(zeros))
        if self.controls:
            controls = self._read(rows)
            doubts.append(("blank_control", *blank_controls(controls)))
            rows, fits = _adjusted(rows, controls, audit)
            tables |= {ADJUSTED_FIT: fits} if fits.size else {}
        if doubts:
            found = pd.DataFrame(doubts, columns=["kind", "column", "n"])
            tables[DOUBTFUL] = found.assign(model=rows.model)
        return rows, {AMOUNT_MOMENTS: amount_moments(rows), **tables}

    def _read(self, rows: Population, kind: str | None = None) -> list[Control]:
        """Each control, or each of one `kind`."""
        whole, names = rows.whole(), dict.fromkeys(self.controls)
        own = (name for name in names if kind in (None, whole.covariates.options.kind_of(name)))
        return [Control.read(whole, name, MAX_ABSORBED_CATEGORIES) for name in own]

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
        rows = context.population
        numbers = self._read(rows, "quantity") if self.controls else []
        copies = (each.name for each in numbers if each.copies(amounts_of(rows.whole())))
        holes = tuple(Hole(kind="copied_amount", attribute=name) for name in copies)
        return replace(super().run(context), remarks=Remarks(notes=notes, holes=holes))

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("The amounts", list(section.amounts(view)))
        yield Section("What drives the gap", list(section.controls(view)))


def _adjusted(
    rows: Population, controls: Sequence[Control], audit: Audit
) -> tuple[Population, pd.DataFrame]:
    """The rows with their levels, and each attribute's fit. Of estimated groups, the likeliest
    tell only what blanks account for."""
    whole, values, fits = rows.whole(), {}, []
    y = np.log(amounts_of(whole)) if rows.is_log else amounts_of(whole)
    both = list(zip(controls, on_threads(Control.regressor, controls), strict=True))
    for attribute in (*rows.attributes, *rows.estimated):
        # An attribute may be held equal while another is examined, but not against itself.
        own = {column for name in attribute.columns for column in audit.columns_of(name)}
        if not (others := [each for each in both if each[0].name not in own]):
            continue
        regression = Regression(whole, y, attribute, *zip(*others, strict=True))
        if any(control.is_partly_blank for control, _ in others):
            values[blanks_name(attribute)] = regression.blanks()
        if not attribute.estimated:
            values[level_name(attribute)] = regression.level()
            fits.append(pd.DataFrame(regression.summary(audit.mask_below)).assign(model=rows.model))
    return rows.holding(whole.with_values(**values)), stacked(fits)
