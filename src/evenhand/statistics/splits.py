"""The recent days against the earlier ones, for a parity, a share and a number of rows."""

import numpy as np
from scipy.special import kl_div

from evenhand.statistics.intervals import constrained_mle, parity_score
from evenhand.statistics.pairs import Floats, Pairs, divide
from evenhand.statistics.shifts import Ages, Split

LEAST_PEOPLE = 5
"""With fewer on a side, a contrast could tell one person's outcome."""

_LEAST_PARITY_SHIFT = 0.05
_LEAST_SHARE_SHIFT = 0.01
_LEAST_ODDS_FACTOR = 1.25
_LEAST_VOLUME_FACTOR = 1.5
_DAMPING_ROWS = 10  # Added before taking logs, which would make much of a few rows.


def parity_split(days: Pairs, split: int, _ages: Ages) -> Split:
    """The likelihood ratio test that parity is the same before and after the split."""
    earlier = days[:, :split]
    before, after = earlier.total(), days[:, split:].total()
    smallest = np.minimum.reduce([before.n, before.n0, after.n, after.n0])
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = after.parity / before.parity
        z = np.where(smallest >= LEAST_PEOPLE, _root_deviance(before, after), np.nan)
        residuals = parity_score(earlier, _finite(before.parity)[:, None])
        weights = np.where(days.x + days.x0 > 0, days.n * days.n0 / (days.n + days.n0), 0)
    z[np.isnan(before.parity) | np.isnan(after.parity)] = np.nan
    matters = np.abs(shift - 1) >= _LEAST_PARITY_SHIFT
    return Split(before.parity, after.parity, z, matters, residuals, weights)


def shares(x: Floats, n: Floats) -> Pairs:
    """A share is a parity against a vast group whose rate is always 1."""
    return Pairs.of(x, n, 1e6 * n, 1e6 * n)


def share_split(days: Pairs, split: int, ages: Ages) -> Split:
    found = parity_split(days, split, ages)
    low, high = np.sort([found.before, found.after], axis=0)
    odds_differ = high * (1 - low) >= _LEAST_ODDS_FACTOR * low * (1 - high)
    return found._replace(matters=odds_differ & (high - low >= _LEAST_SHARE_SHIFT))


def rate_split(days: Pairs, split: int, ages: Ages) -> Split:
    """A share's contrast, where a move to none or to all matters however small it is."""
    found = share_split(days, split, ages)
    is_one_sided = np.isin(found.after, (0, 1)) & (found.after != found.before)
    return found._replace(matters=found.matters | is_one_sided)


def volume_split(rows: Floats, split: int, ages: Ages) -> Split:
    """The recent rows a day against what their days of the week had before."""
    logs, weekdays = np.log(rows + _DAMPING_ROWS), ages % 7
    same_weekday = weekdays[:split, None] == weekdays
    seen = same_weekday.sum(axis=0)
    expected = logs[:, :split] @ same_weekday / np.maximum(seen, 1)
    weights = np.where(seen > 1, np.exp(expected), 0)
    errors = logs - expected

    recent = weights[:, split:]
    repeats = (weekdays[split:, None] == weekdays[split:]).sum(axis=0)
    variance = recent @ (1 + repeats / np.maximum(seen[split:], 1))
    z = divide(np.vecdot(recent, errors[:, split:]), np.sqrt(variance))
    days = (recent > 0).sum(axis=1)
    before = divide(recent.sum(axis=1), days) - _DAMPING_ROWS
    after = divide(np.vecdot(recent > 0, rows[:, split:]), days)
    matters = np.maximum(before, after) >= _LEAST_VOLUME_FACTOR * np.minimum(before, after)
    residuals = (np.sqrt(weights) * errors)[:, :split]
    return Split(before, after, z, matters, residuals, weights, len(set(weekdays[seen > 1])))


def _finite(parity: Floats) -> Floats:
    return np.clip(parity, 1e-30, 1e30)


def _root_deviance(*periods: Pairs) -> Floats:
    """The distance of the periods from their common (Mantel-Haenszel) ratio, as a z."""
    top = sum(period.x * period.n0 / (period.n + period.n0) for period in periods)
    bottom = sum(period.x0 * period.n / (period.n + period.n0) for period in periods)
    common = _finite(divide(top, bottom))
    deviance = np.zeros_like(common)
    for period in periods:
        rate, rate0 = constrained_mle(period, common)
        fitted = Pairs(rate * period.n, period.n, rate0 * period.n0, period.n0)
        deviance += 2 * kl_div(period.cells, np.maximum(fitted.cells, 1e-30)).sum(axis=0)
    return np.sqrt(np.maximum(deviance, 0))
