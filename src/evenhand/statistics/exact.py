"""Fisher's exact test, and the conditional odds ratio with its exact interval."""

import numpy as np
from scipy.special import ndtri

from evenhand.statistics.hypergeometric import log_null_total, log_weight, moved, spread, walk
from evenhand.statistics.pairs import Alternative, Floats, Interval, Pairs, divide, scatter, tails
from evenhand.statistics.roots import find_roots

_TIE = 1e-7  # Tables this close in log chance are equally likely, as in R.


def odds_ratio(
    pairs: Pairs, conf_level: float = 0.95, alternative: Alternative = "two.sided"
) -> tuple[Floats, Interval]:
    """The conditional maximum likelihood estimate (NaN if a margin is empty) and its interval.

    >>> odds_ratio(Pairs.of(3, 4, 1, 4))[0].round(4)
    array([6.4083])
    """
    cells = pairs.whole().cells
    means = cells + 0.5
    observed = np.zeros((len(pairs), 1)), log_weight(cells, means)[:, None]
    parts = zip(walk(cells, means, -1, -1), observed, walk(cells, means, 1, 1), strict=True)
    moves, logs = (np.hstack(part) for part in parts)
    logs -= logs.max(axis=1, keepdims=True)
    centre = means[0] * means[3] / (means[1] * means[2])
    error = 1 / spread(cells)
    can_fall, can_rise = cells[0] * cells[3] > 0, cells[1] * cells[2] > 0
    below, above = tails(conf_level, alternative)

    inner = can_fall & can_rise
    estimate = divide(can_fall, can_rise)
    estimate[inner] = centre[inner] * _likeliest(moves[inner], logs[inner], error[inner])
    low, high = can_fall & (below > 0), can_rise & (above > 0)
    lb = scatter(_least(moves[low], logs[low], error[low], below), low, 0)
    ub = scatter(1 / _least(-moves[high], logs[high], error[high], above), high, np.inf)
    return estimate, Interval(centre * lb, centre * ub)


def fisher_p_value(pairs: Pairs, alternative: Alternative = "two.sided") -> Floats:
    """The two-sided value sums every table that is no likelier than the one observed."""
    pairs = pairs.whole()
    varies = (pairs.x + pairs.x0 > 0) & (pairs.x + pairs.x0 < pairs.n + pairs.n0)
    varies &= pairs.comparable  # A few clusters may be worth less than half a row.
    pairs = pairs[varies]
    # Turn each table so that its first cell is at or above its expected value.
    high = pairs.x * pairs.n0 >= pairs.x0 * pairs.n
    cells = np.where(high, pairs.cells, pairs.swapped().cells)
    a, b, c, d = cells
    means = np.stack([(a + b) * (a + c), (a + b) * (b + d), (c + d) * (a + c), (c + d) * (b + d)])
    means /= a + b + c + d
    if alternative == "two.sided":
        p_value = _tail(cells, means, 0, 1) + _opposite_tail(cells, means)
    else:
        outward = high == (alternative == "greater")
        p_value = np.where(outward, _tail(cells, means, 0, 1), 1 - _tail(cells, means, 1, 1))
    return scatter(np.where(p_value > 1 - 1e-10, 1, p_value), varies, 1)


def _tilted(moves: Floats, logs: Floats, tilt: Floats) -> Floats:
    """The tables' weights when the odds ratio is e^tilt times as large."""
    tilted = logs + moves * tilt[:, None]
    tilted -= tilted.max(axis=1, keepdims=True)
    # The floor keeps tails above zero, and out of the slow subnormal range.
    return np.asarray(np.exp(np.maximum(tilted, -300, out=tilted), out=tilted))


def _likeliest(moves: Floats, logs: Floats, error: Floats) -> Floats:
    """The factor on the odds ratio at which the observed table is the mean."""

    def mean_move(tilt: Floats) -> Floats:
        weights = _tilted(moves, logs, tilt)
        return np.asarray(np.vecdot(weights, moves) / weights.sum(axis=1))

    return np.exp(find_roots(mean_move, np.zeros_like(error), error))


def _least(moves: Floats, logs: Floats, error: Floats, tail: float) -> Floats:
    """The factor on the odds ratio at which moves of 0 or more have the chance `tail`."""
    onward, z = (moves > -0.5).astype(float), ndtri(tail)

    def excess(tilt: Floats) -> Floats:
        weights = _tilted(moves, logs, tilt)
        return np.asarray(ndtri(np.vecdot(weights, onward) / weights.sum(axis=1)) - z)

    return np.exp(find_roots(excess, z * error, error))


def _tail(cells: Floats, means: Floats, first: int, direction: int) -> Floats:
    """The chance, with no association, of a move of `first` or further in `direction`."""
    _, logs = walk(cells, means, first, direction)
    return np.asarray(np.exp(logs - log_null_total(cells)[:, None]).sum(axis=1))


def _opposite_tail(cells: Floats, means: Floats) -> Floats:
    """The chance of the tables below the observed one that are no likelier than it."""
    observed = log_weight(cells, means) + _TIE
    lowest = -np.minimum(cells[0], cells[3])
    # Bisect for the last such table; one short of the lowest stands for none.
    rare, likely = lowest - 1, np.zeros_like(lowest)
    while (undecided := likely - rare > 1).any():
        middle = np.ceil((rare + likely) / 2)
        is_rare = undecided & (log_weight(moved(cells, middle), means) <= observed)
        rare, likely = np.where(is_rare, middle, rare), np.where(is_rare, likely, middle)
    exists = rare >= lowest
    return scatter(_tail(moved(cells, rare)[:, exists], means[:, exists], 0, -1), exists, 0)
