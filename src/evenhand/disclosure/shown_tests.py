"""Everyone's verdicts, joined to the figures of the reduced rows."""

import pandas as pd

from evenhand.policy.tests_table import TEST_FIGURES, TEST_KEYS, tests_table

_SUBJECT = [key for key in TEST_KEYS if key != "against"]
_DISAGREES = "The verdict also counts a few people whom the figures leave out."


def shown_tests(tests: pd.DataFrame, reduced: pd.DataFrame, mask_below: int) -> pd.DataFrame:
    """A test without figures names no group or stratum that the reduced rows lack."""
    figures = reduced[[*TEST_KEYS, *TEST_FIGURES]].assign(seen=reduced["verdict"])
    both = _with_shown_partners(tests, reduced).drop(columns=list(TEST_FIGURES))
    both = both.merge(figures.drop_duplicates(TEST_KEYS), "left", TEST_KEYS)
    unseen = both["seen"].isna()
    both.loc[(both["seen"] != both["verdict"]) & both["parity"].notna(), "reason"] = _DISAGREES
    is_withheld = unseen | (both["parity"].isna() & (both["seen"] != both["verdict"]))
    both.loc[is_withheld, "reason"] = (
        f"It has no figures here, since they would give away under {mask_below:,} people."
    )
    nameable = pd.MultiIndex.from_frame(
        reduced.melt("attribute", ["group", "against"])[["attribute", "value"]]
    )
    for side in ("group", "against"):
        both[side] = both[side].where(
            pd.MultiIndex.from_frame(both[["attribute", side]]).isin(nameable)
        )
    both["stratum"] = both["stratum"].mask(is_withheld)
    both.loc[unseen & (both["verdict"] == "undefined"), "verdict"] = "inconclusive"
    # That a hidden group is undecided, or passes, would say something of its outcomes.
    matters = both["standing"].isin(["failure", "accepted", "undecided"])
    return tests_table([both[matters | ~(unseen | (is_withheld & both["column"].notna()))]])


def with_verdicts(table: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    """A reduced table of tests against the privileged group, with the verdicts that count."""
    if not {"privileged", "verdict", *_SUBJECT[:4]} <= set(table.columns) or "against" in table:
        return table
    keys = list(table.columns.intersection(_SUBJECT))
    direct = tests[
        (tests["against"] == tests["privileged"]) & (tests["column"].notna() == ("column" in keys))
    ]
    found = table[keys].merge(direct.drop_duplicates(keys), "left", keys)
    return table.assign(verdict=found["verdict"].array)


def _with_shown_partners(tests: pd.DataFrame, reduced: pd.DataFrame) -> pd.DataFrame:
    """A group's worst partner is taken from the reduced rows, or hidden people could choose it."""
    own, seen = (table[table["against"] != table["privileged"]] for table in (tests, reduced))
    is_seen = own[TEST_KEYS].merge(seen[TEST_KEYS].drop_duplicates(), "left", indicator=True)
    own = own[(is_seen["_merge"] == "left_only").to_numpy()]
    partners = own[_SUBJECT].merge(seen[TEST_KEYS].drop_duplicates(_SUBJECT), "left")["against"]
    return tests.assign(
        against=partners.set_axis(own.index).reindex(tests.index).fillna(tests["against"])
    )
