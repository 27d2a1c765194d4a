"""One verdict for a whole model, from its tests, its accepted findings and its missing data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd

from evenhand.errors import some
from evenhand.policy.attributes import Attribute
from evenhand.policy.holes import Frozen, Hole
from evenhand.policy.results import OVERALL, TestKey, TestResult, results_of
from evenhand.policy.settings import Acceptance, Policy
from evenhand.policy.summaries import Summaries
from evenhand.statistics.metrics import IMPACT

Verdict = Literal["pass", "fail", "inconclusive"]

_MOST_NAMED = 5
_LEADS = {
    "expired": "Acceptance has expired",
    "exceeded": "Past the limit of its acceptance",
    "worsened": "Not accepted, since it is further from parity than the champion",
    "holds": "Accepted for now",
}


@dataclass(frozen=True, kw_only=True)
class Accepted(TestKey):
    reason: str
    until: date


class Judgement(Frozen):
    """A model's verdict. It holds no outcome counts or rates, so it can go into an alert."""

    verdict: Verdict
    reasons: list[str]
    failures: list[TestKey]
    """Failed tests that no acceptance covers."""
    accepted: list[Accepted]
    """Tests that did not pass, but are accepted."""
    expired: list[Accepted]
    """Tests that did not pass, and whose acceptance has run out."""
    not_judged: list[TestKey]
    """Unsettled tests of groups too small to hold up a pass."""
    remarks: list[str] = []
    """Those of the reasons that neither `holes` nor the failed, open and accepted tests give."""
    holes: list[Hole]
    """What makes the data too incomplete, or too uniform, to pass."""
    unknown: dict[str, int]
    """Rows of unknown group, by attribute."""
    unlabelled: int
    """Rows with no actual label."""


def judge(
    tests: Mapping[TestResult, TestResult],
    holes: Sequence[Hole],
    periods: Sequence[Summaries],
    attributes: Sequence[Attribute],
    policy: Policy,
) -> Judgement:
    """Judge one model.

    Args:
        tests: Each of its telling tests, and the same as a reader may see it.
        holes: What is missing from its data.
        periods: Its summaries. The labels are those of the last.
        attributes: Those that must be tested.
        policy: What counts as fair enough.
    """
    found: dict[str, list[TestKey]] = defaultdict(list)
    acceptances: dict[str, list[Accepted]] = defaultdict(list)
    for test, shown in tests.items():
        is_undefined = test.disposition == "undecided" and shown.verdict == "undefined"
        if shown.group or test.disposition != "not_judged":
            found["undefined" if is_undefined else test.disposition].append(shown.key)
        if test.acceptance and (entry := acceptance_of(test, policy)):
            known = Accepted(**vars(shown.key), reason=entry.reason, until=entry.until)
            acceptances[test.acceptance].append(known)
    untested = list(_untested_attributes(tests, attributes, policy))
    obstacles = [
        *_sentence("Outside the band", found["failure"]),
        *_sentence("Too few rows to decide", found["undecided"]),
        *_sentence("Parity is undefined", found["undefined"]),
        *untested,
        *(hole.sentence(policy) for hole in holes),
    ]
    small = f"Not judged, in groups of under {policy.min_group_size:,} people"
    asides = [*_sentence(small, found["not_judged"]), *_idle_acceptances(tests, policy)]
    labelled = periods[-1].counts
    return Judgement(
        verdict="fail" if found["failure"] else "inconclusive" if obstacles else "pass",
        reasons=[
            *(obstacles or [_pass_sentence(policy, bool(acceptances["holds"]))]),
            *(s for state, lead in _LEADS.items() for s in _sentence(lead, acceptances[state])),
            *asides,
        ],
        remarks=[*untested, *asides],
        failures=found["failure"],
        accepted=acceptances["holds"],
        expired=acceptances["expired"],
        not_judged=found["not_judged"],
        holes=list(holes),
        unknown={each.name: periods[0].group_stats(each).unknown.sum() for each in attributes},
        unlabelled=labelled["n"][labelled["actual"].isna()].sum(),
    )


def _sentence(lead: str, tests: Sequence[TestKey]) -> list[str]:
    return [f"{lead}: {some(map(str, tests), _MOST_NAMED)}."] if tests else []


def _pass_sentence(policy: Policy, some_accepted: bool) -> str:
    return (
        f"Every test of a group of {policy.min_group_size:,} or more people lies inside the band"
        f"{' or is accepted' if some_accepted else ''}."
    )


def _untested_attributes(
    tests: Iterable[TestResult], attributes: Sequence[Attribute], policy: Policy
) -> Iterator[str]:
    tested = {test.attribute for test in tests if (test.group_size or 0) >= policy.min_group_size}
    for attribute in attributes:
        if attribute.name not in tested:
            yield (
                f"By {attribute.name}, no group of {policy.min_group_size:,} or more people can be "
                f"compared with {attribute.privileged}."
            )


def _idle_acceptances(tests: Iterable[TestResult], policy: Policy) -> Iterator[str]:
    """A misspelt entry would otherwise do nothing in silence."""
    for entry in policy.accept:
        if not any(map(entry.covers, tests)):
            yield (
                f"The accept entry for {entry.metric} of {entry.group} ({entry.attribute}) "
                "matches no test."
            )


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
