"""Confidence intervals of a rate, and of the ratio of two rates."""

import numpy as np
from scipy.special import betainccinv, betaincinv, ndtri

from evenhand.statistics.pairs import Alternative, Floats, Interval, Pairs, divide, scatter, tails
from evenhand.statistics.roots import find_roots


def rate_interval(
    x: Floats, n: Floats, conf_level: float = 0.95, alternative: Alternative = "two.sided"
) -> Interval:
    """The Clopper-Pearson interval of `x` in `n`; NaN where `n` is 0."""
    below, above = tails(conf_level, alternative)
    lb = np.where(x > 0, betaincinv(x, n - x + 1, below), 0)
    ub = np.where(x < n, betainccinv(x + 1, n - x, above), 1)
    return Interval(np.where(n > 0, lb, np.nan), np.where(n > 0, ub, np.nan))


def parity_interval(
    pairs: Pairs, conf_level: float = 0.95, alternative: Alternative = "two.sided"
) -> Interval:
    """The Miettinen-Nurminen score interval of the ratio of the rates.

    >>> parity_interval(Pairs.of(5, 10, 5, 10)).lb.round(3)
    array([0.398])
    """
    below, above = tails(conf_level, alternative)
    return Interval(_lower_bound(pairs, below), divide(1, _lower_bound(pairs.swapped(), above)))


def parity_score(pairs: Pairs, parity: Floats | float) -> Floats:
    """The z statistic against a true ratio of `parity`; positive when the data show more."""
    x, n, x0, n0 = pairs.x, pairs.n, pairs.x0, pairs.n0
    total = n + n0
    rate, rate0 = constrained_mle(pairs, parity)
    variance = rate * (1 - rate) / n + parity**2 * rate0 * (1 - rate0) / n0
    variance = np.maximum(variance * total / (total - 1), 1e-200)
    return (x / n - parity * x0 / n0) / np.sqrt(variance)


def constrained_mle(pairs: Pairs, parity: Floats | float) -> tuple[Floats, Floats]:
    """The two rates in the ratio `parity` that fit best: a quadratic's root, in a stable form."""
    x, n, x0, n0 = pairs.x, pairs.n, pairs.x0, pairs.n0
    left, right = parity * (n + x0), x + n0
    root = np.sqrt((left - right) ** 2 + 4 * parity * (n - x) * (n0 - x0))
    rate0 = 2 * (x + x0) / (left + right + root)
    return parity * rate0, rate0


def _lower_bound(pairs: Pairs, tail: float) -> Floats:
    bounded = (pairs.x > 0) & (tail > 0)
    some, z = pairs[bounded], -ndtri(tail)
    rate, rate0 = (some.x + 0.5) / (some.n + 1), (some.x0 + 0.5) / (some.n0 + 1)
    error = np.sqrt((1 - rate) / (some.x + 0.5) + (1 - rate0) / (some.x0 + 0.5))
    logs = find_roots(
        lambda log: z - parity_score(some, np.exp(log)), np.log(rate / rate0) - z * error, error
    )
    return scatter(np.exp(logs), bounded, 0)
