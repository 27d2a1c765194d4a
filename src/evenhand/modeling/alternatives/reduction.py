"""Agarwal et al.'s reduction to cost-sensitive learning, followed along its multipliers.

`ExponentiatedGradient` needs dozens of fits, and ends with a lottery between them. Here each fit
moves the multipliers by a secant step, so a handful lead from the disparity to the band.
"""

import numpy as np

from evenhand.statistics.metrics import ALL_METRICS
from evenhand.statistics.pairs import Flags, Floats

_FIRST_SLOPE = 0.9
_SMALLEST_STEP, _LARGEST_STEP = 0.003, 0.8
_SETBACK = 1.5
"""A step that leaves this many times the disparity went too far."""


class Lagrangian:
    """What selecting a row is worth: 1 if that is right, -1 if wrong, plus the moments' terms."""

    def __init__(self, sizes: Floats, compared: Flags, metrics: tuple[str, ...]) -> None:
        """`sizes` is the training rows' weight by group (unknown first) and label."""
        self._shape, self._places = sizes.shape, np.flatnonzero(compared) + 1
        self._rates = list(dict.fromkeys(rate for code in metrics for rate in _rates_of(code)))
        self._sizes = sizes[self._places].clip(1)

    def gains(self, multipliers: Floats) -> Floats:
        """By group and label, from a multiplier for each rate and group, given per row."""
        gains = np.broadcast_to([-1.0, 1.0], self._shape).copy()
        for (labels, _), per_row in zip(self._rates, multipliers, strict=True):
            terms = per_row - np.average(per_row, weights=self._sizes[:, labels[:2]].sum(axis=1))
            gains[self._places[:, np.newaxis], list(labels[:2])] += terms[:, np.newaxis]
        return gains

    def shortfalls(self, confusion: Floats) -> tuple[Floats, Floats]:
        """By rate: how far each group is under-selected, in log odds, and the rate's disparity."""
        counts = np.array([confusion[self._places][:, e].sum(axis=1) for e, _ in self._rates]) + 0.5
        rows = counts.sum(axis=-1)
        decisions = np.array([decision for _, decision in self._rates])[:, np.newaxis]
        log_rates = np.log(np.where(decisions, counts[..., 1], counts[..., 0]) / rows)
        log_odds = np.log(counts[..., 1] / counts[..., 0])
        shares = rows / rows.sum(axis=1, keepdims=True)
        return (
            (shares * log_odds).sum(axis=1, keepdims=True) - log_odds,
            np.ptp(log_rates, axis=1, keepdims=True),
        )


class MultiplierPath:
    """Dual ascent, whose step length is learned from what each step did."""

    def __init__(
        self, lagrangian: Lagrangian, confusion: Floats, multipliers: Floats | None
    ) -> None:
        """Start from the model with these multipliers, if any. `confusion` counts its decisions."""
        self._lagrangian = lagrangian
        self._shortfalls, self._spreads = lagrangian.shortfalls(confusion)
        self._multipliers = np.zeros_like(self._shortfalls) if multipliers is None else multipliers
        self._slope = _FIRST_SLOPE / len(self._multipliers)

    @property
    def disparity(self) -> float:
        """The log ratio of the highest rate to the lowest, where that is greatest."""
        return float(self._spreads.max())

    def towards(self, disparity: float) -> Floats | None:
        """Multipliers that should leave each rate this disparity. None if they barely move."""
        excess = 1 - disparity / self._spreads.clip(1e-3)
        step = self._slope * self._shortfalls * excess
        # A rate with room to spare needs less of its multipliers.
        spare = np.ptp(step, axis=1, keepdims=True)
        eased = (spare / np.ptp(self._multipliers, axis=1, keepdims=True).clip(1e-9)).clip(0, 1)
        step = np.where(excess > 0, step, -eased * self._multipliers)
        if (length := float(np.abs(step).max())) < _SMALLEST_STEP:
            return None
        return np.asarray(self._multipliers + step / max(1, length / _LARGEST_STEP))

    def arrive(self, multipliers: Floats, confusion: Floats, aim: float) -> None:
        """Learn from the decisions of the model that was trained with these multipliers."""
        shortfalls, spreads = self._lagrangian.shortfalls(confusion)
        step = multipliers - self._multipliers
        moved = (step * (self._shortfalls - shortfalls)).sum()
        secant = (step**2).sum() / max(moved, 1e-12)
        if spreads.max() > _SETBACK * max(self.disparity, aim):
            self._slope = min(secant, self._slope / 2)
            return
        self._slope = float(np.clip(secant, self._slope / 3, self._slope * 2))
        self._multipliers, self._shortfalls, self._spreads = multipliers, shortfalls, spreads


def _rates_of(code: str) -> list[tuple[tuple[int, ...], bool]]:
    """The rates to even out: among which labels (2 is none), and whether of being selected or not.

    A metric with no moment of its own, such as precision, is approached through equalized odds.
    """
    metric = ALL_METRICS[code]
    selects = bool({"tp", "fp"} & set(metric.numerator))
    if not metric.needs_labels:
        return [((0, 1, 2), selects)]
    for label, cells in enumerate([{"tn", "fp"}, {"tp", "fn"}]):
        if set(metric.denominator) == cells:
            return [((label,), selects)]
    return [((1,), True), ((0,), True)]
