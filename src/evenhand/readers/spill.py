"""Rows that are set aside for later: in memory while they are few, and then on disk."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.readers.parts import concatenate
from evenhand.statistics.sketch import order_by_code

MEMORY_BYTES = 2**29
SEGMENT_ROWS = 2**20
_SEGMENT_BYTES = 2**26


class StoredTable:
    """A table in a spill store. Pickled, it takes its rows along."""

    def __init__(self, table: pa.Table) -> None:
        self.names: list[str] = table.column_names
        self.num_rows: int = table.num_rows
        self.nbytes: int = table.nbytes
        self.place: pa.Table | tuple[SpillStore, int, int] = table

    def load(self) -> pa.Table:
        if isinstance(place := self.place, tuple):
            store, start, size = place
            return pa.ipc.open_stream(store.read(start, size)).read_all()
        return place

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would bring all of the table that it was cut from.
        return StoredTable, (pa.ipc.open_stream(serialized(self.load())).read_all(),)


class SpillStore:
    """Holds tables for any number of threads. Past its `share` of `MEMORY_BYTES`, a file does.

    If it `evicts`, the earlier ones go there too, to make room for other stores. The file has no
    name, so no other user can open it, and it goes however the process ends.
    """

    _file: IO[bytes]

    def __init__(self, share: float = 1, *, evicts: bool = True) -> None:
        self._in_memory: weakref.WeakSet[StoredTable] = weakref.WeakSet()
        self._room, self._evicts = share * MEMORY_BYTES, evicts
        self._lock = threading.Lock()

    def put(self, table: pa.Table) -> StoredTable:
        stored = StoredTable(table)
        with self._lock:
            self._in_memory.add(stored)
            had_room, self._room = self._room >= 0, self._room - stored.nbytes
            if self._room >= 0:
                return stored
            if had_room:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            leaving = list(self._in_memory) if self._evicts else [stored]
            self._in_memory.clear()
        for each in leaving:
            content = serialized(each.load())
            with self._lock:
                each.place = self, self._file.seek(0, 2), self._file.write(content)
        return stored

    def partition(self, table: pa.Table, hashes: NDArray[Any], buckets: int) -> list[StoredTable]:
        """One piece for each bucket, by the rows' `hashes`. Rows keep their order in it."""
        short = hashes.astype(np.uint16, copy=False)
        order, starts = order_by_code(short - short // buckets * buckets, buckets)  # % is slower.
        table = pc.take(table, order, boundscheck=False)
        return list(map(self.put, cut(table, np.diff(starts).tolist())))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


class Segment(list[Any]):
    """Consecutive pieces to work on at once. Each has `num_rows`, `nbytes` and `load`."""

    @property
    def num_rows(self) -> int:
        return sum(piece.num_rows for piece in self)

    @property
    def nbytes(self) -> int:
        return sum(piece.nbytes for piece in self)

    def load(self) -> pa.Table:
        return concatenate([piece.load() for piece in self])

    def cut(self, table: pa.Table) -> Iterator[pa.Table]:
        """A table that has a row for each of the segment's, in the same pieces."""
        return cut(table, [piece.num_rows for piece in self])


def in_segments(pieces: Iterable[Any]) -> list[Segment]:
    """The pieces in segments that are small enough for memory. With no pieces, an empty one."""
    segments, rows, size = [Segment()], 0, 0
    for piece in pieces:
        if rows and (rows + piece.num_rows > SEGMENT_ROWS or size + piece.nbytes > _SEGMENT_BYTES):
            segments.append(Segment())
            rows = size = 0
        segments[-1].append(piece)
        rows, size = rows + piece.num_rows, size + piece.nbytes
    return segments


def cut(table: pa.Table, sizes: Sequence[int]) -> Iterator[pa.Table]:
    return map(table.slice, accumulate(sizes, initial=0), sizes)


def serialized(table: pa.Table) -> pa.Buffer:
    """A table in Arrow's stream format."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()
