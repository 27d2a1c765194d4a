"""The terms of a regression, made from its columns a block of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evenhand.executor import on_threads
from evenhand.statistics.pairs import Flags, Floats

_BLOCK_CELLS = 1 << 17  # A block stays in the processor's cache.
_FEWEST_ROWS = 2_048
_CACHED_ROWS = 1 << 15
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
        return 1 if self.missing is None else 2

    def write(self, rows: slice, terms: Floats) -> None:
        terms[0] = self.values[rows]
        if self.missing is not None:
            terms[1] = self.missing[rows]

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

    def write(self, rows: slice, terms: Floats) -> None:
        terms[:] = self.codes[rows] == np.arange(1, self.levels, dtype=self.codes.dtype)[:, None]

    def times(self, rows: slice, coefficients: Floats) -> Floats:
        return np.append(0, coefficients).take(self.codes[rows])


Regressor: TypeAlias = Numeric | Factor


class ModelMatrix:
    """An intercept, and then each regressor's terms."""

    def __init__(self, regressors: Sequence[Regressor], rows: int) -> None:
        self.regressors, self.rows = regressors, rows
        ends = np.cumsum([1, *(regressor.width for regressor in regressors)])
        self.spans = [slice(*span) for span in pairwise(ends)]
        self.width = int(ends[-1])

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Some rows, and their terms along the first axis. Each block overwrites the last."""
        size = max(_BLOCK_CELLS // self.width, _FEWEST_ROWS)
        buffer = np.empty((self.width, min(size, self.rows)))
        for start in range(0, self.rows, size):
            rows = slice(start, start + size)
            yield rows, self.block(rows, buffer[:, : self.rows - start])

    def block(self, rows: slice, into: Floats | None = None) -> Floats:
        terms = np.empty((self.width, len(range(self.rows)[rows]))) if into is None else into
        terms[0] = 1
        for regressor, span in zip(self.regressors, self.spans, strict=True):
            regressor.write(rows, terms[span])
        return terms

    def times(
        self, coefficients: Floats, absorbed: Factor | None = None, effects: Any = None
    ) -> Floats:
        """Each row's linear predictor, with the `effects` of its category in `absorbed`."""
        total = np.full(self.rows, coefficients[0])
        for start in range(0, self.rows, _CACHED_ROWS):
            part = total[rows := slice(start, start + _CACHED_ROWS)]
            for regressor, span in zip(self.regressors, self.spans, strict=True):
                part += regressor.times(rows, coefficients[span])
            if absorbed:
                part += effects.take(absorbed.codes[rows])
        return total

    def products(self, y: Floats, weights: Floats | None, by: Factor) -> tuple[Floats, Floats]:
        """The weighted products of the terms and `y`, and their sums in each category of `by`.

        Factors are counted, so their indicators are never made.
        """
        from scipy.sparse import csc_array

        spans = [np.arange(span.start, span.stop) for span in self.spans]
        both = list(zip(self.regressors, spans, strict=True))
        numbers = ModelMatrix(
            [r for r, _ in both if isinstance(r, Numeric)] + [Numeric(y, None)], self.rows
        )
        dense = np.concatenate(
            [[0], *(at for r, at in both if isinstance(r, Numeric)), [self.width]]
        )
        # The categories of `by` follow `y`, and any other factor's first goes to a spare place.
        factors = [(r, np.append(-1, at)) for r, at in both if isinstance(r, Factor)]
        factors.append((by, self.width + 1 + np.arange(by.levels)))
        sums = np.zeros((self.width + 2, self.width + 2 + by.levels))

        def of_numbers(rows: slice) -> list[Floats]:
            terms = numbers.block(rows)
            weighted = terms if weights is None else terms * weights[rows]
            ones, starts, by_row = (
                np.ones(terms.shape[1]),
                np.arange(terms.shape[1] + 1),
                weighted.T.copy(),
            )
            indicators = (
                csc_array((ones, f.codes[rows], starts), (f.levels, len(ones))) for f, _ in factors
            )
            return [terms @ weighted.T, *(each @ by_row for each in indicators)]

        step = max(_CACHED_ROWS, by.levels)
        for found in on_threads(
            of_numbers, (slice(at, at + step) for at in range(0, self.rows, step))
        ):
            for places, part in zip([dense, *(at for _, at in factors)], found, strict=True):
                sums[np.ix_(dense, places)] += part.T
        for (one, rows), (other, columns) in combinations(factors, 2):
            crossed = one.codes.astype(np.intp) * other.levels + other.codes
            counts = np.bincount(crossed, weights, one.levels * other.levels).reshape(
                one.levels, -1
            )
            sums[np.ix_(rows, columns)] = counts
        gram = sums[:-1, : self.width + 1]
        gram = np.where(gram == 0, gram.T, gram)
        for _, at in factors[:-1]:
            gram[at[1:], at[1:]] = gram[0, at[1:]]
        return gram, sums[:-1, self.width + 1 : -1]
