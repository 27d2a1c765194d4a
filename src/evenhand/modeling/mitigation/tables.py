"""The study's tables: every repeat, and the change over the repeats."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.study.columns import TABLES
from evenhand.modeling.mitigation.measures import Measure
from evenhand.statistics.improvement import corrected_p_value, improvement


def repeats_table(
    protocol: str, methods: Sequence[str], measures: Sequence[Measure]
) -> pd.DataFrame:
    """A row per method, repeat (from 1) and measure."""
    values = np.stack([measure.values for measure in measures], axis=-1)
    repeats = len(values)
    method, repeat, measure = np.indices((len(methods), repeats, len(measures))).reshape(3, -1)
    before, after = values[repeat, 0, measure], values[repeat, method + 1, measure]
    reasons = _text([each.undefined_when for each in measures])
    return pd.DataFrame(
        {
            "protocol": protocol,
            "method": _text(methods).take(method),
            "repeat": repeat + 1,
            "measure": _text([each.name for each in measures]).take(measure),
            "group": _text([each.group for each in measures]).take(measure),
            "before": before,
            "after": after,
            "reason": reasons.take(
                np.where(np.isnan(before + after), measure, -1), allow_fill=True
            ),
        }
    )


def improvement_table(
    protocol: str,
    methods: Sequence[str],
    measures: Sequence[Measure],
    share_measured: float,
) -> pd.DataFrame:
    """A row per method and measure, over the repeats in which it is defined before and after."""
    rows = [
        {"protocol": protocol, "method": method, "measure": measure.name, "group": measure.group}
        | _change(measure, model, share_measured if protocol == "held_out" else None)
        for model, method in enumerate(methods, start=1)
        for measure in measures
    ]
    return pd.DataFrame(rows, columns=list(TABLES["improvement"])).astype(TABLES["improvement"])


def _change(measure: Measure, model: int, share_measured: float | None) -> dict[str, Any]:
    pairs = measure.values[:, [0, model]]
    before, after = pairs[~np.isnan(pairs).any(axis=1)].T
    reasons = []
    if before.size < len(pairs):
        undefined = f"Undefined in {len(pairs) - before.size} of {len(pairs)} repeats."
        reasons.append(f"{undefined} {measure.undefined_when}")
    if before.size < 2:
        return {"reason": reasons[0]}

    change, p_corrected = improvement(before, after), math.nan
    if change.reason:
        reasons.append(change.reason)
    if share_measured is None:
        reasons.append("The corrected test needs held-out rows.")
    else:
        p_corrected = corrected_p_value(after - before, share_measured / (1 - share_measured))
        if math.isnan(p_corrected):
            reasons.append("The change is the same in every repeat, so it has no corrected test.")
    return {
        "before": change.before,
        "after": change.after,
        "percent_improvement": change.percent,
        "improved": measure.better_if_it and change.direction == measure.better_if_it,
        "t": change.t,
        "df": change.df,
        "p_value": change.p_value,
        "p_corrected": p_corrected,
        "reason": " ".join(reasons) or None,
    }


def _text(values: Sequence[str | None]) -> Any:
    return pd.array(list(values), dtype="str")
