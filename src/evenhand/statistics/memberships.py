"""Groups' totals when each row has only a probability of being in each group.

For a measure y, let d be its least squares on the probabilities p within areas. A group's total is
the sum of p_g (y + d_g - p . d): each row's y as it would be in that group (McCartan et al., 2025).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.statistics.pairs import Codes, Flags, Floats, divide

_LEAST_SPREAD = 1e-7
_MOST_UNIDENTIFIED = 1e-3


@dataclass(frozen=True)
class Memberships:
    """From weighted sums over the rows of the probabilities, and after them the measures.

    Args:
        groups: How many probabilities there are.
        products: Of each probability with each probability and measure.
        in_areas: The sums of each in each area, along the last axis.
        unplaced: The part of `products` that is of rows with no area, which have no say in d.
        is_place: Which of the areas are real ones, and not those rows.
    """

    groups: int
    products: Floats
    in_areas: Floats
    unplaced: Floats | float = 0
    is_place: Flags | bool = True

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(self.in_areas[: self.groups].sum(axis=1))

    @cached_property
    def _means(self) -> Floats:
        return np.nan_to_num(divide(self.in_areas, self.in_areas[: self.groups].sum(axis=0)))

    @cached_property
    def _within(self) -> Floats:
        between = (self.in_areas[: self.groups] * self.is_place) @ self._means.T
        return np.asarray(self.products - self.unplaced - between)

    @cached_property
    def _inverse(self) -> Floats:
        """The probabilities add up to 1, so only differences between the d are known."""
        spreads, axes = np.linalg.eigh(self._within[:, : self.groups])
        kept = spreads > _LEAST_SPREAD * self.sizes.sum()
        return np.asarray(axes[:, kept] / spreads[kept] @ axes[:, kept].T)

    @cached_property
    def _mixing(self) -> Floats:
        """By how much each group's total moves with each d."""
        return np.asarray(np.diag(self.sizes) - self.products[:, : self.groups])

    @cached_property
    def gaps(self) -> Floats:
        """d, by group and measure."""
        return np.asarray(self._inverse @ self._within[:, self.groups :])

    @property
    def weighted(self) -> Floats:
        """The totals when the probabilities are taken as weights."""
        return self.products[:, self.groups :]

    @property
    def totals(self) -> Floats:
        return np.asarray(self.weighted + self._mixing @ self.gaps)

    @property
    def is_identified(self) -> Flags:
        """False for a group whose probability does not vary within areas."""
        known = self._mixing @ self._inverse @ self._within[:, : self.groups]
        return np.asarray(abs(self._mixing - known).sum(axis=1) <= _MOST_UNIDENTIFIED * self.sizes)

    def shifts(self, p: Floats, area: Codes) -> Floats:
        """What turns each row's probabilities into the weights whose sums are `totals`."""
        return np.asarray(
            self._mixing @ self._inverse @ (p - self._means[: self.groups].take(area, 1))
        )

    def influence(self, p: Floats, y: Floats, area: Codes, shifts: Floats) -> Floats:
        """Each row's linearised part in the totals, by measure and group."""
        adjusted = y - self.gaps.T @ p
        residuals = adjusted - self._effects.take(area, 1)
        return np.asarray(
            p * (adjusted[:, None] + self.gaps.T[..., None]) + shifts * residuals[:, None]
        )

    @cached_property
    def _effects(self) -> Floats:
        return np.asarray(self._means[self.groups :] - self.gaps.T @ self._means[: self.groups])
