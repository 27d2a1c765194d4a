"""The range of the scores that a rule was fitted on, and whether new scores share their scale."""

import math

import numpy as np

from evenhand.errors import RefusedError
from evenhand.statistics.pairs import Floats

ScoreRange = tuple[float, float]

_ENOUGH_ROWS = 10
_FAR_FROM_UNIT = 5


def score_range(scores: Floats) -> ScoreRange:
    """The lowest and highest score, rounded outwards so that neither is a person's own."""
    low, high = float(scores.min()), float(scores.max())
    if not 1e-100 < high - low < 1e100:
        return low, high
    digits = 1 - math.ceil(math.log10(high - low))
    step = 10.0**-digits
    return round(math.floor(low / step) * step, digits), round(
        math.ceil(high / step) * step, digits
    )


def require_same_scale(fitted: ScoreRange, scores: Floats) -> None:
    """Refuse scores such as percentages for a rule on probabilities. NaN is no score."""
    (low, high), given = fitted, scores[~np.isnan(scores)]
    if not given.size:
        return
    if low >= 0 and high <= 1:
        differs = bool(np.any(np.abs(given - 0.5) > 1.5))
    else:
        # A long tail may reach beyond what was seen, but not with most of the rows.
        far = (given < 2 * low - high) | (given > 2 * high - low)
        shrunk = high >= _FAR_FROM_UNIT and given.min() >= 0 and given.max() <= 1
        differs = far.mean() > 0.5 or (shrunk and (low > 1 or given.size >= _ENOUGH_ROWS))
    if differs:
        new_low, new_high = score_range(given) if given.size >= _ENOUGH_ROWS else (0, 0)
        these = f"run from {new_low:g} to {new_high:g}" if new_low < new_high else "do not"
        raise RefusedError(
            f"The scores that the rule was fitted on run from {low:g} to {high:g}, and these "
            f"{these}. Put them on the same scale, or fit a rule on this one."
        )
