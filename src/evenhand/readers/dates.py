"""Dates as people write them: 2026-03-04, 4 Mar 2026, 04.03.2026 and 3/4/26 5:00 PM.

Only a whole column shows whether 03/04/26 has the day, the month or the year first.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache, partial
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from evenhand.errors import RefusedError, column_text
from evenhand.readers.options import ReadOptions, SourceOptions
from evenhand.readers.parts import Part, is_text, value_type

Days = NDArray[np.datetime64]

# A time of day with no zone cannot change the day. Cutting it leaves few distinct values.
_LOCAL_TIME = r"(?i)(,? +(at +)?|T)\d\d?:\d\d(:\d\d([.,]\d+)?)? *([ap]\.?m\.?)?$"
_SECONDS = r"(\d:\d\d):\d\d([.,]\d+)?"
_EPOCH_TIME = r"^1\d{9}(\.\d+|(\d{3}){0,3})$"  # Unix time from 2001 to 2033, in s, ms, us or ns.
_SPREADSHEET_SERIAL = re.compile(r"[45]\d{4}([.,]\d+)?")  # The years 2009 to 2064.
_SPREADSHEET_DAY_ZERO = date(1899, 12, 30)
# Manila and Havana use these too, but mail and web forms mean North America's (RFC 5322).
_USUAL_OFFSETS = {"PST": {-8 * 3600}, "CDT": {-5 * 3600}}
_TWO_DEFAULTS = (datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03"))

Numerals = tuple[str, str, str]

_NUMERIC_DATE = r"^\s*(?P<a>\d\d?)[-/. ]+(?P<b>\d\d?)[-/. ]+(?P<c>\d{4}|\d\d)(?:\D|$)"
# Where each order has the year, the month and the day.
_ORDERS = {"day first": (2, 1, 0), "month first": (2, 0, 1), "year first": (0, 1, 2)}

_SWAPPED = {"day first": "month first", "month first": "day first"}
_NEAR_DAYS = 31
_all_zones = cache(available_timezones)


def local_days(times: Any, timezone: str) -> Days:
    """The days of Arrow dates or timestamps. Times with no zone are taken as local already."""
    if getattr(times.type, "tz", None):
        times = pc.local_timestamp(times.cast(pa.timestamp(times.type.unit, timezone)))
    return np.array(times.to_numpy(zero_copy_only=False), "datetime64[D]")


def iso_days(text: Any, options: ReadOptions) -> Days | None:
    """The quick way, if every value is in ISO 8601 form."""
    if (options.date_format or "").startswith("%Y-%d"):
        return None
    for kind in pa.timestamp("us"), pa.timestamp("us", "UTC"):  # Nanoseconds end in 2262.
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # A cast that fails is slow, so fail early.
            return local_days(text.cast(kind), options.timezone)
    return None


def parse_days(text: Any, options: ReadOptions, column: str) -> Days:
    """Trimmed text as days, NaT where it is none."""
    if (quick := iso_days(text, options)) is not None:
        return quick
    if options.date_format is None:
        text = pc.replace_substring_regex(text, r"(:\d\d)\.\d{7,}", r"\1")
        text = pc.replace_substring_regex(text, r" (UTC|GMT)$", "Z")
        text = pc.replace_substring_regex(text, r" (?:UTC|GMT)?([-+]\d\d:?\d\d)$", r"\1")
        if (quick := iso_days(text, options)) is not None:
            return quick
        if pc.all(pc.match_substring_regex(text, _EPOCH_TIME)).as_py():
            seconds = pc.utf8_slice_codeunits(text, 0, 10).cast(pa.int64())
            return local_days(seconds.cast(pa.timestamp("s", "UTC")), options.timezone)
    if not re.search("%[HIXTc]", options.date_format or ""):
        text = pc.replace_substring_regex(text, _LOCAL_TIME, "")
        text = pc.replace_substring_regex(text, _SECONDS, r"\1")
    encoded = text.dictionary_encode()
    spellings, zone = encoded.dictionary.to_pylist(), ZoneInfo(options.timezone)
    if options.date_format is None:
        known = options.date_orders if isinstance(options, SourceOptions) else {}
        orders = known.get(column) or _possible_orders(
            {"": _numerals_in(encoded.dictionary)}, column
        )
        days = [_day(spelling, orders, zone, column) for spelling in spellings]
    else:
        days = [_formatted_day(spelling, options.date_format, zone) for spelling in spellings]
    lookup = np.array([*days, None], "datetime64[D]")
    return np.asarray(lookup[encoded.indices.fill_null(-1).to_numpy()])


def _formatted_day(text: str, date_format: str, zone: ZoneInfo) -> date | None:
    try:
        return _day_in(datetime.strptime(text, date_format), zone)  # noqa: DTZ007
    except re.error:
        raise RefusedError("`date_format:` names a part twice. Write it like %d/%m/%Y.") from None
    except ValueError:
        return _iso_day(text, zone)  # A spreadsheet's real dates, among ones typed as text.


def _day(text: str, orders: frozenset[str], zone: ZoneInfo, column: str) -> date | None:
    """The day that `text` means, which must be the same under all of the `orders`."""
    if text.removeprefix("-") == "infinity":  # PostgreSQL's "no date".
        return date.max
    if re.match(_EPOCH_TIME, text):
        return datetime.fromtimestamp(int(text[:10]), zone).date()
    if _SPREADSHEET_SERIAL.fullmatch(text):
        return _SPREADSHEET_DAY_ZERO + timedelta(int(text[:5]))
    if (numeric := re.match(_NUMERIC_DATE, text)) is None:
        # A run of digits that is not yyyymmdd is no date.
        return _iso_day(text, zone) or (None if text.isdigit() else _worded_day(text, zone))
    readings = _readings((numeric["a"], numeric["b"], numeric["c"]))
    days = {readings[order] for order in orders & readings.keys()}
    if len(days) > 1:
        raise RefusedError(
            f"{column_text(column)} has dates written like 03/04/26, and the others do not show "
            "whether the day, the month or the year comes first. Set `date_format:` to their form, "
            'such as "%d/%m/%Y", "%m/%d/%Y" or "%y-%m-%d".'
        )
    return _worded_day(f"{days.pop()}{text[numeric.end('c') :]}", zone) if days else None


def _iso_day(text: str, zone: ZoneInfo) -> date | None:
    try:
        return _day_in(datetime.fromisoformat(text), zone)
    except (ValueError, OverflowError):
        return None


def _worded_day(text: str, zone: ZoneInfo) -> date | None:
    """None unless the text gives a year, a month and a day, and any zone in it is known."""
    text = re.sub(r"(?:GMT|UTC)(?=[-+])", "", text)  # dateutil would turn the sign around.
    offset = partial(_offset, zone)
    try:
        one, other = (parser.parse(text, default=day, tzinfos=offset) for day in _TWO_DEFAULTS)
        return _day_in(one, zone) if one == other else None
    except RefusedError:
        raise
    except (ValueError, OverflowError):
        return None


def _offset(zone: ZoneInfo, name: str | None, seconds: int | None) -> int | None:
    """What a name such as EST means in the audit's own zone, or else all over the world."""
    if name is None or seconds is not None:
        return seconds
    offsets = _named_offsets(zone.key).get(name) or _USUAL_OFFSETS.get(name) or _meanings(name)
    if len(offsets) > 1:
        raise RefusedError(
            f"Times are marked {name}, which is the name of several time zones. Write their "
            "offsets, such as -06:00, or set `schedule.timezone` to the one that they are in."
        )
    return min(offsets)  # A ValueError, if no zone has that name.


@cache
def _meanings(name: str) -> set[int]:
    return {offset for key in _all_zones() for offset in _named_offsets(key).get(name, ())}


@cache
def _named_offsets(key: str) -> dict[str | None, set[int]]:
    seasons = (datetime(2025, month, 1, tzinfo=ZoneInfo(key)) for month in (1, 7))
    return {at.tzname(): {int((at.utcoffset() or timedelta()).total_seconds())} for at in seasons}


def _day_in(moment: datetime, zone: ZoneInfo) -> date:
    return (moment.astimezone(zone) if moment.tzinfo else moment).date()


def with_date_orders(
    options: ReadOptions, parts: Sequence[Part], dates: Iterable[str]
) -> ReadOptions:
    """The options, with the orders that all the `parts` allow for each column of `dates`."""
    held = [name for name in dates if all(name in part.places for part in parts)]
    orders = {name: _orders_in(parts, name) for name in held if not options.date_format}
    return options.knowing(date_orders=orders)


def _orders_in(parts: Sequence[Part], column: str) -> frozenset[str]:
    """A source is read through only if it starts or ends with such dates."""
    parts = [replace(part, places={column: part.places[column]}) for part in parts]
    files: dict[str, set[Numerals]] = {}
    for ordered in (parts, parts[::-1])[: len(parts)]:
        filled = (batch[column].drop_null() for part in ordered for batch in part.batches())
        if not files and _numerals_in(next(filter(len, filled), pa.nulls(0))[:10_000]):
            for part in parts:
                found = files.setdefault(part.name, set())
                found.update(*(_numerals_in(batch[column]) for batch in part.batches()))
    return _possible_orders(files, column)


def _numerals_in(column: Any) -> set[Numerals]:
    """The distinct dates of a column that are three numbers, and do not start with a full year."""
    if not is_text(value_type(column)):
        return set()
    found = pc.extract_regex(pc.unique(column).cast(pa.string()), _NUMERIC_DATE).drop_null()
    distinct = pa.Table.from_struct_array(found).group_by(list("abc")).aggregate([])
    return {(row["a"], row["b"], row["c"]) for row in distinct.to_pylist()}


def _readings(numerals: Numerals) -> dict[str, date]:
    """The day that the numbers mean under each order that they allow."""
    days = {}
    for order, places in _ORDERS.items():
        year, month, day = (numerals[place] for place in places)
        if len(year) > 1 and len(day) <= 2:
            century = "" if len(year) == 4 else "19" if year >= "69" else "20"
            with suppress(ValueError):
                days[order] = date(int(century + year), int(month), int(day))
    return days


def _possible_orders(files: Mapping[str, Collection[Numerals]], column: str) -> frozenset[str]:
    """The orders that every date of every file allows. Files that disagree are refused."""
    dates = {name: list(filter(None, map(_readings, found))) for name, found in files.items()}
    allowed = {name: frozenset(_ORDERS).intersection(*found) for name, found in dates.items()}
    orders = frozenset(_ORDERS).intersection(*allowed.values())
    firsts, lasts = ({n[end] for found in files.values() for n in found} for end in (0, 2))
    if len(firsts) > 3 * len(lasts):  # It is the year that changes least.
        orders -= {"year first"}
    if not orders:
        shown = {own - {"year first"}: name for name, own in allowed.items()}
        raise _mixed(column, [name for own, name in shown.items() if len(own) < 2][:2])
    if len(orders) == 1 and (order := min(orders)) in _SWAPPED:
        _refuse_strays(dates, order, column)
    return orders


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
        f"{column_text(column)} seems to have some dates with the day first and some with the "
        f"month first{where}. Write them all one way, and set `date_format:` to it."
    )
