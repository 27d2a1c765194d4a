"""Fit models side by side on the local cores, each on one."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

Item = TypeVar("Item")
Result = TypeVar("Result")

_ROWS_WORTH_THREADS = 2_000


def on_local_cores(
    function: Callable[[Item], Result], items: Sequence[Item], *, rows: int
) -> Iterable[Result]:
    """An ordered map on threads, which start at once, share the rows and end with the process.

    Trees grow and arrays sort outside the interpreter's lock. With few rows the time goes on
    Python itself, and threads would only wait for each other.
    """
    if rows < _ROWS_WORTH_THREADS:
        return map(function, items)
    return _on_threads(function, items)


def _on_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    threads = Parallel(n_jobs=-1, backend="threading", return_as="generator")
    # scikit-learn changes the warnings filters and puts them back, which threads do out of order.
    with warnings.catch_warnings():
        yield from threads(delayed(function)(item) for item in items)


def one_thread() -> AbstractContextManager[object]:
    """Keep gradient boosting on the calling thread: its own threads stall on a busy machine."""
    limit: AbstractContextManager[object] = _openmp().limit(limits=1)
    return limit


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
