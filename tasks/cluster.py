"""Handing out a stage's work over a Dask cluster."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from evenhand.errors import DataNotReadyError, RefusedError, recordable_errors
from evenhand.executor import Executor

_WAIT_FOR_A_WORKER = 120
# Left to itself, Dask sets up its loggers and others' as it loads.
_LOGGING_LEFT_ALONE = {"logging": {"version": 1, "incremental": True}}


class _DiscreetCall:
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
    with _connect(address) as client:

        def executor(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
            # In the graph, not scattered: scattered data is lost with the worker that holds it.
            sealed = client.submit(_DiscreetCall, function, pure=False)
            futures = [client.submit(operator.call, sealed, item, pure=False) for item in items]
            return (future.result() for future in futures)

        yield executor


def _connect(address: str) -> Any:
    try:
        import dask

        with dask.config.set(_LOGGING_LEFT_ALONE):
            from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise RefusedError("--dask needs an extra: install evenhand[dask].") from None
    try:
        client: Any = PrefectDaskClient(address, set_as_default=False, timeout=15)  # type: ignore[no-untyped-call]
        client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER)
    except (OSError, ValueError):
        raise DataNotReadyError(
            f"No Dask scheduler with a worker answers at {address}. Check --dask."
        ) from None
    return client
