"""One test in a plain sentence, and which tests matter most."""

import math
from collections.abc import Iterable
from dataclasses import replace

from evenhand.reports import wording
from evenhand.reports.document import Item
from evenhand.reports.masking import Row
from evenhand.reports.run import Run
from evenhand.statistics.metrics import METRICS

_WORST_FIRST = ("fail", "inconclusive", "undefined", "pass", "hidden", None)


def failures(run: Run) -> list[Item]:
    """The failed tests that nothing accepts, those that touch most people first."""
    failed = (run.parity(run.model, finding) for finding in run.judgement.failures)
    return [finding(run, test) for test in _weightiest(run, failed)]


def open_questions(run: Run) -> list[Item]:
    """The unsettled tests that stand between the run and a pass."""
    accepted = {id(run.parity(run.model, known)) for known in run.judgement.accepted}
    unsettled = (
        test
        for test in undecided(run)
        if test.group_size >= run.policy.min_group_size and id(test) not in accepted
    )
    return [_with(finding(run, test), test.reason) for test in _weightiest(run, unsettled)]


def acceptances(run: Run) -> list[Item]:
    states = (
        ("expired", "The acceptance ended on", run.judgement.expired),
        ("accepted", "Accepted until", run.judgement.accepted),
    )
    return [
        replace(
            _with(finding(run, test), f"Verdict: {test.verdict}. {lead} {one.until}: {one.reason}"),
            mark=mark,
        )
        for mark, lead, known in states
        for one in known
        for test in [run.parity(run.model, one)]
    ]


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
    comparison = f": {wording.ratio(test.parity)} times the {test.privileged} rate."
    if test.parity == math.inf:
        comparison = f", while the {test.privileged} rate is 0."
    privileged = run.parity(test.model, test, test.privileged)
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
    def people_apart(test: Row) -> float:
        """How many would fare differently at the privileged group's rate."""
        rate = run.parity(test.model, test, test.privileged).rate
        return 0 if test.rate is None or rate is None else abs(test.rate - rate) * test.denominator

    return sorted(tests, key=people_apart, reverse=True)


def _with(item: Item, more: str) -> Item:
    return item if item.detail.endswith(more) else replace(item, detail=f"{item.detail} {more}")
