"""A frame of pandas, polars, Arrow or DuckDB as a part."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

import pandas as pd
import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.readers.headers import name_key
from evenhand.readers.parts import Part, cells_to_array

_NAME = "the data"


@runtime_checkable
class Frame(Protocol):
    """Anything that gives its rows through Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def frame_part(frame: Frame, wanted: Sequence[str] | None) -> Part:
    """A stream may give its rows only once, so its wanted columns are read here and held."""
    if isinstance(frame, pd.DataFrame):
        return _pandas_part(frame)
    keys = {name_key(name) for name in wanted or ()}
    try:
        stream = pa.RecordBatchReader.from_stream(frame)
        header = tuple(stream.schema.names)
        kept = [n for n, name in enumerate(header) if not (n and keys) or name_key(name) in keys]
        schema = pa.schema([stream.schema.field(n) for n in kept])
        table = pa.Table.from_batches((batch.select(kept) for batch in stream), schema)
    except (pa.ArrowException, OSError):  # Its message may quote a cell.
        raise RefusedError(
            f"The {type(frame).__name__} did not give its rows as a table of named columns. "
            "See that pyarrow.table() can read it."
        ) from None
    return Part(_NAME, header, partial(_select, table, kept))


def _select(table: pa.Table, kept: list[int], places: Sequence[int]) -> list[pa.Table]:
    return [table.select([kept.index(place) for place in places])]


def _pandas_part(frame: pd.DataFrame) -> Part:
    """Only the wanted columns are converted. A named index counts as a column."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    return Part(_NAME, tuple(map(str, frame.columns)), partial(_read, frame))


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
