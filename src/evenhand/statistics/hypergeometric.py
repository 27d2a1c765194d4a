"""Sums over the 2 x 2 tables that share their margins, at a cost that ignores their size.

A table is four cells along the first axis. Moving `k` people onto its diagonal keeps the margins.
Only tables within some standard deviations of the start have any weight. Up to 64 of them are
summed one by one; more are summed by a 64-point Gauss rule for sums, which agrees with the full
sum to about ten digits.
"""

from functools import cache

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from evenhand.statistics.pairs import Floats

_DIAGONAL = np.array([1.0, -1.0, -1.0, 1.0])
_NODES = 64
_STIRLING_FROM = 1_000


def moved(cells: Floats, k: Floats) -> Floats:
    """The tables with `k` more people in each diagonal cell."""
    return np.asarray(cells + np.multiply.outer(_DIAGONAL, k))


def spread(cells: Floats) -> Floats:
    """Roughly the standard deviation of a cell, and one over that of the log odds ratio."""
    return np.asarray((1 / (cells + 0.5)).sum(axis=0) ** -0.5)


def log_weight(cells: Floats, means: Floats) -> Floats:
    """The log chance of the cells as independent Poisson counts.

    Given the margins, that is the noncentral hypergeometric law at the odds ratio of `means`, up to
    a constant. Loader's (2000) form keeps its digits where log factorials would cancel.
    """
    excess = cells - means
    deviance = xlog1py(cells, excess / means) - excess
    return np.asarray(-(deviance + _factorial_remainder(cells)).sum(axis=0))


def log_null_total(cells: Floats) -> Floats:
    """The log of all tables' weights together, when the means are the expected counts."""
    a, b, c, d = cells
    margins = _factorial_remainder(np.stack([a + b, c + d, a + c, b + d]))
    return np.asarray(_factorial_remainder(a + b + c + d) - margins.sum(axis=0))


def walk(cells: Floats, means: Floats, first: int, direction: int) -> tuple[Floats, Floats]:
    """Moves from `first` on in one direction, and their log weights: a row for each table."""
    room = cells[_DIAGONAL * direction < 0].min(axis=0) + 1
    length = np.minimum(14 * spread(cells) + 16, room)
    doublings = np.ceil(np.log2(np.maximum(length / _NODES, 1))).astype(int)
    rules = np.stack([_sum_rule(_NODES << d) for d in range(doublings.max(initial=0) + 1)])
    moves = first + direction * rules[doublings, 0]
    tables = moved(cells[..., None], moves)
    logs = log_weight(np.maximum(tables, 0), means[..., None]) + rules[doublings, 1]
    return moves, np.where(tables.min(axis=0) > -0.5, logs, -np.inf)


def _factorial_remainder(k: Floats) -> Floats:
    """log k! - (k log k - k)."""
    large = np.maximum(k, _STIRLING_FROM)
    remainder = 0.5 * np.log(2 * np.pi * large) + 1 / (12 * large)
    small = k[k < _STIRLING_FROM]
    remainder[k < _STIRLING_FROM] = gammaln(small + 1) - xlogy(small, small) + small
    return np.asarray(remainder)


@cache
def _sum_rule(length: int) -> Floats:
    """Nodes and log weights that sum a smooth function over 0 .. length - 1 (Golub and Welsch)."""
    if length == _NODES:
        return np.stack([np.arange(_NODES, dtype=float), np.zeros(_NODES)])
    k = np.arange(1.0, _NODES)
    recurrence = k / 2 * np.sqrt((float(length) ** 2 - k**2) / (4 * k**2 - 1))
    nodes, vectors = np.linalg.eigh(np.diag(recurrence, -1))
    return np.stack([nodes + (length - 1) / 2, np.log(length * vectors[0] ** 2)])
