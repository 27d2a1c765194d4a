"""Whether a pass on amounts would survive the rows that lack a group, an amount or a label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evenhand.policy.attributes import UNKNOWN
from evenhand.policy.equivalence import band_of, is_outside
from evenhand.policy.holes import LEAST_UNKNOWN_GROUP, Hole, Restored
from evenhand.policy.judged_groups import JudgedGroups, is_accepted
from evenhand.policy.summaries import AMOUNT_MOMENTS, DOUBTFUL, WEIGHT, Summaries, stats_at
from evenhand.policy.tables import rows_of
from evenhand.statistics.contingency import HOLE_ALPHA
from evenhand.statistics.estimates import Means
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import BLANKS, ZERO, Metric
from evenhand.statistics.pairs import Codes, Flags, Floats, divide

_SPREADS = 2  # A missing amount may lie so many standard deviations from its group's mean.
_WORSE = 1.05
_MOST_MEANS = 100
_TOTALS = {"one": WEIGHT, "labelled": WEIGHT, "predicted": "total_amount"}
"""The column of the excluded rows that holds a measure's total, unless it is named for it."""


@dataclass(frozen=True)
class Moves:
    """How far holes may move a metric in some cells, down and up: in groups, or within strata."""

    stats: GroupStats
    metric: Metric
    summaries: Summaries

    def of_lost(self, lost: pd.DataFrame, places: Codes, is_uneven: Flags | bool) -> Floats:
        """Rows are put back with their amounts. Those that lack one, or whose controls are lost
        with them, may hide something only in the cells where losses are uneven."""
        is_whole = lost["predicted"].notna() & (lost["actual"].notna() | self._is_mean)
        size, means = len(self.stats.groups), self.means

        def total(measure: str, among: Any = is_whole) -> Floats:
            column = lost[_TOTALS.get(measure, f"total_{measure}")]
            return np.bincount(places, column * among, size)[:size] * 1.0

        top, bottom = total(*self.metric.numerator), total(*self.metric.denominator)
        ratio = divide(top, bottom * means.value).clip(np.finfo(float).eps)
        known = np.where(means.is_log, bottom * np.log(ratio), top - bottom * means.value)
        known = divide(known, self.total(*self.metric.denominator) + bottom)
        is_adjusted = self._is_mean and "blank_control" in self._doubts
        lacking = total("one", ~is_whole | is_adjusted) * is_uneven
        return np.asarray(np.nan_to_num(known) + self.of_lacking(lacking))

    def of_lacking(self, weight: Floats) -> Floats:
        means = self.means
        spread = divide(
            means.se * np.sqrt(abs(means.df + 1)), np.where(means.is_log, means.value, 1)
        )
        share = divide(weight, weight + self.total("one" if self._is_mean else "labelled"))
        return np.outer([-_SPREADS, _SPREADS], np.nan_to_num(spread * share))

    def of_doubts(self, reference: Codes | int) -> Iterator[Restored]:
        """Beyond the `reference` cell's, if blanks account for nothing, or zeros are left out."""
        zeros, means = divide(self.total(ZERO), self.total("one")), self.means
        moves = {
            "blank_control": divide(self.total(BLANKS), self.total("one")),
            "zero_amount": divide(means.value * zeros, 1 - zeros),
        }
        for kind, row in self._doubts.items():
            if row.n and self._is_mean:
                by = np.nan_to_num(moves[kind] - moves[kind][reference], posinf=0, neginf=0)
                about = {"attribute": row.column, "share": row.n / self.summaries.rows}
                yield Restored(
                    Hole(kind=kind, size=row.n, stops_pass=False, **about), np.array([by, by])
                )

    def total(self, measure: str) -> Floats:
        amounts = self.stats.amounts_alone
        return np.asarray(amounts.design.totals @ amounts.among((measure,)))

    @cached_property
    def means(self) -> Means:
        return self.stats.amounts_alone.means(self.metric)

    @property
    def _is_mean(self) -> bool:
        return not self.metric.needs_labels

    @cached_property
    def _doubts(self) -> dict[str, Any]:
        return {
            row.kind: row for row in rows_of(self.summaries.tables.get(DOUBTFUL, pd.DataFrame()))
        }


class AmountGroups(JudgedGroups):
    """What is restored is the move of each group's level."""

    def restored(self, metric: Metric) -> Iterator[Restored]:
        if self.attribute.estimated:
            # Any one group may bear twice what the likeliest groups show, since those are mixed.
            likeliest = replace(self, attribute=replace(self.attribute, estimated=None))
            for hole, added, _ in likeliest.restored(metric):
                most = np.full(len(self.stats.groups), abs(added[:, likeliest.large]).max())
                yield Restored(hole, np.outer([-2, 2], most), is_anyones=True)
            return
        moves = Moves(self.stats, metric, self.summaries)
        if metric.code == "mean" and _is_constant(moves.means):
            yield Restored(Hole(kind="constant"), np.zeros((2, len(self.stats.groups))))
        yield from self._unlabelled(moves) if metric.needs_labels else moves.of_doubts(0)
        if not is_accepted(self.attribute, metric.code, self.policy, self.today):
            yield from self._unknown(metric)
        for reason, cells in self.lost.items():
            lost = self.summaries.excluded[self.summaries.excluded["reason"] == reason]
            is_uneven = self.are_uneven(cells.sum(axis=(2, 3))) or self.are_uneven(
                cells[..., 2].sum(axis=2)
            )
            yield Restored(self.hole(reason), moves.of_lost(lost, self.places(lost), is_uneven))

    def _unlabelled(self, moves: Moves) -> Iterator[Restored]:
        cells = self.kept[:, self.large].sum(axis=3)
        if size := self.kept[0, :-1, 2].sum():
            share = size / self.summaries.rows
            hole = Hole(kind="unlike_labels", size=size, share=share, stops_pass=False)
            lacking = moves.total("one") - moves.total("labelled")
            is_uneven = self.differ(cells[..., 2], cells[..., :2].sum(axis=2))
            yield Restored(hole, moves.of_lacking(lacking * is_uneven))

    def _unknown(self, metric: Metric) -> Iterator[Restored]:
        """What they have above or below the others is given to any one group."""
        stats, size = self.stats, self.stats.unknown.sum()
        if not size:
            return
        keys = pd.DataFrame({"attribute": self.attribute.name, "group": [*stats.groups, UNKNOWN]})
        every = stats_at(self.summaries.tables[AMOUNT_MOMENTS], keys)
        every = every.beside_pool(np.asarray(keys["group"] != UNKNOWN), "")
        means, at = every.means(metric), len(stats.groups)
        others = np.append(at + 1, np.unique(self._pairs[1]))
        tests = means.against(np.full_like(others, at), others)
        p_values, band = tests.p_value(), band_of(self.policy, True, metric.code)
        would_fail = is_outside(tests.effect, band) & (p_values * len(others) < HOLE_ALPHA)
        hole = Hole(
            kind="unlike_unknown",
            attribute=self.attribute.name,
            size=size,
            share=stats.unknown_share,
            detail=f"the {metric.rate_name}",
            stops_pass=bool(stats.unknown_share >= LEAST_UNKNOWN_GROUP and would_fail[1:].any()),
        )
        if hole.stops_pass or p_values[0] < HOLE_ALPHA:
            weights = every.design.totals @ every.among(metric.denominator)
            excess = (means.level[at] - means.level[-1]) * divide(weights[at], weights[:at])
            yield Restored(hole, np.nan_to_num([excess, excess]), is_anyones=True)

    def leaving(self, metric: Metric, moves: Sequence[Restored]) -> str | None:
        """A test whose estimate would leave the band, in words."""
        (own, other), groups, means = self._pairs, self.stats.groups, self.stats.estimate(metric)
        assert isinstance(means, Means)
        band = band_of(self.policy, self.policy.compare == "all", metric.code)
        before = means.against(own, other)
        shared = sum((s.added for s in moves if not s.is_anyones), np.zeros((2, len(groups))))
        one = shared + sum(s.added for s in moves if s.is_anyones)
        for sides in [*zip(one, shared, strict=True), *zip(shared, one, strict=True)]:
            after = Means.joined([*map(means.shifted, sides)]).against(own, other + len(groups))
            is_wider = abs(after.value - after.other) > _WORSE * abs(before.value - before.other)
            leaves = is_outside(after.effect, band) & (is_wider | ~is_outside(before.effect, band))
            for at in np.flatnonzero(leaves)[:1]:
                against, group = (groups[side] for side in sorted([own[at], other[at]]))
                return f"the {metric.rate_name} of {group} against {against}"
        return None

    @cached_property
    def _pairs(self) -> Codes:
        """The places of the groups in the tests that must pass."""
        return self.large[np.argwhere(self.is_tested[:-1, :-1][:_MOST_MEANS, :_MOST_MEANS]).T]


def _is_constant(means: Means) -> bool:
    rounding = 1e-7 * np.fmax.reduce(np.abs(means.value))
    spreads = np.append(means.se * np.sqrt(np.abs(means.df)), means.value - means.value[0])
    return bool(np.fmax.reduce(np.abs(spreads)) <= rounding)
