"""What one model's summaries show to be missing, and whether a pass would survive it.

Every row that was received is in the counts, or is excluded for a reason. A reason that is not
listed in `BY_DESIGN` is a hole, so a new way to lose rows is one without being named here.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pandas as pd
from scipy.special import ndtri

from evenhand.policy.attributes import EVERYONE, UNKNOWN, Attribute, group_codes, having
from evenhand.policy.equivalence import band_of, is_outside
from evenhand.policy.holes import LEAST_UNKNOWN_GROUP, Hole, Restored
from evenhand.policy.missing_amounts import AmountGroups
from evenhand.policy.results import SMALL_GROUPS, TestKey
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import Summaries, group_stats
from evenhand.statistics.contingency import HOLE_ALPHA, is_uneven
from evenhand.statistics.estimates import RateContrast
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.metrics import ALL_METRICS, CELLS, METRICS, Metric, PositiveIs
from evenhand.statistics.pairs import Codes, Flags, Floats, Pairs, divide, minimum_ratio

EXCLUDED = "excluded_counts"
"""The summary of the rows that holes took: a count table with their `reason`."""
BY_DESIGN = frozenset(
    [
        *("outside_window", "filtered", "day_in_another_file", "preview"),
        "champion_trained_on",
    ]
)
UNACCOUNTED = "unaccounted"

_KINDS = ("empty_filter", "no_weight", "no_time")
_SIDES = {"predicted negative": (0, 2, 4), "predicted positive": (1, 3, 5)}
"""Each side of the decision: its places among `CELLS`, the unlabelled last."""
_TOO_FEW_LEFT = "that group, which is too small to judge without them,"
_TOLD_AS = {
    **dict.fromkeys(["unknown_group", "doubtful_group"], "unlike_unknown"),
    "no_prediction": "no_decision",
    "no_label": "unlike_labels",
}
_ROWS_AN_ID = 20
_WORSE = 0.95  # What is outside the band already must not have been helped by more than this.
_MOST_GROUPS, _MOST_MEANS = 2_000, 100


def holes_in(
    periods: Sequence[Summaries],
    attributes: Sequence[Attribute],
    policy: Policy,
    positive_is: PositiveIs,
    today: date,
    remedy: str,
) -> list[Hole]:
    """Each kind of missing data in one model's summaries, whether or not it stops a pass.

    Args:
        periods: Its summaries. The labels are those of the last.
        attributes: Those that are tested.
        policy: Its metrics, limits and acceptances.
        positive_is: Whether a positive decision is good or bad, if the audit says.
        today: The day by which an acceptance holds.
        remedy: What to check where the decisions are strange.
    """
    found: dict[tuple[str, str | None, str | None], Hole] = {}
    for summaries in periods:
        metrics = [
            metric
            for metric in map(policy.metric, policy.all_metrics)
            if summaries is periods[-1 if metric.needs_labels else 0]
        ]
        holes = [*_in_everyone(summaries, metrics, policy, remedy)]
        for attribute in attributes:
            groups = _Groups(summaries, attribute, policy, today)
            holes += groups.holes([m for m in metrics if m.code in policy.tested_metrics])
            holes += (
                groups.without_a_side() if positive_is is None and METRICS["pp"] in metrics else []
            )
        for hole in sorted(holes, key=lambda hole: not hole.stops_pass):
            key = hole.kind, hole.attribute, hole.group
            if key not in found or hole.stops_pass > found[key].stops_pass:
                found[key] = hole.model_copy(update={"period": summaries.key.period})
    # What is over its outer limit, or has taken a whole group, is not told of a second time.
    stopping = [hole for hole in found.values() if hole.stops_pass]
    told = {(_TOLD_AS.get(h.kind, h.group and h.kind), h.attribute) for h in stopping}
    told |= {(kind, None) for kind, _ in told}
    return [h for h in found.values() if h.group or (h.kind, h.attribute) not in told]


def lacks_labels(
    summaries: Summaries, attribute: Attribute, metric: Metric, policy: Policy
) -> Flags:
    """The groups in which a side of the decision that the metric needs has too few labels.

    A small group's own lack does not count, since that would only keep it from failing.
    """
    stats, everyone = summaries.group_stats(attribute), summaries.group_stats(EVERYONE)
    is_large = stats.people >= policy.min_group_size
    return _lacks(everyone.sums, metric, policy) | (is_large & _lacks(stats.sums, metric, policy))


def _lacks(sums: Floats, metric: Metric, policy: Policy) -> Flags:
    shares = [share for share, _ in _unlabelled(sums, metric).values()]
    return np.asarray(np.any(np.round(shares, 12) > policy.max_unknown, axis=0))


def _unlabelled(sums: Floats, metric: Metric) -> dict[str, tuple[Floats, Floats]]:
    """The share and the number of rows that have no label, on each side that a metric needs."""
    return {
        side if not metric.is_of_amounts else "given an amount": (
            divide(sums[..., cells[-1]], sums[..., cells].sum(axis=-1)),
            sums[..., cells[-1]],
        )
        for side, cells in _SIDES.items()
        if metric.needs_labels
        and {CELLS[cell] for cell in cells}
        & {*(metric.denominator if metric.is_of_decisions else CELLS)}
    }


def _in_everyone(
    summaries: Summaries, metrics: Sequence[Metric], policy: Policy, remedy: str
) -> Iterator[Hole]:
    everyone, excluded = summaries.group_stats(EVERYONE), summaries.tables.get(EXCLUDED)
    (selected,), (rows,) = everyone.counted(METRICS["pp"])
    rates = Pairs(*everyone.fraction(METRICS["tprp"]), *everyone.fraction(METRICS["fprp"]))
    # Treating everyone alike, or the wrong way round, can make any rates equal.
    if selected in (0, rows) and any(metric.is_of_decisions for metric in metrics):
        yield Hole(kind="all_selected" if selected else "none_selected", detail=remedy)
    elif rates.comparable[0] and parity_score(rates, 1)[0] < ndtri(policy.alpha / 2):
        yield Hole(kind="backwards", detail=remedy)
    needing = [metric for metric in metrics if metric.needs_labels]
    if needing and not everyone.sums[0, :4].any():
        yield Hole(kind="no_labels", size=rows, share=1, detail=", ".join(m.code for m in needing))
    for metric in needing if everyone.sums[0, :4].any() else ():
        for side, (share, size) in _unlabelled(everyone.sums[0], metric).items():
            if size:
                is_over = round(float(share), 12) > policy.max_unknown
                yield Hole(
                    kind="few_labels", size=size, share=share, detail=side, stops_pass=is_over
                )
    if excluded is not None and (lost := excluded["n"][excluded["reason"] == UNACCOUNTED].sum()):
        yield Hole(kind=UNACCOUNTED, size=round(lost), share=lost / (lost + rows))


def _weighed(
    restored: Sequence[Restored], leaving: Callable[[Sequence[Restored]], str | None]
) -> Iterator[Hole]:
    """`leaving` names a test that some holes could put outside the band."""
    alone = [leaving([each]) for each in restored]
    # Holes that are each harmless may together hide a disparity.
    together = None if any(alone) or len(restored) < 2 else leaving(restored)
    for each, test in zip(restored, alone, strict=True):
        if hidden := test or (together if each.added.any() else None):
            yield each.hole.model_copy(update={"stops_pass": True, "detail": hidden})
        else:
            yield each.hole


@dataclass(frozen=True)
class _Groups:
    """One attribute's groups. Those that are judged are the privileged one, each that is large
    enough to hold up a pass, and last the others together."""

    summaries: Summaries
    attribute: Attribute
    policy: Policy
    today: date

    @cached_property
    def _stats(self) -> GroupStats:
        return self.summaries.group_stats(self.attribute)

    @cached_property
    def _large(self) -> Codes:
        people = self._stats.people
        people = np.where(
            having(self._stats.groups, self.attribute.mixed) | self._stats.is_weak, 0, people
        )
        order = np.argsort(-people[1:], kind="stable")[:_MOST_GROUPS] + 1
        return np.append(0, order[people[order] >= self.policy.min_group_size])

    def _judged(self, by_group: Floats) -> Floats:
        others = np.delete(by_group, self._large, axis=0).sum(axis=0, keepdims=True)
        others = 0 * others if self.attribute.estimated else others
        return np.concatenate([by_group[self._large], others])

    @cached_property
    def _names(self) -> list[str]:
        return [*(self._stats.groups[at] for at in self._large), SMALL_GROUPS]

    def holes(self, metrics: Sequence[Metric]) -> Iterator[Hole]:
        yield from self._over_limits(metrics)
        for metric in metrics:
            if metric.is_of_amounts:
                yield from _weighed([*self._shifts(metric)], self._amounts(metric).leaving)
                continue
            restored = [*self._unknown(metric), *self._excluded(metric), *self._labels(metric)]
            yield from _weighed(restored, partial(self._leaving, metric))

    def _amounts(self, metric: Metric) -> AmountGroups:
        is_tested = self._is_tested[:-1, :-1][:_MOST_MEANS, :_MOST_MEANS]
        own, other = (self._large[side] for side in np.nonzero(is_tested))
        return AmountGroups(self.summaries, self.attribute, metric, self.policy, (own, other))

    def _shifts(self, metric: Metric) -> Iterator[Restored]:
        """How far each hole may move the groups' amounts."""
        if self.attribute.estimated:
            # Any one group may bear twice what the likeliest groups show, since those are mixed.
            likeliest = replace(self, attribute=replace(self.attribute, estimated=None))
            for hole, added, _ in likeliest._shifts(metric):
                most = np.full(len(self._stats.groups), abs(added[:, likeliest._large]).max())
                yield Restored(hole, np.outer([-2, 2], most), is_anyones=True)
            return
        groups = self._amounts(metric)
        if groups.is_constant:
            yield Restored(Hole(kind="constant"), np.zeros((2, len(self._stats.groups))))
        yield from groups.unlabelled()
        if not is_accepted(self.attribute, metric.code, self.policy, self.today):
            yield from groups.unknown()
        for reason, cells in self._excluded_cells[1].items():
            excluded = self.summaries.tables[EXCLUDED]
            rows = excluded[excluded["reason"] == reason]
            codes, names = group_codes(rows, self.attribute)
            totals = pd.Series(np.bincount(codes, rows["amount"], len(names) + 1)[:-1], names)
            _, had, lacking = cells[: len(self._stats.groups)].sum(axis=1).T
            totals = totals.reindex(self._stats.groups, fill_value=0).to_numpy()
            yield groups.lost(self._hole(reason), had, lacking, totals)

    def without_a_side(self) -> list[Hole]:
        """A disparity in negative decisions that the positive ones hide: either may be the good."""
        stats, large, policy = self._stats, self._large, self.policy
        if unknown := [
            each.hole for each in self._unknown(ALL_METRICS["rrp"]) if each.hole.stops_pass
        ]:
            return unknown
        positive, negative = (stats.estimate(ALL_METRICS[code]) for code in ("pp", "rrp"))
        own, other = (large[side] for side in np.nonzero(self._is_tested[:-1, :-1]))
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

    def _over_limits(self, metrics: Sequence[Metric]) -> Iterator[Hole]:
        stats, policy, name = self._stats, self.policy, self.attribute.name
        doubtful = stats.sizes[having(stats.groups, self.attribute.doubtful)].sum()
        if size := stats.unknown.sum() + doubtful:
            yield Hole(
                kind="doubtful_group" if doubtful else "unknown_group",
                attribute=name,
                size=size,
                share=(share := size / self.summaries.rows),
                detail=" or ".join(self.attribute.doubtful),
                stops_pass=round(share, 12) > policy.max_unknown,
            )
        yield from self._groups_gone()
        if self.attribute.is_intersection:
            return
        yield from self._shared_ids()
        everyone = self.summaries.group_stats(EVERYONE).sums[0]
        for metric in (m for m in metrics if not _lacks(everyone, m, policy)):
            for side, (shares, sizes) in _unlabelled(stats.sums, metric).items():
                for at in self._large[shares[self._large].round(12) > policy.max_unknown]:
                    about = {"attribute": name, "group": stats.groups[at], "detail": side}
                    yield Hole(kind="no_label", size=sizes[at], share=shares[at], **about)

    def _shared_ids(self) -> Iterator[Hole]:
        """An id that stands for a missing one makes one person of many."""
        stats, fewest = self._stats, self.policy.min_group_size
        rows, people = (np.append(n, self._judged(n)[-1]) for n in (stats.sizes, stats.people))
        usual = divide(rows[self._large].sum(), people[self._large].sum())
        is_shared = (rows >= fewest) & (rows >= _ROWS_AN_ID * usual * people)
        is_shared[self._large] = False
        for at in np.flatnonzero(is_shared)[:1]:
            group = [*stats.groups, SMALL_GROUPS][at]
            yield Hole(kind="shared_id", attribute=self.attribute.name, group=group, size=rows[at])

    def _groups_gone(self) -> Iterator[Hole]:
        """Those that lost too many decisions, or so many rows that they hold up no pass."""
        groups, by_reason = self._excluded_cells
        if not by_reason:
            return
        by_reason = {reason: cells[:-1] for reason, cells in by_reason.items()}
        policy, more = self.policy, (0, len(groups) - len(self._stats.groups))
        now, people = np.pad(self._stats.sizes, more), np.pad(self._stats.people, more)
        gone = np.sum(list(by_reason.values()), axis=(0, 2, 3))
        undecided = self._undecided[:-1].sum(axis=1)
        shares = np.round(divide(undecided, now + undecided), 12)
        for at in np.flatnonzero(people + gone >= policy.min_group_size):
            about = {"attribute": self.attribute.name, "group": groups[at]}
            if shares[at] > policy.max_unknown:
                if not self.attribute.is_intersection:
                    size = round(undecided[at])
                    yield Hole(kind="no_prediction", size=size, share=shares[at], **about)
            elif people[at] < policy.min_group_size:
                lost, of = (np.array([n[at], n.sum() - n[at]]) for n in (gone, now + gone))
                own, others = divide(lost, of)
                if own > max(policy.max_unknown, others) and is_uneven(lost, of):
                    reason = max(by_reason, key=lambda reason: by_reason[reason][at].sum())
                    about |= {"kind": self._kind(reason), "detail": _TOO_FEW_LEFT}
                    yield Hole(size=round(gone[at]), share=own, **about)

    def _kind(self, reason: str) -> str:
        is_undecided = self._excluded_cells[1][reason][..., 2].any()
        return reason if reason in _KINDS else "no_decision" if is_undecided else "left_out"

    @cached_property
    def _excluded_cells(self) -> tuple[list[str], dict[str, Floats]]:
        """The groups, with any that are wholly gone last; and by reason, the excluded rows by
        group, label and decision. The last of each is that of the rows that have none."""
        groups, excluded = self._stats.groups, self.summaries.tables.get(EXCLUDED)
        if excluded is None or not len(excluded):
            return groups, {}
        codes, own = group_codes(excluded, self.attribute)
        groups = list(dict.fromkeys([*groups, *own]))
        group = np.append(pd.Index(groups).get_indexer(own), len(groups))[codes]
        sides = [
            excluded[name].to_numpy(dtype=np.intp, na_value=2) for name in ("actual", "predicted")
        ]
        by_reason: dict[str, Floats] = {}
        for reason in sorted(set(excluded["reason"]) - {UNACCOUNTED}):
            cells = by_reason[reason] = np.zeros((len(groups) + 1, 3, 3))
            np.add.at(cells, (group, *sides), excluded["n"] * (excluded["reason"] == reason))
        return groups, by_reason

    def _excluded(self, metric: Metric) -> Iterator[Restored]:
        """Rows are put back with their decisions. Those that have none may hide something only if
        the groups differ in how many they lose."""
        for reason, every in self._excluded_cells[1].items():
            cells = self._judged(every[:-1])
            undecided = cells[..., 2].sum(axis=1)
            sides = np.stack([cells[..., :2]] * 2)
            if self.attribute.estimated:
                yield self._anyones(reason, metric)
                continue
            if is_uneven(undecided, undecided + self._judged(self._stats.sizes)):
                sides[0, ..., 0] += cells[..., 2]
                sides[1, ..., 1] += cells[..., 2]
            added = self._fractions(sides.reshape(2, -1, len(CELLS)), metric)
            yield Restored(self._hole(reason), added)

    def _anyones(self, reason: str, metric: Metric) -> Restored:
        """Where groups are estimated, only the likeliest of each lost row is known. If those differ
        in what they lose, the rows may all be any one group's."""
        cells, kept = self._excluded_cells[1][reason][:-1], np.zeros(len(self._excluded_cells[0]))
        likeliest = group_stats(self.summaries.counts, self.attribute)
        kept[pd.Index(self._excluded_cells[0]).get_indexer(likeliest.groups)] = likeliest.sizes
        sides = np.zeros((2, len(self._names), 3, 2))
        if is_uneven(lost := cells.sum(axis=(1, 2)), lost + kept):
            sides[:, :-1] = cells.sum(axis=0)[:, :2]
            sides[[0, 1], :-1, :, [0, 1]] += cells.sum(axis=0)[:, 2]
        added = self._fractions(sides.reshape(2, -1, len(CELLS)), metric)
        return Restored(self._hole(reason), added, is_anyones=True)

    def _hole(self, reason: str) -> Hole:
        size = self._excluded_cells[1][reason].sum()
        share = size / (size + self.summaries.rows)
        return Hole(kind=self._kind(reason), size=round(size), share=share, stops_pass=False)

    def _labels(self, metric: Metric) -> Iterator[Restored]:
        sums = self._judged(self._stats.sums)
        added = np.zeros((2, *sums.shape))
        for side in _unlabelled(sums, metric):
            negative, positive, none = cells = _SIDES[side]
            if is_uneven(sums[:, none], sums[:, cells].sum(axis=1)):
                added[0, :, negative] = added[1, :, positive] = sums[:, none]
        if size := added[0].sum():
            share = size / self.summaries.rows
            hole = Hole(kind="unlike_labels", size=size, share=share, stops_pass=False)
            yield Restored(hole, self._fractions(added, metric))

    def _unknown(self, metric: Metric) -> Iterator[Restored]:
        """Their excess on one side is the rows there that leave the rest at the others' rate."""
        stats, policy, sides = self._stats, self.policy, self._unknown_sides
        x, n = self._fractions(sides[:, None], metric)[..., 0].T
        (known_x, known_n), known = stats.counted(metric), stats.fraction(metric)
        if not (n[0] and known_n.any()) or is_accepted(
            self.attribute, metric.code, policy, self.today
        ):
            return
        # Where rows repeat or are weighted, the unknown are taken to be worth as much as the rest.
        worth, rate = known[1].sum() / known_n.sum(), known_x.sum() / known_n.sum()
        partners = self._large if policy.compare == "all" else [0]
        others = (np.append(each.sum(), each[partners]) for each in known)
        tests = RateContrast.of(x[:, None] * worth, n[:, None] * worth, *others)
        p_values = np.ones(tests.x.shape)
        p_values[tests.comparable] = tests[tests.comparable].p_value()
        size = sides[0].sum()
        share = size / (size + stats.sizes.sum())
        hole = Hole(
            kind="unlike_unknown",
            attribute=self.attribute.name,
            size=round(size),
            share=share,
            rate=sides[0, 1::2].sum() / size,
            detail=f"the {metric.rate_name}",
            stops_pass=_would_fail(tests.parity[:, 1:], p_values[:, 1:], share, policy),
        )
        added = np.zeros((2, 2, len(self._names)))
        if p_values[0, 0] < HOLE_ALPHA:
            is_group = self._judged(stats.people) >= policy.min_group_size
            added[0, 1, is_group] = np.fmax(n[0] - divide(x[0], rate), 0)
            added[1, :, is_group] = np.fmax(n[0] - divide(n[0] - x[0], 1 - rate), 0)
        if hole.stops_pass or added.any():
            yield Restored(hole, added, is_anyones=True)

    @cached_property
    def _unknown_sides(self) -> Floats:
        """The cells of the rows that have no group, lost ones too. If they lack a decision more
        often than the others, then again with those rows on either side."""
        stats, lost = self._stats, self._excluded_cells[1]
        decided = sum((cells[-1, :, :2] for cells in lost.values()), stats.unknown.reshape(3, 2))
        own, others = self._undecided[-1], self._undecided[:-1].sum()
        undecided = np.array([own.sum(), others])
        of = undecided + np.array([decided.sum(), stats.sizes.sum()])
        is_group = decided.sum() >= LEAST_UNKNOWN_GROUP * of.sum()
        sides = [[0, 0], [1, 0], [0, 1]] if is_group and is_uneven(undecided, of) else [[0, 0]]
        return np.array([(decided + np.outer(own, side)).ravel() for side in sides])

    @cached_property
    def _undecided(self) -> Floats:
        """By group and label, the rows that should have a decision and have none."""
        groups, lost = self._excluded_cells
        own = (cells[..., 2] for reason, cells in lost.items() if reason != "empty_filter")
        return sum(own, np.zeros((len(groups) + 1, 3)))

    def _fractions(self, cells: Floats, metric: Metric) -> Floats:
        among = np.array(
            [self._stats.among(part) for part in (metric.numerator, metric.denominator)]
        )
        return np.asarray(np.moveaxis(cells @ among.T, -1, 1))

    @cached_property
    def _is_tested(self) -> Flags:
        """Which of the groups is tested against which."""
        is_tested = ~np.eye(len(self._names), dtype=bool)
        if self.policy.compare != "all":
            is_tested[:, 1:] = False
        is_tested[1:, self.attribute.doubts(self._names)] = False
        is_tested[:, -1] = False
        return is_tested

    def _leaving(self, metric: Metric, restored: Sequence[Restored]) -> str | None:
        """A test whose estimate would leave the band, in words."""
        totals, band = (
            self._judged(self._stats.design.totals),
            band_of(self.policy, self.policy.compare == "all"),
        )
        weight = divide(totals.sum(axis=-1), self._judged(self._stats.sizes))  # Of a usual row.
        now = self._fractions(totals[None], metric) / np.nan_to_num(weight, nan=1)
        shared = sum((each.added for each in restored if not each.is_anyones), now.repeat(2, 0))
        one = shared + sum(each.added for each in restored if each.is_anyones)
        before = Pairs.of(*now[0, :, :, None], *now[0]).parity
        for own, other in chain(zip(one, shared, strict=True), zip(shared, one, strict=True)):
            after = Pairs.of(*own[:, :, None], *other)
            leaves = is_outside(after.parity, band) & self._is_tested
            leaves &= ~is_outside(before, band) | (
                minimum_ratio(after.parity) < _WORSE * minimum_ratio(before)
            )
            # The small groups need not pass, so their estimate may lie anywhere by chance.
            at = np.flatnonzero(leaves[-1])
            leaves[-1, at] = np.abs(parity_score(after[-1][at], 1)) > -ndtri(HOLE_ALPHA / 2)
            if len(found := np.argwhere(leaves)):
                against, group = (self._names[at] for at in sorted(found[0]))
                return f"the {metric.rate_name} of {group} against {against}"
        return None


def unknown_as_a_group(
    tests: pd.DataFrame, attribute: Attribute, stats: GroupStats, policy: Policy, today: date
) -> Iterator[Hole]:
    """A hole if the attribute's people of unknown group would fail one of some further tests, in
    which they stand as the group (unknown)."""
    share = stats.unknown_share
    for test in tests[tests["group"] == UNKNOWN].itertuples() if len(tests) else ():
        is_open = not is_accepted(attribute, test.metric, policy, today)
        if is_open and _would_fail(
            np.array([test.parity]), np.array([test.p_value]), share, policy
        ):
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


def _would_fail(parity: Floats, p_values: Floats, share: float, policy: Policy) -> bool:
    fails = is_outside(parity, band_of(policy, True)) & (p_values * p_values.size < HOLE_ALPHA)
    return bool(share >= LEAST_UNKNOWN_GROUP and fails.any())


def is_accepted(attribute: Attribute, metric: str, policy: Policy, today: date) -> bool:
    names, entries = [attribute.name, *attribute.columns], policy.accept
    return any(e.names(n, UNKNOWN, metric) and today <= e.until for e in entries for n in names)
