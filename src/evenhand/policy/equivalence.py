"""The verdict of each test in a policy, from the size of its gap and the weight of evidence."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from evenhand.limits import MAX_PEOPLE
from evenhand.policy.settings import Policy
from evenhand.statistics.contingency import holm
from evenhand.statistics.exact import fisher_p_value
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.pairs import Floats, Pairs, divide

_GROWTH_STEP = 1.2


@dataclass(frozen=True)
class Equivalence:
    verdict: list[str]
    p_adjusted: Floats
    rows_needed: Floats
    """Rows in all, today's included. NaN unless inconclusive, and if no number would do."""


def equivalence_test(pairs: Pairs, p_values: Floats, policy: Policy, rows: float) -> Equivalence:
    """Judge one model's tests together. Both groups of each pair must have people."""
    low, high = policy.band
    strict_alpha = policy.alpha / max(len(pairs), 1)
    z_pass, z_fail = -ndtri(policy.alpha / 2), -ndtri(strict_alpha / 2)
    # A score interval clears an edge exactly when the score at that edge passes its z.
    depth = np.minimum(parity_score(pairs, low), -parity_score(pairs, high))
    p_adjusted = holm(p_values)
    verdict = np.select(
        [pairs.x + pairs.x0 == 0, depth >= z_pass, (depth < -z_fail) & (p_adjusted < policy.alpha)],
        ["undefined", "pass", "fail"],
        "inconclusive",
    )

    total = pairs.n + pairs.n0
    growth = (divide(np.where(depth > 0, z_pass, z_fail), depth) ** 2 * (total - 1) + 1) / total
    growth[(verdict != "inconclusive") | (growth * rows > MAX_PEOPLE)] = np.nan
    outside = (depth < 0) & ~np.isnan(growth)
    growth[outside] = _until_significant(pairs[outside], growth[outside], strict_alpha)
    return Equivalence(verdict.tolist(), p_adjusted, np.ceil(growth * rows))


def explain(verdict: str, rows_needed: float, policy: Policy) -> str:
    band = f"the band of {policy.band[0]:g} to {policy.band[1]:g}"
    if verdict == "pass":
        return f"The interval lies inside {band}."
    if verdict == "fail":
        return f"Parity lies outside {band}, by more than chance explains."
    if np.isnan(rows_needed):
        return f"Parity lies on the edge of {band}, so more rows would not settle it."
    return (
        f"Too few rows to tell whether parity lies inside {band}: "
        f"about {rows_needed:,.0f} in all would settle it."
    )


def _until_significant(pairs: Pairs, growth: Floats, alpha: float) -> Floats:
    """Raise each growth until Fisher's test agrees, which in tiny groups it does last."""
    growth = np.maximum(growth, 1)
    short = np.arange(len(pairs))
    while len(short):
        some, times = pairs[short], growth[short]
        grown = Pairs(*(np.round(count * times) for count in (some.x, some.n, some.x0, some.n0)))
        short = short[(fisher_p_value(grown) >= alpha) | (times == 1)]
        growth[short] *= _GROWTH_STEP
    return growth
