"""The days whose rows are wanted."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.readers.options import ReadOptions
from evenhand.readers.values import to_days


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
