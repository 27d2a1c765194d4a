"""What one model's summaries show to be missing, and whether a pass would survive it.

Every row that was received is in the counts, or is excluded for a reason. A reason that is not
listed in `BY_DESIGN` is a hole, so a new way to lose rows is one without being named here.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial

import numpy as np
from scipy.special import ndtri

from evenhand.policy.attributes import EVERYONE, Attribute, having
from evenhand.policy.holes import UNACCOUNTED, Hole, Restored
from evenhand.policy.judged_groups import JudgedGroups
from evenhand.policy.missing_amounts import AmountGroups
from evenhand.policy.missing_decisions import RateGroups
from evenhand.policy.missing_labels import has_too_few_labels, unlabelled_sides
from evenhand.policy.results import SMALL_GROUPS
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import Summaries
from evenhand.statistics.contingency import is_uneven
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.metrics import METRICS, Metric, PositiveIs
from evenhand.statistics.pairs import Pairs, divide

_TOO_FEW_LEFT = "that group, which is too small to judge without them,"
_TOLD_AS = {
    **dict.fromkeys(["unknown_group", "doubtful_group"], "unlike_unknown"),
    "no_prediction": "no_decision",
    "no_label": "unlike_labels",
}
_ROWS_AN_ID = 20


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
            about = summaries, attribute, policy, today
            tested = [metric for metric in metrics if metric.code in policy.tested_metrics]
            holes += _Limits(*about).holes(tested)
            rates = RateGroups(*about)
            if summaries is not periods[0] and metrics:
                holes += _Limits(periods[0], *about[1:]).too_few_in(rates)
            for metric in tested:
                groups = AmountGroups(*about) if metric.is_of_amounts else rates
                holes += _weighed([*groups.restored(metric)], partial(groups.leaving, metric))
            if positive_is is None and METRICS["pp"] in metrics:
                holes += rates.without_a_side()
        for hole in sorted(holes, key=lambda hole: not hole.stops_pass):
            key = hole.kind, hole.attribute, hole.group
            if key not in found or hole.stops_pass > found[key].stops_pass:
                has_area = any(a.has_area and a.name == hole.attribute for a in attributes)
                more = {
                    "period": summaries.key.period,
                    "has_area": has_area and "unknown" in hole.kind,
                }
                found[key] = hole.model_copy(update=more)
    # What is over its outer limit, or has taken a whole group, is not told of a second time.
    stopping = [hole for hole in found.values() if hole.stops_pass]
    told = {(_TOLD_AS.get(h.kind, h.group and h.kind), h.attribute) for h in stopping}
    told |= {(kind, None) for kind, _ in told}
    return [h for h in found.values() if h.group or (h.kind, h.attribute) not in told]


def _in_everyone(
    summaries: Summaries, metrics: Sequence[Metric], policy: Policy, remedy: str
) -> Iterator[Hole]:
    everyone, excluded = summaries.group_stats(EVERYONE), summaries.excluded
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
        for side, (share, size) in unlabelled_sides(everyone.sums[0], metric).items():
            if size:
                is_over = round(float(share), 12) > policy.max_unknown
                yield Hole(
                    kind="few_labels", size=size, share=share, detail=side, stops_pass=is_over
                )
    if lost := excluded["n"][excluded["reason"] == UNACCOUNTED].sum():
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


class _Limits(JudgedGroups):
    """What stops a pass whatever the estimates are."""

    def holes(self, metrics: Sequence[Metric]) -> Iterator[Hole]:
        stats, policy, name = self.stats, self.policy, self.attribute.name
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
        for metric in (m for m in metrics if not has_too_few_labels(everyone, m, policy)):
            for side, (shares, sizes) in unlabelled_sides(stats.sums, metric).items():
                for at in self.large[shares[self.large].round(12) > policy.max_unknown]:
                    about = {"attribute": name, "group": stats.groups[at], "detail": side}
                    yield Hole(kind="no_label", size=sizes[at], share=shares[at], **about)

    def too_few_in(self, matured: JudgedGroups) -> Iterator[Hole]:
        """A group of the run's own days must not escape the tests that wait for labels."""
        for group in sorted({*self.names} - {*matured.names})[:1]:
            yield Hole(kind="not_matured", attribute=self.attribute.name, group=group)

    def _shared_ids(self) -> Iterator[Hole]:
        """An id that stands for a missing one makes one person of many."""
        stats, fewest = self.stats, self.policy.min_group_size
        rows, people = (np.append(n, self.judged(n)[-1]) for n in (stats.sizes, stats.people))
        usual = divide(rows[self.large].sum(), people[self.large].sum())
        is_shared = (rows >= fewest) & (rows >= _ROWS_AN_ID * usual * people)
        is_shared[self.large] = False
        for at in np.flatnonzero(is_shared)[:1]:
            group = [*stats.groups, SMALL_GROUPS][at]
            yield Hole(kind="shared_id", attribute=self.attribute.name, group=group, size=rows[at])

    def _groups_gone(self) -> Iterator[Hole]:
        """Those that lost too many decisions, or so many rows that they hold up no pass."""
        if not (by_reason := {reason: cells[0, :-1] for reason, cells in self.lost.items()}):
            return
        groups = self.all_groups
        policy, more = self.policy, (0, len(groups) - len(self.stats.groups))
        now, people = np.pad(self.stats.sizes, more), np.pad(self.stats.people, more)
        gone = np.sum(list(by_reason.values()), axis=(0, 2, 3))
        undecided = self.undecided[0, :-1].sum(axis=1)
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
                    about |= {"kind": self.kind(reason), "detail": _TOO_FEW_LEFT}
                    yield Hole(size=round(gone[at]), share=own, **about)
