"""Choose a model's parameters on the first repeat's training rows, and train it.

The grid search gives `GridSearchCV`'s scores, and grows each distinct tree only once.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from evenhand.audit_file.study import ModelSettings
from evenhand.errors import RefusedError
from evenhand.modeling.estimators import Parameters, Recipe, grid_points, on_local_cores
from evenhand.modeling.features import Feature, Matrix, encode, inputs, learn_feature
from evenhand.modeling.model import Model
from evenhand.modeling.sample import (
    Sample,
    Split,
    Splitter,
    learning_rows,
    numbered,
    part_of,
    repeat_random,
)
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.rows.cutoff import Cutoff
from evenhand.rules.arguments import Groups, Indices
from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class Examples:
    """Some rows' inputs, labels and groups."""

    features: tuple[Feature, ...]
    matrix: Matrix
    actual: Flags
    groups: Groups
    weights: Floats | None = None

    def take(self, rows: Indices) -> "Examples":
        groups, weights = self.groups.take(rows), part_of(self.weights, rows)
        return Examples(self.features, self.matrix[rows], self.actual[rows], groups, weights)

    def inputs_of(self, features: tuple[Feature, ...]) -> Matrix:
        if features == self.features:
            return self.matrix
        names = {feature.name for feature in features}
        return self.matrix[:, [owner.name in names for owner, _ in inputs(self.features)]]

    def scored(self, model: Model) -> tuple[Floats, Flags]:
        scores = model.scores_of(self.inputs_of(model.features))
        return scores, model.cutoff.decide(scores)

    def selecting(self, model: Model, share: float) -> Model:
        """The model with the cut-off that selects the nearest share of these rows."""
        return replace(model, cutoff=cutoff_selecting(self.scored(model)[0], share, self.weights))

    def tabulate(self) -> Floats:
        """The rows' weight by group (unknown first) and label."""
        return self.groups.tabulate(self.actual, weights=self.weights)

    def fit(self, recipe: Recipe) -> Model:
        return recipe.fit(self.features, self.matrix, self.actual, self.weights)


def cutoff_selecting(scores: Floats, share: float, weights: Floats | None = None) -> Cutoff:
    """The cut-off, halfway between two probabilities, that selects the share nearest to this."""
    values, places = np.unique(scores, return_inverse=True)
    under = np.append(0, np.bincount(places, weights).cumsum())
    thresholds = np.concatenate([[-1], (values[:-1] + values[1:]) / 2, [1]])
    return Cutoff(float(thresholds[np.abs(1 - under / under[-1] - share).argmin()]), "above")


@dataclass(frozen=True)
class Training:
    """A model, how it was chosen, and what further repeats need to train it again."""

    model: Model
    grid: pd.DataFrame
    recipe: Recipe
    balance: bool
    examples: Examples
    """Every row of the sample."""
    split: Split
    learned: Indices
    """The training rows that were left after balancing, in the order of the search."""


def scored(
    sample: Sample, training: Training | None, rows: Indices, model: Model | None = None
) -> tuple[Floats | None, Flags]:
    """A model's scores and decisions for some of the sample's rows; by default the baseline's."""
    if model is None and sample.decisions is not None:
        return part_of(sample.scores, rows), sample.decisions[rows]
    assert training
    return training.examples.take(rows).scored(model or training.model)


def train(
    sample: Sample,
    table: pa.Table,
    settings: ModelSettings,
    *,
    seed: int,
    with_mitigation: bool,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Training:
    """Train on half of the labelled rows, whose raw features are in `table`.

    With mitigation, half of the rest is kept to fit thresholds.
    """
    points = grid_points(settings)
    random = repeat_random(seed, 0)
    split = Splitter(sample, trains=True, fits=with_mitigation).split(random)
    learned = learning_rows(split.trained, sample, random, balance=settings.balance)
    folds = _fold_numbers(sample.actual[learned], sample.units[learned], settings.cv)

    features = tuple(learn_feature(name, table[name], options) for name in settings.features)
    matrix = encode(table, features, options)
    examples = Examples(features, matrix, sample.actual, sample.groups, sample.weights)
    _refuse_copy_of_target(examples, np.flatnonzero(sample.labels >= 0))

    recipes = [Recipe(settings.estimator, point, seed, features) for point in points]
    learning = examples.take(learned)
    grid = _search(recipes, learning, folds)
    recipe = recipes[grid["chosen"].argmax()]
    model = learning.fit(recipe)
    return Training(model, grid, recipe, settings.balance, examples, split, learned)


def _refuse_copy_of_target(examples: Examples, labelled: Indices) -> None:
    matrix, actual = examples.matrix, examples.actual[labelled]
    if_positive, if_negative = matrix[labelled[[actual.argmax(), actual.argmin()]]]
    owners = [feature for feature, _ in inputs(examples.features)]
    for column in np.flatnonzero(if_positive != if_negative):
        copy = np.where(actual, if_positive[column], if_negative[column])
        if np.array_equal(matrix[labelled, column], copy):
            raise RefusedError(
                f"The feature {owners[column].name!r} is the target, or a copy of it: it gives "
                "away every row's outcome. Take it out of model.features."
            )


def _fold_numbers(actual: Flags, units: NDArray[Any], folds: int) -> Indices:
    """Each row's stratified fold. The rows of a person or cluster share one."""
    unit, first_rows = numbered(units)
    labels = actual[first_rows]
    rarer = min(labels.sum(), (~labels).sum())
    if rarer < folds:
        raise RefusedError(
            f"model.cv is {folds}, but the half of the rows that trains has only {rarer} people "
            "with one of the outcomes. Lower model.cv (2 at least), or bring more labelled rows."
        )
    numbers = np.empty(labels.size, dtype=np.intp)
    for fold, (_, tested) in enumerate(StratifiedKFold(folds).split(labels, labels)):
        numbers[tested] = fold
    return numbers[unit]


def _search(recipes: Sequence[Recipe], examples: Examples, folds: Indices) -> pd.DataFrame:
    """Each point's cross-validated accuracy. The first of the best is `chosen`."""
    families = _families(recipes)

    def score_family(task: tuple[int, list[int]]) -> list[float]:
        fold, family = task
        return _accuracies([recipes[point] for point in family], examples, folds == fold)

    accuracy = np.empty((len(recipes), folds.max() + 1))
    tasks = [(fold, family) for fold in range(accuracy.shape[1]) for family in families]
    results = on_local_cores(score_family, tasks, rows=len(folds))
    for (fold, family), accuracies in zip(tasks, results, strict=True):
        accuracy[family, fold] = accuracies
    return _table([recipe.parameters for recipe in recipes], accuracy)


def _families(recipes: Sequence[Recipe]) -> list[list[int]]:
    """Points that differ only in where a tree must stop, the least restricted first."""
    families = defaultdict(list)
    for point, recipe in enumerate(recipes):
        if (limits := _Limits.of(recipe)) is None:
            families[str(point)].append((0.0, 0, point))
        else:
            rest = recipe.parameters | {"max_depth": None, "min_samples_split": None}
            families[repr(rest)].append((-limits.depth, limits.split, point))
    return [[point for *_, point in sorted(family)] for family in families.values()]


def _accuracies(family: Sequence[Recipe], examples: Examples, tested: Flags) -> list[float]:
    learning, testing = (examples.take(np.flatnonzero(side)) for side in (~tested, tested))
    # Trees scan one feature at a time, which is faster when its values lie together.
    learning = replace(learning, matrix=np.asfortranarray(learning.matrix))
    grown: list[tuple[_Limits, Any, float]] = []
    accuracies = []
    for recipe in family:
        limits = _Limits.of(recipe)
        accuracy = next(
            (known for used, tree, known in grown if limits and limits.regrow(tree, used)), None
        )
        if accuracy is None:
            model = learning.fit(recipe)
            is_right = testing.scored(model)[1] == testing.actual
            accuracy = float(np.average(is_right, weights=testing.weights))
            if limits:
                grown.append((limits, model.estimator.tree_, accuracy))
        accuracies.append(accuracy)
    return accuracies


@dataclass(frozen=True)
class _Limits:
    """A tree tries to split a node when it is less deep than `depth` and has `split` rows."""

    depth: float
    split: int

    @staticmethod
    def of(recipe: Recipe) -> "_Limits | None":
        given = recipe.parameters
        depth = given.get("max_depth")
        leaf, split = given.get("min_samples_leaf", 1), given.get("min_samples_split", 2)
        # Pruning hides how far a tree grew.
        if recipe.estimator != "decision_tree" or given.get("ccp_alpha"):
            return None
        if not (isinstance(leaf, int) and isinstance(split, int)):
            return None
        return _Limits(depth if isinstance(depth, int) else math.inf, max(split, 2 * leaf))

    def regrow(self, tree: Any, used: "_Limits") -> bool:
        """Whether these limits give the tree that `used` gave.

        They must try the very same nodes. Cutting a deeper tree short is not enough, since each
        try uses up random numbers, and those break the ties in later nodes.
        """
        if self == used:
            return True
        if self.depth != used.depth and tree.max_depth >= min(self.depth, used.depth):
            return False
        low, high = sorted([self.split, used.split])
        mixed = tree.n_node_samples[tree.impurity > 0]
        return not np.any((low <= mixed) & (mixed < high))


def _table(points: Sequence[Parameters], accuracy: Floats) -> pd.DataFrame:
    columns = {name: [point[name] for point in points] for name in points[0]}
    table = pd.DataFrame({name: _one_type(values) for name, values in columns.items()})
    means = accuracy.mean(axis=1)
    return table.assign(
        mean_accuracy=means,
        sd_accuracy=accuracy.std(axis=1),
        chosen=np.arange(len(points)) == means.argmax(),
    )


def _one_type(values: list[Any]) -> list[Any]:
    """Parquet columns have one type, so a mix such as 3, None and "sqrt" is stored as text."""
    return values if len(set(map(type, values))) == 1 else list(map(str, values))
