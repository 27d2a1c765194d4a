"""A pandas frame as a part."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from evenhand.readers.parts import Part, cells_to_array


def frame_part(frame: pd.DataFrame) -> Part:
    """Only the wanted columns are converted. A named index counts as a column."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    return Part("the data", tuple(map(str, frame.columns)), partial(_read, frame))


def _read(frame: pd.DataFrame, places: Sequence[int]) -> list[pa.Table]:
    return [pa.table({str(place): _to_array(frame.iloc[:, place]) for place in places})]


def _to_array(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        categories = _to_array(column.cat.categories.to_series())
        if isinstance(categories, pa.ChunkedArray):
            categories = categories.combine_chunks()
        return pa.DictionaryArray.from_arrays(codes, categories, mask=codes < 0, safe=False)
    if column.dtype.kind in "biufmM" and not isinstance(column.dtype, pd.SparseDtype):
        return pa.array(column, from_pandas=True)
    if isinstance(column.dtype, pd.StringDtype | pd.ArrowDtype):
        return pa.array(column)
    if isinstance(column.dtype, pd.IntervalDtype | pd.PeriodDtype):
        return pa.array(column.astype("str"))
    return cells_to_array(column.astype(object).where(column.notna(), None).to_numpy())
