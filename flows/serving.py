"""Registering the audits' schedules and triggers with Prefect, and running what they start."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from prefect import get_client
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.events import DeploymentEventTrigger
from prefect.runner import Runner
from prefect.schedules import Cron, Interval
from prefect.states import Crashed, Scheduled
from prefect.types.entrypoint import EntrypointType

from evenhand.flows.events import EVENT, RESOURCE_PREFIX
from evenhand.flows.monitor import monitor_flow
from evenhand.flows.nightly import nightly_flow
from evenhand.flows.triggered import triggered_check_flow
from evenhand.monitoring.catch_up import last_missed_time
from evenhand.pipeline.loading import AuditFile
from evenhand.store.manifest import sha256
from evenhand.store.store import Store

_MONITOR_EVERY = timedelta(minutes=15), timedelta(minutes=1)
_COMMON: dict[str, Any] = {"entrypoint_type": EntrypointType.MODULE_PATH, "concurrency_limit": 1}


async def serve(
    files: Sequence[AuditFile],
    out: str,
    dask: str | None,
    owns_server: bool,
    on_ready: Callable[[], None],
) -> None:
    """Run until interrupted."""
    # No limit: a run that waits for late data must not keep another audit from its turn.
    runner = Runner(name="evenhand", query_seconds=3, prefetch_seconds=0, limit=None)
    shared = {"audits": [str(file.path) for file in files], "out": out}
    name = f"runs-{sha256(out.encode())[:8]}"
    trigger = DeploymentEventTrigger(
        expect={EVENT},
        parameters={
            "resource": "{{ event.resource.id }}",
            "payload": "{{ event.payload | tojson }}",
        },
    )
    graces = [file.audit.schedule.grace for file in files if file.audit.schedule]
    rarest, most_often = _MONITOR_EVERY
    every = max(min([rarest, *graces]), most_often)
    nightly = [await runner.aadd_deployment(await _nightly(file, out, dask)) for file in files]
    others = [
        await triggered_check_flow.ato_deployment(
            name, parameters=shared, triggers=[trigger], **_COMMON
        ),
        await monitor_flow.ato_deployment(
            name, parameters=shared, schedule=Interval(every), **_COMMON
        ),
    ]
    deployments = [*nightly, *[await runner.aadd_deployment(other) for other in others]]
    async with get_client() as client:
        if owns_server:
            await _clear_abandoned_runs(client, deployments)
        for file, deployment in zip(files, nightly, strict=True):
            audit = file.audit
            missed = audit.schedule and last_missed_time(
                Store(out), audit.name, audit.schedule, datetime.now(UTC)
            )
            if missed:
                await client.create_flow_run_from_deployment(
                    deployment, state=Scheduled(scheduled_time=missed)
                )
    on_ready()
    await runner.start()


async def _nightly(file: AuditFile, out: str, dask: str | None) -> Any:
    audit, schedule = file.audit, file.audit.schedule
    return await nightly_flow.ato_deployment(
        audit.name,
        parameters={"audit": str(file.path), "out": out, "dask": dask},
        schedule=Cron(schedule.cron, timezone=schedule.timezone) if schedule else None,
        tags=[RESOURCE_PREFIX + audit.name],
        **_COMMON,
    )


async def _clear_abandoned_runs(client: PrefectClient, deployments: Sequence[Any]) -> None:
    """Nothing can be running on a server that has just started, so free what claims to be."""
    under_way = FlowRunFilter.model_validate(
        {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    )
    for run in await client.read_flow_runs(flow_run_filter=under_way):
        await client.set_flow_run_state(
            run.id, Crashed(message="evenhand serve was stopped."), force=True
        )
    for deployment in deployments:
        await client.update_global_concurrency_limit(
            f"deployment:{deployment}", GlobalConcurrencyLimitUpdate(active_slots=0)
        )
