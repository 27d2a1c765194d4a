"""A test as its worse-off side sees it, and which tests matter most."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from evenhand.policy.harm import PositiveIs, benefit
from evenhand.report.view import Row

_WORST_FIRST = ("fail", "inconclusive", "undefined", "pass", None)


@dataclass(frozen=True)
class Disparity:
    """`group` is the side that is worse off or, where that is not known, the one that is tested."""

    test: Row
    group: str | None
    against: str | None
    rate: float | None
    against_rate: float | None
    parity: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, test: Row, positive_is: PositiveIs) -> Self:
        ratios = test.parity, test.parity_lb, test.parity_ub
        if not is_favoured(test, positive_is):
            sides = test.group, test.against, test.rate, test.against_rate
            return cls(test, *sides, *ratios)
        parity, high, low = map(inverse, ratios)
        sides = test.against, test.group, test.against_rate, test.rate
        return cls(test, *sides, parity, low, high)


def is_favoured(test: Row, positive_is: PositiveIs) -> bool:
    """Whether the tested group is known to be the better off."""
    return test.parity is not None and benefit(test.metric, positive_is) * (test.parity - 1) > 0


def worst_first(tests: Iterable[Row]) -> list[Row]:
    """Failures first, and then by the least gap that the interval allows."""
    return sorted(tests, key=lambda test: (_WORST_FIRST.index(test.verdict), evenness(test)))


def worst_off_first(tests: Iterable[Row], positive_is: PositiveIs) -> list[Row]:
    """For a list of groups: likewise, but within a verdict the favoured ones come last."""
    return sorted(
        worst_first(tests),
        key=lambda test: (_WORST_FIRST.index(test.verdict), is_favoured(test, positive_is)),
    )


def evenness(test: Row) -> float:
    """The interval's bound nearest to 1, with the lower rate on top. Above 1 if it holds 1."""
    if test.parity is None or test.parity_lb is None:
        return math.inf
    if test.parity < 1:
        return float(test.parity_ub)
    return float(1 / test.parity_lb) if test.parity_lb else math.inf


def inverse(ratio: float | None) -> float | None:
    if ratio is None:
        return None
    return 1 / ratio if ratio else math.inf
