"""The independent units of a batch of rows, over which a sampling variance adds up."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from evenhand.statistics.pairs import Codes, Floats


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

    @property
    def is_simple(self) -> bool:
        """Whether the textbook's variances hold: no weights, and independent rows."""
        return self.weight is None and self.unit is None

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

    def take(self, rows: Codes) -> "Units":
        parts: list[Any] = [self.count, self.weight, self.person, self.unit]
        return Units(len(rows), *(None if part is None else part[rows] for part in parts))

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
        return float(self.weighted(ones).sum() ** 2 / self.squares(ones))

    def squares(self, values: NDArray[Any]) -> float:
        """The sum over units of the square of each one's weighted total of the values."""
        if self.unit is not None:
            totals = np.bincount(self._dense_unit, self.weighted(values))
            return float(totals @ totals)
        weighted = self.weighted(values)
        return float(weighted @ (values * (1.0 if self.weight is None else self.weight)))

    def weighted(self, values: NDArray[Any]) -> Floats:
        return np.asarray(values * (1.0 if self.weights is None else self.weights))

    @cached_property
    def _dense_unit(self) -> Codes:
        return _dense(np.asarray(self.unit))


def _dense(codes: Codes) -> Codes:
    """A few rows of a large batch must not pay for all of its units."""
    is_sparse = codes.max(initial=0) > 16 * len(codes)
    return np.unique(codes, return_inverse=True)[1] if is_sparse else codes
