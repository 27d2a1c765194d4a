"""fairlearn's `ThresholdOptimizer`, handed the smallest problem that has the same answer.

Its time grows with the rows and, far more steeply, with the distinct scores. So it sees each
group's scores as ranks between the corners of that group's ROC hull, which loses nothing, and a
very large sample in proportion. It also spends milliseconds on each group, so many groups are
solved on their hulls directly.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

from evenhand.modeling.thresholds.hulls import solve_on_hulls
from evenhand.modeling.thresholds.roc import RocCurve
from evenhand.rules.arguments import Indices
from evenhand.rules.rule import Steps
from evenhand.statistics.pairs import Floats

_FEW_THRESHOLDS = 500
_FEW_ROWS = 100_000
_FEW_GROUPS = 20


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
    if len(curves) > _FEW_GROUPS:
        return solve_on_hulls([curve.hull() for curve in curves], constraint)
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
