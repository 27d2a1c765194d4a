"""Registering the audits' schedules and triggers with Prefect, and running what they start."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import DeploymentStatus
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.schedules import Cron, Interval
from prefect.settings import temporary_settings
from prefect.types.entrypoint import EntrypointType

from evenhand.errors import EvenhandError, describe
from evenhand.flows.connection import configured_api, require_answer, using
from evenhand.flows.dispatcher import Dispatcher
from evenhand.flows.events import EVENT, RESOURCE_PREFIX
from evenhand.flows.fleet import Fleet
from evenhand.flows.monitor import monitor_flow, run_again
from evenhand.flows.nightly import nightly_flow
from evenhand.flows.server import Server, lasting_server, own_server
from evenhand.flows.triggered import triggered_check_flow
from evenhand.flows.worker import Worker
from evenhand.progress import logger
from evenhand.store.manifest import sha256
from evenhand.store.store import Store

_MONITOR_EVERY = timedelta(minutes=15), timedelta(minutes=1)
_SECONDS_TO_BE_READY = 30


def serve(fleet: Fleet, port: int, on_ready: Callable[[Server | None], None]) -> None:
    """Run until interrupted, on the configured server or else on one of our own at `port`."""
    if configured_api():
        with using(None):
            require_answer()
            _serve_on(None, fleet, on_ready)
    while True:  # A server that cannot start again raises an error, which ends this.
        with lasting_server(own_server(port)) as server, using(server):
            _serve_on(server, fleet, on_ready)
        logger.warning("Prefect's server has stopped, and is started again.")


def _serve_on(own: Server | None, fleet: Fleet, on_ready: Callable[[Server | None], None]) -> None:
    """Returns only if the server is our `own` and has stopped."""
    with get_client(sync_client=True) as client:
        monitor = _deploy_monitor(fleet)
        flows: dict[UUID, Flow[..., Any]] = {
            **{_deploy_nightly(fleet, path): nightly_flow for path in fleet.audits},
            **dict.fromkeys(_deploy_checks(fleet), triggered_check_flow),
            monitor: monitor_flow,
        }
        environment = own.client_settings if own else {}
        start_worker = partial(Worker, environment=environment, debug=fleet.debug)
        dispatcher = Dispatcher(client, flows, fleet.limit, {monitor}, start_worker)
        try:
            if own:
                dispatcher.crash_abandoned()
            for audit in fleet.audits.values():
                with suppress(EvenhandError):  # The monitor reports a store that cannot be read.
                    last, due = Store(fleet.out).newest_recorded(audit.name), audit.schedule
                    if due and last and last.made_at < due.time_before(datetime.now(UTC)):
                        run_again(audit)
            dispatcher.poll()
            _wait_until_ready(client, monitor)
            on_ready(own)
            _dispatch(dispatcher, own)
        except KeyboardInterrupt:
            dispatcher.kill_workers()
            with suppress(Exception), _impatient():  # Its server may be why it is being stopped.
                dispatcher.hand_back()
                for deployment in flows:
                    client.pause_deployment(deployment)
            raise
        finally:
            dispatcher.kill_workers()


def _dispatch(dispatcher: Dispatcher, own: Server | None) -> None:
    """Someone else's server is waited for, however long it is away."""
    was_answering = True
    while True:
        dispatcher.wait()
        if own and not own.answers():
            return
        try:
            with _impatient():
                dispatcher.poll()
        except Exception as error:
            if was_answering:
                logger.warning("No run can be started for now. %s", describe(error))
            was_answering = False
        else:
            was_answering = True


def _impatient() -> Any:
    """By default a client goes on trying for over a minute."""
    return temporary_settings({"client.max_retries": 1})


def _deploy(flow: Flow[..., Any], name: str, **options: Any) -> UUID:
    options |= {"entrypoint_type": EntrypointType.MODULE_PATH, "paused": False}
    deployment = RunnerDeployment.from_flow(flow, name, **options)
    return UUID(str(deployment.apply()))


def _deploy_nightly(fleet: Fleet, path: Path) -> UUID:
    audit, schedule = fleet.audits[path], fleet.audits[path].schedule
    return _deploy(
        nightly_flow,
        audit.name,
        parameters={"audit": str(path), "out": fleet.out, "dask": fleet.dask},
        schedules=[Cron(schedule.cron, timezone=schedule.timezone)] if schedule else [],
        tags=[RESOURCE_PREFIX + audit.name],
    )


def _deploy_checks(fleet: Fleet) -> list[UUID]:
    """One for each audit's events, and one that hears all, to report those that nobody takes."""
    trigger = partial(
        DeploymentEventTrigger,
        expect={EVENT},
        parameters={
            "resource": "{{ event.resource.id }}",
            "payload": "{{ event.payload | tojson }}",
        },
    )
    own = [
        _deploy(
            triggered_check_flow,
            audit.name,
            parameters={"audits": [str(path)], "out": fleet.out},
            triggers=[trigger(match={"prefect.resource.id": RESOURCE_PREFIX + audit.name})],
            tags=[RESOURCE_PREFIX + audit.name],
        )
        for path, audit in fleet.audits.items()
    ]
    strays = {"audits": [], "others": list(map(str, fleet.audits)), "out": fleet.out}
    name = _shared_name(fleet)
    return [*own, _deploy(triggered_check_flow, name, parameters=strays, triggers=[trigger()])]


def _deploy_monitor(fleet: Fleet) -> UUID:
    graces = [audit.schedule.grace for audit in fleet.audits.values() if audit.schedule]
    rarest, most_often = _MONITOR_EVERY
    return _deploy(
        monitor_flow,
        _shared_name(fleet),
        parameters={"audits": list(map(str, fleet.audits)), "out": fleet.out},
        schedule=Interval(max(min([rarest, *graces]), most_often)),
    )


def _shared_name(fleet: Fleet) -> str:
    return f"runs-{sha256(fleet.out.encode())[:8]}"


def _wait_until_ready(client: SyncPrefectClient, deployment: UUID) -> None:
    """The server takes a moment to note a poll, and until then `trigger` would be refused."""
    deadline = time.monotonic() + _SECONDS_TO_BE_READY
    while time.monotonic() < deadline:
        if client.read_deployment(deployment).status == DeploymentStatus.READY:
            return
        time.sleep(0.2)
