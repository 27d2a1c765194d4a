"""Numbers as people write them: 1,234.5, 1.234,5, 1 234, 70% and $12."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.errors import RefusedError, column_text
from evenhand.readers.headers import name_key
from evenhand.readers.parts import is_text, value_type

_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"
_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d\d?|\d{4,})|0,\d+")
_NORMALISATIONS = (
    ("\N{MINUS SIGN}", "-"),
    (r"^'|\pZ*\p{Sc}\pZ*", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"\pZ*%$", "e-2"),
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
)


def parse_numbers(text: Any, decimal: str | None, column: str) -> NDArray[np.float64]:
    """Trimmed text as numbers, NaN where it is none. Without `decimal`, the text must show it."""
    if (numbers := plain_numbers(text, decimal)) is not None:
        return numbers
    text = _normalised(text)
    if decimal is not None:
        return _read(text, decimal)
    with_point, with_comma = _read(text, "."), _read(text, ",")
    no_point, no_comma = np.isnan(with_point), np.isnan(with_comma)
    two_ways = ~no_point & ~no_comma & (with_point != with_comma)
    shows_point, shows_comma = (~no_point & no_comma).any(), (no_point & ~no_comma).any()
    # Alone, 1.234 has a decimal point. Beside decimal commas it is refused and not reread, so
    # that its value never depends on the rows that share its batch.
    like_comma_1234 = two_ways & (with_point != 0) & (abs(with_point) > abs(with_comma))
    if like_comma_1234.any() and shows_point == shows_comma:
        raise _ambiguous(column, "1,234")
    if shows_comma and (two_ways & ~like_comma_1234).any():
        raise _ambiguous(column, "1.234")
    return np.where(no_point | (two_ways & shows_comma), with_comma, with_point)


def plain_numbers(text: Any, decimal: str | None) -> NDArray[np.float64] | None:
    """The quick way, if every value is written as a program would write it."""
    if decimal == ",":
        return None
    try:
        text[:100].cast(pa.float64())  # A cast that fails is slow, so fail early.
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def units_written(cells: Any) -> set[str]:
    """The currency or percent signs that numbers are written with; "" stands for none."""
    if not is_text(value_type(cells)):
        return {""}
    if plain_numbers(cells := cells.cast(pa.string()), ".") is not None:
        return {""}
    numbers = cells.filter(pc.match_substring_regex(cells, r"\d"))
    found = pc.extract_regex(numbers, r"(?P<sign>\p{Sc}|%|$)")
    return set(pc.struct_field(found, "sign").unique().to_pylist())


def spells_number(text: Any, decimal: str | None) -> Any:
    """Which values are numbers under either decimal mark, or under the one given."""
    pattern = "|".join(_pattern(mark) for mark in decimal or ".,")
    return pc.match_substring_regex(_normalised(text), pattern)


def refuse_grouping_points(
    names: Sequence[str],
    columns: Sequence[Sequence[str]],
    wanted: Sequence[str] | None,
    *,
    has_semicolons: bool = False,
) -> None:
    """Those who save with semicolons or decimal commas write 52.000 for fifty-two thousand."""
    keys = {name_key(name) for name in wanted or names}
    for name, cells in zip(names, columns, strict=False):
        pointed = [cell.strip() for cell in cells if "." in cell] if name_key(name) in keys else []
        if pointed and all(map(_GROUPED.fullmatch, pointed)):
            if has_semicolons or any(map(_DECIMAL_COMMA.fullmatch, chain(*columns))):
                raise _ambiguous(name, "1.234")
            return


def _ambiguous(column: str, example: str) -> RefusedError:
    """The refusal of a mark that may set off decimals or thousands."""
    return RefusedError(
        f"{column_text(column)} has numbers written like {example}, "
        "which may be a little over one or over a thousand. "
        'Set `decimal: "."` or `decimal: ","` to the mark that comes before the decimals.'
    )


def _normalised(text: Any) -> Any:
    if pc.any(pc.match_substring_regex(text, r"[^-\d.,e]")).as_py():
        for pattern, replacement in _NORMALISATIONS:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _group_marks(decimal: str) -> str:
    return f"[{',' if decimal == '.' else '.'}{_SPACERS}]"


def _pattern(decimal: str) -> str:
    mark = _group_marks(decimal)
    thousands = rf"[1-9]\d{{0,2}}({mark}\d{{3}})+"
    lakhs = rf"[1-9]\d?({mark}\d\d)+{mark}\d{{3}}"
    digits = rf"(\d+|{thousands}|{lakhs})([{decimal}]\d*)?|[{decimal}]\d+"
    return rf"^[-+]?({digits})([eE][-+]?\d+)?$"


def _read(text: Any, decimal: str) -> NDArray[np.float64]:
    numbers = pc.if_else(pc.match_substring_regex(text, _pattern(decimal)), text, None)
    numbers = pc.replace_substring_regex(numbers, _group_marks(decimal), "")
    numbers = pc.replace_substring(numbers, ",", ".").cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))
