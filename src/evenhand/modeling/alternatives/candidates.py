"""The candidates: ways to train a model without the groups, and the features that tell them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.modeling.estimators import Recipe
from evenhand.modeling.features import Feature
from evenhand.modeling.model import Model, positive_scores
from evenhand.modeling.roc import roc_curve
from evenhand.modeling.training import Examples
from evenhand.rows.cutoff import Cutoff
from evenhand.rules.arguments import UNKNOWN, Indices
from evenhand.statistics.pairs import Flags, Floats, divide

_BINS = 20

Approach = Literal["baseline", "unaware", "without_feature", "reweighing", "reduction"]


@dataclass(frozen=True)
class Candidate:
    """All that a later repeat needs to train the same alternative on other rows."""

    approach: Approach
    setting: str | None
    features: tuple[Feature, ...]
    gains: Floats | None = None
    """What selecting a row is worth, by its group (unknown first) and label. It is learned as
    positive where that is above 0, with the size as its weight. None learns the labels alone."""
    multipliers: Floats | None = None
    """Those of a reduction, from which its gains follow."""


def fit_candidate(
    candidate: Candidate, recipe: Recipe, learning: Examples, fitting: Examples, share: float
) -> tuple[Model, Flags]:
    """Train it, and set its cut-off to select `share` of the fitting rows. Also whom it selects."""
    labels, weights = learning.actual, None
    if candidate.gains is not None:
        gains = candidate.gains[learning.groups.codes + 1, learning.actual.astype(np.intp)]
        labels, weights = gains > 0, np.abs(gains) / np.abs(gains).mean()
    estimator = recipe.fit(learning.inputs_of(candidate.features), labels, weights)
    scores = positive_scores(estimator, fitting.inputs_of(candidate.features))
    cutoff = cutoff_selecting(scores, share)
    return Model(candidate.features, estimator, cutoff), cutoff.decide(scores)


def cutoff_selecting(scores: Floats, share: float) -> Cutoff:
    """The cut-off, halfway between two probabilities, that selects the share nearest to this."""
    values, rows = np.unique(scores, return_counts=True)
    selected = 1 - np.concatenate([[0], rows.cumsum()]) / scores.size
    thresholds = np.concatenate([[-1], (values[:-1] + values[1:]) / 2, [1]])
    return Cutoff(float(thresholds[np.abs(selected - share).argmin()]), "above")


def reweighing_gains(learning: Examples) -> Floats:
    """Kamiran and Calders's weights, under which label and group are independent."""
    sizes = learning.tabulate()
    known = sizes[1:]
    expected = np.outer(known.sum(axis=1), known.sum(axis=0)) / max(1, known.sum())
    weights = np.ones(sizes.shape)
    weights[1:] = np.nan_to_num(divide(expected, known), nan=1)
    return weights * [-1, 1]


def proxy_aucs(
    features: Sequence[Feature], learning: Examples, fitting: Examples, group: int
) -> dict[str, float]:
    """Each feature's AUC for the group, learned on some rows and taken on others. Best first."""
    known = fitting.groups.codes != UNKNOWN
    is_member = fitting.groups.codes[known] == group
    members = learning.groups.codes == group
    aucs = {}
    for feature in features:
        learned, tested = _values(feature, learning, fitting)
        size = max(learned.max(), tested.max()) + 1
        rows = np.bincount(learned, learning.groups.codes != UNKNOWN, size)
        shares = (np.bincount(learned, members, size) + members.mean()) / (rows + 1)
        aucs[feature.name] = roc_curve(shares[tested[known]], is_member).auc()
    return dict(sorted(aucs.items(), key=lambda item: -item[1]))


def _values(feature: Feature, *parts: Examples) -> list[Indices]:
    """The category or the bin of each row, in each of the parts."""
    inputs = [part.inputs_of((feature,)) for part in parts]
    if feature.categories is not None:
        return [np.where(each.any(axis=1), each.argmax(axis=1) + 1, 0) for each in inputs]
    ranked = np.sort(inputs[0][:, 0])
    edges = np.unique(ranked[:: max(1, ranked.size // _BINS)])
    return [np.searchsorted(edges, each[:, 0], side="right") for each in inputs]
