"""A metric's value in each group, and the contrast of two groups that a test rests on.

Counts are tested exactly. Anything else is tested by linearisation, with Student's allowance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from evenhand.statistics.exact import fisher_p_value
from evenhand.statistics.intervals import parity_interval, parity_score, rate_interval
from evenhand.statistics.pairs import Codes, Flags, Floats, Interval, Pairs, divide

_BATCH = 1_000  # Tables solved at once: bounds memory, and stays in the processor's cache.
_CLEARLY = 2  # Standard errors.
_MOST_T = 1e100
_GROWTH_STEP = 1.2


class RateContrast(Pairs):
    """Two rates, by Fisher's test and the Miettinen-Nurminen score interval."""

    @property
    def effect(self) -> Floats:
        """What is held to the band."""
        return self.parity

    @property
    def z(self) -> Floats:
        """Against no disparity."""
        return self.score(1)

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
    covariance: Floats
    df: Floats
    by_difference: Flags

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(each[which] for each in vars(self).values()))

    def __len__(self) -> int:
        return len(self.value)

    @property
    def has_ratio(self) -> Flags:
        """Whether the other value is clearly above 0."""
        return np.asarray(self.other > _CLEARLY * np.sqrt(self.other_variance))

    @property
    def comparable(self) -> Flags:
        return np.asarray(np.isfinite(self._se(1)) & (self.has_ratio | self.by_difference))

    @property
    def parity(self) -> Floats:
        return np.where(self.has_ratio, divide(self.value, self.other), np.nan)

    @property
    def effect(self) -> Floats:
        return np.where(self.by_difference, self.value - self.other, self.parity)

    @property
    def z(self) -> Floats:
        return self.score(np.where(self.by_difference, 0.0, 1.0))

    def score(self, effect: Floats | float) -> Floats:
        ratio, difference = np.where(self.by_difference, 1, effect), self.by_difference * effect
        excess = self.value - ratio * self.other - difference
        t = np.clip(np.nan_to_num(divide(excess, self._se(ratio))), -_MOST_T, _MOST_T)
        z = -ndtri(stdtr(self.df, -np.abs(t)))
        return np.asarray(np.copysign(np.minimum(z, np.abs(t)), t))

    def interval(self, conf_level: float) -> Interval:
        """Unbounded where the other value may be 0."""
        t2 = stdtrit(self.df, (1 + conf_level) / 2) ** 2
        a = self.other**2 - t2 * self.other_variance
        b = self.value * self.other - t2 * self.covariance
        reach = np.sqrt(np.maximum(b**2 - a * (self.value**2 - t2 * self.variance), 0))
        bounds = np.where(a > 0, divide([b - reach, b + reach], a), [[-np.inf], [np.inf]])
        return Interval(*np.where(self.has_ratio, bounds, np.nan))

    def difference_interval(self, conf_level: float) -> Interval:
        reach = stdtrit(self.df, (1 + conf_level) / 2) * self._se(1)
        return Interval(self.value - self.other - reach, self.value - self.other + reach)

    def p_value(self) -> Floats:
        return np.asarray(2 * ndtr(-np.abs(self.z)))

    def _se(self, ratio: Floats | float) -> Floats:
        """Of the value less `ratio` times the other."""
        variance = self.variance + ratio**2 * self.other_variance - 2 * ratio * self.covariance
        return np.asarray(np.sqrt(np.maximum(variance, 0)))

    def growth(self, z_ratio: Floats) -> Floats:
        return z_ratio**2

    def until_significant(self, growth: Floats, alpha: float) -> Floats:
        return np.fmax(growth, divide(ndtri(alpha / 2), self.z) ** 2)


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

    @property
    def effect(self) -> Floats:
        return self.parity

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
    def joined(cls, parts: Sequence[Any]) -> Self:
        """Estimates of one kind, end to end."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    @abstractmethod
    def interval(self, conf_level: float) -> Interval: ...

    @abstractmethod
    def against(self, own: Codes, other: Codes) -> Contrast:
        """The groups at the places `own`, each against the one at its place in `other`."""

    @abstractmethod
    def without(self, groups: Flags) -> "Estimate":
        """The same, but undefined for these."""

    def gaps(self, own: Codes, other: Codes, conf_level: float) -> dict[str, Floats]:
        """The value that each is set against, and the difference from it."""
        against = self.value[other]
        return {"against_rate": against, "difference": self.value[own] - against}


@dataclass(frozen=True)
class Rates(Estimate):
    """As `x` in `n`, the simple random sample that knows the rate as well; 0 in 0 for none."""

    x: Floats
    n: Floats

    def interval(self, conf_level: float) -> Interval:
        return rate_interval(self.x, self.n, conf_level)

    def against(self, own: Codes, other: Codes) -> RateContrast:
        return RateContrast(self.x[own], self.n[own], self.x[other], self.n[other])

    def without(self, groups: Flags) -> "Rates":
        pairs = zip((np.nan, np.nan, 0, 0), vars(self).values(), strict=True)
        return Rates(*(np.where(groups, *each) for each in pairs))


@dataclass(frozen=True)
class Means(Estimate):
    """Ratios of weighted totals, whose `se` has `df` degrees of freedom.

    Args:
        level: What gaps are taken of: the value, or else what remains of it after controls.
        level_se: Its standard error.
        level_df: The degrees of freedom of that.
        loadings: A row for each. Two rows' product is the covariance of their levels.
        is_log: Whether the level is of logarithms.
        by_difference: Whether the gap itself is held to a band.
    """

    df: Floats
    level: Floats
    level_se: Floats
    level_df: Floats
    loadings: Floats
    is_log: Flags
    by_difference: Flags

    @classmethod
    def independent(cls, value: Floats, se: Floats, df: Floats) -> "Means":
        no = np.zeros(len(value), bool)
        return cls(value, se, df, value, se, df, np.zeros((len(value), 0)), no, no)

    @classmethod
    def joined(cls, parts: Sequence[Any]) -> Self:
        width = max(part.loadings.shape[1] for part in parts)
        pads = (((0, 0), (0, width - part.loadings.shape[1])) for part in parts)
        wide = [
            replace(p, loadings=np.pad(p.loadings, pad)) for p, pad in zip(parts, pads, strict=True)
        ]
        return super().joined(wide)

    def interval(self, conf_level: float) -> Interval:
        reach = stdtrit(self.df, (1 + conf_level) / 2) * self.se
        return Interval(self.value - reach, self.value + reach)

    def against(self, own: Codes, other: Codes) -> MeanContrast:
        """The other value is what the group's own would be without the gap."""
        variances, df = self.level_se[[own, other]] ** 2, self.level_df[[own, other]]
        covariance = np.vecdot(self.loadings[own], self.loadings[other])
        welch = divide(variances.sum(axis=0) ** 2, divide(variances**2, df).sum(axis=0))
        value, gap, is_log = self.value[own], self.level[own] - self.level[other], self.is_log[own]
        against = np.where(is_log, value * np.exp(-np.where(is_log, gap, 0)), value - gap)
        # Shared equally between the two sides, a logarithm's variance gives its own interval.
        half = np.maximum(variances.sum(axis=0) / 2 - covariance, 0)
        ours, theirs = np.where(is_log, half * np.array([value, against]) ** 2, variances)
        covariance, df = np.where(is_log, 0, covariance), np.fmax(welch, df.min(axis=0))
        return MeanContrast(value, against, ours, theirs, covariance, df, self.by_difference[own])

    def shifted(self, by: Floats) -> "Means":
        """With each level moved, and known as well as before."""
        return replace(self, value=self.value + np.where(self.is_log, 0, by), level=self.level + by)

    def without(self, groups: Flags) -> "Means":
        names = "value", "se", "level", "level_se"
        return replace(self, **{n: np.where(groups, np.nan, getattr(self, n)) for n in names})

    def gaps(self, own: Codes, other: Codes, conf_level: float) -> dict[str, Floats]:
        contrast = self.against(own, other)
        lb, ub = contrast.difference_interval(conf_level)
        gaps = {"against_rate": contrast.other, "difference": contrast.value - contrast.other}
        return gaps | {"difference_lb": lb, "difference_ub": ub}
