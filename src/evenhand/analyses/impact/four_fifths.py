"""Tests for the rows below four fifths that the policy's own tests would pass over."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.impact.tables import GoodOutcomes
from evenhand.policy.comparisons import Comparisons
from evenhand.policy.equivalence import band_of, equivalence_test, is_outside
from evenhand.policy.family import Family
from evenhand.policy.settings import Policy
from evenhand.policy.tables import stacked
from evenhand.statistics.estimates import Rates
from evenhand.statistics.metrics import IMPACT, PositiveIs
from evenhand.statistics.pairs import Pairs, divide

_UNJUDGED = "It is below four fifths, which no pass may hide. Add pp to the policy's metrics."


def four_fifths_tests(
    attributes: Sequence[GoodOutcomes], policy: Policy, positive_is: PositiveIs
) -> pd.DataFrame:
    """Such a row arises where the policy leaves `pp` out, or where `pp` is the rate of a bad
    outcome that most people get. Its p-value is that of `pp`, corrected over as many tests."""
    if policy.compare != "all":
        return pd.DataFrame()
    sizes = [np.count_nonzero(rates.n) for rates in attributes]
    family = sum(size * (size - 1) // 2 for size in sizes) * len(policy.tested_metrics)
    return stacked(_tests(rates, policy, positive_is, int(family)) for rates in attributes)


def _tests(
    rates: GoodOutcomes, policy: Policy, positive_is: PositiveIs, family: int
) -> pd.DataFrame:
    groups, attribute, band = rates.groups, rates.attribute, band_of(policy, True)
    is_large = (groups.people >= policy.min_group_size) & (rates.n > 0)
    if (top := rates.highest(is_large)) is None:
        return pd.DataFrame()
    pairs = Pairs.of(rates.x, rates.n, rates.x[top], rates.n[top])
    is_below = is_large & is_outside(pairs.parity, (np.minimum(band[0], 0.8), np.array(np.inf)))
    if is_judged := "pp" in policy.tested_metrics:
        others = Pairs(pairs.n - pairs.x, pairs.n, pairs.n0 - pairs.x0, pairs.n0)
        is_tested = is_outside((others if positive_is == "bad" else pairs).parity, band)
        is_below &= ~is_tested | (attribute.doubts(groups.groups) & (top > 0))
    if not len(own := np.flatnonzero(is_below)):
        return pd.DataFrame()
    estimate, other = (
        Rates(divide(rates.x, rates.n), np.nan * rates.n, rates.x, rates.n),
        np.full_like(own, top),
    )
    counted: dict[str, Any] = {
        "numerator": rates.selected,
        "denominator": groups.sizes,
        "rate": estimate.value,
    }
    rows = Comparisons.of(
        attribute, IMPACT, groups.groups, estimate, group_size=groups.people, **counted
    ).rows
    contrast = estimate.against(own, other)
    found = equivalence_test(
        contrast, contrast.p_value(), policy, groups.sizes.sum(), both_orders=True, tests=family
    )
    tests = Family(rows, estimate, own, other, found, policy, positive_is).table(
        np.arange(len(own))
    )
    if is_judged:
        return tests
    unjudged = tests.drop(columns=["evidence", "p_adjusted", "rows_needed"])
    return unjudged.assign(verdict="inconclusive", reason=_UNJUDGED)
