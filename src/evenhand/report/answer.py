"""A report's first screen: who is worst off, by how much, a picture of that, and the next step."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

from evenhand.labels import INTERSECTION_JOINER
from evenhand.policy.results import OVERALL, PAIRED, POOLED, TestResult, held_to, ratio_nearest_one
from evenhand.policy.tables import grouped
from evenhand.report import summary, wording
from evenhand.report.axis import linear_axis
from evenhand.report.blocks import Figure, Item, Panel, Point
from evenhand.report.findings import (
    comparison,
    findings,
    is_harm,
    people_affected,
    told,
    widest_pair,
    within,
)
from evenhand.report.view import View
from evenhand.statistics.metrics import ALL_METRICS

_MOST_NAMED = 3
_GAPS = {
    "accepted": "accepted gap",
    "undecided": "undecided gap",
    "not_judged": "gap, on too few people to judge",
}
_IN_FOCUS = {
    "fail": ["failure"],
    "inconclusive": ["undecided", "not_judged", "accepted", "pass"],
    "pass": ["accepted", "pass"],
}


@dataclass(frozen=True)
class Answer:
    """Each test is told from the side that is worse off, and is None if there is no such test."""

    view: View
    tests: Sequence[TestResult]
    """Those that the verdict rests on."""
    widest: TestResult | None
    largest: TestResult | None = None
    """The failure that affects the most people, where it is another group's."""
    unproven: TestResult | None = None
    """A group that seems worse off than any that fails."""

    @classmethod
    def of(cls, view: View) -> Self:
        verdict = view.judgement.verdict
        found = next(filter(None, (findings(view, each) for each in _IN_FOCUS[verdict])), [])
        tests = [told(finding) for finding in found]
        rivals = list(chain(*found))
        widest = _widest(view, [t for t in tests if not any(_is_worse(r, t) for r in rivals)])
        if verdict != "fail" or widest is None:
            return cls(view, tests, widest)
        # Counted against a small group that was lucky, any large group would seem the most harmed.
        firm = (t for t in tests if t.evidence == "shown" or t.against == t.privileged)
        harms = (test for test in firm if is_harm(view, test) and test.people_affected)
        largest = max(harms, key=lambda test: test.people_affected or 0, default=None)
        if largest and (largest.attribute, largest.group) == (widest.attribute, widest.group):
            largest = None
        failing = {(test.attribute, test.group) for test in tests}
        unproven = (
            test
            for test in map(told, findings(view, "undecided") + findings(view, "not_judged"))
            if (test.attribute, test.group) not in failing and is_harm(view, test)
            if _is_worse(test, widest) and not _is_intersection(view, test)
        )
        return cls(
            view, tests, widest, largest, max(unproven, key=partial(_width, view), default=None)
        )

    @property
    def headline(self) -> Item:
        """The verdict and whom it is about. Its small print is the grounds."""
        plain, widest = summary.headline(self.view.manifest), self.widest
        if self.view.judgement.verdict != "fail" or widest is None:
            return plain
        if plain.mark == "fail":
            return Item(self._who(widest), plain.text, plain.mark)
        return replace(plain, text=f"{plain.text} {self._who(widest)}")

    @property
    def gap(self) -> str:
        """How wide the widest gap is, after whatever else stands in the way."""
        view, widest = self.view, self.widest
        sentence = comparison(view, widest) if widest else ""
        if view.judgement.verdict == "fail":
            holes = (hole.missing(view.policy) for hole in view.judgement.holes[:1])
            return " ".join([sentence, *holes])
        if widest:
            sentence = f"The widest {_GAPS.get(widest.disposition, 'gap')}: {sentence}"
        promotion, obstacles = view.manifest.promotion, summary.reasons(view)
        if widest and widest.disposition == "undecided":
            return sentence
        if view.judgement.verdict == "inconclusive" and obstacles:
            return f"{obstacles[0].text} {sentence}"
        if promotion and promotion.decision != "promote":
            return f"{promotion.deciding[0]} {sentence}"
        return sentence

    @property
    def picture(self) -> Figure | None:
        """Both sides of the widest gap, and any other named group that is set against the same."""
        view, widest = self.view, self.widest
        if widest is None or widest.rate is None or widest.against_rate is None:
            return None
        metric, base = ALL_METRICS[widest.metric], widest.against_rate
        worded = partial(view.phrases.figure, metric.code)
        bars = [
            Point(_label(test), worded(test.rate), _tone(test), test.rate)
            for test in (self.unproven, widest, self.largest)
            if test
            and test.rate is not None
            and replace(test.key, group=widest.group) == widest.key
        ]
        bars.append(Point(str(widest.against), worded(base), "whole", base))
        band = _allowed(view, widest, base)
        values = [0, *(bar.estimate or 0 for bar in bars), *(band or ())]
        axis = replace(linear_axis(values), ticks=(), band=band)
        name = f"mean {view.phrases.amount}" if metric.code == "mean" else metric.rate_name
        title = wording.capitalised(f"{name} by {widest.attribute} {within(widest)}".strip())
        caption = (
            f"Shaded: what the policy allows, {wording.interval(*band, worded)}." if band else ""
        )
        return Figure("answer", [Panel(title, axis, bars)], caption)

    def _who(self, widest: TestResult) -> str:
        view, named = self.view, partial(_named, self.view)
        if not is_harm(view, widest):
            attributes = wording.series([t.attribute for t in self._others(())], _MOST_NAMED)
            return f"The decisions differ by {attributes}, by more than the policy allows."
        sentences = [f"The decisions fall hardest on {named(widest)}."]
        if largest := self.largest:
            sentences = [
                f"The gap is widest for {named(widest)}.",
                f"The most people affected, about {people_affected(largest):,}, are "
                f"{named(largest)}.",
            ]
        if unproven := self.unproven:
            who = wording.capitalised(named(unproven))
            sentences.append(f"{who} seem worse off still, but that is unproven.")
        if others := self._others(filter(None, [widest, largest])):
            who = wording.series(list(map(named, others)), _MOST_NAMED)
            sentences.append(f"It also fails for {who}.")
        return " ".join(sentences)

    def _others(self, named: Iterable[TestResult]) -> list[TestResult]:
        """The first test of each protected column, but for the columns of the `named` ones."""
        columns = {each.name: each.columns for each in self.view.parameters.attributes}
        said = {name for test in named for name in columns[test.attribute]}
        whole = [test for test in self.tests if not _is_intersection(self.view, test)]
        tests = whole if whole or said else self.tests
        by_attribute = grouped(tests, lambda test: test.attribute)
        return [first for name, (first, *_) in by_attribute.items() if name not in said]


def _widest(view: View, tests: Sequence[TestResult]) -> TestResult | None:
    """By the estimate, and by each group's worst pair.

    Among many parts of a group, one is bound to look worse than the whole. So a part, or the pool
    of small groups, leads only where its interval shows it to be worse.
    """
    if not tests:
        return None
    width, pairs = partial(_width, view), {test: widest_pair(view, test) or test for test in tests}
    ranked = sorted(tests, key=lambda test: -max(width(test), width(pairs[test])))
    wholes = [t for t in ranked if t.scope == OVERALL and not _is_intersection(view, t)]
    for whole in wholes[:1]:
        ratio = min(whole.parity, 1 / whole.parity) if whole.parity else 0
        shown = {t for t in ranked if min(map(ratio_nearest_one, (t, pairs[t]))) < ratio}
        ranked = [test for test in ranked if test in shown or not _is_part(test, whole)]
    first = ranked[0]
    return first if width(first) >= max(map(width, ranked)) else pairs[first]


def _is_worse(one: TestResult, other: TestResult) -> bool:
    """By the two groups' own figures, whichever partner each was tested against."""
    if (one.attribute, one.metric, one.scope) != (other.attribute, other.metric, other.scope):
        return False
    if one.scope != OVERALL or one.rate is None or other.rate is None:
        return False
    return (one.rate - other.rate) * (other.difference or 0) > 0


def _width(view: View, test: TestResult) -> float:
    """The gap over that which its band allows; below any other where it has no figure."""
    band = view.policy.band_for(test.metric)
    figure = held_to(band, test)[0]
    if figure is None:
        return -1
    if band[0] < 0:
        return abs(figure) / band[1]
    return abs(math.log(figure) / math.log(band[0])) if figure > 0 else math.inf


def _is_intersection(view: View, test: TestResult) -> bool:
    return any(a.name == test.attribute and a.is_intersection for a in view.parameters.attributes)


def _is_part(test: TestResult, whole: TestResult) -> bool:
    if test.attribute == whole.attribute and test.scope != POOLED:
        return test.group == whole.group and test.stratum is not None
    return test.scope == POOLED or whole.group in str(test.group).split(INTERSECTION_JOINER)


def _named(view: View, test: TestResult) -> str:
    return f"{view.phrases.members(test.attribute, test.group)} {within(test)}".strip()


def _allowed(view: View, test: TestResult, base: float) -> tuple[float, float] | None:
    """What the group's figure may be, given the other side's."""
    low, high = view.policy.band_for(test.metric)
    if test.scope == PAIRED:
        low, high = -view.policy.max_flips, view.policy.max_flips
    elif low > 0 and base <= 0:
        return None
    low, high = (base * low, base * high) if low > 0 else (base + low, base + high)
    return (max(low, 0), min(high, 1)) if view.phrases.is_share(test.metric) else (low, high)


def _label(test: TestResult) -> str:
    return f"{test.group}{' (unproven)' if test.verdict == 'inconclusive' else ''}"


def _tone(test: TestResult) -> str:
    return "accepted" if test.disposition == "accepted" else test.verdict
