"""The verdict of each test, from the size of its disparity and the weight of evidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from evenhand.limits import MAX_PEOPLE
from evenhand.policy import reasons
from evenhand.policy.settings import Policy
from evenhand.statistics.contingency import holm
from evenhand.statistics.estimates import Contrast, LogContrast
from evenhand.statistics.pairs import Flags, Floats, divide, scatter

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
    strict_lb: Floats
    strict_ub: Floats
    """Of a likely failure, the parity's interval at the level that would have shown it."""


def band_of(
    policy: Policy, both_orders: Flags | bool, metrics: NDArray[Any] | str = ""
) -> tuple[Floats, Floats]:
    """The band of each test, given its metric."""
    low, high = np.array(policy.band)
    if policy.bands or policy.max_difference:
        places, codes = pd.factorize(np.ravel(metrics))
        low, high = np.reshape([policy.band_for(code) for code in codes], (-1, 2))[places].T
    both_orders = both_orders & (low > 0)
    return (
        np.where(both_orders, np.maximum(low, 1 / high), low),
        np.where(both_orders, np.minimum(high, 1 / low), high),
    )


def depth_in_band(contrast: Contrast | LogContrast, band: tuple[Floats, Floats]) -> Floats:
    """The z by which parity lies inside the nearer edge; negative outside it.

    A score interval clears an edge exactly when the score at that edge passes its z.
    """
    return np.minimum(contrast.score(band[0]), -contrast.score(band[1]))


def is_outside(parity: Floats, band: tuple[Floats, Floats]) -> Flags:
    low, high = band
    return np.asarray((parity < low - _ROUNDING * abs(low)) | (parity > high * (1 + _ROUNDING)))


def equivalence_test(
    contrast: Contrast,
    p_values: Floats,
    policy: Policy,
    rows: float,
    *,
    both_orders: Flags | bool = False,
    tests: int = 0,
    metrics: NDArray[Any] | str = "",
) -> Equivalence:
    """Judge a family together.

    Args:
        contrast: Its tests, each of which must be comparable.
        p_values: Of each, before any correction.
        policy: What counts as fair enough.
        rows: The audit's rows, from which those needed are scaled.
        both_orders: Which tests are held to the band with either group on top.
        tests: The family's size, where some of it was not computed.
        metrics: Of each test, where some have a band of their own.
    """
    band, tests = (
        band_of(policy, both_orders, metrics),
        policy.family_size(max(tests, len(contrast), 1)),
    )
    strict_alpha = policy.family_alpha / tests
    z_pass, z_fail = -ndtri(policy.alpha / 2), -ndtri(strict_alpha / 2)
    depth, p_adjusted = depth_in_band(contrast, band), holm(p_values, tests)
    outside = is_outside(contrast.effect, band)
    verdict, evidence = verdicts(contrast.effect, depth, outside, p_adjusted, policy, tests)
    z = np.where(outside & (policy.fail_when == "likely"), contrast.z, depth)
    growth = contrast.growth(divide(np.where(depth > 0, z_pass, z_fail), z))
    growth[(verdict != "inconclusive") | (growth > MAX_PEOPLE / max(rows, 1))] = np.nan
    outside &= ~np.isnan(growth)
    growth[outside] = contrast[outside].until_significant(growth[outside], strict_alpha)
    is_likely = evidence == "likely"
    strict = (scatter(end, is_likely) for end in contrast[is_likely].interval(1 - strict_alpha))
    return Equivalence(verdict, evidence, depth, p_adjusted, np.ceil(growth * rows), *strict)


def verdicts(
    parity: Floats, depth: Floats, outside: Flags, p_adjusted: Floats, policy: Policy, tests: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each one's verdict, and the evidence of a failure, in a family of so many `tests`."""
    likely = outside & (p_adjusted < policy.family_alpha)
    shown = likely & (depth < ndtri(policy.family_alpha / tests / 2))
    cases = {
        "undefined": np.isnan(parity),
        "pass": depth >= -ndtri(policy.alpha / 2),
        "fail": likely if policy.fail_when == "likely" else shown,
    }
    verdict = np.select(list(cases.values()), list(cases), "inconclusive").astype(object)
    return verdict, np.where(verdict == "fail", np.where(shown, "shown", "likely"), np.array(None))


def explain(
    verdict: str, evidence: str | None, rows_needed: float, limits: tuple[float, float]
) -> str:
    band = f"the band of {limits[0]:.4g} to {limits[1]:.4g}"
    gap = "Parity" if limits[0] > 0 else "The difference"
    if verdict == "undefined":
        return reasons.BOTH_ZERO
    if verdict == "pass":
        return f"The interval lies inside {band}."
    if evidence == "disputed":
        return f"{gap} lies outside {band} by the linear estimate, but not by the weighted one."
    if evidence == "shown":
        return f"{gap} lies outside {band}, by more than chance explains."
    if evidence == "likely":
        return f"{gap} lies outside {band}, and the gap is more than chance explains."
    if rows_needed == np.inf:
        return f"{gap} is shown to lie neither inside {band} nor outside it."
    if np.isnan(rows_needed):
        return f"{gap} lies on the edge of {band}, so more rows would not settle it."
    return (
        f"Too few rows to tell whether {gap.lower()} lies inside {band}: "
        f"about {rows_needed:,.0f} in all would settle it."
    )
