"""Setting tonight's counts against the audit's history."""

from collections.abc import Iterator

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.drift import section
from evenhand.analyses.drift.tables import DRIFT_COLUMNS, detect_drift
from evenhand.audit_file.schema import Audit
from evenhand.document.blocks import Section
from evenhand.document.view import View
from evenhand.errors import listing
from evenhand.monitoring.history import read_history
from evenhand.policy.confusion import baseline
from evenhand.rows.account import Remarks
from evenhand.store.manifest import Kind


class Drift(Analysis):
    name = "drift"
    tables = {"drift": DRIFT_COLUMNS}

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return kind == "audit"

    def run(self, context: Context) -> Output:
        tonight, basis = baseline(context.counted["counts"]), context.basis
        if context.history is None:
            return _not_tested("only a recorded run has a history; with --data, add --record")
        if tonight["day"].isna().all() or context.day is None:
            return _not_tested("the rows have no days. Give `columns.time`, or {date} in `data`")
        last_day = min(tonight["day"].dropna().max(), context.day)
        history, damaged = read_history(context.history, context.audit, tonight, last_day)
        note = f"The history leaves out runs that cannot be read: {listing(damaged)}."
        return Output(
            {"drift": detect_drift(history, basis.attributes, basis.policy, basis.mask_below)},
            Remarks(notes=(note,) if damaged else ()),
        )

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Drift", list(section.drift(view)))


def _not_tested(why: str) -> Output:
    return Output(remarks=Remarks(notes=(f"Drift was not tested: {why}.",)))
