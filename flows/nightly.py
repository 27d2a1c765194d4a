"""The flow that a schedule starts: catch up on missed days in order, then audit its own."""

import datetime as dt
from contextlib import suppress
from typing import Any

from prefect import flow, runtime, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import FlowRun, State

from evenhand.audit_file.schema import Audit
from evenhand.errors import DataNotReadyError, EvenhandError, RefusedError, recordable_errors
from evenhand.flows.audit import audit_flow
from evenhand.flows.events import Retrained, send_event
from evenhand.monitoring.catch_up import days_to_audit
from evenhand.monitoring.delivery import report_crash, send_alerts
from evenhand.pipeline.loading import load_audit, load_owners
from evenhand.store.store import Store


def _alert_on_kill(_flow: Any, flow_run: FlowRun, _state: State[Any]) -> None:
    """The process that started the flow calls this, so it works when the flow's own is gone."""
    audit = load_audit(flow_run.parameters["audit"]).audit
    report_crash(Store(flow_run.parameters.get("out", "runs")), audit, "Its process was killed.")


def _load_or_alert(path: str, store: Store) -> Audit:
    try:
        return load_audit(path).audit
    except RefusedError as error:
        message = f"The scheduled run was refused. {error}"
        with suppress(RefusedError):  # The file may not even say whom to tell.
            send_alerts(
                store, load_owners(path), lambda state: state.note_trouble("refusal", message)
            )
        raise


def _is_late(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, DataNotReadyError)


@task(name="audit a day", cache_policy=NO_CACHE, persist_result=False, retry_condition_fn=_is_late)
def _audit_day(audit: str, out: str, day: dt.date, dask: str | None, retries: int) -> list[str]:
    """Returns the kinds of alert that the run raised."""
    result = audit_flow(
        audit, out, day, dask=dask, will_retry=runtime.task_run.run_count <= retries
    )
    return [alert.kind for alert in result.folder.manifest.alerts]


@flow(name="evenhand-nightly", persist_result=False, on_crashed=[_alert_on_kill])
def nightly_flow(audit: str, out: str = "runs", dask: str | None = None) -> None:
    """Audit the last complete day before the scheduled time, however late the run starts."""
    with recordable_errors():
        settings = _load_or_alert(audit, Store(out))
        days = days_to_audit(Store(out), settings, runtime.flow_run.scheduled_start_time)
    for day in days:
        schedule = settings.schedule if day == days[-1] else None
        retries, delay = (
            (schedule.retries, schedule.retry_delay.total_seconds()) if schedule else (0, 0)
        )
        patient = _audit_day.with_options(retries=retries, retry_delay_seconds=delay)
        try:
            raised = patient(audit, out, day, dask, retries)
        except EvenhandError:
            if day == days[-1]:
                raise
            continue  # Its own flow run has failed, and it must not hold up later days.
        if set(raised) & set(settings.check_on):
            send_event(settings.name, Retrained(date=day))
