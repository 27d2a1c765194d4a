"""The terms of a regression, made from its columns a block of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import combinations, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evenhand.executor import Result, on_threads
from evenhand.statistics.pairs import Flags, Floats

_CACHED_ROWS = 1 << 15
_MOST_CROSSED = 256
_CENTRING_SAMPLE = 1_000


@dataclass(frozen=True)
class Numeric:
    """A number as it is, with a flag if any is missing."""

    values: Floats
    """Centred and scaled, which changes no fitted value. 0 where missing."""
    missing: Flags | None

    @classmethod
    def of(cls, numbers: Floats) -> "Numeric":
        missing = ~np.isfinite(numbers)
        known = numbers[~missing] if missing.any() else numbers
        if not len(known):
            return cls(np.zeros(len(numbers)), missing)
        centre = np.median(known[:: len(known) // _CENTRING_SAMPLE + 1])
        values = numbers - centre
        values /= max(known.max() - centre, centre - known.min()) or 1
        values[missing] = 0
        return cls(values, missing if missing.any() else None)

    @property
    def width(self) -> int:
        return len(self.terms)

    @property
    def terms(self) -> list[NDArray[Any]]:
        return [self.values] if self.missing is None else [self.values, self.missing]

    def times(self, rows: slice, coefficients: Floats) -> Floats:
        product: Floats = coefficients[0] * self.values[rows]
        return product if self.missing is None else product + coefficients[1] * self.missing[rows]


@dataclass(frozen=True)
class Factor:
    """Categories, as an indicator for each but the first."""

    codes: NDArray[np.integer[Any]]
    levels: int

    @property
    def width(self) -> int:
        return self.levels - 1

    def times(self, rows: slice, coefficients: Floats) -> Floats:
        return np.append(0, coefficients).take(self.codes[rows])

    def crossed(self, other: "Factor") -> "Factor":
        return Factor(self.codes * np.int32(other.levels) + other.codes, self.levels * other.levels)


Regressor: TypeAlias = Numeric | Factor


class ModelMatrix:
    """An intercept, and then each regressor's terms."""

    def __init__(self, regressors: Sequence[Regressor], rows: int) -> None:
        self.regressors, self.rows = regressors, rows
        ends = np.cumsum([1, *(regressor.width for regressor in regressors)])
        self.spans = [slice(*span) for span in pairwise(ends)]
        self.width = int(ends[-1])

    def by_block(self, function: Callable[[slice], Result], least: int = 0) -> Iterator[Result]:
        """The function of each block of rows, in order. A block stays in the processor's cache."""
        step = max(_CACHED_ROWS, least)
        blocks = [slice(start, start + step) for start in range(0, self.rows, step)]
        return on_threads(function, blocks) if len(blocks) > 1 else map(function, blocks)

    def times(self, coefficients: Floats, rows: slice | None = None) -> Floats:
        """The linear predictor of a block of rows, or of all."""
        if rows is None:
            return np.concatenate(list(self.by_block(partial(self.times, coefficients))))
        total = np.full(len(range(self.rows)[rows]), coefficients[0])
        for regressor, span in zip(self.regressors, self.spans, strict=True):
            if isinstance(regressor, Numeric):
                total += regressor.times(rows, coefficients[span])
        for factor, indicators in self._crossed:
            total += (indicators @ coefficients).take(factor.codes[rows])
        return total

    def products(
        self, y: NDArray[Any], weights: Floats | None, by: Factor | None = None
    ) -> tuple[Floats, Floats]:
        """The weighted products of the terms and `y`, and their sums in each category of `by`.

        Factors are counted, so no row's indicators are ever made.
        """
        numbers, places = [np.broadcast_to(1.0, self.rows), y], [0, self.width]
        for regressor, span in zip(self.regressors, self.spans, strict=True):
            if isinstance(regressor, Numeric):
                numbers += regressor.terms
                places += range(span.start, span.stop)
        factors = [factor for factor, _ in self._crossed] + ([by] if by else [])

        def of_numbers(rows: slice) -> list[Floats]:
            terms = np.array([each[rows] for each in numbers])
            weighted = terms if weights is None else terms * weights[rows]
            sums = [terms @ weighted.T]
            for factor in factors:
                codes = factor.codes[rows].astype(np.intp)
                sums.append(np.transpose([np.bincount(codes, t, factor.levels) for t in weighted]))
            return sums

        blocks = self.by_block(of_numbers, by.levels if by else 0)
        dense, *sums = reduce(lambda a, b: list(map(np.add, a, b)), blocks)
        crossed = [(f, np.pad(own, [(0, 0), (0, 1)])) for f, own in self._crossed]
        half = np.zeros((self.width + 1, self.width + 1))  # Added to its transpose at the end.
        in_categories = np.zeros((self.width + 1, by.levels if by else 0))
        half[np.ix_(places, places)] = dense / 2
        for (factor, indicators), own in zip(crossed, sums, strict=False):
            half[:, places] += indicators.T @ own
            half += indicators.T * own[:, 0] @ indicators / 2
            if by:
                in_categories += indicators.T @ _counts(factor, by, weights)
        for (one, its), (other, theirs) in combinations(crossed, 2):
            half += its.T @ _counts(one, other, weights) @ theirs
        if by:
            in_categories[places] = sums[-1].T
        return half + half.T, in_categories

    @cached_property
    def _crossed(self) -> list[tuple[Factor, Floats]]:
        """Small factors are crossed, to share a pass. Each category comes with its terms."""
        found: list[tuple[Factor, Floats]] = []
        for factor, span in zip(self.regressors, self.spans, strict=True):
            if not isinstance(factor, Factor):
                continue
            indicators = np.zeros((factor.levels, self.width))
            indicators[1:, span] = np.eye(factor.width)
            if found and found[-1][0].levels * factor.levels <= _MOST_CROSSED:
                outer, its = found.pop()
                found.append((outer.crossed(factor), np.concatenate(its[:, None] + indicators)))
            else:
                found.append((factor, indicators))
        return found


def _counts(one: Factor, other: Factor, weights: Floats | None) -> Floats:
    both = one.crossed(other)
    return np.bincount(both.codes, weights, both.levels).reshape(one.levels, -1).astype(float)
