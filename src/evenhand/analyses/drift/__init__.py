"""Setting tonight's counts against the audit's history."""

from collections.abc import Callable, Iterator

import pandas as pd

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.drift import section
from evenhand.analyses.drift.joins import match_rates
from evenhand.analyses.drift.tables import DRIFT_COLUMNS, detect_drift, shown_drift
from evenhand.audit_file.schema import Audit
from evenhand.errors import listing
from evenhand.monitoring.history import DAY_MOMENTS, SHOWN_COUNTS, History, read_history
from evenhand.policy.confusion import baseline
from evenhand.policy.moments import moment_columns
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.account import Remarks
from evenhand.rows.moments import moments_table
from evenhand.statistics.metrics import CELLS
from evenhand.statistics.shifts import LEAST_DAYS
from evenhand.store.manifest import Kind

_DAY_MOMENT_COLUMNS = moment_columns(CELLS, day="object", is_shown="bool")


class Drift(Analysis):
    name = "drift"
    days = "both"
    tables = {"drift": DRIFT_COLUMNS, SHOWN_COUNTS: {}, DAY_MOMENTS: _DAY_MOMENT_COLUMNS}

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return kind == "audit"

    def run_for_readers(self, everyone: Context, shown: Context | None) -> tuple[Output, Output]:
        """One pass serves both, since earlier runs may have hidden people where tonight has not."""
        tonight, parameters = _by_day(everyone, _counts), everyone.parameters
        days = [
            day for day in tonight["day"].dropna().unique() if everyone.day and day <= everyone.day
        ]
        if not days:
            return _not_tested("the rows have no days. Give `columns.time`, or {date} in `data`")
        if everyone.history is None:
            return _not_tested(
                "this run has no history. `evenhand run` keeps one; with --data, add --record"
            )
        reduced = _by_day(shown, _counts) if shown else tonight
        moments = _day_moments(everyone, shown)
        matured = _counts(everyone.matured)["day"].dropna().unique() if everyone.matured else ()
        history = read_history(
            everyone.history, everyone.audit, tonight, reduced, max(days), moments, matured
        )
        kept = {SHOWN_COUNTS: reduced if shown else None, DAY_MOMENTS: moments}
        rates = match_rates(everyone.joins, max(days), history, everyone.audit)
        drift = detect_drift(
            history, parameters.attributes, parameters.policy, parameters.mask_below, rates
        )
        remarks = _remarks(history)
        return (
            Output(
                {"drift": drift, **{name: t for name, t in kept.items() if t is not None}}, remarks
            ),
            Output({"drift": shown_drift(drift, history, parameters.attributes)}, remarks),
        )

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Drift", list(section.drift(view)))


def _by_day(context: Context, summarise: Callable[[Context], pd.DataFrame]) -> pd.DataFrame:
    """Under `label_delay`, the matured days too. Only they have labels, so they come first."""
    own = summarise(context)
    if context.matured is None:
        return own
    later = summarise(context.matured)
    return pd.concat([own[~own["day"].isin(later["day"])], later], ignore_index=True)


def _counts(context: Context) -> pd.DataFrame:
    return baseline(context.counted["counts"])


def _moments(context: Context) -> pd.DataFrame:
    return moments_table(context.population, "day")


def _day_moments(everyone: Context, shown: Context | None) -> pd.DataFrame | None:
    if not any(each and each.population.has_design for each in (everyone, everyone.matured)):
        return None
    whole = _by_day(everyone, _moments)
    seen = _by_day(shown, _moments) if shown else whole
    both = pd.concat([whole.assign(is_shown=False), seen.assign(is_shown=True)], ignore_index=True)
    both["day"] = both["day"].dt.date
    return both[list(_DAY_MOMENT_COLUMNS)].astype(_DAY_MOMENT_COLUMNS)


def _not_tested(why: str) -> tuple[Output, Output]:
    output = Output(remarks=Remarks(notes=(f"Drift was not tested: {why}.",)))
    return output, output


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
