"""How a stage hands out its work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

Executor = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""An ordered map, on threads or on a cluster."""

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a batch, so memory grows with their number.
_MOST_THREADS = 8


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
