"""The study's measures in each repeat, and their change over the repeats.

They are as fairlearn defines them, but NaN where it would give 0/0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from evenhand.analyses.study.columns import typed
from evenhand.statistics.improvement import corrected_p_value, improvement
from evenhand.statistics.pairs import Flags, Floats, divide

_ONE_GROUP = "Fewer than two groups have measured rows."
_ONE_OUTCOME = "Fewer than two groups have measured rows of each outcome."
_NO_PARITY_RATIO = "Nobody is selected, or fewer than two groups have measured rows."
_NO_ODDS_RATIO = "Nobody is selected, or fewer than two groups have measured rows of each outcome."
_FEW_PEOPLE = " A group of under `mask_below` measured people does not count."
_NO_OUTCOME = "The measured rows have one outcome only."
_NO_ROWS = "The group has no measured rows."
_NO_POSITIVES = "The group has no measured rows with a positive outcome."


@dataclass(frozen=True)
class Measure:
    name: str
    group: str | None
    values: Floats
    """By repeat and model. The first model is the baseline."""
    better_if_it: Literal["rose", "fell"] | None
    undefined_when: str


def measures(
    counts: Floats, names: Sequence[str], compared: Flags, is_large: Flags
) -> list[Measure]:
    """From counts by repeat, model, group (unknown first), label (no, yes, none) and decision.

    Differences and ratios are between the `compared` groups, each in the repeats in which it
    `is_large`. Accuracy is over all rows that have a label.
    """
    known, pooled = counts[:, :, 1:], counts[:, :, :, :2].sum(axis=2)
    selected, by_outcome = share_selected(known.sum(axis=3)), share_selected(known)
    among = (compared & is_large)[:, np.newaxis]
    few = _FEW_PEOPLE if (compared & ~is_large).any() else ""
    parity_difference, parity_ratio = _disparity(selected, among)
    false_difference, false_ratio = _disparity(by_outcome[..., 0], among)
    true_difference, true_ratio = _disparity(by_outcome[..., 1], among)
    odds_difference = np.maximum(false_difference, true_difference)
    # A rate that is 0 in every group has no ratio, and no disparity: the other rate decides.
    odds_ratio = np.where(np.isnan(odds_difference), np.nan, np.fmin(false_ratio, true_ratio))
    accuracy = divide(np.trace(pooled, axis1=2, axis2=3), pooled.sum(axis=(2, 3)))
    false_rate, true_rate = np.moveaxis(share_selected(pooled), 2, 0)
    balanced = (true_rate + 1 - false_rate) / 2

    return [
        *(
            Measure("selection_rate", name, selected[:, :, group], None, _NO_ROWS)
            for group, name in enumerate(names)
        ),
        Measure("demographic_parity_ratio", None, parity_ratio, "rose", _NO_PARITY_RATIO + few),
        Measure("demographic_parity_difference", None, parity_difference, "fell", _ONE_GROUP + few),
        *(
            Measure("false_negative_rate", name, 1 - by_outcome[:, :, g, 1], "fell", _NO_POSITIVES)
            for g, name in enumerate(names)
        ),
        Measure("equalized_odds_ratio", None, odds_ratio, "rose", _NO_ODDS_RATIO + few),
        Measure("equalized_odds_difference", None, odds_difference, "fell", _ONE_OUTCOME + few),
        Measure("accuracy_score", None, accuracy, "rose", "There are no measured rows."),
        Measure("balanced_accuracy_score", None, balanced, "rose", _NO_OUTCOME),
    ]


def share_selected(counts: Floats) -> Floats:
    """From counts whose last axis is the predicted label."""
    return divide(counts[..., 1], counts.sum(axis=-1))


def _disparity(rates: Floats, among: Flags) -> tuple[Floats, Floats]:
    """The difference and the ratio between the lowest and the highest of the groups' rates."""
    rates = np.where(among, rates, np.nan)
    enough = np.count_nonzero(~np.isnan(rates), axis=-1) >= 2
    lowest = np.where(enough, np.fmin.reduce(rates, axis=-1, initial=np.nan), np.nan)
    highest = np.fmax.reduce(rates, axis=-1, initial=np.nan)
    return highest - lowest, divide(lowest, highest)


def repeats_table(
    protocol: str, methods: Sequence[str], measures: Sequence[Measure]
) -> pd.DataFrame:
    """A row per method, repeat (from 1) and measure."""
    values = np.stack([measure.values for measure in measures], axis=-1)
    repeats = len(values)
    method, repeat, measure = np.indices((len(methods), repeats, len(measures))).reshape(3, -1)
    before, after = values[repeat, 0, measure], values[repeat, method + 1, measure]
    reasons = _text([each.undefined_when for each in measures])
    undefined = np.where(np.isnan(before + after), measure, -1)
    return pd.DataFrame(
        {
            "protocol": protocol,
            "method": _text(methods).take(method),
            "repeat": repeat + 1,
            "measure": _text([each.name for each in measures]).take(measure),
            "group": _text([each.group for each in measures]).take(measure),
            "before": before,
            "after": after,
            "reason": reasons.take(undefined, allow_fill=True),
        }
    )


def improvement_table(
    protocol: str, methods: Sequence[str], measures: Sequence[Measure], share_measured: float
) -> pd.DataFrame:
    """A row per method and measure, over the repeats in which it is defined before and after."""
    rows = [
        {"protocol": protocol, "method": method, "measure": measure.name, "group": measure.group}
        | _change(measure, model, share_measured if protocol == "held_out" else None)
        for model, method in enumerate(methods, start=1)
        for measure in measures
    ]
    return typed(rows, "improvement")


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
