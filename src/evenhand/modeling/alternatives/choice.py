"""Which candidate to deliver, from how near to parity each comes on the fitting rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from evenhand.modeling.alternatives.candidates import Candidate
from evenhand.modeling.merit import Performance
from evenhand.modeling.model import Model
from evenhand.policy.settings import Policy
from evenhand.statistics.metrics import ALL_METRICS, CELLS
from evenhand.statistics.pairs import Floats, divide

_DISPARITY_ALPHA = 0.01
NEGLIGIBLE_ACCURACY = 0.001
_POWER = 0.95


@dataclass(frozen=True)
class Disparities:
    """Each metric's numerator and denominator, in each of the groups that are compared."""

    events: Floats
    among: Floats

    @classmethod
    def of(cls, confusion: Floats, metrics: tuple[str, ...]) -> "Disparities":
        """From each group's counts in the order of `CELLS`."""
        cells = confusion.reshape(-1, len(CELLS))

        def total(names: tuple[str, ...]) -> Floats:
            summed: Floats = cells[:, np.isin(CELLS, names)].sum(axis=1)
            return summed

        return cls(
            np.array([total(ALL_METRICS[code].numerator) for code in metrics]),
            np.array([total(ALL_METRICS[code].denominator) for code in metrics]),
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
        errors = np.sqrt(variances[:, :, np.newaxis] + variances[:, np.newaxis])
        errors[:, np.eye(logs.shape[1], dtype=bool)] = 0
        return logs[:, :, np.newaxis] - logs[:, np.newaxis], errors


@dataclass(frozen=True)
class Tried:
    """A candidate, and its decisions on the fitting rows."""

    candidate: Candidate
    model: Model | None
    """None for the deployed decisions."""
    confusion: Floats
    """By group (unknown first), label and decision."""
    evidence: Floats
    """The same counts, with any training rows that can be trusted to show who is selected."""
    disparities: Disparities
    """Those of the evidence."""
    performance: Performance

    @property
    def merit(self) -> float:
        return self.performance.merit


@dataclass(frozen=True)
class Goal:
    """What the policy asks of a model that is to replace this baseline."""

    policy: Policy
    baseline: Tried

    @property
    def limit(self) -> float:
        """The lowest ratio of two rates at which both of their orders lie inside the band."""
        return max(self.policy.band[0], 1 / self.policy.band[1])

    @property
    def safe_margin(self) -> float:
        """At this margin, parity is inside the band with the policy's confidence."""
        return float(-ndtri(self.policy.alpha))

    @property
    def ample_margin(self) -> float:
        """At this margin, the audit would nearly always pass on as many rows as are measured."""
        ratio = self.baseline.evidence.sum() / self.baseline.confusion.sum()
        to_pass = -ndtri(self.policy.alpha / 2) * np.sqrt(ratio)
        return float(to_pass + ndtri(_POWER) * np.sqrt(1 + ratio))

    def has_disparity(self, tried: Tried) -> bool:
        is_significant = tried.disparities.is_significant(_DISPARITY_ALPHA)
        return is_significant and self.margin(tried) < self.safe_margin

    def margin(self, tried: Tried) -> float:
        return tried.disparities.margin(self.limit)

    def is_comparable(self, tried: Tried) -> bool:
        return tried is self.baseline or not tried.performance.flaw(self.baseline.performance)

    def safe(self, candidates: Sequence[Tried]) -> list[Tried]:
        return [
            c for c in candidates if self.is_comparable(c) and self.margin(c) >= self.safe_margin
        ]

    def least_merit(self, safe: Sequence[Tried]) -> float:
        """What the policy allows, or else about what the cheapest safe candidate costs."""
        allowed = self.baseline.merit - self.policy.max_accuracy_loss
        if not safe:
            return allowed
        return min(allowed, max(c.merit for c in safe) - NEGLIGIBLE_ACCURACY)

    def choose(self, candidates: Sequence[Tried], otherwise: Tried) -> Tried:
        """The most accurate that is safely inside the band, or else the fairest affordable one.

        An audit of one that is only just inside would seldom show it, so a wider margin is
        preferred while it is affordable.
        """
        safe = self.safe(candidates)
        affordable = [
            c
            for c in safe or candidates
            if self.is_comparable(c) and c.merit >= self.least_merit(safe)
        ]
        if safe:
            return max(affordable, key=lambda c: (min(self.margin(c), self.ample_margin), c.merit))
        return max([otherwise, *affordable], key=lambda c: np.nan_to_num(c.disparities.parity))
