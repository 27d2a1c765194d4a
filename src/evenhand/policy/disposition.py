"""What each test means for its run, once acceptances and the size of its group are allowed for."""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from evenhand.policy.settings import Acceptance, Policy
from evenhand.statistics.metrics import IMPACT

_SUBJECT = ["model", "attribute", "group", "against", "metric"]


def with_disposition(tests: pd.DataFrame, policy: Policy, today: date) -> pd.DataFrame:
    """An undecided test in a stratum, or of a small group, holds up no pass."""
    is_pooled = tests["column"].isna()
    if (is_paired := is_pooled & tests["moved"].notna()).any():
        tests = tests.assign(moved=tests["moved"].fillna(_overall_moves(tests, tests[is_paired])))
    unsettled = (tests["verdict"] == "fail") | (is_pooled & (tests["verdict"] != "pass"))
    acceptance = np.full(len(tests), None)
    if policy.accept:
        acceptance[unsettled] = [_state(t, policy, today) for t in tests[unsettled].itertuples()]
    is_large = (tests["group_size"] >= policy.min_group_size).fillna(False)
    cases = {
        "pass": tests["verdict"] == "pass",
        "accepted": acceptance == "holds",
        "failure": tests["verdict"] == "fail",
        "undecided": is_large & is_pooled,
    }
    standing = np.select([np.asarray(c, bool) for c in cases.values()], list(cases), "not_judged")
    return tests.assign(
        standing=pd.array(standing, dtype="str"), acceptance=pd.array(acceptance, dtype="str")
    )


def _overall_moves(tests: pd.DataFrame, paired: pd.DataFrame) -> pd.Series:
    """For each test, the move of its two groups' overall one. An impact ratio's is that of `pp`."""
    turned = paired.rename(columns={"group": "against", "against": "group"})
    subjects = tests[_SUBJECT].replace({"metric": {IMPACT.code: "pp"}})
    moves = pd.concat([paired, turned]).drop_duplicates(_SUBJECT)
    return subjects.merge(moves, "left", _SUBJECT)["moved"].set_axis(tests.index)


def acceptance_of(test: Any, policy: Policy) -> Acceptance | None:
    """The entry that covers a test for longest, whether or not it still holds."""
    entries = [entry for entry in policy.accept if entry.covers(test)]
    return max(entries, key=lambda entry: entry.until, default=None)


def _state(test: Any, policy: Policy, today: date) -> str | None:
    if (entry := acceptance_of(test, policy)) is None:
        return None
    if today > entry.until:
        return "expired"
    if test.moved == "further":
        return "worsened"
    # The limits speak of parity with the privileged group.
    is_past = test.parity_ub < (entry.down_to or 0) or test.parity_lb > (entry.up_to or np.inf)
    is_limited = test.against == test.privileged and test.metric != "impact"
    return "exceeded" if is_past and is_limited else "holds"
