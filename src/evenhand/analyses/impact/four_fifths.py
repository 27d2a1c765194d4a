"""Tests for the rows below four fifths that the policy's own tests would pass over."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.analyses.impact.tables import GoodOutcomes
from evenhand.policy.equivalence import band_of, equivalence_test, explain, is_outside
from evenhand.policy.harm import PositiveIs
from evenhand.policy.settings import Policy
from evenhand.policy.tests_table import tests_table
from evenhand.statistics.exact import fisher_p_value
from evenhand.statistics.intervals import parity_interval
from evenhand.statistics.metrics import IMPACT
from evenhand.statistics.pairs import Pairs

_UNJUDGED = "It is below four fifths, which no pass may hide. Add pp to the policy's metrics."


def four_fifths_tests(
    attributes: Sequence[GoodOutcomes], policy: Policy, positive_is: PositiveIs
) -> pd.DataFrame:
    """Such a row arises where the policy leaves `pp` out, or where `pp` is the rate of a bad
    outcome that most people get. Its p-value is that of `pp`, corrected over as many tests."""
    if policy.compare != "all":
        return tests_table([])
    sizes = [np.count_nonzero(rates.n) for rates in attributes]
    family = sum(size * (size - 1) // 2 for size in sizes) * len(policy.tested_metrics)
    return tests_table(_tests(rates, policy, positive_is, int(family)) for rates in attributes)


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
    pairs, people = pairs[is_below], groups.people[is_below]
    found = equivalence_test(
        pairs, fisher_p_value(pairs), policy, groups.sizes.sum(), both_orders=True, tests=family
    )
    cases = zip(found.verdict, found.evidence, found.rows_needed, strict=True)
    judged = vars(found) | {"reason": [explain(*case, policy) for case in cases]}
    lb, ub = parity_interval(pairs, policy.conf_level)
    difference = pairs.x / pairs.n - pairs.x0 / pairs.n0
    return pd.DataFrame(
        {
            "attribute": attribute.name,
            "group": np.array(groups.groups)[is_below],
            "against": groups.groups[top],
            "privileged": attribute.privileged,
            "metric": IMPACT.code,
            "numerator": rates.selected[is_below],
            "denominator": groups.sizes[is_below],
            "rate": pairs.x / pairs.n,
            "against_rate": pairs.x0 / pairs.n0,
            "parity": pairs.parity,
            "parity_lb": lb,
            "parity_ub": ub,
            "difference": difference,
            "people_affected": -difference * people,
            "group_size": people,
            "against_size": groups.people[top],
            **(judged if is_judged else {"verdict": "inconclusive", "reason": _UNJUDGED}),
        }
    )
