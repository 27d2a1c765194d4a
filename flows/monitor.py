"""The flow that notices a missed run, sends alerts that are waiting, and draws the status page."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from evenhand.errors import RefusedError, recordable_errors
from evenhand.monitoring.catch_up import note_if_missed
from evenhand.monitoring.delivery import send_alerts
from evenhand.monitoring.status import audit_statuses
from evenhand.pipeline.loading import load_audit
from evenhand.render.status_page import write_status_page
from evenhand.store.store import Store


@task(name="watch", cache_policy=NO_CACHE, persist_result=False)
def _watch(path: str, out: str) -> None:
    with recordable_errors():
        store, audit = Store(out), load_audit(path).audit
        send_alerts(store, audit, partial(note_if_missed, store, audit, datetime.now(UTC)))


@flow(name="evenhand-monitor", persist_result=False)
def monitor_flow(audits: list[str], out: str = "runs") -> None:
    """One audit that cannot be watched fails the flow, but only after the others were."""
    states = [_watch(path, out, return_state=True) for path in audits]
    with recordable_errors(), suppress(RefusedError):  # Before any run, there is nothing to draw.
        store, now = Store(out), datetime.now(UTC)
        write_status_page(store, audit_statuses(store, now), now)
    for state in states:
        state.result()
