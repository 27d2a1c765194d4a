"""Choose a model's parameters on the first repeat's training rows, and train it.

The grid search gives `GridSearchCV`'s scores, and grows each distinct tree only once.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from evenhand.audit_file.study import EstimatorName, ModelSettings
from evenhand.errors import RefusedError
from evenhand.modeling.estimators import Parameters, Recipe, grid_points, on_local_cores
from evenhand.modeling.features import Feature, Matrix, encode, inputs, learn_feature
from evenhand.modeling.model import Model, one_thread, positive_scores
from evenhand.modeling.sample import Sample, Split, Splitter, learning_rows, numbered, repeat_random
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.rules.arguments import Groups, Indices
from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class Examples:
    """Some rows' inputs, labels and groups."""

    features: tuple[Feature, ...]
    matrix: Matrix
    actual: Flags
    groups: Groups

    def take(self, rows: Indices) -> "Examples":
        return Examples(self.features, self.matrix[rows], self.actual[rows], self.groups.take(rows))

    def inputs_of(self, features: tuple[Feature, ...]) -> Matrix:
        if features == self.features:
            return self.matrix
        names = {feature.name for feature in features}
        return self.matrix[:, [owner.name in names for owner, _ in inputs(self.features)]]

    def scores(self, model: Model) -> Floats:
        return positive_scores(model.estimator, self.inputs_of(model.features))

    def decisions(self, model: Model) -> Flags:
        return model.cutoff.decide(self.scores(model))

    def tabulate(self, *decisions: Flags) -> Indices:
        """The rows by group (unknown first), label, and then decision if one is given."""
        return self.groups.tabulate(self.actual, *decisions)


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

    def scored(self, rows: Indices) -> tuple[Floats, Flags]:
        """The model's scores and decisions for some of the sample's rows."""
        scores = self.examples.take(rows).scores(self.model)
        return scores, self.model.cutoff.decide(scores)

    def again(self, split: Split, learned: Indices) -> Self:
        """With the same parameters, on another split."""
        estimator = self.recipe.fit(self.examples.matrix[learned], self.examples.actual[learned])
        model = replace(self.model, estimator=estimator)
        return replace(self, model=model, split=split, learned=learned)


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
    learned = learning_rows(split.trained, sample.actual, random, balance=settings.balance)
    folds = _fold_numbers(sample.actual[learned], sample.units[learned], settings.cv)

    features = tuple(learn_feature(name, table[name], options) for name in settings.features)
    examples = Examples(features, encode(table, features, options), sample.actual, sample.groups)
    _refuse_copy_of_target(examples, sample.labelled)

    matrix, actual = examples.matrix[learned], sample.actual[learned]
    grid = _search(settings.estimator, points, matrix, actual, folds, seed)
    recipe = Recipe(settings.estimator, points[grid["chosen"].argmax()], seed)
    model = Model(features, recipe.fit(matrix, actual))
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


def _search(
    estimator: EstimatorName,
    points: Sequence[Parameters],
    matrix: Matrix,
    actual: Flags,
    folds: Indices,
    seed: int,
) -> pd.DataFrame:
    """Each point's cross-validated accuracy. The first of the best is `chosen`."""
    recipes = [Recipe(estimator, point, seed) for point in points]
    families = _families(recipes)

    def score_family(task: tuple[int, list[int]]) -> list[float]:
        fold, family = task
        return _accuracies([recipes[point] for point in family], matrix, actual, folds == fold)

    accuracy = np.empty((len(points), folds.max() + 1))
    tasks = [(fold, family) for fold in range(accuracy.shape[1]) for family in families]
    results = on_local_cores(score_family, tasks, rows=len(matrix))
    for (fold, family), accuracies in zip(tasks, results, strict=True):
        accuracy[family, fold] = accuracies
    return _table(points, accuracy)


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


def _accuracies(
    family: Sequence[Recipe], matrix: Matrix, actual: Flags, tested: Flags
) -> list[float]:
    # Trees scan one feature at a time, which is faster when its values lie together.
    learning, testing = np.asfortranarray(matrix[~tested]), matrix[tested]
    grown: list[tuple[_Limits, Any, float]] = []
    accuracies = []
    for recipe in family:
        limits = _Limits.of(recipe)
        accuracy = next(
            (known for used, tree, known in grown if limits and limits.regrow(tree, used)), None
        )
        if accuracy is None:
            fitted = recipe.fit(learning, actual[~tested])
            with one_thread():
                accuracy = float(np.mean(fitted.predict(testing) == actual[tested]))
            if limits:
                grown.append((limits, fitted.tree_, accuracy))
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
