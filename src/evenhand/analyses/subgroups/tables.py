"""The findings of all searches, ranked, and the record of what was searched."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from evenhand.analyses.subgroups.searching import DEPTH, MOST_FINDINGS, Found, Inquiry
from evenhand.policy.settings import Policy
from evenhand.policy.tables import to_frame
from evenhand.statistics.intervals import parity_interval
from evenhand.statistics.pairs import Pairs, divide
from evenhand.statistics.subgroup_search import Lead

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


def findings(inquiries: Sequence[Inquiry], policy: Policy) -> tuple[pd.DataFrame, list[Found]]:
    """The table, and what each of its rows is of. Bonferroni's correction is over every test."""
    alpha = policy.alpha
    examined = max(policy.family_size(sum(inquiry.search.examined for inquiry in inquiries)), 1)
    leads = [Found(each, lead) for each in inquiries for lead in each.leads(alpha / examined)]
    leads.sort(key=lambda found: -found.lead.z)
    ranked = [
        (rank, found)
        for kind in ("who", "where")
        for rank, found in enumerate([f for f in leads if f.inquiry.kind == kind], 1)
        if rank <= MOST_FINDINGS
    ]
    rows = ({"rank": rank, **_finding(*found, examined, alpha)} for rank, found in ranked)
    return to_frame(rows, SUBGROUP_COLUMNS), [found for _, found in ranked]


def searches(inquiries: Sequence[Inquiry], is_complex: bool) -> pd.DataFrame:
    rows = (
        {
            "kind": kind,
            "column": column.name,
            "counted_as": column.key,
            "examined": sum(inquiry.search.examined for inquiry in own),
            "needs_rows": is_complex or column.key is None,
        }
        for kind in ("who", "where")
        if (own := [inquiry for inquiry in inquiries if inquiry.kind == kind])
        for column in own[0].columns
    )
    return to_frame(rows, SEARCH_COLUMNS)


def searched_columns(inquiries: Sequence[Inquiry]) -> set[str]:
    """Those that offered any condition."""
    return {column.name for each in inquiries for column in each.columns if column.conditions}


def notes(inquiries: Sequence[Inquiry]) -> Iterator[str]:
    """What was not searched, and why."""
    for inquiry in inquiries:
        if inquiry.attribute:
            yield from (column.reason for column in inquiry.columns if column.reason)
        if inquiry.depth < min(DEPTH, sum(bool(column.conditions) for column in inquiry.columns)):
            sought = f"gaps by {inquiry.attribute.name}" if inquiry.attribute else "who fares worst"
            yield (
                f"The search for {sought} combined at most {inquiry.depth} of its columns, since "
                "they have too many values for more."
            )


def _finding(inquiry: Inquiry, lead: Lead, examined: int, alpha: float) -> dict[str, Any]:
    (rate, against, *elsewhere), (n, n0, *_) = lead.rates, lead.effective
    bounds = parity_interval(Pairs.of(rate * n, n, against * n0, n0), 1 - alpha / examined)
    return {
        "kind": inquiry.kind,
        "metric": lead.question.metric.code,
        "attribute": inquiry.attribute and inquiry.attribute.name,
        "group": inquiry.groups[lead.question.group or 0] or None,
        "subgroup": inquiry.subgroup(lead),
        "n": round(lead.people[0]),
        "rate": rate,
        "against_rate": against,
        "parity": divide(rate, against),
        "parity_lb": bounds.lb,
        "parity_ub": bounds.ub,
        "parity_elsewhere": divide(*elsewhere) if elsewhere else np.nan,
        "z": lead.z,
        "p_adjusted": min(2 * ndtr(-lead.z) * examined, 1),
        "people_affected": abs(rate - against) * lead.counted[0],
    }
