"""Raw columns as a model's inputs: a number stays one, and text becomes a 0/1 per category."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.errors import RefusedError, refuse_rows
from evenhand.labels import label_key, usual_spellings
from evenhand.readers.options import ReadOptions
from evenhand.readers.values import to_labels, to_numbers
from evenhand.rows.batch import Batch
from evenhand.rows.kinds import kind_of
from evenhand.rules.arguments import Indices
from evenhand.statistics.pairs import Floats

Matrix = NDArray[np.float32]

MOST_CATEGORIES = 100
# A rarer value teaches a model nothing, and could name a person in the model file or the report.
FEWEST_ROWS = 5


@dataclass(frozen=True)
class Feature:
    """How a column was read in training. Stored models hold these fields."""

    name: str
    categories: tuple[str, ...] | None
    """None for a number. Any other text counts as none of these."""
    has_missing: bool


def inputs(features: Sequence[Feature]) -> list[tuple[Feature, str | None]]:
    """The feature and category behind each input. None is a number, or a missing category."""
    return [(feature, category) for feature in features for category in _inputs_of(feature)]


def encode(table: pa.Table, features: Sequence[Feature], options: ReadOptions) -> Matrix:
    """The inputs of each row, with NaN for a missing number."""
    matrix = np.zeros((table.num_rows, len(inputs(features))), dtype=np.float32)
    start = 0
    for feature in features:
        if feature.categories is None:
            matrix[:, start] = _numbers(feature.name, table[feature.name], options)
        else:
            places = _places(feature, table[feature.name])
            known = np.flatnonzero(places >= 0)
            matrix[known, start + places[known]] = 1
        start += len(_inputs_of(feature))
    return matrix


def as_frame(matrix: Matrix, features: Sequence[Feature], columns: Sequence[Feature]) -> Any:
    """The inputs as numbers and text again, for a pipeline that picks its `columns` by name.

    One that is not among the `features` is the same for everyone, so that it can tell nothing.
    """
    frame, owners = {}, [owner for owner, _ in inputs(features)]
    for column in columns:
        own = matrix[:, [owner == column for owner in owners]]
        own = own if column in features else np.ones((len(matrix), 1), np.float32)
        if column.categories is None:
            frame[column.name] = own[:, 0].astype(float)
        else:
            labels = pd.array([*_inputs_of(column), "(other)"], dtype="str")
            frame[column.name] = labels[np.where(own.any(axis=1), own.argmax(axis=1), -1)]
    return pd.DataFrame(frame)


def _inputs_of(feature: Feature) -> tuple[str | None, ...]:
    if feature.categories is None:
        return (None,)
    return (*feature.categories, None) if feature.has_missing else feature.categories


def learn_feature(name: str, column: Any, options: ReadOptions) -> Feature:
    """Decide, once for the life of the model, whether a column is a number or categories."""
    kind = options.kind_of(name) or kind_of(Batch(pa.table({name: column}), options), name)
    if kind in ("quantity", None):
        return Feature(name, None, bool(np.isnan(_numbers(name, column, options)).any()))
    labels = to_labels(column)
    if labels.categories.empty:
        raise RefusedError(f"The feature {name!r} is empty. Take it out of model.features.")
    if kind == "time":
        raise RefusedError(
            f"The feature {name!r} holds dates, which new rows would not share. Take it out of "
            "model.features, or give a number in its place, such as an age in days."
        )
    spellings = labels.value_counts().to_dict()
    rows: Counter[str] = Counter()
    for spelling, usual in sorted(usual_spellings(spellings).items()):
        rows[usual] += spellings[spelling]
    common = [label for label, n in rows.most_common(MOST_CATEGORIES) if n >= FEWEST_ROWS]
    if not common:
        raise RefusedError(
            f"The feature {name!r} is not a number, and none of its values occurs {FEWEST_ROWS} "
            "times, so a model cannot learn from it. Take it out of model.features."
        )
    return Feature(name, tuple(sorted(common)), bool(labels.isna().any()))


def _numbers(name: str, column: Any, options: ReadOptions) -> Floats:
    parsed = to_numbers(column, options=options, column=name)
    refuse_rows(
        parsed.unreadable | (np.abs(parsed.values) > np.finfo(np.float32).max),
        f"The feature {name!r} is a number, but cannot be read as one",
        "Correct those cells, or empty them.",
    )
    return parsed.values


def _places(feature: Feature, column: Any) -> Indices:
    """Each row's place among the feature's inputs, or -1 if it has none."""
    labels = to_labels(column)
    by_key = {label_key(category): place for place, category in enumerate(_inputs_of(feature))}
    # An empty cell has the code -1, and the key of None.
    keys = [label_key(label) for label in [*labels.categories, None]]
    # A code may have lost its leading zeros on its way here, or on its way to training.
    by_number = {int(key): place for key, place in by_key.items() if key.isdecimal()}
    is_code = all(key.isdecimal() for key in filter(None, by_key))
    places = [
        by_key.get(k, by_number.get(int(k), -1) if is_code and k.isdecimal() else -1) for k in keys
    ]
    found: Indices = np.array(places, dtype=np.intp)[labels.codes]
    return found
