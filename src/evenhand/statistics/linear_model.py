"""The linear probability model: which terms are collinear, and Gelbach's decomposition."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evenhand.statistics.model_matrix import ModelMatrix
from evenhand.statistics.pairs import Flags, Floats, divide

_LEAST_OWN_VARIANCE = 1e-10
_LEAST_LOADING = 1e-4


@dataclass(frozen=True)
class LinearFit:
    gram: Floats
    """The weighted sums of the terms' products."""
    coefficients: Floats
    """0 for a term that is aliased."""
    aliased: dict[int, NDArray[np.intp]]
    """Each term that earlier ones determine, and those earlier ones, the intercept aside."""

    @property
    def free(self) -> Flags:
        return ~np.isin(np.arange(len(self.gram)), list(self.aliased))


def fit_linear(matrix: ModelMatrix, y: Flags, weights: Floats | None = None) -> LinearFit:
    """Weighted least squares. Of terms that are collinear, the earliest are kept."""
    gram, _ = matrix.products(y, weights)
    return solve(gram[:-1, :-1], gram[:-1, -1], np.diag(gram)[:-1])


def solve(gram: Floats, moments: Floats, squares: Floats) -> LinearFit:
    """A term is aliased if next to nothing of its `squares` is its own."""
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    swept, aliased = _sweep(gram / np.outer(scale, scale), moments / scale)
    return LinearFit(gram, swept / scale, aliased)


def gelbach(matrix: ModelMatrix, fit: LinearFit) -> Floats:
    """Each group's gap from the first group, split between the regressors: groups by regressors.

    The last regressor holds the groups, so its part is what the others leave unexplained.
    """
    sums = fit.gram[matrix.spans[-1]]
    first = fit.gram[0] - sums.sum(axis=0)
    parts = fit.coefficients * (divide(sums, sums[:, :1]) - divide(first, first[0]))
    return np.stack([parts[:, span].sum(axis=1) for span in matrix.spans], axis=1)


def _sweep(gram: Floats, moments: Floats) -> tuple[Floats, dict[int, NDArray[np.intp]]]:
    """Gauss-Jordan elimination in the terms' order, past any with no variance left of its own."""
    system = np.column_stack([gram, moments])
    free, aliased = np.zeros(len(gram), dtype=bool), {}
    for term in range(len(gram)):
        if system[term, term] < _LEAST_OWN_VARIANCE:
            loads = free & (np.abs(system[:, term]) > _LEAST_LOADING)
            aliased[term] = np.flatnonzero(loads[1:]) + 1
            continue
        pivot = system[term] / system[term, term]
        system -= np.outer(system[:, term], pivot)
        system[term], free[term] = pivot, True
    return np.where(free, system[:, -1], 0), aliased
