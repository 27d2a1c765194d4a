"""Setting tonight's counts against the audit's history."""

from evenhand.analyses.drift.tables import detect_drift
from evenhand.errors import listing
from evenhand.monitoring.history import read_history
from evenhand.pipeline.record import Record
from evenhand.policy.confusion import baseline


def look_for_drift(record: Record) -> None:
    job, basis, newest = record.job, record.basis, record.results.last_day
    if not job.recorded:
        record.notes.append(
            "Drift was not tested: a run with --data joins the history only with --record."
        )
        return
    if not (newest and record.day):
        record.notes.append(
            "Drift was not tested: the rows have no days. Give `columns.time`, or {date} in `data`."
        )
        return
    last_day = min(newest, record.day)
    history, damaged = read_history(
        job.store, job.audit, baseline(record.tables["counts"]), last_day
    )
    if damaged:
        record.notes.append(f"The history leaves out runs that cannot be read: {listing(damaged)}.")
    record.tables["drift"] = detect_drift(
        history, basis.attributes, basis.policy, job.audit.mask_below
    )
