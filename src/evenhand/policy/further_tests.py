"""Tests that can fail a run beside the overall ones, from whichever analysis.

An undecided one holds up no pass. They are one family, at half the policy's level; those within
single strata belong to the strata's, so that a thousand strata cannot drown the others.
"""

from typing import Any

import numpy as np
import pandas as pd

from evenhand.policy.equivalence import band_of, depth_in_band, explain, is_outside, verdicts
from evenhand.policy.results import IN_PARTS
from evenhand.policy.settings import Policy
from evenhand.policy.tables import stack_columns
from evenhand.statistics.contingency import holm
from evenhand.statistics.estimates import Contrast, LogContrast, MeanContrast
from evenhand.statistics.pairs import scatter

UNJUDGED = dict.fromkeys(["p_value", "depth", "effect"], "float64")
"""The columns that such a test brings in place of a verdict."""


def further_tests(
    contrast: Contrast | LogContrast, policy: Policy, scope: str, **columns: Any
) -> pd.DataFrame:
    """Tests that wait for their family.

    Args:
        contrast: What they compare. One that is not comparable is a test that cannot be computed.
        policy: Its band and level.
        scope: Whom they are among.
        **columns: The others of a test, such as `group`, `rate` and `group_size`.
    """
    is_known, band = (
        contrast.comparable,
        band_of(policy, policy.compare == "all", columns["metric"]),
    )
    known = contrast[is_known]
    lb, ub = known.interval(policy.conf_level)
    figures = {"parity": known.parity, "parity_lb": lb, "parity_ub": ub}
    figures |= {"p_value": known.p_value(), "depth": depth_in_band(known, band)}
    figures["effect"] = known.effect
    if isinstance(known, MeanContrast):
        lb, ub = known.difference_interval(policy.conf_level)
        figures |= {"against_rate": known.other, "difference_lb": lb, "difference_ub": ub}
        columns = {"people_affected": np.nan} | columns
    rows = {name: scatter(values, is_known) for name, values in figures.items()}
    tests = pd.DataFrame(stack_columns([{"reason": None, "scope": scope, **columns, **rows}]))
    difference = tests["rate"] - tests["against_rate"]
    affected = tests.get("people_affected", difference.abs() * tests["group_size"])
    return tests.assign(difference=difference, people_affected=affected)


def with_further_verdicts(tests: pd.DataFrame, policy: Policy) -> pd.DataFrame:
    """Judge the tests that wait. Of those between other groups, only the failures are kept."""
    if not (is_waiting := tests["verdict"].isna()).any():
        return tests
    tests, halved = tests.copy(), policy.halved()
    in_strata = tests["scope"].isin(IN_PARTS)
    for _, family in tests[in_strata | is_waiting].groupby(["model", in_strata]):
        own = family[family["verdict"].isna()]
        effect, depth = own["effect"].to_numpy(), own["depth"].to_numpy()
        size = max(family["parity"].fillna(family["difference_lb"]).count(), 1)
        p_adjusted = holm(own["p_value"].fillna(1).to_numpy(), size)
        outside = is_outside(
            effect, band_of(policy, policy.compare == "all", own["metric"].to_numpy())
        )
        verdict, evidence = verdicts(effect, depth, outside, p_adjusted, halved, size)
        why = [
            reason or explain(said, sure, np.inf, policy.band_for(code))
            for said, sure, reason, code in zip(
                verdict, evidence, own["reason"].fillna(""), own["metric"], strict=True
            )
        ]
        found = {"verdict": verdict, "evidence": evidence, "p_adjusted": p_adjusted, "reason": why}
        for name, values in found.items():
            tests.loc[own.index, name] = pd.array(values, dtype=tests[name].dtype)
    is_pair = is_waiting & (tests["against"] != tests["privileged"])
    return tests[~is_pair | (tests["verdict"] == "fail")].reset_index(drop=True)
