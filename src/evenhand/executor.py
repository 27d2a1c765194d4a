"""How a stage hands out its work."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import pyarrow as pa
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

Executor = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""An ordered map, on threads or on a cluster."""

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a batch, so memory grows with their number.
_MOST_THREADS = 8
_blas_lock, _blas_limits = threading.Lock(), list[Any]()


def on_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """An ordered map that runs only a little ahead of its reader.

    Arrow and NumPy do their work outside the interpreter's lock.
    """
    threads = min(pa.cpu_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[Result]] = deque()
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


@cache
def thread_pools(kind: str) -> Any:
    """Those of the libraries that are loaded. Finding them takes milliseconds."""
    return ThreadpoolController().select(user_api=kind)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads wait for each other, which on a busy machine doubles the time of a fit.

    The limit is the whole process's, so of audits that overlap, the last to end lifts it.
    """
    with _blas_lock:
        _blas_limits.append(thread_pools("blas").limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
