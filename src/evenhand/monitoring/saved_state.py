"""Keeping the alert state in the store, in step with the runs, and rebuilding it from them."""

import datetime as dt
import json
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from evenhand.errors import RefusedError
from evenhand.monitoring.alerts import AlertState, Waiting
from evenhand.monitoring.observing import note_stored_run
from evenhand.monitoring.problems import GAP, Problem, Subject, Trouble
from evenhand.progress import logger
from evenhand.store.manifest import NewerFormatError
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store

_MOST_RUNS_REPLAYED = 60
_UNTIL_PUBLISHED = "until_published"


def load_state(store: Store, name: str) -> AlertState:
    content = store.read_state(name)
    if content is None:
        return _from_runs(store, name)
    try:
        saved = dict(json.loads(content))
        version = saved.get("format_version", 1)
        if version == 1:
            return _migrated(_Format1.model_validate(saved), _from_runs(store, name))
        if version > AlertState().format_version:
            raise NewerFormatError(
                f"A later evenhand wrote the alerts of {name}. Upgrade evenhand."
            )
        if _UNTIL_PUBLISHED in saved and not store.run(name, saved["last_run"]).is_whole:
            saved = saved[_UNTIL_PUBLISHED]
        return AlertState.model_validate(saved)
    except NewerFormatError:
        raise
    except (ValueError, TypeError, KeyError):
        logger.warning("The alert state of %s is damaged, so it is rebuilt from the runs.", name)
        return _from_runs(store, name)


def save_state(store: Store, name: str, state: AlertState) -> None:
    store.write_state(name, state.model_dump_json(indent=1).encode())


@contextmanager
def publishing(store: Store, name: str, before: AlertState, after: AlertState) -> Iterator[None]:
    """Make a run and its alerts appear together, wherever the process may be killed."""
    both = after.model_dump(mode="json") | {_UNTIL_PUBLISHED: before.model_dump(mode="json")}
    store.write_state(name, json.dumps(both).encode())
    yield
    save_state(store, name, after)


def _from_runs(store: Store, name: str) -> AlertState:
    """The problems that the runs leave open. Nobody is known to have heard of them."""
    state = AlertState()
    for run in reversed(list(_back_to_a_pass(store, name))):
        try:
            note_stored_run(state, run)
        except NewerFormatError:
            raise
        except RefusedError:
            continue
    state.outbox, state.owes_recovery = [], False
    for problem in state.open.values():
        problem.told = {}
    return state


def _back_to_a_pass(store: Store, name: str) -> Iterator[RunFolder]:
    """The runs, newest first, down to one that passed and was about the latest day so far."""
    runs = [run for run in store.runs(name) if run.is_recorded][-_MOST_RUNS_REPLAYED:]
    while runs:
        run = runs.pop()
        yield run
        is_late = any(run.day and earlier.day and run.day < earlier.day for earlier in runs)
        try:
            if not is_late and run.manifest.verdict == "pass":
                return
        except RefusedError:
            continue


class _Format1(BaseModel):
    day: dt.date | None = None
    failing: list[Subject] = []
    shifts: dict[str, dt.date] = {}
    troubles: list[Trouble] = []
    has_gaps: bool = False
    owes_recovery: bool = False
    watched_since: dt.datetime | None = None
    outbox: list[Waiting] = []


def _migrated(old: _Format1, state: AlertState) -> AlertState:
    """The runs say when each problem began, and the old state which ones were told."""
    found, told = list(state.open.values()), list(_told_in(old))
    unnamed = {p.subject.attribute for p in found if p.kind == "failure" and not p.subject.group}
    told_keys = {problem.key for problem in told}
    state.open = {p.key: p for p in told if p.subject.attribute not in unnamed}
    for problem in found:
        was_told = problem.key in told_keys or problem.subject.is_shift
        if problem.kind == "failure" and not problem.subject.group:
            was_told = any(test.attribute == problem.subject.attribute for test in old.failing)
        if was_told or problem.kind == "failure":
            state.open[problem.key] = problem.model_copy(update={"told": None if was_told else {}})
    for shift, last_seen in old.shifts.items():
        state.ended.setdefault(_shift_key(shift, last_seen), [last_seen])
    return state.model_copy(
        update={name: getattr(old, name) for name in ("owes_recovery", "watched_since", "outbox")}
    )


def _told_in(old: _Format1) -> Iterator[Problem]:
    began = old.day or dt.datetime.now(dt.UTC).date()
    for test in old.failing:
        summary = f"A test of {test.attribute} has not passed since it failed."
        yield Problem(kind="failure", subject=test, summary=summary, began=began)
    for kind in old.troubles:
        yield Problem(kind=kind, summary="No run has completed since.", began=began)
    if old.has_gaps:
        summary = "Too much data is missing, or it has stopped coming."
        yield Problem(kind="data_change", subject=Subject(check=GAP), summary=summary, began=began)


def _shift_key(written: str, day: dt.date) -> str:
    """Format 1 wrote check/attribute/group/metric, with "nan" for a part that a check lacks."""
    check, attribute, rest = written.split("/", 2)
    group, _, metric = rest.rpartition("/")
    parts = {"check": check, "attribute": attribute, "group": group, "metric": metric}
    subject = Subject(**{name: part for name, part in parts.items() if part != "nan"})
    return Problem.of_shift(subject, "", day).key
