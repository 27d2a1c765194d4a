"""Each group's flips against the privileged one, and their verdicts."""

from bisect import bisect
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.analysis import Output
from evenhand.analyses.strata.tables import with_unknown
from evenhand.errors import RefusedError
from evenhand.policy.attributes import Attribute
from evenhand.policy.holes import Hole
from evenhand.policy.results import PAIRED, STRATUM, TESTS
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import Summaries
from evenhand.policy.tables import stacked
from evenhand.rows.account import Remarks
from evenhand.statistics.contingency import holm
from evenhand.statistics.metrics import FLIPS
from evenhand.statistics.paired import net_flips
from evenhand.statistics.pairs import Floats, divide
from evenhand.store.manifest import RunParameters

_FIGURES = ("difference", "difference_lb", "difference_ub", "p_value")
FLIPS_COLUMNS = {
    **dict.fromkeys(["model", "attribute", "group", "privileged"], "str"),
    **dict.fromkeys(["pairs", "incomplete", "against", "in_favour"], "int64"),
    **dict.fromkeys([*_FIGURES, "p_adjusted"], "float64"),
    **dict.fromkeys(["verdict", "reason"], "str"),
    "pairs_needed": "Int64",
}
_FLIPPED = "Of {pairs:,} pairs, {against:,} flip against {group} and {in_favour:,} in favour."
_FULL = 0.95  # A pair should have as many rows as this quantile of them.
_MOST_TIMES_FULL = 4
_FEWEST_TO_FAIL = 6
_SIDES = ["rate", "against_rate"]
_GROWTH = np.geomspace(1, 10**6, 1000)


def judged_flips(summaries: Summaries, parameters: RunParameters) -> Output:
    found, model = list(_groups(summaries, parameters)), summaries.key.model
    if not (rows := [row for row in found if row["pairs"]]):
        raise RefusedError(
            "No pair has rows of both the privileged group and another. Check that `columns.pair` "
            "names the column that a pair's rows share."
        )
    table = _with_verdicts(rows, parameters.policy).assign(model=model, scope=PAIRED)
    within = _with_verdicts([*_in_strata(summaries, parameters)], parameters.policy.halved())
    tests = stacked([table, within.assign(scope=STRATUM)])
    tests = tests.assign(
        metric=FLIPS.code,
        against=tests["privileged"],
        group_size=tests["pairs"],
        against_size=tests["pairs"],
        parity=divide(tests["rate"], tests["against_rate"]),
        difference=tests["rate"] - tests["against_rate"],
        rows_needed=np.ceil(tests["pairs_needed"] / tests["pairs"] * summaries.rows),
    )
    flips = table[list(FLIPS_COLUMNS)].astype(FLIPS_COLUMNS)
    flips["is_private"] = flips["pairs"] < parameters.mask_below
    worst = max((row["hole"] for row in found), key=lambda hole: (hole.stops_pass, hole.size))
    holes = (worst.model_copy(update={"model": model}),) if worst.size else ()
    return Output({"flips": flips, TESTS: tests}, remarks=Remarks(holes=holes))


def _groups(summaries: Summaries, parameters: RunParameters) -> Iterator[dict[str, Any]]:
    """Those of each attribute that differs within pairs."""
    lost_rows, overall = (
        summaries.excluded["n"].sum(),
        summaries.tables["pair_counts"].query("column.isna()"),
    )
    for attribute in parameters.attributes:
        counts = overall[overall["attribute"] == attribute.name]
        for group, own in counts.groupby("group") if len(counts.dropna(subset=_SIDES)) else ():
            usual = np.quantile(own["size"], _FULL, weights=own["n"], method="inverted_cdf")
            full = max(int(usual), 2)
            # Rows that are all alike, or share a placeholder, are those of pairs that may flip.
            is_pair = ~own["is_uniform"] & (own["size"] <= _MOST_TIMES_FULL * full)
            unpaired = own["size"][~is_pair].clip(full) @ own["n"][~is_pair]
            pairs = own[is_pair]
            # A full pair that lacks a side was meant to.
            meant = pairs[pairs[_SIDES].notna().all(axis=1) | (pairs["size"] < full)]
            # Of the rows that were lost, those that no short pair lacks were whole pairs.
            lacking = (full - own["size"]).clip(0) @ own["n"]
            gone = np.ceil((max(lost_rows - lacking, 0) + unpaired) / full)
            row = _flips(pairs, attribute, parameters) | {"group": group}
            row["incomplete"] = size = meant["n"].sum() + gone - row["pairs"]
            row["hole"] = Hole(
                kind="incomplete_pairs",
                attribute=attribute.name,
                size=size,
                share=divide(size, size + row["pairs"]),
                stops_pass=bool(size) and not _passes_at_worst(meant, gone, parameters.policy),
            )
            if row["pairs"] or not attribute.is_intersection:
                yield row


def _in_strata(summaries: Summaries, parameters: RunParameters) -> Iterator[dict[str, Any]]:
    """Flips one way in one stratum must not cancel those the other way in the next."""
    counts, keys = (
        summaries.tables["pair_counts"].dropna(subset=["column", *_SIDES]),
        ["group", "column", "stratum"],
    )
    counts = counts.assign(stratum=with_unknown(counts["stratum"]))
    for attribute in parameters.attributes:
        for key, own in counts[counts["attribute"] == attribute.name].groupby(keys):
            if own["n"].sum() >= _FEWEST_TO_FAIL:
                yield _flips(own, attribute, parameters) | dict(zip(keys, key, strict=True))


def _flips(pairs: pd.DataFrame, attribute: Attribute, parameters: RunParameters) -> dict[str, Any]:
    """Of those that have both sides. A positive difference is in favour."""
    whole, side = pairs.dropna(subset=_SIDES), -1 if parameters.positive_is == "bad" else 1
    n, differences = (
        whole["n"].to_numpy(),
        side * (whole["rate"] - whole["against_rate"]).to_numpy(),
    )
    row = {"attribute": attribute.name, "privileged": attribute.privileged, "pairs": n.sum()}
    if len(whole):
        row |= {"against": n[differences < 0].sum(), "in_favour": n[differences > 0].sum()}
        row |= {name: whole[name] @ n / n.sum() for name in _SIDES}
        row |= zip(_FIGURES, net_flips(differences, n, parameters.policy.conf_level), strict=True)
    return row | {"sample": (differences, n)}


def _with_verdicts(rows: list[dict[str, Any]], policy: Policy) -> pd.DataFrame:
    for row, p_adjusted in zip(rows, holm(np.array([row["p_value"] for row in rows])), strict=True):
        row["p_adjusted"] = p_adjusted
        row |= _judged(row, len(rows), policy)
    return pd.DataFrame(rows)


def _passes_at_worst(pairs: pd.DataFrame, gone: float, policy: Policy) -> bool:
    """Even if every pair flipped that could, all one way or all the other."""
    n = np.append(pairs["n"], gone)
    down, up = (pairs["rate"].fillna(y) - pairs["against_rate"].fillna(1 - y) for y in (0, 1))
    return _passes(np.append(down, -1), n, policy) and _passes(np.append(up, 1), n, policy)


def _passes(differences: Floats, pairs: Floats, policy: Policy) -> bool:
    _, lb, ub, _ = net_flips(differences, pairs, policy.conf_level)
    return max(-lb, ub) <= policy.max_flips


def _judged(row: dict[str, Any], tests: int, policy: Policy) -> dict[str, Any]:
    differences, pairs = row["sample"]

    def verdict(growth: float) -> str | None:
        """With so many times the pairs."""
        if _passes(differences, growth * pairs, policy):
            return "pass"
        _, lb, ub, p_value = net_flips(differences, growth * pairs, 1 - policy.family_alpha / tests)
        is_sure = policy.fail_when == "likely" or max(lb, -ub) > policy.max_flips
        is_likely = (row["p_adjusted"] if growth == 1 else p_value * tests) < policy.family_alpha
        return "fail" if is_likely and is_sure else None

    said, needed = verdict(1), np.nan
    reason = _FLIPPED.format_map(row)
    if not said and "stratum" not in row and verdict(_GROWTH[-1]):
        least = bisect(_GROWTH, False, key=lambda growth: bool(verdict(growth)))
        needed = np.ceil(row["pairs"] * _GROWTH[least])
        reason += f" About {needed:,.0f} pairs in all would settle it."
    return {"verdict": said or "inconclusive", "reason": reason, "pairs_needed": needed}
