"""Result tables, built as arrays and framed once: a small DataFrame costs more than its tests."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

T = TypeVar("T")
K = TypeVar("K")
Columns: TypeAlias = dict[str, NDArray[Any]]
Tables: TypeAlias = Mapping[str, pd.DataFrame]
Types: TypeAlias = Mapping[str, str]
"""A table's columns, and the type of each."""


def stack_columns(blocks: Iterable[Mapping[str, Any]]) -> Columns:
    """Join blocks of rows. In a block, a single value stands for a column of it."""
    parts: dict[str, list[NDArray[Any]]] = {}
    for block in blocks:
        arrays = {
            name: np.asarray(
                values, dtype=object if isinstance(values, str | list | None) else None
            )
            for name, values in block.items()
        }
        length = next((len(array) for array in arrays.values() if array.ndim), 1)
        for name, array in arrays.items():
            parts.setdefault(name, []).append(array if array.ndim else array.repeat(length))
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def to_frame(blocks: Iterable[Mapping[str, Any]], types: Types) -> pd.DataFrame:
    """The blocks as one table, with these columns and types even if it is empty."""
    columns = stack_columns(blocks)
    return pd.DataFrame(
        {name: pd.array(columns.get(name, []), dtype=kind) for name, kind in types.items()}
    )


def rows_of(table: pd.DataFrame) -> list[Any]:
    """The rows as records, with a field for each column, and None for a missing value."""
    names = list(table.columns)
    columns = [table[name].to_numpy(dtype=object, na_value=None).tolist() for name in names]
    rows = zip(*columns, strict=True)
    return [SimpleNamespace(**dict(zip(names, values, strict=True))) for values in rows]


def grouped(rows: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def stacked(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The rows of any number of tables, which need not have the same columns."""
    filled = [part for part in parts if len(part)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()
