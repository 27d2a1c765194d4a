"""Which days a scheduled run has to audit, and whether a run has been missed."""

from datetime import date, datetime, timedelta

from evenhand.audit_file.schedule import Schedule, last_complete_day
from evenhand.audit_file.schema import Audit
from evenhand.monitoring.alerts import AlertState
from evenhand.store.store import Store

# Anything older is for a person to backfill on purpose.
MOST_DAYS_CAUGHT_UP = 31


def days_to_audit(store: Store, audit: Audit, scheduled: datetime) -> list[date]:
    """The days missed since the last one on record, and then the scheduled run's own.

    Late runs start in any order. One whose day another has caught up has nothing left to do.
    """
    day = last_complete_day(scheduled, audit.timezone)
    runs = [run for run in store.runs(audit.name) if run.day]
    if any(r.day == day and r.is_whole and r.manifest.started_at > scheduled for r in runs):
        return []
    before = sorted((run for run in runs if run.tag <= str(day)), key=lambda run: run.tag)
    latest = next((run.day for run in reversed(before) if run.is_whole), None)
    if not (latest and audit.schedule and (audit.is_dated or audit.columns.time)):
        return [day]
    since = max(latest, day - timedelta(days=MOST_DAYS_CAUGHT_UP + 1))
    return [*audit.schedule.days_due(since, day), day]


def last_missed_time(store: Store, name: str, schedule: Schedule, now: datetime) -> datetime | None:
    """The latest scheduled time, if the audit has run before but not since then."""
    newest, due = store.newest_recorded(name), schedule.time_before(now)
    return due if newest and newest.manifest.started_at < due else None


def note_if_missed(store: Store, audit: Audit, now: datetime, state: AlertState) -> None:
    if audit.schedule is None:
        return
    state.watched_since = state.watched_since or now
    newest = store.newest_recorded(audit.name)
    last = newest.manifest.started_at if newest else state.watched_since
    if now > audit.schedule.overdue_after(last):
        due = next(audit.schedule.times_after(last))
        state.note_trouble(
            "missed", f"The run that was due at {due:%Y-%m-%d %H:%M %Z} has not come."
        )
