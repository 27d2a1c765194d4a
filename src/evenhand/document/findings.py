"""One test in a plain sentence, and which tests matter most."""

import math
from collections.abc import Iterable
from dataclasses import replace

from evenhand.document import wording
from evenhand.document.blocks import Item
from evenhand.document.masking import Row
from evenhand.document.view import View
from evenhand.statistics.metrics import ALL_METRICS

_MOST_OPEN_QUESTIONS = 3
_WORST_FIRST = ("fail", "inconclusive", "undefined", "pass", "hidden", None)


def failures(view: View) -> list[Item]:
    """The failed tests that nothing accepts."""
    failed = (test for test in view.tests if test.standing == "failure")
    return [_with_expiry(view, test) for test in _weightiest(view, failed)]


def open_questions(view: View) -> list[Item]:
    """For an inconclusive run, the unsettled tests that have figures to show."""
    if view.judgement.verdict != "inconclusive":
        return []
    unsettled = (t for t in view.tests if t.parity is not None and t.standing == "undecided")
    return [
        _with(_with_expiry(view, test), test.reason)
        for test in _weightiest(view, unsettled)[:_MOST_OPEN_QUESTIONS]
    ]


def acceptances(view: View) -> list[Item]:
    items = []
    for known in view.judgement.accepted:
        test = next(test for test in view.tests if _key(test) == _key(known))
        terms = f"The test's verdict: {test.verdict}. Accepted until {known.until}: {known.reason}"
        items.append(replace(_with(finding(view, test), terms), mark="accepted"))
    return items


def undecided(view: View) -> list[Row]:
    return [test for test in view.parity_tests if test.verdict not in ("pass", "fail")]


def finding(view: View, test: Row) -> Item:
    metric = ALL_METRICS[test.metric]
    subject = f"{metric.rate_name.capitalize()} by {test.attribute}"
    if test.parity is None:
        found = "lies outside the band" if test.verdict == "fail" else "has no parity to show"
        text = f"The {metric.rate_name} of {test.group or 'a small group'} {found}."
        return Item(text, f"{subject}. {test.reason}", test.verdict)

    if test.denominator is None:
        text = f"The {metric.rate_name} of {test.group} is {wording.ratio(test.parity)} times"
        return Item(f"{text} that of {test.against}.", f"{subject}.", test.verdict)

    among = metric.among.replace("people", "person") if test.denominator == 1 else metric.among
    event = metric.event.replace("were", "was") if test.numerator == 1 else metric.event
    times = wording.ratio(test.parity)
    if test.verdict == "fail" and 0.01 <= test.parity < math.inf:
        times = wording.outside(test.parity, view.policy.band, places=2)
    comparison = f": {times} times the {test.against} rate."
    if test.parity in (0, math.inf):
        comparison = f", while the {test.against} rate is {wording.percent(test.against_rate)}."
    return Item(
        f"Of {test.denominator:,} {test.group} {among}, {test.numerator:,} {event}{comparison}",
        f"{subject}: {wording.percent(test.rate)} against {wording.percent(test.against_rate)}. "
        f"The ratio's {wording.level(view.policy)} interval is "
        f"{wording.interval(test.parity_lb, test.parity_ub)}.",
        test.verdict,
    )


def most_telling(tests: list[Row], most: int) -> list[Row]:
    """All the tests as they come or, where they are too many, the worst and then the largest."""
    if len(tests) <= most:
        return tests
    return sorted(tests, key=lambda t: (_WORST_FIRST.index(t.verdict), -t.group_size))[:most]


def _weightiest(view: View, tests: Iterable[Row]) -> list[Row]:
    """Whole attributes before intersections, and then the gaps that touch most people."""
    parts = {attribute.name: len(attribute.columns) for attribute in view.basis.attributes}
    return sorted(tests, key=lambda test: (parts[test.attribute], -(test.people_affected or 0)))


def _key(test: Row) -> tuple[str, ...]:
    return test.attribute, test.group, test.metric, test.against, test.column, test.stratum


def _with_expiry(view: View, test: Row) -> Item:
    item = finding(view, test)
    for known in view.judgement.expired:
        if _key(known) == _key(test):
            item = replace(item, text=f"{item.text} Its acceptance expired on {known.until}.")
            return _with(item, f"It had been accepted as “{known.reason}”.")
    return item


def _with(item: Item, more: str) -> Item:
    return item if item.detail.endswith(more) else replace(item, detail=f"{item.detail} {more}")
