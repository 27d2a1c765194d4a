"""Observed against expected outcomes, for groups along the first axis and bins along the second."""

from typing import NamedTuple

import numpy as np

from evenhand.statistics.pairs import Floats, divide

_MOST_ROUNDS = 500


class Standard(NamedTuple):
    rates: Floats
    """The outcome rate that each bin of scores stands for."""
    overlap: Floats
    """The share of each group's information that is left once those rates are estimated."""


def common_rates(positives: Floats, people: Floats) -> Standard:
    """Fit rate = the group's factor x the bin's rate, by iterative proportional fitting.

    The factors compare groups at the same score, for scores that are not probabilities.
    """
    factors = np.ones(len(people))
    for _ in range(_MOST_ROUNDS):
        rates = np.nan_to_num(divide(positives.sum(axis=0), factors @ people))
        before, factors = factors, np.nan_to_num(divide(positives.sum(axis=1), people @ rates))
        if np.allclose(before, factors, rtol=1e-10, atol=0):
            break
    fitted = np.where(factors > 0, factors, 1)[:, None] * people * rates
    totals = fitted.sum(axis=1)
    within_bins = (fitted * (1 - np.nan_to_num(divide(fitted, fitted.sum(axis=0))))).sum(axis=1)
    overlap = divide(within_bins, totals * (1 - divide(totals, totals.sum())))
    return Standard(rates, np.clip(np.nan_to_num(overlap, posinf=0), 0, 1))
