"""The Mantel-Haenszel test: two groups compared within strata, which lie along the last axis."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from evenhand.statistics.pairs import Floats, Pairs, divide


class Stratified(NamedTuple):
    statistic: Floats
    p_value: Floats
    odds_ratio: Floats
    odds_ratio_lb: Floats
    odds_ratio_ub: Floats


def mantel_haenszel(pairs: Pairs, conf_level: float = 0.95) -> Stratified:
    """The test with R's continuity correction, and the common odds ratio.

    Its interval is Robins, Breslow and Greenland's, and is NaN at a ratio of 0 or infinity.
    Everything is NaN if no stratum has both groups and both outcomes.
    """
    a, b, c, d = pairs.cells
    total = np.maximum(a + b + c + d, 2)  # A smaller stratum adds 0 to every sum anyway.
    agree, disagree = a * d / total, b * c / total
    top, bottom = agree.sum(axis=-1), disagree.sum(axis=-1)

    excess = np.abs(top - bottom)
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    variance = (margins / (total**2 * (total - 1))).sum(axis=-1)
    statistic = divide((excess - 0.5 * (excess >= 0.5)) ** 2, variance)

    shares = divide(agree, top[..., None]) + divide(disagree, bottom[..., None])
    spreads = divide(a + d, top[..., None]) + divide(b + c, bottom[..., None])
    error = np.sqrt((shares * spreads / (2 * total)).sum(axis=-1))
    ratio, factor = divide(top, bottom), np.exp(ndtri((1 + conf_level) / 2) * error)
    return Stratified(statistic, chdtrc(1, statistic), ratio, ratio / factor, ratio * factor)


def breslow_day(pairs: Pairs, odds_ratio: float) -> float:
    """The p-value of the test that all strata have this common odds ratio; NaN with under two.

    A stratum that expects under one person in some cell is left out: chi-squared is no guide there.
    """
    if not 0 < odds_ratio < np.inf:
        return np.nan
    n, n0, selected = pairs.n, pairs.n0, pairs.x + pairs.x0
    # The first cell at which the margins have that ratio: a quadratic's root, in a stable form.
    slope, product = n0 - selected + odds_ratio * (n + selected), odds_ratio * n * selected
    root = np.sqrt(np.maximum(slope**2 - 4 * (odds_ratio - 1) * product, 0))
    x = divide(2 * product, slope + root)
    expected = Pairs(x, n, selected - x, n0).cells
    if (used := (expected >= 1).all(axis=0)).sum() < 2:
        return np.nan
    statistic = ((pairs.x - x)[used] ** 2 * (1 / expected[:, used]).sum(axis=0)).sum()
    return float(chdtrc(used.sum() - 1, statistic))


def weighted_rates(pairs: Pairs) -> tuple[Floats, Floats, Floats]:
    """The two rates under Mantel and Haenszel's weights, and the standard error of their log ratio.

    The error is Greenland and Robins's (1985). All are NaN if no stratum has both groups.
    """
    total = np.maximum(pairs.n + pairs.n0, 1)
    top, bottom = (
        (pairs.x * pairs.n0 / total).sum(axis=-1),
        (pairs.x0 * pairs.n / total).sum(axis=-1),
    )
    weight = (pairs.n * pairs.n0 / total).sum(axis=-1)
    spread = pairs.n * pairs.n0 * (pairs.x + pairs.x0) - pairs.x * pairs.x0 * total
    variance = divide(np.maximum(spread / total**2, 0).sum(axis=-1), top * bottom)
    return divide(top, weight), divide(bottom, weight), np.sqrt(variance)
