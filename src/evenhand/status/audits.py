"""Where every audit stands: its open problems, its latest runs and its checks."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property

from evenhand.errors import RefusedError
from evenhand.monitoring.alerts import AlertState
from evenhand.monitoring.observing import watched_tests
from evenhand.monitoring.problems import Problem, comparison
from evenhand.monitoring.saved_state import load_state
from evenhand.plain_text import counted
from evenhand.policy.results import TestResult, severity
from evenhand.policy.tables import grouped
from evenhand.report.wording import series
from evenhand.store.manifest import Manifest
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store

NIGHTS_SHOWN = 60
KINDS = ("failure", "refusal", "crash", "overdue", "damaged", "unaudited", "drift", "data_change")
_WORST_FIRST = ("refusal", "crash", "overdue", "damaged", "failure", *KINDS[5:])
"""A run that did not complete may have found anything."""

_CHECKS_SHOWN = 5
# Fewer are named, but need nobody: a holiday, or one bad night.
_FEWEST_UNAUDITED = 3


@dataclass(frozen=True)
class Night:
    """A run as status shows it. One that cannot be read has no manifest."""

    folder: RunFolder
    manifest: Manifest | None
    tests: list[TestResult]

    @cached_property
    def by_comparison(self) -> dict[tuple[str, ...], TestResult]:
        return {comparison(test): test for test in self.tests}

    @property
    def when(self) -> datetime:
        """The start of its day, or else the time at which it was made."""
        day = self.folder.day
        return datetime.combine(day, time(), UTC) if day else self.folder.made_at


@dataclass(frozen=True)
class AuditStatus:
    name: str
    open: list[Problem]
    """Its problems, with those that only the clock or the store can show. The worst first."""
    nights: list[Night]
    """The latest runs, one for each day, oldest first."""
    checks: list[Night]
    """The latest retraining checks, newest first."""
    last_run_at: datetime | None
    unsent_alerts: int
    never_audited: list[date]

    @property
    def latest(self) -> Manifest | None:
        """The run about the latest day."""
        return self.nights[-1].manifest if self.nights else None

    @property
    def problems(self) -> list[str]:
        return [kind for kind in KINDS if any(one.status == kind for one in self.open)]


def audit_statuses(store: Store, now: datetime, nights: int = NIGHTS_SHOWN) -> list[AuditStatus]:
    """Every audit that has a recorded run, a check or a problem, with its last `nights` runs."""
    # The state comes first, so that a run that it names is in the listing.
    statuses = (
        _status(store, name, load_state(store, name), store.runs(name), now, nights)
        for name in store.audit_names()
    )
    return [status for status in statuses if status.nights or status.checks or status.open]


def present_statuses(store: Store, now: datetime) -> Iterator[AuditStatus]:
    """Every audit, even one that has yet to run, at a cost that does not grow with its history."""
    for name in store.audit_names():
        state = load_state(store, name)
        ids = sorted({*filter(None, [state.latest_run, state.last_run])})
        runs = [store.run(name, run_id) for run_id in ids] if state.latest_run else store.runs(name)
        yield _status(store, name, state, [run for run in runs if run.is_recorded], now, 1)
    # A store that went while it was read would seem to have no open problem.
    store.require_in_place()


def seriousness(problem: Problem) -> tuple[int, tuple[int, float]]:
    return _WORST_FIRST.index(problem.status), severity(problem.test) if problem.test else (0, 0)


def never_audited(days: list[date]) -> str:
    stretches = grouped(days, lambda day: day.toordinal() - days.index(day)).values()
    named = [" to ".join(map(str, dict.fromkeys([each[0], each[-1]]))) for each in stretches]
    return f"{counted(len(days), 'day was', 'days were')} never audited: {series(named)}."


def _status(
    store: Store, name: str, state: AlertState, runs: list[RunFolder], now: datetime, most: int
) -> AuditStatus:
    recorded = [run for run in runs if run.is_recorded]
    nights = [_night(run, state.open.values()) for run in _latest_by_day(recorded, most)]
    checks = (run for run in reversed(runs) if run.tag == "check" and run.is_published)
    known = {night.folder.run_id: night for night in nights}
    published = (run for run in reversed(recorded) if run.is_published)
    newest = next((known.get(run.run_id) or _night(run) for run in published), None)
    problems = [*state.open.values(), *_damage(store, name, state, [*nights[-1:], newest])]
    deadline = state.overdue_after or (newest and newest.manifest and newest.manifest.overdue_after)
    if deadline and now > deadline and not any(one.kind == "missed" for one in problems):
        late = "A scheduled run has not happened. Check that the schedule is being served."
        problems.append(Problem(kind="missed", summary=late, began=deadline.date()))
    if len(days := state.days.never_audited) >= _FEWEST_UNAUDITED:
        problems.append(Problem(kind="unaudited", summary=never_audited(days), began=days[0]))
    return AuditStatus(
        name=name,
        open=sorted(problems, key=seriousness),
        nights=nights,
        checks=[_night(run) for _, run in zip(range(_CHECKS_SHOWN), checks, strict=False)],
        last_run_at=newest.folder.made_at if newest else None,
        unsent_alerts=len(state.outbox),
        never_audited=days,
    )


def _damage(store: Store, name: str, state: AlertState, last: list[Night | None]) -> list[Problem]:
    """A latest run that cannot be read, or is gone, may have found anything."""
    if state.last_run and state.last_run not in [night.folder.run_id for night in last if night]:
        last = [*last, _night(store.run(name, state.last_run))]
    unread = {night.folder.run_id: night.folder for night in last if night and not night.manifest}
    why = "The latest run cannot be read. See why with: evenhand verify"
    return [
        Problem(kind="damaged", summary=f"{why} {run.location}", began=run.made_at.date())
        for run in unread.values()
    ]


def _night(run: RunFolder, watched: Collection[Problem] = ()) -> Night:
    """One damaged run must not hide how the others stand."""
    if run.is_readable:
        with suppress(RefusedError):
            tests = watched_tests(run.tests(), watched) if run.manifest.verdict else []
            return Night(run, run.manifest, tests)
    return Night(run, None, [])


def _latest_by_day(runs: list[RunFolder], most: int) -> list[RunFolder]:
    """Oldest first. A rerun replaces its day's run, and a backfill goes to its day."""
    dated = iter(sorted((run for run in runs if run.day), key=_place))
    chosen: dict[str, RunFolder] = {}
    for run in reversed([next(dated) if run.day else run for run in runs]):
        about = run.tag if run.day else run.run_id
        if len(chosen) < most and about not in chosen and run.is_published:
            chosen[about] = run
    return list(reversed(chosen.values()))


def _place(run: RunFolder) -> tuple[date, str]:
    """A run about a day still to come must not stay the latest until then."""
    made = run.made_at.date()
    return run.day if run.day and run.day <= made else made - timedelta(1), run.run_id
