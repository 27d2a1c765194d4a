"""The standardised difference of each group's mean from the first group's."""

from typing import NamedTuple

import numpy as np

from evenhand.statistics.pairs import Floats, divide


class Spread(NamedTuple):
    rows: Floats
    weight: Floats
    mean: Floats
    squares: Floats
    """The weighted sum of squared distances from the mean."""

    @property
    def variance_of_mean(self) -> Floats:
        """For independent rows of equal weight."""
        return divide(self.squares, self.weight * (self.rows - 1))


def standardised_difference(moments: Spread, variance_of_mean: Floats) -> tuple[Floats, Floats]:
    """Cohen's d, over the two groups' pooled standard deviation, and its standard error."""
    rows, weight, mean, squares = moments
    freedom = weight - divide(weight, rows)
    pooled = divide(squares + squares[0], freedom + freedom[0])
    smd = divide(mean - mean[0], np.sqrt(np.where(pooled > 0, pooled, np.nan)))
    # A group's variance is taken to be as well known as its mean.
    of_squares = 2 * squares * weight * variance_of_mean
    of_pooled = divide(of_squares + of_squares[0], (squares + squares[0]) ** 2)
    of_gap = divide(variance_of_mean + variance_of_mean[0], pooled)
    return smd, np.sqrt(of_gap + smd**2 * of_pooled / 4)
