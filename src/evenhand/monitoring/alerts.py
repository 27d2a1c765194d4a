"""An audit's open problems, and the alerts that they raise: one when each begins."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evenhand.audit_file.schedule import AlertKind
from evenhand.errors import some
from evenhand.monitoring.days import DAYS_REMEMBERED, Coverage
from evenhand.monitoring.observing import Feed, Observation
from evenhand.monitoring.problems import FILE, Problem, Subject, Trouble
from evenhand.policy.results import OVERALL
from evenhand.policy.tables import grouped
from evenhand.report.view import View
from evenhand.store.alert_state import problem_key
from evenhand.store.manifest import Alert, Manifest
from evenhand.store.run_folder import RunFolder

_MOST_WAITING = 100
_MOST_NAMED = 5
_KIND = attrgetter("kind")
_OPENINGS = {
    "failure": "{name} fails{on_day}.",
    "drift": "{name} has drifted{on_day}.",
    "data_change": "The data of {name} has changed{on_day}.",
}


class Waiting(BaseModel):
    alert: Alert
    raised_at: dt.datetime
    run_id: str | None = None
    about: list[str] = []
    """The keys of the problems that it tells of."""
    only_for: str | None = None
    """A reminder's destination."""
    sent_to: list[str] = []
    """Hashes of the destinations, and of the targets within them, that have it."""

    def is_for(self, destination: str) -> bool:
        return destination not in self.sent_to and self.only_for in (None, destination)


class AlertState(BaseModel):
    """Days may be audited in any order, and more than once."""

    open: dict[str, Problem] = {}
    ended: dict[str, list[dt.date]] = {}
    """The days of problems that a later day has ended. Auditing one again is no news."""
    days: Coverage = Coverage()
    owes_recovery: bool = False
    last_run: str | None = None
    latest_run: str | None = None
    """The run about the `latest_day`. With it, a scrape need not list the runs."""
    latest_day: dt.date | None = None
    watched_since: dt.datetime | None = None
    """When the monitor first looked, which tells it if a first run is overdue."""
    overdue_after: dt.datetime | None = None
    """By the schedule as the monitor last saw it, which may have been edited since the last run."""
    outbox: list[Waiting] = []

    @property
    def record(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def post(
        self,
        kind: AlertKind,
        message: str,
        run_id: str | None = None,
        about: Iterable[Problem] = (),
        only_for: str | None = None,
    ) -> Alert:
        waiting = Waiting(
            alert=Alert(kind=kind, message=message),
            raised_at=dt.datetime.now(dt.UTC),
            run_id=run_id,
            about=[problem.key for problem in about],
            only_for=only_for,
        )
        oldest, newest = self.outbox[: 1 - _MOST_WAITING], self.outbox[1 - _MOST_WAITING :]
        self.outbox = [*(old for old in oldest if self.open.keys() & old.about), *newest, waiting]
        return waiting.alert

    def note_trouble(
        self, kind: Trouble, message: str, day: dt.date | None = None, run_id: str | None = None
    ) -> list[Alert]:
        """A run that did not complete. Its kind is news once, until a run does."""
        began = day or dt.datetime.now(dt.UTC).date()
        problem = Problem(kind=kind, summary=message, began=began, run_id=run_id)
        self.days.note_missed(*filter(None, [day]))
        # A run that crashed leaves no folder, so the monitor misses it too.
        if kind == "missed" and problem_key("crash", {}) in self.open:
            return []
        is_news = self._see(problem, day)
        if kind != "missed" and problem.key in self.open:
            self.open.pop(problem_key("missed", {}), None)
        return [self.post(kind, message, run_id, [problem])] if is_news else []

    def note_unusable(self, file: Path, why: str) -> None:
        subject, today = Subject(check=FILE, detail=str(file)), dt.datetime.now(dt.UTC).date()
        summary = f"The audit cannot run. {why}"
        problem = Problem(kind="refusal", subject=subject, summary=summary, began=today)
        if self._see(problem, None):
            self.post("refusal", summary, about=[problem])

    def note_usable(self, file: Path) -> None:
        """The file has been mended or removed."""
        self.open = {key: p for key, p in self.open.items() if p.subject.detail != str(file)}
        if self._has_recovered():
            self.post("recovery", f"{file} is no longer refused.")

    @property
    def unusable_files(self) -> list[Path]:
        return [Path(str(p.subject.detail)) for p in self.open.values() if p.subject.check == FILE]

    def note_run(
        self, view: View, day: dt.date | None, earlier_runs: Sequence[RunFolder], feed: Feed
    ) -> list[Alert]:
        """Take in a run about `day`, and return the alerts that it raises."""
        run = view.manifest
        self._note_folder(run.run_id, day)
        if run.refusal:
            message = f"The run of {run.name}{f' for {day}' if day else ''} was refused."
            return self.note_trouble("refusal", f"{message} {run.refusal}", day, run.run_id)
        seen = Observation(view, day, self.open, earlier_runs, feed)
        shown = {problem.key for problem in seen.problems}
        ended = self._end(seen, shown)
        own = (p for p in seen.problems if not self._is_part_of_another(p, shown))
        news = [problem for problem in own if self._see(problem, day)]
        if day:
            self.days.note_missed(*feed.skipped)
            self.days.note_run(day, feed.covered, feed.lacking)
        for problem in self.open.values():
            problem.date_anew(self.days.audited)
        on_day = f" on the data of {day}" if day else ""
        alerts = []
        for kind, problems in grouped(news, _KIND).items():
            opening = _OPENINGS[kind].format(name=run.name, on_day=on_day)
            message = f"{opening}\n{summaries(problems, are_new=True)}"
            alerts.append(self.post(kind, message, run.run_id, problems))
        rulings = [seen.rulings[problem.key] for problem in ended]
        edits = [ruling.why for ruling in rulings if ruling.outcome == "edited"]
        if edits:
            opening = f"A failure of {run.name} has been closed by its audit file, not by its data."
            message = some([opening, *edits], 1 + _MOST_NAMED, "\n")
            alerts.append(self.post("edit", message, run.run_id))
        if self._has_recovered() and not edits:
            alerts.append(self.post("recovery", self._recovery(run, on_day, ended), run.run_id))
        return alerts

    def remind(self, to: str, wanted: Sequence[Problem], every: dt.timedelta | None) -> None:
        """Tell a destination of the open problems that it has not heard of, or not lately."""
        now, due = dt.datetime.now(dt.UTC), []
        on_the_way = {key for waiting in self.outbox if waiting.is_for(to) for key in waiting.about}
        for problem in wanted:
            told = problem.told or {}
            if to not in told or (every and now - told[to] >= every):
                problem.told = told | {to: now}
                due += [] if problem.key in on_the_way else [problem]
        for kind, problems in grouped(due, _KIND).items():
            self.owes_recovery |= any(problem.holds_up_recovery for problem in problems)
            last = max(filter(None, (problem.last_seen for problem in problems)), default=None)
            opening = f"Still open, since {min(problem.began for problem in problems)}"
            opening += f", and last seen on {last}:" if last else ":"
            run_id = max(problem.run_id or "" for problem in problems) or None
            self.post(kind, f"{opening}\n{summaries(problems)}", run_id, problems, only_for=to)

    def drop_unless(self, is_owed: Callable[[Waiting], bool]) -> None:
        """A destination that was removed before its alert arrived has not been told."""
        for waiting in filterfalse(is_owed, self.outbox):
            for problem in filter(None, map(self.open.get, waiting.about)):
                told = (problem.told or {}).items()
                problem.told = {to: when for to, when in told if not waiting.is_for(to)}
        self.outbox = list(filter(is_owed, self.outbox))

    def _has_recovered(self) -> bool:
        """True once, when the last problem that a recovery waits for has ended."""
        was_owed = self.owes_recovery
        self.owes_recovery &= any(problem.holds_up_recovery for problem in self.open.values())
        return was_owed and not self.owes_recovery

    def _note_folder(self, run_id: str, day: dt.date | None) -> None:
        self.last_run, self.overdue_after = run_id, None
        if not (day and self.latest_day and day < self.latest_day):
            self.latest_run, self.latest_day = run_id, day

    def _is_part_of_another(self, problem: Problem, shown: set[str]) -> bool:
        """While a group fails over all rows, its strata and further tests are no further news."""
        test, whole = problem.test, vars(problem.subject.overall)
        if not test or test.scope == OVERALL or problem.key in self.open:
            return False
        own, other = (
            problem_key("failure", whole | {"group": g}) for g in (test.group, test.against)
        )
        return other in self.open or (own != problem.key and own in {*self.open, *shown})

    def _see(self, problem: Problem, day: dt.date | None) -> bool:
        """Open a problem, or bring it up to date. True if it is new."""
        known, told_days = self.open.get(problem.key), self.ended.get(problem.key, [])
        # A shift is the same one as before if it began by then.
        if day in told_days or (
            problem.subject.is_shift and any(problem.began <= d for d in told_days)
        ):
            if not (day and day > max(told_days)):
                return False
            known = known or problem
        days = sorted({*(known.days if known else []), *filter(None, [day])})[-DAYS_REMEMBERED:]
        latest = known if known and day and day < days[-1] else problem
        self.open[problem.key] = latest.model_copy(
            update={
                "began": min(problem.began, (known or problem).began),
                "days": days,
                "unclear": known.unclear if known else [],
                "background": (known or problem).background,
                "told": known.told if known else None,
            }
        )
        self.owes_recovery |= problem.holds_up_recovery
        return known is None

    def _end(self, seen: Observation, shown: set[str]) -> list[Problem]:
        """An earlier day cannot end what a later one showed, but may correct when it began."""
        day, over = seen.day, []
        for key, problem in self.open.items():
            ruling, is_earlier = seen.rulings[key], day and day < (problem.last_seen or day)
            if ruling.outcome != "open" and not is_earlier:
                over.append(problem)
            elif key not in shown and ruling.outcome == "open":
                problem.unclear = sorted({*problem.unclear, *filter(None, [day])})[
                    -DAYS_REMEMBERED:
                ]
                problem.doubt = problem.doubt if is_earlier else ruling.why
            elif key not in shown:
                problem.days = [other for other in problem.days if other != day]
                problem.unclear = [other for other in problem.unclear if other != day]
        for problem in over:
            del self.open[problem.key]
            days = {*self.ended.get(problem.key, []), *problem.days} - {day}
            self.ended[problem.key] = sorted(days)
        oldest = day.toordinal() - DAYS_REMEMBERED if day else 0
        # A day that no longer shows a problem is news if it shows it again.
        self.ended = {
            key: kept
            for key, days in self.ended.items()
            if (kept := [d for d in days if d.toordinal() > oldest and (d != day or key in shown)])
        }
        return over

    def _recovery(self, run: Manifest, on_day: str, ended: Sequence[Problem]) -> str:
        now = "passes again" if run.verdict == "pass" else f"is {run.verdict}, which is no pass,"
        over = dict.fromkeys(
            f"the {problem.subject.check or problem.kind} that began on {problem.began}"
            for problem in ended
            if problem.holds_up_recovery
        )
        lines = [f"{run.name} {now}{on_day}."]
        if over:
            lines.append(f"Over: {some(over, _MOST_NAMED)}.")
        if self.open:
            lines += ["Still open:", summaries(self.open.values())]
        return "\n".join(lines)


def summaries(problems: Iterable[Problem], are_new: bool = False) -> str:
    """A summary is of the latest run, but the figures of the background stay those of the first."""
    link = " " if are_new else " From its first alert: "
    lines = (
        link.join(filter(None, [each.summary, each.background])) + f" {each.doubt}".rstrip()
        for each in problems
    )
    return some(dict.fromkeys(lines), _MOST_NAMED, "\n")
