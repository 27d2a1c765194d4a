"""The Prefect event that asks for a retraining check, and the answer that the check leaves."""

import asyncio
import datetime as dt
import time
from contextlib import suppress

from httpx import TransportError
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter
from prefect.client.schemas.objects import DeploymentStatus, FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import Event, Resource
from prefect.events.clients import get_events_client
from prefect.exceptions import PrefectHTTPStatusError
from pydantic import BaseModel

from evenhand.audit_file.secrets import Tags
from evenhand.errors import EvenhandError, RefusedError, listing
from evenhand.settings import Settings

EVENT = "evenhand.model.retrained"
RESOURCE_PREFIX = "evenhand.audit."
TRIGGERED_FLOW = "evenhand-triggered-check"
ANSWER_KEY = "answer"

_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_FOR_A_RUN_TO_APPEAR = 300


class Retrained(Settings):
    """The event's payload: the flags of `evenhand check`."""

    candidate: str | None = None
    candidate_threshold: float | None = None
    tags: Tags = {}
    data: str | None = None
    date: dt.date | None = None
    request: str | None = None
    """Any text by which the sender can find the flow run that its event started."""


class CheckAnswer(BaseModel):
    """How a triggered check ended. It is kept with its flow run."""

    decision: str | None = None
    reasons: list[str] = []
    run_dir: str | None = None
    error: str | None = None
    is_refused: bool = False


def is_served(resource: str) -> bool:
    """Whether `serve` or a worker is polling for a deployment that is tagged with the resource."""
    with get_client(sync_client=True) as client:
        return any(
            deployment.status == DeploymentStatus.READY and not deployment.paused
            for deployment in client.read_deployments(deployment_filter=_tagged(resource))
        )


def require_served(audit_name: str) -> None:
    if not is_served(RESOURCE_PREFIX + audit_name):
        raise RefusedError(
            f"No audit named {listing([audit_name])} is served. Give the `name` from its audit "
            "file, and start `evenhand serve` on it, or its worker."
        )


def send_event(audit_name: str, payload: Retrained) -> None:
    """Returns once the server has the event; `emit_event` would lose it in silence."""
    event = Event(
        event=EVENT,
        resource=Resource({"prefect.resource.id": RESOURCE_PREFIX + audit_name}),
        payload=payload.model_dump(mode="json", exclude_defaults=True),
    )

    async def send() -> None:
        async with get_events_client(checkpoint_every=1) as client:
            await client.emit(event)

    asyncio.run(send())


def wait_for_answer(audit_name: str, request: str) -> CheckAnswer:
    """Follow the check that the event with this `request` started, to its end."""
    resource = RESOURCE_PREFIX + audit_name
    with get_client(sync_client=True) as client, suppress(TransportError):
        run = _requested_run(client, resource, request)
        while run.state is None or not run.state.is_final():
            if not is_served(resource):
                raise EvenhandError(
                    f"{audit_name} is no longer served, so its check has not ended."
                )
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            run = client.read_flow_run(run.id)
        try:
            return CheckAnswer.model_validate_json(client.read_flow_run_input(run.id, ANSWER_KEY))
        except PrefectHTTPStatusError:
            return CheckAnswer(error=f"The check broke off. {run.state.message or run.state.name}")
    raise EvenhandError(
        "The Prefect server stopped answering before the check ended. Start `evenhand serve` "
        "again, and trigger the check anew."
    )


def _requested_run(client: SyncPrefectClient, resource: str, request: str) -> FlowRun:
    deadline = time.monotonic() + _SECONDS_FOR_A_RUN_TO_APPEAR
    checks = FlowFilter.model_validate({"name": {"any_": [TRIGGERED_FLOW]}})
    while time.monotonic() < deadline:
        for run in client.read_flow_runs(
            flow_filter=checks,
            deployment_filter=_tagged(resource),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        ):
            if request in str(run.parameters.get("payload")):
                return run
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    raise EvenhandError(
        "The event started no check. See that the deployment of the triggered check has its "
        f"trigger, and the tag {resource}."
    )


def _tagged(resource: str) -> DeploymentFilter:
    return DeploymentFilter.model_validate({"tags": {"all_": [resource]}})
