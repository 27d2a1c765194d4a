"""Setting up the searches for who fares worst, and for where each group's gap lies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.analyses.subgroups.columns import Column
from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import group_codes
from evenhand.policy.harm import benefit
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.metrics import CELLS, METRICS
from evenhand.statistics.slices import Slices, count_slices
from evenhand.statistics.subgroup_search import Coded, Criteria, Lead, Question, Search
from evenhand.store.manifest import Basis

DEPTH = 3
MOST_FINDINGS = 10

_MOST_COMBINATIONS = 2_000
_MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class Inquiry:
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

    def leads(self, alpha: float) -> Iterator[Lead]:
        return islice(self.search.leads(alpha), MOST_FINDINGS)

    def subgroup(self, lead: Lead) -> str:
        return " & ".join(self.columns[at].conditions[value - 1] for at, value in lead.conditions)


class Found(NamedTuple):
    inquiry: Inquiry
    lead: Lead


def who(
    population: Population, columns: Sequence[Column], basis: Basis, criteria: Criteria
) -> Inquiry:
    questions = [
        Question(METRICS[code], direction=-benefit(code, basis.positive_is))
        for code in _metrics(basis)
    ]
    everyone = np.zeros(len(population.combinations), dtype=np.uint8)
    return _inquiry(population, None, [""], everyone, columns, questions, criteria)


def where(
    population: Population,
    attribute: Attribute,
    columns: Sequence[Column],
    basis: Basis,
    criteria: Criteria,
) -> Inquiry:
    codes, groups = group_codes(population.combinations, attribute)
    sizes = np.bincount(codes, population.combinations["n"], len(groups) + 1)[:-1]
    large = [0, *(1 + np.flatnonzero(sizes[1:] >= 2 * criteria.fewest_people))]
    place = np.full(len(groups) + 1, len(large), dtype=np.min_scalar_type(len(large)))
    place[large] = np.arange(len(large))
    questions = [
        Question(METRICS[code], group) for code in _metrics(basis) for group in range(1, len(large))
    ]
    names = [groups[at] for at in large]
    return _inquiry(population, attribute, names, place[codes], columns, questions, criteria)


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


def _inquiry(
    population: Population,
    attribute: Attribute | None,
    groups: list[str],
    group_of_combination: NDArray[Any],
    columns: Sequence[Column],
    questions: Sequence[Question],
    criteria: Criteria,
) -> Inquiry:
    combinations = population.combinations
    actual = combinations["actual"].to_numpy(dtype=np.uint8, na_value=2)
    cell = 2 * actual + combinations["predicted"].to_numpy(dtype=np.uint8, na_value=0)

    def coded(rows: Rows) -> Coded:
        codes = [column.codes(rows) for column in columns]
        return Coded(
            codes, group_of_combination[rows.combination], cell[rows.combination], rows.units
        )

    sizes = [len(column.conditions) for column in columns]
    depth = depth_within_limits(sizes, len(groups))
    search = Search(
        lambda work: population.map(lambda rows: work(coded(rows))),
        Slices(sizes if depth else [], depth or 1),
        len(groups),
        questions,
        criteria,
        is_simple=not population.is_complex,
    )
    return Inquiry(attribute, groups, columns, depth, search, population)


def _metrics(basis: Basis) -> tuple[str, ...]:
    """A policy that tests only the scores is searched on its selection rates."""
    return basis.policy.tested_metrics or ("pp",) * bool(basis.policy.score_metrics)
