"""Ids as 64-bit hashes, so that telling people apart keeps no id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenhand.labels import label_keys
from evenhand.readers.values import MISSING_WORDS
from evenhand.rows.batch import Batch
from evenhand.statistics.draws import Fingerprints, id_keys, splitmix

NO_ID = 0
NO_ID_WORDS = "", "unknown", *MISSING_WORDS


def id_hashes(cells: Batch, column: str) -> Fingerprints:
    """Spellings of one id share a hash, in any file. An empty or unknown one has `NO_ID`."""
    keys = id_keys(cells.table[column])
    no_id = label_keys((*NO_ID_WORDS, *cells.unknown_in(column)))
    missing = pc.is_in(keys, pa.array(no_id, keys.type)).to_numpy(zero_copy_only=False)
    offsets = np.frombuffer(keys.buffers()[1], np.int64)[keys.offset :][: len(keys) + 1]
    text = bytes(keys.buffers()[2] or b"") + bytes(8)
    # Eight bytes at a time, from any place in the text.
    words = np.ndarray(len(text) - 7, np.uint64, text, strides=1)
    starts, left = offsets[:-1], np.diff(offsets)
    hashes, rows = left.astype(np.uint64) << np.uint64(56), np.arange(len(keys))
    while len(rows):
        surplus = (8 * (8 - np.clip(left, 1, 8))).astype(np.uint64)
        hashes[rows] = splitmix(splitmix(hashes[rows]) ^ (words[starts] << surplus))
        longer = left > 8
        rows, starts, left = rows[longer], starts[longer] + 8, left[longer] - 8
    return np.where(missing, NO_ID, hashes)


def or_own(hashes: Fingerprints, first_row: int) -> Fingerprints:
    """Make each row that has no id a person of its own."""
    if not len(lacking := np.flatnonzero(hashes == NO_ID)):
        return hashes
    filled = hashes.copy()
    filled[lacking] = splitmix((lacking + first_row).astype(np.uint64))
    return filled
