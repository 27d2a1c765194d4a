"""Working on parts of the data side by side."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a batch, so memory grows with their number.
_MOST_THREADS = 8


def on_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """An ordered map. Arrow and NumPy do their work outside the interpreter's lock."""
    with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as pool:
        yield from pool.map(function, items)
