"""A run's tests in plain sentences: who is worse off, by how much, and how sure that is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evenhand.policy.judgement import acceptance_of
from evenhand.policy.results import (
    IN_PARTS,
    OVERALL,
    PAIRED,
    STAGE,
    STRATUM,
    TestResult,
    is_favoured,
    ratio_nearest_one,
    severity,
)
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.blocks import Item
from evenhand.report.view import View
from evenhand.statistics.metrics import ALL_METRICS, IMPACT

_MOST_PARTNERS = 3
_LEAST_EXPANSION = 3
_ACCEPTANCES = {
    "holds": "It is accepted until {until}: {reason}",
    "expired": "Its acceptance expired on {until}.",
    "exceeded": "It is past the limit of its acceptance.",
    "worsened": "Its acceptance does not cover a model that widens the gap.",
}


def findings(view: View, disposition: str) -> list[list[TestResult]]:
    """The tests of one disposition, worst first. Those with one worse-off side are one finding."""
    tests = sorted((test for test in view.tests if test.disposition == disposition), key=severity)
    sides = (test.from_worse_side(view.parameters.positive_is) for test in tests)
    by_subject = grouped(sides, _subject)
    # A disparity that the overall test shows is not told again across strata, or after controls.
    found = [
        own
        for (*about, scope, column, stratum), own in by_subject.items()
        if scope in (OVERALL, *IN_PARTS) or (*about, OVERALL, None, None) not in by_subject
    ]

    def harm(finding: list[TestResult]) -> float:
        return min(
            map(ratio_nearest_one, filter(None, [finding[0], widest_pair(view, finding[0])]))
        )

    return sorted(found, key=harm) if disposition == "failure" else found


def told(finding: Sequence[TestResult]) -> TestResult:
    """A finding speaks of the privileged group where it can."""
    return next((each for each in finding if each.against == each.privileged), finding[0])


def statement(view: View, finding: Sequence[TestResult]) -> Item:
    """The other partners are named in small."""
    test = told(finding)
    same = (each for each in finding if each is not test and each.metric == test.metric)
    others = {each.against: each.parity for each in same}
    sentences = [comparison(view, test)]
    if test.acceptance and (entry := acceptance_of(test, view.policy)):
        sentences.append(_ACCEPTANCES[test.acceptance].format(**vars(entry)))
    widest = widest_pair(view, test) if test.disposition == "failure" else None
    if widest and widest.against != test.against:
        others = {widest.against: widest.parity} | others
    details = [_figures(view, test), _certainty(view, test), _partners(others)]
    mark = "accepted" if test.disposition == "accepted" else test.verdict
    return Item(" ".join(sentences), " ".join(filter(None, details)), mark)


def is_harm(view: View, test: TestResult) -> bool:
    """Whether the audit says enough to tell which side is worse off."""
    benefit = ALL_METRICS[test.metric].benefit(view.parameters.positive_is)
    return (test.parity, test.difference) != (None, None) and benefit != 0


def people_affected(test: TestResult) -> int:
    """Rounded up, as the impact table's shortfall is."""
    return math.ceil(round(test.people_affected or 0, 6))


def within(test: TestResult) -> str:
    if test.scope != STRATUM:
        return test.among.strip()
    if test.stratum is None:
        return f"within a small part of the data by {test.column}"
    return f"where {test.column} is “{test.stratum}”"


def wider_the_other_way(view: View) -> list[Item]:
    """Near-universal approval hides a gap in refusals from a ratio of approvals, and so on."""
    low, high = view.policy.band
    found = []
    for test in view.tests if "rrp" not in view.policy.all_metrics else ():
        if (
            test.metric == "pp"
            and test.disposition == "pass"
            and test.scope == OVERALL
            and test.p_adjusted is not None
        ):
            rates = 1 - (test.rate or 0), 1 - (test.against_rate or 0)
            sides = sorted(zip(rates, (test.group, test.against), strict=True))
            times = sides[1][0] / sides[0][0] if sides[0][0] else math.inf
            if test.p_adjusted < view.policy.alpha and times > min(high, 1 / low):
                found.append((times, test.attribute, sides))
    worst = {name: (times, sides) for times, name, sides in sorted(found)}
    return [_other_side(view, name, *own) for name, own in reversed(worst.items())]


def significant_but_no_failure(view: View) -> list[Item]:
    """Further tests that found a disparity beyond chance, and did not fail for it."""
    failed = {(test.attribute, test.group) for test in view.tests if test.verdict == "fail"}
    found = (
        test.from_worse_side(view.parameters.positive_is)
        for test in sorted(view.tests, key=severity)
        if test.scope not in (OVERALL, *IN_PARTS) and (test.attribute, test.group) not in failed
        if test.p_adjusted is not None and test.p_adjusted < view.policy.alpha
        if ALL_METRICS[test.metric].view_of not in view.policy.tested_metrics or not test.column
    )
    detail = "That is more than chance, though it does not fail the audit."
    return [Item(comparison(view, test), detail, "warning") for test in found]


def _other_side(
    view: View, attribute: str, times: float, sides: Sequence[tuple[float, str | None]]
) -> Item:
    (less, other), (more, group) = sides
    phrases = view.phrases
    common = f": {times:,.1f} times as common" if times < math.inf else ""
    return Item(
        f"{wording.percent(more)} of {phrases.members(attribute, group)} {phrases.negative}, "
        f"against {wording.percent(less)} of {phrases.members(attribute, other)}{common}.",
        f"The test passes, since it compares the shares who {phrases.positive}.",
        "warning",
    )


def widest_pair(view: View, test: TestResult) -> TestResult | None:
    """The worse-off group's worst pair, which has no test listed if the group fails without it."""
    side = view.parameters.positive_is
    pair = view.worst_pairs.get((test.attribute, test.group, test.metric))
    if pair is None or test.column or pair.verdict != "fail" or not is_harm(view, test):
        return None
    figures: dict[str, Any] = dict.fromkeys(["population_affected", "strict_lb", "strict_ub"])
    figures |= {name: own for name, own in vars(pair).items() if name in vars(test)}
    return None if is_favoured(pair, side) else replace(test, **figures)


def _subject(test: TestResult) -> tuple[object, ...]:
    disparity = (
        ALL_METRICS[test.metric].subject if test.scope == OVERALL or test.column else test.metric
    )
    return (
        test.attribute,
        test.group,
        disparity,
        test.acceptance,
        test.scope,
        test.column,
        test.stratum,
    )


def comparison(view: View, test: TestResult) -> str:
    phrases = view.phrases
    group, against = (phrases.members(test.attribute, g) for g in (test.group, test.against))
    name, is_impact = ALL_METRICS[test.metric].rate_name, test.metric == IMPACT.code
    if is_impact and view.parameters.positive_is == "bad":
        phrases = replace(phrases, positive=phrases.negative)
    if test.metric == "mean" and test.difference is not None:
        like = "like " if view.manifest.audit.get("controls") else ""
        link = " against an estimated " if like else " against "
        means = link.join(map(phrases.money, (test.rate, test.against_rate)))
        gap = f"the {phrases.amount} of {group} is {phrases.gap(test)} than that of {like}{against}"
        return _sentence(within(test), f"{gap}: {means} on average")
    if test.scope == STAGE:
        phrases = replace(phrases, positive="went on", negative="went no further")
    if test.parity is None:
        unsettled = (
            "is not shown to lie inside the band" if test.is_withheld else "cannot be compared"
        )
        found = "lies outside the band" if test.verdict == "fail" else unsettled
        return _sentence(within(test), f"the {name} of {group} {found}")
    sides = (test.rate, group), (test.against_rate, against)
    if ALL_METRICS[test.metric].is_of_amounts:
        times = f"{phrases.compared(test.metric, *sides)}: {_times(view, test)} times as high"
        return _sentence(within(test), times)
    if not phrases.is_share(test.metric):
        rates = [wording.ratio(rate) for rate in (test.rate, test.against_rate)]
        return _sentence(
            within(test),
            f"the {name} is {rates[0]} for {group}",
            f"against {rates[1]} for {against}",
        )
    rates_differ = _sentence(within(test), phrases.compared(test.metric, *sides))
    return f"{rates_differ} {test.reason if test.scope == PAIRED else _size(view, test)}"


def _size(view: View, test: TestResult) -> str:
    is_lower = test.parity is not None and test.parity < 1
    size = f"{wording.points(abs(test.difference or 0))} {'lower' if is_lower else 'higher'}"
    if test.parity not in (0, math.inf):
        size = f"{_times(view, test)} times the rate and {size}"
    if test.verdict != "fail" and ratio_nearest_one(test) >= 1:
        return f"That is {size}, which may be chance."
    if not (affected := people_affected(test)):
        return f"That is {size}."
    held_out = " among those held out" if view.rows_tested != view.manifest.rows.audited else ""
    gap = f"That is {size}, a gap of about {view.phrases.people(affected)}{held_out}"
    # Weights that were scaled to a mean of 1 stand for no population.
    if (population := test.population_affected or 0) >= _LEAST_EXPANSION * affected:
        return f"{gap}, who stand for about {float(f'{population:.3g}'):,.0f} in the population."
    return f"{gap}."


def _times(view: View, test: TestResult) -> str:
    parity = test.parity
    if test.verdict == "fail" and parity and 0.01 <= parity < math.inf:
        return wording.outside(parity, view.policy.band_for(test.metric), places=2)
    return wording.ratio(parity)


def _figures(view: View, test: TestResult) -> str:
    if test.scope == PAIRED and test.parity is not None:
        return ""
    subject = wording.capitalised(f"{ALL_METRICS[test.metric].rate_name} by {test.attribute}")
    if days := view.manifest.days_of(test.metric):
        subject += f", in the decisions of {days}"
    if test.metric == "mean" and test.difference_lb is not None:
        interval = wording.interval(test.difference_lb, test.difference_ub, view.phrases.money)
        return f"{subject}: the gap's {wording.level(view.policy)} interval is {interval}."
    if test.parity_lb is None:
        return f"{subject}. {test.reason}"
    interval = wording.interval(test.parity_lb, test.parity_ub)
    return f"{subject}: the ratio's {wording.level(view.policy)} interval is {interval}."


def _certainty(view: View, test: TestResult) -> str:
    if test.parity is None or test.parity_lb is None:
        return ""
    if test.verdict == "fail":
        low, high = view.policy.band_for(test.metric)
        is_inside = low > 0 and max(low, 1 / high) <= test.parity <= min(high, 1 / low)
        return str(test.reason) if is_inside else _evidence(view, test)
    if test.rows_needed is None:
        return str(test.reason)
    return wording.capitalised(
        f"{wording.rows_to_settle(test.rows_needed, view.rows_behind(test))}."
    )


def _evidence(view: View, test: TestResult) -> str:
    if test.evidence == "shown":
        return "Shown, even allowing for chance and the number of tests."
    likely = "Likely: the gap is more than chance"
    if test.strict_lb is None or view.policy.band_for(test.metric)[0] < 0:
        return f"{likely}, even allowing for the number of tests."
    interval = wording.interval(test.strict_lb, test.strict_ub)
    return (
        f"{likely}. Allowing for the number of tests, the interval is {interval}, so the true "
        "ratio may be inside the band."
    )


def _partners(parities: Mapping[str | None, float | None]) -> str:
    names = [
        f"{against} ({'at 0%' if parity == math.inf else f'{wording.ratio(parity)} times'})"
        for against, parity in parities.items()
        if against and parity is not None
    ]
    return f"Likewise against {wording.series(names, _MOST_PARTNERS)}." if names else ""


def _sentence(*clauses: str) -> str:
    return wording.capitalised(", ".join(filter(None, clauses))) + "."
