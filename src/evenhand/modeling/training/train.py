"""Search the grid and fit the delivered model, on the first repeat's training rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.audit_file.study import ModelSettings
from evenhand.errors import RefusedError
from evenhand.modeling.sample import (
    TRAIN_FIT_MEASURE,
    TRAIN_MEASURE,
    Sample,
    Split,
    Splitter,
    learning_rows,
    repeat_random,
)
from evenhand.modeling.training.estimators import Parameters, Recipe, grid_points
from evenhand.modeling.training.features import Feature, Matrix, encode, inputs, learn_features
from evenhand.modeling.training.grid_search import fold_numbers, search
from evenhand.modeling.training.model import Model, positive_scores
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.rows.cutoff import MODEL_CUTOFF
from evenhand.rules.arguments import Indices
from evenhand.statistics.pairs import Flags


@dataclass(frozen=True)
class Training:
    """The delivered model, how it was chosen, and what further repeats need to refit it."""

    model: Model
    grid: pd.DataFrame
    split: Split
    learned: Indices
    """The training rows that were left after balancing, in the order of the search."""
    predicted: Flags
    """The model's decisions on the measured rows."""
    recipe: Recipe
    balance: bool
    matrix: Matrix

    @property
    def parameters(self) -> Parameters:
        return self.recipe.parameters


def train(
    sample: Sample,
    model: ModelSettings,
    *,
    seed: int,
    with_mitigation: bool,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Training:
    """Train on half of the rows. With mitigation, half of the rest is kept to fit thresholds."""
    points = grid_points(model)
    random = repeat_random(seed, 0)
    split = Splitter(sample, TRAIN_FIT_MEASURE if with_mitigation else TRAIN_MEASURE).split(random)
    learned = learning_rows(split.trained, sample.actual, random, balance=model.balance)
    actual = sample.actual[learned]
    folds = fold_numbers(actual, sample.units[learned], model.cv)

    features = learn_features(sample.features, model.features, options)
    matrix = encode(sample.features, features, options)
    _refuse_copy_of_target(matrix, features, sample.actual)

    grid = search(model.estimator, points, matrix[learned], actual, folds, seed)
    recipe = Recipe(model.estimator, points[grid["chosen"].argmax()], seed)
    fitted = recipe.fit(matrix[learned], actual)
    return Training(
        model=Model(features, fitted),
        grid=grid,
        split=split,
        learned=learned,
        predicted=MODEL_CUTOFF.decide(positive_scores(fitted, matrix[split.measured])),
        recipe=recipe,
        balance=model.balance,
        matrix=matrix,
    )


def _refuse_copy_of_target(matrix: Matrix, features: tuple[Feature, ...], actual: Flags) -> None:
    if_positive, if_negative = matrix[actual.argmax()], matrix[actual.argmin()]
    owners = [feature for feature, _ in inputs(features)]
    for column in np.flatnonzero(if_positive != if_negative):
        copy = np.where(actual, if_positive[column], if_negative[column])
        if np.array_equal(matrix[:, column], copy):
            raise RefusedError(
                f"The feature {owners[column].name!r} is the target, or a copy of it: it gives "
                "away every row's outcome. Take it out of model.features."
            )
