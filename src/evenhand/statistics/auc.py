"""The area under the ROC curve from a histogram, whose bins run from low scores to high."""

from typing import NamedTuple

import numpy as np

from evenhand.statistics.pairs import Flags, Floats, divide
from evenhand.statistics.sketch import Sample, isolating_edges

_POINTS_A_LABEL = 1_024


class Auc(NamedTuple):
    auc: float
    se: float


def auc_edges(negatives: Sample, positives: Sample) -> Floats:
    """Bins that give the AUC exactly if either label has few distinct scores.

    Otherwise no bin mixes the scores of more than a thousandth of either label.
    """
    points = [sample.sketch(_POINTS_A_LABEL).values for sample in (negatives, positives)]
    return isolating_edges(np.concatenate(points))


def placements(negatives: Floats, positives: Floats) -> tuple[Floats, Floats]:
    """For a negative and for a positive in each bin, the share of its pairs in the right order."""
    below = negatives.cumsum() - negatives / 2
    above = positives[::-1].cumsum()[::-1] - positives / 2
    return divide(above, positives.sum()), divide(below, negatives.sum())


def auc_influences(
    scores: Floats | Flags, actual: Flags, weights: Floats | None
) -> tuple[float, Floats]:
    """The exact AUC, or NaN without both labels; and each row's influence on it."""
    values, place = np.unique(scores, return_inverse=True)
    side = actual.astype(np.intp)
    bins = np.bincount(side * len(values) + place, weights, 2 * len(values)).reshape(2, -1)
    placed = np.stack(placements(*bins))
    auc = float(divide(bins[1] @ placed[1], bins[1].sum()))
    return auc, divide(placed - auc, bins.sum(axis=1, keepdims=True))[side, place]


def delong(negatives: Floats, positives: Floats) -> Auc:
    """The AUC, with ties counted as half, and DeLong's standard error.

    The AUC is NaN without both labels, and its error without two of each.

    >>> round(delong(np.array([3.0, 1]), np.array([1.0, 3])).auc, 3)
    0.75
    """
    of_negatives, of_positives = placements(negatives, positives)
    auc = min(float(divide(positives @ of_positives, positives.sum())), 1)
    variance = sum(
        divide(people @ (placed - auc) ** 2, people.sum() * (people.sum() - 1))
        for people, placed in ((negatives, of_negatives), (positives, of_positives))
    )
    enough = min(negatives.sum(), positives.sum()) > 1
    return Auc(auc, float(np.sqrt(variance)) if enough else np.nan)


def auc_of_numbers(first: Sample, second: Sample, missing: tuple[float, float]) -> float:
    """How well a number tells two sets of people apart, from a half to 1.

    Either end may mark the second set, and the `missing` of each set go to the end that helps.
    """
    first, second = first.sketch(), second.sketch()
    edges = np.union1d(first.values, second.values)
    known = np.stack([first.histogram(edges), second.histogram(edges)])
    aucs = np.array(
        [delong(*np.insert(known, end, missing, axis=1)).auc for end in (0, known.shape[1])]
    )
    return float(0.5 + np.abs(aucs - 0.5).max())


def auc_of_categories(first: Floats, second: Floats) -> float:
    """How well a category tells two sets of people apart, given each set's weight in each.

    Each pair of people is ranked by their categories' odds among everyone else. Ranked by odds
    that they helped to make, many small categories would tell any two sets apart.
    """
    # A category's odds for one of its people of the first set, and for one of the second.
    low, high = divide(second, np.maximum(first - 1, 0)), divide(np.maximum(second - 1, 0), first)
    first_of, second_of = np.where(np.isnan(low), 0, first), np.where(np.isnan(high), 0, second)
    order = np.argsort(high)
    so_far = np.append(0, second_of[order].cumsum())
    below, up_to = (so_far[high[order].searchsorted(low, side)] for side in ("left", "right"))
    same_category = second_of * ((high > low).astype(int) - (high < low))
    lead = divide(
        first_of @ (so_far[-1] - up_to - below - same_category), first.sum() * second.sum()
    )
    return float(np.maximum(0.5 + lead / 2, 0.5))
