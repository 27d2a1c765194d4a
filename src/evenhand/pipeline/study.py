"""Training and mitigation, from a run's people to its tables and files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.counting.cells import Cells
from evenhand.counting.rows import read_options
from evenhand.labels import INTERSECTION_JOINER, label_key
from evenhand.mitigation.study import run_study
from evenhand.pipeline.job import Record
from evenhand.pipeline.population import Population, with_decisions
from evenhand.pipeline.scan import Spread
from evenhand.progress import report_progress
from evenhand.readers.values import to_labels
from evenhand.training.model import dump_model
from evenhand.training.sample import Sample, Split
from evenhand.training.train import Training, train
from evenhand.training.tree import tree_nodes


@dataclass(frozen=True)
class Trained:
    population: Population
    sample: Sample
    training: Training


def train_model(record: Record, population: Population) -> Trained:
    audit = population.audit
    assert audit.model
    population = population.without(record, population.labels["actual"].isna(), "no_label")
    sample = _sample(population)
    training = train(
        sample,
        audit.model,
        seed=audit.seed,
        with_mitigation=audit.mitigation is not None,
        options=read_options(audit),
    )
    record.tables["grid"] = training.grid
    if (tree := tree_nodes(training.model)) is not None:
        record.tables["tree"] = tree
    record.files["model.skops"] = dump_model(training.model)
    protected = {label_key(audit.column_of(name)) for name in audit.protected}
    record.facts |= {
        "parameters": training.parameters,
        "protected_features": [f for f in audit.model.features if label_key(f) in protected],
        "split": split_sizes(training.split),
    }
    return Trained(population, sample, training)


def held_out_decisions(trained: Trained) -> dict[str, Population]:
    training = trained.training
    return _measured(trained.population, training.split, {"baseline": training.predicted})


def mitigate(
    record: Record, population: Population, trained: Trained | None, spread: Spread | None
) -> dict[str, Population]:
    """Run the study. Returns the measured people, with each model's decisions."""
    audit = population.audit
    assert audit.mitigation
    population = trained.population if trained else _with_scores(record, population)
    study = run_study(
        trained.sample if trained else _sample(population),
        trained.training if trained else None,
        audit.mitigation,
        seed=audit.seed,
        max_accuracy_loss=audit.policy.max_accuracy_loss,
        conf_level=audit.policy.conf_level,
        spread=spread,
        progress=partial(report_progress, "mitigate"),
    )
    record.tables |= {
        "repeats": study.repeats,
        "improvement": study.improvement,
        "changes": study.changes,
    }
    record.files |= {
        f"rules/{name}.json": rule.to_json().encode() for name, rule in study.rules.items()
    }
    record.facts |= {"conclusions": study.conclusions, "split": split_sizes(study.split)}
    return _measured(population, study.split, study.predicted)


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


def joined_groups(parts: Sequence[pd.Categorical]) -> NDArray[Any]:
    """Each row's group in an attribute or intersection; None if any part is unknown."""
    names = pd.Series(parts[0]).astype("str")
    for part in parts[1:]:
        names = names + INTERSECTION_JOINER + pd.Series(part).astype("str")
    return np.asarray(names.to_numpy(dtype=object, na_value=None))


def split_sizes(split: Split) -> dict[str, int]:
    return {part: len(rows) for part, rows in vars(split).items()}


def _is_fully_worded(cells: Cells, name: str) -> bool:
    return set(to_labels(cells.table[name]).categories) <= set(cells.value_labels[name])


def _with_scores(record: Record, population: Population) -> Population:
    population = with_decisions(record, population)
    population = population.without(record, np.isnan(_scores(population)), "no_score")
    return population.without(record, population.labels["actual"].isna(), "no_label")


def _scores(population: Population) -> NDArray[np.float64]:
    assert population.cells
    return population.cells.numbers(population.audit.columns.score or "").values


def _sample(population: Population) -> Sample:
    assert population.cells
    audit, labels, ids = population.audit, population.labels, population.ids()
    sensitive = audit.mitigation.sensitive if audit.mitigation else list(audit.protected)[:1]
    model = audit.model
    return Sample(
        features=feature_table(population.cells, population.scores, model.features)
        if model
        else None,
        score=None if model else _scores(population),
        predicted=None if model else labels["predicted"].to_numpy(dtype=bool),
        actual=labels["actual"].to_numpy(dtype=bool),
        groups=joined_groups([labels[name].array for name in sensitive]),
        ids=None if ids is None else joined_groups([ids]),
    )


def _measured(
    population: Population, split: Split, predicted: Mapping[str, NDArray[np.bool_]]
) -> dict[str, Population]:
    measured = population.take(split.measured)
    return {
        model: replace(measured, labels=measured.labels.assign(predicted=decisions))
        for model, decisions in predicted.items()
    }
