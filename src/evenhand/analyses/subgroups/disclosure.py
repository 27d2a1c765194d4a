"""Which findings a reader may see.

The reduced rows make the groups and strata safe to show. A finding is one more set of people, and
may be a shown group less a few: 300 women of a race that has 302 people give the two men away.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from evenhand.analyses.subgroups.searching import Found
from evenhand.disclosure.reduction import Codes, exposes_anyone
from evenhand.policy.confusion import group_codes
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.slices import meets


def safe_to_show(found: Sequence[Found], population: Population, mask_below: int) -> list[bool]:
    """Each finding in turn is kept if it is safe beside the groups, strata and those kept."""
    if mask_below <= 1 or not any(map(_is_new_set, found)):
        return [True] * len(found)
    cells = pd.concat(population.map(lambda rows: _cells(rows, found)))
    labels = population.contingency.take(cells["cell"].to_numpy())
    slices, people = cells["slices"].to_numpy(), cells["people"].to_numpy()
    shown = list(_shown_sets(population, labels))
    sets = [(slices >> at & 1) * _sides(each, labels) for at, each in enumerate(found)]
    is_labelled = labels["actual"].notna().to_numpy()

    def is_safe(more: Sequence[Codes]) -> bool:
        return not any(
            exposes_anyone([codes[layer] for codes in (*shown, *more)], people[layer], mask_below)
            for layer in (is_labelled, ~is_labelled)
            if layer.any()
        )

    if is_safe(sets):
        return [True] * len(found)
    kept: list[int] = []
    for at, each in enumerate(found):
        if not _is_new_set(each) or is_safe([sets[place] for place in (*kept, at)]):
            kept.append(at)
    return [at in kept for at in range(len(found))]


def _is_new_set(found: Found) -> bool:
    """One condition on a column of the count table is a group or a stratum, and so is shown."""
    (at, _), *more = found.result.conditions
    return bool(more) or found.task.columns[at].key is None


def _cells(rows: Rows, found: Sequence[Found]) -> pd.DataFrame:
    """The people of each combination, by the slices that they are in: a bit for each finding."""
    key = rows.cell.astype(np.int64) << len(found)
    for at, (task, result) in enumerate(found):
        key |= meets(result.conditions, [column.codes(rows) for column in task.columns]) << at
    places, keys = pd.factorize(key)
    cell, slices = np.divmod(keys, 1 << len(found))
    people = np.bincount(places, rows.units.shares_of_people)
    return pd.DataFrame({"cell": cell, "slices": slices, "people": people})


def _shown_sets(population: Population, labels: pd.DataFrame) -> Iterator[Codes]:
    strata = [pd.factorize(labels[name])[0] + 1 for name in population.counted_by]
    for attribute in population.attributes:
        codes, groups = group_codes(labels, attribute)
        yield from (stratum * (len(groups) + 1) + codes for stratum in strata or [np.intp(0)])


def _sides(found: Found, labels: pd.DataFrame) -> Codes | int:
    """In a slice, a gap has two rates: the group's, and the privileged one's."""
    task, result = found
    if task.attribute is None:
        return 1
    codes, groups = group_codes(labels, task.attribute)
    own = groups.index(task.groups[result.target.group or 0])
    return np.asarray((codes == own) + 2 * (codes == 0))
