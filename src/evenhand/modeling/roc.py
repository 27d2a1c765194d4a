"""What each possible cut-off selects, among some rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class RocCurve:
    """Cut-offs from -inf to inf, with each label's rows, or their weight, under them."""

    thresholds: Floats
    negatives_under: NDArray[Any]
    positives_under: NDArray[Any]

    @property
    def negatives(self) -> float:
        return float(self.negatives_under[-1])

    @property
    def positives(self) -> float:
        return float(self.positives_under[-1])

    def balanced_accuracy(self) -> Floats:
        rejected = self.negatives_under / self.negatives
        return np.asarray((rejected + 1 - self.positives_under / self.positives) / 2)

    def hull(self) -> "RocCurve":
        """The cut-offs on the ROC curve's convex hull. No other is ever the best choice."""
        rows = np.diff(self.negatives_under + self.positives_under)
        corners = isotonic_regression(np.diff(self.positives_under) / rows, weights=rows).blocks
        return RocCurve(
            self.thresholds[corners], self.negatives_under[corners], self.positives_under[corners]
        )


def roc_curve(scores: Floats, actual: Flags, weights: Floats | None = None) -> RocCurve:
    """One cut-off halfway between each two neighbouring scores, as fairlearn places them."""
    if weights is None:  # Merging each label's sorted scores is much faster than one argsort.
        scores = np.concatenate([np.sort(scores[~actual]), np.sort(scores[actual])])
        actual = np.sort(actual)
    order = np.argsort(scores, kind="stable")
    ranked, sides = scores[order], np.stack([~actual[order], actual[order]])
    starts = np.flatnonzero(ranked[1:] != ranked[:-1]) + 1
    below, above = ranked[starts - 1], ranked[starts]
    halfway = below / 2 + above / 2
    # Between adjacent floats, halfway may round up to the score that has to pass it.
    thresholds = np.concatenate([[-np.inf], np.where(halfway < above, halfway, below), [np.inf]])
    under = (sides if weights is None else sides * weights[order]).cumsum(axis=1)
    return RocCurve(thresholds, *np.insert(under[:, np.append(starts, scores.size) - 1], 0, 0, 1))
