"""A column of any type as labels, numbers or days.

Text is parsed once per distinct value, so a million rows of ten spellings cost ten parses.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.labels import label_key, label_keys, label_text
from evenhand.readers.dates import iso_days, local_days, parse_days
from evenhand.readers.headers import match_columns
from evenhand.readers.number_text import parse_numbers, plain_numbers, spells_number
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.parts import is_number, is_text, value_type

MISSING_WORDS = (
    *("NA", "N/A", "n.a.", "<NA>", "NaN", "NaT", "null", "(null)", "None", "\\N"),
    *("#N/A", "#NULL!", "?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)
# Programs write the years 1 and 9999 for "no date". Other years before 1000 are mistakes.
_AFTER_YEAR_ONE, _EARLIEST, _NEVER = np.array(["0002", "1000", "9999"], "datetime64[D]")


@dataclass(frozen=True)
class Parsed:
    """A column's values, NaN or NaT where a cell is empty or unreadable, and which are which."""

    values: NDArray[Any]
    unreadable: NDArray[np.bool_]

    @property
    def empty(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.values) & ~self.unreadable)


def to_labels(array: Any, *, missing: Collection[str] = ()) -> pd.Categorical:
    """The labels in use, in the dictionary's order if there is one. Empty and `missing` are NaN."""
    distinct, codes = encode(array)
    used = np.flatnonzero(_in_use(codes, len(distinct)))
    text = _label_texts(distinct.take(used))
    if missing:
        text = pc.if_else(_spells_any(text, missing), None, text)
    labels = text.dictionary_encode()
    lookup = np.full(len(distinct) + 1, -1, np.min_scalar_type(-len(labels.dictionary) - 2))
    lookup[used] = labels.indices.fill_null(-1)
    unchanged = np.array_equal(lookup[:-1], np.arange(len(distinct)))
    return pd.Categorical.from_codes(
        codes.astype(lookup.dtype) if unchanged else lookup.take(codes),
        categories=pd.Index(pd.array(labels.dictionary, dtype="str")),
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
    options = options.of_column(column)
    values = plain_numbers(array, options.decimal) if is_text(array.type) else None
    if is_number(array.type):
        values = np.asarray(_widened(array).cast(pa.float64(), safe=False))
    if values is not None:
        unreadable = np.isinf(values)
    else:
        text, codes = _distinct_text(array, missing)
        numbers = parse_numbers(text, _decimal_mark(array, options), column)
        parsed = _spread(numbers, text, codes)
        values, unreadable = parsed.values, parsed.unreadable | np.isinf(parsed.values)
    empty = unreadable
    if missing:
        declared = parse_numbers(pa.array(map(str, missing), pa.string()), ".", column)
        empty = empty | np.isin(values, declared[~np.isnan(declared)])
    return Parsed(np.where(empty, np.nan, values) if empty.any() else values, unreadable)


def to_days(
    array: Any,
    *,
    options: ReadOptions = DEFAULT_OPTIONS,
    missing: Collection[str] = (),
    column: str = "",
) -> Parsed:
    """A column as datetime64[D]. A time with a zone counts on its day in `options.timezone`."""
    options = options.of_column(column)
    days, unreadable = None, np.zeros(len(array), bool)
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        days = local_days(array, options.timezone)
    elif is_text(array.type) and not missing:
        days = iso_days(array, options)
    if days is None:
        text, codes = _distinct_text(array, missing)
        parsed = _spread(parse_days(text, options, column), text, codes)
        days, unreadable = parsed.values, parsed.unreadable
    if declared := [word for word in missing if re.fullmatch(r"\d{4}-\d\d-\d\d", word)]:
        is_declared = np.isin(np.datetime_as_string(days), declared)
        days = np.where(is_declared, np.datetime64("NaT", "D"), days)
    if (odd := (days < _EARLIEST) | (days >= _NEVER)).any():
        unreadable = unreadable | (odd & (days >= _AFTER_YEAR_ONE) & (days < _NEVER))
        days = np.where(odd, np.datetime64("NaT", "D"), days)
    return Parsed(days, unreadable)


def looks_numeric(
    array: Any, *, options: ReadOptions = DEFAULT_OPTIONS, missing: Collection[str] = ()
) -> bool:
    """Whether a column holds a number, and nothing else but empty and missing cells."""
    if is_number(array.type):
        return bool(array.null_count < len(array))
    text, _ = _distinct_text(array, missing)
    return bool(pc.all(spells_number(text, _decimal_mark(array, options))).as_py())


def _decimal_mark(array: Any, options: ReadOptions) -> str | None:
    """`decimal:` speaks of text. Arrow spells stored numbers with a point."""
    kind = value_type(array)
    return "." if is_number(kind) or pa.types.is_decimal(kind) else options.decimal


def _widened(array: Any) -> Any:
    """float32 by way of its shortest spelling, so that 0.7 is not 0.699999988."""
    if array.type == pa.float32():
        return array.cast(pa.string()).cast(pa.float64())
    return array


def encode(array: Any) -> tuple[Any, NDArray[Any]]:
    """The distinct values, and each row's place among them: -1 for an empty cell."""
    if pa.types.is_nested(array.type):
        raise RefusedError("A column holds lists or records. Give each row one value in it.")
    if isinstance(array.type, pa.BaseExtensionType) or pa.types.is_null(array.type):
        array = pa.array([label_text(value) for value in array.to_pylist()], pa.string())
    if pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    if pa.types.is_integer(array.type) and len(array) and not array.null_count:
        whole = array.to_numpy()
        if whole.min() >= 0 and (top := int(whole.max())) < 127:  # They are their own places.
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


def _label_texts(distinct: Any) -> Any:
    if pa.types.is_integer(distinct.type) or (is_text(distinct.type) and _are_plain(distinct)):
        return distinct.cast(pa.string())
    values = (
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        for value in distinct.to_pylist()
    )
    return pa.array(map(label_text, values), pa.string())


def _spells_any(text: Any, words: Collection[str]) -> Any:
    keys = label_keys(tuple(words))
    if _are_plain(text) and keys.isdisjoint({"0", "1"}):  # Those two are also false and true.
        return pc.is_in(pc.ascii_lower(text), pa.array(keys))
    return pa.array([label_key(label) in keys for label in text.to_pylist()], pa.bool_())


def _are_plain(text: Any) -> bool:
    """Whether there are many values, such as ids, that are all their own labels."""
    return len(text) > 1_000 and bool(pc.all(pc.match_substring_regex(text, r"^[\w-]+$")).as_py())


def _distinct_text(array: Any, missing: Collection[str]) -> tuple[Any, NDArray[Any]]:
    """The distinct values as trimmed text, null where unused or missing, and each row's place."""
    distinct, codes = encode(array)
    try:
        text = pc.utf8_trim_whitespace(distinct.cast(pa.string()))
    except pa.ArrowException:
        text = _label_texts(distinct)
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


@dataclass(frozen=True)
class Window:
    """A reader may pass over what lies outside it. Rows are still selected one by one later."""

    column: str
    first: date
    last: date

    def holds(self, times: Any, options: ReadOptions) -> NDArray[np.bool_]:
        days = to_days(times, options=options, column=self.column).values
        return np.asarray((days >= np.datetime64(self.first)) & (days <= np.datetime64(self.last)))

    def bounds(self, kind: Any, timezone: str) -> tuple[str, str] | None:
        """Its start and the next day's, in ISO form. None unless `kind` is a time."""
        days = self.first, self.last + timedelta(days=1)
        if pa.types.is_date(kind):
            start, end = days
        elif pa.types.is_timestamp(kind) and kind.tz:
            zone = ZoneInfo(timezone)
            start, end = (datetime.combine(day, time(), zone).astimezone(UTC) for day in days)
        elif pa.types.is_timestamp(kind):
            start, end = (datetime.combine(day, time()) for day in days)
        else:
            return None
        return start.isoformat(), end.isoformat()

    def partitions_outside(self, values: list[Any], options: ReadOptions) -> list[Any]:
        """Those of a partition column's values that spell another day beyond doubt."""
        try:
            times = pa.array(values)
            is_day = ~np.isnat(to_days(times, options=options).values)
        except RefusedError:
            return []
        return list(times.filter(is_day & ~self.holds(times, options)).unique().to_pylist())

    def field_in(self, schema: pa.Schema) -> Any:
        """A table's column of times, if it has one."""
        places = match_columns(schema.names, [self.column], "The table")[0]
        return schema.field(places[self.column]) if places else None
