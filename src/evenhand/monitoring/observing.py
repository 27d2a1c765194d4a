"""What a run shows of an audit's problems, taken from the tables that a reader may see."""

import datetime as dt
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.labels import label_key
from evenhand.monitoring.alerts import AlertState
from evenhand.monitoring.messages import failure_sentence, level_before
from evenhand.monitoring.parities import Parity, parities_of, worst_first
from evenhand.monitoring.problems import GAP, SILENCE, Observation, Problem, ProblemKind, Subject
from evenhand.policy.summaries import BASELINE
from evenhand.store.manifest import Alert, Manifest, RunParameters
from evenhand.store.run_folder import RunFolder

# A shift that can no longer be checked, as when its group has gone, ends after this long.
_UNCHECKED_FOR = dt.timedelta(days=7)
_FIGURES = re.compile(r"\d[\d.,]*")


def note_run(
    state: AlertState,
    manifest: Manifest,
    tests: pa.Table | None,
    drift: pd.DataFrame | None,
    day: dt.date | None,
    earlier_runs: Sequence[RunFolder] = (),
    silence: str | None = None,
    lead: Callable[[Subject], str | None] = lambda subject: None,
) -> list[Alert]:
    """Bring the state up to date with a run about `day`, and return the alerts that it raises.

    `lead` gives what the analyses found of a test that has newly failed or drifted.
    """
    if tests is None or manifest.verdict is None:
        which = f"{manifest.name} for {day}" if day else manifest.name
        message = f"The run of {which} was refused. {manifest.refusal}"
        return state.note_trouble("refusal", message, day, manifest.run_id)
    watched = [problem.subject for problem in state.open.values()]
    drift = pd.DataFrame() if drift is None else drift.astype(object)
    run = _Run(
        manifest,
        day,
        parities_of(tests, manifest, watched),
        list(drift.where(drift.notna(), None).itertuples()),
        earlier_runs,
    )
    problems = [*run.failures(state), *run.shifts(), *run.gaps(silence)]
    for problem in problems:
        problem.run_id, problem.history_key = manifest.run_id, manifest.history_key
        if problem.kind != "data_change" and problem.key not in state.open:
            problem.background = f"{problem.background} {lead(problem.subject) or ''}".strip()
    return state.note_run(
        Observation(manifest.name, manifest.run_id, day, manifest.verdict, problems, run.rules_out)
    )


def note_stored_run(state: AlertState, folder: RunFolder) -> None:
    manifest, drift = folder.manifest, None
    tests = folder.tests() if manifest.verdict else None
    if tests is not None and "drift.parquet" in manifest.outputs:
        drift = folder.table("drift")  # It counts everyone, so it may name a rare label.
        named = [*tests["group"].to_pylist(), *tests["against"].to_pylist()]
        drift = drift[drift["group"].isna() | drift["group"].isin(named)]
    day = folder.day and min(folder.day, folder.made_at.date())
    note_run(state, manifest, tests, drift, day)


@dataclass(frozen=True)
class _Run:
    manifest: Manifest
    day: dt.date | None
    tests: list[Parity]
    drift: list[Any]
    earlier_runs: Sequence[RunFolder] = field(repr=False)

    @property
    def began(self) -> dt.date:
        return self.day or self.manifest.started_at.date()

    @property
    def _basis(self) -> RunParameters:
        assert self.manifest.run_parameters
        return self.manifest.run_parameters

    def failures(self, state: AlertState) -> Iterator[Problem]:
        failing = [test for test in worst_first(self.tests) if test.standing == "failure"]
        strata: dict[str, list[Parity]] = {}
        worst: dict[str, Parity] = {}
        for test in failing:
            strata.setdefault(test.subject.overall.key, []).append(test)
            worst.setdefault(test.subject.key, test)
        for key, test in sorted(worst.items(), key=lambda item: bool(item[1].subject.column)):
            summary = failure_sentence(test, strata.get(key, []), self.manifest)
            problem = Problem(
                kind="failure", subject=test.subject, summary=summary, began=self.began
            )
            sides = {"group": test.subject.group, "against": test.against, None: None}
            problem.worse_off = sides[test.worse_off(self._basis.positive_is)]
            if problem.key not in state.open and self._run_before:
                problem.background = level_before(test, *self._run_before)
            yield problem

    def shifts(self) -> Iterator[Problem]:
        for row in self.drift:
            if row.drifted:
                kind: ProblemKind = "drift" if row.kind == "parity" else "data_change"
                yield Problem(
                    kind=kind, subject=_subject_of(row), summary=row.reason, began=row.began
                )

    def gaps(self, silence: str | None) -> Iterator[Problem]:
        # A gap is the same gap on the next night, with other figures.
        gaps = [h.sentence(self._basis.policy) for h in self.manifest.judgements[BASELINE].holes]
        found = {Subject(check=GAP, detail=_FIGURES.sub("", gap)): gap for gap in gaps}
        found |= {Subject(check=SILENCE): silence} if silence else {}
        for subject, summary in found.items():
            yield Problem(kind="data_change", subject=subject, summary=summary, began=self.began)

    def rules_out(self, problem: Problem) -> bool:
        if problem.kind == "failure":
            return self._has_passed(problem)
        if (
            problem.subject.is_shift
            and problem.subject.key in self._unchecked
            and problem.last_seen
        ):
            return self.began - problem.last_seen >= _UNCHECKED_FOR
        return True

    def _has_passed(self, problem: Problem) -> bool:
        subject, parameters = problem.subject, self._basis
        same = [test for test in self.tests if test.subject.key == subject.key]
        unsettled = [test for test in same if test.standing not in ("pass", "accepted")]
        if self.manifest.verdict == "pass":
            # Strata and small groups hold up no pass, though they may look as bad as before.
            low, high = parameters.policy.band
            return all(test.parity is None or low <= test.parity <= high for test in unsettled)
        if same:
            return not unsettled
        # A group with no rows tonight has not passed, but a test that is no longer made is over.
        is_part = subject.group is None or subject.column is not None
        return (
            (is_part and any(test.covers(subject) for test in self.tests))
            or subject.metric not in parameters.policy.all_metrics
            or label_key(subject.attribute)
            not in [label_key(a.name) for a in parameters.attributes]
            or problem.history_key not in (None, self.manifest.history_key)
        )

    @cached_property
    def _unchecked(self) -> set[str]:
        return {_subject_of(row).key for row in self.drift if row.p_value is None}

    @cached_property
    def _run_before(self) -> tuple[list[Parity], RunFolder] | None:
        """The tests and the run of the last earlier day that was judged."""
        before = [
            run
            for run in self.earlier_runs
            if run.is_recorded and not (self.day and run.day and run.day >= self.day)
        ]
        failing = [test.subject for test in self.tests if test.standing == "failure"]
        before.sort(key=lambda run: (run.day or run.made_at.date(), run.run_id), reverse=True)
        for run in before:
            with suppress(RefusedError):
                if run.manifest.verdict:
                    return parities_of(run.tests(), run.manifest, failing), run
        return None


def _subject_of(shift: Any) -> Subject:
    return Subject(
        check=shift.kind, attribute=shift.attribute, group=shift.group, metric=shift.metric
    )
