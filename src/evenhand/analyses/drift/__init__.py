"""Setting tonight's counts against the audit's history."""

from collections.abc import Iterator, Sequence

import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.drift import section
from evenhand.analyses.drift.history import (
    DAY_AMOUNTS,
    DAY_MOMENTS,
    NONE_EXCLUDED,
    History,
    read_history,
)
from evenhand.analyses.drift.tables import DRIFT_COLUMNS, cells_of_check, detect_drift
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema
from evenhand.errors import listing
from evenhand.policy.summaries import BASELINE, EXCLUDED, MEMBERSHIP_MOMENTS, moment_columns
from evenhand.policy.tables import stacked
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.amounts import amount_moments
from evenhand.rows.moments import moments_table
from evenhand.statistics.metrics import CELLS
from evenhand.statistics.shifts import LEAST_DAYS
from evenhand.store.manifest import Kind

_DAY_MOMENT_COLUMNS = moment_columns(CELLS, day="object")


class Drift(Analysis):
    name = "drift"
    takes_probabilities = True
    days = "both"
    tables = {
        "drift": Schema(
            DRIFT_COLUMNS, cells_of_check, stated=("drifted", "began", "p_value", "statement")
        ),
        DAY_MOMENTS: Schema(_DAY_MOMENT_COLUMNS),
        DAY_AMOUNTS: Schema(),
    }

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return kind == "audit"

    def run(self, context: Context) -> Output:
        keys = [key for key in context.summaries if key.model == BASELINE]
        counts = [context.summaries[key].counts for key in keys]
        tonight, parameters = _by_day(counts), context.parameters
        days = [
            day for day in tonight["day"].dropna().unique() if context.day and day <= context.day
        ]
        if not days:
            return _not_tested("the rows have no days. Give `columns.time`, or {date} in `data`")
        if context.history is None:
            return _not_tested(
                "this run has no history. `evenhand run` keeps one; with --data, add --record"
            )
        tables, populations = {}, [context.populations[key] for key in keys]
        if any(each.has_design for each in populations):
            moments = _by_day([moments_table(each, "day") for each in populations])
            tables[DAY_MOMENTS] = moments.assign(day=moments["day"].dt.date).astype(
                _DAY_MOMENT_COLUMNS
            )
        if populations[0].has_amounts:
            moments = _by_day([amount_moments(each, "day") for each in populations])
            tables[DAY_AMOUNTS] = moments.assign(day=moments["day"].dt.date)
        if populations[0].estimated:
            own = _by_day([context.summaries[key].tables[MEMBERSHIP_MOMENTS] for key in keys])
            own = own.assign(day=own["day"].dt.date).dropna(subset="day")
            name = DAY_AMOUNTS if populations[0].has_amounts else DAY_MOMENTS
            like = tables.get(name, pd.DataFrame(columns=list(_DAY_MOMENT_COLUMNS)))
            tables[name] = stacked(
                [like[~like["attribute"].isin(own["attribute"])], own.reindex(columns=like.columns)]
            )
        matured = counts[1]["day"].dropna().unique() if len(counts) > 1 else ()
        excluded = context.summaries[keys[0]].tables.get(EXCLUDED, NONE_EXCLUDED)
        history = read_history(
            context.history,
            context.audit,
            tonight,
            max(days),
            tables,
            matured,
            excluded,
        )
        rates = history.match_rates(context.joins, max(days), context.audit)
        tables["drift"] = detect_drift(
            history, parameters.attributes, parameters.policy, parameters.mask_below, rates
        )
        return Output(tables, remarks=_remarks(history))

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Drift", list(section.drift(view)))


def _by_day(periods: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Under `label_delay`, the matured days too. Only they have labels, so they come first."""
    if len(periods) == 1:
        return periods[0]
    own, later = periods
    return pd.concat([own[~own["day"].isin(later["day"])], later], ignore_index=True)


def _not_tested(why: str) -> Output:
    return Output(remarks=Remarks(notes=(f"Drift was not tested: {why}.",)))


def _remarks(history: History) -> Remarks:
    warnings, notes = [], []
    if history.set_aside and (not history.runs or history.counts["day"].nunique() <= LEAST_DAYS):
        warnings.append(
            "The history starts anew, so drift cannot be seen across the edit: a setting that "
            f"defines the counts has changed since the run {history.set_aside.run_id}."
        )
    if history.damaged:
        notes.append(
            f"The history leaves out runs that cannot be read: {listing(history.damaged)}."
        )
    return Remarks(tuple(warnings), tuple(notes))
