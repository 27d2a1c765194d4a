"""Each group's sums of some measures, from which any metric of those measures is estimated."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.statistics.design_effects import Moments
from evenhand.statistics.estimates import Estimate, Means, Rates
from evenhand.statistics.metrics import CELLS, LEVEL, LOG_LEVEL, Metric
from evenhand.statistics.pairs import Flags, Floats, Pairs, divide

_TRIAL_RATE = 1e-3


class Fit(NamedTuple):
    loadings: Floats
    df: Floats
    reasons: list[str | None]
    """Why a group has no adjusted gap."""


@dataclass(frozen=True)
class GroupStats:
    """Groups lie along the first axis, the privileged one first, and measures along the last.

    Days or thresholds may lie in between.

    Args:
        groups: The names along the first axis.
        sums: Each measure's sum over the rows. For the cells of a decision, a count.
        unknown: The same for the rows that have no group.
        moments: The weighted sums and their products over units. Plain counts need none.
        persons: The people in each group, where they are not its rows.
        measures: The names along the last axis.
        amounts: The same groups' measures of an amount, where the decision is one.
        estimated: Where groups are given as probabilities: by metric and method, the estimates.
        is_weak: Which of those groups the probabilities hardly tell from the others.
        fit: Of amounts, what a regression on controls says of the errors of their levels.
    """

    groups: list[str]
    sums: Floats
    unknown: Floats
    moments: Moments | None = None
    persons: Floats | None = None
    measures: tuple[str, ...] = CELLS
    amounts: "GroupStats | None" = None
    estimated: Mapping[tuple[str, str], Means] = field(default_factory=dict)
    is_weak: Flags | bool = False
    fit: Fit | None = None

    @property
    def sizes(self) -> Floats:
        """Each group's rows, where every row is in one cell."""
        return np.asarray(self.sums.sum(axis=-1))

    @property
    def people(self) -> Floats:
        return self.sizes if self.persons is None else self.persons

    @cached_property
    def design(self) -> Moments:
        """The moments, which plain counts have too."""
        return self.moments or Moments.of_counts(self.sums, self.sizes.sum() + self.unknown.sum())

    @property
    def unknown_share(self) -> float:
        return float(divide(self.unknown.sum(), self.unknown.sum() + self.sizes.sum()))

    def beside_pool(self, pooled: Flags, name: str) -> "GroupStats":
        """The same groups, and last one more that is all the `pooled` together."""

        def extended(sums: Floats) -> Floats:
            return np.concatenate([sums, sums[pooled].sum(axis=0, keepdims=True)])

        moments = self.moments and self.moments.regrouped(extended)
        if moments:  # Degrees of freedom do not add up.
            moments.design_df[-1] = moments.design_df[:-1][pooled].max()
        sums, people = extended(self.sums), extended(self.people)
        groups, amounts = (
            [*self.groups, name],
            self.amounts and self.amounts.beside_pool(pooled, name),
        )
        return GroupStats(groups, sums, self.unknown, moments, people, self.measures, amounts)

    @property
    def amounts_alone(self) -> "GroupStats":
        """With each group's own spread, which a regression's errors do not give."""
        assert self.amounts
        return replace(self.amounts, fit=None)

    def shifted(self, metric: Metric, by: Floats) -> "GroupStats":
        """With each group's amounts moved, so that a metric's level moves `by` so much."""
        own = self.amounts_alone
        top = own.among((*metric.numerator, *((LEVEL,) if metric.code == "mean" else ())))
        if metric.code == "mean" and LOG_LEVEL in own.measures:
            top = own.among((LOG_LEVEL,))
        change = np.eye(len(top)) + by[:, None, None] * np.outer(own.among(metric.denominator), top)
        totals, *squares, df = vars(own.design).values()
        products, covariance = (change.mT @ each @ change for each in squares)
        moments = Moments((totals[:, None] @ change)[:, 0], products, covariance, df)
        return replace(self, amounts=replace(own, moments=moments))

    def before_controls(self) -> "GroupStats":
        """The same, with the gaps of the amounts themselves."""
        estimated = {
            k: each
            for k, each in self.estimated.items()
            if k[0] != LOG_LEVEL and k[1] != "adjusted"
        }
        if self.amounts is None:
            return replace(self, estimated=estimated)
        measures = tuple(
            "" if name in (LEVEL, LOG_LEVEL) else name for name in self.amounts.measures
        )
        return replace(self, amounts=replace(self.amounts, measures=measures, fit=None))

    def among(self, measures: tuple[str, ...]) -> Floats:
        """1 for each of these along the last axis, and 0 for the others."""
        return np.array([name in measures for name in self.measures], dtype=float)

    def counted(self, metric: Metric) -> tuple[Floats, Floats]:
        """A rate's numerators and denominators, in rows."""
        if self.measures is not CELLS and not metric.is_of_decisions:
            return np.nan * self.people, np.nan * self.people
        if metric.is_of_amounts:  # Any true amount counts as a true positive.
            return np.nan * self.sizes, self.sums @ self.among(
                ("tp",) if metric.needs_labels else CELLS
            )
        return self.sums @ self.among(metric.numerator), self.sums @ self.among(metric.denominator)

    def population(self, metric: Metric) -> Floats:
        """The people whom the weights of a rate's denominator stand for. NaN with no weights."""
        if self.moments is None or np.array_equal(self.moments.totals, self.sums):
            return np.full(self.sizes.shape, np.nan)
        weight = self.moments.totals @ self.among(metric.denominator)
        return np.nan_to_num(divide(self.people * weight, self.sizes))

    def fraction(self, metric: Metric) -> tuple[Floats, Floats]:
        """The same as effective counts: those of a simple sample that knows the rate as well."""
        if self.amounts and metric.is_of_amounts:
            return self.amounts._as_trials(metric)
        x, n = self.counted(metric)
        if self.moments is None or not metric.is_rate:
            return x, n
        top, bottom = self.among(metric.numerator), self.among(metric.denominator)
        size = self.moments.effective_size(top, bottom, n)
        return np.where(n > 0, self.moments.mean(top, bottom)[0], 0) * size, size

    def pairs(self, metric: Metric) -> Pairs:
        """Every group's rate, the privileged one's too, against the privileged one's."""
        x, n = self.fraction(metric)
        return Pairs.of(x, n, x[0], n[0])

    def estimate(self, metric: Metric) -> Estimate:
        if self.estimated:
            return self.by_method(metric)
        if not metric.is_of_decisions:
            return (self.amounts if self.amounts and metric.is_of_amounts else self).means(metric)
        top, bottom = self.among(metric.numerator), self.among(metric.denominator)
        value, variance = self.design.mean(top, bottom)
        if not metric.is_rate:
            return Rates(np.nan * value, np.nan * value, *np.zeros((2, *value.shape)))
        x, n = self.fraction(metric)
        return Rates(divide(x, n), np.sqrt(variance), x, n)

    def by_method(self, metric: Metric, method: str = "estimate") -> Means:
        """Of estimated groups. The `estimate` of a mean amount is the `adjusted` one."""
        means = self.estimated[
            metric.code, method if method in ("weighted", "linear") else "estimate"
        ]
        means = replace(means, by_difference=np.full(len(means.df), metric.by_difference))
        is_mean = metric.code == "mean" and method == "estimate"
        if not (is_mean or method == "adjusted"):
            return means
        logs = self.estimated.get((LOG_LEVEL, "estimate"))
        gaps = self.estimated.get((metric.code, "adjusted")) or logs or means
        is_log = np.full(len(means.df), bool(logs))
        return replace(
            means, level=gaps.level, level_se=gaps.level_se, loadings=gaps.loadings, is_log=is_log
        )

    def means(self, metric: Metric) -> Means:
        """By linearisation."""
        bottom = self.among(metric.denominator)
        df = self.design.df(bottom)

        def mean(numerator: tuple[str, ...]) -> tuple[Floats, Floats]:
            value, variance = self.design.mean(self.among(numerator), bottom)
            # A group's own mean costs a degree of freedom, unless design strata have paid it.
            allowance = np.where(np.isinf(self.design.design_df), 1 + 1 / np.fmax(df, 1), 1)
            return value, np.sqrt(np.where(df > 1 - 1e-9, variance * allowance, np.nan))

        means = Means.independent(*mean(metric.numerator), df)
        means = replace(means, by_difference=np.full(len(df), metric.by_difference))
        if metric.code != "mean" or {LEVEL, LOG_LEVEL}.isdisjoint(self.measures):
            return means
        level, level_se = mean((LEVEL, LOG_LEVEL))
        is_log = np.full(len(df), LOG_LEVEL in self.measures)
        means = replace(means, level=level, level_se=level_se, is_log=is_log)
        if self.fit is None:
            return means
        level_se = np.linalg.norm(self.fit.loadings, axis=1)
        level = np.where(np.isnan(level_se), np.nan, level)
        return replace(
            means, level=level, level_se=level_se, loadings=self.fit.loadings, level_df=self.fit.df
        )

    def _as_trials(self, metric: Metric) -> tuple[Floats, Floats]:
        """Each day's totals as counts of a rare event that are as precise, and in the same ratios.

        A group whose ratio is not above 0 has none.
        """
        top, bottom = self.among(metric.numerator), self.among(metric.denominator)
        whole = self.design.regrouped(lambda field: field.sum(axis=1))
        value, variance = whole.mean(top, bottom)
        x, n = self.design.totals @ top, self.design.totals @ bottom
        scale = divide(value**2, np.maximum(variance, 1e-12 * value**2) * x.sum(axis=1))
        scale = np.where((value > 0) & (whole.df(bottom) >= 1), scale, 0)[:, None]
        return np.maximum(x, 0) * scale, n * scale * np.fmax.reduce(np.abs(value)) / _TRIAL_RATE
