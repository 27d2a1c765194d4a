"""Keeping each row's numbers until its labels are settled, in bounded memory."""

import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = dict[str, NDArray[Any]]
Loader: TypeAlias = Callable[[], Values]

MEMORY_BYTES = 2**28
BATCH_ROWS = 2**20
_BUCKETS = 256


class Holding:
    """Takes batches in, and gives them back; if rows have a `unit`, with each one's rows together.

    What passes the budget goes to a file that has no name, so that nobody else can open it and it
    is gone when the process ends, however it ends.
    """

    def __init__(self) -> None:
        self._pieces: list[list[tuple[int, Loader]]] = []
        """The size and loader of each piece, by batch; with units, by bucket."""
        self._waiting: list[Values] = []
        self._bytes = 0

    def add(self, values: Values) -> None:
        if "unit" not in values:
            self._pieces.append([self._keep(values)])
            return
        self._waiting.append(values)
        if sum(map(size_of, self._waiting)) >= BATCH_ROWS:
            self._deal()

    def batches(self) -> list[Loader]:
        if self._waiting and not self._pieces:
            return [partial(dict, joined(self._waiting))]
        if self._waiting:
            self._deal()
        batches: list[list[Loader]] = []
        room = 0
        for pieces in self._pieces:
            if (size := sum(size for size, _ in pieces)) > room or not batches:
                batches.append([])
                room = BATCH_ROWS
            batches[-1] += [load for _, load in pieces]
            room -= size
        return [partial(_load_all, loaders) for loaders in batches]

    def _deal(self) -> None:
        """Sort the waiting rows into buckets by their unit's hash."""
        values, self._waiting = joined(self._waiting), []
        buckets = values["unit"].astype(np.uint8)
        order, ends = np.argsort(buckets, kind="stable"), np.bincount(buckets, None, _BUCKETS)
        self._pieces = self._pieces or [[] for _ in range(_BUCKETS)]
        for pieces, rows in zip(self._pieces, np.split(order, ends.cumsum()[:-1]), strict=True):
            pieces.append(self._keep({name: column[rows] for name, column in values.items()}))

    def _keep(self, values: Values) -> tuple[int, Loader]:
        self._bytes += sum(column.nbytes for column in values.values())
        if self._bytes <= MEMORY_BYTES:
            return size_of(values), partial(dict, values)
        kinds, start = {name: column.dtype for name, column in values.items()}, self._file.tell()
        self._file.writelines(np.ascontiguousarray(column).data for column in values.values())
        self._file.flush()
        return size_of(values), partial(self._read, start, size_of(values), kinds)

    def _read(self, start: int, size: int, kinds: dict[str, np.dtype[Any]]) -> Values:
        values = {}
        for name, kind in kinds.items():
            content = os.pread(self._file.fileno(), size * kind.itemsize, start)
            values[name], start = np.frombuffer(content, kind), start + len(content)
        return values

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def size_of(values: Values) -> int:
    return len(values["cell"])


def joined(batches: Sequence[Values]) -> Values:
    if len(batches) == 1:
        return batches[0]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _load_all(loaders: Sequence[Loader]) -> Values:
    return joined([load() for load in loaders])
