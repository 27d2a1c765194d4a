"""One verdict for a whole model, from its tests, its accepted findings and its missing data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd

from evenhand.errors import some
from evenhand.labels import label_key
from evenhand.policy.attributes import UNKNOWN, Attribute
from evenhand.policy.equivalence import band_of, is_outside
from evenhand.policy.holes import Frozen, Hole
from evenhand.policy.results import IN_PARTS, OVERALL, PAIRED, TestKey, TestResult, results_of
from evenhand.policy.settings import Acceptance, Policy
from evenhand.policy.summaries import Summaries
from evenhand.statistics.metrics import FLIPS, expand_metric
from evenhand.statistics.pairs import Flags

Verdict = Literal["pass", "fail", "inconclusive"]

_MOST_NAMED = 5
_LEAST_ACCEPTED = 0.5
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
        is_small = test.is_weak or (test.group_size or 0) < policy.min_group_size
        if test.disposition != "not_judged" or (shown.group and test.scope == OVERALL and is_small):
            found["undefined" if is_undefined else test.disposition].append(shown.key)
        if test.acceptance and (entry := acceptance_of(test, policy)):
            known = Accepted(**vars(shown.key), reason=entry.reason, until=entry.until)
            acceptances[test.acceptance].append(known)
    # Without labels there may be no test at all, and more people would not bring one.
    lacks_labels = any(hole.kind == "no_labels" for hole in holes) and not tests
    untested = [] if lacks_labels else list(_untested_attributes(tests, attributes, policy))
    obstacles = [
        *_sentence("Outside the band", found["failure"]),
        *_sentence("Too few rows to decide", found["undecided"]),
        *_sentence("Parity is undefined", found["undefined"]),
        *untested,
        *(hole.sentence(policy) for hole in holes),
    ]
    small = f"Not judged, in groups of under {policy.min_group_size:,} people"
    if any(test.is_weak for test in tests):
        small += ", or that the probabilities do not identify"
    asides = [*_sentence(small, found["not_judged"]), *_idle_acceptances(tests, policy)]
    labelled = periods[-1].counts
    return Judgement(
        verdict="fail" if found["failure"] else "inconclusive" if obstacles else "pass",
        reasons=[
            *(obstacles or [_pass_sentence(policy, tests, bool(acceptances["holds"]))]),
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


def _pass_sentence(policy: Policy, tests: Iterable[TestResult], some_accepted: bool) -> str:
    is_paired = any(test.scope == PAIRED for test in tests)
    paired = ", or in matched pairs within max_flips" if is_paired else ""
    return (
        f"Every test of a group of {policy.min_group_size:,} or more people lies inside the band"
        f"{paired}{' or is accepted' if some_accepted else ''}."
    )


def _untested_attributes(
    tests: Iterable[TestResult], attributes: Sequence[Attribute], policy: Policy
) -> Iterator[str]:
    large = (test for test in tests if (test.group_size or 0) >= policy.min_group_size)
    tested = {test.attribute for test in large if test.scope == OVERALL and not test.is_weak}
    for attribute in attributes:
        if attribute.name not in tested:
            yield (
                f"By {attribute.name}, no group of {policy.min_group_size:,} or more people can be "
                f"compared with {attribute.privileged}. Audit more people, or join small groups "
                "under `merge`."
            )


def _idle_acceptances(tests: Iterable[TestResult], policy: Policy) -> Iterator[str]:
    """A misspelt entry would otherwise do nothing in silence."""
    for entry in (entry for entry in policy.accept if label_key(entry.group) != UNKNOWN):
        which = f"The accept entry for {entry.metric} of {entry.group} ({entry.attribute})"
        if not any(map(entry.covers, tests)):
            yield f"{which} matches no test."
        elif entry.down_to is None and entry.up_to is None:
            yield f"{which} has no bound, so it holds from 0.5 to 2. Give it `down_to` or `up_to`."


def with_disposition(
    tests: pd.DataFrame, policy: Policy, today: date, has_limits: bool = True
) -> pd.DataFrame:
    """An overall test of a large group must pass, and any further one must be computed.

    Without `has_limits`, an acceptance has only the bounds that it states.
    """
    verdict, scope = tests["verdict"].to_numpy(), tests["scope"].to_numpy()
    is_open = (
        np.isin(scope, (OVERALL, PAIRED)) & (verdict != "pass") & ~_yields_to_pairs(tests, policy)
    )
    is_open |= ~np.isin(scope, IN_PARTS) & (verdict == "undefined")
    acceptance = np.full(len(tests), None)
    if policy.accept:
        unsettled = (verdict == "fail") | is_open
        states = [_state(test, policy, today, has_limits) for test in results_of(tests[unsettled])]
        acceptance[unsettled] = states
    is_large = tests["group_size"].to_numpy(float, na_value=0) >= policy.min_group_size
    is_large &= ~tests["is_weak"].to_numpy(bool, na_value=False)
    cases = {
        "pass": verdict == "pass",
        "accepted": acceptance == "holds",
        "failure": verdict == "fail",
        "undecided": (is_large | (scope == PAIRED)) & is_open,
    }
    disposition = np.select(list(cases.values()), list(cases), "not_judged")
    return tests.assign(
        standing=pd.array(disposition, dtype="str"), acceptance=pd.array(acceptance, dtype="str")
    )


def _yields_to_pairs(tests: pd.DataFrame, policy: Policy) -> Flags:
    """The tests of selection rates between groups that matched pairs settle.

    Where few are selected, a few flips are a wide gap. So the estimate must lie inside the band.
    """
    paired, keys = tests[tests["scope"] == PAIRED], ["model", "attribute"]
    yields = tests["metric"].isin(["pp", "rrp"]) & (tests["scope"] == OVERALL) & (len(paired) > 0)
    yields &= ~is_outside(tests["parity"].to_numpy(), band_of(policy, policy.compare == "all"))
    for side in ("group", "against") if len(paired) else ():
        is_paired = tests.set_index([*keys, side]).index.isin(
            paired.set_index([*keys, "group"]).index
        )
        yields &= is_paired | (tests[side] == tests["privileged"])
    return np.asarray(yields)


def acceptance_of(test: TestKey, policy: Policy) -> Acceptance | None:
    """The entry that covers a test for longest, whether or not it still holds."""
    entries = [entry for entry in policy.accept if entry.covers(test)]
    return max(entries, key=lambda entry: entry.until, default=None)


def _state(test: TestResult, policy: Policy, today: date, has_limits: bool) -> str | None:
    if (entry := acceptance_of(test, policy)) is None:
        return None
    if today > entry.until:
        return "expired"
    has_crossed = ((test.champion_parity or 1) - 1) * (_known(test.parity) - 1) < 0
    if test.moved == "further" or (has_limits and has_crossed):
        return "worsened"
    metric = "pp" if test.metric == FLIPS.code else test.metric
    is_direct = test.against == test.privileged and metric in expand_metric(entry.metric)
    low, high = entry.limits
    if not has_limits:
        low, high = (entry.down_to or 0, entry.up_to or np.inf) if is_direct else (0, np.inf)
    elif not is_direct:
        # The limits speak of one metric against the privileged group. Another group may lie at the
        # band's edge, and another view of the disparity may turn it round.
        low = min(low, 1 / high, _LEAST_ACCEPTED) * policy.band[0]
        high = 1 / low
    if test.parity is None and test.verdict == "fail":  # No bound can be checked.
        return "exceeded"
    alone = test.parity if has_limits else None  # Without an interval, the estimate decides.
    is_below = _known(test.parity_ub, _known(alone, np.inf)) < low
    is_above = _known(test.parity_lb, alone or 0) > high
    is_turned = is_direct and (low == 1 > _known(test.parity) or high == 1 < _known(test.parity))
    return "exceeded" if is_below or is_above or (has_limits and is_turned) else "holds"


def _known(figure: float | None, otherwise: float = 1) -> float:
    return otherwise if figure is None else figure
