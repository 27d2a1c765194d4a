"""Which candidate to deliver, from what each does on the fitting rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from evenhand.modeling.alternatives.candidates import Fitted
from evenhand.modeling.alternatives.disparities import Disparities, is_near
from evenhand.policy.settings import Policy
from evenhand.rules.arguments import Indices
from evenhand.statistics.pairs import Floats

_GAP_ALPHA = 0.01
NEGLIGIBLE_ACCURACY = 0.001
_POWER = 0.95


def accuracy(confusion: Indices) -> float:
    return float(confusion.sum(axis=0).trace() / confusion.sum())


@dataclass(frozen=True)
class Tried:
    """A trained candidate, and its decisions on the fitting rows."""

    fitted: Fitted
    confusion: Indices
    """By group (unknown first), actual label and predicted label."""
    evidence: Floats
    """The same counts, with any training rows that can be trusted to show who is selected."""
    disparities: Disparities
    """Those of the evidence."""

    @property
    def share(self) -> float:
        return float(self.confusion[..., 1].sum() / self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return accuracy(self.confusion)

    @property
    def informedness(self) -> float:
        """The true less the false positive rate: 0 for a lottery."""
        pooled = self.confusion.sum(axis=0)
        return float(np.diff(pooled[:, 1] / pooled.sum(axis=1)).item())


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

    @property
    def has_disparity(self) -> bool:
        baseline = self.baseline
        return self.margin(baseline) < self.safe_margin and baseline.disparities.is_significant(
            _GAP_ALPHA
        )

    def margin(self, tried: Tried) -> float:
        return tried.disparities.margin(self.limit)

    def is_comparable(self, tried: Tried) -> bool:
        """Selecting more people closes a ratio for free, and so does selecting at random."""
        return (
            bool(is_near(tried.share, self.baseline.share))
            and tried.informedness >= self.baseline.informedness / 2
        )

    def safe(self, candidates: Sequence[Tried]) -> list[Tried]:
        return [
            c for c in candidates if self.is_comparable(c) and self.margin(c) >= self.safe_margin
        ]

    def least_accuracy(self, safe: Sequence[Tried]) -> float:
        """What the policy allows, or else about what the cheapest safe candidate costs."""
        allowed = self.baseline.accuracy - self.policy.max_accuracy_loss
        if not safe:
            return allowed
        return min(allowed, max(c.accuracy for c in safe) - NEGLIGIBLE_ACCURACY)

    def choose(self, candidates: Sequence[Tried]) -> Tried:
        """The most accurate that is safely inside the band, or else the fairest affordable one.

        An audit of one that is only just inside would seldom show it, so a wider margin is
        preferred while it is affordable.
        """
        safe = self.safe(candidates)
        affordable = [
            c
            for c in safe or candidates
            if self.is_comparable(c) and c.accuracy >= self.least_accuracy(safe)
        ]
        if safe:
            return max(
                affordable, key=lambda c: (min(self.margin(c), self.ample_margin), c.accuracy)
            )
        return max([self.baseline, *affordable], key=lambda c: np.nan_to_num(c.disparities.parity))
