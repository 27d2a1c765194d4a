"""Differences within pairs: two models on the same people, or one on two versions of a case."""

import numpy as np
from scipy.special import betainc, ndtri, stdtr, stdtrit

from evenhand.statistics.pairs import Floats, scatter
from evenhand.statistics.roots import find_roots


def mean_change(
    gained: Floats, lost: Floats, n: Floats, conf_level: float = 0.95
) -> tuple[float, float, float]:
    """The mean of (gained - lost) / n over separate sets of people, and its bounds.

    One set gives Tango's (1998) score interval, which keeps a width when the models never
    disagree. Several are combined by Zou and Donner's (2008) sum of squared distances.
    """
    z = ndtri((1 + conf_level) / 2)
    change = (gained - lost) / n
    down = np.linalg.norm(change - _lower_bound(gained, lost, n, z)) / len(n)
    up = np.linalg.norm(change + _lower_bound(lost, gained, n, z)) / len(n)
    return float(change.mean()), float(change.mean() - down), float(change.mean() + up)


def net_flips(
    differences: Floats, pairs: Floats, conf_level: float = 0.95
) -> tuple[float, float, float, float]:
    """The mean difference in decisions, its bounds and p-value, where so many `pairs` have each.

    Whole flips get Tango's interval and McNemar's exact test. Differences of means get Student's,
    which with few flips must claim no more than those two would of none, and of all one way.
    """
    gained, lost, n = pairs[differences > 0].sum(), pairs[differences < 0].sum(), pairs.sum()
    if np.isin(differences, (-1, 0, 1)).all():
        p_value = (
            2 * betainc(max(gained, lost), min(gained, lost) + 1, 0.5) if gained != lost else 1
        )
        figures = mean_change(np.array([gained]), np.array([lost]), np.array([n]), conf_level)
        return *figures, min(p_value, 1)
    mean, df, z = differences @ pairs / n, max(n - 1, 1), ndtri((1 + conf_level) / 2)
    se = max(np.sqrt((differences - mean) ** 2 @ pairs / df / n), 1e-200)
    reach = max(stdtrit(df, (1 + conf_level) / 2) * se, z**2 / (n + z**2))
    p_value = max(2 * stdtr(df, -abs(mean) / se), 2.0 ** (1 - gained - lost))
    return mean, max(mean - reach, -1), min(mean + reach, 1), min(p_value, 1)


def _lower_bound(gained: Floats, lost: Floats, n: Floats, z: float) -> Floats:
    bounded = lost < n
    gained, lost, n = gained[bounded], lost[bounded], n[bounded]

    def excess(stretched: Floats) -> Floats:
        change = np.tanh(stretched)
        slope = (2 * n - gained + lost) * change - gained - lost
        root = np.sqrt(np.maximum(slope**2 + 8 * n * lost * change * (1 - change), 0))
        variance = (root - slope) / 2 + n * change * (1 - change)
        return np.asarray(z - (gained - lost - n * change) / np.sqrt(np.maximum(variance, 1e-200)))

    guess, error = np.arctanh((gained - lost) / (n + 1)), np.sqrt(gained + lost + 1) / n
    return scatter(np.tanh(find_roots(excess, guess, error)), bounded, -1)
