"""Keeping each row's numbers until its labels are normalised, in bounded memory."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
from numpy.typing import NDArray

from evenhand.readers.spill import Segment, SpillStore, StoredTable, in_segments

Values: TypeAlias = dict[str, NDArray[Any]]
Loader: TypeAlias = Callable[[], Values]

BATCH_ROWS = 2**20
_BUCKETS = 256


class SpillBuffer:
    """Takes batches in, and gives them back. Rows with one hash under `together` share a batch.

    If it `is_whole`, all rows stay in memory, as one batch in their old order.
    """

    def __init__(self, together: str | None, *, is_whole: bool = False) -> None:
        self._together, self._is_whole = together, is_whole
        self._store, self._waiting = SpillStore(share=0.5, evicts=False), Segment()
        self._buckets = [Segment() for _ in range(_BUCKETS if together else 0)]

    def add(self, values: Values) -> None:
        if self._waiting.num_rows >= BATCH_ROWS and not self._is_whole:
            self._set_aside()
        self._waiting.append(StoredTable(pa.table(values)))

    def batches(self) -> list[Loader]:
        if not any(self._buckets):
            return [partial(dict, _load(self._waiting))] if self._waiting else []
        self._set_aside()
        return [
            partial(_load, segment) for segment in in_segments(self._buckets) if segment.num_rows
        ]

    def _set_aside(self) -> None:
        table, self._waiting = self._waiting.load().combine_chunks(), Segment()
        if self._together:
            pieces = self._store.partition(table, table[self._together].to_numpy(), _BUCKETS)
            for bucket, piece in zip(self._buckets, pieces, strict=True):
                bucket.append(piece)
        else:
            self._buckets.append(Segment([self._store.put(table)]))


def _load(segment: Segment) -> Values:
    table = segment.load()
    return {name: table[name].to_numpy() for name in table.column_names}
