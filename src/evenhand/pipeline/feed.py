"""What a recorded run shows of its feed, beside its verdict: whether data still comes, and when."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta

from evenhand.errors import RefusedError
from evenhand.monitoring.observing import Feed
from evenhand.pipeline.counting import Counted
from evenhand.pipeline.job import Job
from evenhand.readers.files import list_files
from evenhand.store.manifest import Manifest
from evenhand.store.run_folder import RunFolder

_WEEK = timedelta(days=7)


def feed_of(
    job: Job, counted: Counted, manifest: Manifest, day: date | None, runs: Sequence[RunFolder]
) -> Feed:
    """`runs` are the audit's earlier ones, and `day` is the one that this run is about."""
    own = counted.context.summaries[counted.context.key].counts["day"].dropna()
    covered, schedule = set(own), job.audit.schedule
    earlier = [run.day for run in runs if run.day and day and run.day < day]
    skipped = []
    if schedule and day and earlier and job.audit.picks_days:
        skipped = schedule.days_due(max(*earlier, day - _WEEK), day)
    first = min([*earlier, *covered], default=day)
    return Feed(
        silence=counted.silence or _unchanged(job, manifest, runs),
        awaits_labels=bool(job.delay and day and first and day - job.delay < first),
        covered=covered,
        skipped=skipped,
        lacking=_lacking(job, covered),
    )


def _lacking(job: Job, covered: set[date]) -> list[date]:
    """The days of a window of daily files that have none, but for those off, such as weekends."""
    if not (job.window and job.audit.is_dated and covered):
        return []
    (first, last), schedule = job.window, job.audit.schedule
    days = [first + timedelta(ahead) for ahead in range((last - first).days + 1)]
    if 2 * len(covered) > len(days) or max(covered) - min(covered) >= _WEEK:
        weekdays = {day.weekday() for day in covered}
        due = set(schedule.days_due(first - timedelta(1), last) if schedule else days)
        days = [day for day in days if day.weekday() in weekdays and day in due]
    return [day for day in days if day not in covered]


def _unchanged(job: Job, manifest: Manifest, runs: Sequence[RunFolder]) -> str | None:
    """Data without days is audited whole each time, so it would pass for ever on old rows."""
    audit, day = job.audit, job.day or job.last_complete_day
    is_stated = any(contract.freshness for contract in job.file.contracts)
    if audit.picks_days or is_stated or not audit.schedule:
        return None
    now = job.started_at
    period = now - audit.schedule.time_before(audit.schedule.time_before(now))
    limit, signs = day - max(_WEEK, timedelta(period.days)), []
    with suppress(RefusedError, NotImplementedError):
        files = list_files(audit.data) if audit.query is None else []
        times = [file.system.modified(file.path).date() for file in files]
        signs += [max(times)] if times and not audit.join else []
    for run in [run for run in runs if run.day and run.day <= limit][-1:]:
        is_hashed = all(read.sha256 or read.snapshot for read in manifest.inputs)
        if is_hashed and run.is_readable and run.manifest.inputs == manifest.inputs:
            signs += [limit]
    if min(signs, default=day) > limit:
        return None
    return (
        f"The data has not changed since {min(signs)} or earlier. Check the job that exports it, "
        "or say in a contract's `freshness` how old it may be."
    )
