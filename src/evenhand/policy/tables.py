"""Result tables, built as arrays and framed once: a small DataFrame costs more than its tests."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Columns: TypeAlias = dict[str, NDArray[Any]]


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


def to_frame(blocks: Iterable[Mapping[str, Any]], types: Mapping[str, str]) -> pd.DataFrame:
    """The blocks as one table, with these columns and types even if it is empty."""
    columns = stack_columns(blocks)
    return pd.DataFrame(
        {name: pd.array(columns.get(name, []), dtype=kind) for name, kind in types.items()}
    )
