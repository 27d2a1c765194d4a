"""Handing out a stage's work over a Dask cluster."""

import logging
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from evenhand.errors import DataNotReadyError, RefusedError, recordable_errors
from evenhand.executor import Executor

_WAIT_FOR_A_WORKER = 120
_LOGGERS = (
    "distributed",
    "distributed.client",
    "distributed.gc",
    "bokeh",
    "tornado",
    "tornado.application",
)


class _Sealed:
    """A call whose errors, and whose description in a worker's log, hold no data."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __call__(self, item: Any) -> Any:
        with recordable_errors():
            return self.function(item)


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """An ordered map on the scheduler's workers; None without an address.

    The workers run plain functions, so they need evenhand and the data but no Prefect server.
    Dask runs again whatever a lost worker had.
    """
    if address is None:
        yield None
        return
    with _loggers_restored(), _connect(address) as client:

        def executor(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
            # In the graph, not scattered: scattered data is lost with the worker that holds it.
            sealed = client.submit(_Sealed, function, pure=False)
            futures = [client.submit(operator.call, sealed, item, pure=False) for item in items]
            return (future.result() for future in futures)

        yield executor


def _connect(address: str) -> Any:
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise RefusedError("--dask needs an extra: install evenhand[dask].") from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client: Any = PrefectDaskClient(address, set_as_default=False, timeout=15)  # type: ignore[no-untyped-call]
        client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER)
    except (OSError, ValueError):
        raise DataNotReadyError(
            f"No Dask scheduler with a worker answers at {address}. Check --dask."
        ) from None
    return client


@contextmanager
def _loggers_restored() -> Iterator[None]:
    """Dask sets these up to its own taste as it loads."""
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [(logger.level, logger.handlers[:], logger.propagate) for logger in loggers]
    try:
        yield
    finally:
        for logger, (level, handlers, propagate) in zip(loggers, before, strict=True):
            logger.setLevel(level)
            logger.handlers, logger.propagate = handlers, propagate
