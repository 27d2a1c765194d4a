"""Counting the people who share each combination of labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.labels import usual_spellings

# Up to this many combinations, counting by position beats hashing.
_DENSE_CELLS = 1 << 20
_HEAD = 10_000


def count_combinations(
    columns: Mapping[str, pd.Categorical], people: NDArray[np.int64] | None = None
) -> pd.DataFrame:
    """One row for each combination that occurs, missing values included, and its people as `n`."""
    cell, cells = _combine(columns.values())
    n = np.bincount(cell, weights=people, minlength=cells).astype(np.int64)
    occurring = np.flatnonzero(n)
    example_row = np.full(cells, -1)
    for looked_at in (cell[:_HEAD], cell):  # The first rows mostly have every combination.
        example_row[looked_at] = np.arange(len(looked_at))
        if ((rows := example_row[occurring]) >= 0).all():
            break
    return pd.DataFrame({**{name: c[rows] for name, c in columns.items()}, "n": n[occurring]})


def add_up(tallies: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The sum of tallies with the same columns."""
    stacked = stack(tallies)
    people = stacked.pop("n").to_numpy()
    return count_combinations({name: column.array for name, column in stacked.items()}, people)


def stack(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The frames one below the other, every column but `n` categorical."""
    stacked = pd.concat(frames, ignore_index=True)
    return stacked.astype(dict.fromkeys(stacked.columns.drop("n"), "category"))


def relabel(labels: pd.Categorical, rename: Callable[[Any], str | None]) -> pd.Categorical:
    """Rename each category. Those given one name merge, and None makes a value missing."""
    names = [rename(label) for label in labels.categories]
    if names == list(labels.categories):
        return labels
    codes, categories = pd.factorize(pd.array(names, dtype="str"))
    return pd.Categorical.from_codes(np.append(codes, -1)[labels.codes], categories, validate=False)


def people_by_label(table: pd.DataFrame, *columns: str) -> Counter[str]:
    """How many people have each label, added over the columns."""
    people: Counter[str] = Counter()
    for column in columns:
        people.update(table.groupby(column, observed=True)["n"].sum().to_dict())
    return people


def merge_spellings(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The table with each label, across these columns, in its most common spelling."""
    usual = usual_spellings(people_by_label(table, *columns))
    return table.assign(**{column: relabel(table[column].array, usual.get) for column in columns})


def _combine(columns: Iterable[pd.Categorical]) -> tuple[NDArray[np.intp], int]:
    """A number for each row's combination, and how many numbers there can be."""
    cell: Any = None
    cells = 1
    for column in columns:
        size = len(column.categories) + 1
        if cell is None:
            cell = column.codes.astype(np.intp)
        else:
            cell *= size
            cell += column.codes
        cell += 1
        cells *= size
        if cells > _DENSE_CELLS:
            cell, distinct = pd.factorize(cell)
            cells = len(distinct)
    return cell, cells
