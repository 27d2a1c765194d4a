"""Setting up the searches for who fares worst, and for where each group's gap lies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.analyses.subgroups.columns import Column
from evenhand.policy.attributes import Attribute, group_codes
from evenhand.policy.summaries import cell_codes
from evenhand.rows.amounts import amount_measures
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.metrics import ALL_METRICS, AMOUNTS, CELLS, LEVEL, LOG_LEVEL
from evenhand.statistics.pairs import Flags, Floats, divide
from evenhand.statistics.slices import Slices, count_slices, meets
from evenhand.statistics.subgroup_search import Coded, Criteria, Search, SubgroupResult, Target
from evenhand.store.manifest import RunParameters

DEPTH = 3
MOST_FINDINGS = 10

_MOST_COMBINATIONS = 2_000
_UNITS_AN_AMOUNT = 1_000
_MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class SubgroupTask:
    """One search. Without an attribute it asks who; with one, where its groups' gaps are."""

    attribute: Attribute | None
    groups: list[str]
    columns: Sequence[Column]
    depth: int
    search: Search
    population: Population

    @property
    def kind(self) -> str:
        return "where" if self.attribute else "who"

    def results(self, alpha: float) -> Iterator[SubgroupResult]:
        return islice(self.search.results(alpha), MOST_FINDINGS)

    def holds(self, result: SubgroupResult, rows: Rows) -> Flags:
        """Which rows are in the result's slice."""
        return meets(result.conditions, [column.codes(rows) for column in self.columns])

    def subgroup(self, result: SubgroupResult) -> str:
        return " & ".join(self.columns[at].conditions[value - 1] for at, value in result.conditions)


def who(
    population: Population, columns: Sequence[Column], parameters: RunParameters, criteria: Criteria
) -> SubgroupTask:
    targets = [
        replace(each, direction=-each.metric.benefit(parameters.positive_is))
        for each in _targets(population, parameters)
    ]
    everyone = np.zeros(len(population.contingency), dtype=np.uint8)
    return _task(population, None, [""], everyone, columns, targets, criteria)


def where(
    population: Population,
    attribute: Attribute,
    columns: Sequence[Column],
    parameters: RunParameters,
    criteria: Criteria,
) -> SubgroupTask:
    codes, groups = group_codes(population.contingency, attribute)
    sizes = np.bincount(codes, population.contingency["n"], len(groups) + 1)[:-1]
    large = [0, *(1 + np.flatnonzero(sizes[1:] >= 2 * criteria.fewest_people))]
    place = np.full(len(groups) + 1, len(large), dtype=np.min_scalar_type(len(large)))
    place[large] = np.arange(len(large))
    targets = [
        replace(each, group=group)
        for each in _targets(population, parameters)
        for group in range(1, len(large))
    ]
    names = [groups[at] for at in large]
    return _task(population, attribute, names, place[codes], columns, targets, criteria)


def depth_within_limits(sizes: Sequence[int], groups: int) -> int:
    """The most conditions that a slice can have; 0 if even one would be too much work."""
    columns = np.count_nonzero(sizes)
    return max(
        depth
        for depth in range(DEPTH + 1)
        if comb(int(columns), depth) <= _MOST_COMBINATIONS
        and count_slices([size + 1 for size in sizes if size], depth) * (groups + 1) * len(CELLS)
        <= _MOST_CELLS
    )


def _task(
    population: Population,
    attribute: Attribute | None,
    groups: list[str],
    group_of_cell: NDArray[Any],
    columns: Sequence[Column],
    targets: Sequence[Target],
    criteria: Criteria,
) -> SubgroupTask:
    cell = cell_codes(population.contingency).astype(np.uint8)

    def coded(rows: Rows) -> Coded:
        codes = [column.codes(rows) for column in columns]
        measures = _measures(population, attribute, rows) if population.has_amounts else None
        return Coded(codes, group_of_cell[rows.cell], cell[rows.cell], rows.units, measures)

    sizes = [len(column.conditions) for column in columns]
    depth = depth_within_limits(sizes, len(groups))
    search = Search(
        lambda work: population.map(lambda rows: work(coded(rows))),
        Slices(sizes if depth else [], depth or 1),
        len(groups),
        targets,
        criteria,
        is_simple=not (population.has_design or population.has_amounts),
    )
    return SubgroupTask(attribute, groups, columns, depth, search, population)


def _measures(population: Population, attribute: Attribute | None, rows: Rows) -> Floats:
    """With controls, the amounts are what those leave."""
    found = amount_measures(rows, attribute or population.attributes[0], population.is_log)
    level = np.exp(found[LOG_LEVEL]) if population.is_log else found.get(LEVEL, found["amount"])
    return np.array([{**found, "amount": level}.get(name, np.zeros(len(rows))) for name in AMOUNTS])


def _targets(population: Population, parameters: RunParameters) -> Iterator[Target]:
    """A policy that tests only the scores is searched on its selection rates."""
    policy = parameters.policy
    metrics = [
        ALL_METRICS[c] for c in policy.distinct_metrics or (("pp",) if policy.score_metrics else ())
    ]
    if not population.has_amounts:
        yield from (Target(metric, policy.band) for metric in metrics)
        return
    sums = population.map(lambda rows: _measures(population, None, rows).sum(axis=1))
    totals = dict(zip(AMOUNTS, np.sum(list(sums), axis=0), strict=True))
    for metric in metrics:
        usual = float(divide(totals[metric.numerator[0]], totals[metric.denominator[0]]))
        band = policy.band_for(metric.code)
        if 0 < usual < np.inf:
            ratios = band if band[0] > 0 else (1 + band[0] / usual, 1 + band[1] / usual)
            yield Target(metric, ratios, _UNITS_AN_AMOUNT * usual)
