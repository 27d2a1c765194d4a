"""A batch of audited rows, as every analysis gets it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy.attributes import Attribute, group_codes
from evenhand.policy.summaries import BASELINE
from evenhand.rows.batch import Batch
from evenhand.rows.spill_buffer import Values
from evenhand.statistics.design_effects import Units
from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class Rows:
    """Labels are normalised, and every row has a decision. A person's rows are all in one batch.

    Three sizes are kept apart. A row stands for `count` people who are alike; rows with one
    `person` are one; and `weight` says how much each counts in a rate. None means one for each.
    """

    contingency: pd.DataFrame
    """The count table's columns, for each contingency cell. All batches share it."""
    values: Values
    """Each row's numbers, and the place of its contingency `cell`."""
    held: Batch | None = None
    model: str = BASELINE

    def __len__(self) -> int:
        return len(self.cell)

    @property
    def cell(self) -> NDArray[np.intp]:
        return self.values["cell"]

    def groups(self, attribute: Attribute) -> pd.Categorical:
        """Every batch has the same categories, and the privileged group is the first."""
        codes, groups = group_codes(self.contingency, attribute)
        known = np.where(codes < len(groups), codes, -1).astype(np.int16)
        return pd.Categorical.from_codes(known[self.cell], groups, validate=False)

    def labels(self, column: str) -> Any:
        """A column of the count table, such as `day`, for each row."""
        return self.contingency[column].array.take(self.cell)

    @cached_property
    def y_true(self) -> NDArray[np.int8]:
        """1 for a positive outcome, 0 for a negative one, and -1 where there is no label."""
        actual = self.contingency["actual"].to_numpy(dtype=np.int8, na_value=-1)
        return np.asarray(actual[self.cell])

    @cached_property
    def y_pred(self) -> Flags:
        predicted = self.contingency["predicted"].to_numpy(dtype=bool, na_value=False)
        return np.asarray(predicted[self.cell])

    @property
    def y_score(self) -> Floats | None:
        """NaN where a row has a prediction but no score."""
        return self.values.get("y_score")

    @property
    def count(self) -> NDArray[np.int64] | None:
        return self.values.get("count")

    @property
    def weight(self) -> Floats | None:
        return self.values.get("weight")

    @property
    def person(self) -> NDArray[np.uint64] | None:
        """A hash of each row's id. None unless ids repeat."""
        return self.values.get("person")

    @property
    def unit(self) -> NDArray[np.uint64] | None:
        """A hash of each row's cluster, or else of its person. None if rows are independent."""
        return self.values.get("unit")

    @cached_property
    def units(self) -> Units:
        """The sizes together, with persons and units numbered, for sums over them."""
        person = unit = None if self.unit is None else pd.factorize(self.unit)[0]
        if self.person is not self.unit:
            person = None if self.person is None else pd.factorize(self.person)[0]
        units = Units(len(self), self.count, self.weight, person, unit)
        strata = self.values.get("design_stratum")
        return units if strata is None else units.stratified(pd.factorize(strata)[0])

    @property
    def covariates(self) -> Batch:
        """The covariates that were asked for."""
        if self.held is None:
            raise LookupError("Name the columns in the analysis's `needs`.")
        return self.held

    def take(self, rows: NDArray[Any]) -> Self:
        values = {name: column[rows] for name, column in self.values.items()}
        return replace(self, values=values, held=self.held and self.held.take(rows))

    def with_values(self, **values: NDArray[Any]) -> Self:
        return replace(self, values=self.values | values)

    def deciding(self, decisions: Flags, column: str = "predicted") -> Self:
        """The same rows with another model's decisions."""
        sides = [self.contingency.assign(**{column: side}) for side in (False, True)]
        both = pd.concat(sides, ignore_index=True).astype({column: "boolean"})
        places = self.cell + len(self.contingency) * decisions
        return replace(self, contingency=both).with_values(cell=places)

    def sizes(self) -> NDArray[np.int64]:
        """The rows of each contingency cell, with `count` multiplied out."""
        return np.bincount(self.cell, self.count, len(self.contingency)).astype(np.int64)
