"""What each test means for its run, once acceptances and the size of its group are allowed for."""

from datetime import date

import numpy as np
import pandas as pd

from evenhand.policy.results import OVERALL, TestKey, TestResult, results_of
from evenhand.policy.settings import Acceptance, Policy
from evenhand.statistics.metrics import IMPACT


def with_disposition(tests: pd.DataFrame, policy: Policy, today: date) -> pd.DataFrame:
    """An undecided test in a stratum, or of a small group, holds up no pass."""
    is_overall, verdict = (tests["scope"] == OVERALL).to_numpy(), tests["verdict"].to_numpy()
    acceptance = np.full(len(tests), None)
    if policy.accept:
        unsettled = (verdict == "fail") | (is_overall & (verdict != "pass"))
        acceptance[unsettled] = [_state(t, policy, today) for t in results_of(tests[unsettled])]
    is_large = tests["group_size"].to_numpy(float, na_value=0) >= policy.min_group_size
    cases = {
        "pass": verdict == "pass",
        "accepted": acceptance == "holds",
        "failure": verdict == "fail",
        "undecided": is_large & is_overall,
    }
    disposition = np.select(list(cases.values()), list(cases), "not_judged")
    return tests.assign(
        standing=pd.array(disposition, dtype="str"), acceptance=pd.array(acceptance, dtype="str")
    )


def acceptance_of(test: TestKey, policy: Policy) -> Acceptance | None:
    """The entry that covers a test for longest, whether or not it still holds."""
    entries = [entry for entry in policy.accept if entry.covers(test)]
    return max(entries, key=lambda entry: entry.until, default=None)


def _state(test: TestResult, policy: Policy, today: date) -> str | None:
    if (entry := acceptance_of(test, policy)) is None:
        return None
    if today > entry.until:
        return "expired"
    if test.moved == "further":
        return "worsened"
    # The limits speak of parity with the privileged group.
    if test.against != test.privileged or test.metric == IMPACT.code:
        return "holds"
    is_below = test.parity_ub is not None and test.parity_ub < (entry.down_to or 0)
    is_above = test.parity_lb is not None and test.parity_lb > (entry.up_to or np.inf)
    return "exceeded" if is_below or is_above else "holds"
