"""Which cells of one set of people are shown: cell suppression, as statistical offices do it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest
from itertools import chain, compress
from typing import Any

import numpy as np

from evenhand.disclosure.census import Census
from evenhand.disclosure.schema import INSIDE, OUTSIDE, Cell
from evenhand.policy.attributes import EVERYONE, UNKNOWN, Attribute
from evenhand.policy.tables import grouped
from evenhand.store.manifest import Withheld

MOST_STRATA = 200
"""Of one column, the largest that pages print."""
_MOST_CELLS = 4_000  # The elimination's time grows with their cube.


@dataclass
class Demand:
    """The places of the cells that rows rest on, by what kind of row does."""

    findings: dict[int, int] = field(default_factory=dict)
    """With the turn of each, so that one finding's cells are taken together."""
    compared: set[int] = field(default_factory=set)
    labelled: set[int] = field(default_factory=set)
    every: set[int] = field(default_factory=set)


class Suppression:
    """Of several models on the same people, the first's census, and the cells thin in any."""

    def __init__(self, censuses: Sequence[Census], attributes: Sequence[Attribute]) -> None:
        self.census = census = censuses[0]
        self._attributes = {attribute.name: attribute for attribute in [EVERYONE, *attributes]}
        self.is_thin = census.is_thin.copy()
        for other in censuses[1:]:
            places = [census.places[cell] for cell in compress(other.cells, other.is_thin)]
            self.is_thin[places] = True
        self._demand = Demand()

    @property
    def hides_anything(self) -> bool:
        return self.census.has_few or bool(self.is_thin.any())

    def places(self, cells: Iterable[Cell]) -> list[int]:
        """Of those that hold anyone."""
        places = self.census.places
        each = (self._groups[c.attribute] if c.group is None else [c] for c in cells)
        return [places[cell] for cell in chain.from_iterable(each) if cell in places]

    def ask(self, places: list[int], *, needs_labels: bool, is_finding: bool) -> None:
        """Note a row's cells, unless one is too small for the row ever to be shown."""
        is_small = self.census.is_small[places].any()
        if is_small or (needs_labels and self.is_thin[places].any()):
            return
        demand = self._demand
        demand.every.update(places)
        demand.compared.update(places if len(places) > 1 else ())
        demand.labelled.update(places if needs_labels else ())
        for place in places if is_finding else ():
            demand.findings.setdefault(place, len(demand.findings))

    def shows(self, places: list[int], *, needs_labels: bool) -> bool:
        """Call it once every row has asked."""
        return self._shown[needs_labels].issuperset(places)

    def is_shared(self, places: list[int]) -> bool:
        """Whether enough people are in each cell for it to be named."""
        return not self.census.is_few[places].any()

    def withheld(self) -> Withheld:
        census, (shown, labelled) = self.census, self._shown
        is_listed = census.is_known & [
            cell.stratum not in (INSIDE, OUTSIDE) for cell in census.cells
        ]
        is_listed &= [cell.attribute != EVERYONE.name or not cell.column for cell in census.cells]
        printed = set(self._printed)
        return Withheld(
            small=np.count_nonzero(census.is_small & is_listed),
            thin=np.count_nonzero(self.is_thin & ~census.is_small & is_listed)
            if self._demand.labelled or self.is_thin[0]
            else 0,
            further=len((printed - shown) | (printed & self._demand.labelled - labelled)),
        )

    @cached_property
    def _groups(self) -> dict[str, list[Cell]]:
        overall = (c for c in self.census.cells if c.column is None and c.group != UNKNOWN)
        return defaultdict(list, grouped(overall, lambda cell: cell.attribute))

    @cached_property
    def _shown(self) -> tuple[set[int], set[int]]:
        """The cells whose decisions are shown, and those whose figures with labels are too."""
        census, demand = self.census, self._demand
        is_thin = self.is_thin & census.is_known
        if not census.has_few and not (demand.labelled and is_thin.any()):
            return demand.every, demand.labelled
        from evenhand.disclosure.elimination import safe_to_show

        protected, printed = census.protected(self._printed), self._printed
        # Where some have no label, a cell's labelled people are one more set that is shown.
        has_others = not census.is_labelled.all()
        asked = [
            (place, only_labelled)
            for place in printed
            for only_labelled in (False, True)
            if not only_labelled or (has_others and place in demand.labelled)
        ]
        is_safe = safe_to_show(census.rows(asked), protected)
        refused = set(compress(asked, ~is_safe))
        shown = {place for place in printed if (place, False) not in refused}
        wanted = shown & demand.labelled
        labelled = [place for place in printed if place in wanted and (place, True) not in refused]
        if not (labelled and census.is_labelled.any()):
            return shown, set(labelled)
        hidden = [rows[:, census.is_labelled] for rows in (*protected, census.members[is_thin])]
        is_safe = safe_to_show(census.members[labelled][:, census.is_labelled], hidden)
        return shown, set(compress(labelled, is_safe))

    @cached_property
    def _printed(self) -> list[int]:
        """In order of worth: groups, findings, intersections, strata, and totals last."""
        census, demand = self.census, self._demand
        totals = (c for c in census.cells if c.column and c.attribute == EVERYONE.name)
        largest = {
            (column, cell.stratum)
            for column, strata in grouped(totals, lambda cell: cell.column).items()
            for cell in nlargest(MOST_STRATA, strata, lambda c: census.people[census.places[c]])
        }

        def worth(place: int) -> tuple[Any, ...]:
            cell, is_finding = census.cells[place], place in demand.findings
            attribute = self._attributes[cell.attribute]
            is_group = not cell.column and len(attribute.columns) == 1
            is_total = attribute is EVERYONE and not is_finding
            turn = 0 if is_group else demand.findings.get(place, 0)
            kind = not is_group, not is_finding, turn, is_total, bool(cell.column)
            is_needed = place in demand.compared, cell.group == attribute.privileged
            return *kind, *(not each for each in is_needed), -census.people[place], str(cell)

        printed = (
            place
            for place in demand.every
            if place in demand.findings
            or not (cell := census.cells[place]).column
            or (cell.column, cell.stratum) in largest
        )
        ordered = sorted(printed, key=worth)
        return ordered[:_MOST_CELLS] + [place for place in ordered[_MOST_CELLS:] if place == 0]
