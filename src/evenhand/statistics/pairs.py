"""What the tests of two rates share: their input, their result and their alternatives."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.integer[Any]]
Alternative: TypeAlias = Literal["two.sided", "less", "greater"]


class Interval(NamedTuple):
    lb: Floats
    ub: Floats


@dataclass(frozen=True)
class Pairs:
    """Comparisons of `x` in `n` people with the privileged `x0` in `n0`, one per element."""

    x: Floats
    n: Floats
    x0: Floats
    n0: Floats

    @classmethod
    def of(cls, x: ArrayLike, n: ArrayLike, x0: ArrayLike, n0: ArrayLike) -> Self:
        counts = (np.atleast_1d(np.asarray(count, dtype=float)) for count in (x, n, x0, n0))
        return cls(*np.broadcast_arrays(*counts))

    def __getitem__(self, which: Any) -> Self:
        return type(self)(self.x[which], self.n[which], self.x0[which], self.n0[which])

    def __len__(self) -> int:
        return len(self.x)

    @property
    def cells(self) -> Floats:
        """The four cells of each 2 x 2 table, row by row, along the first axis."""
        return np.stack([self.x, self.n - self.x, self.x0, self.n0 - self.x0])

    @property
    def comparable(self) -> Flags:
        return (self.n > 0) & (self.n0 > 0)

    @property
    def parity(self) -> Floats:
        return divide(self.x * self.n0, self.x0 * self.n)

    def total(self) -> "Pairs":
        """The sums along the last axis."""
        return Pairs(*(count.sum(axis=-1) for count in (self.x, self.n, self.x0, self.n0)))

    def whole(self) -> "Pairs":
        """The nearest whole counts, which exact tests need in place of effective ones."""
        n, n0 = np.rint(self.n), np.rint(self.n0)
        x, x0 = (np.rint(self.x * divide(n, self.n)), np.rint(self.x0 * divide(n0, self.n0)))
        return Pairs(np.nan_to_num(x), n, np.nan_to_num(x0), n0)

    def distinct(self) -> tuple["Pairs", NDArray[np.intp]]:
        """Each table once, and each element's place among those. Small strata share few tables."""
        tables, places = np.unique([self.x, self.n, self.x0, self.n0], axis=1, return_inverse=True)
        return Pairs(*tables), places.ravel()

    def swapped(self) -> "Pairs":
        return Pairs(self.x0, self.n0, self.x, self.n)


def divide(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """A quiet division: 1 / 0 is infinite and 0 / 0 is NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.true_divide(top, bottom))


def minimum_ratio(parity: ArrayLike) -> Floats:
    """A parity with the lower rate on top."""
    return np.asarray(np.minimum(parity, divide(1, parity)))


def tails(conf_level: float, alternative: Alternative) -> tuple[float, float]:
    """The chance that an interval leaves below it and above it."""
    alpha = 1 - conf_level
    return {"two.sided": (alpha / 2, alpha / 2), "less": (0, alpha), "greater": (alpha, 0)}[
        alternative
    ]


def scatter(values: Floats, where: Flags, otherwise: float = np.nan) -> Floats:
    """Put values that were computed for the elements `where` back in their places."""
    whole = np.full(where.shape, otherwise, dtype=float)
    whole[where] = values
    return whole
