"""The kinds of model, their default grids, and fitting them side by side."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evenhand.audit_file.study import EstimatorName, GridValue, ModelSettings
from evenhand.errors import RefusedError, suggestion
from evenhand.modeling.features import Matrix
from evenhand.modeling.model import one_thread
from evenhand.statistics.pairs import Flags, Floats

Parameters = dict[str, GridValue]
Item = TypeVar("Item")
Result = TypeVar("Result")

_ROWS_WORTH_THREADS = 2_000
_NOT_SEARCHED = {"n_jobs", "random_state", "verbose", "warm_start"}


@dataclass(frozen=True)
class _Kind:
    classifier: str
    """Its class by name, so that only the one in use is loaded."""
    grid: Mapping[str, Sequence[GridValue]]
    defaults: Parameters = field(default_factory=dict)

    def make(self, **parameters: GridValue) -> Any:
        return resolve_name(self.classifier)(**(self.defaults | parameters))


_KINDS: dict[EstimatorName, _Kind] = {
    "decision_tree": _Kind(
        "sklearn.tree:DecisionTreeClassifier",
        {
            "criterion": ["gini", "entropy"],
            "max_depth": list(range(3, 16)),
            "min_samples_leaf": [2, 3, 4, 5],
            "min_samples_split": [2, 3, 4, 5],
        },
    ),
    "logistic_regression": _Kind(
        "sklearn.linear_model:LogisticRegression", {"C": [0.01, 0.1, 1.0, 10.0]}, {"max_iter": 1000}
    ),
    "random_forest": _Kind(
        "sklearn.ensemble:RandomForestClassifier",
        {"max_depth": [6, 12], "min_samples_leaf": [2, 5]},
    ),
    "gradient_boosting": _Kind(
        "sklearn.ensemble:HistGradientBoostingClassifier",
        {"max_depth": [3, 6], "min_samples_leaf": [2, 20]},
    ),
}


@dataclass(frozen=True)
class Recipe:
    """All that decides a model, apart from the rows that it learns from."""

    estimator: EstimatorName
    parameters: Parameters
    seed: int

    def fit(self, matrix: Matrix, actual: Flags, weights: Floats | None = None) -> Any:
        classifier = _KINDS[self.estimator].make(**self.parameters, random_state=self.seed % 2**32)
        weight_key = "sample_weight"
        if self.estimator == "logistic_regression":
            classifier = _filled_and_scaled(classifier)
            weight_key = "logisticregression__sample_weight"
        if self.estimator == "gradient_boosting":
            # It cannot bin a column that is missing in every row that it is given.
            matrix = np.where(np.isnan(matrix).all(axis=0), np.float32(0), matrix)
        try:
            with one_thread():
                classifier.fit(matrix, actual, **{weight_key: weights})
        except (ValueError, TypeError, OverflowError) as error:
            cause = str(error).splitlines()[0]
            raise RefusedError(
                f"model.grid: {self.estimator} cannot be fitted with {self.parameters}: {cause}"
            ) from None
        # Early stopping leaves its scorer and a bound method behind, which cannot be stored.
        for leftover in ("_scorer", "_raw_predict"):
            vars(classifier).pop(leftover, None)
        return classifier


def grid_points(model: ModelSettings) -> list[Parameters]:
    """The grid in `GridSearchCV`'s order. Unknown names and impossible values are refused."""
    kind = _KINDS[model.estimator]
    grid = kind.grid if model.grid is None else model.grid
    known = kind.make().get_params().keys() - _NOT_SEARCHED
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
        kind.make(**{name: value}).fit(np.empty((0, 1)), np.empty(0))
    except ValueError as error:
        if f"{name!r} parameter" in str(error):
            raise RefusedError(f"model.grid: {error} In YAML, None is written null.") from None


def _filled_and_scaled(classifier: Any) -> Any:
    """The other estimators take missing values and any scale as they come."""
    from sklearn.impute import SimpleImputer

    filler = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return make_pipeline(filler, StandardScaler(), classifier)


def on_local_cores(
    function: Callable[[Item], Result], items: Sequence[Item], *, rows: int
) -> Iterator[Result]:
    """An ordered map on threads, which start at once, share the rows and end with the process.

    Trees grow and arrays sort outside the interpreter's lock. With few rows the time goes on
    Python itself, and threads would only wait for each other.
    """
    jobs = -1 if rows >= _ROWS_WORTH_THREADS else 1
    threads = Parallel(jobs, backend="threading", return_as="generator")
    # scikit-learn changes the warnings filters and puts them back, which threads do out of order.
    with warnings.catch_warnings():
        yield from threads(delayed(function)(item) for item in items)
