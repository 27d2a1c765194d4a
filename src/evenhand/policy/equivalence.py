"""The verdict of each test in a policy, from the size of its gap and the weight of evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from evenhand.limits import MAX_PEOPLE
from evenhand.policy.settings import Policy
from evenhand.statistics.contingency import holm
from evenhand.statistics.exact import fisher_p_value
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.pairs import Flags, Floats, Pairs, divide

_GROWTH_STEP = 1.2
_ROUNDING = 1e-12  # In floating point, 0.16 / 0.2 falls below 0.8.


@dataclass(frozen=True)
class Equivalence:
    verdict: NDArray[Any]
    evidence: NDArray[Any]
    """Of a failure: `shown` if its interval lies outside the band, and else `likely`."""
    depth: Floats
    p_adjusted: Floats
    rows_needed: Floats
    """Rows in all, today's included. NaN unless inconclusive, and if no number would do."""


def band_of(policy: Policy, both_orders: Flags | bool) -> tuple[Floats, Floats]:
    low, high = policy.band
    return (
        np.where(both_orders, max(low, 1 / high), low),
        np.where(both_orders, min(high, 1 / low), high),
    )


def depth_in_band(pairs: Pairs, band: tuple[Floats, Floats]) -> Floats:
    """The z by which parity lies inside the nearer edge; negative outside it.

    A score interval clears an edge exactly when the score at that edge passes its z.
    """
    return np.minimum(parity_score(pairs, band[0]), -parity_score(pairs, band[1]))


def is_outside(parity: Floats, band: tuple[Floats, Floats]) -> Flags:
    return np.asarray((parity < band[0] * (1 - _ROUNDING)) | (parity > band[1] * (1 + _ROUNDING)))


def equivalence_test(
    pairs: Pairs,
    p_values: Floats,
    policy: Policy,
    rows: float,
    *,
    both_orders: Flags | bool = False,
    tests: int = 0,
) -> Equivalence:
    """Judge a family together. Both groups of each pair must have people.

    `tests` is the family's size, where some of it was not computed.
    """
    band, tests = band_of(policy, both_orders), policy.family_size(max(tests, len(pairs), 1))
    strict_alpha = policy.alpha / tests
    z_pass, z_fail = -ndtri(policy.alpha / 2), -ndtri(strict_alpha / 2)
    depth, p_adjusted = depth_in_band(pairs, band), holm(p_values, tests)
    outside = is_outside(pairs.parity, band)
    likely = outside & (p_adjusted < policy.alpha)
    shown = likely & (depth < -z_fail)
    verdict = np.select(
        [
            pairs.x + pairs.x0 == 0,
            depth >= z_pass,
            likely if policy.fail_when == "likely" else shown,
        ],
        ["undefined", "pass", "fail"],
        "inconclusive",
    ).astype(object)
    evidence = np.where(verdict == "fail", np.where(shown, "shown", "likely"), np.array(None))

    total = pairs.n + pairs.n0
    z = np.where(outside & (policy.fail_when == "likely"), parity_score(pairs, 1), depth)
    growth = (divide(np.where(depth > 0, z_pass, z_fail), z) ** 2 * (total - 1) + 1) / total
    growth[(verdict != "inconclusive") | (growth > MAX_PEOPLE / max(rows, 1))] = np.nan
    outside &= ~np.isnan(growth)
    growth[outside] = _until_significant(pairs[outside], growth[outside], strict_alpha)
    return Equivalence(verdict, evidence, depth, p_adjusted, np.ceil(growth * rows))


def explain(verdict: str, evidence: str | None, rows_needed: float, policy: Policy) -> str:
    band = f"the band of {policy.band[0]:g} to {policy.band[1]:g}"
    if verdict == "pass":
        return f"The interval lies inside {band}."
    if evidence == "shown":
        return f"Parity lies outside {band}, by more than chance explains."
    if evidence == "likely":
        return f"Parity lies outside {band}, and the gap is more than chance explains."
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
        tables, same = grown.distinct()
        short = short[(fisher_p_value(tables)[same] >= alpha) | (times == 1)]
        growth[short] *= _GROWTH_STEP
    return growth
