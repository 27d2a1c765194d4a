"""The candidates: ways to train a model without the groups, and the features that tell them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.modeling.estimators import Recipe
from evenhand.modeling.features import Feature
from evenhand.modeling.model import Model
from evenhand.modeling.training import Examples
from evenhand.rules.arguments import NO_GROUP, Indices
from evenhand.statistics.auc import auc_influences
from evenhand.statistics.pairs import Floats, divide

_BINS = 20

Approach = Literal["baseline", "refit", "unaware", "without_feature", "reweighing", "reduction"]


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


def fit_candidate(candidate: Candidate, recipe: Recipe, learning: Examples) -> Model:
    labels, weights = learning.actual, learning.weights
    if candidate.gains is not None:
        gains = candidate.gains[learning.groups.codes + 1, learning.actual.astype(np.intp)]
        sizes = np.abs(gains) * (1 if weights is None else weights)
        labels, weights = gains > 0, sizes / sizes.mean()
    return recipe.fit(candidate.features, learning.inputs_of(candidate.features), labels, weights)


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
    known = fitting.groups.codes != NO_GROUP
    is_member = fitting.groups.codes[known] == group
    members = learning.groups.codes == group
    aucs = {}
    for feature in features:
        learned, tested = _values(feature, learning, fitting)
        size = max(learned.max(), tested.max()) + 1
        rows = np.bincount(learned, learning.groups.codes != NO_GROUP, size)
        shares = (np.bincount(learned, members, size) + members.mean()) / (rows + 1)
        aucs[feature.name] = auc_influences(shares[tested[known]], is_member, None)[0]
    return dict(sorted(aucs.items(), key=lambda item: -item[1]))


def _values(feature: Feature, *parts: Examples) -> list[Indices]:
    """The category or the bin of each row, in each of the parts."""
    inputs = [part.inputs_of((feature,)) for part in parts]
    if feature.categories is not None:
        return [np.where(each.any(axis=1), each.argmax(axis=1) + 1, 0) for each in inputs]
    ranked = np.sort(inputs[0][:, 0])
    edges = np.unique(ranked[:: max(1, ranked.size // _BINS)])
    return [np.searchsorted(edges, each[:, 0], side="right") for each in inputs]
