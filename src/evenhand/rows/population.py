"""The audited rows of one model, which can be gone through any number of times."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from evenhand.errors import RefusedError
from evenhand.executor import on_threads
from evenhand.policy.attributes import Attribute
from evenhand.policy.summaries import BASELINE, WEIGHT
from evenhand.readers.places import Places
from evenhand.rows.account import Account, Remarks
from evenhand.rows.batch import Batch
from evenhand.rows.rows import Rows
from evenhand.rows.spill_buffer import Loader
from evenhand.statistics.design_effects import Units
from evenhand.statistics.pairs import Floats

T = TypeVar("T")


@dataclass(frozen=True)
class Population:
    attributes: list[Attribute]
    contingency: pd.DataFrame
    """The count table's columns. The rows of a cell whose `n` is 0 are left out."""
    batches: Sequence[Loader]
    """With none, each contingency cell is a row, and its `n` is the row's count."""
    covariates: Batch | None
    account: Account
    model: str = BASELINE
    counted_by: Mapping[str, str | None] = field(default_factory=dict)
    """The columns that analyses added to the count table, and the data's name for each."""
    people_repeat: bool = False
    has_design: bool = False
    """Whether rows have weights or share units, so that they are not a simple random sample."""
    places: Places | None = None
    has_amounts: bool = False
    """Whether the decision is a number. Every row that has one then counts as positive."""
    is_log: bool = False
    is_weighted: bool = False
    doubts_zeros: bool = False
    """Whether some amounts are 0, which may stand for a missing one."""
    estimated: Sequence[Attribute] = ()
    """The attributes that are given as probabilities, which `attributes` leaves out."""

    def naming_rows(self, rows: Rows) -> AbstractContextManager[None]:
        """Within this, a refusal of some of `rows` says where they are in their files."""
        return self.places.in_refusals(rows.values["row_number"]) if self.places else nullcontext()

    @property
    def size(self) -> int:
        return int(self.contingency["n"].sum())

    def map(self, summarise: Callable[[Rows], T]) -> Iterator[T]:
        """The function's result for each batch, in order."""
        if len(self.batches) <= 1:
            return iter([summarise(self.whole())])
        return on_threads(lambda load: summarise(self._rows(load)), self.batches)

    def whole(self) -> Rows:
        """All the rows, where they are counted or held in one batch."""
        return self._whole

    @cached_property
    def _whole(self) -> Rows:
        """Kept, since numbering a batch's people costs more than most passes over it."""
        if not self.batches:
            sizes = self.contingency["n"].to_numpy()
            return self._rows(partial(dict, cell=np.arange(len(sizes)), count=sizes))
        (load,) = self.batches
        return self._rows(load)

    def people(self) -> int:
        """Each may have several rows."""
        if not self.people_repeat:
            return self.size
        return round(sum(self.map(lambda rows: rows.units.people())))

    def people_by_cell(self) -> Floats:
        """Each person is shared between their rows, so that any sum counts them once at most."""
        return self._by_cell(lambda units: units.shares_of_people, self.people_repeat)

    def weights(self) -> Floats:
        """Of each contingency cell."""
        return self._by_cell(lambda units: units.weights, self.is_weighted)

    def holding(self, rows: Rows, model: str | None = None) -> Self:
        """Other rows in place of these, with the same account."""
        return replace(
            self,
            contingency=rows.contingency.assign(n=rows.sizes()),
            batches=[partial(dict, rows.values)],
            covariates=rows.held,
            model=model or self.model,
        )

    def relabelled(self, model: str | None = None, **columns: Any) -> Self:
        """The same rows, with other labels or decisions for their contingency cells."""
        contingency = self.contingency.assign(**columns)
        return replace(self, contingency=contingency, model=model or self.model)

    def without(self, left_out: Any, reason: str) -> Self:
        """The rows of the other contingency cells, with these on the account."""
        return self._accounting(self.relabelled(n=self.contingency["n"].mask(left_out, 0)), reason)

    def without_rows(self, left_out: Any, reason: str) -> Self:
        """The same, by row, for rows that are held in one batch."""
        return self._accounting(self.holding(self.whole().take(np.flatnonzero(~left_out))), reason)

    def remarking(self, remarks: Remarks) -> Self:
        return replace(self, account=self.account.remarking(remarks))

    def _by_cell(self, sizes: Callable[[Units], Floats | None], needs_rows: bool) -> Floats:
        if not needs_rows:
            return np.asarray(self.contingency["n"], float)
        sums = self.map(lambda own: np.bincount(own.cell, sizes(own.units), len(self.contingency)))
        return np.asarray(sum(sums), float)

    def _accounting(self, others: Self, reason: str) -> Self:
        if not others.size:
            raise RefusedError(f"Every row is excluded ({reason}), so there is nothing to audit.")
        lost = self.contingency.assign(n=self.contingency["n"] - others.contingency["n"])
        if lost["n"].any():
            lost[WEIGHT] = self.weights() - others.weights()
        account = self.account.excluding(reason, self.size - others.size, lost[lost["n"] > 0])
        return replace(others, account=account)

    def _rows(self, load: Loader) -> Rows:
        rows = Rows(self.contingency, load(), self.covariates, self.model)
        if (counted := self.contingency["n"].to_numpy() > 0).all():
            return rows
        return rows.take(np.flatnonzero(counted[rows.cell]))

    @property
    def outline(self) -> str:
        left_out = "".join(f"; {n:,} {why}" for why, n in self.account.excluded.items())
        return f"{self.size:,} rows{left_out}"
