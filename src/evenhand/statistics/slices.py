"""Every conjunction of a few conditions `column = value`, and the rows in each."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod
from typing import TypeAlias

import numpy as np

from evenhand.statistics.pairs import Codes, Flags, Floats

Conditions: TypeAlias = tuple[tuple[int, int], ...]
"""Pairs of a column and its value."""

_ROWS_A_CELL = 4


def count_slices(sizes: Sequence[int], depth: int) -> int:
    """How many slices columns with so many values have, without listing them.

    >>> count_slices([5] * 10, 3)
    16175
    """
    by_depth = [1] + [0] * depth
    for size in sizes:
        by_depth = [1, *(a + size * b for a, b in zip(by_depth[1:], by_depth, strict=False))]
    return sum(by_depth[1:])


class Slices:
    """The slices in a fixed order, shallow ones first.

    A column with `size` values has the codes 1 to `size`, and 0 for a row that has none of them.
    """

    def __init__(self, sizes: Sequence[int], depth: int) -> None:
        self.sizes, self.depth = sizes, depth
        self.columns = [column for column, size in enumerate(sizes) if size]
        self.combinations = list(_subsets(self.columns, depth))
        lengths = (prod(sizes[column] for column in chosen) for chosen in self.combinations)
        self.starts = np.cumsum([0, *lengths])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, index: int) -> Conditions:
        place = int(np.searchsorted(self.starts, index, side="right")) - 1
        chosen = self.combinations[place]
        shape = [self.sizes[column] for column in chosen]
        values = np.unravel_index(index - self.starts[place], shape)
        return tuple((column, int(value) + 1) for column, value in zip(chosen, values, strict=True))

    def count(
        self, columns: Sequence[Codes], cell: Codes, cells: int, weights: Floats | None
    ) -> Floats:
        """The weight in each cell of each slice: cells by slices.

        Columns are counted in packs, so that one pass over the rows serves many combinations.
        """
        packs = self._packs(len(cell) / cells / _ROWS_A_CELL)
        shapes = [[self.sizes[column] + 1 for column in pack] for pack in packs]
        packed = [
            _combined([columns[column] for column in pack], shape)
            for pack, shape in zip(packs, shapes, strict=True)
        ]
        found: dict[tuple[int, ...], Floats] = {}
        for chosen in combinations(range(len(packs)), min(self.depth, len(packs))):
            widths = [*(prod(shapes[pack]) for pack in chosen), cells]
            places = _combined([*(packed[pack] for pack in chosen), cell], widths)
            cube = np.bincount(places, weights, prod(widths)).astype(float)
            axes = [column for pack in chosen for column in packs[pack]]
            cube = cube.reshape(*(self.sizes[column] + 1 for column in axes), cells)
            for kept in _subsets(axes, self.depth):
                if kept not in found:
                    found[kept] = _margin(cube, [column in kept for column in axes])
        margins = [np.empty((0, cells)), *(found[chosen] for chosen in self.combinations)]
        return np.ascontiguousarray(np.concatenate(margins).T)

    def _packs(self, most_cells: float) -> list[list[int]]:
        widest = most_cells ** (1 / self.depth)
        packs: list[list[int]] = []
        for column in self.columns:
            if packs and prod(self.sizes[other] + 1 for other in (*packs[-1], column)) <= widest:
                packs[-1].append(column)
            else:
                packs.append([column])
        return packs


def meets(conditions: Conditions, columns: Sequence[Codes]) -> Flags:
    return np.asarray(np.all([columns[column] == value for column, value in conditions], axis=0))


def _subsets(columns: Sequence[int], depth: int) -> Iterator[tuple[int, ...]]:
    for size in range(1, depth + 1):
        yield from combinations(columns, size)


def _combined(codes: Sequence[Codes], sizes: Sequence[int]) -> Codes:
    kind = np.min_scalar_type(prod(sizes))
    combined = codes[0].astype(kind)
    for more, size in zip(codes[1:], sizes[1:], strict=True):
        combined *= kind.type(size)
        combined += more.astype(kind, copy=False)
    return combined


def _margin(cube: Floats, kept: Sequence[bool]) -> Floats:
    """The sums over the other axes, for the rows that have a value on each kept one."""
    axis = 0
    for is_kept in kept:  # Outer axes first, which is by far the quickest order.
        cube = cube if is_kept else cube.sum(axis=axis)
        axis += is_kept
    return cube[(slice(1, None),) * axis].reshape(-1, cube.shape[-1])
