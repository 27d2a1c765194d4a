"""Reading the labels that an audit counts out of a batch of rows."""

from dataclasses import fields

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.audit_file.groups import Protected
from evenhand.audit_file.schema import Audit
from evenhand.labels import label_key
from evenhand.readers.options import ReadOptions
from evenhand.rows.cells import Cells, ValueLabels, in_words
from evenhand.rows.combinations import relabel

SCORE = "_score"
FILE_DAY = "_file_day"


def label_rows(cells: Cells, audit: Audit) -> dict[str, pd.Categorical]:
    """Each row's groups, stratum, day and outcomes, under the count table's column names."""
    columns = audit.columns
    labels = {name: read_groups(cells, audit, name) for name in audit.protected}
    if audit.strata:
        labels["stratum"] = cells.groups(audit.strata)
    if columns.time:
        labels["day"] = pd.Categorical(cells.days(columns.time).values)
    if columns.target:
        labels["actual"] = cells.outcomes(columns.target, audit.named_labels)
    if audit.cuts_at_median:
        if columns.score:
            labels[SCORE] = pd.Categorical(cells.numbers(columns.score).values)
        return labels
    deciding = {
        "predicted": columns.prediction or columns.score,
        "candidate_predicted": columns.candidate,
    }
    return labels | {
        role: _decisions(cells, audit, name) for role, name in deciding.items() if name
    }


def _decisions(cells: Cells, audit: Audit, column: str) -> pd.Categorical:
    """A model's labels, or its scores cut at the threshold."""
    if audit.threshold is None:
        return cells.outcomes(column, audit.named_labels)
    scores = cells.numbers(column).values
    codes = (scores >= audit.threshold).view(np.int8) - np.isnan(scores).view(np.int8)
    return pd.Categorical.from_codes(codes, [False, True], validate=False)


def read_groups(cells: Cells, audit: Audit, attribute: str) -> pd.Categorical:
    """Each row's group, after `unknown`, `bands` and `merge`."""
    settings, column = audit.protected[attribute], audit.column_of(attribute)
    if settings.bands:
        groups = _cut(cells.numbers(column, settings.unknown).values, settings)
    else:
        groups = cells.groups(column, settings.unknown)
    merged = {
        label_key(in_words(spelling, column, cells.value_labels)): name
        for name, spellings in settings.merge.items()
        for spelling in (name, *spellings)
    }
    return relabel(groups, lambda group: merged.get(label_key(group), group)) if merged else groups


def _cut(numbers: NDArray[np.float64], settings: Protected) -> pd.Categorical:
    band = np.where(np.isnan(numbers), -1, np.searchsorted(settings.bands, numbers, side="right"))
    return pd.Categorical.from_codes(band, settings.band_names, validate=False)


def read_options_of(audit: Audit) -> ReadOptions:
    return ReadOptions(**{field.name: getattr(audit, field.name) for field in fields(ReadOptions)})


def counted_columns(audit: Audit) -> list[str]:
    """The data's columns that `label_rows` and the count read."""
    columns = audit.columns
    score = columns.score if audit.mitigation or not columns.prediction else None
    names = [
        *map(audit.column_of, audit.protected),
        *(audit.strata, columns.time, columns.count),
        *(columns.target, columns.prediction, score, columns.candidate),
    ]
    return [name for name in dict.fromkeys(names) if name]


def outcome_words(audit: Audit, value_labels: ValueLabels) -> ValueLabels:
    """SPSS value labels, with the target's lent to predictions that have none of their own."""
    columns = audit.columns
    outcomes = [name for name in (columns.target, columns.prediction) if name]
    words = next((value_labels[name] for name in outcomes if name in value_labels), None)
    if words is None:
        return value_labels
    candidate = [columns.candidate] if columns.prediction and columns.candidate else []
    return {**dict.fromkeys([*outcomes, *candidate], words), **value_labels}


def audit_in_words(audit: Audit, value_labels: ValueLabels) -> Audit:
    """The audit with any SPSS codes that it names replaced by their value labels."""
    if not value_labels:
        return audit
    outcome = audit.columns.target or audit.columns.prediction
    protected = {
        name: settings.model_copy(
            update={
                "privileged": in_words(settings.privileged, audit.column_of(name), value_labels)
            }
        )
        for name, settings in audit.protected.items()
    }
    return audit.model_copy(
        update={
            "positive": in_words(audit.positive, outcome, value_labels),
            "negative": tuple(in_words(label, outcome, value_labels) for label in audit.negative),
            "protected": protected,
        }
    )
