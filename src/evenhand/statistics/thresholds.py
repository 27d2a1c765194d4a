"""Where to cut a distribution: at round numbers, and far enough apart."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from evenhand.statistics.pairs import Floats
from evenhand.statistics.sketch import Sample

_ROUNDING = 1e-6


def round_thresholds(sample: Sample, bins: int) -> Floats:
    """Each value but the least if there are at most `bins`, or else quantiles made round.

    A value equal to a threshold belongs to the bin above it.

    >>> round_thresholds(Sample.of(np.arange(1000.0) + 0.37).sketch(), 5)
    array([200., 400., 600., 800.])
    """
    if len(sample.values) <= bins:
        return sample.values[1:]
    limits = sample.quantiles((np.arange(bins) + 0.5) / bins)
    cuts = [roundest(float(low), float(high)) for low, high in pairwise(limits) if low < high]
    return np.array(cuts, dtype=float)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`.

    >>> roundest(34, 35), roundest(41_870.5, 42_310.25)
    (35.0, 42000.0)
    """
    middle = low / 2 + high / 2
    coarsest = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    precisions = range(coarsest, coarsest + 18)
    rounded = (round(near, places) + 0.0 for places in precisions for near in (middle, high))
    return next((number for number in rounded if low < number <= high), high)


def pooled_starts(sizes: Floats, least: float) -> NDArray[np.intp]:
    """Where to begin runs of bins, so that each row of `sizes` has none or `least` in each run.

    >>> pooled_starts(np.array([[2.0, 3, 9, 0, 5, 1]]), 5)
    array([0, 2, 3])
    """
    so_far = sizes.cumsum(axis=1)
    starts, before = [0], np.zeros(len(sizes))
    for start in range(1, sizes.shape[1]):
        sides = np.stack([so_far[:, start - 1] - before, so_far[:, -1] - so_far[:, start - 1]])
        is_empty = sides < _ROUNDING
        if (is_empty | (sides > least - _ROUNDING)).all() and not is_empty.all(axis=1).any():
            starts.append(start)
            before = so_far[:, start - 1]
    return np.array(starts)
