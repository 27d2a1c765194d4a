"""The kinds of model, their default grids, and fitting them side by side."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from evenhand.audit_file.study import GridValue, ModelSettings
from evenhand.errors import RefusedError, suggestion
from evenhand.modeling.features import Feature, Matrix
from evenhand.modeling.model import Model, one_thread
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


_KINDS: dict[str, _Kind] = {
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
    "lightgbm": _Kind(
        "lightgbm:LGBMClassifier", {"num_leaves": [8, 31]}, {"n_jobs": 1, "verbose": -1}
    ),
    "xgboost": _Kind(
        "xgboost:XGBClassifier", {"max_depth": [3, 6], "learning_rate": [0.1]}, {"n_jobs": 1}
    ),
}


@dataclass(frozen=True)
class Recipe:
    """All that decides a model, apart from the rows that it learns from."""

    estimator: Any
    """A kind's name, or the user's own classifier."""
    parameters: Parameters
    seed: int
    features: tuple[Feature, ...]
    """All that it may be given."""

    @property
    def takes_weights(self) -> bool:
        return bool(has_fit_parameter(_last_step(_untrained(self.estimator))[1], "sample_weight"))

    def fit(
        self, features: tuple[Feature, ...], matrix: Matrix, actual: Flags, weights: Floats | None
    ) -> Model:
        """On the inputs of some of its features. A classifier that takes no weights gets none."""
        classifier = _untrained(self.estimator)
        keys = classifier.get_params()
        seeds = {key: self.seed % 2**32 for key in keys if key.endswith("random_state")}
        classifier.set_params(**seeds | self.parameters)
        is_pipeline = any(isinstance(each, Pipeline) for each in (classifier, *keys.values()))
        if self.estimator == "logistic_regression":
            classifier = _filled_and_scaled(classifier)
        if self.estimator == "gradient_boosting":
            # It cannot bin a column that is missing in every row that it is given.
            matrix = np.where(np.isnan(matrix).all(axis=0), np.float32(0), matrix)
        model = Model(features, classifier, frame=self.features if is_pipeline else ())
        path, last = _last_step(classifier)
        is_weighted = weights is not None and self.takes_weights
        try:
            with one_thread():
                more = {f"{path}sample_weight": weights} if is_weighted else {}
                classifier.fit(model.arguments(matrix), actual, **more)
        except MemoryError:
            raise
        except Exception as error:  # Each library has errors of its own.
            cause = str(error).strip().partition("\n")[0]
            raise RefusedError(
                f"model: {type(last).__name__} cannot be fitted with {self.parameters}: {cause}"
                + (" In YAML, None is written null." if "'None'" in cause else "")
            ) from None
        # Early stopping leaves its scorer and a bound method behind, which cannot be stored.
        for leftover in ("_scorer", "_raw_predict"):
            vars(last).pop(leftover, None)
        return model


def _untrained(estimator: Any) -> Any:
    if isinstance(estimator, str):
        try:
            return resolve_name(_KINDS[estimator].classifier)(**_KINDS[estimator].defaults)
        except ImportError:
            raise RefusedError(f"To train {estimator}, install evenhand[{estimator}].") from None
    if not any(hasattr(estimator, name) for name in ("predict_proba", "decision_function")):
        raise RefusedError("model.estimator must be a classifier that gives scores, or end in one.")
    last = _last_step(estimator := clone(estimator))[1]
    if kind := _KINDS.get(type(last).__module__.partition(".")[0]):
        last.set_params(**kind.defaults)  # The study shares out the cores, and prints nothing.
    return estimator


def _last_step(classifier: Any, path: str = "") -> tuple[str, Any]:
    """The prefix of its parameters, and the classifier that a pipeline ends in."""
    if isinstance(classifier, Pipeline):
        return _last_step(classifier[-1], f"{path}{classifier.steps[-1][0]}__")
    return path, classifier


def grid_points(model: ModelSettings) -> list[Parameters]:
    """The grid in `GridSearchCV`'s order. The user's own classifier has none by default."""
    default = _KINDS[model.estimator].grid if isinstance(model.estimator, str) else {}
    grid = default if model.grid is None else model.grid
    known = _untrained(model.estimator).get_params().keys() - _NOT_SEARCHED
    if name := next((name for name in grid if name not in known), None):
        raise RefusedError(
            f"model.grid: {model.estimator} has no parameter {name!r} to search. "
            + suggestion(name, sorted(known))
        )
    return list(ParameterGrid(dict(grid)))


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
