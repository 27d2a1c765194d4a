"""Whole columns as the frame that a user would have handed to Great Expectations."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.data_contracts.checks import WholeColumns
from evenhand.readers.values import looks_numeric
from evenhand.rows.cells import Cells


def whole_frame(cells: Cells, subject: WholeColumns, dates: bool) -> pd.DataFrame:
    """Text that spells numbers becomes numbers, or `dates`, unless the subject wants text."""
    columns = {name: _typed(cells, name, subject.as_text, dates) for name in subject.names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(cells)))


def _typed(cells: Cells, name: str, as_text: bool, dates: bool) -> Any:
    column = cells.table[name]
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        return column.cast(kind).to_pandas(date_as_object=False)
    if not as_text and looks_numeric(column, options=cells.options, missing=cells.unknown_in(name)):
        numbers = cells.numbers(name).values
        return numbers.astype(np.int64) if (numbers == np.floor(numbers)).all() else numbers
    if dates and not cells.days(name).unreadable.any():
        return cells.days(name).values
    return cells.trimmed(name).to_pandas()
