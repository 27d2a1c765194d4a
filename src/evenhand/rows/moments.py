"""Sums over units, from which the variance of any rate follows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import group_codes
from evenhand.policy.moments import EVERYONE, cell_codes, product_columns
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.metrics import CELLS


def moments_table(
    population: Population, by: str | None = None, cells: Sequence[str] = CELLS
) -> pd.DataFrame:
    """A row for everyone and for each group; apart for each label of the count table's `by`."""
    attributes = [EVERYONE, *population.attributes]
    keys, places = zip(*(_keys(population.contingency, a, by) for a in attributes), strict=True)
    codes = cell_codes(population.contingency, cells)
    sums = sum(population.map(partial(_summarise, places, codes, len(cells))), start=np.zeros(1))
    columns = ["people", "units", *cells, *product_columns(cells)]
    table = pd.concat(keys, ignore_index=True).join(pd.DataFrame(sums, columns=columns))
    table.insert(0, "model", population.model)
    return table[table["units"] > 0].dropna().reset_index(drop=True)


def _keys(
    contingency: pd.DataFrame, attribute: Attribute, by: str | None
) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """The groups and layers that occur, and each combination's place among them."""
    codes, groups = group_codes(contingency, attribute)
    layers = pd.factorize(np.asarray(contingency[by]), sort=True)[0] + 1 if by else 0
    _, first, places = np.unique(
        codes + (len(groups) + 1) * layers, return_index=True, return_inverse=True
    )
    names = pd.array([*groups, None], dtype="str")[codes[first]]
    keys = pd.DataFrame({"attribute": attribute.name, "group": names})
    return keys.assign(**{by: np.asarray(contingency[by])[first]} if by else {}), places


def _summarise(
    places: Sequence[NDArray[np.intp]], codes: NDArray[np.intp], cells: int, rows: Rows
) -> NDArray[Any]:
    cell = codes[rows.cell]
    unit, person = rows.units.unit, rows.units.person
    blocks = []
    for own in places:
        key, size = own[rows.cell], int(own.max()) + 1
        if unit is None:
            units, totals, products = _of_rows(rows, key, size, cell, cells)
        else:
            units, totals, products = _of_units(rows, unit, key, size, cell, cells)
        if person is None:
            people = np.bincount(key, rows.count, size)
        elif person is unit:
            people = units
        else:
            people = np.bincount(_parts(person, key, size)[1], minlength=size)
        blocks.append(
            np.column_stack([people, units, totals, products[:, *np.triu_indices(cells)]])
        )
    return np.vstack(blocks)


def _of_rows(rows: Rows, key: Any, size: int, cell: Any, cells: int) -> tuple[Any, Any, Any]:
    """A row that is its own unit lies in one cell, and so has no product with another."""
    count, weight = (1 if each is None else each for each in (rows.count, rows.weight))
    totals, squares = (
        np.bincount(key * cells + cell, each * np.ones(len(key)), size * cells).reshape(size, cells)
        for each in (count * weight, count * weight**2)
    )
    return np.bincount(key, rows.count, size), totals, squares[..., None] * np.eye(cells)


def _parts(unit: Any, key: Any, size: int) -> tuple[Any, Any]:
    """Number the parts into which the keys cut the units: each row's part, and each part's key."""
    key_of_unit = np.empty(unit.max(initial=-1) + 1, np.intp)
    key_of_unit[unit] = key
    if (key_of_unit[unit] == key).all():  # As usual, each unit is in one group.
        return unit, key_of_unit
    part, distinct = pd.factorize(unit * size + key)
    return part, distinct % size


def _of_units(
    rows: Rows, unit: Any, key: Any, size: int, cell: Any, cells: int
) -> tuple[Any, Any, Any]:
    (part, key), weights = _parts(unit, key, size), rows.weight
    if rows.count is not None:
        weights = rows.count * (1.0 if weights is None else weights)
    within = np.bincount(cell * len(key) + part, weights, cells * len(key)).reshape(cells, -1)
    totals, products = np.zeros((size, cells)), np.zeros((size, cells, cells))
    used = np.flatnonzero(within.any(axis=1))
    for i in used:
        totals[:, i] = np.bincount(key, within[i], size)
        for j in used[used >= i]:
            products[:, i, j] = np.bincount(key, within[i] * within[j], size)
    return np.bincount(key, minlength=size), totals, products
