"""Bayesian estimates for two rates with independent Beta priors, by quadrature.

A rate's posterior is Beta(x + a, n - x + a). Nothing is sampled, so the digits never vary.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import (
    betainc,
    betainccinv,
    betaincinv,
    betaln,
    expit,
    log_expit,
    logit,
    logsumexp,
    ndtri,
    softmax,
)

from evenhand.statistics.contingency import log_bayes_factor
from evenhand.statistics.pairs import Alternative, Floats, Pairs, divide, scatter, tails
from evenhand.statistics.roots import find_roots

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_LOG_DROP = 28  # A density counts as nothing once it has fallen by e to this power.


class Posterior(NamedTuple):
    """The mode, an equal-tailed interval and the median."""

    estimate: Floats
    lb: Floats
    ub: Floats
    median: Floats


def rate_posterior(
    x: Floats, n: Floats, prior: float, conf_level: float, alternative: Alternative
) -> Posterior:
    """NaN where `n` is 0: the prior alone is no estimate."""
    a, b = x + prior, np.where(n > 0, n - x + prior, np.nan)
    below, above = tails(conf_level, alternative)
    return Posterior(
        _mode(a, b), betaincinv(a, b, below), betainccinv(a, b, above), betaincinv(a, b, 0.5)
    )


def parity_posterior(
    pairs: Pairs, prior: float, conf_level: float, alternative: Alternative
) -> Posterior:
    """The estimate is the ratio of the two rates' modes."""
    shapes = pairs.cells + prior
    estimate = divide(_mode(*shapes[:2]), _mode(*shapes[2:]))
    return Posterior(estimate, *_quantiles(shapes, conf_level, alternative, of_odds=False))


def odds_ratio_posterior(
    pairs: Pairs, prior: float, conf_level: float, alternative: Alternative
) -> Posterior:
    """The estimate is the mode on the ratio's own scale, which can lie far below the median."""
    shapes = pairs.cells + prior
    peaked = np.minimum(shapes[0], shapes[3]) > 1
    some = shapes[:, peaked]

    def falling_slope(log_ratio: Floats) -> Floats:
        logits, logs = _convolution(some, log_ratio)
        rate = np.vecdot(softmax(logs, axis=-1), expit(logits + log_ratio[:, None]))
        return np.asarray(1 - some[0] + (some[0] + some[1]) * rate)

    mode = np.exp(find_roots(falling_slope, *_centre_and_error(some)))
    quantiles = _quantiles(shapes, conf_level, alternative, of_odds=True)
    return Posterior(scatter(mode, peaked, 0), *quantiles)


def log_odds_ratio_density(pairs: Pairs, prior: float, at: Floats) -> Floats:
    """The posterior density of one pair's log odds ratio; with no people, the prior density."""
    return np.exp(_log_density(pairs.cells + prior, at))


def pair_log_bayes_factor(
    pairs: Pairs, prior: Floats | float = 1, alternative: Alternative = "two.sided"
) -> Floats:
    """Gunel and Dickey's log BF10; one-sided, the log posterior odds of that side."""
    if alternative == "two.sided":
        return log_bayes_factor(np.stack([pairs.x, pairs.x0]), np.stack([pairs.n, pairs.n0]), prior)
    shapes = pairs.cells + prior
    centre, error = _centre_and_error(shapes)
    # Integrate the less likely side, in logs, since its chance may be e^-5000.
    shapes = np.where(centre < 0, shapes, shapes[[2, 3, 0, 1]])
    zero = np.zeros_like(centre)
    end = _fading_distance(lambda distance: _log_density(shapes, distance), error)
    points, weights = _gauss_rule(zero, end)
    unlikely = logsumexp(_log_density(shapes[..., None], points), b=weights, axis=-1)
    log_odds = unlikely - np.log1p(-np.exp(unlikely))
    return np.asarray(log_odds * np.where((centre < 0) == (alternative == "greater"), 1, -1))


def _mode(a: Floats, b: Floats) -> Floats:
    return divide(a - 1, a + b - 2)


def _centre_and_error(shapes: Floats) -> tuple[Floats, Floats]:
    """The normal approximation to the log odds ratio."""
    a, b, a0, b0 = shapes
    return np.log(a * b0 / (b * a0)), np.sqrt((1 / shapes).sum(axis=0))


def _gauss_rule(start: Floats, end: Floats) -> tuple[Floats, Floats]:
    half = (end - start)[..., None] / 2
    return start[..., None] + half * (_NODES + 1), half * _WEIGHTS


def _fading_distance(log_density: Callable[[Floats], Floats], scale: Floats) -> Floats:
    """How far from 0 a log-concave density falls to nothing."""
    floor = log_density(np.zeros_like(scale)) - _LOG_DROP
    return np.exp(
        find_roots(
            lambda log: np.arcsinh(floor - log_density(np.exp(log))),
            np.log(8 * scale),
            np.ones_like(scale),
            tolerance=1e-2,
        )
    )


def _log_kernel(a: Floats, b: Floats, at: Floats) -> Floats:
    """The log density of a Beta variable's logit, but for its constant."""
    return np.asarray(a * log_expit(at) + b * log_expit(-at))


def _convolution(shapes: Floats, log_ratio: Floats) -> tuple[Floats, Floats]:
    """The privileged logits that matter at a log odds ratio, and each one's log weight."""
    a, b, a0, b0, shift = np.broadcast_arrays(*shapes, log_ratio)

    def joint(at: Floats) -> Floats:
        return _log_kernel(a, b, at + shift) + _log_kernel(a0, b0, at)

    def falling_slope(at: Floats) -> Floats:
        return np.asarray((a + b) * expit(at + shift) + (a0 + b0) * expit(at) - a - a0)

    error = np.sqrt(1 / (a + a0) + 1 / (b + b0))
    peak = find_roots(falling_slope, np.log((a + a0) / (b + b0)), error, tolerance=1e-2)
    start = peak - _fading_distance(lambda distance: joint(peak - distance), error)
    end = peak + _fading_distance(lambda distance: joint(peak + distance), error)
    logits, weights = _gauss_rule(start, end)
    return logits, np.moveaxis(joint(np.moveaxis(logits, -1, 0)), 0, -1) + np.log(weights)


def _log_density(shapes: Floats, log_ratio: Floats) -> Floats:
    _, logs = _convolution(shapes, log_ratio)
    return np.asarray(logsumexp(logs, axis=-1) - betaln(*shapes[:2]) - betaln(*shapes[2:]))


def _quantiles(
    shapes: Floats, conf_level: float, alternative: Alternative, *, of_odds: bool
) -> list[Floats]:
    """The lower bound, upper bound and median of the ratio of the odds, or else of the rates."""
    a, b = shapes[[0, 2]], shapes[[1, 3]]
    centres = np.log(a / (b if of_odds else a + b))
    variances = 1 / a + (1 / b if of_odds else -1 / (a + b))
    # Averaging over the sharper of the two posteriors leaves a smooth integrand.
    turned = variances[0] < variances[1]
    ordered = np.where(turned, shapes[[2, 3, 0, 1]], shapes)
    cdf = _log_ratio_cdf(*ordered[..., None], of_odds=of_odds)
    sign = np.where(turned, -1, 1)

    def quantile(chance: float) -> Floats:
        if chance in (0, 1):
            return np.full(len(turned), np.inf if chance else 0.0)
        wanted = ndtri(chance)
        error = np.sqrt(variances.sum(axis=0))
        guess = centres[0] - centres[1] + wanted * error
        return np.exp(find_roots(lambda log: sign * ndtri(cdf(sign * log)) - wanted, guess, error))

    below, above = tails(conf_level, alternative)
    return [quantile(below), quantile(1 - above), quantile(0.5)]


def _log_ratio_cdf(
    a: Floats, b: Floats, a0: Floats, b0: Floats, *, of_odds: bool
) -> Callable[[Floats], Floats]:
    """The chance that a log ratio is no more than a value, as an average over its denominator."""
    tiny = np.exp(-_LOG_DROP)
    start, end = logit(betaincinv(a0, b0, tiny)), -logit(betaincinv(b0, a0, tiny))

    def cdf(log_ratio: Floats) -> Floats:
        shift = log_ratio[:, None]
        # No rate exceeds 1, so past this privileged rate the ratio of rates is surely below.
        cut = end if of_odds else np.clip(logit(np.exp(-np.maximum(shift, 0))), start, end)
        logits, _ = _gauss_rule(start[:, 0], cut[:, 0])
        shares = softmax(_log_kernel(a0, b0, logits) + np.log(_WEIGHTS), axis=-1)
        rates = expit(logits + shift) if of_odds else np.minimum(expit(logits) * np.exp(shift), 1)
        exceeds = betainc(a0, b0, expit(cut))[:, 0] * np.vecdot(shares, 1 - betainc(a, b, rates))
        return np.asarray(np.clip(1 - exceeds, 1e-15, 1 - 1e-15))

    return cdf
