"""Whom to pool or leave out, so that no sum or difference of figures rests on a few people.

A figure is a sum over one of the shown sets: everyone, a group, or either within a stratum. If a
linear combination of such sums rests on m people, one of them has a leverage of at least 1 / m in
the regression on those sets. So labels are blanked until nobody has that much. Outcomes play no
part in the choice, which therefore says nothing of them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy.attributes import Attribute
from evenhand.statistics.pairs import Flags, Floats

Codes = NDArray[np.intp]

_UNKNOWN = 0
_ROUNDING = 1e-6
_WIDEST_BLOCK = 1_000
_LARGE_CELL_WEIGHT = 20


def reduce(
    people: pd.DataFrame, attributes: Sequence[Attribute], strata: Sequence[str], mask_below: int
) -> pd.DataFrame | None:
    """`people` with the labels blanked that must not be told apart, and a column `left_out`.

    `people` has a row for each combination of the attributes' columns and the strata, and `n`.
    Someone who is in several rows is shared out between them. None if nobody needs hiding.
    """
    n = people["n"].to_numpy(dtype=float)
    too_few = mask_below - 1 + _ROUNDING
    if mask_below <= 1 or (n > too_few).all():
        return None
    columns = list(dict.fromkeys([*(c for each in attributes for c in each.columns), *strata]))
    # Sorted, so that the order of the rows cannot change the choice.
    labels = np.stack([pd.factorize(people[name], sort=True)[0] + 1 for name in columns])
    groupings = [tuple(map(columns.index, each.columns)) for each in attributes]
    within = [columns.index(name) for name in strata]

    kept, left_out = labels.copy(), n == 0
    # The margins are settled first, so that a stratum's needs cost them as little as possible.
    for shown in [_Shown(groupings, []), *([_Shown(groupings, within)] if within else [])]:
        while (rows := np.flatnonzero(~left_out)).size:
            cell_of_row = _combined(kept[column, rows] for column in shown.columns)
            cells = _Cells.of(kept[:, rows], n[rows], cell_of_row, too_few)
            blank, drop = _next_step(cells, shown)
            if not (blank.any() or drop.any()):
                break
            kept[:, rows] *= ~blank[:, cell_of_row]
            left_out[rows] = drop[cell_of_row]
    if not left_out.any() and (kept == labels).all():
        return None
    blanked = {
        name: people[name].mask((codes == _UNKNOWN) | left_out)
        for name, codes in zip(columns, kept, strict=True)
    }
    return people.assign(**blanked, left_out=left_out)


def exposes_anyone(sets: Sequence[Codes], n: Floats, mask_below: int) -> bool:
    """Whether some sum or difference over these sets may rest on under `mask_below` people.

    Each of `sets` divides the rows by its codes, and `n` is each row's people.
    """
    labels = np.stack(sets) + 1
    cells = _Cells.of(labels, n, _combined(labels), mask_below - 1 + _ROUNDING)
    return bool(_exposed(cells, _Shown([(at,) for at in range(len(sets))], [])).any())


@dataclass(frozen=True)
class _Shown:
    """The sets that figures add up over: each attribute's columns, and the strata's, by place."""

    groupings: Sequence[tuple[int, ...]]
    strata: Sequence[int]

    @property
    def protected(self) -> list[int]:
        return sorted({column for grouping in self.groupings for column in grouping})

    @property
    def columns(self) -> list[int]:
        return [*self.protected, *self.strata]


@dataclass(frozen=True)
class _Cells:
    """The people who share every label. `labels` has a row of codes for each column."""

    labels: Codes
    n: Floats
    too_few: float

    @classmethod
    def of(cls, labels: Codes, n: Floats, cell_of_row: Codes, too_few: float) -> "_Cells":
        a_row = np.empty(cell_of_row.max() + 1, dtype=np.intp)
        a_row[cell_of_row] = np.arange(len(n))
        return cls(labels[:, a_row], np.bincount(cell_of_row, n).astype(float), too_few)

    def is_known(self, columns: Sequence[int]) -> Flags:
        return np.asarray((self.labels[list(columns)] != _UNKNOWN).all(axis=0))

    def groups(self, columns: Sequence[int]) -> Codes:
        """Each cell's group. Those with any part unknown are one group: the total less the rest."""
        return _combined(self.labels[list(columns)] * self.is_known(columns))

    def is_small(self, sets: Codes, among: Flags | bool = True) -> Flags:
        return np.asarray(np.bincount(sets, self.n * among)[sets] <= self.too_few)


def _next_step(cells: _Cells, shown: _Shown) -> tuple[Flags, Flags]:
    """The labels to blank and the cells to leave out. The cheap tests come first."""
    nobody = np.zeros(len(cells.n), dtype=bool)
    for find in (_in_small_groups, _in_small_strata):
        if (blank := find(cells, shown)).any():
            return blank, nobody
    exposed = _exposed(cells, shown)
    blank = np.zeros(cells.labels.shape, dtype=bool)
    for columns in filter(None, (shown.strata, shown.protected)):
        labels = cells.labels[list(columns)]
        sizes = np.stack([np.bincount(codes, cells.n)[codes] for codes in labels])
        rarest = np.where(labels == _UNKNOWN, np.inf, sizes).argmin(axis=0)
        chosen = np.flatnonzero(exposed & (labels != _UNKNOWN).any(axis=0))
        blank[np.array(columns)[rarest[chosen]], chosen] = True
        exposed[chosen] = False
    return blank, exposed


def _in_small_groups(cells: _Cells, shown: _Shown) -> Flags:
    """A small group loses its label.

    In an intersection the part with the fewest labels goes, if that makes a pool that can be
    shown: four women and four men of one race still count by race. Otherwise the finest part goes.
    """
    blank = np.zeros(cells.labels.shape, dtype=bool)
    for grouping in sorted(shown.groupings, key=len):
        small = cells.is_known(grouping) & cells.is_small(cells.groups(grouping))
        if not small.any():
            continue
        *coarser, finest = sorted(grouping, key=lambda column: cells.labels[column].max())
        for column in coarser:
            pools = cells.groups([other for other in grouping if other != column])
            blank[column] = small & ~cells.is_small(pools, among=small | ~cells.is_known([column]))
            small &= ~blank[column]
        blank[finest] = small
        break
    return blank


def _in_small_strata(cells: _Cells, shown: _Shown) -> Flags:
    """People who are few in their stratum lose the stratum, and so still count in the margins."""
    blank = np.zeros(cells.labels.shape, dtype=bool)
    for column in shown.strata:
        for grouping in shown.groupings:
            blank[column] |= cells.is_small(
                _combined([cells.labels[column], cells.groups(grouping)])
            )
        blank[column] &= cells.is_known([column])
    return blank


def _exposed(cells: _Cells, shown: _Shown) -> Flags:
    """The cells whose people have too much leverage."""
    small = cells.n <= cells.too_few
    if not small.any():
        return small
    factors = [cells.groups(grouping) for grouping in shown.groupings]
    if shown.strata:
        factors = [_combined([cells.labels[s], codes]) for s in shown.strata for codes in factors]
    if any(codes.max() + 1 == len(codes) for codes in factors):
        return small
    from evenhand.statistics.leverage import leverage

    # A combination that rests on few people is 0 on every large cell, so any weight is valid
    # there. A high one makes the test sharper, and a fixed one keeps the arithmetic accurate.
    weights = np.where(small, cells.n, _LARGE_CELL_WEIGHT * cells.too_few)
    finest_last = sorted(shown.columns, key=lambda column: len(np.unique(cells.labels[column])))
    while (found := leverage(factors, weights, small, _WIDEST_BLOCK)) is None:
        # Splitting every set by one more column gives narrow blocks, and only raises leverage.
        split = cells.labels[finest_last.pop()]
        factors = [_combined([split, codes]) for codes in factors]
    return np.asarray(found * cells.too_few >= 1)


def _combined(columns: Iterable[Codes]) -> Codes:
    """Number the combinations of some codes from 0, with no gap."""
    first, *others = columns
    for codes in others:
        if first.max() > np.iinfo(np.int32).max:
            first = pd.factorize(first)[0]
        first = first * (codes.max() + 1) + codes
    return np.asarray(pd.factorize(first)[0])
