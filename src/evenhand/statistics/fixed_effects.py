"""Least squares in which one factor is absorbed, so that its many categories cost no terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.statistics.design_effects import Units
from evenhand.statistics.linear_model import LinearFit, solve
from evenhand.statistics.model_matrix import Factor, ModelMatrix
from evenhand.statistics.pairs import Flags, Floats, divide


@dataclass(frozen=True)
class FixedEffects:
    """Of `y` on the matrix within the categories of `absorbed`, by Frisch, Waugh and Lovell.

    The matrix's last regressor holds the groups. A row of weight 0 is predicted, and not fitted.
    """

    matrix: ModelMatrix
    absorbed: Factor
    y: Floats
    weights: Floats | None
    terms: int | None = None
    """How many of the last terms are the groups', if those are not one regressor."""

    @property
    def span(self) -> slice:
        return slice(self.matrix.width - self.terms, None) if self.terms else self.matrix.spans[-1]

    @property
    def is_entangled(self) -> Flags:
        """Which groups the other terms determine, or help to determine."""
        entangled = [term for own, others in self.fit.aliased.items() for term in (own, *others)]
        return np.isin(np.arange(self.matrix.width)[self.span], entangled)

    @cached_property
    def _sums(self) -> tuple[Floats, Floats]:
        """The products of the terms and `y`, which comes last; and their sums in each category."""
        return self.matrix.products(self.y, self.weights, self.absorbed)

    @cached_property
    def _means(self) -> Floats:
        sums = self._sums[1]
        return np.nan_to_num(divide(sums, sums[0]))

    @cached_property
    def fit(self) -> LinearFit:
        gram, sums = self._sums
        within = gram - sums @ self._means.T
        return solve(within[:-1, :-1], within[:-1, -1], np.diag(gram)[:-1])

    @cached_property
    def effects(self) -> Floats:
        """Of each category. NaN for one that has no weight."""
        effects = self._means[-1] - self.fit.coefficients @ self._means[:-1]
        return np.where(self._sums[1][0] > 0, effects, np.nan)

    @cached_property
    def residuals(self) -> Floats:
        """0 in a category that has no weight."""
        fitted = self.matrix.times(self.fit.coefficients) + self.effects.take(self.absorbed.codes)
        residuals = np.subtract(self.y, fitted, out=fitted)
        return np.nan_to_num(residuals, copy=False) if np.isnan(self.effects).any() else residuals

    @cached_property
    def _inverse(self) -> Floats:
        """The groups' rows of the inverse of the products."""
        inverse, free = np.zeros(self.fit.gram.shape), np.ix_(self.fit.free, self.fit.free)
        inverse[free] = np.linalg.inv(self.fit.gram[free])
        return inverse[self.span]

    @cached_property
    def overlap(self) -> Floats:
        """For each group after the first, the share of what is known of its gap that the controls
        leave. It is 0 where they tell the group, or the first one, from the others."""
        span, (gram, _) = self.span, self._sums
        sizes = gram[0, span]
        plain = divide(1, sizes) + divide(1, gram[0, 0] - sizes.sum())
        return np.where(self.is_entangled, 0, divide(plain, np.diag(self._inverse[:, span])))

    def covariance(self, units: Units) -> Floats:
        """Of the groups' coefficients: HC1, or its like over clusters. NaN if nothing is left."""

        def influence(rows: slice) -> Floats:
            leverage = np.array([self.matrix.times(row, rows) for row in self._inverse])
            leverage -= means.take(self.absorbed.codes[rows], axis=1)
            return np.asarray(leverage * residuals[rows])

        means = self._inverse @ self._means[:-1]
        residuals, fitted = self.residuals, units
        if self.weights is not None:
            fitted = units.take(np.flatnonzero(self.weights))
            residuals = np.where(self.weights > 0, residuals, 0)
        rows, terms = fitted.size(), np.count_nonzero(self._sums[1][0]) + self.fit.free.sum()
        clusters = rows if fitted.unit is None else np.count_nonzero(np.bincount(fitted.unit))
        allowance = (rows - 1) / (rows - terms) if rows > terms else np.nan
        if units.design_stratum is None:
            allowance *= clusters / max(clusters - 1, 1)
        if units.unit is not None or units.design_stratum is not None:
            return allowance * units.covariance(np.hstack(list(self.matrix.by_block(influence))))
        parts = self.matrix.by_block(lambda rows: units.take(rows).covariance(influence(rows)))
        return np.asarray(allowance * sum(parts))

    def gelbach(self) -> Floats:
        """Each group's gap from the first, split between the absorbed factor and the regressors."""
        (gram, sums), span = self._sums, self.span

        def gaps(of_groups: Floats, of_all: Floats) -> Floats:
            first = divide(of_all - of_groups.sum(axis=0), gram[0, 0] - gram[span, 0].sum())
            return divide(of_groups, gram[span, :1]) - first

        parts = self.fit.coefficients * gaps(gram[span, :-1], gram[0, :-1])
        absorbed = gaps(sums[span], sums[0]) @ np.nan_to_num(self.effects)
        return np.column_stack([absorbed, *(parts[:, s].sum(axis=1) for s in self.matrix.spans)])
