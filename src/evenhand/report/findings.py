"""A run's tests in plain sentences: who is worse off, by how much, and how sure that is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evenhand.policy.disposition import acceptance_of
from evenhand.policy.harm import benefit
from evenhand.report import wording
from evenhand.report.blocks import Item
from evenhand.report.disparity import Disparity, evenness, is_favoured, worst_first
from evenhand.report.view import Row, View, grouped
from evenhand.statistics.metrics import ALL_METRICS, IMPACT

_MOST_PARTNERS = 3
_EVIDENCE = {
    "shown": "Shown, even allowing for chance and the number of tests.",
    "likely": "Likely: the gap is more than chance, but the true ratio may be inside the band.",
}
_ACCEPTANCES = {
    "holds": "It is accepted until {until}: {reason}",
    "expired": "Its acceptance expired on {until}.",
    "exceeded": "It is past the limit of its acceptance.",
    "worsened": "Its acceptance does not cover a model that widens the gap.",
}


def findings(view: View, standing: str) -> list[list[Disparity]]:
    """The tests of one standing, worst first. Those with one worse-off side are one finding."""
    tests = worst_first(test for test in view.tests if test.standing == standing)
    sides = (Disparity.of(test, view.parameters.positive_is) for test in tests)
    found = list(grouped(sides, _subject).values())

    def harm(finding: list[Disparity]) -> float:
        return min(map(evenness, filter(None, [finding[0].test, _widest(view, finding[0])])))

    return sorted(found, key=harm) if standing == "failure" else found


def statement(view: View, finding: Sequence[Disparity]) -> Item:
    """It speaks of the privileged group where it can, and names the other partners in small."""
    main = next((each for each in finding if each.against == each.test.privileged), finding[0])
    test, others = main.test, {each.against: each.parity for each in finding if each is not main}
    sentences = [_gap(view, main)]
    if test.acceptance and (entry := acceptance_of(test, view.policy)):
        sentences.append(_ACCEPTANCES[test.acceptance].format(**vars(entry)))
    widest = _widest(view, main) if test.standing == "failure" else None
    if widest and widest.against != main.against:
        others = {widest.against: widest.parity} | others
    details = [_figures(view, main), _certainty(view, test), _partners(others)]
    mark = "accepted" if test.standing == "accepted" else test.verdict
    return Item(" ".join(sentences), " ".join(filter(None, details)), mark)


def is_harm(view: View, disparity: Disparity) -> bool:
    """Whether the audit says enough to tell which side is worse off."""
    return (
        disparity.parity is not None
        and benefit(disparity.test.metric, view.parameters.positive_is) != 0
    )


def within(test: Row) -> str:
    if test.column is None:
        return ""
    if test.stratum is None:
        return f"within a small part of the data by {test.column}"
    return f"where {test.column} is “{test.stratum}”"


def wider_the_other_way(view: View) -> list[Item]:
    """Near-universal approval hides a gap in refusals from a ratio of approvals, and so on."""
    low, high = view.policy.band
    found = []
    for test in view.tests:
        if test.metric == "pp" and test.verdict == "pass" and test.p_adjusted is not None:
            sides = sorted([(1 - test.rate, test.group), (1 - test.against_rate, test.against)])
            times = sides[1][0] / sides[0][0] if sides[0][0] else math.inf
            if test.p_adjusted < view.policy.alpha and times > min(high, 1 / low):
                found.append((times, test.attribute, sides))
    worst = {name: (times, sides) for times, name, sides in sorted(found)}
    return [_other_side(view, name, *own) for name, own in reversed(worst.items())]


def _other_side(
    view: View, attribute: str, times: float, sides: Sequence[tuple[float, str]]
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


def _widest(view: View, disparity: Disparity) -> Row | None:
    """The worse-off group's worst pair, which has no test listed if the group fails without it."""
    test, side = disparity.test, view.parameters.positive_is
    pair = view.worst_pairs.get((test.attribute, disparity.group, test.metric))
    if pair is None or test.column or pair.verdict != "fail" or not is_harm(view, disparity):
        return None
    return None if is_favoured(pair, side) else pair


def _subject(disparity: Disparity) -> tuple[object, ...]:
    test = disparity.test
    return test.attribute, disparity.group, test.metric, test.column, test.stratum, test.acceptance


def _gap(view: View, disparity: Disparity) -> str:
    test, phrases = disparity.test, view.phrases
    group, against = (
        phrases.members(test.attribute, g) for g in (disparity.group, disparity.against)
    )
    name, is_impact = ALL_METRICS[test.metric].rate_name, test.metric == IMPACT.code
    if is_impact and view.parameters.positive_is == "bad":
        phrases = replace(phrases, positive=phrases.negative)
    if disparity.parity is None:
        found = "lies outside the band" if test.verdict == "fail" else "cannot be compared"
        return _sentence(within(test), f"the {name} of {group} {found}")
    if not (is_impact or phrases.rate(test.metric)):
        rates = [wording.decimal(rate) for rate in (disparity.rate, disparity.against_rate)]
        return _sentence(
            within(test),
            f"the {name} is {rates[0]} for {group}",
            f"against {rates[1]} for {against}",
        )
    sides = (disparity.rate, group), (disparity.against_rate, against)
    rates_differ = _sentence(within(test), phrases.compared(test.metric, *sides))
    return f"{rates_differ} {_size(view, disparity)}"


def _size(view: View, disparity: Disparity) -> str:
    test = disparity.test
    is_lower = disparity.parity is not None and disparity.parity < 1
    size = f"{wording.points(abs(test.difference))} {'lower' if is_lower else 'higher'}"
    if disparity.parity not in (0, math.inf):
        size = f"{_times(view, disparity)} times the rate and {size}"
    if test.verdict != "fail" and evenness(test) >= 1:
        return f"That is {size}, which may be chance."
    if not (affected := round(test.people_affected or 0)):
        return f"That is {size}."
    held_out = " among those held out" if view.rows_tested != view.manifest.rows.audited else ""
    return f"That is {size}, a gap of about {view.phrases.people(affected)}{held_out}."


def _times(view: View, disparity: Disparity) -> str:
    parity = disparity.parity
    if disparity.test.verdict == "fail" and parity and 0.01 <= parity < math.inf:
        return wording.outside(parity, view.policy.band, places=2)
    return wording.ratio(parity)


def _figures(view: View, disparity: Disparity) -> str:
    test = disparity.test
    subject = wording.capitalised(f"{ALL_METRICS[test.metric].rate_name} by {test.attribute}")
    if days := view.manifest.days_of(test.metric):
        subject += f", in the decisions of {days}"
    if disparity.low is None:
        return f"{subject}. {test.reason}"
    interval = wording.interval(disparity.low, disparity.high)
    return f"{subject}: the ratio's {wording.level(view.policy)} interval is {interval}."


def _certainty(view: View, test: Row) -> str:
    if test.parity_lb is None:
        return ""
    if test.verdict == "fail":
        low, high = view.policy.band
        is_inside = max(low, 1 / high) <= test.parity <= min(high, 1 / low)
        return test.reason if is_inside else _EVIDENCE.get(test.evidence, "")
    if test.rows_needed is None:
        return str(test.reason)
    return wording.capitalised(
        f"{wording.rows_to_settle(test.rows_needed, view.rows_behind(test))}."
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
