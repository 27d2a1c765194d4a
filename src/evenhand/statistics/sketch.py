"""A distribution in bounded memory, and where to cut it at round numbers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.statistics.pairs import Floats

_MOST_COUNTED = 4_096  # Arrow sorts this many different codes by counting, which is quicker still.
_ROUNDING = 1e-6
_MOST_VALUES = 32_768
_QUANTILES = 4_096


@dataclass(frozen=True)
class Sample:
    """Values in ascending order, and their weights. Without weights, each counts once."""

    values: Floats
    weights: Floats | None = None

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> "Sample":
        if weights is None:
            return cls(np.sort(values))
        order = np.argsort(values)
        return cls(values[order], weights[order])

    @classmethod
    def pooled(cls, *samples: "Sample") -> "Sample":
        """The sketch of any number of samples together."""
        sketches = [sample.sketch() for sample in samples or [EMPTY]]
        if len(sketches) == 1:
            return sketches[0]
        values = np.concatenate([sketch.values for sketch in sketches])
        return cls.of(values, np.concatenate([sketch._weights for sketch in sketches])).sketch()

    @property
    def weight(self) -> float:
        return float(len(self.values) if self.weights is None else self.weights.sum())

    def sketch(self, most: int = _MOST_VALUES) -> "Sample":
        """The distinct values if there are at most `most`, or else evenly spaced quantiles.

        >>> Sample.of(np.array([2.0, 1, 2])).sketch()
        Sample(values=array([1., 2.]), weights=array([1., 2.]))
        """
        is_new = np.ones(len(self.values), dtype=bool)
        np.not_equal(self.values[1:], self.values[:-1], out=is_new[1:])
        if np.count_nonzero(is_new) <= most:
            starts = np.flatnonzero(is_new)
            return Sample(self.values[starts], self._weight_between(np.append(starts, len(is_new))))
        size = min(most, _QUANTILES)
        quantiles = self.quantiles((np.arange(size) + 0.5) / size)
        return Sample(quantiles, np.full(size, self.weight / size)).sketch(most)

    def quantiles(self, shares: Floats) -> Floats:
        """The least value that has more than each share of the weight at or below it."""
        if self.weights is None:
            places = (shares * len(self.values)).astype(np.intp)
        else:
            places = np.searchsorted(self.weights.cumsum(), shares * self.weight, side="right")
        return self.values[np.minimum(places, len(self.values) - 1)]

    def histogram(self, edges: Floats) -> Floats:
        """The weight below the first edge, from each edge up to the next, and from the last on."""
        return self._weight_between(
            np.concatenate([[0], np.searchsorted(self.values, edges), [len(self.values)]])
        )

    @property
    def _weights(self) -> Floats:
        return np.ones(len(self.values)) if self.weights is None else self.weights

    def _weight_between(self, bounds: NDArray[np.intp]) -> Floats:
        sums = np.diff(bounds).astype(float)
        if self.weights is not None:
            sums[sums > 0] = np.add.reduceat(self.weights, bounds[:-1][sums > 0])
        return sums


EMPTY = Sample(np.empty(0))


def order_by_code(codes: NDArray[np.integer[Any]], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows in the stable order of their codes, and where each from 0 to `size` starts."""
    narrow = codes.astype(np.min_scalar_type(-size - 1), copy=False)  # Then NumPy sorts by radix.
    if size <= _MOST_COUNTED:
        order = pc.array_sort_indices(narrow).to_numpy().view(np.int64)
    else:
        order = np.argsort(narrow, kind="stable")
    return order, np.searchsorted(narrow, np.arange(size + 1, dtype=narrow.dtype), sorter=order)


def rows_by_code(codes: NDArray[np.integer[Any]], size: int) -> Iterator[tuple[int, NDArray[Any]]]:
    """Each code from 0 up to `size` that occurs, and the rows that have it."""
    order, bounds = order_by_code(codes, size)
    for code in np.flatnonzero(np.diff(bounds)):
        yield int(code), order[bounds[code] : bounds[code + 1]]


def isolating_edges(points: Floats) -> Floats:
    """Edges that give each point a bin of its own, and each gap between two points another."""
    return np.union1d(points, np.nextafter(points, np.inf))


def round_thresholds(sample: Sample, bins: int) -> Floats:
    """Each value but the least if there are at most `bins`, or else quantiles made round.

    A value equal to a threshold belongs to the bin above it.

    >>> round_thresholds(Sample.of(np.arange(1000.0) + 0.37).sketch(), 5)
    array([200., 400., 600., 800.])
    """
    if len(sample.values) <= bins:
        return sample.values[1:]
    limits = sample.quantiles((np.arange(bins) + 0.5) / bins)
    cuts = [roundest(float(low), float(high)) for low, high in pairwise(limits) if low < high]
    return np.array(cuts, dtype=float)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`.

    >>> roundest(34, 35), roundest(41_870.5, 42_310.25)
    (35.0, 42000.0)
    """
    middle = low / 2 + high / 2
    coarsest = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    precisions = range(coarsest, coarsest + 18)
    rounded = (round(near, places) + 0.0 for places in precisions for near in (middle, high))
    return next((number for number in rounded if low < number <= high), high)


def pooled_starts(sizes: Floats, least: float) -> NDArray[np.intp]:
    """Where to begin runs of bins, so that each row of `sizes` has none or `least` in each run.

    >>> pooled_starts(np.array([[2.0, 3, 9, 0, 5, 1]]), 5)
    array([0, 2, 3])
    """
    so_far = sizes.cumsum(axis=1)
    starts, before = [0], np.zeros(len(sizes))
    for start in range(1, sizes.shape[1]):
        sides = np.stack([so_far[:, start - 1] - before, so_far[:, -1] - so_far[:, start - 1]])
        is_empty = sides < _ROUNDING
        if (is_empty | (sides > least - _ROUNDING)).all() and not is_empty.all(axis=1).any():
            starts.append(start)
            before = so_far[:, start - 1]
    return np.array(starts)
