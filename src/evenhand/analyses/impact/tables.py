"""Selection rates against the highest one: the tables of Local Law 144 and the four-fifths rule."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import pandas as pd

from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import baseline, confusion_by_group
from evenhand.statistics.metrics import METRICS

IMPACT_COLUMNS = {
    **dict.fromkeys(["attribute", "group"], "str"),
    **dict.fromkeys(["n", "selected"], "int64"),
    **dict.fromkeys(["rate", "impact_ratio"], "float64"),
    "below_four_fifths": "boolean",
    "z": "float64",
    "shortfall": "Int64",
    "reason": "str",
}


def impact_table(
    counts: pd.DataFrame, attributes: Sequence[Attribute], *, leave_out_below: float = 0
) -> pd.DataFrame:
    """Each group of the baseline model against the group with the highest selection rate.

    `shortfall` is how many more of the group would have to be selected to reach that rate. A group
    with less than the share `leave_out_below` of its attribute's known people gets no ratio, and
    cannot be the highest.
    """
    counts = baseline(counts)
    rows = [row for attribute in attributes for row in _rows(counts, attribute, leave_out_below)]
    return pd.DataFrame(rows, columns=list(IMPACT_COLUMNS)).astype(IMPACT_COLUMNS)


def _rows(counts: pd.DataFrame, attribute: Attribute, least: float) -> Iterator[dict[str, Any]]:
    groups = confusion_by_group(counts, attribute)
    selected, people = groups.fraction(METRICS["pp"])
    sizes = {
        group: (int(x), int(n))
        for group, x, n in zip(groups.groups, selected, people, strict=True)
        if n
    }
    known = people.sum()
    kept = {group: (x, n) for group, (x, n) in sizes.items() if n / known >= least}
    highest = max(kept.values(), key=lambda size: (Fraction(*size), size[1]), default=(0, 0))
    left_out = {"reason": f"Left out of the ratios: under {100 * least:g}% of the people."}
    for group, (x, n) in sizes.items():
        counted = {"attribute": attribute.name, "group": group, "n": n, "selected": x}
        yield {
            **counted,
            "rate": x / n,
            **(_compare(x, n, *highest) if group in kept else left_out),
        }


def _compare(x: int, n: int, top_x: int, top_n: int) -> dict[str, Any]:
    if top_x == 0:
        return {"reason": "The impact ratio is undefined: the highest selection rate is 0."}
    # Fractions, since in floating point 0.16 / 0.2 falls below 0.8.
    rate, top_rate = Fraction(x, n), Fraction(top_x, top_n)
    pooled = Fraction(x + top_x, n + top_n)
    error = math.sqrt(pooled * (1 - pooled) * (1 / n + 1 / top_n))
    return {
        "impact_ratio": float(rate / top_rate),
        "below_four_fifths": 5 * rate < 4 * top_rate,
        "z": 0.0 if rate == top_rate else (rate - top_rate) / error,
        "shortfall": math.ceil(top_rate * n) - x,
    }
