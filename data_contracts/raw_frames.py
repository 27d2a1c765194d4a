"""Cells as the frame that Great Expectations would have read for itself."""

from collections.abc import Collection
from datetime import date, datetime
from io import BytesIO
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from evenhand.rows.batch import Batch

PANDAS_MISSING = (*pyarrow.csv.ConvertOptions().null_values, "None", "<NA>")


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def raw_series(cells: Batch, name: str, untyped: Collection[str]) -> pd.Series:
    """A stored type stays. pandas chooses one for an `untyped` column, such as a CSV file's."""
    column = cells.table[name]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if name in untyped and is_text(column.type):
        text = BytesIO()
        pyarrow.csv.write_csv(pa.table({"cells": column}), text)
        text.seek(0)
        decimal = cells.options.of_column(name).decimal or "."
        return pd.read_csv(text, skip_blank_lines=False, low_memory=False, decimal=decimal)["cells"]
    if pa.types.is_integer(column.type) and column.null_count:  # As floats, long ids would merge.
        return column.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes()
    return column.to_pandas()


def comparable_times(
    cells: Batch, name: str, bounds: dict[str, date]
) -> tuple[pd.Series, dict[str, datetime]]:
    """A column and its bounds as times of the audit's zone, however each is written or stored.

    Where no bound has a time of day, a row counts by its day.
    """
    zone = cells.options.timezone
    local = {key: _local(pd.Series([pd.Timestamp(b)]), zone)[0] for key, b in bounds.items()}
    if not any(isinstance(bound, datetime) for bound in bounds.values()):
        if (days := cells.days(name)).unreadable.any():
            raise ValueError("not dates")
        return pd.Series(days.values), local
    text = cells.trimmed(name, PANDAS_MISSING).to_pandas()
    has_zone = text.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d)").any()
    form = cells.options.of_column(name).date_format if is_text(cells.table[name].type) else None
    return _local(pd.to_datetime(text, format=form or "ISO8601", utc=has_zone), zone), local


def _local(times: pd.Series, zone: str) -> pd.Series:
    return times.dt.tz_convert(zone).dt.tz_localize(None) if times.dt.tz else times
