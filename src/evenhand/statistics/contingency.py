"""Tests that the rates of several groups are all equal, and Holm's correction.

Groups lie along the first axis of `x` and `n`; further axes hold separate tests. A group with
nobody in it is left out, and fewer than two groups give NaN.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, gammaln

from evenhand.statistics.pairs import Floats, divide


class ChiSquared(NamedTuple):
    statistic: Floats
    df: Floats
    p_value: Floats


def chi_squared(x: Floats, n: Floats) -> ChiSquared:
    """Pearson's test, with Yates's correction for two groups; NaN if all rates are 0, or all 1."""
    df = (n > 0).sum(axis=0) - 1.0
    df = np.where(df > 0, df, np.nan)
    rate = divide(x.sum(axis=0), n.sum(axis=0))
    gap = np.maximum(np.abs(x - n * rate) - 0.5 * (df == 1), 0)
    terms = np.where(n > 0, divide(gap**2, n * rate * (1 - rate)), 0)
    statistic = np.where(df > 0, terms.sum(axis=0), np.nan)
    return ChiSquared(statistic, df, chdtrc(df, statistic))


def log_bayes_factor(x: Floats, n: Floats, prior: Floats | float = 1) -> Floats:
    """Gunel and Dickey's log BF10 for unequal rates, under joint multinomial sampling."""
    groups = np.where((n > 0).sum(axis=0) > 1, (n > 0).sum(axis=0), np.nan)

    def evidence(counts: Floats, size: Floats | int, concentration: Floats | float) -> Floats:
        cells = (gammaln(counts + concentration) - gammaln(concentration)).sum(axis=0)
        whole = size * concentration
        return np.asarray(cells + gammaln(whole) - gammaln(counts.sum(axis=0) + whole))

    outcomes = np.stack([x.sum(axis=0), (n - x).sum(axis=0)])
    return (
        evidence(np.concatenate([x, n - x]), 2 * groups, prior)
        - evidence(n, groups, 2 * prior - 1)
        - evidence(outcomes, 2, groups * (prior - 1) + 1)
    )


HOLE_ALPHA = 0.01


def is_uneven(missing: NDArray[Any], of: Floats) -> bool:
    """Whether some shares differ, at the level at which holes are judged."""
    return bool(chi_squared(missing.astype(float), of).p_value < HOLE_ALPHA)


def holm(p_values: Floats, tests: int = 0) -> Floats:
    """Holm's adjusted p-values. A family of more `tests` is taken to have the largest ones left."""
    order = np.argsort(p_values)
    adjusted, left = np.empty_like(p_values), max(tests, len(order)) - np.arange(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * left)
    return np.minimum(adjusted, 1)
