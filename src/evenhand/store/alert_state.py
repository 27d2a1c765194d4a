"""state.json, an audit's open problems and waiting alerts, as today's format whoever wrote it."""

import datetime as dt
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from evenhand.errors import RefusedError
from evenhand.labels import label_key
from evenhand.policy.results import OVERALL, STRATUM, results_of, severity
from evenhand.policy.summaries import BASELINE
from evenhand.store.migrations import NewerFormatError
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store

Record = dict[str, Any]

_FORMAT_VERSION = 3
_UNTIL_PUBLISHED = "until_published"
_SUBJECT = ("check", "attribute", "group", "metric", "column", "stratum", "detail")
# How formats 1 and 2 worded each kind of hole.
_HOLES = {
    "doubtful_group": r"(?P<attribute>.+) is unknown or .* of the rows",
    "unknown_group": r"(?P<attribute>.+) is unknown for \S+ of the rows",
    "unknown_people": r"(?P<attribute>.+) is unknown for \S+ of people",
    "unmatched": r"\S+ of the rows have no match in (?P<attribute>.+), so “where”",
    "no_prediction": r"\S+ of (?P<group>.+) \((?P<attribute>.+)\) have no prediction",
    "no_label": r"\S+ of (?P<group>.+) \((?P<attribute>.+)\) have no actual label",
    "few_labels": "The actual label is missing",
    "no_labels": "Nobody has an actual label",
    "all_selected": "The decisions are all on one side: everyone",
    "none_selected": "The decisions are all on one side: no one",
    "backwards": "The decisions run against the labels",
}
_label_key = lru_cache(maxsize=4096)(label_key)


def problem_key(kind: str, subject: Record) -> str:
    """What a problem is stored under, however its labels are spelt."""
    parts = [_label_key(subject.get(part)) for part in _SUBJECT]
    return f"{kind} {json.dumps(parts, ensure_ascii=False)}"


def read_alert_state(store: Store, name: str, replay: Callable[[], Record]) -> Record:
    """The audit's state. `replay` gives the one that its runs imply, for what was never stored."""
    if (content := store.read_state(name)) is None:
        return replay()
    state = dict(json.loads(content))
    if (version := state.get("format_version", 1)) > _FORMAT_VERSION:
        raise NewerFormatError(f"A later evenhand wrote the alerts of {name}. Upgrade evenhand.")
    if _UNTIL_PUBLISHED in state and not store.run(name, state["last_run"]).is_whole:
        state = state[_UNTIL_PUBLISHED]
    if version == 1:
        state = _from_format_1(state, replay())
    return _from_format_2(state, store, name) if version <= 2 else state


def write_alert_state(store: Store, name: str, state: Record) -> None:
    content = json.dumps({"format_version": _FORMAT_VERSION, **state}, indent=1)
    store.write_state(name, content.encode())


@contextmanager
def publishing(store: Store, name: str, before: Record, after: Record) -> Iterator[None]:
    """Make a run and its alerts appear together, wherever the process may be killed."""
    write_alert_state(store, name, after | {_UNTIL_PUBLISHED: before})
    yield
    write_alert_state(store, name, after)


def _from_format_1(old: Record, replayed: Record) -> Record:
    """The runs say when each problem began, and the old state which ones were told."""
    began = old["day"] or dt.datetime.now(dt.UTC).date()
    told = [(kind, Record(), "No run has completed since.") for kind in old["troubles"]]
    told += [("failure", test, "A test has not passed since it failed.") for test in old["failing"]]
    for check in ("gap", "silence") if old["has_gaps"] else ():
        told.append(("data_change", {"check": check}, "Data is missing, or has stopped coming."))
    problems = {
        problem_key(kind, about): {"kind": kind, "subject": about, "summary": text, "began": began}
        for kind, about, text in told
    }
    for key, found in replayed["open"].items():
        subject, was_told = found["subject"], key in problems or found["kind"] != "failure"
        if found["kind"] == "failure" and not subject["group"]:  # It named groups however small.
            tests = [test for test in old["failing"] if test["attribute"] == subject["attribute"]]
            for named in {problem_key("failure", test) for test in tests} - replayed["open"].keys():
                problems.pop(named, None)
            was_told = bool(tests)
        problems[key] = found | {"told": None if was_told else {}}
    return replayed | old | {"open": problems}


def _from_format_2(state: Record, store: Store, name: str) -> Record:
    """A hole's key was its sentence less the digits, so one problem could stand for several.

    A failure did not keep its test.
    """
    for problem in state["open"].values():
        if problem["kind"] == "failure" and not problem.get("test"):
            problem["test"] = _test_of(problem, store.run(name, str(problem.get("run_id"))))
    old = [k for k, one in state["open"].items() if one["subject"].get("check") in ("gap", "hole")]
    for problem in [state["open"].pop(key) for key in old]:
        run = store.run(name, str(problem.get("run_id") or state["last_run"]))
        judged = run.manifest.judgements.get(BASELINE) if run.is_readable else None
        own = _hole_of(problem["summary"])
        for sentence in (problem["summary"], *(h.detail for h in (judged.holes if judged else ()))):
            if (hole := _hole_of(sentence)) and hole["detail"] == (own or hole)["detail"]:
                typed = problem | {"subject": hole, "summary": sentence}
                state["open"].setdefault(problem_key("data_change", hole), typed)
    return state


def _test_of(failure: Record, run: RunFolder) -> Record:
    """From the run that last showed it, or else as far as its subject says."""
    stated = {part: failure["subject"].get(part) for part in _SUBJECT[1:-1]}
    tests = []
    with suppress(RefusedError):
        tests = results_of(run.tests())
    for test in sorted(tests, key=severity):
        if test.model == BASELINE and stated.items() <= vars(test).items():
            return vars(test)
    scope = STRATUM if stated["column"] else OVERALL
    return stated | {"scope": scope, "model": BASELINE, "verdict": "fail", "disposition": "failure"}


def _hole_of(sentence: str) -> Record | None:
    for kind, pattern in _HOLES.items():
        if found := re.match(f"(?:On the days whose labels have come, )?{pattern}", sentence):
            return {"check": "hole", "detail": kind, **found.groupdict()}
    return None
