"""The table of tests of a format-1 run, which stored only its parities."""

import pandas as pd

from evenhand.policy.standing import with_standing
from evenhand.policy.tests_table import TEST_FIGURES, tests_table
from evenhand.store.manifest import Manifest


def tests_from_format_1(parity: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """A test of a small group, or against one, loses its figures. The small group has no name."""
    basis = manifest.basis
    assert basis
    tests = with_standing(tests_table([_tests_of(parity)]), basis.policy, basis.judged_on)
    small = parity[parity["group_size"].between(1, manifest.mask_below - 1)]
    small = pd.MultiIndex.from_frame(small[["attribute", "group"]])
    is_small, is_against_small = (
        pd.MultiIndex.from_frame(tests[["attribute", side]]).isin(small)
        for side in ("group", "against")
    )
    is_hidden = is_small | is_against_small
    tests.loc[is_hidden, list(TEST_FIGURES)] = None
    tests.loc[is_small, "group"] = None
    return tests[~is_hidden | tests["standing"].isin(["failure", "accepted", "undecided"])]


def _tests_of(parity: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a verdict, with the privileged group's rate."""
    keys, privileged = ["model", "attribute", "metric"], parity["group"] == parity["privileged"]
    rates = parity[privileged][[*keys, "rate"]].rename(columns={"rate": "against_rate"})
    tests = parity[parity["verdict"].notna()].merge(rates, "left", on=keys)
    return tests.assign(
        against=tests["privileged"], difference=tests["rate"] - tests["against_rate"]
    )
