"""A policy's tests as one family: against the privileged group, and between all large groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy import reasons
from evenhand.policy.comparisons import pairs_of
from evenhand.policy.equivalence import (
    Equivalence,
    band_of,
    depth_in_band,
    equivalence_test,
    explain,
    is_outside,
)
from evenhand.policy.harm import PositiveIs, benefit
from evenhand.policy.settings import Policy
from evenhand.policy.tables import Columns
from evenhand.policy.tests_table import TEST_COLUMNS
from evenhand.statistics.exact import fisher_p_value
from evenhand.statistics.intervals import parity_interval, parity_score
from evenhand.statistics.pairs import Flags, scatter

Places = NDArray[np.intp]

_ALL_PAIRS_UP_TO = 2_000
_PAIRS_AT_ONCE = 2**20
_SEVERITY = {"fail": 3, "inconclusive": 2, "undefined": 1, "pass": 0}


@dataclass(frozen=True)
class Family:
    """Each test sets the row `own` against the row `other`. Those of privileged rows come first."""

    rows: Columns
    """As they were given, with the verdicts of the tests against the privileged group."""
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
        table = self._sides(direct, self.rows["reference"][direct])
        if not len(worst := self._telling_pairs()):
            return table
        pairs = self._table(worst, self.own[worst], self.other[worst])
        return pd.concat([table, pairs], ignore_index=True)

    def other_tests(self) -> pd.DataFrame:
        """The pairs that `tests` leaves out. They cannot change a verdict, but can a check."""
        rest = np.setdiff1d(self._between(), self._telling_pairs())
        return self._table(rest, self.own[rest], self.other[rest])

    def worst_pairs(self) -> pd.DataFrame:
        """Each group's worst test, whichever side of it the group is on."""
        tests = np.tile(np.arange(len(self.own)), 2)
        own, other = np.append(self.own, self.other), np.append(self.other, self.own)
        is_large = self.rows["group_size"] >= self.policy.min_group_size
        listed = np.flatnonzero((np.arange(len(own)) < len(self.own)) | is_large[other])
        worst = listed[self._worst(tests[listed], own[listed])]
        return self._table(tests[worst], own[worst], other[worst])

    def _between(self) -> Places:
        return np.flatnonzero(self.other != self.rows["reference"][self.own])

    def _telling_pairs(self) -> Places:
        rows, own, between = self.rows, self.own, self._between()
        is_worse = _severity(self.found.verdict[between]) > _severity(rows["verdict"][own[between]])
        between = between[is_worse]
        kinds = 2 * own[between] + _may_be_accepted(rows, self.other[between], self.policy)
        return between[self._worst(between, kinds)]

    def _worst(self, tests: Places, within: Places) -> Places:
        severity = _severity(self.found.verdict[tests])
        order = np.lexsort((self.found.depth[tests], -severity, within))
        return order[np.unique(within[order], return_index=True)[1]]

    def _sides(self, own: Places, other: Places) -> pd.DataFrame:
        """The people affected are those of the side that is worse off, where that is known."""
        rows = self.rows
        difference = rows["rate"][own] - rows["rate"][other]
        is_favoured = _benefits(rows, own, self.positive_is) * difference > 0
        return pd.DataFrame(
            {name: values[own] for name, values in rows.items() if name in TEST_COLUMNS}
            | {
                "against": rows["group"][other],
                "against_rate": rows["rate"][other],
                "against_size": rows["group_size"][other],
                "difference": difference,
                "people_affected": abs(difference)
                * rows["people"][np.where(is_favoured, other, own)],
            }
        )

    def _table(self, tests: Places, own: Places, other: Places) -> pd.DataFrame:
        judged = {name: values[tests] for name, values in vars(self.found).items()}
        cases = zip(judged["verdict"], judged["evidence"], judged["rows_needed"], strict=True)
        why = [
            reasons.BOTH_ZERO if c[0] == "undefined" else explain(*c, self.policy) for c in cases
        ]
        pairs = pairs_of(self.rows, own, other)
        lb, ub = parity_interval(pairs, self.policy.conf_level)
        return self._sides(own, other).assign(
            **judged, parity=pairs.parity, parity_lb=lb, parity_ub=ub, reason=np.array(why, object)
        )


def judge_family(rows: Columns, policy: Policy, size: float, positive_is: PositiveIs) -> Family:
    """Judge the policy's metrics among rows that were compared. `size` is the audit's rows."""
    reference, in_policy = rows["reference"], np.isin(rows["metric"], policy.all_metrics)
    in_policy &= rows["to_reference"] != 0
    tested = in_policy & ~np.isnan(rows["p_value"])
    is_paired = (rows["group_size"] >= policy.min_group_size) & (policy.compare == "all")
    direct = np.flatnonzero(tested)
    candidates = np.flatnonzero(in_policy & is_paired & (rows["n"] > 0) & ~rows["is_doubtful"])
    first, second, pairs_in_all = _other_pairs(rows, candidates, policy)
    # The side that is worse off comes first; where that is not known, the lower rate.
    sides = np.where(_benefits(rows, first, positive_is) < 0, -1, 1)
    turned = sides * (rows["rate"][first] - rows["rate"][second]) > 0
    first, second = np.where(turned, second, first), np.where(turned, first, second)
    own, other = np.append(direct, first), np.append(reference[direct], second)
    found = equivalence_test(
        pairs_of(rows, own, other),
        np.append(rows["p_value"][direct], fisher_p_value(pairs_of(rows, first, second))),
        policy,
        size,
        both_orders=is_paired[own] & is_paired[other],
        tests=len(direct) + pairs_in_all,
    )
    verdicts = _verdicts(rows, found, in_policy, tested, policy)
    return Family(rows | verdicts, own, other, found, policy, positive_is)


def _verdicts(
    rows: Columns, found: Equivalence, in_policy: Flags, tested: Flags, policy: Policy
) -> Columns:
    direct = slice(tested.sum())
    verdict, evidence = np.where(in_policy, "undefined", np.array(None)), np.full(len(tested), None)
    verdict[tested], evidence[tested] = found.verdict[direct], found.evidence[direct]
    rows_needed, reason = scatter(found.rows_needed[direct], tested), rows["reason"].copy()
    for row in np.flatnonzero(tested & (verdict != "undefined")):
        why = explain(verdict[row], evidence[row], rows_needed[row], policy)
        reason[row] = reasons.join(why, reason[row])
    return {
        "verdict": verdict,
        "evidence": evidence,
        "p_adjusted": scatter(found.p_adjusted[direct], tested),
        "rows_needed": rows_needed,
        "reason": reason,
    }


def _other_pairs(rows: Columns, candidates: Places, policy: Policy) -> tuple[Places, Places, int]:
    """The pairs that can matter among rows that share a privileged row, and the number of all.

    Of many, each group keeps the partner that is least surely inside the band, and the one whose
    gap outside it is most significant.
    """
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
            pairs, band = pairs_of(rows, candidates[own], candidates[other]), band_of(policy, True)
            excused = (own == other) | (is_accepted[other] & ~is_accepted[own])
            gap = np.abs(parity_score(pairs, 1)) * is_outside(pairs.parity, band)
            ranks = (np.where(excused, np.inf, rank) for rank in (depth_in_band(pairs, band), -gap))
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
    return np.array([benefit(metric, positive_is) for metric in rows["metric"][places]], np.intp)


def _severity(verdicts: NDArray[Any]) -> Places:
    return np.array([_SEVERITY[verdict] for verdict in verdicts], dtype=np.intp)
