"""A column of any type as labels, numbers or days.

Text is parsed once per distinct value, so a million rows of ten spellings cost ten parses.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.labels import label_key, label_text
from evenhand.readers.day_text import local_days, parse_days
from evenhand.readers.number_text import parse_numbers, spells_number
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions

MISSING_WORDS = (
    *("NA", "N/A", "n.a.", "<NA>", "NaN", "NaT", "null", "(null)", "None", "\\N"),
    *("#N/A", "#NULL!", "?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)


@dataclass(frozen=True)
class Parsed:
    """A column's values, NaN or NaT where a cell is empty or unreadable, and which are which."""

    values: NDArray[Any]
    unreadable: NDArray[np.bool_]


def to_labels(array: Any, *, missing: Collection[str] = ()) -> pd.Categorical:
    """The labels in use, in the dictionary's order if there is one. Empty and `missing` are NaN."""
    distinct, codes = _encode(array)
    absent = {label_key(word) for word in missing}
    used = np.flatnonzero(_in_use(codes, len(distinct)))
    labels: dict[str, int] = {}
    recoded = []
    for value in _as_python(distinct.take(used)):
        text = label_text(value)
        if text is None or (absent and label_key(text) in absent):
            recoded.append(-1)
        else:
            recoded.append(labels.setdefault(text, len(labels)))
    lookup = np.full(len(distinct) + 1, -1, np.min_scalar_type(-len(labels) - 2))
    lookup[used] = recoded
    unchanged = np.array_equal(lookup[:-1], np.arange(len(distinct)))
    return pd.Categorical.from_codes(
        codes.astype(lookup.dtype) if unchanged else lookup.take(codes),
        categories=pd.Index(list(labels), dtype="str"),
        validate=False,
    )


def to_numbers(
    array: Any,
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    missing: Collection[str] = (),
    column: str = "",
) -> Parsed:
    """A column as float64. A number that reads two ways, such as 1,234, is refused."""
    if (values := _plain_numbers(array, options)) is not None:
        unreadable = np.isinf(values)
    else:
        text, codes = _distinct_text(array, missing)
        numbers = parse_numbers(text, _decimal_mark(array, options), column)
        parsed = _spread(numbers, text, codes)
        values, unreadable = parsed.values, parsed.unreadable | np.isinf(parsed.values)
    if missing:
        declared = parse_numbers(pa.array(map(str, missing), pa.string()), ".", column)
        values[np.isin(values, declared[~np.isnan(declared)])] = np.nan
    values[unreadable] = np.nan
    return Parsed(values, unreadable)


def to_days(
    array: Any,
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    missing: Collection[str] = (),
    column: str = "",
) -> Parsed:
    """A column as datetime64[D]. A time with a zone counts on its day in `options.timezone`."""
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        return Parsed(local_days(array, options.timezone), np.zeros(len(array), bool))
    text, codes = _distinct_text(array, missing)
    return _spread(parse_days(text, options, column), text, codes)


def looks_numeric(
    array: Any, *, options: ReadOptions = DEFAULT_OPTIONS, missing: Collection[str] = ()
) -> bool:
    """Whether a column holds a number, and nothing else but empty and missing cells."""
    if _is_number(array.type):
        return bool(array.null_count < len(array))
    text, _ = _distinct_text(array, missing)
    return bool(pc.all(spells_number(text, _decimal_mark(array, options))).as_py())


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _decimal_mark(array: Any, options: ReadOptions) -> str | None:
    """`decimal:` speaks of text. Arrow spells stored numbers with a point."""
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    return "." if _is_number(kind) or pa.types.is_decimal(kind) else options.decimal


def _plain_numbers(array: Any, options: ReadOptions) -> NDArray[np.float64] | None:
    """The quick way, for numbers and for text that holds nothing but plain numbers."""
    is_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    if not (_is_number(array.type) or (is_text and options.decimal != ",")):
        return None
    try:
        array[:100].cast(pa.float64(), safe=False)  # A cast that fails is slow, so fail early.
        numbers = _widened(array).cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        return None
    return np.array(numbers.to_numpy(zero_copy_only=False))


def _widened(array: Any) -> Any:
    """float32 by way of its shortest spelling, so that 0.7 is not 0.699999988."""
    if array.type == pa.float32():
        return array.cast(pa.string()).cast(pa.float64())
    return array


def _encode(array: Any) -> tuple[Any, NDArray[Any]]:
    """The distinct values, and each row's place among them: -1 for an empty cell."""
    if pa.types.is_nested(array.type):
        raise RefusedError("A column holds lists or records. Give each row one value in it.")
    if isinstance(array.type, pa.BaseExtensionType) or pa.types.is_null(array.type):
        array = pa.array([label_text(value) for value in array.to_pylist()], pa.string())
    if pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    if pa.types.is_integer(array.type) and len(array) and not array.null_count:
        whole = array.to_numpy()
        if whole.min() >= 0 and (top := int(whole.max())) < 128:  # They are their own places.
            return pa.array(range(top + 1)), whole
    encoded = pc.dictionary_encode(array)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    indices = encoded.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    return _widened(encoded.dictionary), indices.to_numpy()


def _in_use(codes: NDArray[Any], size: int) -> NDArray[np.bool_]:
    used = np.zeros(size + 1, bool)
    used[codes[:10_000]] = True
    if not used[:size].all():
        used[codes] = True
    return used[:size]


def _as_python(distinct: Any) -> list[Any]:
    values = distinct.to_pylist()
    return [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]


def _distinct_text(array: Any, missing: Collection[str]) -> tuple[Any, NDArray[Any]]:
    """The distinct values as trimmed text, null where unused or missing, and each row's place."""
    distinct, codes = _encode(array)
    try:
        text = pc.utf8_trim_whitespace(distinct.cast(pa.string()))
    except pa.ArrowException:
        text = pa.array(map(label_text, _as_python(distinct)), pa.string())
    words = pa.array(["", *(str(word).strip().lower() for word in (*MISSING_WORDS, *missing))])
    absent = pc.or_(pc.is_in(pc.utf8_lower(text), words), ~_in_use(codes, len(distinct)))
    return pc.if_else(absent, None, text), codes


def _spread(parsed: NDArray[Any], text: Any, codes: NDArray[Any]) -> Parsed:
    """Give each row what its distinct value parsed as."""
    failed = np.isnan(parsed) & text.is_valid().to_numpy(zero_copy_only=False)
    values = np.append(parsed, np.array([None], parsed.dtype)).take(codes)
    unreadable = (
        np.append(failed, False).take(codes) if failed.any() else np.zeros(len(codes), bool)
    )
    return Parsed(values, unreadable)
