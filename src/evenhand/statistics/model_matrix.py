"""The terms of a regression, made from its columns a block of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evenhand.statistics.pairs import Flags, Floats

_BLOCK_CELLS = 1 << 17  # A block stays in the processor's cache.
_FEWEST_ROWS = 2_048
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

    def times(self, coefficients: Floats) -> Floats:
        product: Floats = coefficients[0] * self.values
        return product if self.missing is None else product + coefficients[1] * self.missing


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

    def times(self, coefficients: Floats) -> Floats:
        return np.append(0, coefficients).take(self.codes)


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
            rows, block = slice(start, start + size), buffer[:, : self.rows - start]
            block[0] = 1
            for regressor, span in zip(self.regressors, self.spans, strict=True):
                regressor.write(rows, block[span])
            yield rows, block

    def times(self, coefficients: Floats) -> Floats:
        """Each row's linear predictor."""
        total = np.full(self.rows, coefficients[0])
        for regressor, span in zip(self.regressors, self.spans, strict=True):
            total += regressor.times(coefficients[span])
        return total
