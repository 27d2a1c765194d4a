"""The optimum that `ThresholdOptimizer` finds, read straight off the groups' ROC hulls.

Between two corners of its hull, a group reaches any point by drawing between their thresholds
(Hardt, Price and Srebro, 2016). What is left is to choose the rate that all groups share.
"""

from collections.abc import Sequence

import numpy as np

from evenhand.modeling.thresholds.roc import RocCurve
from evenhand.rules.rule import Steps
from evenhand.statistics.pairs import Floats

_SHARED_RATES = np.linspace(0, 1, 1001)
"""The rates that fairlearn tries."""


def solve_on_hulls(hulls: Sequence[RocCurve], constraint: str) -> list[Steps]:
    """Each group's steps under the constraint, at the best balanced accuracy."""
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
    return [_steps(hull, rates, best) for hull, rates in zip(hulls, selected, strict=True)]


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
        _steps(hull, rates, best, share)
        for hull, rates, share in zip(hulls, false_rates, ignored.tolist(), strict=True)
    ]


def _along(rates: Floats, values: Floats) -> Floats:
    """The hull's values at each shared rate. `rates` fall from 1 to 0."""
    return np.interp(_SHARED_RATES, rates[::-1], values[::-1])


def _steps(hull: RocCurve, rates: Floats, wanted: float, ignored: float = 0.0) -> Steps:
    """The draw between the two corners on either side of the wanted rate."""
    strict = int(np.count_nonzero(rates >= wanted if wanted else rates > 0))
    lenient = float((wanted - rates[strict]) / (rates[strict - 1] - rates[strict]))
    return Steps.of(
        (float(hull.thresholds[strict]), (1 - ignored) * (1 - lenient)),
        (float(hull.thresholds[strict - 1]), (1 - ignored) * lenient),
        base=ignored * float(wanted),
    )
