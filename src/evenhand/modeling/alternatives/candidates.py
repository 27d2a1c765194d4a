"""A candidate: how to train a model without the groups, and the model that comes of it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.modeling.alternatives.disparities import confusion_matrices
from evenhand.modeling.training.estimators import Recipe
from evenhand.modeling.training.features import Feature, Matrix, inputs
from evenhand.modeling.training.model import Model, positive_scores
from evenhand.rows.cutoff import Cutoff
from evenhand.rules.arguments import Groups, Indices
from evenhand.statistics.pairs import Flags, Floats, divide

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


@dataclass(frozen=True)
class Examples:
    """The baseline's inputs, label and group for some rows."""

    features: tuple[Feature, ...]
    matrix: Matrix
    actual: Flags
    groups: Groups

    def count(self, predicted: Flags) -> Indices:
        return confusion_matrices(self.groups, self.actual, predicted)

    def take(self, rows: Indices) -> "Examples":
        return Examples(self.features, self.matrix[rows], self.actual[rows], self.groups.take(rows))

    def inputs_of(self, features: tuple[Feature, ...]) -> Matrix:
        if features == self.features:
            return self.matrix
        names = {feature.name for feature in features}
        return self.matrix[:, [owner.name in names for owner, _ in inputs(self.features)]]

    def cell_sizes(self) -> Indices:
        """Rows by group (unknown first) and label."""
        size = len(self.groups.names) + 1
        cells = 2 * (self.groups.codes + 1) + self.actual
        return np.bincount(cells, minlength=2 * size).reshape(size, 2)


@dataclass(frozen=True)
class Fitted:
    """A trained candidate, with the one cut-off above which it selects."""

    candidate: Candidate
    model: Model

    def scores(self, rows: Examples) -> Floats:
        return positive_scores(self.model.estimator, rows.inputs_of(self.candidate.features))

    def decide(self, scores: Floats) -> Flags:
        return self.model.cutoff.decide(scores)


def fit_candidate(
    candidate: Candidate, recipe: Recipe, learning: Examples, fitting: Examples, share: float
) -> tuple[Fitted, Flags]:
    """Train it, and set its cut-off to select `share` of the fitting rows. Also whom it selects."""
    labels, weights = learning.actual, None
    if candidate.gains is not None:
        gains = candidate.gains[learning.groups.codes + 1, learning.actual.astype(np.intp)]
        labels, weights = gains > 0, np.abs(gains) / np.abs(gains).mean()
    estimator = recipe.fit(learning.inputs_of(candidate.features), labels, weights)
    scores = positive_scores(estimator, fitting.inputs_of(candidate.features))
    fitted = Fitted(
        candidate, Model(candidate.features, estimator, cutoff_selecting(scores, share))
    )
    return fitted, fitted.decide(scores)


def cutoff_selecting(scores: Floats, share: float) -> Cutoff:
    """The cut-off, halfway between two probabilities, that selects the share nearest to this."""
    values, rows = np.unique(scores, return_counts=True)
    selected = 1 - np.concatenate([[0], rows.cumsum()]) / scores.size
    thresholds = np.concatenate([[-1], (values[:-1] + values[1:]) / 2, [1]])
    return Cutoff(float(thresholds[np.abs(selected - share).argmin()]), "above")


def reweighing_gains(learning: Examples) -> Floats:
    """Kamiran and Calders's weights, under which label and group are independent."""
    sizes = learning.cell_sizes()
    known = sizes[1:]
    expected = np.outer(known.sum(axis=1), known.sum(axis=0)) / max(1, known.sum())
    weights = np.ones(sizes.shape)
    weights[1:] = np.nan_to_num(divide(expected, known), nan=1)
    return weights * [-1, 1]
