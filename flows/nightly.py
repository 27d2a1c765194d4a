"""The flow that a schedule starts: catch up on earlier days in order, then audit its own."""

import datetime as dt
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

from httpx import HTTPError
from prefect import flow, get_client, get_run_logger, runtime
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import AwaitingRetry, Completed

from evenhand.audit_file.schedule import last_complete_day
from evenhand.audit_file.schema import Audit
from evenhand.errors import (
    DataNotReadyError,
    EvenhandError,
    RefusedError,
    describe,
    recordable_errors,
)
from evenhand.flows.audit import audit_flow, label_run, showing
from evenhand.flows.events import Retrained, send_event
from evenhand.flows.fleet import load_served
from evenhand.monitoring.catch_up import days_to_audit, days_to_revisit
from evenhand.monitoring.delivery import report_crash
from evenhand.pipeline.intake import input_stamp
from evenhand.pipeline.job import make_job
from evenhand.pipeline.loading import AuditFile
from evenhand.pipeline.ownership import load_owners
from evenhand.pipeline.result import RunResult
from evenhand.store.store import Store


def cause_of(error: Exception) -> str:
    """The data's own requests fail inside stages, so a bare one of these is Prefect's."""
    return "Prefect's server does not answer." if isinstance(error, HTTPError) else describe(error)


def _report_loss(store: Store, audit: Audit, scheduled: dt.datetime, cause: str) -> None:
    """Alert `crash`, unless the night was on record before its flow run broke off."""
    with suppress(EvenhandError):
        if not days_to_audit(store, audit, scheduled):
            return
    report_crash(store, audit, cause, last_complete_day(scheduled, audit.timezone))


def _alert_on_kill(_flow: Any, flow_run: FlowRun, _state: State[Any]) -> None:
    """The process that started the flow calls this, so it works when the flow's own is gone."""
    given, cause = flow_run.parameters, "Its process was killed, or lost Prefect's server."
    due = dt.datetime.fromisoformat(str(given.get("scheduled") or flow_run.expected_start_time))
    _report_loss(Store(given.get("out", "runs")), load_owners(given["audit"]), due, cause)


@flow(name="evenhand-nightly", persist_result=False, on_crashed=[_alert_on_kill])
def nightly_flow(
    audit: str,
    out: str = "runs",
    dask: str | None = None,
    scheduled: dt.datetime | None = None,
    tries: int = 1,
) -> State[Any]:
    """Audit the last complete day before the scheduled time, however late the run starts.

    If its data is late it ends, so as to hold no process, and leaves a run for later. That one gets
    the time at which the first was `scheduled`, and the number of `tries` with its own.
    """
    # As a plain datetime: Prefect's own kind does its arithmetic in another way.
    moment = scheduled or runtime.flow_run.scheduled_start_time
    scheduled = dt.datetime.fromtimestamp(moment.timestamp(), dt.UTC)
    with recordable_errors():
        store = Store(out)
        file = load_served(audit, store)
        try:
            return _audit_night(file, out, dask, scheduled, tries)
        except RefusedError:
            raise
        except Exception as error:
            _report_loss(store, file.audit, scheduled, cause_of(error))
            raise


def _audit_night(
    file: AuditFile, out: str, dask: str | None, scheduled: dt.datetime, tries: int
) -> State[Any]:
    audit, store = file.audit, Store(out)
    label_run(name=f"{audit.name} nightly {last_complete_day(scheduled, audit.timezone)}")

    def stamp(day: dt.date) -> str | None:
        return input_stamp(make_job("audit", file, out=out, day=day))

    def audit_day(day: dt.date, may_be_late: bool) -> RunResult:
        result = audit_flow(str(file.path), out, day, dask=dask, will_retry=may_be_late)
        if {alert.kind for alert in result.folder.manifest.alerts} & {*audit.check_on}:
            send_event(audit.name, Retrained(date=day))
        return result

    due = days_to_audit(store, audit, scheduled)
    revisited = days_to_revisit(store, audit, scheduled, due, stamp) if tries == 1 else []
    for day in sorted([*due[:-1], *revisited]):
        try:
            audit_day(day, may_be_late=day in revisited)
        except EvenhandError as error:  # It has its own flow run, and must not hold up later days.
            get_run_logger().warning("%s is not audited. %s", day, error)
    if not due:
        return Completed(message="Another run has audited its day.")
    schedule = audit.schedule
    # Only a deployment's run is started again.
    wait = schedule and runtime.deployment.id and tries <= schedule.retries and schedule.retry_delay
    try:
        result = showing(partial(audit_day, due[-1], may_be_late=bool(wait)))
    except DataNotReadyError as error:
        if not wait:
            raise
        _run_later(wait, {"scheduled": scheduled.isoformat(), "tries": tries + 1})
        return Completed(name="DataLate", message=str(error))
    return Completed(message=f"The verdict on {due[-1]} is {result.verdict}.")


def _run_later(wait: dt.timedelta, changes: dict[str, Any]) -> None:
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(UUID(runtime.flow_run.id))
        client.create_flow_run_from_deployment(
            UUID(runtime.deployment.id),
            parameters=run.parameters | changes,
            state=AwaitingRetry(scheduled_time=dt.datetime.now(dt.UTC) + wait),
            name=run.name,
            idempotency_key=f"after {run.id}",
        )
