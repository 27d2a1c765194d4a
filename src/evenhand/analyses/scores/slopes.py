"""Each group's calibration slope: of its outcomes on the score's logit, or else on the score."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from evenhand.analyses.scores.histogram import GROUP, ScoreScale
from evenhand.statistics.linear_model import fit_linear
from evenhand.statistics.logistic import fit_logistic
from evenhand.statistics.model_matrix import ModelMatrix, Numeric
from evenhand.statistics.pairs import Floats
from evenhand.statistics.sketch import Sample

SLOPE_COLUMNS = {**GROUP, **dict.fromkeys(["slope", "slope_se"], "float64")}

_NEAREST_CERTAINTY = 1e-12


class Slope(NamedTuple):
    intercept: float = np.nan
    slope: float = np.nan
    covariance: Floats = np.full((2, 2), np.nan)


def predictor(scores: Floats, scale: ScoreScale) -> Floats:
    """What the outcomes are regressed on. It rises with the chance of a positive one."""
    if scale.is_probability:
        scores = logit(np.clip(scores, _NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY))
    return -scores if scale.is_reversed else scores


def fit_slope(negatives: Sample, positives: Sample, scale: ScoreScale) -> Slope:
    """From sketches, so it is exact unless a group has very many distinct scores."""
    sides = negatives.sketch(), positives.sketch()
    x = predictor(np.concatenate([side.values for side in sides]), scale)
    y = np.repeat([False, True], [len(side.values) for side in sides])
    if y.all() or not y.any() or not (spread := np.ptp(x)):
        return Slope()
    weights = np.concatenate([side.weights for side in sides if side.weights is not None])
    if x[y].min() >= x[~y].max() or x[y].max() <= x[~y].min():  # The score separates the outcomes.
        return Slope()
    matrix = ModelMatrix([Numeric((x - x.mean()) / spread, None)], len(x))
    fit = fit_logistic(matrix, y, weights, fit_linear(matrix, y, weights))
    back = np.array([[1, -x.mean() / spread], [0, 1 / spread]])
    intercept, slope = back @ fit.coefficients
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = back @ fit.covariance @ back.T
    return Slope(intercept, slope, covariance) if np.isfinite(covariance).all() else Slope()
