"""A trained model, and its file."""

from dataclasses import asdict, dataclass
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile

import numpy as np
import pyarrow as pa

from evenhand.errors import RefusedError, listing
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.statistics.pairs import Flags, Floats
from evenhand.training.cores import one_thread
from evenhand.training.features import Feature, Matrix, encode

CUT_OFF = 0.5
FORMAT_VERSION = 1

# What the four estimators hold, beyond the types that skops trusts by itself.
_TRUSTED = [
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
]


@dataclass(frozen=True)
class Model:
    """A scikit-learn classifier, and how raw columns become its inputs."""

    features: tuple[Feature, ...]
    estimator: Any

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def scores(self, features: pa.Table, options: ReadOptions = DEFAULT_OPTIONS) -> Floats:
        """Each row's probability of the positive outcome."""
        return positive_scores(self.estimator, encode(features, self.features, options))

    def predict(self, features: pa.Table, options: ReadOptions = DEFAULT_OPTIONS) -> Flags:
        """Each row's decision before any mitigation."""
        return self.scores(features, options) > CUT_OFF


def positive_scores(fitted: Any, matrix: Matrix) -> Floats:
    """The probability of the positive outcome for each row."""
    if len(matrix) == 0:
        return np.empty(0)
    # In single precision, a linear model's rounding would depend on the size of the batch.
    inputs = matrix.astype(np.float64) if hasattr(fitted, "decision_function") else matrix
    with one_thread():
        return np.asarray(fitted.predict_proba(inputs)[:, 1], dtype=np.float64)


def dump_model(model: Model) -> bytes:
    """A skops file that holds scikit-learn's objects and plain data, and no class of ours."""
    import skops.io

    stored = {
        "format_version": FORMAT_VERSION,
        "features": [asdict(feature) for feature in model.features],
        "estimator": model.estimator,
    }
    return bytes(skops.io.dumps(stored, compression=ZIP_DEFLATED))


def load_model(content: bytes) -> Model:
    """Open what `dump_model` wrote. A file that holds any other type is refused unopened."""
    import skops.io

    try:
        if foreign := set(skops.io.get_untrusted_types(data=content)) - set(_TRUSTED):
            raise RefusedError(
                f"The model file holds {listing(sorted(foreign))}, which evenhand never stores. "
                "Use the model.skops of an unchanged run."
            )
        stored = skops.io.loads(content, trusted=_TRUSTED)
        if stored["format_version"] > FORMAT_VERSION:
            raise RefusedError(
                f"The model has format {stored['format_version']}, and this evenhand reads up to "
                f"{FORMAT_VERSION}. Upgrade evenhand."
            )
        features = tuple(Feature(**feature) for feature in stored["features"])
        return Model(features, stored["estimator"])
    except (BadZipFile, KeyError, TypeError):
        raise RefusedError(
            "The model file is damaged, or was not written by evenhand. "
            "Use the model.skops of an unchanged run."
        ) from None
