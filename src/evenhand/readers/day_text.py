"""Dates as people write them: 2026-03-04, 4 Mar 2026, 04.03.2026 and 3/4/26 5:00 PM."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.readers.options import ReadOptions

Days = NDArray[np.datetime64]

# A time of day with no zone cannot change the day. Cutting it leaves few distinct values.
_LOCAL_TIME = r"(?i)(,? +(at +)?|T)\d\d?:\d\d(:\d\d([.,]\d+)?)? *([ap]\.?m\.?)?$"
_EPOCH_TIME = r"^1\d{9}(\.\d+|(\d{3}){0,3})$"  # Unix time from 2001 to 2033, in s, ms, us or ns.
_SPREADSHEET_SERIAL = re.compile(r"[45]\d{4}([.,]\d+)?")  # The years 2009 to 2064.
_SPREADSHEET_DAY_ZERO = date(1899, 12, 30)
_TWO_DEFAULTS = (datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03"))


def local_days(times: Any, timezone: str) -> Days:
    """The days of Arrow dates or timestamps. Times with no zone are taken as local already."""
    if getattr(times.type, "tz", None):
        times = pc.local_timestamp(times.cast(pa.timestamp(times.type.unit, timezone)))
    return np.array(times.to_numpy(zero_copy_only=False), "datetime64[D]")


def iso_days(text: Any, options: ReadOptions) -> Days | None:
    """The quick way, if every value is in ISO 8601 form."""
    if (options.date_format or "").startswith("%Y-%d"):
        return None
    for kind in pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # A cast that fails is slow, so fail early.
            return local_days(text.cast(kind), options.timezone)
    return None


def parse_days(text: Any, options: ReadOptions, column: str) -> Days:
    """Trimmed text as days, NaT where it is none."""
    if (quick := iso_days(text, options)) is not None:
        return quick
    if options.date_format is None:
        text = pc.replace_substring_regex(text, r" (UTC|GMT)$", "Z")
        text = pc.replace_substring_regex(text, r" (?:UTC|GMT)?([-+]\d\d:?\d\d)$", r"\1")
        if (quick := iso_days(text, options)) is not None:
            return quick
        if pc.all(pc.match_substring_regex(text, _EPOCH_TIME)).as_py():
            seconds = pc.utf8_slice_codeunits(text, 0, 10).cast(pa.int64())
            return local_days(seconds.cast(pa.timestamp("s", "UTC")), options.timezone)
    if not re.search("%[HIXTc]", options.date_format or ""):
        text = pc.replace_substring_regex(text, _LOCAL_TIME, "")
    encoded = text.dictionary_encode()
    spellings, zone = encoded.dictionary.to_pylist(), ZoneInfo(options.timezone)
    if options.date_format is None:
        days = _settle_order(spellings, zone, column)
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


def _settle_order(spellings: list[str], zone: ZoneInfo, column: str) -> list[date | None]:
    """Read 03/04/2026 in the order that the other dates prove, as 25/04/2026 does."""
    readings = [_readings(spelling, zone) for spelling in spellings]
    proven = {next(iter(reading)) for reading in readings if len(reading) == 1} - {"any"}
    if len(proven) != 1 and any(len(set(reading.values())) > 1 for reading in readings):
        raise RefusedError(
            f"{f'Column {column!r}' if column else 'A column'} has dates written like 03/04/2026, "
            "and the others do not show whether the day or the month comes first. Set "
            '`date_format:` to their form, such as "%d/%m/%Y" or "%m/%d/%Y".'
        )
    order = min(proven, default="")
    return [reading.get(order) or next(iter(reading.values()), None) for reading in readings]


def _readings(text: str, zone: ZoneInfo) -> dict[str, date]:
    """The day that `text` means under each order of day and month that it allows."""
    if re.match(_EPOCH_TIME, text):
        return {"any": datetime.fromtimestamp(int(text[:10]), zone).date()}
    if _SPREADSHEET_SERIAL.fullmatch(text):
        return {"any": _SPREADSHEET_DAY_ZERO + timedelta(int(text[:5]))}
    numeric = re.match(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)(?!\d)", text)
    if numeric is None:
        # A run of digits that is not yyyymmdd is no date.
        day = _iso_day(text, zone) or (None if text.isdigit() else _spelt_day(text, zone))
        return {"any": day} if day else {}
    first, second, year = numeric.groups()
    year = year if len(year) == 4 else ("19" if year >= "69" else "20") + year
    orders = {"day first": (second, first), "month first": (first, second)}
    days = {
        order: _spelt_day(f"{year}-{month}-{day}{text[numeric.end() :]}", zone)
        for order, (month, day) in orders.items()
        if int(month) <= 12
    }
    return {order: day for order, day in days.items() if day}


def _iso_day(text: str, zone: ZoneInfo) -> date | None:
    try:
        return _day_in(datetime.fromisoformat(text), zone)
    except (ValueError, OverflowError):
        return None


def _spelt_day(text: str, zone: ZoneInfo) -> date | None:
    """None unless the text gives a year, a month and a day, and any zone in it is known."""
    text = re.sub(r"(?:GMT|UTC)(?=[-+])", "", text)  # dateutil would turn the sign around.
    try:
        one, other = (parser.parse(text, default=day, tzinfos=_offset) for day in _TWO_DEFAULTS)
        return _day_in(one, zone) if one == other else None
    except (ValueError, OverflowError):
        return None


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name is not None and seconds is None:
        raise ValueError("a zone's abbreviation, such as CST, has several meanings")
    return seconds


def _day_in(moment: datetime, zone: ZoneInfo) -> date:
    return (moment.astimezone(zone) if moment.tzinfo else moment).date()
