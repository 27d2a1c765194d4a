"""What weights and repeated units leave of a sample's size.

A unit is a cluster, a person or a row. It has a weighted total of each measure, and every variance
is a quadratic form in the products of those. With design strata, the totals are first centred in
their stratum, as in R's survey with `nest = TRUE` and `survey.lonely.psu = "adjust"`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from evenhand.statistics.pairs import Codes, Floats, divide


@dataclass(frozen=True)
class Moments:
    """Groups lie along the first axes, and measures along the last."""

    totals: Floats
    products: Floats
    """Of each two measures' totals in a unit, summed over the units."""
    covariance: Floats
    """Of the `totals`, under the design."""
    design_df: Floats
    """The degrees of freedom that design strata leave; without them, infinite."""

    @classmethod
    def unstratified(cls, totals: Floats, products: Floats, units: float) -> "Moments":
        """`units` is their number in the whole sample."""
        covariance = products * (units / max(units - 1, 1) if units < np.inf else 1)
        return cls(totals, products, covariance, np.full(totals.shape[:-1], np.inf))

    @classmethod
    def of_counts(cls, counts: Floats, units: float) -> "Moments":
        """Those of a simple random sample."""
        return cls.unstratified(counts, counts[..., None] * np.eye(counts.shape[-1]), units)

    def regrouped(self, change: Callable[..., Floats], *others: "Moments") -> "Moments":
        """With one change to the first axes of each field. It is given the `others`' too."""
        return Moments(*map(change, *(vars(each).values() for each in (self, *others))))

    def __getitem__(self, which: Any) -> "Moments":
        return self.regrouped(lambda field: field[which])

    def variance(self, values: Floats) -> Floats:
        """Of a weighted total of the measures' values, whose expectation is 0."""
        return _quadratic_form(self.covariance, values)

    def mean(self, values: Floats, among: Floats) -> tuple[Floats, Floats]:
        """The weighted mean over the cells that `among` marks, and its linearised variance."""
        weight = self.totals @ among
        mean = divide(self.totals @ values, weight)
        return mean, divide(self.variance(values - mean[..., None] * among), weight**2)

    def kish_size(self, among: Floats) -> Floats:
        """How many units of equal weight would do as well."""
        return divide((self.totals @ among) ** 2, _quadratic_form(self.products, among))

    def df(self, among: Floats) -> Floats:
        """From Kish's size, since a few heavy units tell little of a variance."""
        return np.asarray(np.minimum(self.kish_size(among) - 1, self.design_df))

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
        simple, actual = np.maximum(rows - 1, 1), np.maximum(self.df(among), 1)
        return np.asarray((stdtrit(simple, 0.975) / stdtrit(actual, 0.975)) ** 2)


def _quadratic_form(matrix: Floats, values: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...ij,...j", values, matrix, values)).clip(0)


def small_sample_correction(units: Floats, conf_level: float) -> Floats:
    """By what factor a variance from few units must grow for a normal interval to match t's."""
    share = (1 + conf_level) / 2
    return np.asarray((stdtrit(np.maximum(units - 1, 1), share) / ndtri(share)) ** 2)


@dataclass(frozen=True)
class Units:
    """A row stands for `count` rows, each of `weight`. Persons and units are numbered from 0."""

    rows: int
    count: NDArray[Any] | None = None
    weight: Floats | None = None
    person: Codes | None = None
    unit: Codes | None = None
    design_stratum: Codes | None = None
    units_in_stratum: Floats | None = None
    """For each row. Taking some rows leaves it as it is, since the other units were sampled too."""

    @property
    def is_simple(self) -> bool:
        """Whether the textbook's variances hold: no weights, and independent rows."""
        return self.weight is None and self.unit is None and self.design_stratum is None

    @cached_property
    def weights(self) -> Floats | None:
        """How much each row counts in a rate; None for one each."""
        if self.count is None:
            return self.weight
        return np.asarray(self.count * (1.0 if self.weight is None else self.weight))

    @cached_property
    def shares_of_people(self) -> Floats | None:
        """Each row as a share of its person. Summed over any rows, never more than their people."""
        if self.person is None:
            return None if self.count is None else self.count.astype(float)
        return np.asarray(1 / np.bincount(self.person)[self.person])

    def take(self, rows: Codes | slice) -> "Units":
        parts: list[Any] = [self.count, self.weight, self.person, self.unit]
        parts += [self.design_stratum, self.units_in_stratum]
        size = len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        return Units(size, *(None if part is None else part[rows] for part in parts))

    def stratified(self, design_stratum: Codes) -> "Units":
        """The same rows, whose units were sampled apart in each of these strata."""
        share = self.count if self.unit is None else 1 / np.bincount(self.unit)[self.unit]
        units = np.bincount(design_stratum, share).round().astype(float)[design_stratum]
        return replace(self, design_stratum=design_stratum, units_in_stratum=units)

    @cached_property
    def centring(self) -> tuple["Units", "Units"]:
        """Two designs whose squares differ by the variance within design strata.

        A stratum of n units adds n / (n - 1) times their squares, less the square of its own total
        over n - 1. A lone unit adds its square, which centres it at the grand mean.
        """
        n, weight = np.asarray(self.units_in_stratum), 1 if self.weight is None else self.weight
        weight = weight / np.sqrt(np.maximum(n - 1, 1))
        strata = replace(self, weight=np.where(n > 1, weight, 0), unit=self.design_stratum)
        return replace(self, weight=weight * np.sqrt(n)), strata

    def size(self) -> float:
        """The rows, with `count` multiplied out."""
        return float(self.rows if self.count is None else self.count.sum())

    def people(self) -> float:
        if self.person is None:
            return self.size()
        return float(np.count_nonzero(np.bincount(_dense(self.person))))

    def effective(self) -> float:
        """Kish's number of equal units that these are worth."""
        ones = np.ones(self.rows)
        return float(divide(self.weighted(ones).sum() ** 2, self.squares(ones)))

    def squares(self, values: NDArray[Any]) -> float:
        """The sum over units of the square of each one's weighted total of the values."""
        if self.unit is not None:
            totals = np.bincount(self._dense_unit, self.weighted(values))
            return float(totals @ totals)
        weighted = self.weighted(values)
        return float(weighted @ (values * (1.0 if self.weight is None else self.weight)))

    def variance(self, values: NDArray[Any]) -> float:
        """Of a weighted total of the values, whose expectation is 0."""
        if self.design_stratum is None:
            return self.squares(values)
        units, strata = self.centring
        return max(units.squares(values) - strata.squares(values), 0)

    def covariance(self, values: Floats) -> Floats:
        """The same for several values of each row, which lie along the first axis."""
        if self.design_stratum is None:
            return self._products(values)
        units, strata = self.centring
        return units._products(values) - strata._products(values)

    def _products(self, values: Floats) -> Floats:
        if self.unit is not None:
            values = np.array([np.bincount(self._dense_unit, self.weighted(v)) for v in values])
        elif self.weights is not None:
            values = values * np.sqrt(self.weights * (1 if self.weight is None else self.weight))
        return np.asarray(values @ values.T)

    def weighted(self, values: NDArray[Any]) -> Floats:
        return np.asarray(values * (1.0 if self.weights is None else self.weights))

    @cached_property
    def _dense_unit(self) -> Codes:
        return _dense(np.asarray(self.unit))


def _dense(codes: Codes) -> Codes:
    """A few rows of a large batch must not pay for all of its units."""
    is_sparse = codes.max(initial=0) > 16 * len(codes)
    return np.unique(codes, return_inverse=True)[1] if is_sparse else codes
