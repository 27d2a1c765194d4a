"""The flow that a schedule starts: catch up on earlier days in order, then audit its own."""

import datetime as dt
from typing import Any
from uuid import UUID

from prefect import flow, get_client, get_run_logger, runtime
from prefect.client.schemas.objects import FlowRun, State
from prefect.states import AwaitingRetry, Completed

from evenhand.audit_file.schedule import last_complete_day
from evenhand.errors import DataNotReadyError, EvenhandError, recordable_errors
from evenhand.flows.audit import audit_flow, label_run
from evenhand.flows.events import Retrained, send_event
from evenhand.flows.fleet import load_served
from evenhand.monitoring.catch_up import days_to_audit, days_to_revisit
from evenhand.monitoring.delivery import alerting_on_crash, report_crash
from evenhand.pipeline.intake import input_stamp
from evenhand.pipeline.job import make_job
from evenhand.pipeline.loading import load_owners
from evenhand.store.store import Store


def _alert_on_kill(_flow: Any, flow_run: FlowRun, _state: State[Any]) -> None:
    """The process that started the flow calls this, so it works when the flow's own is gone."""
    audit = load_owners(flow_run.parameters["audit"])
    report_crash(Store(flow_run.parameters.get("out", "runs")), audit, "Its process was killed.")


@flow(name="evenhand-nightly", persist_result=False, on_crashed=[_alert_on_kill])
def nightly_flow(
    audit: str,
    out: str = "runs",
    dask: str | None = None,
    scheduled: dt.datetime | None = None,
    tries: int = 1,
) -> State[Any] | None:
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
    settings = file.audit
    label_run(f"{settings.name} nightly {last_complete_day(scheduled, settings.timezone)}")

    def stamp(day: dt.date) -> str | None:
        return input_stamp(make_job("audit", file, out=out, day=day))

    with alerting_on_crash(store, settings, True), recordable_errors():
        due = days_to_audit(store, settings, scheduled)
        revisited = days_to_revisit(store, settings, scheduled, due, stamp) if tries == 1 else []

    def audit_day(day: dt.date, may_be_late: bool) -> None:
        result = audit_flow(audit, out, day, dask=dask, will_retry=may_be_late)
        if {alert.kind for alert in result.folder.manifest.alerts} & {*settings.check_on}:
            send_event(settings.name, Retrained(date=day))

    for day in sorted([*due[:-1], *revisited]):
        try:
            audit_day(day, may_be_late=day in revisited)
        except EvenhandError as error:  # It has its own flow run, and must not hold up later days.
            get_run_logger().warning("%s is not audited. %s", day, error)
    schedule = settings.schedule
    # Only a deployment's run is started again.
    wait = schedule and runtime.deployment.id and tries <= schedule.retries and schedule.retry_delay
    try:
        for day in due[-1:]:
            audit_day(day, may_be_late=bool(wait))
    except DataNotReadyError as error:
        if not wait:
            raise
        again = {"scheduled": scheduled.isoformat(), "tries": tries + 1}
        with alerting_on_crash(store, settings, True), recordable_errors():
            _run_later(wait, again)
        return Completed(name="DataLate", message=str(error))
    return None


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
