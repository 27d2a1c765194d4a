"""A partitioned hash join: for each key on the left, the right's row or nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.executor import on_threads
from evenhand.readers.joining import join_tables
from evenhand.readers.joins.buckets import KEY, bucket_count, split
from evenhand.readers.joins.repeats import Latest, choose_rows
from evenhand.readers.spool import Held, Spool, in_runs

RANK = "rank"
_ROW = "row"


@dataclass(frozen=True)
class Run:
    """Consecutive rows of one side, few enough to work on at once."""

    num_rows: int
    nbytes: int
    load: Callable[[], pa.Table]
    """Gives `KEY` and, on the right, the values and any `RANK`."""


@dataclass(frozen=True)
class Found:
    """What a join found, still in its buckets."""

    left: Sequence[Run]
    buckets: Sequence[Sequence[Held]]
    matched: int
    conflicts: NDArray[np.int64]
    """For each key in use that has conflicting rows, two of them, counted from 0."""

    def values(self, run: int) -> pa.Table:
        """The right's values in the order of a left run's rows: null where there was no match."""
        table = join_tables([bucket[run].load() for bucket in self.buckets])
        places = np.full(self.left[run].num_rows, -1, np.int32)
        places[np.asarray(table[_ROW], np.intp)] = np.arange(table.num_rows, dtype=np.int32)
        return table.drop_columns(_ROW).take(_indices(places))


class _KeysAreTextError(Exception):
    """Keys are taken for whole numbers, which is quicker, until one is not."""


def look_up(
    left: Sequence[Run], right: Sequence[Run], columns: Sequence[str], latest: Latest | None
) -> Found:
    """Find the right's `columns` for every key on the left. Each side has at least one run."""
    buckets = bucket_count(sum(run.num_rows for run in right), sum(run.nbytes for run in right))
    starts = accumulate((run.num_rows for run in right), initial=0)
    # A row on the left is numbered within its run, and one on the right within its table.
    runs = [*zip(right, map(np.int64, starts), strict=False), *((r, np.int32(0)) for r in left)]
    try:
        pieces = list(on_threads(partial(_split, pa.int64(), buckets, spool := Spool()), runs))
    except _KeysAreTextError:
        pieces = list(on_threads(partial(_split, pa.string(), buckets, spool := Spool()), runs))
    sides = [(of[: len(right)], of[len(right) :]) for of in zip(*pieces, strict=True)]
    del pieces

    def join_next(_: int) -> tuple[list[Held], int, NDArray[np.int64]]:
        return _join_bucket(*sides.pop(), columns, latest, spool)  # Popped, its memory is freed.

    found, matched, conflicts = zip(*on_threads(join_next, range(buckets)), strict=True)
    pairs = np.concatenate(conflicts)
    return Found(left, found, sum(matched), pairs[np.unique(pairs[:, 0], return_index=True)[1]])


def _split(key_type: Any, buckets: int, spool: Spool, numbered: tuple[Run, Any]) -> list[Held]:
    run, start = numbered
    table = run.load()
    keys = table[KEY]
    if keys.type != key_type:
        if key_type == pa.int64():
            raise _KeysAreTextError
        table = table.drop_columns(KEY).append_column(KEY, keys.cast(key_type))
    rows = np.arange(start, start + run.num_rows, dtype=start.dtype)
    table = table.append_column(_ROW, pa.array(rows))
    return split(table.filter(keys.is_valid()) if keys.null_count else table, buckets, spool)


def _join_bucket(
    right: Sequence[Held],
    left: Sequence[Held],
    columns: Sequence[str],
    latest: Latest | None,
    spool: Spool,
) -> tuple[list[Held], int, NDArray[np.int64]]:
    table = join_tables([piece.load() for piece in right]).combine_chunks()
    found: list[Held] = []
    matched, conflicts = 0, []
    for pieces in in_runs(left):  # Every row on the left may have the same key.
        wanted = pa.concat_tables(piece.load() for piece in pieces)
        places, pairs = _match(table, wanted[KEY], columns, latest)
        rows = _indices(places)
        values = pa.table(
            {_ROW: wanted[_ROW], **{name: table[name].take(rows) for name in columns}}
        )
        found += map(spool.put, cut(values, [piece.num_rows for piece in pieces]))
        matched += int((places >= 0).sum())
        conflicts.append(np.asarray(table[_ROW], np.int64)[pairs])
    return found, matched, np.concatenate(conflicts)


def _match(
    table: pa.Table, keys: Any, columns: Sequence[str], latest: Latest | None
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each key's row in the table or -1, and pairs of conflicting rows among those keys."""
    size = table.num_rows
    both = pa.chunked_array([*table[KEY].chunks, *keys.chunks] if size else keys.chunks, keys.type)
    codes, distinct = pd.factorize(both.to_pandas(), size_hint=size)
    own, wanted = codes[:size], codes[size:]
    no_pairs = np.empty((0, 2), np.intp)
    if not size or own[-1] == size - 1:  # Codes go by first appearance, so no key is repeated.
        return np.where(wanted < size, wanted, -1), no_pairs
    row_of = np.full(len(distinct), -1)
    row_of[own] = np.arange(size)
    is_wanted = np.zeros(len(distinct), bool)
    is_wanted[wanted] = True
    rivals = np.flatnonzero(is_wanted[own] & (np.bincount(own)[own] > 1))
    if not len(rivals):
        return row_of[wanted], no_pairs
    contested = table.take(rivals)
    ranks = latest.ranks(contested[RANK]) if latest else None
    chosen, pairs = choose_rows(contested, own[rivals], columns, ranks)
    row_of[own[rivals[chosen]]] = rivals[chosen]
    return row_of[wanted], rivals[pairs]


def cut(table: pa.Table, sizes: Sequence[int]) -> Iterator[pa.Table]:
    """A table in consecutive pieces of these many rows."""
    return map(table.slice, accumulate(sizes, initial=0), sizes)


def _indices(places: NDArray[Any]) -> pa.Array:
    absent = places < 0
    return pa.array(places, mask=absent if absent.any() else None)
