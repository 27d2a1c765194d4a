"""One model's people, divided as finely as any figure divides them. A part is called an atom."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.disclosure.schema import INSIDE, OUTSIDE, Cell, Slice
from evenhand.policy.attributes import EVERYONE, UNKNOWN, Attribute, group_codes
from evenhand.policy.summaries import cell_codes
from evenhand.rows.amounts import amounts_of
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.pairs import Codes, Flags, Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROUNDING = 1e-6


class _Breakdown(NamedTuple):
    columns: frozenset[str]
    cells: Codes
    """The place of each atom's cell."""


class Census:
    """Every cell that holds anyone: each group of each attribute, overall and in each stratum.

    Someone who is in several cells is shared out between them, so none seems larger than it is.
    """

    def __init__(
        self,
        population: Population,
        attributes: Sequence[Attribute],
        slices: Mapping[str, Slice],
        mask_below: int,
    ) -> None:
        self._too_few = mask_below - 1 + _ROUNDING
        atoms, people = _atoms(population, slices)
        columns = {name: atoms[key] for key, name in population.counted_by.items() if name}
        columns |= {name: atoms[f"slice {at}"] for at, name in enumerate(slices)}
        self.cells: list[Cell] = []
        self._breakdowns = list(self._break_down(atoms, attributes, columns))
        self.places = {cell: place for place, cell in enumerate(self.cells)}
        self.is_known = np.array([UNKNOWN not in (c.group, c.stratum) for c in self.cells])
        self._people, self.people = people, self._sums(people)
        alike = pd.factorize(reduce(_crossed, (each.cells for each in self._breakdowns)))[0]
        self.has_few = bool((np.bincount(alike, people) <= self._too_few).any())
        """Whether any people who share all their labels are few. If not, no cell is small."""
        self.is_few = self.people <= self._too_few
        self.is_small = self.is_few | self._is_dominated(atoms)
        """Whether a cell's figures would say too much of one person."""
        self.has_few |= bool(self.is_small.any())
        cell = cell_codes(atoms)
        self.is_labelled = cell < 4
        margins = (cell // 2 == 0, cell // 2 == 1, cell % 2 == 0, cell % 2 == 1)
        sums = np.array([self._sums(people * (side & self.is_labelled)) for side in margins])
        self.is_thin: Flags = np.asarray(((sums > 0) & (sums <= self._too_few)).any(axis=0))
        """Whether a margin of the cell's confusion matrix has anyone, but too few."""

    @cached_property
    def members(self) -> "csr_array":
        """Cells by atoms."""
        from scipy.sparse import csr_array

        cells = np.concatenate([breakdown.cells for breakdown in self._breakdowns])
        atoms = np.tile(np.arange(len(self._people)), len(self._breakdowns))
        return csr_array((np.ones(len(cells)), (cells, atoms)))

    def rows(self, cells: Sequence[tuple[int, bool]]) -> "csr_array":
        """The members of the cells at some places, and of each whether only the labelled."""
        places, only_labelled = np.array(cells, dtype=np.intp).reshape(-1, 2).T
        rows = self.members[places].tocoo()
        rows.data[(only_labelled[rows.row] > 0) & ~self.is_labelled[rows.col]] = 0
        return rows.tocsr()

    def protected(self, printed: list[int]) -> list["csr_array"]:
        """The small cells, the hidden part of each breakdown where that is small too, and the few
        by whom one of the `printed` cells exceeds another.

        Those who are set apart only by a blank are in none: a reader cannot point to them.
        """
        is_protected = self.is_small & self.is_known
        found = [self.members[is_protected], self._remainders(np.array(printed, np.intp))]
        for parts in self._breakdowns:
            if not (is_small := is_protected[parts.cells]).any():
                continue
            is_hidden = is_small | ~self.is_known[parts.cells]
            for whole in (each for each in self._breakdowns if each.columns < parts.columns):
                hidden = np.bincount(whole.cells, self._people * is_hidden, len(self.cells))
                has_small = np.bincount(whole.cells, is_small, len(self.cells)) > 0
                wholes = has_small & (hidden <= self._too_few) & ~self.is_small
                found.append(self.members[wholes].multiply(is_hidden).tocsr())
        return found

    def _remainders(self, cells: Codes) -> "csr_array":
        """300 women who are all of a race that has 302 people would give the two men away."""
        rows = self.members[cells]
        shared = (rows.multiply(self._people) @ rows.T).tocoo()
        outer, inner = cells[shared.row], cells[shared.col]
        excess = self.people[outer] - shared.data
        is_nested = self.people[inner] - shared.data < _ROUNDING
        is_near = is_nested & (excess > _ROUNDING) & (excess <= self._too_few)
        remainders = self.members[outer[is_near]] - self.members[inner[is_near]]
        known = np.array([self.is_known[each.cells] for each in self._breakdowns], dtype=float)
        starts = [each.cells.min() for each in self._breakdowns]
        breakdown = np.searchsorted(starts, inner[is_near], side="right") - 1
        return remainders[(remainders @ known.T)[np.arange(len(breakdown)), breakdown] > 0]

    def _break_down(
        self, atoms: pd.DataFrame, attributes: Sequence[Attribute], columns: Mapping[str, pd.Series]
    ) -> Iterator[_Breakdown]:
        layers: dict[str | None, tuple[Codes, list[Any]]] = {None: (np.zeros(1, np.intp), [None])}
        for name, labels in columns.items():
            codes, strata = pd.factorize(labels)
            layers[name] = np.where(codes < 0, len(strata), codes), [*strata, UNKNOWN]
        for attribute in [EVERYONE, *attributes]:
            group, groups = group_codes(atoms, attribute)
            groups.append(UNKNOWN)
            for column, (stratum, strata) in layers.items():
                cells, pairs = pd.factorize(stratum * len(groups) + group)
                own = frozenset([*attribute.columns, *([f"within {column}"] if column else [])])
                yield _Breakdown(own, cells + len(self.cells))
                self.cells += [
                    Cell(
                        attribute.name,
                        groups[pair % len(groups)],
                        column,
                        strata[pair // len(groups)],
                    )
                    for pair in pairs.tolist()
                ]

    def _is_dominated(self, atoms: pd.DataFrame) -> Flags:
        """Whether one person has over half of a cell's total amount."""
        largest = np.zeros(len(self.cells))
        if "total" not in atoms:
            return largest > 0
        for breakdown in self._breakdowns:
            np.maximum.at(largest, breakdown.cells, atoms["largest"].to_numpy())
        return np.asarray(2 * largest > self._sums(atoms["total"].to_numpy()))

    def _sums(self, numbers: Floats) -> Floats:
        sums = (np.bincount(each.cells, numbers, len(self.cells)) for each in self._breakdowns)
        return np.asarray(sum(sums))


def _crossed(codes: NDArray[Any], more: NDArray[Any]) -> NDArray[Any]:
    if codes.max() > np.iinfo(np.int32).max:
        codes = pd.factorize(codes)[0]
    return np.asarray(codes.astype(np.int64) * (int(more.max()) + 1) + more)


def _atoms(population: Population, slices: Mapping[str, Slice]) -> tuple[pd.DataFrame, Floats]:
    """The contingency cells that have people, split by the slices; and the people of each."""
    if not (slices or population.has_amounts):
        people = population.people_by_cell()
        return population.contingency[people > 0], people[people > 0]

    if population.covariates is None and not (population.people_repeat or population.has_amounts):
        population = replace(population, batches=[])  # The slices can only be of its labels.

    def split(rows: Rows) -> pd.DataFrame:
        sides = {f"slice {at}": holds(rows) for at, holds in enumerate(slices.values())}
        places = (
            pd.factorize(reduce(_crossed, sides.values(), rows.cell))[0] if sides else rows.cell
        )
        a_row = np.zeros(places.max() + 1, np.intp)
        a_row[places] = np.arange(len(rows))
        labels = {name: np.where(side[a_row], INSIDE, OUTSIDE) for name, side in sides.items()}
        people = np.bincount(places, rows.units.shares_of_people).astype(float)
        sums = _totals(rows, places) if population.has_amounts else {}
        atoms = rows.contingency.take(rows.cell[a_row]).assign(**labels, **sums, n=people)
        return atoms[people > 0]

    atoms = pd.concat(population.map(split), ignore_index=True)
    return atoms, atoms["n"].to_numpy()


def _totals(rows: Rows, places: Codes) -> dict[str, NDArray[Any]]:
    """Each atom's total amount, and the most that any of its people has in all."""
    amounts, person = np.abs(amounts_of(rows)), rows.units.person
    if rows.weight is not None:
        amounts *= rows.weight
    totals = np.bincount(places, amounts if rows.count is None else amounts * rows.count)
    largest = np.zeros(len(totals))
    np.maximum.at(
        largest, places, amounts if person is None else np.bincount(person, amounts)[person]
    )
    return {"total": totals, "largest": largest}
