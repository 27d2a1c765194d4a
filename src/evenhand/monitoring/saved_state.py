"""Keeping the alert state in the store, and rebuilding it from the runs if it is lost."""

from contextlib import suppress

from evenhand.errors import RefusedError
from evenhand.monitoring.alerts import AlertState
from evenhand.monitoring.observing import Feed, stored_view
from evenhand.progress import logger
from evenhand.store.alert_state import read_alert_state, write_alert_state
from evenhand.store.migrations import NewerFormatError
from evenhand.store.store import Store

_MOST_RUNS_REPLAYED = 60


def load_state(store: Store, name: str) -> AlertState:
    try:
        saved = read_alert_state(store, name, lambda: _from_runs(store, name).record)
        return AlertState.model_validate(saved)
    except NewerFormatError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError):
        logger.warning("The alert state of %s is damaged, so it is rebuilt from the runs.", name)
        return _from_runs(store, name)


def save_state(store: Store, name: str, state: AlertState) -> None:
    write_alert_state(store, name, state.record)


def _from_runs(store: Store, name: str) -> AlertState:
    """The problems that the runs leave open. Nobody is known to have heard of them."""
    state = AlertState()
    runs = [run for run in store.runs(name) if run.is_recorded][-_MOST_RUNS_REPLAYED:]
    for place, run in enumerate(runs):
        if run.is_readable:
            day = run.day and min(run.day, run.made_at.date())
            with suppress(RefusedError):  # A damaged table shows nothing.
                state.note_run(stored_view(run), day, runs[:place], Feed())
    state.outbox, state.owes_recovery = [], False
    for problem in state.open.values():
        problem.told = {}
    return state
