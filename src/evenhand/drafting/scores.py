"""Which way a score runs, and whether the decisions follow it."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.drafting import clues
from evenhand.drafting.outline import Outline
from evenhand.drafting.profile import Column
from evenhand.drafting.questions import Choices
from evenhand.errors import listing
from evenhand.labels import find_label, label_text

_DECISIVE_AUC = 0.8


def settle_score(outline: Outline, choices: Choices) -> None:
    roles, threshold = outline.roles, outline.threshold
    if "prediction" in roles and choices.score is None:
        _guess_score(outline)
    elif threshold is not None and "score" in roles and "target" in roles:
        scores = roles["score"].numbers
        selected = np.where(np.isnan(scores), np.nan, (scores < threshold.at) == threshold.is_below)
        # The AUC of a decision is its balanced accuracy.
        accuracy, error = _auc(selected, roles["target"], outline)
        if accuracy + 2 * error < 0.5:
            side, flag = ("high", "") if threshold.is_below else ("low", "below ")
            outline.notes.append(
                f"The decisions run against {roles['target'].name!r}: their balanced accuracy is "
                f"{accuracy:.0%}, so no run can pass. If {side} scores mean "
                f"{listing(outline.positive)}, give --threshold '{flag}{label_text(threshold.at)}'."
            )


def _guess_score(outline: Outline) -> None:
    """A column named like a score may be one of the model's inputs, and not its output."""
    named = [outline.profile.column(c.name) for c in clues.likely("score", outline.unused)]
    prediction = outline.roles["prediction"]
    scores = [
        column
        for column in named
        if column.kind == "number" and _auc(column.numbers, prediction, outline)[0] >= _DECISIVE_AUC
    ]
    if len(scores) == 1:
        outline.roles["score"] = scores[0]
        outline.guesses["columns.score"] = f"{scores[0].name!r}, which the decisions follow"


def _auc(values: NDArray[Any], outcomes: Column, outline: Outline) -> tuple[float, float]:
    """How well `values` rank the positive outcomes, and the standard error under chance."""
    labels = outcomes.cells.outcomes(outcomes.name, outline.positive)
    count = outline.roles.get("count")
    people = count.cells.counts(count.name) if count else 1
    is_positive = labels.isin([c for c in labels.categories if find_label(c, outline.positive)])
    sides = {"yes": is_positive * people, "no": (~is_positive & ~labels.isna()) * people}
    by_value = pd.DataFrame(sides, dtype=float).groupby(values).sum()
    yes, no = by_value.sum()
    if not yes * no:
        return math.nan, math.nan
    ranked_right = by_value["yes"] @ (by_value["no"].cumsum() - by_value["no"] / 2)
    return ranked_right / (yes * no), math.sqrt((yes + no + 1) / (12 * yes * no))
