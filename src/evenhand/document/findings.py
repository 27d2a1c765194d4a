"""One test in a plain sentence, and which tests matter most."""

import math
from collections.abc import Iterable
from dataclasses import replace

from evenhand.document import wording
from evenhand.document.blocks import Item
from evenhand.document.masking import Row
from evenhand.document.view import Run
from evenhand.statistics.metrics import METRICS

_MOST_OPEN_QUESTIONS = 3
_WORST_FIRST = ("fail", "inconclusive", "undefined", "pass", "hidden", None)


def failures(run: Run) -> list[Item]:
    """The failed tests that nothing accepts."""
    failed = (run.parity(run.model, finding) for finding in run.judgement.failures)
    return [_with_expiry(run, test) for test in _weightiest(run, failed)]


def open_questions(run: Run) -> list[Item]:
    """For an inconclusive run, the unsettled tests that have figures to show."""
    if run.judgement.verdict != "inconclusive":
        return []
    accepted = {_key(known) for known in run.judgement.accepted}
    unsettled = (t for t in undecided(run) if t.parity is not None and _key(t) not in accepted)
    return [
        _with(_with_expiry(run, test), test.reason)
        for test in _weightiest(run, unsettled)[:_MOST_OPEN_QUESTIONS]
    ]


def acceptances(run: Run) -> list[Item]:
    items = []
    for known in run.judgement.accepted:
        test = run.parity(run.model, known)
        terms = f"The test's verdict: {test.verdict}. Accepted until {known.until}: {known.reason}"
        items.append(replace(_with(finding(run, test), terms), mark="accepted"))
    return items


def undecided(run: Run) -> list[Row]:
    return [test for test in run.tests if test.verdict not in ("pass", "fail")]


def finding(run: Run, test: Row) -> Item:
    metric = METRICS[test.metric]
    subject = f"{metric.rate_name.capitalize()} by {test.attribute}"
    if test.hidden or test.parity is None:
        size = wording.people(test.group_size)
        text = f"The {metric.rate_name} of {test.group} ({size}) has no parity to show."
        if test.verdict == "fail":
            text = f"The {metric.rate_name} of {test.group} ({size}) lies outside the band."
        return Item(text, f"{subject}. {test.reason}", test.verdict)

    among = metric.among.replace("people", "person") if test.denominator == 1 else metric.among
    event = metric.event.replace("were", "was") if test.numerator == 1 else metric.event
    privileged = run.parity(test.model, test, test.privileged)
    times = wording.ratio(test.parity)
    if test.verdict == "fail" and 0.01 <= test.parity < math.inf:
        times = wording.outside(test.parity, run.policy.band, places=2)
    comparison = f": {times} times the {test.privileged} rate."
    if test.parity in (0, math.inf):
        comparison = f", while the {test.privileged} rate is {wording.percent(privileged.rate)}."
    return Item(
        f"Of {test.denominator:,} {test.group} {among}, {test.numerator:,} {event}{comparison}",
        f"{subject}: {wording.percent(test.rate)} against {wording.percent(privileged.rate)}. "
        f"The ratio's {wording.level(run.policy)} interval is "
        f"{wording.interval(test.parity_lb, test.parity_ub)}.",
        test.verdict,
    )


def most_telling(tests: list[Row], most: int) -> list[Row]:
    """All the tests as they come or, where they are too many, the worst and then the largest."""
    if len(tests) <= most:
        return tests
    return sorted(tests, key=lambda t: (_WORST_FIRST.index(t.verdict), -t.group_size))[:most]


def _weightiest(run: Run, tests: Iterable[Row]) -> list[Row]:
    """Whole attributes before intersections, and then the gaps that touch most people."""
    parts = {attribute.name: len(attribute.columns) for attribute in run.basis.attributes}

    def people_apart(test: Row) -> float:
        """How many would fare differently at the privileged group's rate."""
        rate = run.parity(test.model, test, test.privileged).rate
        return 0 if test.rate is None or rate is None else abs(test.rate - rate) * test.denominator

    return sorted(tests, key=lambda test: (parts[test.attribute], -people_apart(test)))


def _key(test: Row) -> tuple[str, str, str]:
    return test.attribute, test.group, test.metric


def _with_expiry(run: Run, test: Row) -> Item:
    item = finding(run, test)
    for known in run.judgement.expired:
        if _key(known) == _key(test):
            item = replace(item, text=f"{item.text} Its acceptance expired on {known.until}.")
            return _with(item, f"It had been accepted as “{known.reason}”.")
    return item


def _with(item: Item, more: str) -> Item:
    return item if item.detail.endswith(more) else replace(item, detail=f"{item.detail} {more}")
