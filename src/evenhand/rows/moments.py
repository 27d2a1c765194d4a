"""Sums over units, from which the variance of any ratio of measures follows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy.attributes import EVERYONE, Attribute, group_codes
from evenhand.policy.summaries import cell_codes, sum_columns
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.design_effects import Units
from evenhand.statistics.metrics import CELLS
from evenhand.statistics.pairs import Codes, Floats
from evenhand.statistics.sketch import rows_by_code

Measures: TypeAlias = Callable[[Rows], Mapping[str, Floats]]
"""Gives each row's numbers by name."""
_FEW_KEYS, _CACHED_ROWS = 1_000, 1 << 14


def moments_table(
    population: Population,
    by: str | None = None,
    measures: tuple[str, ...] | Measures = CELLS,
    attributes: Sequence[Attribute] = (),
    unknown: str | None = None,
) -> pd.DataFrame:
    """Each measure's weighted total and their products over units, for everyone and each group.

    Args:
        population: The rows.
        by: A column of the count table, for each label of which the sums are taken apart.
        measures: The cells of a decision, or a function that gives other measures.
        attributes: In place of everyone and all the population's.
        unknown: A name under which to keep the sums of those who have no group.
    """
    contingency = population.contingency
    attributes = attributes or [EVERYONE, *population.attributes]
    keys, places = zip(*(_keys(contingency, a, by, unknown) for a in attributes), strict=True)
    if not callable(measures):
        measures = partial(_cells, cell_codes(contingency, measures), measures)
    parts = population.map(partial(_summarise, places, measures))
    table = pd.concat(keys, ignore_index=True).join(reduce(add, parts))
    table.insert(0, "model", population.model)
    return table[table["units"] > 0].dropna(subset=keys[0].columns).reset_index(drop=True)


def _keys(
    contingency: pd.DataFrame, attribute: Attribute, by: str | None, unknown: str | None
) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """The groups and layers that occur, and each contingency cell's place among them."""
    codes, groups = group_codes(contingency, attribute)
    layers = pd.factorize(np.asarray(contingency[by]), sort=True)[0] + 1 if by else 0
    _, first, places = np.unique(
        codes + (len(groups) + 1) * layers, return_index=True, return_inverse=True
    )
    names = pd.array([*groups, unknown], dtype="str")[codes[first]]
    keys = pd.DataFrame({"attribute": attribute.name, "group": names})
    return keys.assign(**{by: np.asarray(contingency[by])[first]} if by else {}), places


class _OneHot(NamedTuple):
    """Measures of which each row has a 1 in one alone, so that they have no products in a row."""

    names: tuple[str, ...]
    codes: Codes


def _cells(codes: Codes, names: tuple[str, ...], rows: Rows) -> Any:
    return _OneHot(names, codes[rows.cell])


def _summarise(places: Sequence[Codes], measures: Measures, rows: Rows) -> pd.DataFrame:
    found: Any = measures(rows)
    names = found.names if isinstance(found, _OneHot) else tuple(found)
    unit, person = rows.units.unit, rows.units.person
    upper, blocks = np.triu_indices(len(names)), []
    for own in places:
        key, size = own[rows.cell], int(own.max()) + 1
        units, totals, products = _of_units(rows.units, key, size, found)
        if person is None:
            people = np.bincount(key, rows.count, size)
        elif person is unit:
            people = units
        else:
            people = np.bincount(_parts(person, key, size)[1], minlength=size)
        block = [people, units, totals, products[:, *upper]]
        if (n := rows.units.units_in_stratum) is not None:
            whole, means = (_of_units(each, key, size, found)[2] for each in rows.units.centring)
            # A stratum's mean costs a degree of freedom, which its units share.
            free = pd.Series(np.maximum(n - 1, 1) / n).groupby(key).mean()
            block += [units * free.reindex(range(size), fill_value=0), (whole - means)[:, *upper]]
        blocks.append(np.column_stack(block))
    sums, columns = np.vstack(blocks), sum_columns(names)
    return pd.DataFrame(sums, columns=columns[: sums.shape[1]]).reindex(columns=columns)


def _of_cells(rows: Units, key: Codes, size: int, cells: _OneHot) -> tuple[Any, Any, Any]:
    count, weight = (1 if each is None else each for each in (rows.count, rows.weight))
    width = len(cells.names)
    totals, squares = (
        np.bincount(key * width + cells.codes, each * np.ones(len(key)), size * width).reshape(
            size, -1
        )
        for each in (count * weight, count * weight**2)
    )
    return np.bincount(key, rows.count, size), totals, squares[..., None] * np.eye(width)


def _parts(unit: Any, key: Any, size: int) -> tuple[Any, Any]:
    """Number the parts into which the keys cut the units: each row's part, and each part's key."""
    key_of_unit = np.empty(unit.max(initial=-1) + 1, np.intp)
    key_of_unit[unit] = key
    if (key_of_unit[unit] == key).all():  # As usual, each unit is in one group.
        return unit, key_of_unit
    part, distinct = pd.factorize(unit * size + key)
    return part, distinct % size


def _of_units(units: Units, key: Codes, size: int, measures: Any) -> tuple[Any, Any, Any]:
    """Each unit's weighted totals, and their products. A row with no unit is `count` units."""
    if units.unit is None and isinstance(measures, _OneHot):
        return _of_cells(units, key, size, measures)
    repeats, weight = None, units.weight
    if units.unit is None:
        within = [each if weight is None else each * weight for each in measures.values()]
        repeats = units.count
    elif isinstance(measures, _OneHot):
        (part, key), width = _parts(units.unit, key, size), len(measures.names)
        sums = np.bincount(measures.codes * len(key) + part, units.weights, width * len(key))
        within = list(sums.reshape(width, -1))
    else:
        part, key = _parts(units.unit, key, size)
        within = [np.bincount(part, units.weighted(each), len(key)) for each in measures.values()]
    totals, products = np.zeros((size, len(within))), np.zeros((size, len(within), len(within)))
    if repeats is None and size <= _FEW_KEYS:  # One product of matrices beats a pass for each pair.
        for at, members in rows_by_code(key, size):
            for start in range(0, len(members), _CACHED_ROWS):
                own = np.array(
                    [each.take(members[start : start + _CACHED_ROWS]) for each in within], float
                )
                totals[at] += own.sum(axis=1)
                products[at] += own @ own.T
        return np.bincount(key, None, size), totals, products
    used = [at for at, each in enumerate(within) if each.any()]
    for i in used:
        repeated = within[i] if repeats is None else within[i] * repeats
        totals[:, i] = np.bincount(key, repeated, size)
        for j in used[used.index(i) :]:
            products[:, i, j] = np.bincount(
                key, np.multiply(repeated, within[j], dtype=float), size
            )
    return np.bincount(key, repeats, size), totals, products
