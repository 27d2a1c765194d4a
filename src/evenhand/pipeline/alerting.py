"""Telling an audit's alert state what a run found."""

from contextlib import AbstractContextManager, nullcontext

from evenhand.document.view import View
from evenhand.monitoring.observing import note_run
from evenhand.monitoring.saved_state import load_state, publishing
from evenhand.pipeline.examine import Examined
from evenhand.store.manifest import Alert


def raise_alerts(
    examined: Examined, view: View
) -> tuple[list[Alert], AbstractContextManager[None]]:
    """The run's alerts, and the context to publish it in so that they are kept with it."""
    job, counted = examined.job, examined.judged and examined.judged.counted
    if not job.recorded:
        return [], nullcontext()
    store, name = job.store, job.audit.name
    day = counted.everyone.day if counted else job.day
    # A day that has not ended must not make the nights before it look late.
    day = day and min(day, job.last_complete_day)
    before = load_state(store, name)
    state, silence = before.model_copy(deep=True), counted.silence if counted else None
    alerts = note_run(state, view.manifest, view.frames, day, store.runs(name), silence)
    return alerts, publishing(store, name, before, state)
