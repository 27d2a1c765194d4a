"""Keeping a busy database from stalling the runs on a server of our own."""

import asyncio
import random
from http import HTTPStatus
from typing import Any

_MOST_TRIES = 20
_SECONDS_A_TRY = 0.02


class RetryWhenBusy:
    """ASGI middleware that makes a request again at once, in place of answering 503.

    Prefect answers so when two writes meet in SQLite, and its client then sleeps for 2 to 32 s.
    """

    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        received: list[Any] = []
        for tries in range(1, _MOST_TRIES if scope["type"] == "http" else 1):
            if await self._answers(scope, receive, send, received):
                return
            await asyncio.sleep(random.uniform(0, tries * _SECONDS_A_TRY))
        await self.app(scope, _replaying(received, receive) if received else receive, send)

    async def _answers(self, scope: Any, receive: Any, send: Any, received: list[Any]) -> bool:
        is_busy = False

        async def send_unless_busy(message: dict[str, Any]) -> None:
            nonlocal is_busy
            is_busy = is_busy or message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
            if not is_busy:
                await send(message)

        try:
            await self.app(dict(scope), _replaying(received, receive), send_unless_busy)
        except Exception:  # Starlette raises an error again once it has answered for it.
            if not is_busy:
                raise
        return not is_busy


def _replaying(received: list[Any], receive: Any) -> Any:
    """A `receive` that starts with what earlier tries got, and adds to it."""
    earlier = list(received)

    async def receive_again() -> Any:
        if earlier:
            return earlier.pop(0)
        received.append(await receive())
        return received[-1]

    return receive_again
