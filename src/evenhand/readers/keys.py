"""A column of ids as keys: two ids have the same key when `label_key` says that they are one.

Ids are nearly all distinct, so the usual kinds are normalised in Arrow, and the rest in Python.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenhand.errors import RefusedError
from evenhand.labels import label_key, label_keys
from evenhand.readers.parts import is_text
from evenhand.readers.values import to_labels

_PRINTABLE = bytes(range(ord(" "), ord("~") + 1))
_PADDED_NUMBER = r"^-?\d+([.,]0+|(\.0+)?e[-+]\d+)$"
_WHOLE_WITH_POINT = r"^(-?(?:0|[1-9]\d*))\.0$"
_LARGEST_EXACT_FLOAT = 2**53
KEY_SEPARATOR = "\x1f"  # It counts as a space, so no key holds it.
# R writes 100000 as 1e+05, which loses nothing. Spreadsheets, and floats past 2^53, lose digits.
_CUT_ID = r"^\d([.,]\d+)?(E\+\d\d|e\+(1[1-9]|[2-9]\d))$"


def to_keys(ids: Any, missing: Collection[str] = (), *, keep_case: bool = False) -> pa.Array:
    """Each id's key: int64 if all are whole numbers, else text. Null if empty or `missing`.

    With `keep_case`, ids in plain ASCII keep their capitals.
    """
    if isinstance(ids, pa.ChunkedArray):
        ids = ids.chunk(0) if ids.num_chunks == 1 else ids.combine_chunks()
    if pa.types.is_dictionary(ids.type):
        if len(ids.dictionary) <= len(ids):
            return to_keys(ids.dictionary, missing, keep_case=keep_case).take(ids.indices)
        ids = ids.dictionary_decode()
    absent = label_keys(("", *missing))
    if (whole := _whole_numbers(ids)) is None:
        folded, written = _text_keys(ids)
        text = _without(written if keep_case else folded, folded, pa.array(absent, pa.string()))
        return text if (whole := _whole_numbers(text)) is None else whole
    codes = [_whole_numbers(pa.array([word])) for word in absent if word[-1:].isdigit()]
    codes = [code for code in codes if code is not None]
    return _without(whole, whole, pa.concat_arrays(codes)) if codes else whole


def id_keys_of(ids: Any, column: str, missing: Collection[str]) -> pa.Array:
    """The keys of a `column` that tells people or things apart, with their case kept."""
    keys = to_keys(ids, missing, keep_case=True)
    may_be_cut = is_text(keys.type) and b"+" in bytes(keys.buffers()[2] or b"")
    if may_be_cut and pc.match_substring_regex(keys, _CUT_ID).true_count:
        raise RefusedError(
            f"Column {column!r} has ids in scientific notation, such as 1.23457E+11: a spreadsheet "
            "has cut off their last digits. Export them again, as text."
        )
    return keys


def without_zeros(keys: pa.Array) -> pa.Array:
    """Text keys as a spreadsheet would save them, with 007 as 7."""
    if pc.match_substring(keys, KEY_SEPARATOR).true_count:
        parts = pc.split_pattern(keys, KEY_SEPARATOR)
        bare = pa.ListArray.from_arrays(parts.offsets, without_zeros(parts.values))
        return pc.binary_join(bare, KEY_SEPARATOR)
    is_padded = pc.and_(pc.starts_with(keys, "0"), pc.ascii_is_decimal(keys))
    return pc.if_else(is_padded, pc.utf8_ltrim(keys, "0"), keys) if is_padded.true_count else keys


def _whole_numbers(ids: pa.Array) -> pa.Array | None:
    """None unless every id is a whole number, and any that is text has its plain form."""
    with suppress(pa.ArrowInvalid):
        if pa.types.is_integer(ids.type):
            return ids.cast(pa.int64())
        if pa.types.is_float64(ids.type):
            whole = pc.if_else(pc.is_nan(ids), None, ids).cast(pa.int64())
            return whole if (pc.max(pc.abs(whole)).as_py() or 0) <= _LARGEST_EXACT_FLOAT else None
        if is_text(ids.type):
            ids[:100].cast(pa.int64())  # A cast that fails is slow, so fail early.
            whole = ids.cast(pa.int64())
            return whole if whole.cast(ids.type).equals(ids) else None
    return None


def _text_keys(ids: pa.Array) -> tuple[pa.Array, pa.Array]:
    """In lower case, and as they are written."""
    if not is_text(ids.type):
        return (keys := _keys_one_by_one(ids)), keys
    written = pc.ascii_trim_whitespace(ids.cast(pa.string()))
    if pc.ends_with(written, ".0").true_count:
        written = pc.replace_substring_regex(written, _WHOLE_WITH_POINT, r"\1")
    if (unusual := _are_unusual(folded := pc.ascii_lower(written))).true_count:
        written = pc.replace_with_mask(written, unusual, _keys_one_by_one(ids.filter(unusual)))
        folded = pc.ascii_lower(written)
    return folded, written


def _are_unusual(keys: pa.Array) -> pa.Array:
    """Which ids need more than trimming and lower case.

    A look at all their characters at once is many times quicker than a test of each id.
    """
    characters = bytes(keys.buffers()[2] or b"")
    tests = [pc.equal(keys, "true"), pc.equal(keys, "false"), pc.ends_with(keys, ".")]
    if characters.translate(None, _PRINTABLE):
        tests.append(pc.invert(pc.ascii_is_printable(keys)))
    if b" " in characters and b"  " in characters:
        tests.append(pc.match_substring(keys, "  "))
    may_be_number = pc.or_(pc.ends_with(keys, "00"), pc.ends_with(keys, ",0"))
    may_be_number = pc.or_(may_be_number, pc.starts_with(keys, "0e-")).fill_null(False)
    is_padded = pc.match_substring_regex(keys.filter(may_be_number), _PADDED_NUMBER)
    tests.append(pc.replace_with_mask(may_be_number, may_be_number, is_padded))
    return reduce(pc.or_, tests).fill_null(False)


def _keys_one_by_one(ids: pa.Array) -> pa.Array:
    labels = to_labels(ids)
    keys = pa.array(map(label_key, labels.categories.tolist()), pa.string())
    codes = np.asarray(labels.codes)
    return keys.take(pa.array(codes, mask=codes < 0))


def _without(keys: pa.Array, folded: pa.Array, absent: pa.Array) -> pa.Array:
    found = pc.is_in(folded, absent)
    return pc.if_else(found, None, keys) if found.true_count else keys
