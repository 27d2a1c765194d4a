"""What each possible cut-off selects, among some rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from evenhand.rules.arguments import Indices
from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class RocCurve:
    """Cut-offs from -inf to inf, with the rows of each label that fall under them."""

    thresholds: Floats
    negatives_under: Indices
    positives_under: Indices

    @property
    def negatives(self) -> int:
        return int(self.negatives_under[-1])

    @property
    def positives(self) -> int:
        return int(self.positives_under[-1])

    def balanced_accuracy(self) -> Floats:
        rejected = self.negatives_under / self.negatives
        return (rejected + 1 - self.positives_under / self.positives) / 2

    def auc(self) -> float:
        """The area under the curve. NaN without both labels."""
        if not (self.negatives and self.positives):
            return np.nan
        above = np.trapezoid(self.positives_under, self.negatives_under)
        return float(1 - above / self.negatives / self.positives)

    def hull(self) -> "RocCurve":
        """The cut-offs on the ROC curve's convex hull. No other is ever the best choice."""
        rows = np.diff(self.negatives_under + self.positives_under)
        corners = isotonic_regression(np.diff(self.positives_under) / rows, weights=rows).blocks
        return RocCurve(
            self.thresholds[corners], self.negatives_under[corners], self.positives_under[corners]
        )


def roc_curve(scores: Floats, actual: Flags) -> RocCurve:
    """One cut-off halfway between each two neighbouring scores, as fairlearn places them."""
    # Sorting each label's scores and merging the two runs is much faster than one argsort.
    negatives = np.sort(scores[~actual])
    runs = np.concatenate([negatives, np.sort(scores[actual])])
    order = np.argsort(runs, kind="stable")
    ranked = runs[order]
    starts = np.flatnonzero(ranked[1:] != ranked[:-1]) + 1
    below, above = ranked[starts - 1], ranked[starts]
    halfway = below / 2 + above / 2
    # Between adjacent floats, halfway may round up to the score that has to pass it.
    thresholds = np.concatenate([[-np.inf], np.where(halfway < above, halfway, below), [np.inf]])
    rows_under = np.concatenate([[0], starts, [scores.size]])
    positives_under = np.concatenate([[0], np.cumsum(order >= negatives.size)])[rows_under]
    return RocCurve(thresholds, rows_under - positives_under, positives_under)
