"""Telling an audit's alert state what a run found."""

from evenhand.document.view import View
from evenhand.monitoring.alerts import AlertState
from evenhand.pipeline.examine import Examined
from evenhand.policy.confusion import baseline
from evenhand.policy.tests_table import TESTS
from evenhand.store.manifest import Alert


def raise_alerts(examined: Examined, view: View, state: AlertState) -> list[Alert]:
    job, judged = examined.job, examined.judged
    day = judged.counted.everyone.day if judged else job.day
    # A day that has not ended must not make the nights before it look like backfills.
    day = day and min(day, job.last_complete_day)
    if not job.recorded or state.is_past(day):
        return []
    if judged is None:
        which = f" for {day}" if day else ""
        return state.note_trouble("refusal", f"The run{which} was refused. {view.manifest.refusal}")
    tests, drift = baseline(view.frames[TESTS]), view.frames.get("drift")
    alerts = state.note_run(day, view.judgement, tests, drift)
    return alerts + state.note_gaps([*view.judgement.gaps, *filter(None, [judged.counted.silence])])
