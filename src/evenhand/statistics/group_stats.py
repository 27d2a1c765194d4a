"""Each group's sums of some measures, from which any metric of those measures is estimated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.statistics.design_effects import Moments
from evenhand.statistics.estimates import Estimate, Means, Rates
from evenhand.statistics.metrics import CELLS, Metric
from evenhand.statistics.pairs import Flags, Floats, Pairs, divide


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
    """

    groups: list[str]
    sums: Floats
    unknown: Floats
    moments: Moments | None = None
    persons: Floats | None = None
    measures: tuple[str, ...] = CELLS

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
        return GroupStats([*self.groups, name], sums, self.unknown, moments, people, self.measures)

    def among(self, measures: tuple[str, ...]) -> Floats:
        """1 for each of these along the last axis, and 0 for the others."""
        return np.array([name in measures for name in self.measures], dtype=float)

    def counted(self, metric: Metric) -> tuple[Floats, Floats]:
        """A rate's numerators and denominators, in rows."""
        return self.sums @ self.among(metric.numerator), self.sums @ self.among(metric.denominator)

    def population(self, metric: Metric) -> Floats:
        """The people whom the weights of a rate's denominator stand for. NaN with no weights."""
        if self.moments is None or np.array_equal(self.moments.totals, self.sums):
            return np.full(self.sizes.shape, np.nan)
        weight = self.moments.totals @ self.among(metric.denominator)
        return np.nan_to_num(divide(self.people * weight, self.sizes))

    def fraction(self, metric: Metric) -> tuple[Floats, Floats]:
        """The same as effective counts: those of a simple sample that knows the rate as well."""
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
        top, bottom = self.among(metric.numerator), self.among(metric.denominator)
        value, variance = self.design.mean(top, bottom)
        if not metric.is_rate:
            return Rates(np.nan * value, np.nan * value, *np.zeros((2, *value.shape)))
        if metric.is_of_decisions:
            x, n = self.fraction(metric)
            return Rates(divide(x, n), np.sqrt(variance), x, n)
        df = self.design.df(bottom)
        return Means(value, np.sqrt(np.where(df >= 1, variance, np.nan)), df)
