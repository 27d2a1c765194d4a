"""A run's people as the arrays that models and rules take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.pipeline.population import Population
from evenhand.policy.confusion import group_names
from evenhand.readers.values import to_labels
from evenhand.rows.cells import Cells
from evenhand.training.sample import Sample


def sample_of(people: Population) -> Sample:
    assert people.cells
    audit, labels, ids = people.audit, people.labels, people.ids()
    sensitive = audit.mitigation.sensitive if audit.mitigation else list(audit.protected)[:1]
    features = audit.model and feature_table(people.cells, people.scores, audit.model.features)
    return Sample(
        features=features,
        score=None if audit.model else given_scores(people),
        predicted=None if audit.model else labels["predicted"].to_numpy(dtype=bool),
        actual=labels["actual"].to_numpy(dtype=bool, na_value=False),
        groups=group_names([labels[name] for name in sensitive]).to_numpy(object, na_value=None),
        ids=None if ids is None else np.asarray(ids),
    )


def given_scores(people: Population) -> NDArray[np.float64]:
    assert people.cells
    return people.cells.numbers(people.audit.columns.score or "").values


def feature_table(cells: Cells, scores: pd.DataFrame | None, names: Sequence[str]) -> pa.Table:
    """The model's columns: scales' scores, and cells with SPSS words in and unknown values out."""

    def column(name: str) -> Any:
        if scores is not None and name in scores:
            return pa.array(scores[name], from_pandas=True)
        if name in cells.value_labels and _is_fully_worded(cells, name):
            return pa.array(cells.labels(name))
        if cells.unknown:
            unknown = to_labels(cells.table[name], missing=cells.unknown).isna()
            return cells.table[name].take(pa.array(np.arange(len(cells)), mask=unknown))
        return cells.table[name]

    return pa.table({name: column(name) for name in names})


def _is_fully_worded(cells: Cells, name: str) -> bool:
    return set(to_labels(cells.table[name]).categories) <= set(cells.value_labels[name])
