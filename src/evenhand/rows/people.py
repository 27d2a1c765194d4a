"""Counting people, who may have several rows each."""

import numpy as np

from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.pairs import Floats


def count_people(population: Population) -> int:
    if not population.people_repeat:
        return population.size
    return round(sum(population.map(lambda rows: rows.units.people())))


def people_by_cell(population: Population) -> Floats:
    """Each person is shared between their rows, so that any sum counts them once at most."""
    if not population.people_repeat:
        return np.asarray(population.contingency["n"].to_numpy(dtype=float))
    return np.asarray(np.sum(list(population.map(_shares)), axis=0))


def _shares(rows: Rows) -> Floats:
    shares = rows.units.shares_of_people
    return np.asarray(np.bincount(rows.cell, shares, len(rows.contingency)), dtype=float)
