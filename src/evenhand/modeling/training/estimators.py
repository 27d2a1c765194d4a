"""The kinds of model, their default grids, and fitting one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evenhand.audit_file.study import EstimatorName, GridValue, ModelSettings
from evenhand.errors import RefusedError, suggestion
from evenhand.modeling.training.cores import one_thread
from evenhand.modeling.training.features import Matrix
from evenhand.statistics.pairs import Flags, Floats

Parameters = dict[str, GridValue]

_NOT_SEARCHED = {"n_jobs", "random_state", "verbose", "warm_start"}


@dataclass(frozen=True)
class _Kind:
    module: str
    name: str
    grid: Mapping[str, Sequence[GridValue]]
    defaults: Parameters


_KINDS: dict[EstimatorName, _Kind] = {
    "decision_tree": _Kind(
        "sklearn.tree",
        "DecisionTreeClassifier",
        {
            "criterion": ["gini", "entropy"],
            "max_depth": list(range(3, 16)),
            "min_samples_leaf": [2, 3, 4, 5],
            "min_samples_split": [2, 3, 4, 5],
        },
        {},
    ),
    "logistic_regression": _Kind(
        "sklearn.linear_model",
        "LogisticRegression",
        {"C": [0.01, 0.1, 1.0, 10.0]},
        {"max_iter": 1000},
    ),
    "random_forest": _Kind(
        "sklearn.ensemble",
        "RandomForestClassifier",
        {"max_depth": [6, 12], "min_samples_leaf": [2, 5]},
        {},
    ),
    "gradient_boosting": _Kind(
        "sklearn.ensemble",
        "HistGradientBoostingClassifier",
        {"max_depth": [3, 6], "min_samples_leaf": [2, 20]},
        {},
    ),
}


@dataclass(frozen=True)
class Recipe:
    """All that decides a model, apart from the rows that it learns from."""

    estimator: EstimatorName
    parameters: Parameters
    seed: int

    def fit(self, matrix: Matrix, actual: Flags, weights: Floats | None = None) -> Any:
        kind = _KINDS[self.estimator]
        classifier = _class_of(kind)(
            **(kind.defaults | self.parameters), random_state=self.seed % 2**32
        )
        weight_key = "sample_weight"
        if self.estimator == "logistic_regression":
            classifier = _filled_and_scaled(classifier)
            weight_key = "logisticregression__sample_weight"
        if self.estimator == "gradient_boosting":
            # It cannot bin a column that is missing in every row that it is given.
            matrix = np.where(np.isnan(matrix).all(axis=0), np.float32(0), matrix)
        try:
            with one_thread():
                return classifier.fit(matrix, actual, **{weight_key: weights})
        except (ValueError, TypeError, OverflowError) as error:
            cause = str(error).splitlines()[0]
            raise RefusedError(
                f"model.grid: {self.estimator} cannot be fitted with {self.parameters}: {cause}"
            ) from None


def grid_points(model: ModelSettings) -> list[Parameters]:
    """The grid in `GridSearchCV`'s order. Unknown names and impossible values are refused."""
    kind = _KINDS[model.estimator]
    grid = kind.grid if model.grid is None else model.grid
    known = _class_of(kind)().get_params().keys() - _NOT_SEARCHED
    for name, values in grid.items():
        if name not in known:
            raise RefusedError(
                f"model.grid: {model.estimator} has no parameter {name!r} to search. "
                + suggestion(name, sorted(known))
            )
        for value in values:
            _check_value(kind, name, value)
    return list(ParameterGrid(dict(grid)))


def _check_value(kind: _Kind, name: str, value: GridValue) -> None:
    """`fit` checks its parameters before its rows, so fitting no rows checks them at no cost."""
    try:
        _class_of(kind)(**{name: value}).fit(np.empty((0, 1)), np.empty(0))
    except ValueError as error:
        if f"{name!r} parameter" in str(error):
            raise RefusedError(f"model.grid: {error} In YAML, None is written null.") from None


def _class_of(kind: _Kind) -> Any:
    return getattr(import_module(kind.module), kind.name)


def _filled_and_scaled(classifier: Any) -> Any:
    """The other estimators take missing values and any scale as they come."""
    from sklearn.impute import SimpleImputer

    filler = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return make_pipeline(filler, StandardScaler(), classifier)
