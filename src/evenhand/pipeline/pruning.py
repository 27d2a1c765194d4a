"""Deleting an audit's old runs, but none that a later run or its status will read."""

from collections.abc import Iterator
from contextlib import nullcontext
from datetime import date, timedelta

from evenhand.analyses.drift.history import HISTORY_DAYS
from evenhand.modeling.deployed import MODEL_FILES
from evenhand.monitoring.saved_state import load_state
from evenhand.policy.summaries import BASELINE
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store


def prune(
    store: Store, name: str, first_day: date, is_dry_run: bool = False
) -> tuple[list[str], dict[str, list[str]]]:
    """Remove the runs about days before `first_day`, or, if about no day, made before it.

    Returns the ids of those removed, and by reason, of those that are old but needed.
    """
    with nullcontext() if is_dry_run else store.lock(name):
        runs = store.runs(name)
        old = {run.run_id: run for run in runs if (run.day or run.made_at.date()) < first_day}
        needed: dict[str, list[str]] = {}
        for reason, run_id in _needs(store, name, runs):
            if old.pop(str(run_id), None):
                needed.setdefault(reason, []).append(str(run_id))
        for run in [] if is_dry_run else old.values():
            store.remove(run, name)
    return list(old), needed


def _needs(store: Store, name: str, runs: list[RunFolder]) -> Iterator[tuple[str, str | None]]:
    state, checks = load_state(store, name), [run for run in runs if run.tag == "check"]
    # The last promotion of each kind. A check that cannot be read may be the champion.
    promoted = {
        MODEL_FILES[BASELINE] in run.manifest.outputs: run.run_id
        for run in checks
        if run.is_readable and run.manifest.decision == "promote"
    }
    unread = [run.run_id for run in checks if run.is_published and not run.is_readable]
    yield from (("the champion", run_id) for run_id in (*promoted.values(), *unread))
    for problem in state.open.values():
        shown_by = [run.run_id for run in runs if run.day in problem.days]
        yield from (("an open problem", run_id) for run_id in (problem.run_id, *shown_by))
    yield from (("an alert that waits", waiting.run_id) for waiting in state.outbox)
    newest = [run.run_id for run in (*checks[-1:], store.newest_recorded(name)) if run]
    yield from (("status", run_id) for run_id in (state.last_run, state.latest_run, *newest))
    # A run about a day that had not come by then must not move the history's start.
    days = [min(run.day, run.made_at.date()) for run in runs if run.day]
    start = max(days, default=date.max) - timedelta(HISTORY_DAYS)
    yield from (("drift", run.run_id) for run in runs if run.day and run.day > start)
