"""Sharing rows out by their key's hash, so that each share can be joined alone.

A bucket is small enough for its hash table to stay in the processor's cache, which makes this
quicker than one large table even when everything fits in memory.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.readers.spool import Held, Spool

KEY = "key"

BUCKET_ROWS = 2**17
_BUCKET_BYTES = 2**25
_MOST_FOR_SPEED = 128
_MOST = 2**12
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_BYTE_HASHES = np.random.default_rng(0).permutation(256).astype(np.uint8).tobytes()


def bucket_count(rows: int, size: int) -> int:
    """How many buckets a table of so many rows and bytes needs."""
    for_speed = min(rows // BUCKET_ROWS, _MOST_FOR_SPEED)
    return max(1, for_speed, min(size // _BUCKET_BYTES, _MOST))


def split(table: pa.Table, buckets: int, spool: Spool) -> list[Held]:
    """One piece for each bucket, with its rows in their old order. No key may be null."""
    if buckets == 1 or not table.num_rows:
        return [spool.put(table)] * buckets
    bucket = _hashes(table[KEY].combine_chunks()) % np.uint16(buckets)
    if buckets <= 2**8:
        bucket = bucket.astype(np.uint8)  # NumPy sorts these in one pass.
    table = table.take(np.argsort(bucket, kind="stable"))
    sizes = np.bincount(bucket, minlength=buckets)
    return [
        spool.put(table.slice(end - size, size))
        for size, end in zip(sizes, sizes.cumsum(), strict=True)
    ]


def _hashes(keys: pa.Array) -> NDArray[Any]:
    """Numbers that spread keys evenly. Arrow offers no hash function of its own."""
    if pa.types.is_integer(keys.type):
        mixed = keys.to_numpy().view(np.uint64) * _GOLDEN_RATIO
        return np.asarray(mixed >> np.uint64(48), np.uint16)
    _, offsets, text = keys.buffers()
    starts = np.frombuffer(offsets, np.int32, len(keys) + 1, 4 * keys.offset)
    characters = np.frombuffer(bytes(text[: starts[-1]]).translate(_BYTE_HASHES), np.uint8)
    return np.add.reduceat(characters, starts[:-1], dtype=np.uint16)
