"""Scores, labels and groups as callers pass them, checked and turned into arrays."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from evenhand.errors import RefusedError, listing, refuse_rows
from evenhand.labels import label_key, label_text, usual_spellings
from evenhand.limits import MAX_INTERSECTION_GROUPS
from evenhand.statistics.pairs import Flags, Floats

Indices = NDArray[np.intp]

NO_GROUP = -1


@dataclass(frozen=True)
class Groups:
    """The groups' names in order, and each row's place among them, or `NO_GROUP`."""

    names: tuple[str, ...]
    codes: Indices

    def take(self, rows: Indices) -> "Groups":
        return Groups(self.names, self.codes[rows])

    def tabulate(self, *flags: Flags, weights: Floats | None = None) -> NDArray[Any]:
        """The rows, or their weight, by group (unknown first), then by each flag (false first)."""
        cells, shape = self.codes + 1, (len(self.names) + 1, *[2] * len(flags))
        for flag in flags:
            cells = 2 * cells + flag
        return np.bincount(cells, weights, math.prod(shape)).reshape(shape)

    def rows(self) -> list[Indices]:
        """The rows of each group."""
        # NumPy sorts 16-bit integers in linear time.
        order = np.argsort(self.codes.astype(np.int16), kind="stable")
        return np.split(order, self.tabulate().cumsum()[:-1])[1:]


def as_column(values: Any, name: str, length: int | None = None) -> Any:
    """A pandas or NumPy column of `length` values. A refusal calls the argument by `name`."""
    if not isinstance(values, pd.Series | pd.Categorical):
        values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if values.ndim != 1:
        raise RefusedError(f"`{name}` must be one list or column, with a value for each row.")
    if length is not None and len(values) != length:
        raise RefusedError(f"`{name}` has {len(values):,} values, but there are {length:,} scores.")
    return values


def as_scores(scores: ArrayLike) -> Floats:
    column = pd.to_numeric(as_column(scores, "scores"), errors="coerce")
    numbers: Floats = pd.Series(column).to_numpy(dtype=np.float64, na_value=np.nan)
    refuse_rows(
        ~np.isfinite(numbers),
        "The score is missing or not a finite number",
        "Score those rows, or leave them out.",
    )
    return numbers


def as_outcomes(y: ArrayLike, length: int) -> Flags:
    codes, labels = pd.factorize(as_column(y, "y", length))
    refuse_rows(codes < 0, "`y` is missing", "Leave those rows out.")
    keys = [label_key(label) for label in labels]
    if set(keys) not in ({"0", "1"}, {"no", "yes"}):
        raise RefusedError(
            "`y` must hold both outcomes, as 0 and 1, false and true, or no and yes. "
            "For other labels, pass `y == positive_label`."
        )
    return np.isin(keys, ["1", "yes"]).take(np.asarray(codes))


def as_groups(groups: ArrayLike, length: int) -> Groups:
    """Code the groups of `length` rows, with every spelling of a label under its usual one."""
    codes, values = pd.factorize(as_column(groups, "groups", length))
    if len(values) > MAX_INTERSECTION_GROUPS:
        raise RefusedError(
            f"There are {len(values):,} groups, and the limit is {MAX_INTERSECTION_GROUPS:,}. "
            "Check that the column holds groups and not ids."
        )
    spellings = [label_text(value) for value in values]
    people: Counter[str] = Counter()
    for spelling, rows in zip(spellings, np.bincount(codes + 1)[1:], strict=True):
        if spelling is not None:
            people[spelling] += int(rows)
    usual = usual_spellings(people)
    places = {name: place for place, name in enumerate(sorted(set(usual.values())))}
    recoded = [NO_GROUP if spelling is None else places[usual[spelling]] for spelling in spellings]
    return Groups(tuple(places), np.array([*recoded, NO_GROUP], dtype=np.intp)[codes])


def require_two_groups(groups: Groups) -> None:
    if len(groups.names) < 2:
        raise RefusedError(
            f"Mitigation compares two or more groups, but the rows hold {listing(groups.names)}. "
            "Check the column of groups."
        )
