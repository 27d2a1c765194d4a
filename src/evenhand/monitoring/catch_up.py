"""Which days a scheduled run has to audit, and whether a run has been missed."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta

from evenhand.audit_file.schedule import last_complete_day
from evenhand.audit_file.schema import Audit
from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.monitoring.alerts import AlertState
from evenhand.monitoring.saved_state import load_state
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store

# Anything older is for a person to backfill on purpose.
MOST_DAYS_CAUGHT_UP = 31
DAYS_REVISITED = 7

InputStamp = Callable[[date], str | None]
"""A day's inputs, as text that changes when they do; None where only reading them would tell.

It raises `DataNotReadyError` if they are not there.
"""


def days_to_audit(store: Store, audit: Audit, scheduled: datetime) -> list[date]:
    """The scheduled days missed since the last one on record, and then the run's own.

    Late runs start in any order. One whose day another has caught up has nothing left to do.
    """
    day = last_complete_day(scheduled, audit.timezone)
    runs = _latest_runs(store, audit, day, day)
    if day in runs and runs[day].manifest.started_at > scheduled:
        return []
    if not (runs and audit.schedule and audit.picks_days):
        return [day]
    since = max(*runs, day - timedelta(MOST_DAYS_CAUGHT_UP + 1))
    return [*audit.schedule.days_due(since, day), day]


def days_to_revisit(
    store: Store, audit: Audit, scheduled: datetime, due: list[date], stamp: InputStamp
) -> list[date]:
    """Days beside those `due` that are worth a try, though their data may not be there.

    These are the days that the schedule skips and no window covers, and those of the week up to
    the previous run whose data was absent or has changed.
    """
    if not (audit.schedule and audit.picks_days):
        return []
    day = last_complete_day(scheduled, audit.timezone)
    previous = last_complete_day(audit.schedule.time_before(scheduled), audit.timezone)
    first = min(previous, min(due, default=day) - timedelta(1)) - timedelta(DAYS_REVISITED - 1)
    runs = _latest_runs(store, audit, first, day)
    first = max(first, min(runs, default=day))  # Days before the audit began are not its concern.
    days: list[date] = []
    for earlier in (day - timedelta(back) for back in range((day - first).days + 1)):
        if earlier in runs:
            is_open = earlier not in due
        else:
            is_planned = any(_reaches(audit, later, earlier) for later in (*due, *days[-1:]))
            is_open = not (is_planned or _was_audited(audit, earlier, runs))
        if is_open and _is_new(earlier, runs.get(earlier), stamp):
            days.append(earlier)
    return days[::-1]


def awaits_data(store: Store, audit: Audit, now: datetime) -> bool:
    """Whether a day of the last week has not been audited, and no scheduled run comes today."""
    if not (audit.schedule and audit.picks_days):
        return False
    last_time = audit.schedule.time_before(now)
    if now - last_time <= timedelta(1):
        return False
    first = last_complete_day(now, audit.timezone) - timedelta(DAYS_REVISITED - 1)
    last = last_complete_day(last_time, audit.timezone)
    runs = _latest_runs(store, audit, first, last)
    days = (first + timedelta(ahead) for ahead in range((last - first).days + 1))
    return last in runs and not all(_was_audited(audit, day, runs) for day in days)


def is_behind(store: Store, audit: Audit, now: datetime) -> bool:
    """Whether the latest scheduled run is not on record, though the audit was in use by then."""
    if audit.schedule is None:
        return False
    due = audit.schedule.time_before(now)
    signs = [run.made_at for run in store.runs(audit.name) if run.is_recorded][:1]
    signs += filter(None, [load_state(store, audit.name).watched_since])
    return min(signs, default=now) < due and bool(days_to_audit(store, audit, due))


def note_if_missed(store: Store, audit: Audit, now: datetime, state: AlertState) -> None:
    if audit.schedule is None:
        state.overdue_after = datetime.max.replace(tzinfo=UTC)
        return
    state.watched_since = state.watched_since or now
    newest = store.newest_recorded(audit.name)
    last = newest.manifest.started_at if newest else state.watched_since
    state.overdue_after = audit.schedule.overdue_after(last)
    if now > state.overdue_after:
        due = next(audit.schedule.times_after(last))
        state.note_trouble(
            "missed", f"The run that was due at {due:%Y-%m-%d %H:%M %Z} has not come."
        )


def _reaches(audit: Audit, run_day: date, day: date) -> bool:
    return timedelta(0) <= run_day - day < (audit.window or timedelta(1))


def _was_audited(audit: Audit, day: date, runs: dict[date, RunFolder]) -> bool:
    """A window does not count for a day whose file it lacked."""
    has_own_file = "{date}" in audit.data
    return any(
        run.manifest.status == "completed"
        and (
            run_day == day
            or not has_own_file
            or any(str(day) in read.path for read in run.manifest.inputs)
        )
        for run_day, run in runs.items()
        if _reaches(audit, run_day, day)
    )


def _latest_runs(store: Store, audit: Audit, first: date, last: date) -> dict[date, RunFolder]:
    """The newest run of each day from `first` to `last`, and of the last day before those.

    A damaged run does not count, so its day is audited again.
    """
    runs = [(run.day, run) for run in store.runs(audit.name) if run.day and run.day <= last]
    latest: dict[date, RunFolder] = {}
    for day, run in sorted(runs, key=lambda found: (found[0], found[1].run_id), reverse=True):
        if day not in latest and run.is_readable:
            latest[day] = run
            if day < first:
                break
    return latest


def _is_new(day: date, run: RunFolder | None, stamp: InputStamp) -> bool:
    """Whether the day may have data that its run, if it has one, did not see."""
    try:
        now = stamp(day)
    except DataNotReadyError:
        return False
    except RefusedError:  # A run would say why.
        now = None
    if run is None:
        return True
    then = run.manifest.input_stamp
    return now != then if now and then else run.manifest.status == "refused"
