"""fairlearn's `ThresholdOptimizer`, handed the smallest problem that has the same answer.

Its time grows with the rows and, far more steeply, with the distinct scores. So it sees each
group's scores as ranks between the corners of that group's ROC hull, which loses nothing, and a
very large sample in proportion. It also spends milliseconds on each group, and ignores weights,
so many groups, and weighted ones, are solved on their hulls directly.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

from evenhand.modeling.roc import RocCurve
from evenhand.rules.arguments import Indices
from evenhand.rules.rule import Steps
from evenhand.statistics.pairs import Floats

_FEW_THRESHOLDS = 500
_FEW_ROWS = 100_000
_FEW_GROUPS = 20
_SHARED_RATES = np.linspace(0, 1, 1001)
"""The rates that fairlearn tries."""


class _GivenScores(BaseEstimator):  # type: ignore[misc]
    """Stands in for the model: its one feature is the score."""

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, features: Floats, y: Indices) -> Self:
        return self

    def predict(self, features: Floats) -> Floats:
        return features[:, 0]


def solve(curves: Sequence[RocCurve], constraint: str) -> list[Steps]:
    """Each group's steps under the constraint, at the best balanced accuracy."""
    if len(curves) > _FEW_GROUPS or curves[0].positives_under.dtype.kind == "f":
        return _solve_on_hulls([curve.hull() for curve in curves], constraint)
    # A small problem goes as it is, so that even ties between solutions fall as fairlearn has them.
    if sum(curve.thresholds.size for curve in curves) > _FEW_THRESHOLDS:
        curves = [curve.hull() for curve in curves]
    thinning = _thinning(curves)
    ranks, labels, groups = [], [], []
    for group, curve in enumerate(curves):
        for label, under in enumerate([curve.negatives_under, curve.positives_under]):
            rows = np.diff(np.rint(under / thinning)).astype(np.intp)
            ranks.append(np.repeat(np.arange(rows.size, dtype=np.float64), rows))
            labels.append(np.full(rows.sum(), label))
            groups.append(np.full(rows.sum(), group))
    optimizer = ThresholdOptimizer(
        estimator=_GivenScores(),
        constraints=constraint,
        objective="balanced_accuracy_score",
        prefit=True,
        predict_method="predict",
    ).fit(
        np.concatenate(ranks)[:, np.newaxis],
        np.concatenate(labels),
        sensitive_features=np.concatenate(groups),
    )
    solution = optimizer.interpolated_thresholder_.interpolation_dict
    return [_steps(solution[group], curve.thresholds) for group, curve in enumerate(curves)]


def _thinning(curves: Sequence[RocCurve]) -> float:
    """How many rows each row handed over stands for.

    Rounding then moves no group's rate by more than 0.025 / sqrt(rows), which is a twentieth
    of the standard error of a rate of one half.
    """
    cells = [rows for curve in curves for rows in (curve.negatives, curve.positives)]
    return max(1.0, min(sum(cells) / _FEW_ROWS, math.sqrt(min(cells)) / 20))


def _steps(solution: Any, thresholds: Floats) -> Steps:
    def threshold(operation: Any) -> float:
        # Rank r lies between thresholds r and r + 1.
        return float(
            thresholds[int(np.clip(np.floor(operation.threshold) + 1, 0, thresholds.size - 1))]
        )

    ignored = float(np.clip(solution.get("p_ignore", 0.0), 0, 1))
    return Steps.of(
        (threshold(solution.operation0), (1 - ignored) * solution.p0),
        (threshold(solution.operation1), (1 - ignored) * solution.p1),
        base=ignored * solution.get("prediction_constant", 0.0),
    )


def _solve_on_hulls(hulls: Sequence[RocCurve], constraint: str) -> list[Steps]:
    """The optimum that `ThresholdOptimizer` finds, read straight off the groups' ROC hulls.

    Between two corners of its hull, a group reaches any point by drawing between their thresholds
    (Hardt, Price and Srebro, 2016). What is left is to choose the rate that all groups share.
    """
    if constraint == "demographic_parity":
        return _demographic_parity(hulls)
    return _equalized_odds(hulls)


def _demographic_parity(hulls: Sequence[RocCurve]) -> list[Steps]:
    sizes = np.array([hull.negatives + hull.positives for hull in hulls])
    selected = [
        1 - (hull.negatives_under + hull.positives_under) / size
        for hull, size in zip(hulls, sizes, strict=True)
    ]
    accuracy = [
        _along(rates, hull.balanced_accuracy()) for hull, rates in zip(hulls, selected, strict=True)
    ]
    best = _SHARED_RATES[(sizes @ np.array(accuracy)).argmax()]
    return [_steps_at(hull, rates, best) for hull, rates in zip(hulls, selected, strict=True)]


def _equalized_odds(hulls: Sequence[RocCurve]) -> list[Steps]:
    false_rates = [1 - hull.negatives_under / hull.negatives for hull in hulls]
    true_rates = np.array(
        [
            _along(rates, 1 - hull.positives_under / hull.positives)
            for hull, rates in zip(hulls, false_rates, strict=True)
        ]
    )
    place = np.round(true_rates.min(axis=0) - _SHARED_RATES, 14).argmax()
    best, reached = _SHARED_RATES[place], true_rates[:, place]
    # A group that could do better than the worst one is drawn towards chance until it does not.
    ignored = np.divide(
        reached - reached.min(), reached - best, out=np.zeros(len(hulls)), where=reached > best
    ).clip(0, 1)
    return [
        _steps_at(hull, rates, best, share)
        for hull, rates, share in zip(hulls, false_rates, ignored.tolist(), strict=True)
    ]


def _along(rates: Floats, values: Floats) -> Floats:
    """The hull's values at each shared rate. `rates` fall from 1 to 0."""
    return np.interp(_SHARED_RATES, rates[::-1], values[::-1])


def _steps_at(hull: RocCurve, rates: Floats, wanted: float, ignored: float = 0.0) -> Steps:
    """The draw between the two corners on either side of the wanted rate."""
    strict = int(np.count_nonzero(rates >= wanted if wanted else rates > 0))
    lenient = float((wanted - rates[strict]) / (rates[strict - 1] - rates[strict]))
    return Steps.of(
        (float(hull.thresholds[strict]), (1 - ignored) * (1 - lenient)),
        (float(hull.thresholds[strict - 1]), (1 - ignored) * lenient),
        base=ignored * float(wanted),
    )
