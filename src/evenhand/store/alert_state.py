"""state.json, an audit's open problems and waiting alerts, as today's format whoever wrote it."""

import datetime as dt
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from evenhand.labels import label_key
from evenhand.store.migrations import NewerFormatError
from evenhand.store.store import Store

Record = dict[str, Any]

_FORMAT_VERSION = 2
_UNTIL_PUBLISHED = "until_published"
_SUBJECT = ("check", "attribute", "group", "metric", "column", "stratum", "detail")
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
    return _from_format_1(state, replay()) if version == 1 else state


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
    if old["has_gaps"]:
        told.append(("data_change", {"check": "gap"}, "Data is missing, or has stopped coming."))
    problems = {
        problem_key(kind, about): {"kind": kind, "subject": about, "summary": text, "began": began}
        for kind, about, text in told
    }
    for key, found in replayed["open"].items():
        subject, was_told = found["subject"], key in problems or found["kind"] != "failure"
        if found["kind"] == "failure" and not subject["group"]:  # It named groups however small.
            for test in old["failing"]:
                if test["attribute"] == subject["attribute"]:
                    named = problem_key("failure", test)
                    was_told = True
                    if named not in replayed["open"]:
                        problems.pop(named, None)
        problems[key] = found | {"told": None if was_told else {}}
    ended = {_shift_key(shift): [day] for shift, day in old["shifts"].items()} | replayed["ended"]
    return replayed | old | {"open": problems, "ended": ended}


def _shift_key(written: str) -> str:
    """Format 1 wrote check/attribute/group/metric, with "nan" for a part that a check lacks."""
    check, attribute, rest = written.split("/", 2)
    parts = zip(_SUBJECT, (check, attribute, *rest.rpartition("/")[::2]), strict=False)
    subject = {name: part for name, part in parts if part != "nan"}
    return problem_key("drift" if check == "parity" else "data_change", subject)
