"""What a run shows of an audit's problems, taken from the tables that a reader may see."""

import datetime as dt
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evenhand.disclosure.withholding import Disclosed
from evenhand.errors import RefusedError
from evenhand.labels import label_key
from evenhand.monitoring.evidence import Ruling, rule_on
from evenhand.monitoring.messages import failures, level_before, worse_off
from evenhand.monitoring.problems import HOLE, SILENCE, Problem, ProblemKind, Subject
from evenhand.policy.results import STRATUM, TESTS, TestResult, results_of
from evenhand.policy.summaries import BASELINE
from evenhand.report.view import View
from evenhand.store.run_folder import RunFolder
from evenhand.store.tables import to_arrow

# A shift that can no longer be checked, as when its group has gone, ends after this long.
_UNCHECKED_FOR = dt.timedelta(days=7)


def watched_tests(tests: pa.Table, problems: Collection[Problem] = ()) -> list[TestResult]:
    """A recorded run's tests. Of the many in strata, those that fail or have one of `problems`."""
    strata = {label_key(problem.subject.stratum) for problem in problems}
    names = [name for name in tests["stratum"].unique().to_pylist() if label_key(name) in strata]
    is_watched = pc.field("stratum").isin(pa.array(names, tests["stratum"].type))
    is_telling = (pc.field("scope") != STRATUM) | (pc.field("standing") == "failure") | is_watched
    return results_of(tests.filter((pc.field("model") == BASELINE) & is_telling))


def stored_view(folder: RunFolder) -> View:
    """As much of what its readers saw as alerts need."""
    shown = {TESTS: folder.table(TESTS)} if folder.manifest.verdict else {}
    if "drift.parquet" in folder.manifest.outputs:
        drift = folder.table("drift")  # It counts everyone, so it may name a rare label.
        named = [*shown[TESTS]["group"], *shown[TESTS]["against"]]
        shown["drift"] = drift[drift["group"].isna() | drift["group"].isin(named)]
    return View(folder.manifest, Disclosed(shown))


@dataclass(frozen=True)
class Feed:
    """What a run found of its data's days, which its folder does not keep."""

    silence: str | None = None
    """A sentence, if new rows have stopped coming."""
    awaits_labels: bool = False
    """Whether the days whose labels are due lie before the audit began."""
    covered: Collection[dt.date] = ()
    skipped: Collection[dt.date] = ()
    """The scheduled days since the run before."""
    lacking: Collection[dt.date] = ()
    """The days of its window that should have had a file."""


class Observation:
    """What one completed run saw.

    Args:
        view: The run, as its readers see it.
        day: The day that it is about, if any.
        known: The problems that were open before it, by key.
        earlier_runs: The audit's other runs.
        feed: What else it found.
    """

    def __init__(
        self,
        view: View,
        day: dt.date | None,
        known: dict[str, Problem],
        earlier_runs: Sequence[RunFolder],
        feed: Feed,
    ) -> None:
        self.view, self.manifest, self.day = view, view.manifest, day
        self._today = day or view.manifest.started_at.date()
        self._tests = watched_tests(to_arrow(view.frames[TESTS]), known.values())
        self._shifts = {
            Subject(check=r.kind, attribute=r.attribute, group=r.group, metric=r.metric): r
            for r in view.all_rows("drift")
        }
        self.problems = [*self._failures(), *self._data_problems(feed)]
        """The most serious first."""
        runs = {run.run_id: run for run in earlier_runs}
        self.rulings = {
            key: self._ruling(one, runs.get(str(one.run_id))) for key, one in known.items()
        }
        """What it says of each problem that was open."""
        still = {key for key, ruling in self.rulings.items() if ruling.outcome == "open"}
        news = [p for p in self.problems if p.kind != "data_change" and p.key not in still]
        before = self._run_before(earlier_runs, news) if news else None
        for problem in news:
            level = level_before(problem.test, *before) if problem.test and before else ""
            problem.background = " ".join(filter(None, [level, *self._leads(problem.subject)]))

    def _ruling(self, problem: Problem, run: RunFolder | None) -> Ruling:
        """`run` is the one that last showed the problem."""
        if problem.test:
            then = run.manifest if run and run.is_readable else None
            return rule_on(problem.test, then, self.view, self._tests)
        unchecked = [subject.key for subject, row in self._shifts.items() if row.p_value is None]
        is_recent = problem.last_seen and self._today - problem.last_seen < _UNCHECKED_FOR
        is_shown = any(one.key == problem.key for one in self.problems)
        is_open = is_shown or (problem.subject.key in unchecked and is_recent)
        return Ruling("open" if is_open else "over")

    def _problem(self, kind: ProblemKind, subject: Subject, summary: str, **more: Any) -> Problem:
        own = {"run_id": self.manifest.run_id, "began": self._today}
        return Problem(kind=kind, subject=subject, summary=summary, **own | more)

    def _failures(self) -> Iterator[Problem]:
        for test, summary in failures(self.view).items():
            harmed = worse_off(self.view, test)
            yield self._problem("failure", Subject.of(test), summary, test=test, worse_off=harmed)

    def _data_problems(self, feed: Feed) -> Iterator[Problem]:
        for subject, row in self._shifts.items():
            if row.drifted:
                kind: ProblemKind = "drift" if row.kind == "parity" else "data_change"
                yield self._problem(kind, subject, row.reason, began=row.began)
        for hole in self.view.judgement.holes:
            if feed.awaits_labels and hole.kind == "no_labels" and not self.manifest.matured:
                continue
            subject = Subject(
                check=HOLE, attribute=hole.attribute, group=hole.group, detail=hole.kind
            )
            yield self._problem("data_change", subject, hole.sentence(self.view.policy))
        if feed.silence:
            yield self._problem("data_change", Subject(check=SILENCE), feed.silence)

    def _leads(self, subject: Subject) -> Iterator[str | None]:
        """What the analyses have to say of a test."""
        for analysis in self.view.analyses:
            if subject.attribute and subject.group and subject.metric:
                yield analysis.finding(self.view, subject.attribute, subject.group, subject.metric)

    def _run_before(
        self, runs: Sequence[RunFolder], news: Collection[Problem]
    ) -> tuple[list[TestResult], RunFolder] | None:
        """The tests and the run of the last earlier day that was judged."""
        for run in sorted(runs, key=lambda run: (run.day or run.made_at.date(), run.run_id))[::-1]:
            if run.is_recorded and not (self.day and run.day and run.day >= self.day):
                with suppress(RefusedError):
                    if run.manifest.verdict:
                        return watched_tests(run.tests(), news), run
        return None
