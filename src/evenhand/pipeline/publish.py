"""Turning what a run found into its folder and its alerts."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from evenhand.monitoring.observing import Feed
from evenhand.monitoring.saved_state import load_state
from evenhand.pipeline.examine import Examined
from evenhand.pipeline.export import export
from evenhand.pipeline.feed import feed_of
from evenhand.pipeline.result import RunResult, result_of
from evenhand.report.pages import render_reports
from evenhand.report.records import BAD_ROWS
from evenhand.report.view import View
from evenhand.store.alert_state import publishing
from evenhand.store.manifest import MANIFEST, Alert, seal, sha256
from evenhand.store.store import CHAMPION_FILE
from evenhand.store.tables import to_parquet


def publish_run(examined: Examined) -> RunResult:
    job, counted = examined.job, examined.counted
    store, name = job.store, job.audit.name
    with store.lock(name):
        result = result_of(examined)
        alerts, keeping_alerts = _raise_alerts(examined, result.view)
        manifest = result.view.manifest.model_copy(update={"alerts": alerts})
        files = {f"{table}.parquet": to_parquet(frame) for table, frame in result.tables.items()}
        files |= {file: make() for file, make in counted.products.files.items()} if counted else {}
        if len(bad_rows := examined.validation.bad_rows()):
            files[BAD_ROWS] = export(bad_rows, ".csv")
        files |= render_reports(replace(result.view, manifest=manifest))
        outputs = {file: sha256(content) for file, content in sorted(files.items())}
        files[MANIFEST] = seal(manifest.model_copy(update={"outputs": outputs}))
        with keeping_alerts:
            folder = store.publish(name, manifest.run_id, files)
        if manifest.decision == "promote" and job.audit.model:
            store.write_state(name, manifest.run_id.encode(), CHAMPION_FILE)
    view = replace(result.view, manifest=folder.manifest)
    return RunResult(
        view, result.tables, folder, alternative=result.alternative, cause=result.cause
    )


def _raise_alerts(
    examined: Examined, view: View
) -> tuple[list[Alert], AbstractContextManager[None]]:
    """The run's alerts, and the context to publish it in so that they are kept with it."""
    job, counted = examined.job, examined.counted
    if not job.recorded:
        return [], nullcontext()
    store, name = job.store, job.audit.name
    day = counted.context.day if counted else job.day
    # A day that has not ended must not make the nights before it look late.
    day = day and min(day, job.last_complete_day)
    before = load_state(store, name)
    state, runs = before.model_copy(deep=True), store.runs(name)
    feed = feed_of(job, counted, view.manifest, day, runs) if counted else Feed()
    alerts = state.note_run(view, day, runs, feed)
    return alerts, publishing(store, name, before.record, state.record)
