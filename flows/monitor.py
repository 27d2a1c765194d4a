"""The flow that notices a lost run and starts it again, sends alerts that are waiting."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from prefect import flow, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter
from prefect.exceptions import ObjectNotFound
from prefect.states import Scheduled

from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError, recordable_errors
from evenhand.flows.fleet import load_served
from evenhand.flows.nightly import nightly_flow
from evenhand.monitoring.catch_up import awaits_data, is_behind, note_if_missed
from evenhand.monitoring.delivery import send_alerts
from evenhand.status.audits import audit_statuses
from evenhand.status.page import write_status_page
from evenhand.store.store import Store


@flow(name="evenhand-monitor", flow_run_name="monitor", persist_result=False)
def monitor_flow(audits: list[str], out: str = "runs") -> None:
    """One audit that cannot be watched fails the flow, but only after the others were.

    It also draws the status page.
    """
    states = [_watch(path, out, return_state=True) for path in audits]
    with recordable_errors(), suppress(RefusedError):  # Before any run, there is nothing to draw.
        store, now = Store(out), datetime.now(UTC)
        write_status_page(store, audit_statuses(store, now), now)
    for state in states:
        state.result()


@task(name="watch", task_run_name="watch {path}", cache_policy=NO_CACHE, persist_result=False)
def _watch(path: str, out: str) -> None:
    with recordable_errors():
        store, now = Store(out), datetime.now(UTC)
        audit = load_served(path, store).audit
        send_alerts(store, audit, partial(note_if_missed, store, audit, now))
        if is_behind(store, audit, now):
            _run_again(audit, now, is_lost=True)
        elif awaits_data(store, audit, now):
            _run_again(audit, now, is_lost=False)


def _run_again(audit: Audit, now: datetime, is_lost: bool) -> None:
    """Start the last scheduled run again, unless it is still on its way or was cancelled.

    One that was lost has the schedule's retries. Late days are looked for once a day.
    """
    assert audit.schedule
    due = audit.schedule.time_before(now)
    tries = min((now - due) // audit.schedule.retry_delay, audit.schedule.retries)
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        deployment = client.read_deployment_by_name(f"{nightly_flow.name}/{audit.name}").id
        since_due = {
            "deployment_id": {"any_": [deployment]},
            "expected_start_time": {"after_": due},
            "state": {"type": {"not_any_": ["COMPLETED", "FAILED", "CRASHED"]}},
        }
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(since_due)):
            if run.state_name == "AwaitingRetry" or (run.expected_start_time or now) <= now:
                return
        client.create_flow_run_from_deployment(
            deployment,
            state=Scheduled(scheduled_time=due),
            idempotency_key=f"{audit.name} {due} again {tries if is_lost else now.date()}",
        )
