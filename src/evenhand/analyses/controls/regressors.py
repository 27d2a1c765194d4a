"""Each control as a regressor, and how well it tells groups apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from evenhand.errors import RefusedError
from evenhand.limits import MAX_CONTROL_CATEGORIES
from evenhand.rows.rows import Rows
from evenhand.statistics.auc import auc_of_categories, auc_of_numbers
from evenhand.statistics.model_matrix import Factor, Numeric, Regressor
from evenhand.statistics.pairs import Codes, Flags, Floats, divide
from evenhand.statistics.sketch import Sample

_SAMPLE = 1_000
_ROUNDING = 1e-6
_COPY_CORRELATION, _MOST_STEPS = 0.999, 30


@dataclass(frozen=True)
class Control:
    name: str
    values: Floats | Codes
    """Numbers, or else each row's category, with -1 for none."""

    @classmethod
    def read(cls, rows: Rows, name: str, most: int = MAX_CONTROL_CATEGORIES) -> Self:
        values = rows.covariates.covariate(name)
        if not isinstance(values, pd.Categorical):
            return cls(name, values)
        if len(values.categories) > most:
            raise RefusedError(
                f"Control {name!r} has more than {most:,} different values, the "
                "limit for categories. If it holds a quantity, list it under `numeric`, and "
                "its words under `unknown`. "
                "Otherwise merge its values, or remove it from `controls`."
            )
        return cls(name, values.codes)

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"

    @cached_property
    def _levels(self) -> int:
        return int(self.values.max(initial=0)) + 2

    def take(self, rows: Codes) -> "Control":
        return Control(self.name, self.values[rows])

    def singles_out(self, fewest: int, people: Floats | None) -> bool:
        """Whether all but a few people have one value, so that its part is their decisions."""
        sample = np.sort(self.values[:: len(self.values) // _SAMPLE + 1])
        usual = sample[len(sample) // 2]
        differs = ~np.isnan(self.values) if np.isnan(usual) else self.values != usual
        size = np.count_nonzero(differs) if people is None else people @ differs
        return bool(0 < size < fewest - _ROUNDING)

    @cached_property
    def is_blank(self) -> Flags:
        return np.asarray(np.isnan(self.values) if self.is_numeric else self.values < 0)

    @property
    def is_partly_blank(self) -> bool:
        return bool(self.is_blank.any() and not self.is_blank.all())

    def copies(self, amounts: Floats) -> bool:
        """Whether it ranks the rows as the amounts do. A few steps are a scale, and no copy."""
        step = len(amounts) // _SAMPLE + 1
        both = pd.DataFrame({"own": self.values[::step], "amount": amounts[::step]}).dropna()
        is_fine = self.is_numeric and both.nunique().min() > _MOST_STEPS
        return bool(is_fine and abs(both.corr("spearman").iloc[0, 1]) >= _COPY_CORRELATION)

    def share_missing(self, weights: Floats | None) -> float:
        return float(np.average(self.is_blank, weights=weights))

    def part_of_blanks(self, part: Floats, weights: Floats | None) -> Floats:
        """Given its `part` in each fitted value: by how much a blank one's exceeds the usual."""
        known = np.where(self.is_blank, 0.0, 1 if weights is None else weights)
        usual = divide(part @ known, known.sum())
        return np.where(self.is_blank, np.nan_to_num(part - usual), 0)

    def regressor(self) -> Regressor:
        if self.is_numeric:
            return Numeric.of(np.asarray(self.values, dtype=float))
        return factor_of(self.values - self.values.min(initial=0))

    def aucs(self, sets: Sequence[Codes], weights: Floats | None) -> list[float]:
        """How well it tells the first set of rows from each of the others."""
        first, *others = (self._profile(rows, weights) for rows in sets)
        return [first.auc(other) for other in others]

    def _profile(self, rows: Codes, weights: Floats | None) -> "Profile":
        """The control's distribution among some rows."""
        values, weights = self.values.take(rows), None if weights is None else weights[rows]
        if not self.is_numeric:
            places = values.astype(np.intp) + 1
            return Profile(None, np.bincount(places, weights, self._levels) * 1.0)
        sample = Sample.of(np.asarray(values, dtype=float), weights)
        known = int(np.searchsorted(sample.values, np.nan))
        missing = sample.histogram(np.array([np.nan]))[1:]
        known_weights = None if sample.weights is None else sample.weights[:known]
        return Profile(Sample(sample.values[:known], known_weights).sketch(), missing)


@dataclass(frozen=True)
class Profile:
    numbers: Sample | None
    categories: Floats
    """The weight in each. A number's one category is that of being missing."""

    def auc(self, other: "Profile") -> float:
        if self.numbers is None or other.numbers is None:
            return auc_of_categories(self.categories, other.categories)
        missing = self.categories[0], other.categories[0]
        return auc_of_numbers(self.numbers, other.numbers, missing)


def blank_controls(controls: Sequence[Control]) -> tuple[str, int]:
    """The names of those that are partly blank, and the rows in which any of them is."""
    partly = [each for each in controls if each.is_partly_blank]
    rows = np.any([each.is_blank for each in partly], axis=0).sum()
    return " or ".join(each.name for each in partly), int(rows)


def factor_of(codes: Codes) -> Factor:
    """The categories that occur, in their order."""
    occurs = np.zeros(int(codes.max(initial=-1)) + 1, bool)
    occurs[codes] = True
    places = codes if occurs.all() else (occurs.cumsum() - 1).astype(codes.dtype)[codes]
    return Factor(places, int(occurs.sum()))
