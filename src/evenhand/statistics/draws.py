"""Each person's own random number, from their id and a seed.

Stored rules depend on every constant here: changing one would change people's decisions.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.labels import label_key
from evenhand.statistics.pairs import Flags, Floats

Fingerprints = NDArray[np.uint64]

_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
# Any other id's key is its lower case, which spares most ids a call to `label_key`.
_UNUSUAL_ID = r"[^!-~]|[.,]00?$|^(?i:true|false)$"


def fingerprints(ids: Any) -> tuple[Fingerprints, Flags]:
    """The 64-bit FNV-1a hash of each id's label key, and which ids are missing."""
    keys = id_keys(pa.array(pd.Series(ids).astype("str"), pa.large_string()))
    offsets = np.frombuffer(keys.buffers()[1], dtype=np.int64)[: len(keys) + 1]
    text = np.frombuffer(keys.buffers()[2] or b"", dtype=np.uint8)
    starts, lengths = offsets[:-1], np.diff(offsets)
    hashes = np.full(len(keys), _FNV_OFFSET)
    rows = np.arange(len(keys))
    for position in range(lengths.max(initial=0)):
        rows = rows[lengths[rows] > position]
        hashes[rows] = (hashes[rows] ^ text[starts[rows] + position]) * _FNV_PRIME
    return hashes, lengths == 0


def draws(hashes: Fingerprints, seed: int) -> Floats:
    """A number in [0, 1) for each of the `hashes` that `fingerprints` gave, under a rule's seed."""
    salt = splitmix(np.array([seed % 2**64], dtype=np.uint64))
    return (splitmix(hashes ^ salt) >> np.uint64(11)).astype(np.float64) / 2**53


def id_keys(ids: Any) -> pa.LargeStringArray:
    """The label key of each id in an Arrow column; empty where there is none."""
    text = ids.cast(pa.large_string()).fill_null("")
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    if pa.types.is_integer(ids.type):
        return text
    unusual = pc.match_substring_regex(text, _UNUSUAL_ID)
    keys = pa.array(map(label_key, text.filter(unusual).to_pylist()), type=pa.large_string())
    return pc.replace_with_mask(pc.ascii_lower(text), unusual, keys)


def splitmix(state: Fingerprints) -> Fingerprints:
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
