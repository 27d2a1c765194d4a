"""Counting people, who may have several rows each."""

import numpy as np
import pandas as pd

from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.pairs import Floats


def count_people(population: Population) -> int:
    if not population.people_repeat:
        return population.size
    return sum(population.map(lambda rows: len(pd.unique(rows.values["person"]))))


def people_by_combination(population: Population) -> Floats:
    """Each person is shared between their rows, so that any sum counts them once at most."""
    if not population.people_repeat:
        return np.asarray(population.combinations["n"].to_numpy(dtype=float))
    return np.asarray(np.sum(list(population.map(_shares)), axis=0))


def _shares(rows: Rows) -> Floats:
    person = pd.factorize(rows.values["person"])[0]
    shares = 1 / np.bincount(person)[person]
    return np.asarray(np.bincount(rows.combination, shares, len(rows.combinations)), dtype=float)
