"""The change in accuracy between two models that were scored on the same people."""

import numpy as np
from scipy.special import ndtri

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
