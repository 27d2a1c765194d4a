"""Each group's AUC and calibration, as the rate of as many independent trials as they are worth.

In that form they take the same intervals and the same verdicts as any rate.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from evenhand.analyses.scores.histogram import LABELLED, POSITIVE, ScoreHistogram
from evenhand.policy.tables import Tables
from evenhand.statistics.design_effects import small_sample_correction
from evenhand.statistics.estimates import Means, RateContrast, Rates
from evenhand.statistics.intervals import rate_interval
from evenhand.statistics.pairs import Flags, Floats, Interval, divide, scatter

# Observed over expected has no ceiling, so it is the rate of a rare event: a Poisson count.
_TRIALS_AN_OUTCOME = 1e4


class Variance(NamedTuple):
    """By group, and for a rate by threshold too. `units` is how many it was estimated from."""

    variance: Floats
    units: Floats

    def widened(self, conf_level: float) -> Floats:
        return self.variance * small_sample_correction(self.units, conf_level)


@dataclass(frozen=True)
class Design:
    """An attribute's stored variances. There are none for a simple random sample."""

    table: pd.DataFrame

    def variance(self, measure: str, otherwise: Variance) -> Variance:
        own = self.table[self.table["measure"] == measure]
        return Variance(*own[["variance", "units"]].to_numpy().T) if len(own) else otherwise


@dataclass(frozen=True)
class Trials(Rates):
    """By group, the privileged one first. `n` is 0 where there is no interval."""

    unit: Floats
    """The value that a rate of 1 stands for."""

    @classmethod
    def of(cls, value: Floats, se: Floats, n: Floats, unit: float = 1) -> Self:
        return cls(value, se, np.nan_to_num(value / unit * n), n, np.full(len(n), unit))

    def interval(self, conf_level: float) -> Interval:
        # Half an event on either side takes away the exact interval's allowance for whole counts.
        x, n = self.x, self.n
        lb = rate_interval(np.where(x > 0, np.minimum(x + 0.5, n), 0), n, conf_level).lb
        ub = rate_interval(np.where(x < n, np.maximum(x - 0.5, 0), n), n, conf_level).ub
        return Interval(lb * self.unit, ub * self.unit)

    @property
    def is_compared(self) -> Flags:
        return np.asarray((self.n > 0) & (self.n[0] > 0) & (np.arange(len(self.n)) > 0))

    @property
    def compared(self) -> RateContrast:
        own = np.flatnonzero(self.is_compared)
        return self.against(own, np.zeros_like(own))

    def parities(self, conf_level: float) -> tuple[Floats, ...]:
        """Each group's, and their bounds."""
        bounds = (scatter(bound, self.is_compared) for bound in self.compared.interval(conf_level))
        return divide(self.value, self.value[0]), *bounds

    @property
    def p_value(self) -> Floats:
        """The two-sided normal test of the difference from the privileged group."""
        error = np.hypot(self.se, self.se[0])
        z = divide(self.value - self.value[0], np.where(error > 0, error, np.nan))
        return np.where(self.is_compared, 2 * ndtr(-np.abs(z)), np.nan)


class GroupScores(NamedTuple):
    """All that is known of one attribute's scores."""

    histogram: ScoreHistogram
    design: Design
    estimates: dict[str, Trials]
    slopes: Means

    @classmethod
    def of(cls, histogram: ScoreHistogram, tables: Tables, level: float) -> "GroupScores":
        name, rows = histogram.attribute.name, histogram.rows_by_outcome[:, LABELLED].sum(axis=1)
        variances, slopes = tables["score_variances"], tables.get("score_slopes")
        design = Design(variances[variances["attribute"] == name])
        slope, se = np.full((2, len(rows)), np.nan)
        if slopes is not None:
            slope, se = slopes[slopes["attribute"] == name][["slope", "slope_se"]].to_numpy().T
        found = design.variance("slope", Variance(se**2, rows))
        estimates = {
            "auc": _auc(histogram, design, level),
            "calibration": _calibration(histogram, design, level),
        }
        return cls(
            histogram,
            design,
            estimates,
            Means.independent(slope, np.sqrt(found.variance), found.units - 1),
        )

    @property
    def gini(self) -> Means:
        """Chance is an AUC of a half. A perfect ranking is still uncertain by its few trials."""
        auc = self.estimates["auc"]
        near = (auc.x + 0.5) / (auc.n + 1)
        se = np.where(auc.n > 0, np.sqrt(divide(near * (1 - near), auc.n)), np.nan)
        return Means.independent(2 * auc.value - 1, 2 * se, np.full(len(se), np.inf))


def _auc(histogram: ScoreHistogram, design: Design, conf_level: float) -> Trials:
    auc, se = np.array(histogram.aucs).T
    rarer = histogram.rows_by_outcome[:, LABELLED].min(axis=1)
    found = design.variance("auc", Variance(se**2, rarer))
    auc = np.where(histogram.ranks_nobody, np.nan, auc)
    variance = np.where(np.isnan(auc) | (rarer < 2), np.nan, found.variance)
    # A perfect ranking has no variance to go by. It is worth at least its rarer outcomes.
    n = np.where(
        (variance > 0) & (auc > 0) & (auc < 1),
        divide(auc * (1 - auc), found.widened(conf_level)),
        np.minimum(rarer, found.units),
    )
    return Trials.of(auc, np.sqrt(variance), np.where(np.isnan(variance), 0, np.maximum(n, 1)))


def _calibration(histogram: ScoreHistogram, design: Design, conf_level: float) -> Trials:
    """Observed over expected positives. Unless scores are probabilities, only its ratios count."""
    observed, expected = histogram.observed_and_expected
    overlap = 1 if histogram.scale.is_probability else histogram.standard.overlap
    expected = np.where((expected > 0) & (overlap > 1e-9), expected, np.nan)
    ratio, (chances, squares) = observed / expected, histogram.expected_sums
    residuals = observed - 2 * ratio * chances[:, POSITIVE] + ratio**2 * squares.sum(axis=1)
    rows = histogram.rows_by_outcome[:, LABELLED].sum(axis=1)
    simple = divide(np.maximum(residuals, 0) * rows, expected**2 * np.maximum(rows - 1, 0))
    found = design.variance("calibration", Variance(simple, rows))
    weight = histogram.sums.weight[:, LABELLED].sum(axis=(1, 2))
    outcomes_expected = overlap * np.where(
        (found.variance > 1e-20) & (ratio > 0),
        divide(ratio, found.widened(conf_level)),
        divide(expected * found.units, weight),
    )
    unit = _TRIALS_AN_OUTCOME * np.nanmax([1, *ratio])
    n = np.where(rows > 1, np.nan_to_num(np.maximum(outcomes_expected * unit, 1)), 0)
    return Trials.of(ratio, np.sqrt(divide(found.variance, overlap)), n, unit)
