"""A partitioned hash join: for each key on the left, the right's row or nothing.

A bucket is small enough for its hash table to stay in the processor's cache, which makes this
quicker than one large table even when everything fits in memory.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.executor import on_threads
from evenhand.readers.joins.latest import Latest
from evenhand.readers.keys import to_keys, without_zeros
from evenhand.readers.parts import concatenate, is_text, value_type
from evenhand.readers.spill import Segment, SpillStore, StoredTable, in_segments

KEY, RANK, _ROW = "key", "rank", "row"
BUCKET_ROWS = 2**17
_BUCKET_BYTES = 2**25
_MOST_BUCKETS_FOR_SPEED = 128
_MOST_BUCKETS = 2**12
_GOLDEN_RATIO, _OTHER_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
# Letter case and zeros count for nothing, so that the spellings of a key share a bucket.
_RANDOM_BYTES = np.random.default_rng(0).permutation(256).astype(np.uint8).tobytes()
_BYTE_HASHES = bytes(0 if b == ord("0") else _RANDOM_BYTES[b] for b in bytes(range(256)).lower())

Side = tuple[Sequence[Segment], Callable[[Segment], pa.Table]]
"""At least one segment, and what gives its `KEY` and, on the right, its values and any `RANK`."""


@dataclass(frozen=True)
class Wanted:
    """What is taken from the right, and how its row is chosen."""

    name: str
    columns: Mapping[str, str | None]
    """Each with its value for a key that is not there."""
    latest: Latest | None
    id_case: str | None


class Bucket(NamedTuple):
    """What a join found for the keys of one hash."""

    found: list[StoredTable]
    """For each segment on the left, its rows' numbers and the right's values."""
    matched: int
    rows_used: int
    rows_claimed: int
    """Those whose key some row on the left has. Counted only where there is an `otherwise`."""
    conflicts: NDArray[np.int64]
    """Pairs of the right's rows, counted from 0, that have one key and other values."""


class _KeysAreTextError(Exception):
    """Keys are taken for whole numbers, which is quicker, until one is not."""


def look_up(left: Side, right: Side, wanted: Wanted) -> list[Bucket]:
    """Find the right's `wanted` values for every key on the left."""
    table = Segment(right[0])
    for_speed = min(table.num_rows // BUCKET_ROWS, _MOST_BUCKETS_FOR_SPEED)
    buckets = max(1, for_speed, min(table.nbytes // _BUCKET_BYTES, _MOST_BUCKETS))
    starts = accumulate((segment.num_rows for segment in table), initial=0)
    # A row on the left is numbered within its segment, and one on the right within its table.
    segments: list[Any] = [(right[1], r, np.int64(n)) for r, n in zip(table, starts, strict=False)]
    segments += [(left[1], segment, np.int32(0)) for segment in left[0]]
    try:
        pieces = list(
            on_threads(partial(_split, pa.int64(), buckets, store := SpillStore()), segments)
        )
    except _KeysAreTextError:
        store = SpillStore()
        pieces = list(on_threads(partial(_split, pa.string(), buckets, store), segments))
    sides = [(of[: len(table)], of[len(table) :]) for of in zip(*pieces, strict=True)]
    del pieces

    def join_next(_: int) -> Bucket:
        return _join_bucket(*sides.pop(), wanted, store)  # Popped, its memory is freed.

    return list(on_threads(join_next, range(buckets)))


def values_found(buckets: Sequence[Bucket], segment: int, rows: int) -> pa.Table:
    """The right's values for the `rows` of a left segment, in order: null where none matched."""
    table = concatenate([bucket.found[segment].load() for bucket in buckets])
    places = np.full(rows, -1, np.int32)
    places[np.asarray(table[_ROW], np.intp)] = np.arange(table.num_rows, dtype=np.int32)
    return table.drop_columns(_ROW).take(_indices(places))


def _split(key_type: Any, buckets: int, store: SpillStore, numbered: Any) -> list[StoredTable]:
    load, segment, start = numbered
    table = load(segment)
    keys = table[KEY]
    if keys.type != key_type:
        if key_type == pa.int64():
            raise _KeysAreTextError
        table = table.drop_columns(KEY).append_column(KEY, keys.cast(key_type))
    rows = np.arange(start, start + segment.num_rows, dtype=start.dtype)
    table = table.append_column(_ROW, pa.array(rows))
    if keys.null_count:
        table = table.filter(keys.is_valid())
    if buckets == 1 or not table.num_rows:
        return [store.put(table)] * buckets
    return store.partition(table, _hashes(table[KEY].combine_chunks()), buckets)


def _hashes(keys: pa.Array) -> NDArray[Any]:
    """Numbers that spread keys evenly. Arrow offers no hash function of its own."""
    if pa.types.is_integer(keys.type):
        return np.asarray((keys.to_numpy().view(np.uint64) * _GOLDEN_RATIO) >> np.uint64(48))
    _, offsets, text = keys.buffers()
    starts = np.frombuffer(offsets, np.int32, len(keys) + 1, 4 * keys.offset)
    characters = np.frombuffer(bytes(text[: starts[-1]]).translate(_BYTE_HASHES), np.uint8)
    return np.add.reduceat(characters, starts[:-1], dtype=np.uint16)


def _join_bucket(
    right: Sequence[StoredTable], left: Sequence[StoredTable], wanted: Wanted, store: SpillStore
) -> Bucket:
    table = Segment(right).load().combine_chunks()
    found: list[StoredTable] = []
    matched, conflicts, is_used = 0, [], np.zeros(len(table) + 1, bool)
    for segment in in_segments(left):  # Every row on the left may have the same key.
        asking = segment.load()
        places, pairs = _match(table, asking[KEY], wanted)
        rows = _indices(places)
        values = {n: _taken(table[n], rows, otherwise) for n, otherwise in wanted.columns.items()}
        found += map(store.put, segment.cut(pa.table({_ROW: asking[_ROW], **values})))
        matched += len(rows) - rows.null_count
        is_used[places] = True
        conflicts.append(np.asarray(table[_ROW], np.int64)[pairs])
    used, claimed = is_used[:-1], 0
    if any(wanted.columns.values()):
        claimed = len(table.filter(pc.is_in(table[KEY], table[KEY].filter(used))))
    return Bucket(found, matched, int(used.sum()), claimed, np.concatenate(conflicts))


def _taken(column: Any, rows: pa.Array, otherwise: str | None) -> Any:
    if otherwise is None:
        return column.take(rows)
    try:
        kind = pa.scalar(otherwise).cast(value_type(column)).type
    except pa.ArrowException:
        kind = pa.string()
    return pc.if_else(rows.is_null(), pa.scalar(otherwise).cast(kind), column.cast(kind).take(rows))


def _codes(keys: Any, size: int, wanted: Wanted) -> NDArray[np.intp]:
    """Number the right's `size` keys and then the left's, alike where they match.

    If none of the right's is repeated, its numbers are its rows. Spellings of a key match across
    the sides. Where one side has several, so must the other.
    """
    if not is_text(keys.type):
        return _rows_alike(keys.to_numpy(), size)
    if wanted.id_case == "ignore":
        keys = pc.ascii_lower(keys)
    codes, distinct = pd.factorize(keys.to_pandas(), size_hint=size)
    if not len(keys):
        return np.asarray(codes)
    bare = written = pa.chunked_array([pa.array(distinct)]).combine_chunks().cast(pa.string())
    if not (wanted.id_case or written.equals(pc.ascii_upper(written))):
        bare = pc.ascii_lower(written)
    if (bare := without_zeros(bare)).equals(written):
        return np.asarray(codes)
    key_of = np.asarray(bare.dictionary_encode().indices)
    right, left = (
        np.bincount(key_of[pd.unique(side)], minlength=len(bare))
        for side in np.split(codes, [size])
    )
    is_contested = (right > 1) | (left > 1)
    is_uneven = np.bincount(key_of, minlength=len(bare)) > np.minimum(right, left)
    if wanted.id_case != "exact" and (is_contested & is_uneven & (right > 0) & (left > 0)).any():
        raise RefusedError(
            f"{wanted.name} cannot be joined: some keys differ by letter case or leading zeros "
            "alone. If those are different keys, set `id_case: exact`. If they are one, set "
            "`id_case: ignore`, or write their zeros alike."
        )
    own_codes = len(bare) + np.arange(len(bare))
    return np.asarray(pd.factorize(np.where(is_contested[key_of], own_codes, key_of)[codes])[0])


def _rows_alike(keys: NDArray[np.int64], size: int) -> NDArray[np.intp]:
    """For each key, one row that has it: of the first `size`, if any does.

    A table with one row to a slot settles most keys in a third of the time that probing takes.
    """
    bits = size.bit_length() + 2
    slots = ((keys.view(np.uint64) * _OTHER_MULTIPLIER) >> np.uint64(64 - bits)).view(np.int64)
    row_in = np.zeros(1 << bits, np.int32)
    row_in[slots[:size]] = np.arange(size, dtype=np.int32)
    rows = row_in.take(slots).astype(np.intp)
    rest = np.flatnonzero(keys.take(rows) != keys)
    codes, first = pd.factorize(keys.take(rest))[0], np.empty_like(rest)
    first[codes[::-1]] = rest[::-1]
    rows[rest] = first.take(codes)
    return rows


def _match(table: pa.Table, keys: Any, wanted: Wanted) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each key's row in the table or -1, and pairs of conflicting rows among those keys."""
    size = table.num_rows
    both = pa.chunked_array([*table[KEY].chunks, *keys.chunks] if size else keys.chunks, keys.type)
    own, asked = np.split(codes := _codes(both, size, wanted), [size])
    no_pairs = np.empty((0, 2), np.intp)
    if np.array_equal(own, np.arange(size)):
        return np.where(asked < size, asked, -1), no_pairs
    row_of = np.full(codes.max() + 1, -1)
    row_of[own] = np.arange(size)
    is_wanted = np.zeros(len(row_of), bool)
    is_wanted[asked] = True
    rivals = np.flatnonzero(is_wanted[own] & (np.bincount(own)[own] > 1))
    if not len(rivals):
        return row_of[asked], no_pairs
    contested = table.take(rivals)
    ranks = wanted.latest.ranks(contested[RANK]) if wanted.latest else None
    chosen, pairs = choose_rows(contested, own[rivals], list(wanted.columns), ranks)
    row_of[own[rivals[chosen]]] = rivals[chosen]
    return row_of[asked], rivals[pairs]


def _indices(places: NDArray[Any]) -> pa.Array:
    absent = places < 0
    return pa.array(places, mask=absent if absent.any() else None)


def choose_rows(
    table: pa.Table, codes: NDArray[Any], columns: Sequence[str], ranks: NDArray[Any] | None
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One row for each code, and pairs of rows that have as good a claim but other values."""
    order = np.argsort(codes, kind="stable") if ranks is None else np.lexsort((-ranks, codes))
    is_first = np.diff(codes[order], prepend=-1) != 0
    chosen = order[is_first]
    pairs = np.column_stack([chosen[is_first.cumsum() - 1], order])[~is_first]
    if ranks is not None:
        pairs = pairs[ranks[pairs[:, 0]] == ranks[pairs[:, 1]]]
    conflicts = np.zeros(len(pairs), bool)
    for name in columns if len(pairs) else ():
        conflicts |= _differ(table[name], pairs)
    return chosen, pairs[conflicts]


def _differ(values: Any, pairs: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Two spellings of one label do not differ."""
    keys = to_keys(values.take(pairs.ravel())).dictionary_encode()
    one, other = keys.indices.fill_null(-1).to_numpy().reshape(-1, 2).T
    return np.asarray(one != other)
