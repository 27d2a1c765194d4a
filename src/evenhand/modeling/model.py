"""A trained model, and its file."""

import re
import warnings
import zlib
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
from scipy.special import expit

from evenhand.errors import RefusedError, listing
from evenhand.executor import thread_pools
from evenhand.modeling.features import Feature, Matrix, as_frame, encode, inputs
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.rows.cutoff import MODEL_CUTOFF, Cutoff
from evenhand.statistics.pairs import Floats
from evenhand.store.model_formats import MODEL_FORMAT, upgraded_model

# What the named estimators and usual pipelines hold, beyond the types that skops trusts by itself.
_TRUSTED = [
    *("numpy.dtype", "numpy.number", "collections.OrderedDict", "collections.defaultdict"),
    *("lightgbm.basic.Booster", "lightgbm.sklearn.LGBMClassifier"),
    *("xgboost.core.Booster", "xgboost.sklearn.XGBClassifier"),
    *("sklearn.calibration._CalibratedClassifier", "sklearn.calibration._SigmoidCalibration"),
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
]
_NOTED_VERSION = re.compile(rb'"_sklearn_version": \{[^}]*"content": "\\"([\w.+]{1,30})')
# Stored models hold their scores on rows of these values, so neither may change.
_PROBES = 11
_PROBE_VALUES = np.array([0, 1, 0, 3, 1, 40, 0, 0.5, 1, 2e4, np.nan], dtype=np.float32)
_DAMAGED = (
    "The model file is damaged, or was not written by evenhand. "
    "Use the model.skops of an unchanged run."
)


@dataclass(frozen=True)
class Model:
    """A scikit-learn classifier, and how raw columns become its inputs."""

    features: tuple[Feature, ...]
    estimator: Any
    cutoff: Cutoff = MODEL_CUTOFF
    frame: tuple[Feature, ...] = ()
    """The columns of a pipeline that takes a frame. It may be kept from reading some of them."""

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def scores(self, features: pa.Table, options: ReadOptions = DEFAULT_OPTIONS) -> Floats:
        """Each row's probability of the positive outcome."""
        return self.scores_of(encode(features, self.features, options))

    def scores_of(self, matrix: Matrix) -> Floats:
        if len(matrix) == 0:
            return np.empty(0)
        # In single precision, a linear model's rounding would depend on the size of the batch.
        is_linear = hasattr(self.estimator, "decision_function")
        rows = self.arguments(matrix.astype(np.float64) if is_linear else matrix)
        with one_thread():
            if hasattr(self.estimator, "predict_proba"):
                return np.asarray(self.estimator.predict_proba(rows)[:, 1], dtype=np.float64)
            return np.asarray(expit(self.estimator.decision_function(rows)))

    def arguments(self, matrix: Matrix) -> Any:
        return as_frame(matrix, self.features, self.frame) if self.frame else matrix


def one_thread() -> AbstractContextManager[object]:
    """Keep gradient boosting on the calling thread: its own threads stall on a busy machine."""
    limit: AbstractContextManager[object] = thread_pools("openmp").limit(limits=1)
    return limit


def dump_model(model: Model) -> bytes:
    """A skops file that holds scikit-learn's objects and plain data, and no class of ours."""
    import skops.io

    stored = {
        "format_version": MODEL_FORMAT,
        "features": [asdict(feature) for feature in model.features],
        "frame": [asdict(feature) for feature in model.frame],
        "estimator": model.estimator,
        "threshold": model.cutoff.value,
        "probe_scores": _probe_scores(model),
    }
    content = bytes(skops.io.dumps(stored, compression=ZIP_DEFLATED))
    if foreign := set(skops.io.get_untrusted_types(data=content)) - set(_TRUSTED):
        raise RefusedError(
            f"The model cannot be stored, since opening it would run {listing(sorted(foreign))}. "
            "Replace that part, or leave out `out` and keep `result.alternative` yourself."
        )
    return content


def load_model(content: bytes) -> Model:
    """Open what `dump_model` wrote. A file that holds any other type is refused unopened.

    A model from another scikit-learn is used only if it still works, and gives the scores it gave.
    """
    from sklearn.exceptions import InconsistentVersionWarning

    installed = version("scikit-learn")
    written = _written_by(content) or installed
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            return _read(content, is_same_version=written == installed)
    except RefusedError:
        raise
    except ModuleNotFoundError as absent:
        raise RefusedError(f"The model needs {absent.name}. Install it.") from None
    except Exception:  # Objects restored into other classes than their own can raise anything.
        if written == installed:
            raise RefusedError(_DAMAGED) from None
        raise RefusedError(
            f"The model was stored by scikit-learn {written}, and does not work in {installed}, "
            f"which is installed. Install scikit-learn=={written}, or run the audit again to "
            "train a new model."
        ) from None


def _read(content: bytes, *, is_same_version: bool) -> Model:
    import skops.io

    if foreign := set(skops.io.get_untrusted_types(data=content)) - set(_TRUSTED):
        if not is_same_version:
            raise TypeError("Another scikit-learn keeps its models in other classes.")
        raise RefusedError(
            f"The model file holds {listing(sorted(foreign))}, which evenhand never stores. "
            "Use the model.skops of an unchanged run."
        )
    stored = upgraded_model(skops.io.loads(content, trusted=_TRUSTED))
    features, frame = (tuple(Feature(**f) for f in stored[key]) for key in ("features", "frame"))
    cutoff = replace(MODEL_CUTOFF, value=stored["threshold"])
    model = Model(features, stored["estimator"], cutoff, frame)
    recorded = stored["probe_scores"]
    if not np.allclose(_probe_scores(model)[: len(recorded)], recorded, rtol=0, atol=1e-9):
        raise ValueError("The model's scores have changed.")
    return model


def _probe_scores(model: Model) -> Floats:
    """The scores of a few made-up rows."""
    places = np.arange(_PROBES)[:, np.newaxis] * np.arange(1, len(inputs(model.features)) + 1)
    probes = _PROBE_VALUES[places % _PROBE_VALUES.size]
    try:
        return model.scores_of(probes)
    except ValueError:  # A classifier from Python may take no missing value, or no new category.
        return model.scores_of(np.nan_to_num(probes) + 1)


def _written_by(content: bytes) -> str | None:
    """The version that scikit-learn noted in its objects, read without restoring them."""
    try:
        with ZipFile(BytesIO(content)) as archive:
            noted = _NOTED_VERSION.search(archive.read("schema.json"))
    except (BadZipFile, KeyError, zlib.error):
        raise RefusedError(_DAMAGED) from None
    return noted[1].decode() if noted else None
