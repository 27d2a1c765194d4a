"""Two passes over the scores: one to choose the bins, and one to fill them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.analyses.scores.histogram import (
    NEGATIVE,
    OUTCOMES,
    POSITIVE,
    UNLABELLED,
    ScoreHistogram,
    ScoreScale,
    Sums,
)
from evenhand.analyses.scores.slopes import Slope, fit_slope
from evenhand.policy.attributes import Attribute, group_codes
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.statistics.auc import auc_edges
from evenhand.statistics.pairs import Floats, divide
from evenhand.statistics.sketch import EMPTY, Sample, round_thresholds, rows_by_code

_MOST_BINS, _FEWEST_BINS = 100, 10
_BINS_OF_ALL_GROUPS = 20_000


@dataclass(frozen=True)
class Grouping:
    """An attribute's groups. A cell is a group and an outcome; the last group is the unknown."""

    attribute: Attribute
    groups: list[str]
    cell_of: NDArray[np.int16]
    """By contingency cell."""

    @classmethod
    def of(cls, attribute: Attribute, population: Population) -> "Grouping":
        group, groups = group_codes(population.contingency, attribute)
        outcome = population.contingency["actual"].to_numpy(dtype=np.intp, na_value=UNLABELLED)
        cells = group * len(OUTCOMES) + outcome
        return cls(attribute, groups, cells.astype(np.min_scalar_type(-cells.max(initial=0) - 9)))

    @property
    def cells(self) -> int:
        return (len(self.groups) + 1) * len(OUTCOMES)

    def sorted_scores(
        self, rows: Rows, *more: NDArray[Any] | None
    ) -> Iterator[tuple[int, Floats, list[Floats | None]]]:
        """Each cell's scores in ascending order, and any other numbers of the same rows."""
        scores = rows.values["y_score"]
        for cell, members in rows_by_code(self.cell_of.take(rows.cell), self.cells):
            if all(numbers is None for numbers in more):
                (own := scores.take(members)).sort()
                yield cell, own, list(more)
            else:
                order = members[np.argsort(scores[members])]
                yield cell, scores[order], [None if each is None else each[order] for each in more]


class Gathered(NamedTuple):
    histogram: ScoreHistogram
    grouping: Grouping
    rank_edges: Sequence[Floats]
    slopes: Sequence[Slope]


def thresholds_in_use(cutoff: Cutoff | None) -> list[float]:
    """The cut-off as the least score of a bin."""
    if cutoff is None:
        return []
    return [np.nextafter(cutoff.value, np.inf) if cutoff.side == "above" else cutoff.value]


def gather_scores(population: Population, cutoff: Cutoff | None) -> list[Gathered]:
    groupings = [Grouping.of(attribute, population) for attribute in population.attributes]
    survey = reduce(_Survey.merged, population.map(partial(_survey, groupings, cutoff is None)))
    everyone = Sample.pooled(*survey.sketches[0].values())
    groups = sum(len(grouping.groups) for grouping in groupings)
    bins = min(max(_BINS_OF_ALL_GROUPS // groups, _FEWEST_BINS), _MOST_BINS)
    thresholds = np.union1d(round_thresholds(everyone, bins), thresholds_in_use(cutoff))
    scale = _scale(survey, everyone, cutoff)
    edges = list(map(_rank_edges, groupings, survey.sketches))

    def fill(rows: Rows) -> list[_Filled]:
        return [
            _fill(rows, grouping, scale, thresholds, own)
            for grouping, own in zip(groupings, edges, strict=True)
        ]

    filled = reduce(lambda a, b: list(map(_Filled.merged, a, b)), population.map(fill))
    order = -1 if scale.is_reversed else 1
    return [
        Gathered(
            ScoreHistogram(
                grouping.attribute,
                grouping.groups,
                scale,
                thresholds,
                Sums(*found.sums),
                found.unscored,
                [ranks[:, ::order] for ranks in found.ranks],
            ),
            grouping,
            own,
            [fit_slope(*sides, scale) for sides in _by_outcome(grouping, sketches)],
        )
        for grouping, found, own, sketches in zip(
            groupings, filled, edges, survey.sketches, strict=True
        )
    ]


def scored(rows: Rows) -> Rows:
    """The rows that have a score."""
    lacking = np.isnan(rows.values["y_score"])
    return rows.take(np.flatnonzero(~lacking)) if lacking.any() else rows


class _Survey(NamedTuple):
    sketches: list[dict[int, Sample]]
    """By attribute and cell."""
    lowest: float
    highest: float
    by_decision: Floats
    """The rows predicted negative and positive, and the sums of their scores."""

    def merged(self, other: "_Survey") -> "_Survey":
        sketches = [
            ours | {c: Sample.pooled(ours.get(c, EMPTY), sketch) for c, sketch in theirs.items()}
            for ours, theirs in zip(self.sketches, other.sketches, strict=True)
        ]
        lowest, highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return _Survey(sketches, lowest, highest, self.by_decision + other.by_decision)


def _survey(groupings: Sequence[Grouping], with_decisions: bool, rows: Rows) -> _Survey:
    rows = scored(rows)
    scores, units = rows.values["y_score"], rows.units
    sketches = [
        {
            cell: Sample(own, weights).sketch()
            for cell, own, (weights,) in grouping.sorted_scores(rows, units.weights)
        }
        for grouping in groupings
    ]
    by_decision: Any = np.zeros((2, 2))
    if with_decisions:
        sums = units.weights, units.weighted(scores)
        by_decision = np.array([np.bincount(rows.y_pred, each, 2) for each in sums])
    return _Survey(sketches, scores.min(initial=np.inf), scores.max(initial=-np.inf), by_decision)


def _scale(survey: _Survey, everyone: Sample, cutoff: Cutoff | None) -> ScoreScale:
    centre = float(everyone.quantiles(np.array([0.5]))[0]) if len(everyone.values) else 0.0
    refused, selected = divide(survey.by_decision[1], survey.by_decision[0])
    is_graded = ((everyone.values > 0) & (everyone.values < 1)).any()
    return ScoreScale(
        centre,
        spread=max(survey.highest - centre, centre - survey.lowest, 0) or 1.0,
        is_probability=bool(survey.lowest >= 0 and survey.highest <= 1 and is_graded),
        is_reversed=cutoff.side == "below" if cutoff else bool(selected < refused),
    )


def _rank_edges(grouping: Grouping, sketches: dict[int, Sample]) -> list[Floats]:
    return [auc_edges(*sides) for sides in _by_outcome(grouping, sketches)]


def _by_outcome(grouping: Grouping, sketches: dict[int, Sample]) -> Iterator[tuple[Sample, Sample]]:
    """Each group's negatives and positives."""
    for first in range(0, len(grouping.groups) * len(OUTCOMES), len(OUTCOMES)):
        yield sketches.get(first + NEGATIVE, EMPTY), sketches.get(first + POSITIVE, EMPTY)


class _Filled(NamedTuple):
    sums: Floats
    unscored: Floats
    ranks: list[Floats]

    def merged(self, other: "_Filled") -> "_Filled":
        ranks = list(map(np.add, self.ranks, other.ranks))
        return _Filled(self.sums + other.sums, self.unscored + other.unscored, ranks)


def _fill(
    rows: Rows, grouping: Grouping, scale: ScoreScale, thresholds: Floats, edges: Sequence[Floats]
) -> _Filled:
    groups = len(grouping.groups)
    sums = np.zeros((len(Sums._fields), groups, len(OUTCOMES), len(thresholds) + 1))
    ranks: list[Floats] = [np.zeros((2, len(own) + 1)) for own in edges]
    lacking = np.flatnonzero(np.isnan(rows.values["y_score"]))
    shares = rows.units.shares_of_people if len(lacking) else None
    unscored = np.bincount(
        grouping.cell_of[rows.cell[lacking]] // len(OUTCOMES),
        None if shares is None else shares[lacking],
        groups + 1,
    )
    rows = scored(rows)
    sizes = rows.count, rows.units.shares_of_people, rows.units.weights
    for cell, scores, (count, people, weights) in grouping.sorted_scores(rows, *sizes):
        group, outcome = divmod(cell, len(OUTCOMES))
        if group == groups:
            continue
        deviation = (scores - scale.centre) / scale.spread
        weighted = deviation if weights is None else deviation * weights
        for into, numbers in zip(
            sums, (count, people, weights, weighted, weighted * deviation), strict=True
        ):
            into[group, outcome] = Sample(scores, numbers).histogram(thresholds)
        if outcome != UNLABELLED:
            ranks[group][outcome] = Sample(scores, weights).histogram(edges[group])
    return _Filled(sums, unscored[:-1].astype(float), ranks)
