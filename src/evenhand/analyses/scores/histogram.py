"""What is kept of the scores: their sums by group, outcome and bin, as arrays and as tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenhand.policy.attributes import Attribute
from evenhand.policy.tables import to_frame
from evenhand.statistics.auc import Auc, delong
from evenhand.statistics.calibration import Standard, common_rates
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.means import Spread
from evenhand.statistics.metrics import CELLS
from evenhand.statistics.pairs import Flags, Floats, divide
from evenhand.statistics.sketch import pooled_starts

NEGATIVE, POSITIVE, UNLABELLED = OUTCOMES = range(3)
LABELLED = slice(UNLABELLED)

_ROUNDING = 1e-12
_ROWS_A_RATE = 30


class Sums(NamedTuple):
    """Each is by group, outcome and bin."""

    rows: Floats
    people: Floats
    weight: Floats
    deviation: Floats
    """The weighted sum of (score - centre) / spread, which neither cancels nor overflows."""
    squared_deviation: Floats


@dataclass(frozen=True)
class ScoreScale:
    centre: float
    spread: float
    is_probability: bool
    is_reversed: bool
    """Whether low scores mean a positive outcome."""


GROUP = {"attribute": "str", "group": "str"}
SUMMARIES = {
    "score_scale": {
        **dict.fromkeys(["centre", "spread"], "float64"),
        **dict.fromkeys(["is_probability", "is_reversed"], "bool"),
    },
    "score_histogram": {
        **GROUP,
        "actual": "boolean",
        **dict.fromkeys(["score_from", *Sums._fields], "float64"),
    },
    "score_ranks": {**GROUP, "negatives": "float64", "positives": "float64"},
}


@dataclass(frozen=True)
class ScoreHistogram:
    """One attribute's scores. The privileged group is the first."""

    attribute: Attribute
    groups: list[str]
    scale: ScoreScale
    thresholds: Floats
    """Where each bin but the first begins."""
    sums: Sums
    unscored: Floats
    """Each group's people who have a prediction but no score."""
    ranks: Sequence[Floats]
    """Each group's negatives and positives in finer bins of its own, the most negative first."""

    @cached_property
    def people(self) -> Floats:
        return np.asarray(self.sums.people.sum(axis=(1, 2)).round(6))

    @property
    def share_unscored(self) -> Floats:
        return divide(self.unscored, self.people + self.unscored)

    @cached_property
    def rows_by_outcome(self) -> Floats:
        return np.asarray(self.sums.rows.sum(axis=2))

    @cached_property
    def moments(self) -> Spread:
        """In the units of `deviation`."""
        rows, _, weight, first, second = (sums.sum(axis=(1, 2)) for sums in self.sums)
        mean = divide(first, weight)
        squares = second - first * np.nan_to_num(mean)
        return Spread(rows, weight, mean, np.where(squares > _ROUNDING * second, squares, 0))

    @cached_property
    def aucs(self) -> list[Auc]:
        return [delong(*ranks) for ranks in self.ranks]

    @cached_property
    def ranks_nobody(self) -> Flags:
        """The groups whose people of known outcome all have one score."""
        return np.array([np.count_nonzero(ranks.any(axis=0)) == 1 for ranks in self.ranks])

    @cached_property
    def standard(self) -> Standard:
        starts = pooled_starts(self.sums.rows[:, LABELLED].sum(axis=(0, 1))[None], _ROWS_A_RATE)
        weight = np.add.reduceat(self.sums.weight[:, LABELLED], starts, axis=2)
        rates, overlap = common_rates(weight[:, POSITIVE], weight.sum(axis=1))
        return Standard(rates.repeat(np.diff(starts, append=len(self.thresholds) + 1)), overlap)

    def expected(self, scores: Floats) -> Floats:
        """The chance of a positive outcome that each score stands for."""
        if self.scale.is_probability:
            return 1 - scores if self.scale.is_reversed else scores
        return self.standard.rates[np.searchsorted(self.thresholds, scores, side="right")]

    @cached_property
    def expected_sums(self) -> tuple[Floats, Floats]:
        """The sums of that chance and of its square, by group and by known outcome."""
        _, _, weight, first, second = (sums[:, LABELLED] for sums in self.sums)
        if not self.scale.is_probability:
            return weight @ self.standard.rates, weight @ self.standard.rates**2
        at_centre = self.expected(np.array(self.scale.centre))
        slope = -self.scale.spread if self.scale.is_reversed else self.scale.spread
        weight, first, second = (sums.sum(axis=2) for sums in (weight, first, second))
        chances = at_centre * weight + slope * first
        squares = at_centre**2 * weight + 2 * at_centre * slope * first + slope**2 * second
        return np.where(chances > _ROUNDING * at_centre * weight, chances, 0), squares

    @cached_property
    def observed_and_expected(self) -> tuple[Floats, Floats]:
        return self.sums.weight[:, POSITIVE].sum(axis=1), self.expected_sums[0].sum(axis=1)

    @property
    def brier(self) -> Floats:
        """The mean squared error of scores that are probabilities."""
        (chances, squares), weight = self.expected_sums, self.sums.weight[:, LABELLED].sum(axis=2)
        errors = squares.sum(axis=1) - 2 * chances[:, POSITIVE] + weight[:, POSITIVE]
        return divide(errors, weight.sum(axis=1))

    def net_benefit(self, today: Sequence[float]) -> Floats:
        """True positives less false ones at the odds of the threshold, a person (Vickers, 2006)."""
        if not today:
            return np.full(len(self.groups), np.nan)
        cells = self.confusion.sums[:, np.searchsorted(self.thresholds, today[0]), :4]
        chance = self.expected(np.array(today[0]))
        with np.errstate(invalid="ignore"):
            return divide(cells[:, 3] - cells[:, 1] * divide(chance, 1 - chance), cells.sum(axis=1))

    @cached_property
    def confusion(self) -> GroupStats:
        """By group and threshold."""
        weight = self.sums.weight
        below = weight.cumsum(axis=2)[..., :-1]
        at_least = weight[..., ::-1].cumsum(axis=2)[..., ::-1][..., 1:]
        sides = np.stack([at_least, below] if self.scale.is_reversed else [below, at_least], -1)
        cells = sides.swapaxes(1, 2).reshape(len(self.groups), len(self.thresholds), len(CELLS))
        return GroupStats(self.groups, cells, np.zeros_like(cells[0]))


def to_tables(histograms: Sequence[ScoreHistogram]) -> dict[str, pd.DataFrame]:
    blocks = {
        "score_scale": [asdict(each.scale) for each in histograms[:1]],
        "score_histogram": [block for each in histograms for block in _bins(each)],
        "score_ranks": [_ranks(each) for each in histograms],
    }
    return {name: to_frame(blocks[name], columns) for name, columns in SUMMARIES.items()}


def from_tables(
    tables: Mapping[str, pd.DataFrame], attributes: Sequence[Attribute], today: Sequence[float]
) -> Iterator[ScoreHistogram]:
    """`today` holds the threshold in use, if any, whose bin may be empty.

    Charts need no ranks. An attribute whose privileged group is withheld gives nothing.
    """
    bins, ranks = tables["score_histogram"], tables.get("score_ranks")
    starts = bins["score_from"].to_numpy()
    thresholds = np.union1d(starts[np.isfinite(starts)], today)
    outcome = bins["actual"].to_numpy(dtype=np.intp, na_value=UNLABELLED)
    numbers = bins[list(Sums._fields)].to_numpy().T
    for scale in tables["score_scale"][list(SUMMARIES["score_scale"])].to_dict("records"):
        for attribute in attributes:
            own = (bins["attribute"] == attribute.name).to_numpy()
            roster, scored = own & np.isnan(starts), own & ~np.isnan(starts)
            groups = pd.Index(bins["group"][roster])
            if list(groups[:1]) != [attribute.privileged]:
                continue
            sums = np.zeros((len(numbers), len(groups), len(OUTCOMES), len(thresholds) + 1))
            place = np.searchsorted(thresholds, starts[scored], side="right")
            group = groups.get_indexer(bins["group"][scored])
            sums[:, group, outcome[scored], place] = numbers[:, scored]
            yield ScoreHistogram(
                attribute,
                list(groups),
                ScoreScale(**scale),
                thresholds,
                Sums(*sums),
                bins["people"].to_numpy()[roster],
                []
                if ranks is None
                else _ranks_of(ranks[ranks["attribute"] == attribute.name], groups),
            )


def _ranks_of(ranks: pd.DataFrame, groups: pd.Index) -> list[Floats]:
    codes, found = pd.factorize(ranks["group"])
    lengths = np.bincount(groups.get_indexer(found)[codes], minlength=len(groups))
    return np.split(ranks[["negatives", "positives"]].to_numpy().T, lengths.cumsum()[:-1], axis=1)


def _bins(histogram: ScoreHistogram) -> Iterator[dict[str, Any]]:
    """First a row for each group's people without a score, which also lists the groups."""
    name, groups = histogram.attribute.name, np.array(histogram.groups, dtype=object)
    yield {
        "attribute": name,
        "group": groups,
        "actual": None,
        "score_from": np.nan,
        **dict.fromkeys(Sums._fields, 0.0),
        "people": histogram.unscored,
    }
    group, outcome, place = occupied = np.nonzero(histogram.sums.rows)
    yield {
        "attribute": name,
        "group": groups[group],
        "actual": np.array([False, True, None])[outcome],
        "score_from": np.append(-np.inf, histogram.thresholds)[place],
        **{field: sums[occupied] for field, sums in histogram.sums._asdict().items()},
    }


def _ranks(histogram: ScoreHistogram) -> dict[str, Any]:
    runs = [_runs(ranks) for ranks in histogram.ranks]
    negatives, positives = np.concatenate(runs, axis=1)
    return {
        "attribute": histogram.attribute.name,
        "group": np.array(histogram.groups, dtype=object).repeat([run.shape[1] for run in runs]),
        "negatives": negatives,
        "positives": positives,
    }


def _runs(ranks: Floats) -> Floats:
    """Neighbouring bins that hold one and the same outcome rank alike, so they are joined."""
    ranks = ranks[:, ranks.any(axis=0)]
    lean = (ranks[POSITIVE] > 0).astype(int) - (ranks[NEGATIVE] > 0)
    starts = np.flatnonzero((np.diff(lean, prepend=0) != 0) | (lean == 0))
    return np.asarray(np.add.reduceat(ranks, starts, axis=1))
