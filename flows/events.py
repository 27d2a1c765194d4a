"""The Prefect event that asks for a retraining check."""

import asyncio
import datetime as dt

from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterTags
from prefect.events import Event, Resource
from prefect.events.clients import get_events_client

from evenhand.errors import RefusedError, listing
from evenhand.settings import Settings

EVENT = "evenhand.model.retrained"
RESOURCE_PREFIX = "evenhand.audit."


class Retrained(Settings):
    """The event's payload: the flags of `evenhand check`."""

    candidate: str | None = None
    data: str | None = None
    date: dt.date | None = None


def is_served(resource: str) -> bool:
    """Every served audit tags a deployment with its resource id, whichever process serves it."""
    with get_client(sync_client=True) as client:
        tagged = DeploymentFilter(tags=DeploymentFilterTags(all_=[resource]))
        return bool(client.read_deployments(deployment_filter=tagged))


def require_served(audit_name: str) -> None:
    if not is_served(RESOURCE_PREFIX + audit_name):
        raise RefusedError(
            f"No audit named {listing([audit_name])} is served. Give the `name` from its audit "
            "file, and start `evenhand serve` on it."
        )


def send_event(audit_name: str, payload: Retrained) -> None:
    """Returns once the server has the event; `emit_event` would lose it in silence."""
    event = Event(
        event=EVENT,
        resource=Resource({"prefect.resource.id": RESOURCE_PREFIX + audit_name}),
        payload=payload.model_dump(mode="json", exclude_none=True),
    )

    async def send() -> None:
        async with get_events_client(checkpoint_every=1) as client:
            await client.emit(event)

    asyncio.run(send())
