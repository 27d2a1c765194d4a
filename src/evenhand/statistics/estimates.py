"""A metric's value in each group, and the contrast of two groups that a test rests on.

Counts are tested exactly. Anything else is tested by linearisation, with Student's allowance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from evenhand.statistics.exact import fisher_p_value
from evenhand.statistics.intervals import parity_interval, parity_score, rate_interval
from evenhand.statistics.pairs import Codes, Flags, Floats, Interval, Pairs, divide

_BATCH = 1_000  # Tables solved at once: bounds memory, and stays in the processor's cache.
_GROWTH_STEP = 1.2


class RateContrast(Pairs):
    """Two rates, by Fisher's test and the Miettinen-Nurminen score interval."""

    def score(self, parity: Floats | float) -> Floats:
        """The z against a true ratio of `parity`; positive when the data show more."""
        return parity_score(self, parity)

    def interval(self, conf_level: float) -> Interval:
        return Interval(*self.solved(lambda some: parity_interval(some, conf_level)))

    def p_value(self) -> Floats:
        return np.asarray(self.solved(lambda some: [fisher_p_value(some)])[0])

    def solved(self, solve: Callable[[Pairs], Sequence[Floats]]) -> Floats:
        """What `solve` gives for each pair. It is asked once for each distinct table."""
        tables, same = self.distinct()
        starts = range(0, max(len(tables), 1), _BATCH)
        return np.hstack([np.stack(solve(tables[at : at + _BATCH])) for at in starts])[:, same]

    def growth(self, z_ratio: Floats) -> Floats:
        """By what factor the rows must grow for a score to grow by `z_ratio`."""
        total = self.n + self.n0
        return np.asarray((z_ratio**2 * (total - 1) + 1) / total)

    def until_significant(self, growth: Floats, alpha: float) -> Floats:
        """Raise each growth until Fisher's test agrees, which in tiny groups it does last."""
        growth, short = np.maximum(growth, 1), np.arange(len(self))
        while len(short):
            some, times = self[short], growth[short]
            grown = RateContrast(*np.round(times * [some.x, some.n, some.x0, some.n0]))
            short = short[(grown.p_value() >= alpha) | (times == 1)]
            growth[short] *= _GROWTH_STEP
        return growth


@dataclass(frozen=True)
class MeanContrast:
    """Two linearised estimates, by Welch's test and Fieller's interval for their ratio."""

    value: Floats
    other: Floats
    variance: Floats
    other_variance: Floats
    df: Floats

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(each[which] for each in vars(self).values()))

    def __len__(self) -> int:
        return len(self.value)

    @property
    def comparable(self) -> Flags:
        return np.asarray(np.isfinite(self.variance + self.other_variance) & (self.other > 0))

    @property
    def parity(self) -> Floats:
        return divide(self.value, self.other)

    def score(self, parity: Floats | float) -> Floats:
        variance = self.variance + parity**2 * self.other_variance
        t = np.nan_to_num(divide(self.value - parity * self.other, np.sqrt(variance)))
        z = -ndtri(stdtr(self.df, -np.abs(t)))
        return np.asarray(np.copysign(np.minimum(z, np.abs(t)), t))

    def interval(self, conf_level: float) -> Interval:
        """Unbounded where the other value may be 0."""
        t2 = stdtrit(self.df, (1 + conf_level) / 2) ** 2
        a, b = self.other**2 - t2 * self.other_variance, self.value * self.other
        reach = np.sqrt(np.maximum(b**2 - a * (self.value**2 - t2 * self.variance), 0))
        lb, ub = divide(b - reach, a), divide(b + reach, a)
        return Interval(np.where(a > 0, lb, -np.inf), np.where(a > 0, ub, np.inf))

    def p_value(self) -> Floats:
        return np.asarray(2 * ndtr(-np.abs(self.score(1))))

    def growth(self, z_ratio: Floats) -> Floats:
        return z_ratio**2

    def until_significant(self, growth: Floats, alpha: float) -> Floats:
        return np.fmax(growth, divide(ndtri(alpha / 2), self.score(1)) ** 2)


@dataclass(frozen=True)
class LogContrast:
    """A ratio from a model, with the standard error of its logarithm and a test of its own."""

    parity: Floats
    log_se: Floats
    p: Floats

    def __getitem__(self, which: Any) -> Self:
        return type(self)(self.parity[which], self.log_se[which], self.p[which])

    @property
    def comparable(self) -> Flags:
        return np.asarray(~np.isnan(self.parity))

    def score(self, parity: Floats | float) -> Floats:
        with np.errstate(divide="ignore"):
            return np.nan_to_num(divide(np.log(self.parity / parity), self.log_se))

    def interval(self, conf_level: float) -> Interval:
        """That of a ratio of 0 or infinity says nothing more."""
        with np.errstate(over="ignore", invalid="ignore"):
            factor = np.exp(ndtri((1 + conf_level) / 2) * self.log_se)
            lb, ub = self.parity / factor, self.parity * factor
        return Interval(np.where(np.isnan(lb), 0, lb), np.where(np.isnan(ub), np.inf, ub))

    def p_value(self) -> Floats:
        return self.p


Contrast: TypeAlias = RateContrast | MeanContrast


@dataclass(frozen=True)
class Estimate(ABC):
    """A metric in some groups: each field has a value for each."""

    value: Floats
    se: Floats

    @classmethod
    def joined(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Estimates of one kind, end to end."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return type(parts[0])(*map(np.concatenate, fields))

    @abstractmethod
    def interval(self, conf_level: float) -> Interval: ...

    @abstractmethod
    def against(self, own: Codes, other: Codes) -> Contrast:
        """The groups at the places `own`, each against the one at its place in `other`."""


@dataclass(frozen=True)
class Rates(Estimate):
    """As `x` in `n`, the simple random sample that knows the rate as well; 0 in 0 for none."""

    x: Floats
    n: Floats

    def interval(self, conf_level: float) -> Interval:
        return rate_interval(self.x, self.n, conf_level)

    def against(self, own: Codes, other: Codes) -> RateContrast:
        return RateContrast(self.x[own], self.n[own], self.x[other], self.n[other])


@dataclass(frozen=True)
class Means(Estimate):
    """Ratios of weighted totals, whose `se` has `df` degrees of freedom."""

    df: Floats

    def interval(self, conf_level: float) -> Interval:
        reach = stdtrit(self.df, (1 + conf_level) / 2) * self.se
        return Interval(self.value - reach, self.value + reach)

    def against(self, own: Codes, other: Codes) -> MeanContrast:
        variances, df = self.se[[own, other]] ** 2, self.df[[own, other]]
        welch = divide(variances.sum(axis=0) ** 2, divide(variances**2, df).sum(axis=0))
        df = np.fmax(welch, df.min(axis=0))
        return MeanContrast(self.value[own], self.value[other], variances[0], variances[1], df)
