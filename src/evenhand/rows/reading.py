"""Reading groups, outcomes and each row's numbers out of a batch of cells."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.labels import label_key
from evenhand.limits import MAX_STRATA
from evenhand.rows.batch import Batch, NumberedBatch, ValueLabels, in_words
from evenhand.rows.contingency import relabel
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.holding import Values
from evenhand.rows.ids import NO_ID, id_hashes
from evenhand.rows.needs import Needs
from evenhand.rows.protected import Protected
from evenhand.rows.spec import Spec

FILE_DAY = "_file_day"


def label_rows(
    cells: Batch, spec: Spec, needs: Needs, cutoff: Cutoff | None
) -> dict[str, pd.Categorical]:
    """Each row's groups, day and outcomes, under the count table's column names."""
    columns = spec.columns
    labels = {name: read_groups(cells, spec, name) for name in spec.protected}
    labels |= {name: cells.groups(c, most=MAX_STRATA) for name, c in needs.count_by.items() if c}
    if columns.time:
        labels["day"] = pd.Categorical(cells.days(columns.time).values)
    for role, column in spec.outcome_columns.items():
        labels[role] = cells.outcomes(column, spec.named_labels)
    scored = {
        "predicted": (columns.score, cutoff),
        "candidate_predicted": (columns.candidate, spec.candidate_cutoff),
    }
    for role, (name, cut) in scored.items():
        if cut and name and role not in labels:
            scores = cells.numbers(name).values
            codes = cut.decide(scores).view(np.int8) - np.isnan(scores).view(np.int8)
            labels[role] = pd.Categorical.from_codes(codes, [False, True], validate=False)
    return labels


def row_values(batch: NumberedBatch, spec: Spec, needs: Needs) -> Values:
    """What the count table cannot hold of each row. If there is nothing, rows are only counted."""
    columns, cells = spec.columns, batch.cells
    values: Values = {}
    if needs.score and columns.score:
        values["y_score"] = cells.numbers(columns.score).values
    if columns.weight:
        values["weight"] = cells.numbers(columns.weight).values
    if columns.id:
        values["unit"] = id_hashes(cells, columns.id)
    if columns.cluster:
        clusters = id_hashes(cells, columns.cluster)
        if columns.id:
            values["person"] = values["unit"]
            clusters = np.where(clusters == NO_ID, values["person"], clusters)
        values["unit"] = clusters
    if needs.covariates:
        values["row_number"] = batch.row_numbers
    return values | {"count": batch.count} if values and batch.count is not None else values


def read_groups(cells: Batch, spec: Spec, attribute: str) -> pd.Categorical:
    """Each row's group, after `unknown`, `bands` and `merge`."""
    settings, column = spec.protected[attribute], spec.column_of(attribute)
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


def outcome_words(spec: Spec, value_labels: ValueLabels) -> ValueLabels:
    """SPSS value labels, with the target's lent to predictions that have none of their own."""
    columns = spec.columns
    outcomes = [name for name in (columns.target, columns.prediction) if name]
    words = next((value_labels[name] for name in outcomes if name in value_labels), None)
    if words is None:
        return value_labels
    return {**dict.fromkeys(spec.outcome_columns.values(), words), **value_labels}


def spec_in_words(spec: Spec, value_labels: ValueLabels) -> Spec:
    """The spec with any SPSS codes that it names replaced by their value labels."""
    if not value_labels:
        return spec
    outcome = spec.columns.target or spec.columns.prediction
    protected = {
        name: settings.model_copy(
            update={"privileged": in_words(settings.privileged, spec.column_of(name), value_labels)}
        )
        for name, settings in spec.protected.items()
    }
    return spec.model_copy(
        update={
            "positive": tuple(in_words(label, outcome, value_labels) for label in spec.positive),
            "negative": tuple(in_words(label, outcome, value_labels) for label in spec.negative),
            "protected": protected,
        }
    )
