"""What weights and repeated units leave of a sample's size.

A unit is a cluster, a person or a row. Its rows fall into cells, and `products` sums, over the
units, the product of its weight in each two of them. Every variance is a quadratic form in it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from evenhand.statistics.pairs import Floats, divide


@dataclass(frozen=True)
class Moments:
    """Cells lie along the last axes, and groups along any before them."""

    totals: Floats
    products: Floats
    units: float
    """In the whole sample."""

    @classmethod
    def of_counts(cls, counts: Floats, units: float) -> "Moments":
        """Those of a simple random sample."""
        return cls(counts, counts[..., None] * np.eye(counts.shape[-1]), units)

    def __getitem__(self, which: Any) -> "Moments":
        return Moments(self.totals[which], self.products[which], self.units)

    def variance(self, values: Floats) -> Floats:
        """Of a weighted total of the cells' values, whose expectation is 0."""
        return np.asarray(self._squares(values) * self.units / max(self.units - 1, 1))

    def mean(self, values: Floats, among: Floats) -> tuple[Floats, Floats]:
        """The weighted mean over the cells that `among` marks, and its linearised variance."""
        weight = self.totals @ among
        mean = divide(self.totals @ values, weight)
        return mean, divide(self.variance(values - mean[..., None] * among), weight**2)

    def kish_size(self, among: Floats) -> Floats:
        """How many units of equal weight would do as well."""
        return divide((self.totals @ among) ** 2, self._squares(among))

    def effective_size(self, values: Floats, among: Floats, rows: Floats) -> Floats:
        """The simple random sample that would know the mean as well, of `rows` at most.

        It is shrunk where the variance rests on few units, after Korn and Graubard (1998).
        """
        mean, variance = self.mean(values, among)
        spread = divide(self.totals @ values**2, self.totals @ among) - mean**2
        kish = self.kish_size(among)
        size = divide(spread, variance) * self.shrinkage(among, rows)
        size = np.where((spread > 1e-12) & (kish > 1 + 1e-9), size, kish)
        return np.where(rows > 0, np.clip(size, 1, np.maximum(rows, 1)), 0)

    def shrinkage(self, among: Floats, rows: Floats) -> Floats:
        """The degrees of freedom are Kish's, since a few heavy units tell little of a variance."""
        simple, actual = (np.maximum(size - 1, 1) for size in (rows, self.kish_size(among)))
        return np.asarray((stdtrit(simple, 0.975) / stdtrit(actual, 0.975)) ** 2)

    def _squares(self, values: Floats) -> Floats:
        return np.asarray(np.einsum("...i,...ij,...j", values, self.products, values)).clip(0)
