"""Where a number falls along a chart, in percent of its length."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain

_EDGE = 2.5
_GUTTER = 11.0
_MOST_STEPS = 5
_REACH = 1.5
_NARROW = 1.3  # A band whose ends are nearer than this would be a sliver among powers of two.


@dataclass(frozen=True)
class Axis:
    """Linear or logarithmic, and perhaps with a band.

    A log scale has no 0 and no infinity, so each gets a place of its own, past a break.
    """

    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    band: tuple[float, float] | None = None
    start: float = 0
    end: float = 100
    is_log: bool = False

    @property
    def equal(self) -> float:
        """Where there is no disparity: a band that starts below 0 is of differences."""
        return 0 if self.band and self.band[0] < 0 else 1

    def at(self, value: float) -> float:
        """The place of an estimate."""
        if self.is_log and value in (0, math.inf):
            return _EDGE if value == 0 else 100 - _EDGE
        return self.within(value)

    def within(self, value: float) -> float:
        """The place of a bound, which stops at the end of the scale."""
        scale = math.log if self.is_log else float
        low, high = scale(self.low), scale(self.high)
        share = (scale(min(max(value, self.low), self.high)) - low) / (high - low)
        return round(self.start + share * (self.end - self.start), 2)

    @property
    def breaks(self) -> list[float]:
        middle = (_EDGE + _GUTTER) / 2
        gutters = ((middle, self.start == _GUTTER), (100 - middle, self.end == 100 - _GUTTER))
        return [place for place, is_there in gutters if is_there]


SHARES = Axis(0, 1, ((0, "0"), (0.5, "50%"), (1, "100%")))


def linear_axis(values: Iterable[float], worded: Callable[[float], str] = "{:,g}".format) -> Axis:
    """A scale that holds every finite value, with ticks at round numbers."""
    finite = [value for value in values if math.isfinite(value)] or [0]
    low, high = min(finite), max(finite)
    least = ((high - low) or abs(high) or 1) / _MOST_STEPS
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least * (1 - 1e-9))
    first = math.floor(round(low / step, 9))
    last = max(math.ceil(round(high / step, 9)), first + 1)
    ticks = tuple((at * step, worded(at * step)) for at in range(first, last + 1))
    return Axis(first * step, last * step, ticks)


def parity_axis(intervals: Iterable[tuple[float, float, float]], band: tuple[float, float]) -> Axis:
    """A log scale, in powers of two, for the band and each estimate with its two bounds.

    A far bound is left to run off the scale, where it would squeeze everything else.
    """
    values = set(band)
    if band[0] < 0 or band[1] / band[0] < _NARROW:
        axis = linear_axis([*band, *chain.from_iterable(intervals)])
        return replace(axis, band=band, start=_EDGE, end=100 - _EDGE)
    for estimate, lb, ub in intervals:
        values.add(estimate)
        if 0 < estimate < math.inf:
            values |= {max(lb, estimate / _REACH), min(ub, estimate * _REACH)}
        else:
            values.add(lb if estimate else ub)
    powers = [math.log2(value) for value in values if 0 < value < math.inf]
    low, high = math.floor(min(powers) - 0.1), math.ceil(max(powers) + 0.1)
    step = math.ceil((high - low) / _MOST_STEPS)
    ticks = [(2.0**power, _power(power)) for power in range(low, high + 1) if power % step == 0]
    ends = [(end, label) for end, label in ((0, "0"), (math.inf, "∞")) if end in values]
    return Axis(
        low=2.0**low,
        high=2.0**high,
        ticks=(*ticks, *ends),
        band=band,
        start=_GUTTER if 0 in values else _EDGE,
        end=100 - (_GUTTER if math.inf in values else _EDGE),
        is_log=True,
    )


def _power(power: int) -> str:
    return f"{2**power:,}" if power >= 0 else f"{2**power:.3g}"
