"""`serve`: keeping Prefect in step with the audit files, and running what it starts."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import DeploymentStatus
from prefect.exceptions import ObjectNotFound
from prefect.settings import temporary_settings

from evenhand.audit_file.schema import Audit
from evenhand.errors import EvenhandError
from evenhand.flows.connection import configured_api, require_answer, using
from evenhand.flows.deploying import Deployment, deployments
from evenhand.flows.dispatcher import Dispatcher
from evenhand.flows.fleet import Fleet
from evenhand.flows.nightly import cause_of
from evenhand.flows.server import Server, lasting_server, own_server
from evenhand.flows.worker import Worker
from evenhand.monitoring.catch_up import is_behind
from evenhand.monitoring.delivery import report_crash
from evenhand.progress import logger

_SECONDS_TO_BE_READY = 30
# A shorter outage only delays a run.
_SECONDS_OF_PATIENCE = 15


@dataclass(frozen=True)
class Options:
    """The flags of `evenhand serve`."""

    out: str
    limit: int
    port: int
    dask: str | None
    debug: bool


def serve(fleet: Fleet, options: Options, on_ready: Callable[[Server | None], None]) -> None:
    """Run until interrupted, on the configured server or else on one of our own."""
    if configured_api():
        with using(None), get_client(sync_client=True) as client:
            require_answer()
            _Service(client, None, fleet, options).run(on_ready)
    while True:  # A server that cannot start again raises an error, which ends this.
        with (
            lasting_server(own_server(options.port)) as server,
            using(server),
            get_client(sync_client=True) as client,
        ):
            _Service(client, server, fleet, options).run(on_ready)
        logger.warning("Prefect's server has stopped, and is started again.")


class _Service:
    def __init__(
        self, client: SyncPrefectClient, own: Server | None, fleet: Fleet, options: Options
    ) -> None:
        self._client, self._own, self._fleet, self._options = client, own, fleet, options
        start_worker = partial(Worker, own.client_settings if own else {}, options.debug)
        self._dispatcher = Dispatcher(
            client, {}, options.limit, (), start_worker, fleet.store.require_in_place
        )
        self._deployed: dict[UUID, Deployment] = {}
        self._is_monitor_due = True
        """It finds the nights that were lost, so it runs after any change or outage."""
        self._next_telling: float | None = None
        self._told: set[str] = set()

    def run(self, on_ready: Callable[[Server | None], None]) -> None:
        """Returns only if the server is our own and has stopped. Any other is waited for."""
        try:
            monitor = self._deploy()
            if self._own:
                self._dispatcher.crash_abandoned()
            self._step()
            self._wait_until_ready(monitor)
            on_ready(self._own)
            while not self._own or self._own.answers():
                try:
                    with _impatient():
                        self._step()
                except Exception as error:
                    self._note_outage(cause_of(error))
                self._dispatcher.wait()
        except KeyboardInterrupt:
            self._dispatcher.kill_workers()
            with suppress(Exception), _impatient():  # Its server may be why it is being stopped.
                self._dispatcher.hand_back()
                for deployment in self._deployed:
                    self._client.pause_deployment(deployment)
            raise
        finally:
            self._dispatcher.kill_workers()

    def _step(self) -> None:
        self._fleet.refresh()
        monitor = self._deploy()
        self._dispatcher.poll()
        if self._is_monitor_due:
            self._fleet.store.require_in_place()
            try:
                self._client.create_flow_run_from_deployment(monitor)
            except ObjectNotFound:  # The server has come back without its database.
                self._deployed.clear()
                raise
        self._is_monitor_due, self._next_telling, self._told = False, None, set()

    def _deploy(self) -> UUID:
        """Apply what has changed, and pause what has gone. Returns the monitor's deployment."""
        wanted = list(deployments(self._fleet.audits, self._options.out, self._options.dask))
        if wanted != list(self._deployed.values()):
            self._is_monitor_due, current = True, {}
            for deployment in wanted:
                known = [key for key, other in self._deployed.items() if other == deployment]
                key = known[0] if known else deployment.apply()
                current[key] = self._deployed[key] = deployment
            for gone in self._deployed.keys() - current.keys():
                self._client.pause_deployment(gone)
            self._deployed = current
            self._dispatcher.flows = {key: each.flow for key, each in current.items()}
            self._dispatcher.unlimited = list(current)[-1:]
        return list(self._deployed)[-1]

    def _note_outage(self, cause: str) -> None:
        """No flow can run, not even the monitor, so those who await a run are told from here."""
        self._is_monitor_due, now = True, time.monotonic()
        if self._next_telling is None:
            logger.warning("No run can be started for now. %s", cause)
        elif now < self._next_telling:
            return
        else:
            for audit in self._fleet.audits.values():
                if audit.name not in self._told and self._is_waiting(audit):
                    report_crash(self._fleet.store, audit, cause)
                    self._told.add(audit.name)
        self._next_telling = now + _SECONDS_OF_PATIENCE

    def _is_waiting(self, audit: Audit) -> bool:
        with suppress(EvenhandError):
            self._fleet.store.require_in_place()
            return is_behind(self._fleet.store, audit, datetime.now(UTC))
        return audit.schedule is not None

    def _wait_until_ready(self, deployment: UUID) -> None:
        """The server takes a moment to note a poll, and until then `trigger` would be refused."""
        deadline = time.monotonic() + _SECONDS_TO_BE_READY
        while time.monotonic() < deadline:
            if self._client.read_deployment(deployment).status == DeploymentStatus.READY:
                return
            time.sleep(0.2)


def _impatient() -> Any:
    """By default a client goes on trying for over a minute."""
    return temporary_settings({"client.max_retries": 1})
