"""Whether a pass on rates would survive the rows that lack a group, a decision or a label."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from scipy.special import ndtri

from evenhand.policy.attributes import UNKNOWN, Attribute
from evenhand.policy.equivalence import band_of, is_outside
from evenhand.policy.holes import LEAST_UNKNOWN_GROUP, Hole, Restored
from evenhand.policy.judged_groups import JudgedGroups, is_accepted
from evenhand.policy.missing_labels import SIDES, unlabelled_sides
from evenhand.policy.results import TestKey
from evenhand.policy.settings import Policy
from evenhand.statistics.contingency import HOLE_ALPHA
from evenhand.statistics.estimates import RateContrast
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.metrics import ALL_METRICS, CELLS, Metric
from evenhand.statistics.pairs import Flags, Floats, Pairs, divide, minimum_ratio

_WORSE = 0.95  # What is outside the band already must not have been helped by more than this.


class RateGroups(JudgedGroups):
    """Rows count by their weights, of which a usual row's is 1."""

    def restored(self, metric: Metric) -> list[Restored]:
        return [*self._unknown(metric), *self._excluded(metric), *self._labels(metric)]

    @cached_property
    def _totals(self) -> Floats:
        unit = self.summaries.usual_weight if self.stats.moments else 1
        return self.judged(self.stats.design.totals) / unit

    def leaving(self, metric: Metric, restored: Sequence[Restored]) -> str | None:
        """A test whose estimate would leave the band, in words."""
        band = band_of(self.policy, self.policy.compare == "all")
        now = self._fractions(self._totals[None], metric)
        rows = np.nan_to_num(divide(self.judged(self.stats.sizes), self._totals.sum(axis=1)), nan=1)
        shared = sum((each.added for each in restored if not each.is_anyones), now.repeat(2, 0))
        one = shared + sum(each.added for each in restored if each.is_anyones)
        before = Pairs.of(*now[0, :, :, None], *now[0]).parity
        for own, other in chain(zip(one, shared, strict=True), zip(shared, one, strict=True)):
            after = Pairs.of(*(own * rows)[:, :, None], *(other * rows))
            leaves = leaves_band(before, after.parity, band) & self.is_tested
            # The small groups need not pass, so their estimate may lie anywhere by chance.
            at = np.flatnonzero(leaves[-1])
            leaves[-1, at] = np.abs(parity_score(after[-1][at], 1)) > -ndtri(HOLE_ALPHA / 2)
            if len(found := np.argwhere(leaves)):
                against, group = (self.names[at] for at in sorted(found[0]))
                return f"the {metric.rate_name} of {group} against {against}"
        return None

    def without_a_side(self) -> list[Hole]:
        """A disparity in negative decisions that the positive ones hide: either may be the good."""
        stats, large, policy = self.stats, self.large, self.policy
        if unknown := [
            each.hole for each in self._unknown(ALL_METRICS["rrp"]) if each.hole.stops_pass
        ]:
            return unknown
        positive, negative = (stats.estimate(ALL_METRICS[code]) for code in ("pp", "rrp"))
        own, other = (large[side] for side in np.nonzero(self.is_tested[:-1, :-1]))
        band, contrast = band_of(policy, policy.compare == "all"), negative.against(own, other)
        is_hidden = is_outside(contrast.parity, band) & contrast.comparable
        is_hidden &= ~is_outside(positive.against(own, other).parity, band)
        if "rrp" in policy.all_metrics or not is_hidden.any():
            return []
        p_values = contrast[is_hidden].p_value()
        if p_values.min() * len(own) / (1 + (policy.compare == "all")) >= policy.alpha:
            return []
        worst = np.flatnonzero(is_hidden)[p_values.argmin()]
        detail = f"{stats.groups[own[worst]]} against {stats.groups[other[worst]]}"
        return [Hole(kind="no_side", attribute=self.attribute.name, detail=detail)]

    def _excluded(self, metric: Metric) -> Iterator[Restored]:
        """Rows are put back with their decisions. Those that have none may hide something only if
        the groups differ in how many they lose."""
        for reason, every in self.lost.items():
            if self.attribute.estimated:
                yield self._anyones(reason, metric)
                continue
            cells = self.judged(every[1, :-1])
            sides = np.stack([cells[..., :2]] * 2)
            if self.are_uneven(every[..., 2].sum(axis=2)):
                sides[0, ..., 0] += cells[..., 2]
                sides[1, ..., 1] += cells[..., 2]
            added = self._fractions(sides.reshape(2, -1, len(CELLS)), metric)
            yield Restored(self.hole(reason), added)

    def _anyones(self, reason: str, metric: Metric) -> Restored:
        """Where groups are estimated, only the likeliest of each lost row is known. If those differ
        in what they lose, the rows may all be any one group's."""
        lost, sides = self.lost[reason][:, :-1], np.zeros((2, len(self.names), 3, 2))
        if self.differ(lost.sum(axis=(2, 3)), self.kept[:, :-1].sum(axis=(2, 3))):
            cells = lost[1].sum(axis=0)
            sides[:, :-1] = cells[:, :2]
            sides[[0, 1], :-1, :, [0, 1]] += cells[:, 2]
        added = self._fractions(sides.reshape(2, -1, len(CELLS)), metric)
        return Restored(self.hole(reason), added, is_anyones=True)

    def _labels(self, metric: Metric) -> Iterator[Restored]:
        sums = np.array([self.judged(self.stats.sums), self._totals])
        added, size = np.zeros(sums.shape), 0
        for side in unlabelled_sides(sums[0], metric):
            negative, positive, none = SIDES[side]
            if self.differ(sums[..., none], sums[..., negative] + sums[..., positive]):
                added[0, :, negative] = added[1, :, positive] = sums[1, :, none]
                size += sums[0, :, none].sum()
        if size:
            share = size / self.summaries.rows
            hole = Hole(kind="unlike_labels", size=size, share=share, stops_pass=False)
            yield Restored(hole, self._fractions(added, metric))

    def _unknown(self, metric: Metric) -> Iterator[Restored]:
        """Their excess on one side is the rows there that leave the rest at the others' rate."""
        stats, policy, (rows, sides) = self.stats, self.policy, self._unknown_sides
        x, n = self._fractions(sides[:, None], metric)[..., 0].T
        known_x, known_n = self._fractions(self._totals[None], metric)[0]
        known = stats.fraction(metric)
        if not (n[0] and known_n.any()) or is_accepted(
            self.attribute, metric.code, policy, self.today
        ):
            return
        # Where rows repeat or are weighted, the unknown are taken to be worth as much as the rest.
        worth, rate = known[1].sum() / known_n.sum(), known_x.sum() / known_n.sum()
        partners = self.large if policy.compare == "all" else [0]
        others = (np.append(each.sum(), each[partners]) for each in known)
        tests = RateContrast.of(x[:, None] * worth, n[:, None] * worth, *others)
        p_values = np.ones(tests.x.shape)
        p_values[tests.comparable] = tests[tests.comparable].p_value()
        size, weight = rows.sum(), sides[0].sum()
        share = size / (size + self.kept[0, :-1].sum())
        most = max(share, weight / (weight + self._totals.sum()))
        hole = Hole(
            kind="unlike_unknown",
            attribute=self.attribute.name,
            size=round(size),
            share=share,
            rate=sides[0, 1::2].sum() / weight,
            detail=f"the {metric.rate_name}",
            stops_pass=would_fail(tests.parity[:, 1:], p_values[:, 1:], most, policy),
        )
        added = np.zeros((2, 2, len(self.names)))
        if p_values[0, 0] < HOLE_ALPHA:
            is_group = self.judged(stats.people) >= policy.min_group_size
            added[0, 1, is_group] = np.fmax(n[0] - divide(x[0], rate), 0)
            added[1, :, is_group] = np.fmax(n[0] - divide(n[0] - x[0], 1 - rate), 0)
        if hole.stops_pass or added.any():
            yield Restored(hole, added, is_anyones=True)

    @cached_property
    def _unknown_sides(self) -> tuple[Floats, Floats]:
        """The cells of the rows that have no group, lost ones too, and their weights. If they lack
        a decision more often than the others, then those again with such rows on either side."""
        decided = sum(self.lost.values(), self.kept)[:, -1, :, :2]
        own, others = self.undecided[:, -1], self.undecided[:, :-1]
        lost = np.column_stack([own.sum(axis=1), others.sum(axis=(1, 2))])
        kept = np.column_stack([decided.sum(axis=(1, 2)), self.kept[:, :-1].sum(axis=(1, 2, 3))])
        is_group = (kept[:, 0] >= LEAST_UNKNOWN_GROUP * (lost + kept).sum(axis=1)).any()
        sides = [[0, 0], [1, 0], [0, 1]] if is_group and self.differ(lost, kept) else [[0, 0]]
        return decided[0], np.array([(decided[1] + np.outer(own[1], s)).ravel() for s in sides])

    def _fractions(self, cells: Floats, metric: Metric) -> Floats:
        among = np.array(
            [self.stats.among(part) for part in (metric.numerator, metric.denominator)]
        )
        return np.asarray(np.moveaxis(cells @ among.T, -1, 1))


def leaves_band(before: Floats, after: Floats, band: tuple[Floats, Floats]) -> Flags:
    is_worse = ~is_outside(before, band) | (minimum_ratio(after) < _WORSE * minimum_ratio(before))
    return np.asarray(is_outside(after, band) & is_worse)


def unknown_as_a_group(
    tests: pd.DataFrame, attribute: Attribute, stats: GroupStats, policy: Policy, today: date
) -> Iterator[Hole]:
    """A hole if the attribute's people of unknown group would fail one of some further tests, in
    which they stand as the group (unknown)."""
    share = stats.unknown_share
    for test in tests[tests["group"] == UNKNOWN].itertuples() if len(tests) else ():
        is_open = not is_accepted(attribute, test.metric, policy, today)
        if is_open and would_fail(np.array([test.parity]), np.array([test.p_value]), share, policy):
            key = TestKey(
                attribute="", group=None, metric=test.metric, scope=test.scope, column=test.column
            )
            yield Hole(
                kind="unlike_unknown",
                attribute=attribute.name,
                size=stats.unknown.sum(),
                share=share,
                detail=f"the {ALL_METRICS[test.metric].rate_name}{key.among}",
            )
            return


def would_fail(parity: Floats, p_values: Floats, share: float, policy: Policy) -> bool:
    fails = is_outside(parity, band_of(policy, True)) & (p_values * p_values.size < HOLE_ALPHA)
    return bool(share >= LEAST_UNKNOWN_GROUP and fails.any())
