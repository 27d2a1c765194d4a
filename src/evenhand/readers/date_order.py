"""Whether 03/04/26 has the day, the month or the year first, as a whole column shows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evenhand.errors import RefusedError
from evenhand.readers.options import ReadOptions, SourceOptions
from evenhand.readers.parts import Part, is_text, value_type

Numerals = tuple[str, str, str]

NUMERIC_DATE = r"^\s*(?P<a>\d\d?)[-/. ]+(?P<b>\d\d?)[-/. ]+(?P<c>\d{4}|\d\d)(?:\D|$)"
# Where each order has the year, the month and the day.
ORDERS = {"day first": (2, 1, 0), "month first": (2, 0, 1), "year first": (0, 1, 2)}

_SWAPPED = {"day first": "month first", "month first": "day first"}
_NEAR_DAYS = 31


def with_date_orders(
    options: ReadOptions, parts: Sequence[Part], dates: Iterable[str]
) -> ReadOptions:
    """The options, with the orders that all the `parts` allow for each column of `dates`."""
    held = [name for name in dates if all(name in part.places for part in parts)]
    orders = {name: _orders_in(parts, name) for name in held if not options.date_format}
    return SourceOptions(**{**vars(options), "date_orders": orders})


def _orders_in(parts: Sequence[Part], column: str) -> frozenset[str]:
    """A source is read through only if it starts or ends with such dates."""
    parts = [replace(part, places={column: part.places[column]}) for part in parts]
    files: dict[str, set[Numerals]] = {}
    if numerals_in(_first_cells(parts, column)) or (
        len(parts) > 1 and numerals_in(_first_cells(parts[::-1], column))
    ):
        for part in parts:
            found = files.setdefault(part.name, set())
            found.update(*(numerals_in(batch[column]) for batch in part.batches()))
    return possible_orders(files, column)


def _first_cells(parts: Sequence[Part], column: str) -> Any:
    filled = (batch[column].drop_null() for part in parts for batch in part.batches())
    return next((cells[:10_000] for cells in filled if len(cells)), pa.nulls(0))


def numerals_in(column: Any) -> set[Numerals]:
    """The distinct dates of a column that are three numbers, and do not start with a full year."""
    if not is_text(value_type(column)):
        return set()
    found = pc.extract_regex(pc.unique(column).cast(pa.string()), NUMERIC_DATE).drop_null()
    distinct = pa.Table.from_struct_array(found).group_by(list("abc")).aggregate([])
    return {(row["a"], row["b"], row["c"]) for row in distinct.to_pylist()}


def readings(numerals: Numerals) -> dict[str, date]:
    """The day that the numbers mean under each order that they allow."""
    days = {}
    for order, places in ORDERS.items():
        year, month, day = (numerals[place] for place in places)
        if len(year) > 1 and len(day) <= 2:
            century = "" if len(year) == 4 else "19" if year >= "69" else "20"
            with suppress(ValueError):
                days[order] = date(int(century + year), int(month), int(day))
    return days


def possible_orders(files: Mapping[str, Collection[Numerals]], column: str) -> frozenset[str]:
    """The orders that every date of every file allows. Files that disagree are refused."""
    dates = {name: list(filter(None, map(readings, found))) for name, found in files.items()}
    allowed = {name: frozenset(ORDERS).intersection(*found) for name, found in dates.items()}
    orders = frozenset(ORDERS).intersection(*allowed.values())
    firsts, lasts = ({n[end] for found in files.values() for n in found} for end in (0, 2))
    if len(firsts) > 3 * len(lasts):  # It is the year that changes least.
        orders -= {"year first"}
    if not orders:
        shown = {own - {"year first"}: name for name, own in allowed.items()}
        raise _mixed(column, [name for own, name in shown.items() if len(own) < 2][:2])
    if len(orders) == 1 and (order := min(orders)) in _SWAPPED:
        _refuse_strays(dates, order, column)
    return orders


def undecided(column: str) -> RefusedError:
    return RefusedError(
        f"{_subject(column)} has dates written like 03/04/26, and the others do not show whether "
        "the day, the month or the year comes first. Set `date_format:` to their form, such as "
        '"%d/%m/%Y", "%m/%d/%Y" or "%y-%m-%d".'
    )


def _refuse_strays(dates: Mapping[str, list[dict[str, date]]], order: str, column: str) -> None:
    """A file takes its order from the others, unless the opposite one suits their days better."""
    swapped = _SWAPPED[order]
    open_files = {name for name, found in dates.items() if all(swapped in days for days in found)}
    certain = [days[order] for name in dates.keys() - open_files for days in dates[name]]
    first, last = min(certain, default=date.min), max(certain, default=date.max)

    def distance(days: Iterable[date]) -> int:
        return max((max(first - day, day - last).days for day in days), default=0)

    for name in sorted(open_files):
        taken, other = (distance(days[each] for days in dates[name]) for each in (order, swapped))
        if taken > _NEAR_DAYS >= other:
            raise _mixed(column, [name, min(dates.keys() - open_files)])


def _mixed(column: str, names: list[str]) -> RefusedError:
    where = f" in {' and '.join(names)}" if any(names) else ""
    return RefusedError(
        f"{_subject(column)} seems to have some dates with the day first and some with the month "
        f"first{where}. Write them all one way, and set `date_format:` to it."
    )


def _subject(column: str) -> str:
    return f"Column {column!r}" if column else "A column"
