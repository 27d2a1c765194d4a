"""Ids as 64-bit hashes, so that telling people apart keeps no id."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.errors import RefusedError, listing
from evenhand.executor import on_threads
from evenhand.readers.keys import id_keys_of
from evenhand.readers.parts import is_text
from evenhand.readers.values import MISSING_WORDS
from evenhand.rows.batch import Batch
from evenhand.rows.spill_buffer import Loader
from evenhand.statistics.draws import Fingerprints, splitmix

HASHED = "person", "unit"
NO_ID = 0
NO_ID_WORDS = "", "unknown", *MISSING_WORDS
PERSON_ID = (
    r"^((person|applicant|candidate|customer|client|user|employee|member|patient|student"
    r"|respondent|subject|participant|borrower|defendant) )?(id|uuid)$"
)
# The share of a variance that may be overlooked. It leaves room for a few people who move.
MOST_OVERLOOKED = 0.05


def id_hashes(batch: Batch, columns: Sequence[str]) -> Fingerprints:
    """Spellings of one id share a hash, in any file. An empty or unknown one has `NO_ID`."""
    hashes, *others = (_hashes(batch, column) for column in columns)
    for other in others:
        hashes = np.where((hashes == NO_ID) | (other == NO_ID), NO_ID, splitmix(hashes) ^ other)
    return hashes


def _hashes(batch: Batch, column: str) -> Fingerprints:
    keys = _keys(batch, column)
    missing = np.asarray(keys.is_null())
    if batch.options.id_case != "exact" and is_text(keys.type):
        keys = pc.ascii_lower(keys)
    keys = keys.cast(pa.large_string())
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


def capitals(batch: Batch, columns: Sequence[str]) -> NDArray[np.uint8]:
    """How many each id has, which tells most of its spellings apart."""
    counts = np.zeros(len(batch), np.uint8)
    for keys in (_keys(batch, column) for column in columns):
        if is_text(keys.type):
            _, offsets, text = keys.buffers()
            is_capital = np.frombuffer(text or b"", np.uint8) - np.uint8(ord("A")) < 26
            so_far = np.append(np.uint8(0), is_capital.cumsum(dtype=np.uint8))
            counts += np.diff(
                so_far[np.frombuffer(offsets, np.int32, len(keys) + 1, 4 * keys.offset)]
            )
    return counts


def _keys(batch: Batch, column: str) -> pa.Array:
    no_id = (*NO_ID_WORDS, *batch.unknown_in(column))
    return batch.once(("ids", column), lambda: id_keys_of(batch.table[column], column, no_id))


def require_one_case(
    batches: Sequence[Loader], groups: pd.DataFrame, person: Sequence[str]
) -> None:
    """Ids that differ by letter case alone are one person's, unless their `groups` differ too."""
    codes = np.column_stack([groups[name].cat.codes for name in groups])
    pairs = unlike = 0
    for values in (load() for load in batches):
        if np.ptp(case := values["capitals"]):
            who = pd.factorize(values["person"])[0]
            last = np.empty(len(who), np.intp)
            last[who] = np.arange(len(who))
            rows = np.flatnonzero(case != case[last[who]])
            one, other = codes[values["cell"][rows]], codes[values["cell"][last[who[rows]]]]
            pairs += len(rows)
            unlike += ((one != other) & (one >= 0) & (other >= 0)).any(axis=1).sum()
    if unlike > MOST_OVERLOOKED * pairs:
        raise RefusedError(
            f"Some ids in {listing(person)} differ by letter case alone, and are in different "
            "groups. Set `id_case: exact` if they are different people, or else `id_case: ignore`."
        )


def or_own(hashes: Fingerprints, first_row: int) -> Fingerprints:
    """Make each row that has no id a person of its own."""
    if not len(lacking := np.flatnonzero(hashes == NO_ID)):
        return hashes
    filled = hashes.copy()
    filled[lacking] = splitmix((lacking + first_row).astype(np.uint64))
    return filled


def people_repeat(batches: Sequence[Loader]) -> bool:
    def repeat(load: Loader) -> bool:
        hashes = np.sort(load()["person"])
        return bool((hashes[1:] == hashes[:-1]).any())

    return any(on_threads(repeat, batches))
