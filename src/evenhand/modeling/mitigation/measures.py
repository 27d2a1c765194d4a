"""The study's measures from counts, as fairlearn defines them, but NaN where it would give 0/0."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.rules.arguments import Indices
from evenhand.statistics.pairs import Flags, Floats, divide

_ONE_GROUP = "Fewer than two groups have measured rows."
_ONE_OUTCOME = "Fewer than two groups have measured rows of each outcome."
_NO_PARITY_RATIO = "Nobody is selected, or fewer than two groups have measured rows."
_NO_ODDS_RATIO = "Nobody is selected, or fewer than two groups have measured rows of each outcome."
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


def measures(counts: Indices, names: Sequence[str], compared: Flags) -> list[Measure]:
    """From counts by repeat, model, group (unknown first), actual and predicted label.

    Gaps are taken between the `compared` groups. Accuracy is over all rows.
    """
    known, pooled = counts[:, :, 1:], counts.sum(axis=2)
    selected, by_outcome = share_selected(known.sum(axis=3)), share_selected(known)
    parity_gap, parity_ratio = _gaps(selected[:, :, compared])
    false_gap, false_ratio = _gaps(by_outcome[:, :, compared, 0])
    true_gap, true_ratio = _gaps(by_outcome[:, :, compared, 1])
    odds_gap = np.maximum(false_gap, true_gap)
    # A rate that is 0 in every group has no ratio, and no gap: the other rate decides.
    odds_ratio = np.where(np.isnan(odds_gap), np.nan, np.fmin(false_ratio, true_ratio))
    accuracy = np.trace(pooled, axis1=2, axis2=3) / pooled.sum(axis=(2, 3))
    false_rate, true_rate = np.moveaxis(share_selected(pooled), 2, 0)

    return [
        *(
            Measure("selection_rate", name, selected[:, :, group], None, _NO_ROWS)
            for group, name in enumerate(names)
        ),
        Measure("demographic_parity_ratio", None, parity_ratio, "rose", _NO_PARITY_RATIO),
        Measure("demographic_parity_difference", None, parity_gap, "fell", _ONE_GROUP),
        *(
            Measure("false_negative_rate", name, 1 - by_outcome[:, :, g, 1], "fell", _NO_POSITIVES)
            for g, name in enumerate(names)
        ),
        Measure("equalized_odds_ratio", None, odds_ratio, "rose", _NO_ODDS_RATIO),
        Measure("equalized_odds_difference", None, odds_gap, "fell", _ONE_OUTCOME),
        Measure("accuracy_score", None, accuracy, "rose", "There are no measured rows."),
        Measure(
            "balanced_accuracy_score",
            None,
            (true_rate + 1 - false_rate) / 2,
            "rose",
            "The measured rows have one outcome only.",
        ),
    ]


def share_selected(counts: Indices) -> Floats:
    """From counts whose last axis is the predicted label."""
    return divide(counts[..., 1], counts.sum(axis=-1))


def _gaps(rates: Floats) -> tuple[Floats, Floats]:
    """The difference and the ratio between the lowest and the highest of the groups' rates."""
    enough = np.count_nonzero(~np.isnan(rates), axis=-1) >= 2
    lowest = np.where(enough, np.fmin.reduce(rates, axis=-1, initial=np.nan), np.nan)
    highest = np.fmax.reduce(rates, axis=-1, initial=np.nan)
    return highest - lowest, divide(lowest, highest)
