"""With weights or repeated people, a third pass: each estimate's variance over the units."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from evenhand.analyses.scores.gathering import Gathered, scored
from evenhand.analyses.scores.histogram import GROUP, OUTCOMES, POSITIVE, UNLABELLED
from evenhand.analyses.scores.slopes import predictor
from evenhand.policy.tables import to_frame
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.auc import placements
from evenhand.statistics.metrics import CELLS, Metric
from evenhand.statistics.pairs import Codes, Flags, Floats, divide
from evenhand.statistics.sketch import rows_by_code

VARIANCE_COLUMNS = {
    **GROUP,
    "measure": "str",
    **dict.fromkeys(["threshold", "variance", "units"], "float64"),
}
"""`units` is Kish's effective number of them. A rate's variance is known at a few thresholds."""

_ANCHORS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


class _Measures(NamedTuple):
    """What an attribute measures: the mean, the AUC, the calibration, its slope, then rates."""

    gathered: Gathered
    rates: list[tuple[Metric, float, Floats, Floats]]
    """A metric, a threshold, and each group's numerator and denominator there."""

    @classmethod
    def of(cls, gathered: Gathered, metrics: Sequence[Metric], today: list[float]) -> "_Measures":
        histogram, thresholds = gathered.histogram, gathered.histogram.thresholds
        places = np.union1d(_ANCHORS * len(thresholds) // 1, np.searchsorted(thresholds, today))
        confusion = histogram.confusion
        return cls(
            gathered,
            [
                (metric, thresholds[at], x[:, at], n[:, at])
                for metric, (x, n) in zip(metrics, map(confusion.fraction, metrics), strict=True)
                for at in places[places < len(thresholds)].astype(np.intp)
            ],
        )

    @property
    def keys(self) -> list[tuple[str, float]]:
        whole = [(name, np.nan) for name in ("mean", "auc", "calibration", "slope")]
        return whole + [(metric.code, threshold) for metric, threshold, _, _ in self.rates]

    def influences(
        self, group: int, scores: Floats, outcome: Codes
    ) -> Iterator[tuple[Floats, Flags]]:
        """How far a unit of each row's weight moves an estimate, and which rows it rests on."""
        histogram, scale = self.gathered.histogram, self.gathered.histogram.scale
        deviation = (scores - scale.centre) / scale.spread - histogram.moments.mean[group]
        yield deviation / histogram.moments.weight[group], np.ones(len(scores), dtype=bool)

        ranks, labelled = histogram.ranks[group], outcome != UNLABELLED
        place = np.searchsorted(self.gathered.rank_edges[group], scores, side="right")
        placed = np.stack(placements(*ranks)) - histogram.aucs[group].auc
        placed = divide(placed, ranks.sum(axis=1, keepdims=True))
        side = (outcome == POSITIVE).astype(np.intp)
        yield placed[side, -1 - place if scale.is_reversed else place], labelled

        observed, expected = (sums[group] for sums in histogram.observed_and_expected)
        with np.errstate(invalid="ignore"):
            residual = side - divide(observed, expected) * histogram.expected(scores)
        yield divide(residual, expected), labelled

        (intercept, slope, covariance), term = self.gathered.slopes[group], predictor(scores, scale)
        leverage = covariance[1, 0] + covariance[1, 1] * term
        yield leverage * (side - expit(intercept + slope * term)), labelled

        for metric, threshold, x, n in self.rates:
            cell = 2 * outcome + ((scores >= threshold) != scale.is_reversed)
            hit, counted = (np.isin(CELLS, of) for of in (metric.numerator, metric.denominator))
            yield divide(hit - divide(x[group], n[group]), n[group])[cell], counted[cell]

    def sums(self, rows: Rows) -> Floats:
        """By group and measure: the variance, the weight, and the sum of the units' squared."""
        grouping = self.gathered.grouping
        group_of, outcome = np.divmod(grouping.cell_of[rows.cell], len(OUTCOMES))
        sums = np.zeros((len(grouping.groups), len(self.keys), 3))
        for group, members in rows_by_code(group_of, len(grouping.groups)):
            units = rows.units.take(members)
            sums[group] = [
                (
                    units.variance(np.where(counted, influence, 0)),
                    units.weighted(counted).sum(),
                    units.squares(counted),
                )
                for influence, counted in self.influences(
                    group, rows.values["y_score"][members], outcome[members]
                )
            ]
        return sums


def design_variances(
    population: Population,
    gathered: Sequence[Gathered],
    metrics: Sequence[Metric],
    today: list[float],
) -> pd.DataFrame:
    """Empty where rows are independent and of equal weight."""
    if not population.has_design:
        return to_frame([], VARIANCE_COLUMNS)
    measures = [_Measures.of(each, metrics, today) for each in gathered]
    batches = population.map(partial(_sums, measures))
    blocks = []
    for each, sums in zip(measures, map(sum, zip(*batches, strict=True)), strict=True):
        variance, weight, squares = np.asarray(sums).T
        units = divide(weight**2, squares)
        blocks += [
            {
                "attribute": each.gathered.grouping.attribute.name,
                "group": each.gathered.grouping.groups,
                "measure": measure,
                "threshold": threshold,
                "variance": variance[at]
                * divide(units[at], np.where(units[at] > 1, units[at] - 1, np.nan)),
                "units": units[at],
            }
            for at, (measure, threshold) in enumerate(each.keys)
        ]
    return to_frame(blocks, VARIANCE_COLUMNS)


def _sums(measures: Sequence[_Measures], rows: Rows) -> list[Floats]:
    rows = scored(rows)
    return [each.sums(rows) for each in measures]
