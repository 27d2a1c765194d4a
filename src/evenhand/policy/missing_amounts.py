"""Whether a pass on amounts would survive the rows that lack a group, an amount or a label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand.policy.attributes import UNKNOWN, Attribute
from evenhand.policy.equivalence import band_of, is_outside
from evenhand.policy.holes import LEAST_UNKNOWN_GROUP, Hole, Restored
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import AMOUNT_MOMENTS, Summaries, stats_at
from evenhand.statistics.contingency import HOLE_ALPHA, is_uneven
from evenhand.statistics.estimates import Means
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import Metric
from evenhand.statistics.pairs import Codes, Floats, divide

_SPREADS = 2  # A missing amount may lie so many standard deviations from its group's mean.
_WORSE = 1.05


@dataclass(frozen=True)
class AmountGroups:
    """`pairs` are the places of the groups in the tests that must pass."""

    summaries: Summaries
    attribute: Attribute
    metric: Metric
    policy: Policy
    pairs: tuple[Codes, Codes]

    def lost(self, hole: Hole, rows: Floats, lacking: Floats, total: Floats) -> Restored:
        """By group: the `rows` that have an amount are put back, with its `total`. Those that are
        `lacking` one may hide something only if the groups differ in how many they lose."""
        means, sizes = self._plain, self._stats.counted(self.metric)[1]
        if self.metric.needs_labels:
            rows, lacking, total = 0 * rows, rows + lacking, 0 * total
        known = (total - rows * means.value) / np.where(means.is_log, means.value, 1)
        judged = np.union1d(0, self.pairs[0])
        if not is_uneven(lacking[judged], (lacking + sizes)[judged]):
            lacking = 0 * lacking
        reach = _SPREADS * lacking * means.level_se * np.sqrt(np.abs(means.df + 1))
        by = divide([known - reach, known + reach], sizes + rows + lacking)
        return Restored(hole, np.nan_to_num(by))

    def unlabelled(self) -> Iterator[Restored]:
        lacking = self._stats.sizes - self._stats.counted(self.metric)[1]
        if size := lacking.sum():
            share = size / self.summaries.rows
            hole = Hole(kind="unlike_labels", size=size, share=share, stops_pass=False)
            yield self.lost(hole, 0 * lacking, lacking, 0 * lacking)

    def unknown(self) -> Iterator[Restored]:
        """What they have above or below the others is given to any one group."""
        stats, size = self._stats, self._stats.unknown.sum()
        if not size:
            return
        keys = pd.DataFrame({"attribute": self.attribute.name, "group": [*stats.groups, UNKNOWN]})
        every = stats_at(self.summaries.tables[AMOUNT_MOMENTS], keys)
        every = every.beside_pool(np.asarray(keys["group"] != UNKNOWN), "")
        means, at = every.means(self.metric), len(stats.groups)
        others = np.append(at + 1, np.unique(self.pairs[1]))
        tests = means.against(np.full_like(others, at), others)
        p_values, band = tests.p_value(), band_of(self.policy, True, self.metric.code)
        would_fail = is_outside(tests.effect, band) & (p_values * len(others) < HOLE_ALPHA)
        hole = Hole(
            kind="unlike_unknown",
            attribute=self.attribute.name,
            size=size,
            share=stats.unknown_share,
            detail=f"the {self.metric.rate_name}",
            stops_pass=bool(stats.unknown_share >= LEAST_UNKNOWN_GROUP and would_fail[1:].any()),
        )
        if hole.stops_pass or p_values[0] < HOLE_ALPHA:
            weights = every.design.totals @ every.among(self.metric.denominator)
            excess = (means.level[at] - means.level[-1]) * divide(weights[at], weights[:at])
            yield Restored(hole, np.nan_to_num([excess, excess]), is_anyones=True)

    def leaving(self, shifts: Sequence[Restored]) -> str | None:
        """A test whose estimate would leave the band, in words."""
        (own, other), groups = self.pairs, self._stats.groups
        band = band_of(self.policy, self.policy.compare == "all", self.metric.code)
        before = self._means.against(own, other)
        shared = sum((s.added for s in shifts if not s.is_anyones), np.zeros((2, len(groups))))
        one = shared + sum(s.added for s in shifts if s.is_anyones)
        for ours, theirs in [*zip(one, shared, strict=True), *zip(shared, one, strict=True)]:
            both = Means.joined([self._shifted(ours), self._shifted(theirs)])
            after = both.against(own, other + len(groups))
            is_wider = abs(after.value - after.other) > _WORSE * abs(before.value - before.other)
            leaves = is_outside(after.effect, band) & (is_wider | ~is_outside(before.effect, band))
            for at in np.flatnonzero(leaves)[:1]:
                against, group = (groups[side] for side in sorted([own[at], other[at]]))
                return f"the {self.metric.rate_name} of {group} against {against}"
        return None

    @property
    def is_constant(self) -> bool:
        means = self._plain
        rounding = 1e-7 * np.fmax.reduce(np.abs(means.value))
        spreads = np.append(means.se * np.sqrt(np.abs(means.df)), means.value - means.value[0])
        return self.metric.code == "mean" and bool(np.fmax.reduce(np.abs(spreads)) <= rounding)

    @property
    def _stats(self) -> GroupStats:
        return self.summaries.group_stats(self.attribute)

    @cached_property
    def _means(self) -> Means:
        means = self._stats.estimate(self.metric)
        assert isinstance(means, Means)
        return means

    @cached_property
    def _plain(self) -> Means:
        return self._stats.amounts_alone.means(self.metric)

    def _shifted(self, by: Floats) -> Means:
        means = self._means
        value = means.value + by * np.where(means.is_log, 0, 1)
        return replace(means, value=value, level=means.level + by)
