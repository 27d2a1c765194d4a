"""Rows that are set aside for later: in memory while they are few, and then on disk."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Any, Protocol, TypeVar

import pyarrow as pa

MEMORY_BYTES = 2**29
RUN_ROWS = 2**20
_RUN_BYTES = 2**26


class _Sized(Protocol):
    @property
    def num_rows(self) -> int: ...
    @property
    def nbytes(self) -> int: ...


_Piece = TypeVar("_Piece", bound=_Sized)


class Held:
    """A table in a spool. Pickled, it takes its rows along."""

    def __init__(self, table: pa.Table) -> None:
        self.names: list[str] = table.column_names
        self.num_rows: int = table.num_rows
        self.nbytes: int = table.nbytes
        self._kept: pa.Table | tuple[_ScratchFile, int, int] = table

    def load(self) -> pa.Table:
        if isinstance(kept := self._kept, tuple):
            file, start, size = kept
            return pa.ipc.open_stream(file.read(start, size)).read_all()
        return kept

    def move_to(self, file: "_ScratchFile") -> None:
        content = serialized(self.load())
        self._kept = file, file.append(content), len(content)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would bring all of the table that it was cut from.
        return _held_again, (serialized(self.load()),)


class Spool:
    """Holds tables for any number of threads. Past `MEMORY_BYTES`, all of them go to a file."""

    def __init__(self) -> None:
        self._in_memory: weakref.WeakSet[Held] = weakref.WeakSet()
        self._bytes = 0
        self._file: _ScratchFile | None = None
        self._lock = threading.Lock()

    def put(self, table: pa.Table) -> Held:
        held = Held(table)
        with self._lock:
            self._in_memory.add(held)
            self._bytes += held.nbytes
            if self._bytes <= MEMORY_BYTES:
                return held
            file = self._file = self._file or _ScratchFile()
            leaving = list(self._in_memory)
            self._in_memory.clear()
        for each in leaving:
            each.move_to(file)
        return held


class _ScratchFile:
    """It has no name, so no other user can open it, and it goes however the process ends."""

    def __init__(self) -> None:
        self._stream: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._stream.close)

    def append(self, content: pa.Buffer) -> int:
        with self._lock:
            start = self._stream.seek(0, 2)
            self._stream.write(content)
            return start

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._stream.seek(start)
            return self._stream.read(size)


def in_runs(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    """Consecutive pieces in groups that are small enough to work on at once."""
    run: list[_Piece] = []
    rows = size = 0
    for piece in pieces:
        if rows and (rows + piece.num_rows > RUN_ROWS or size + piece.nbytes > _RUN_BYTES):
            yield run
            run, rows, size = [], 0, 0
        run.append(piece)
        rows, size = rows + piece.num_rows, size + piece.nbytes
    if run:
        yield run


def serialized(table: pa.Table) -> pa.Buffer:
    """A table in Arrow's stream format."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _held_again(content: pa.Buffer) -> Held:
    return Held(pa.ipc.open_stream(content).read_all())
