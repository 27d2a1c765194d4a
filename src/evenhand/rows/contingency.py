"""Counting the people who share the same labels: the cells of a contingency table."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.labels import usual_spellings

ROWS_NAMED = 5

# Up to this many cells, counting by position beats hashing.
_DENSE_CELLS = 1 << 20
_HEAD = 10_000
_FIRST = 512


def contingency_cells(
    columns: Mapping[str, pd.Categorical], count: NDArray[np.int64] | None, *, placed: bool = False
) -> tuple[pd.DataFrame, NDArray[np.int32] | None]:
    """Each cell that occurs, missing values included, with its size as `n`.

    If they are to be `placed`, also each row's place among them.
    """
    cell, cells = _combine(columns.values())
    n = np.bincount(cell, weights=count, minlength=cells).astype(np.int64)
    occurring = np.flatnonzero(n)
    example_row = np.full(cells, -1)
    for looked_at in (cell[:_HEAD], cell):  # The first rows mostly have every cell.
        example_row[looked_at] = np.arange(len(looked_at))
        if ((rows := example_row[occurring]) >= 0).all():
            break
    found = pd.DataFrame({**{name: c[rows] for name, c in columns.items()}, "n": n[occurring]})
    return found, (np.cumsum(n > 0, dtype=np.int32) - 1).take(cell) if placed else None


def add_up(counted: Iterable[pd.DataFrame], *, placed: bool = False) -> Any:
    """The sum of count tables with the same columns; if `placed`, with each row's place in it."""
    stacked = pd.concat(counted, ignore_index=True)
    count = stacked.pop("n").to_numpy()
    columns = {name: column.astype("category").array for name, column in stacked.items()}
    found, places = contingency_cells(columns, count, placed=placed)
    return (found, places) if placed else found


def first_of_each(
    classes: NDArray[Any], most: int = ROWS_NAMED
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The first few rows of each class, class by class; and the size of each."""
    lowest, highest = int(classes.min()), int(classes.max())
    if highest - lowest > 8:
        sizes = np.bincount(classes)
    else:  # A few comparisons of bytes beat bincount, which first widens every row.
        counted = [np.count_nonzero(classes == kind) for kind in range(lowest, highest + 1)]
        sizes = np.array([0] * lowest + counted, dtype=np.int64)
    # Most classes have enough among the first rows; only the others need a search.
    head = classes[:_FIRST]
    lacking = np.bincount(head, minlength=len(sizes)) < np.minimum(sizes, most)
    later = np.flatnonzero(lacking[classes[_FIRST:]]) + _FIRST if lacking.any() else head[:0]
    candidates = np.concatenate([np.arange(len(head)), later])
    candidates = candidates[np.argsort(classes[candidates], kind="stable")]
    in_order = classes[candidates]
    rank = np.arange(len(candidates)) - np.searchsorted(in_order, in_order)
    return candidates[rank < most], sizes


def relabel(labels: pd.Categorical, rename: Callable[[Any], str | None]) -> pd.Categorical:
    """Rename each category. Those given one name merge, and None makes a value missing."""
    names = [rename(label) for label in labels.categories]
    if names == list(labels.categories):
        return labels
    codes, categories = pd.factorize(pd.array(names, dtype="str"))
    return pd.Categorical.from_codes(np.append(codes, -1)[labels.codes], categories, validate=False)


def in_usual_spellings(labels: pd.Categorical) -> pd.Categorical:
    """Each label in the spelling that most rows have."""
    return relabel(labels, usual_spellings(labels.value_counts().to_dict()).get)


def people_by_label(table: pd.DataFrame, *columns: str) -> Counter[str]:
    """How many people have each label, added over the columns."""
    people: Counter[str] = Counter()
    for column in columns:
        labels = pd.Categorical(table[column].array)
        sizes = np.bincount(labels.codes.astype(np.intp) + 1, table["n"].to_numpy())[1:]
        found = np.unique(labels.codes[labels.codes >= 0])
        people.update(
            dict(zip(labels.categories[found].tolist(), map(int, sizes[found]), strict=True))
        )
    return people


def merge_spellings(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The table with each label, across these columns, in its most common spelling."""
    usual = usual_spellings(people_by_label(table, *columns))
    return table.assign(**{column: relabel(table[column].array, usual.get) for column in columns})


def _combine(columns: Iterable[pd.Categorical]) -> tuple[NDArray[np.intp], int]:
    """A number for each row's cell, and how many there can be. Narrow types add fastest."""
    cell: Any = np.zeros((), np.int8)
    cells = 1
    for column in columns:
        size = len(column.categories) + 1
        cells *= size
        cell = np.multiply(cell, size, dtype=np.min_scalar_type(-cells - 1)) + column.codes
        cell += 1
        if cells > _DENSE_CELLS:
            cell, distinct = pd.factorize(cell)
            cells = len(distinct)
    return cell.astype(np.intp, copy=False), cells
