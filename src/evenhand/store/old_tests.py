"""The table of tests of a format-1 run, which stored only its parities."""

import pandas as pd

from evenhand.policy.judgement import with_standing
from evenhand.policy.tests_table import TEST_FIGURES, tests_of_parity, tests_table
from evenhand.store.manifest import Manifest


def tests_from_format_1(parity: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """A test of a small group, or against one, loses its figures. The small group has no name."""
    basis = manifest.basis
    assert basis
    tests = with_standing(tests_table([tests_of_parity(parity)]), basis.policy, basis.judged_on)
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
