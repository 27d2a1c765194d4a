"""The columns of a search: the conditions that each offers, and every row's code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.pairs import Codes, Floats
from evenhand.statistics.sketch import Sample, roundest

_QUINTILES = np.arange(1, 5) / 5
_LEEWAY = 0.002
_MOST_UNCUT = 10
_MOST_VALUES = 1_000
_FEWEST_IDS = 100


@dataclass(frozen=True)
class Column:
    name: str
    conditions: Sequence[str]
    """Such as `channel = web`. A row that meets the first has the code 1, and none 0."""
    codes: Callable[[Rows], Codes]
    reason: str = ""
    """Why some or all of its values are not searched."""
    key: str | None = None
    """Its name in the count table, if it is there."""


def counted_column(population: Population, key: str, name: str, fewest: int) -> Column:
    """A column of the count table."""
    labels = pd.Categorical(population.contingency[key])
    sizes = population.contingency["n"].to_numpy()
    conditions, codes, reason = _common_labels(name, labels, sizes, fewest)
    return Column(name, conditions, lambda rows: codes[rows.cell], reason, key)


def covariate_column(rows: Rows, name: str, fewest: int) -> Column:
    """A column of rows that are held in one batch."""
    values = rows.covariates.covariate(name)
    if isinstance(values, np.ndarray):
        if _counts_rows(values):
            return _unsearched(name, "its numbers look like ids")
        conditions, codes = _ranges(name, values, rows.count)
        reason = ""
    else:
        conditions, codes, reason = _common_labels(name, values, rows.count, fewest)
    if len(conditions) == 1 and codes.all():
        return _unsearched(name, "every row has the same value")
    return Column(name, conditions, lambda rows: codes, reason)


def _common_labels(
    name: str, labels: pd.Categorical, sizes: Codes | None, fewest: int
) -> tuple[list[str], Codes, str]:
    """A label that too few rows have could be in no finding."""
    places = labels.codes.astype(np.intp) + 1
    rows = np.bincount(places, sizes, len(labels.categories) + 1)[1:]
    common = sorted(
        np.flatnonzero(rows >= fewest), key=lambda at: (-rows[at], labels.categories[at])
    )
    reason = ""
    if len(common) > _MOST_VALUES:
        reason = f"Only the {_MOST_VALUES:,} commonest values of {name} were searched."
    elif not common:
        reason = f"{name} was not searched: no value is shared by {fewest:,} rows"
        reason += ", as in a column of ids." if rows.any() else "."
    common = common[:_MOST_VALUES]
    code = np.zeros(len(rows) + 1, dtype=np.min_scalar_type(len(common)))
    code[np.array(common, dtype=np.intp) + 1] = np.arange(1, len(common) + 1)
    return [f"{name} = {labels.categories[at]}" for at in common], code[places], reason


def _ranges(name: str, numbers: Floats, count: Codes | None) -> tuple[list[str], Codes]:
    """Each value if there are few, or else the fifths. A missing number is in none."""
    known = ~np.isnan(numbers)
    sample = Sample.of(numbers[known], None if count is None else count[known] * 1.0).sketch()
    if len(sample.values) <= _MOST_UNCUT:
        edges, ranges = sample.values[1:], [_number(value) for value in sample.values]
    else:
        edges = np.unique([_edge(sample, share) for share in _QUINTILES])
        ends = [_number(edge) for edge in edges]
        between = (f"{low} to under {high}" for low, high in pairwise(ends))
        ranges = [f"under {ends[0]}", *between, f"{ends[-1]} or more"]
    codes = known.astype(np.uint8)
    for edge in edges:
        codes += numbers >= edge
    return [f"{name} = {text}" for text in ranges], codes


def _edge(sample: Sample, share: float) -> float:
    """A round number near a quantile, so that no edge is somebody's own income."""
    distance = np.abs(sample.histogram(sample.values[1:]).cumsum()[:-1] / sample.weight - share)
    near = np.flatnonzero(distance <= max(distance.min(), _LEEWAY))
    return roundest(float(sample.values[near[0]]), float(sample.values[near[-1] + 1]))


def _counts_rows(numbers: Floats) -> bool:
    """Whether the numbers are whole, all different, and about as close together as that allows."""
    if len(numbers) < _FEWEST_IDS or not len(numbers) - 1 <= np.ptp(numbers) <= 2 * len(numbers):
        return False
    return bool((numbers % 1 == 0).all() and pd.Index(numbers).is_unique)


def _unsearched(name: str, why: str) -> Column:
    reason = f"{name} was not searched: {why}."
    return Column(name, [], lambda rows: np.zeros(len(rows), dtype=np.uint8), reason)


def _number(value: float) -> str:
    return f"{value:.12g}"
