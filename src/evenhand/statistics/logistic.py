"""Logistic regression by Newton's method.

Where some terms separate the outcomes, their coefficients grow until the likelihood stops
improving. The others reach their limits, which are the fit to the rows that are not separated.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from evenhand.statistics.linear_model import LinearFit
from evenhand.statistics.model_matrix import ModelMatrix
from evenhand.statistics.pairs import Flags, Floats

_MOST_STEPS = 100
_CONVERGED = 1e-13  # For each row, so that the errors of a small group are as exact.
_ROUNDING = 1e-12
_LEAST_EIGENVALUE = 1e-14
_LARGEST_ERROR = 30  # A separated term's error is in the thousands, and one person's is about 2.
_LARGEST_STEP = 0.1


@dataclass(frozen=True)
class LogisticFit:
    coefficients: Floats
    covariance: Floats
    """The inverse of the information."""
    determined: Flags
    """The terms that the data give a finite estimate."""
    deviance: float
    """With any penalty."""


class _Derivatives(NamedTuple):
    deviance: float
    score: Floats
    information: Floats


def fit_logistic(
    matrix: ModelMatrix,
    y: Flags,
    weights: Floats | None,
    linear: LinearFit,
    penalty: float = 0,
    without: int | None = None,
) -> LogisticFit:
    """Fit the terms that are free in the linear model.

    Args:
        matrix: The terms.
        y: It must hold both outcomes.
        weights: Of each row.
        linear: The fit of the same terms by least squares.
        penalty: On the coefficients' sum of squares, which keeps separated ones finite.
        without: A term to hold at 0.
    """
    free = linear.free & (np.arange(matrix.width) != without)
    ridge = penalty * (np.arange(matrix.width) > 0)
    rate = linear.gram[0] @ linear.coefficients / linear.gram[0, 0]
    coefficients = np.zeros(matrix.width)
    coefficients[0] = logit(rate)
    # The first step from the overall rate is to Fisher's discriminant, the linear fit rescaled.
    step = linear.coefficients - rate * (np.arange(matrix.width) == 0)
    explained = step @ linear.gram @ step / (linear.gram[0, 0] * rate * (1 - rate))
    step[0] -= explained * (0.5 - rate)
    step /= rate * (1 - rate) * max(1 - explained, 0.5)
    step *= free
    deviance = -2 * linear.gram[0, 0] * (rate * np.log(rate) + (1 - rate) * np.log1p(-rate))
    covariance = np.zeros_like(linear.gram)
    for _ in range(_MOST_STEPS):
        found = _derivatives(matrix, y, weights, coefficients + step)
        shrunk = ridge * (coefficients + step)
        found = _Derivatives(
            found.deviance + float(shrunk @ (coefficients + step)),
            found.score - shrunk,
            found.information + np.diag(ridge),
        )
        if not found.deviance <= deviance * (1 + _ROUNDING):
            step /= 2
            continue
        coefficients, deviance = coefficients + step, found.deviance
        covariance[np.ix_(free, free)] = _inverse(found.information[np.ix_(free, free)])
        step = covariance @ found.score
        if step @ found.score < _CONVERGED * linear.gram[0, 0]:
            settled = (np.diag(covariance) < _LARGEST_ERROR**2) & (np.abs(step) < _LARGEST_STEP)
            return LogisticFit(coefficients + step, covariance, free & settled, deviance)
    return LogisticFit(coefficients, covariance, np.zeros_like(free), deviance)


def _derivatives(
    matrix: ModelMatrix, y: Flags, weights: Floats | None, coefficients: Floats
) -> _Derivatives:
    """Those of a weighted least squares of the working residuals."""
    residuals, working_weights = np.empty((2, matrix.rows))

    def deviance_of(rows: slice) -> float:
        sign = 2.0 * y[rows] - 1
        # In terms of the odds against what happened, which stay exact as they near 0.
        odds = np.exp(np.minimum(-sign * matrix.times(coefficients, rows), 300))
        weight = 1.0 if weights is None else weights[rows]
        residuals[rows] = sign * (1 + odds)
        working_weights[rows] = odds / residuals[rows] ** 2 * weight
        return 2 * float((weight * np.log1p(odds)).sum())

    deviance = sum(matrix.by_block(deviance_of))
    gram, _ = matrix.products(residuals, working_weights)
    return _Derivatives(deviance, gram[:-1, -1], gram[:-1, :-1])


def _inverse(information: Floats) -> Floats:
    """A direction without information gets a vast variance, where a pseudo-inverse gives it 0."""
    scale = np.sqrt(np.maximum(np.diag(information), 1e-200))
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    vectors /= scale[:, None]
    return np.asarray(vectors / np.maximum(values, _LEAST_EIGENVALUE) @ vectors.T)
