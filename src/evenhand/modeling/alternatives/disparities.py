"""How far a model's decisions are from parity, on the metrics that the policy tests."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from evenhand.rules.arguments import Groups, Indices
from evenhand.statistics.metrics import CELLS, METRICS
from evenhand.statistics.pairs import Flags, Floats, divide

_SHARE_SLACK = 0.1


def is_near(share: Any, wanted: float) -> Any:
    """Whether a share selected is as near as tied scores allow: a tenth of the smaller side."""
    return abs(share - wanted) <= _SHARE_SLACK * min(wanted, 1 - wanted)


def confusion_matrices(groups: Groups, actual: Flags, predicted: Flags) -> Indices:
    """Rows by group (unknown first), actual label and predicted label."""
    size = len(groups.names) + 1
    cells = 4 * (groups.codes + 1) + 2 * actual + predicted
    return np.bincount(cells, minlength=4 * size).reshape(size, 2, 2)


@dataclass(frozen=True)
class Disparities:
    """Each metric's numerator and denominator, in each of the groups that are compared."""

    events: Floats
    among: Floats

    @classmethod
    def of(cls, confusion: Floats | Indices, metrics: tuple[str, ...]) -> "Disparities":
        """From each group's counts in the order of `CELLS`. The unlabelled ones may be absent."""
        width = math.prod(confusion.shape[1:])
        cells = confusion.reshape(-1, width).astype(np.float64)

        def total(names: tuple[str, ...]) -> Floats:
            summed: Floats = cells[:, np.isin(CELLS[:width], names)].sum(axis=1)
            return summed

        return cls(
            np.array([total(METRICS[code].numerator) for code in metrics]),
            np.array([total(METRICS[code].denominator) for code in metrics]),
        )

    @property
    def parity(self) -> float:
        """The lowest rate over the highest, on the metric where that is least. NaN if none has."""
        rates = divide(self.events, self.among)
        rates = rates[np.count_nonzero(self.among, axis=1) >= 2]
        if not rates.size:
            return np.nan
        ratios = divide(np.fmin.reduce(rates, axis=1), np.fmax.reduce(rates, axis=1))
        return float(np.fmin.reduce(ratios))

    def margin(self, limit: float) -> float:
        """How many standard errors (Katz's) the parity of any two groups lies above `limit`."""
        log_ratios, errors = self._pairs()
        return float(
            np.fmin.reduce(divide(log_ratios - np.log(limit), errors), axis=None, initial=np.nan)
        )

    def room(self, limit: float, margin: float) -> float:
        """The log ratio of highest to lowest rate that would leave about that margin."""
        return max(0.0, float(-np.log(limit) - margin * self._pairs()[1].max()))

    def is_significant(self, alpha: float) -> bool:
        """Whether any two groups differ by more than chance explains, after Bonferroni."""
        log_ratios, errors = self._pairs()
        metrics, groups = self.among.shape
        z = -ndtri(alpha / max(1, metrics * groups * (groups - 1)))
        return bool((log_ratios > z * errors).any())

    def _pairs(self) -> tuple[Floats, Floats]:
        # A half keeps a rate of 0 finite, and leaves a group with no rows wholly uncertain.
        events, among = self.events + 0.5, self.among + 1
        logs, variances = np.log(events / among), 1 / events - 1 / among
        return (
            logs[:, :, np.newaxis] - logs[:, np.newaxis],
            np.sqrt(variances[:, :, np.newaxis] + variances[:, np.newaxis])
            * ~np.eye(logs.shape[1], dtype=bool),
        )
