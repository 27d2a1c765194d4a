"""Whether a scale's items hang together."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from evenhand.statistics.pairs import Floats

_ROUNDING = 1e-12


class Reliability(NamedTuple):
    """A row of the reliability table."""

    scale: str
    items: int
    n: int
    """The people who answered every item. Alpha is computed on them."""
    alpha: float
    suspect_items: str | None
    """Items that correlate negatively with the rest, and are probably keyed the wrong way."""
    reason: str | None


def reliability(scale: str, items: Sequence[str], answers: Floats) -> Reliability:
    """Cronbach's alpha of answers that are already reversed, one column per item."""
    complete = answers[~np.isnan(answers).any(axis=1)]
    people, k = complete.shape

    def undefined(reason: str) -> Reliability:
        return Reliability(scale, k, people, math.nan, None, reason)

    if k < 2:
        return undefined("Alpha needs two or more items.")
    if people < 2:
        return undefined("Fewer than two people answered every item.")
    covariance = np.cov(complete, rowvar=False)
    with_the_rest = covariance.sum(axis=1) - covariance.diagonal()
    suspects = ", ".join(compress(items, with_the_rest < -_ROUNDING)) or None
    if covariance.sum() <= _ROUNDING:
        return undefined("Everyone has the same total.")._replace(suspect_items=suspects)
    alpha = k / (k - 1) * (1 - covariance.trace() / covariance.sum())
    return Reliability(scale, k, people, float(alpha), suspects, None)
