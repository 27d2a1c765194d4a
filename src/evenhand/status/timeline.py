"""An audit's nights along a true time axis, in percent of a chart's width and height."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from evenhand.policy.results import TestResult
from evenhand.policy.settings import Policy
from evenhand.report.axis import Axis, parity_axis
from evenhand.report.blocks import tone
from evenhand.status.audits import AuditStatus, Night

_DAY = timedelta(days=1)
_MOST_TICKS = 4
_TICK_GAP = 12
_MARGIN = 1.08


@dataclass(frozen=True)
class Timeline:
    nights: Sequence[Night]
    start: datetime
    end: datetime
    step: timedelta
    """The usual time from one run to the next."""

    @classmethod
    def of(cls, status: AuditStatus, now: datetime) -> "Timeline":
        times = sorted(night.when for night in status.nights)
        steps = sorted(later - one for one, later in pairwise(times) if later > one) or [_DAY]
        step = steps[len(steps) // 2]
        # The stretch since an audit stopped running is part of its story.
        end = max(times[-1], now - _DAY) if "overdue" in status.problems else times[-1]
        return cls(status.nights, times[0] - step / 2, end + step / 2, step)

    def at(self, when: datetime) -> float:
        return round(100 * ((when - self.start) / (self.end - self.start)), 2)

    @property
    def width(self) -> float:
        """Of one night."""
        return self.at(self.start + self.step)

    def left(self, night: Night) -> float:
        return self.at(night.when - self.step / 2)

    @property
    def missing(self) -> list[tuple[float, float]]:
        """The place and width of each stretch in which a daily or weekly audit has no run."""
        days = sorted(night.when for night in self.nights if night.folder.day)
        half = self.step / 2
        gaps = [(one + half, later - half) for one, later in pairwise([*days, self.end + half])]
        return [(self.at(a), round(self.at(b) - self.at(a), 2)) for a, b in gaps if b - a >= _DAY]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        first, last = self.start + self.step / 2, self.end - self.step / 2
        if last - first < _DAY:
            ends = dict.fromkeys([first, last])
            return [
                (self.at(t), f"{t:%H:%M} UTC" if len(ends) > 1 else f"{t:%Y-%m-%d}") for t in ends
            ]
        every = _DAY * ((last - first).days // _MOST_TICKS + 1)
        times = (last - every * back for back in range((last - first) // every + 1))
        return [(self.at(time), f"{time.day} {time:%b}") for time in times]


@dataclass(frozen=True)
class Trend:
    """One test over time, as SVG paths."""

    latest: TestResult
    last_drawn: datetime
    axis: Axis
    line: str
    intervals: str
    dots: dict[str, str]
    """By tone."""

    @classmethod
    def of(cls, timeline: Timeline, tests: Sequence[TestResult | None], policy: Policy) -> "Trend":
        """`tests` has one for each night, or None where it has no such test."""
        drawn = sorted(_drawable(timeline.nights, tests), key=lambda point: point[0])
        band = low, high = policy.band_for(drawn[-1][1].metric)
        if low < 0 and (mean := drawn[-1][1].against_rate):  # As ratios to the latest mean.
            band = max(1 + low / mean, 0.01), 1 + high / mean
        axis = _close_axis([figures for _, _, figures in drawn], band)
        line, intervals, dots = [], [], dict[str, str]()
        for index, (when, test, (parity, lb, ub)) in enumerate(drawn):
            x, y = timeline.at(when), 100 - axis.at(parity)
            is_joined = index and when - drawn[index - 1][0] < 1.5 * timeline.step
            line.append(f"{'L' if is_joined else 'M'}{x:g} {y:.1f}")
            intervals.append(f"M{x:g} {100 - axis.within(lb):.1f}V{100 - axis.within(ub):.1f}")
            kind = tone("accepted" if test.disposition == "accepted" else test.verdict)
            dots[kind] = f"{dots.get(kind, '')}M{x:g} {y:.1f}h.001"
        return cls(drawn[-1][1], drawn[-1][0], axis, "".join(line), "".join(intervals), dots)


def _close_axis(figures: Sequence[tuple[float, float, float]], band: tuple[float, float]) -> Axis:
    """No wider than the estimates need, since a trend is read for its small moves."""
    estimates = [parity for parity, _, _ in figures if 0 < parity < math.inf]
    low, high = min([*estimates, band[0]]) / _MARGIN, max([*estimates, band[1]]) * _MARGIN
    axis = replace(parity_axis(figures, band), low=low, high=high)
    ticks = dict([(1.0, "1"), *((edge, f"{edge:.3g}") for edge in band), *axis.ticks])
    kept: dict[float, str] = {}
    for value, label in ticks.items():
        is_on_scale = low <= value <= high or value in (0, math.inf)
        if is_on_scale and all(abs(axis.at(value) - axis.at(other)) > _TICK_GAP for other in kept):
            kept[value] = label
    return replace(axis, ticks=tuple(kept.items()))


def _drawable(
    nights: Sequence[Night], tests: Sequence[TestResult | None]
) -> Iterator[tuple[datetime, TestResult, tuple[float, float, float]]]:
    for night, test in zip(nights, tests, strict=True):
        if test and test.parity is not None:
            lb, ub = (
                test.parity if bound is None else bound
                for bound in (test.parity_lb, test.parity_ub)
            )
            yield night.when, test, (test.parity, lb, ub)
