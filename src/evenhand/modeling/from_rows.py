"""A run's rows as the arrays that models and rules take."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.audit_file.schema import Audit
from evenhand.disclosure.reduced_rows import reduce_models
from evenhand.errors import RefusedError
from evenhand.modeling.sample import Sample
from evenhand.modeling.scales.answers import answer_guards
from evenhand.modeling.scales.keys import raw_features, scoring_keys_of
from evenhand.modeling.scales.stage import scale_scores
from evenhand.policy.confusion import group_names
from evenhand.readers.values import to_labels
from evenhand.rows.batch import Batch
from evenhand.rows.guards import has_values
from evenhand.rows.needs import Needs
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows


def labelled(rows: Rows) -> Rows:
    if not (has_label := rows.y_true >= 0).any():
        raise RefusedError("No row has an actual label, so there is nothing to learn from.")
    return rows if has_label.all() else rows.take(np.flatnonzero(has_label))


def ids_of(audit: Audit, rows: Rows) -> pd.Categorical | None:
    return rows.covariates.labels(audit.columns.id) if audit.columns.id else None


def sensitive_groups(audit: Audit, rows: Rows) -> Any:
    """Each row's group in the attribute or intersection that is studied, as text."""
    sensitive = audit.mitigation.sensitive if audit.mitigation else list(audit.protected)[:1]
    names = group_names([rows.contingency[name] for name in sensitive])
    return names.array.take(rows.cell)


def people_in(groups: Any, rows: Rows) -> pd.Series:
    """How many people each group has, the unknown one too."""
    person = np.arange(len(rows)) if rows.person is None else rows.person
    return pd.Series(person).groupby(groups, dropna=False).nunique()


def study_sample(audit: Audit, population: Population) -> Sample:
    """The labelled rows. Nobody whom a reader may not see takes part in training or fitting.

    A model, a rule and every figure of the repeats would otherwise depend on their outcomes.
    """
    rows = labelled(population.whole())
    reduced, _ = reduce_models({population.model: population}, audit.mask_below)
    shown = (reduced[population.model] if reduced else population).contingency["n"].to_numpy()
    people = people_in(sensitive_groups(audit, rows), rows)
    return replace(
        sample_of(audit, rows),
        withheld=shown[rows.cell] == 0,
        pooled=frozenset(people.index[people < audit.mask_below].dropna()),
    )


def sample_of(audit: Audit, rows: Rows) -> Sample:
    ids, model = ids_of(audit, rows), audit.model
    return Sample(
        features=model and feature_table(rows.covariates, scale_scores(rows), model.features),
        score=None if model else given_scores(rows),
        predicted=None if model else rows.y_pred,
        actual=rows.y_true > 0,
        groups=sensitive_groups(audit, rows).to_numpy(object, na_value=None),
        ids=None if ids is None else np.asarray(ids),
        clusters=rows.unit if audit.columns.cluster else None,
    )


def given_scores(rows: Rows) -> NDArray[np.float64]:
    return rows.values["y_score"]


def feature_table(cells: Batch, scores: pd.DataFrame | None, names: Sequence[str]) -> pa.Table:
    """The model's columns: scales' scores, and cells with SPSS words in and unknown values out."""

    def column(name: str) -> Any:
        if scores is not None and name in scores:
            return pa.array(scores[name], from_pandas=True)
        if name in cells.value_labels and _is_fully_worded(cells, name):
            return pa.array(cells.labels(name))
        if cells.unknown_in(name):
            unknown = to_labels(cells.table[name], missing=cells.unknown_in(name)).isna()
            return cells.table[name].take(pa.array(np.arange(len(cells)), mask=unknown))
        return cells.table[name]

    return pa.table({name: column(name) for name in names})


def _is_fully_worded(cells: Batch, name: str) -> bool:
    return set(to_labels(cells.table[name]).categories) <= set(cells.value_labels[name])


def study_needs(audit: Audit) -> Needs:
    """What the scales, the model and mitigation want of the data."""
    keys, features = scoring_keys_of(audit), raw_features(audit)
    names = [*(item for key in keys for item in key.items), *features]
    if audit.mitigation and audit.columns.score:
        names.append(audit.columns.score)
    if names and audit.columns.id:
        names.append(audit.columns.id)
    return Needs(
        score=bool(audit.mitigation),
        covariates=tuple(names),
        guards=(*(g for key in keys for g in answer_guards(key)), *map(has_values, features)),
    )
