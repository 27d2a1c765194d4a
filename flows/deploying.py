"""Registering the audits' schedules and triggers with Prefect."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.schedules import Cron, Interval
from prefect.types.entrypoint import EntrypointType

from evenhand.audit_file.schema import Audit
from evenhand.flows.events import EVENT, RESOURCE_PREFIX
from evenhand.flows.monitor import monitor_flow
from evenhand.flows.nightly import nightly_flow
from evenhand.flows.triggered import triggered_check_flow
from evenhand.store.manifest import sha256

_MONITOR_EVERY = timedelta(minutes=15), timedelta(minutes=1)
_FROM_EVENT = {"resource": "{{ event.resource.id }}", "payload": "{{ event.payload | tojson }}"}


@dataclass(frozen=True)
class Deployment:
    flow: Flow[..., Any]
    name: str
    parameters: dict[str, Any]
    resource: str | None = None
    """The audit's, unless the deployment serves them all."""
    cron: tuple[str, str] | None = None
    """With its time zone."""
    every: timedelta | None = None

    def apply(self) -> UUID:
        schedules = [Cron(self.cron[0], timezone=self.cron[1])] if self.cron else []
        match = {"match": {"prefect.resource.id": self.resource}} if self.resource else {}
        trigger = DeploymentEventTrigger(expect={EVENT}, parameters=_FROM_EVENT, **match)
        deployment = RunnerDeployment.from_flow(
            self.flow,
            self.name,
            parameters=self.parameters,
            schedules=[Interval(self.every)] if self.every else list(schedules),
            triggers=[trigger] if self.flow is triggered_check_flow else [],
            tags=[self.resource] if self.resource else [],
            entrypoint_type=EntrypointType.MODULE_PATH,
            paused=False,
        )
        return UUID(str(deployment.apply()))


def deployments(audits: Mapping[Path, Audit], out: str, dask: str | None) -> Iterator[Deployment]:
    """Two for each audit, one that reports the events that nobody takes, and last the monitor."""
    (rarest, most_often), waits = _MONITOR_EVERY, []
    for path, audit in audits.items():
        name, resource, schedule = audit.name, RESOURCE_PREFIX + audit.name, audit.schedule
        cron = (schedule.cron, schedule.timezone) if schedule else None
        waits += [schedule.grace, schedule.retry_delay] if schedule else []
        nightly = {"audit": str(path), "out": out, "dask": dask}
        yield Deployment(nightly_flow, name, nightly, resource, cron)
        yield Deployment(triggered_check_flow, name, {"audits": [str(path)], "out": out}, resource)
    shared, paths = f"runs-{sha256(out.encode())[:8]}", list(map(str, audits))
    yield Deployment(triggered_check_flow, shared, {"audits": [], "others": paths, "out": out})
    every = max(min([rarest, *waits]), most_often)
    yield Deployment(monitor_flow, shared, {"audits": paths, "out": out}, every=every)
