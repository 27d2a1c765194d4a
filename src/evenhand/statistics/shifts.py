"""Whether the last days of a daily series differ from the days before.

Series lie along the first axis and days, oldest first, along the second. A `Split` measures one
split against sampling noise alone. `find_shifts` tries each window, and allows for the way that
the earlier days really varied.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtr

from evenhand.statistics.pairs import Flags, Floats, Pairs, divide

Series = TypeVar("Series", Pairs, Floats)
Ages = NDArray[np.intp]
"""How many days before tonight each day lies."""

LEAST_DAYS = 7
"""The days of history that a window needs before it."""

# Each window's part of the false alarms. Two days are the first to show a large shift.
_WINDOWS = {1: 0.15, 2: 0.45, 4: 0.1, 8: 0.1, 16: 0.1, 32: 0.1}
# High, since one lucky day must not end a real shift.
_RETURN_Z = 4


class Split(NamedTuple):
    before: Floats
    after: Floats
    z: Floats
    """NaN where the split cannot be tested."""
    matters: Flags
    """The shift is large enough to tell anyone about."""
    residuals: Floats
    """The z of each earlier day against the level of them all."""
    weights: Floats
    """Every day's precision, up to a factor; 0 for a day that says nothing."""
    fitted: int = 1
    """How many levels were fitted to the earlier days."""


class Shifts(NamedTuple):
    """Each series at its most telling window. Where none could be tested, `p_value` is NaN."""

    window_days: Floats
    before: Floats
    after: Floats
    p_value: Floats
    drifted: Flags
    began: NDArray[np.intp]
    """For a series that drifted, the index of the likeliest first day of its new level. Its
    `before` and `after` are then the levels on either side of that day."""
    ended: NDArray[np.intp]
    """For a series that shifted and came back, the index of its first day back, or else 0. It has
    not `drifted`, and `after` is its level in between."""


def find_shifts(
    series: Series,
    contrast: Callable[[Series, int, Ages], Split],
    ages: Ages,
    yearly_alpha: float,
) -> Shifts:
    """Test tonight, so that a steady series raises an alarm in `yearly_alpha` of years at most."""
    best = np.full((4, len(series)), np.nan)
    best_rank = np.full(len(series), np.inf)
    for days, share in _WINDOWS.items():
        split = int((ages >= days).sum())
        if split < LEAST_DAYS:
            break
        found = contrast(series, split, ages)
        p_value = _p_value(found)
        # Below 1 is an alarm. Among equal p-values, as when they underflow, the larger z leads.
        rank = p_value / (yearly_alpha * share / 365)
        rank = np.where(found.matters, rank, rank + 1) + 1e-300 / (1 + np.abs(found.z))
        better = rank < best_rank
        best_rank[better] = rank[better]
        figures = np.stack([np.full_like(p_value, days), found.before, found.after, p_value])
        best[:, better] = figures[:, better]
    drifted = best_rank < 1
    began, ended = np.zeros((2, len(series)), dtype=np.intp)
    if drifted.any():
        change = _sharpest_split(series[drifted], contrast, ages, 2 * best[0, drifted])
        began[drifted], best[1, drifted], best[2, drifted] = change
    for first in np.unique(began[drifted]):
        alike = drifted & (began == first)
        ended[alike], best[2, alike] = _first_day_back(series[alike], contrast, ages, first)
    return Shifts(best[0], best[1], best[2], best[3], drifted & (ended == 0), began, ended)


def _first_day_back(
    series: Series, contrast: Callable[[Series, int, Ages], Split], ages: Ages, began: int
) -> tuple[NDArray[np.intp], Floats]:
    """Where each series returned to its level before `began`, or else 0; and its level till then.

    Days at the old level dilute a shift. The fall in its z squared measures them against it.
    """
    days, each = np.arange(len(ages)), np.arange(len(series))

    def against_old_level(start: int, stop: int) -> Split:
        kept = np.r_[days[:began], days[start:stop]]
        return contrast(series[:, kept], began, ages[kept])

    stops = days[began:] + 1
    found = [against_old_level(began, stop) for stop in stops]
    levels = np.stack([one.after for one in found])
    squares = np.nan_to_num(np.stack([one.z for one in found])) ** 2
    counted = found[-1].weights[:, :began] > 0
    spread = divide(np.where(counted, found[-1].residuals ** 2, 0).sum(axis=1), counted.sum(axis=1))
    sharpest = squares.argmax(axis=0)
    ended, old, shifted = stops[sharpest], found[-1].before, levels[sharpest, each]
    is_back = squares.max(axis=0) - squares[-1] > _RETURN_Z**2 * np.fmax(spread, 1)
    for stop in np.unique(ended[is_back]):
        since = against_old_level(stop, len(days))
        with np.errstate(invalid="ignore"):
            is_near = 3 * np.abs(since.after - old) < np.abs(shifted - old)
        still_differs = since.matters & (since.z**2 > _RETURN_Z**2 * np.fmax(spread, 1))
        is_back &= (ended != stop) | (is_near & ~still_differs)
    return ended * is_back, np.where(is_back, shifted, levels[-1])


def _sharpest_split(
    series: Series,
    contrast: Callable[[Series, int, Ages], Split],
    ages: Ages,
    within: Floats,
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Where each series changed, the latest among equals, and its levels on either side."""
    splits = 1 + np.flatnonzero(ages[1:] < within.max())[::-1]
    before, after, z = np.stack([contrast(series, split, ages)[:3] for split in splits], axis=1)
    sharpest = (np.nan_to_num(np.abs(z)) * (ages[splits, None] < within)).argmax(axis=0)
    each = np.arange(len(series))
    return splits[sharpest], before[sharpest, each], after[sharpest, each]


def _p_value(found: Split) -> Floats:
    """The larger of two: against sampling noise, and against the spread of the earlier days."""
    split = found.residuals.shape[1]
    earlier, recent = found.weights[:, :split], found.weights[:, split:]
    days = (earlier > 0).sum(axis=1)
    df = np.where(days - found.fitted >= LEAST_DAYS - 1, days - found.fitted, np.nan)
    residuals = np.where(earlier > 0, found.residuals, 0)
    spread = np.vecdot(residuals, residuals) / df

    # What sampling does not explain belongs to the day itself, so it weighs more on a busy day.
    usual = divide(earlier.sum(axis=1), days)
    excess = divide(np.maximum(spread - 1, 0), usual)
    busy = divide(np.vecdot(recent, recent), recent.sum(axis=1))
    variance = spread + excess * np.maximum(busy - usual, 0)
    daily = (earlier > 0) + excess[:, None] * earlier
    df *= divide(daily.sum(axis=1) ** 2, days * np.vecdot(daily, daily))

    if recent.shape[1] > 1:
        # Sampling noise hides some of it, so it is taken to fade slowly after the first lag.
        lag1, lags = _lag1_autocorrelation(residuals, spread, days), np.arange(1, recent.shape[1])
        variance *= 1 + 2 * lag1[:, None] ** ((lags + 1) / 2) @ (1 - lags / recent.shape[1])
        df *= (1 - lag1) / (1 + lag1)

    z = -np.abs(found.z)
    return np.asarray(2 * np.maximum(ndtr(z), stdtr(df, z / np.sqrt(variance + 1e-12))))


def _lag1_autocorrelation(residuals: Floats, spread: Floats, days: Floats) -> Floats:
    """How much a day resembles the one before, erring high as far as the days do wander."""
    spread = np.maximum(spread, 1)
    seen = divide(np.vecdot(residuals[:, 1:], residuals[:, :-1]), spread * (days - 1))
    doubt = divide(2 * (1 - 1 / spread), np.sqrt(days))
    return np.asarray(np.clip(np.nan_to_num(seen + doubt), 0, 0.9))
