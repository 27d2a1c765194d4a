"""A policy's tests as one family: against the privileged group, and between all large groups."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy import reasons
from evenhand.policy.comparisons import Comparisons
from evenhand.policy.equivalence import (
    Equivalence,
    band_of,
    depth_in_band,
    equivalence_test,
    explain,
    is_outside,
)
from evenhand.policy.results import TEST_COLUMNS, WORST_FIRST
from evenhand.policy.settings import Policy
from evenhand.policy.tables import Columns
from evenhand.statistics.estimates import Estimate
from evenhand.statistics.metrics import ALL_METRICS, PositiveIs
from evenhand.statistics.pairs import Flags, scatter

Places = NDArray[np.intp]

_ALL_PAIRS_UP_TO = 2_000
_PAIRS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Family:
    """Each test sets the row `own` against the row `other`. Those of privileged rows come first."""

    rows: Columns
    """As they were compared, with the verdicts of the tests against the privileged group."""
    estimate: Estimate
    own: Places
    other: Places
    found: Equivalence
    policy: Policy
    positive_is: PositiveIs

    def tests(self) -> pd.DataFrame:
        """Every test against the privileged group, and each group's worst other if that is worse.

        A pair that an acceptance may cover never stands in for one that it does not.
        """
        direct = np.flatnonzero(self.rows["verdict"].astype(bool))
        table = pd.DataFrame(self._sides(direct, self.rows["reference"][direct]))
        if not len(worst := self._telling_pairs()):
            return table
        return pd.concat([table, self.table(worst)], ignore_index=True)

    def other_tests(self) -> pd.DataFrame:
        """The pairs that `tests` leaves out. They cannot change a verdict, but can a check."""
        return self.table(np.setdiff1d(self._between(), self._telling_pairs()))

    def worst_pairs(self) -> pd.DataFrame:
        """Each group's worst test, whichever side of it the group is on."""
        tests = np.tile(np.arange(len(self.own)), 2)
        own, other = np.append(self.own, self.other), np.append(self.other, self.own)
        is_turned = np.arange(len(own)) >= len(self.own)
        is_large = self.rows["group_size"] >= self.policy.min_group_size
        listed = np.flatnonzero(~is_turned | is_large[other])
        worst = listed[self._worst(tests[listed], own[listed])]
        return self.table(tests[worst], is_turned[worst])

    def unable_to_pass(self, is_lacking: Flags, why: str) -> Self:
        """The same, with each passing test of these rows undefined instead."""
        is_void = (self.found.verdict == "pass") & (is_lacking[self.own] | is_lacking[self.other])
        direct = self.own[is_void & (self.other == self.rows["reference"][self.own])]
        rows = self.rows | {name: self.rows[name].copy() for name in ("verdict", "reason")}
        rows["verdict"][direct], rows["reason"][direct] = "undefined", why
        verdict = np.where(is_void, "undefined", self.found.verdict)
        return replace(self, rows=rows, found=replace(self.found, verdict=verdict))

    def table(self, tests: Places, is_turned: Flags | bool = False) -> pd.DataFrame:
        """Some of its tests, by their places. A turned one has its other group on top."""
        sides = self.own[tests], self.other[tests]
        own, other = np.where(is_turned, sides[::-1], sides)
        judged = {name: values[tests] for name, values in vars(self.found).items()}
        bands = map(self.policy.band_for, self.rows["metric"][own])
        cases = zip(
            judged["verdict"], judged["evidence"], judged["rows_needed"], bands, strict=True
        )
        contrast = self.estimate.against(own, other)
        lb, ub = contrast.interval(self.policy.conf_level)
        figures = {"parity": contrast.parity, "parity_lb": lb, "parity_ub": ub}
        why = np.array([explain(*case) for case in cases], object)
        return pd.DataFrame(self._sides(own, other) | judged | figures | {"reason": why})

    def _between(self) -> Places:
        return np.flatnonzero(self.other != self.rows["reference"][self.own])

    def _telling_pairs(self) -> Places:
        rows, own, between = self.rows, self.own, self._between()
        is_worse = _ranks(self.found.verdict[between]) < _ranks(rows["verdict"][own[between]])
        between = between[is_worse]
        kinds = 2 * own[between] + _may_be_accepted(rows, self.other[between], self.policy)
        return between[self._worst(between, kinds)]

    def _worst(self, tests: Places, within: Places) -> Places:
        order = np.lexsort((self.found.depth[tests], _ranks(self.found.verdict[tests]), within))
        return order[np.unique(within[order], return_index=True)[1]]

    def _sides(self, own: Places, other: Places) -> Columns:
        """The people affected are those of the side that is worse off, where that is known."""
        rows, gaps = self.rows, self.estimate.gaps(own, other, self.policy.conf_level)
        difference = gaps["difference"]
        is_favoured = _benefits(rows, own, self.positive_is) * difference > 0
        worse_off = np.where(is_favoured, other, own)
        return {name: values[own] for name, values in rows.items() if name in TEST_COLUMNS} | {
            "against": rows["group"][other],
            **gaps,
            "against_size": rows["group_size"][other],
            "people_affected": abs(difference) * rows["people"][worse_off],
            "population_affected": abs(difference) * rows["population"][worse_off],
        }


def judge_family(
    compared: Comparisons,
    policy: Policy,
    size: float,
    positive_is: PositiveIs,
    confirming: Estimate | None = None,
) -> Family:
    """Judge the policy's metrics among rows that were compared. `size` is the audit's rows.

    With a `confirming` estimate of the same rows, a test fails only if it does so on both.
    """
    rows, estimate = compared.rows, compared.estimate
    reference, places = rows["reference"], np.arange(len(estimate.value))
    in_policy = np.isin(rows["metric"], policy.all_metrics) & (reference != places)
    in_policy &= ~rows["is_mixed"]
    tested = in_policy & rows["is_tested"]
    is_paired = (rows["group_size"] >= policy.min_group_size) & (policy.compare == "all")
    is_paired &= ~rows["is_weak"]
    has_value = estimate.against(places, places).comparable
    candidates = np.flatnonzero(in_policy & is_paired & has_value & ~rows["is_doubtful"])
    first, second, pairs_in_all = _other_pairs(compared, candidates, policy)
    # The side that is worse off comes first; where that is not known, the lower rate.
    sides = np.where(_benefits(rows, first, positive_is) < 0, -1, 1)
    turned = sides * estimate.gaps(first, second, policy.conf_level)["difference"] > 0
    first, second = np.where(turned, second, first), np.where(turned, first, second)
    own, other = np.append(places[tested], first), np.append(reference[tested], second)
    test = partial(
        equivalence_test,
        policy=policy,
        rows=size,
        both_orders=is_paired[own] & is_paired[other],
        tests=int(tested.sum()) + pairs_in_all,
        metrics=rows["metric"][own],
    )
    contrast = estimate.against(own, other)
    found = test(
        contrast, np.append(rows["p_value"][tested], estimate.against(first, second).p_value())
    )
    if confirming:
        again = confirming.against(own, other)
        agrees = (test(again, again.p_value()).verdict == "fail") & (again.z * contrast.z > 0)
        is_disputed = (found.verdict == "fail") & ~agrees
        found.verdict[is_disputed], found.evidence[is_disputed] = "inconclusive", "disputed"
    verdicts = _verdicts(rows, found, in_policy, tested, policy)
    return Family(rows | verdicts, estimate, own, other, found, policy, positive_is)


def _verdicts(
    rows: Columns, found: Equivalence, in_policy: Flags, tested: Flags, policy: Policy
) -> Columns:
    direct = slice(tested.sum())
    verdict, evidence = np.where(in_policy, "undefined", np.array(None)), np.full(len(tested), None)
    verdict[tested], evidence[tested] = found.verdict[direct], found.evidence[direct]
    rows_needed, reason = scatter(found.rows_needed[direct], tested), rows["reason"].copy()
    for row in np.flatnonzero(tested & (verdict != "undefined")):
        why = explain(
            verdict[row], evidence[row], rows_needed[row], policy.band_for(rows["metric"][row])
        )
        reason[row] = reasons.join(why, reason[row])
    return {
        "verdict": verdict,
        "evidence": evidence,
        **{
            name: scatter(getattr(found, name)[direct], tested)
            for name in ("p_adjusted", "strict_lb", "strict_ub")
        },
        "rows_needed": rows_needed,
        "reason": reason,
    }


def _other_pairs(
    compared: Comparisons, candidates: Places, policy: Policy
) -> tuple[Places, Places, int]:
    """The pairs that can matter among rows that share a privileged row, and the number of all.

    Of many, each group keeps the partner that is least surely inside the band, and the one whose
    disparity outside it is most significant.
    """
    rows = compared.rows
    candidates = candidates[np.argsort(rows["reference"][candidates], kind="stable")]
    _, starts, sizes = np.unique(
        rows["reference"][candidates], return_index=True, return_counts=True
    )
    in_all = int((sizes * (sizes - 1)).sum() // 2)
    starts, sizes = np.repeat(starts, sizes), np.repeat(sizes, sizes)
    is_accepted, kept = _may_be_accepted(rows, candidates, policy), [np.empty((2, 0), np.intp)]
    chunks = np.flatnonzero(np.diff(sizes.cumsum() // _PAIRS_AT_ONCE)) + 1
    for chunk in np.split(np.arange(len(candidates)), chunks) if in_all else ():
        own = np.repeat(chunk, sizes[chunk])
        other = np.arange(len(own)) + np.repeat(
            starts[chunk] + sizes[chunk] - sizes[chunk].cumsum(), sizes[chunk]
        )
        if in_all > _ALL_PAIRS_UP_TO:
            pairs = compared.estimate.against(candidates[own], candidates[other])
            band = band_of(policy, True, rows["metric"][candidates[own]])
            excused = (own == other) | (is_accepted[other] & ~is_accepted[own])
            z = np.abs(pairs.z) * is_outside(pairs.effect, band)
            ranks = (np.where(excused, np.inf, rank) for rank in (depth_in_band(pairs, band), -z))
            best = np.concatenate([pd.Series(rank).groupby(own).idxmin() for rank in ranks])
            own, other = own[best], other[best]
        kept.append(np.sort([own, other], axis=0)[:, own != other])
    first, second = candidates[np.unique(np.hstack(kept), axis=1)]
    return first, second, in_all


def _may_be_accepted(rows: Columns, places: Places, policy: Policy) -> Flags:
    keys = zip(*(rows[name][places] for name in ("attribute", "group", "metric")), strict=True)
    if not policy.accept:
        return np.zeros(len(places), dtype=bool)
    return np.array([any(entry.names(*key) for entry in policy.accept) for key in keys], dtype=bool)


def _benefits(rows: Columns, places: Places, positive_is: PositiveIs) -> Places:
    metrics = (ALL_METRICS[code] for code in rows["metric"][places])
    return np.array([metric.benefit(positive_is) for metric in metrics], np.intp)


def _ranks(verdicts: NDArray[Any]) -> Places:
    return np.array([WORST_FIRST.index(verdict) for verdict in verdicts], dtype=np.intp)
