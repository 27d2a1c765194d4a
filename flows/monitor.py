"""The flow that notices a missed run, sends alerts that are waiting, and draws the status page."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from prefect import flow, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import ObjectNotFound
from prefect.states import Scheduled

from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError, recordable_errors
from evenhand.flows.fleet import load_served
from evenhand.flows.nightly import nightly_flow
from evenhand.monitoring.catch_up import awaits_data, note_if_missed
from evenhand.monitoring.delivery import send_alerts
from evenhand.status.audits import audit_statuses
from evenhand.status.page import write_status_page
from evenhand.store.store import Store


@flow(name="evenhand-monitor", flow_run_name="monitor", persist_result=False)
def monitor_flow(audits: list[str], out: str = "runs") -> None:
    """One audit that cannot be watched fails the flow, but only after the others were."""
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
        if awaits_data(store, audit, now):
            run_again(audit, once_for=f"{audit.name} revisit {now:%Y-%m-%d}")


def run_again(audit: Audit, once_for: str | None = None) -> None:
    """Start the audit's last scheduled run again, which takes up whatever days are left."""
    assert audit.schedule
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        client.create_flow_run_from_deployment(
            client.read_deployment_by_name(f"{nightly_flow.name}/{audit.name}").id,
            state=Scheduled(scheduled_time=audit.schedule.time_before(datetime.now(UTC))),
            idempotency_key=once_for,
        )
