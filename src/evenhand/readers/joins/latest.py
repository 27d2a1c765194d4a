"""Ranking a key's rows by their times or versions, to find the current one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import is_text
from evenhand.readers.values import looks_numeric, to_days, to_numbers

_DOTTED = r"^\d{1,2}\.\d{1,2}$"
_CLOCK = (
    r"(?i)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? *"
    r"(?:(?P<half>[ap])\.?m\.?)? *$"
)
_OFFSET = (
    r"(?i)^(?P<local>.*?:\d\d(?:\.\d+)?(?: *[ap]\.?m\.?)?) *"
    r"(?:Z|GMT|(?:Z|GMT)?(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?) *$"
)


@dataclass(frozen=True)
class Latest:
    """The column whose largest value marks a key's current row."""

    column: str
    options: ReadOptions

    def ranks(self, values: Any) -> NDArray[np.float64]:
        """Numbers that sort as the times or versions do. An empty cell is the oldest."""
        if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
            ranks = _microseconds(values.to_pandas(date_as_object=False))
        elif looks_numeric(values, options=self.options):
            ranks = to_numbers(values, options=self.options, column=self.column).values
            self._refuse_dotted_versions(values)
        else:
            ranks = self._written_times(values)
        return np.nan_to_num(ranks, nan=-np.inf)

    def _refuse_dotted_versions(self, values: Any) -> None:
        """As a number 1.10 comes before 1.9, and as a version after it."""
        if not is_text(values.type):
            return
        dotted = pc.unique(values.filter(pc.match_substring_regex(values, _DOTTED))).to_pylist()
        if sorted(dotted, key=float) != sorted(dotted, key=lambda v: [*map(int, v.split("."))]):
            raise RefusedError(
                f"`latest: {self.column}` holds values such as 1.9 and 1.10, which sort one way as "
                "numbers and another as versions. Name a column of times or whole numbers."
            )

    def _written_times(self, values: Any) -> NDArray[np.float64]:
        text = pc.replace_substring(values.cast(pa.string()), " UTC", "Z").to_pandas()
        ranks = np.full(len(text), np.nan)
        for form in filter(None, (self.options.date_format, "ISO8601")):
            times = pd.to_datetime(text[np.isnan(ranks)], format=form, utc=True, errors="coerce")
            ranks[np.isnan(ranks)] = _microseconds(times)
        local, offsets = _without_offsets(text[np.isnan(ranks)])
        days = to_days(pa.array(local, pa.string()), options=self.options, column=self.column)
        seconds = _seconds_into_day(local) - offsets
        if days.unreadable.any() or np.isnan(seconds).any():
            raise RefusedError(
                f"`latest: {self.column}` holds values that are neither times nor numbers. "
                "Correct them, or give their form as the join's `date_format`."
            )
        # Elsewhere the year 9999 is no date. Here it ends the row that is still current.
        is_current = days.empty & local.str.contains("9999|^infinity").to_numpy(
            bool, na_value=False
        )
        times = _microseconds(pd.Series(days.values)) + 1e6 * seconds
        ranks[np.isnan(ranks)] = np.where(is_current, np.inf, times)
        return ranks


def _microseconds(times: pd.Series) -> NDArray[np.float64]:
    instants = pd.to_datetime(times, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.where(np.isnat(instants), np.nan, instants.astype(np.float64))


def _without_offsets(text: pd.Series) -> tuple[pd.Series, NDArray[np.float64]]:
    """Times as the clock showed them, and how many seconds that was ahead of UTC."""
    parts = text.str.extract(_OFFSET)
    hours, minutes = (pd.to_numeric(parts[part]).fillna(0) for part in ("hours", "minutes"))
    ahead = np.where(parts["sign"] == "-", -1, 1) * (3600 * hours + 60 * minutes)
    return parts["local"].fillna(text), np.asarray(ahead, np.float64)


def _seconds_into_day(text: pd.Series) -> NDArray[np.float64]:
    """0 for a bare date, and NaN for a time of day that cannot be read."""
    clock = text.str.extract(_CLOCK)
    hour, minute, second = (pd.to_numeric(clock[part]) for part in ("hour", "minute", "second"))
    hour = hour.where(clock["half"].isna(), hour % 12 + 12 * clock["half"].isin(["p", "P"]))
    seconds = 3600 * hour + 60 * minute + second.fillna(0)
    return np.asarray(seconds.where(text.str.contains(":"), 0), np.float64)
