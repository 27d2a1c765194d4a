"""Batches as one table."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

_PLAIN_NUMBERS = {pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float64()}


def join_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Batches as one table. A column whose type differs between them takes their common type."""
    names = tables[0].column_names
    return pa.table({name: _join([table[name] for table in tables]) for name in names})


def _join(columns: Sequence[Any]) -> Any:
    kinds = {column.type for column in columns if column.null_count < len(column)}
    if len(kinds) > 1 and kinds <= _PLAIN_NUMBERS:
        with suppress(pa.ArrowInvalid):  # A long id has no exact float, and becomes text.
            return _cast_all(columns, pa.float64())
    return _cast_all(columns, kinds.pop() if len(kinds) == 1 else pa.string())


def _cast_all(columns: Sequence[Any], kind: Any) -> Any:
    chunks = [
        pa.nulls(len(chunk), kind) if chunk.null_count == len(chunk) else chunk.cast(kind)
        for column in columns
        for chunk in column.chunks
    ]
    return pa.chunked_array(chunks, kind)
