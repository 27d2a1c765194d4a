"""Each group's flips against the privileged one, and their verdicts."""

from bisect import bisect
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.analysis import Output
from evenhand.errors import RefusedError
from evenhand.policy.holes import Hole
from evenhand.policy.missing_data import EXCLUDED
from evenhand.policy.results import PAIRED, TESTS
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import Summaries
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
_GROWTH = np.geomspace(1, 10**6, 1000)


def judged_flips(summaries: Summaries, parameters: RunParameters) -> Output:
    found, model = list(_groups(summaries, parameters)), summaries.key.model
    if not (rows := [row for row in found if row["pairs"]]):
        raise RefusedError(
            "No pair has rows of both the privileged group and another. Check that `columns.pair` "
            "names the column that a pair's rows share."
        )
    adjusted = holm(np.array([row["p_value"] for row in rows]))
    for row, p_adjusted in zip(rows, adjusted, strict=True):
        row["p_adjusted"] = p_adjusted
        row |= _judged(row, len(rows), parameters.policy)
    table = pd.DataFrame(rows).assign(model=model)
    tests = table.assign(
        scope=PAIRED,
        metric=FLIPS.code,
        against=table["privileged"],
        group_size=table["pairs"],
        against_size=table["pairs"],
        parity=divide(table["rate"], table["against_rate"]),
        difference=table["rate"] - table["against_rate"],
        rows_needed=np.ceil(table["pairs_needed"] / table["pairs"] * summaries.rows),
    )
    flips = table[list(FLIPS_COLUMNS)].astype(FLIPS_COLUMNS)
    flips["is_private"] = flips["pairs"] < parameters.mask_below
    worst = max((row["hole"] for row in found), key=lambda hole: (hole.stops_pass, hole.size))
    holes = (worst.model_copy(update={"model": model}),) if worst.size else ()
    return Output({"flips": flips, TESTS: tests}, remarks=Remarks(holes=holes))


def _groups(summaries: Summaries, parameters: RunParameters) -> Iterator[dict[str, Any]]:
    """Those of each attribute that differs within pairs. A positive difference is in favour."""
    policy, side = parameters.policy, -1 if parameters.positive_is == "bad" else 1
    lost_rows = summaries.tables[EXCLUDED]["n"].sum() if EXCLUDED in summaries.tables else 0
    for attribute in parameters.attributes:
        counts = summaries.tables["pair_counts"].query("attribute == @attribute.name")
        for group, own in counts.groupby("group") if len(counts.dropna()) else ():
            full = max(np.quantile(own["size"], _FULL, weights=own["n"], method="inverted_cdf"), 2)
            # A full pair that lacks a side was meant to.
            whole, meant = own.dropna(), own[own.notna().all(axis=1) | (own["size"] < full)]
            # Of the rows that were lost, those that no short pair lacks were whole pairs.
            gone = np.ceil(max(lost_rows - (full - own["size"]).clip(0) @ own["n"], 0) / full)
            n = whole["n"].to_numpy()
            differences = side * (whole["rate"] - whole["against_rate"]).to_numpy()
            row = {"attribute": attribute.name, "group": group, "privileged": attribute.privileged}
            row |= {"pairs": n.sum(), "incomplete": meant["n"].sum() + gone - n.sum()}
            row["hole"] = Hole(
                kind="incomplete_pairs",
                attribute=attribute.name,
                size=row["incomplete"],
                share=divide(row["incomplete"], row["incomplete"] + n.sum()),
                stops_pass=bool(row["incomplete"]) and not _passes_at_worst(meant, gone, policy),
            )
            if len(whole):
                row |= {"against": n[differences < 0].sum(), "in_favour": n[differences > 0].sum()}
                row |= {name: whole[name] @ n / n.sum() for name in ("rate", "against_rate")}
                row |= zip(_FIGURES, net_flips(differences, n, policy.conf_level), strict=True)
            if len(whole) or not attribute.is_intersection:
                yield row | {"sample": (differences, n)}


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
        _, lb, ub, p_value = net_flips(differences, growth * pairs, 1 - policy.alpha / tests)
        is_sure = policy.fail_when == "likely" or max(lb, -ub) > policy.max_flips
        is_likely = (row["p_adjusted"] if growth == 1 else p_value * tests) < policy.alpha
        return "fail" if is_likely and is_sure else None

    said, needed = verdict(1), np.nan
    reason = _FLIPPED.format_map(row)
    if not said and verdict(_GROWTH[-1]):
        least = bisect(_GROWTH, False, key=lambda growth: bool(verdict(growth)))
        needed = np.ceil(row["pairs"] * _GROWTH[least])
        reason += f" About {needed:,.0f} pairs in all would settle it."
    return {"verdict": said or "inconclusive", "reason": reason, "pairs_needed": needed}
