"""The findings of all searches, ranked, and the record of what was searched."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from evenhand.analyses.subgroups.searching import DEPTH, MOST_FINDINGS, SubgroupTask
from evenhand.disclosure.schema import INSIDE, OUTSIDE, Cell, Slice
from evenhand.policy.attributes import EVERYONE
from evenhand.policy.settings import Policy
from evenhand.policy.tables import to_frame
from evenhand.statistics.intervals import parity_interval
from evenhand.statistics.pairs import Pairs, divide
from evenhand.statistics.subgroup_search import SubgroupResult

SUBGROUP_COLUMNS = {
    "kind": "str",
    "rank": "int64",
    **dict.fromkeys(["metric", "attribute", "group", "subgroup"], "str"),
    "n": "int64",
    **dict.fromkeys(["rate", "against_rate", "parity", "parity_lb", "parity_ub"], "float64"),
    **dict.fromkeys(["parity_elsewhere", "z", "p_adjusted", "people_affected"], "float64"),
}
SEARCH_COLUMNS = {
    **dict.fromkeys(["kind", "column", "counted_as"], "str"),
    "examined": "int64",
    "needs_rows": "bool",
}
"""A row for each column that was searched. `counted_as` is its name in the count table."""


def findings(
    tasks: Sequence[SubgroupTask], policy: Policy
) -> tuple[pd.DataFrame, dict[str, Slice]]:
    """The table, and the slices that it names. Bonferroni's correction is over every test."""
    alpha = policy.alpha
    examined = max(policy.family_size(sum(task.search.examined for task in tasks)), 1)
    found = [(task, result) for task in tasks for result in task.results(alpha / examined)]
    found.sort(key=lambda both: -both[1].z)
    ranked = [
        (rank, *both)
        for kind in ("who", "where")
        for rank, both in enumerate([f for f in found if f[0].kind == kind][:MOST_FINDINGS], 1)
    ]
    rows = (
        {"rank": rank, **_finding(task, result, examined, alpha)} for rank, task, result in ranked
    )
    slices: dict[str, Slice] = {
        t.subgroup(result): partial(t.holds, result) for _, t, result in ranked
    }
    return to_frame(rows, SUBGROUP_COLUMNS | {"privileged": "str", "is_finding": "bool"}), slices


def cells_of_finding(row: Any) -> Iterator[Cell]:
    """A slice is set against the other rows: as a whole, or by two groups' rates in each."""
    sides = [row.group, row.privileged] if row.attribute else [EVERYONE.privileged]
    for group, stratum in product(sides, (INSIDE, OUTSIDE)):
        yield Cell(row.attribute or EVERYONE.name, group, row.subgroup, stratum)


def searches(tasks: Sequence[SubgroupTask], has_design: bool) -> pd.DataFrame:
    rows = (
        {
            "kind": kind,
            "column": column.name,
            "counted_as": column.key,
            "examined": sum(task.search.examined for task in own),
            "needs_rows": has_design or column.key is None,
            "was_searched": bool(column.conditions),
        }
        for kind in ("who", "where")
        if (own := [task for task in tasks if task.kind == kind])
        for column in own[0].columns
    )
    return to_frame(rows, SEARCH_COLUMNS | {"was_searched": "bool"})


def notes(tasks: Sequence[SubgroupTask]) -> Iterator[str]:
    """What was not searched, and why."""
    for task in tasks:
        if task.attribute:
            yield from (column.reason for column in task.columns if column.reason)
        if task.depth < min(DEPTH, sum(bool(column.conditions) for column in task.columns)):
            sought = f"gaps by {task.attribute.name}" if task.attribute else "who fares worst"
            yield (
                f"The search for {sought} combined at most {task.depth} of its columns, since "
                "they have too many values for more."
            )


def _finding(
    task: SubgroupTask, result: SubgroupResult, examined: int, alpha: float
) -> dict[str, Any]:
    (rate, against, *elsewhere), (n, n0, *_) = result.rates, result.effective
    bounds = parity_interval(Pairs.of(rate * n, n, against * n0, n0), 1 - alpha / examined)
    return {
        "kind": task.kind,
        "metric": result.target.metric.code,
        "attribute": task.attribute and task.attribute.name,
        "group": task.groups[result.target.group or 0] or None,
        "privileged": task.groups[0] or None,
        "is_finding": True,
        "subgroup": task.subgroup(result),
        "n": round(result.people[0]),
        "rate": rate * result.target.unit,
        "against_rate": against * result.target.unit,
        "parity": divide(rate, against),
        "parity_lb": bounds.lb,
        "parity_ub": bounds.ub,
        "parity_elsewhere": divide(*elsewhere) if elsewhere else np.nan,
        "z": result.z,
        "p_adjusted": min(2 * ndtr(-result.z) * examined, 1),
        "people_affected": abs(rate - against) * result.counted[0]
        if result.target.metric.is_of_decisions
        else np.nan,
    }
