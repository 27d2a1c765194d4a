"""Training and mitigation, from a run's people to its tables and files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from evenhand.executor import Executor
from evenhand.labels import label_key
from evenhand.mitigation.repeat import decide_by_rules
from evenhand.mitigation.study import run_study
from evenhand.pipeline.decisions import with_decisions, without_undecided
from evenhand.pipeline.population import Population
from evenhand.pipeline.record import Record
from evenhand.pipeline.sample import given_scores, sample_of
from evenhand.policy.confusion import BASELINE
from evenhand.progress import report_progress
from evenhand.rows.count_table import count_table
from evenhand.rows.rows import read_options_of
from evenhand.rules.arguments import Indices, as_groups
from evenhand.rules.rule import Method, Rule
from evenhand.statistics.pairs import Flags
from evenhand.store import manifest
from evenhand.training.model import CUT_OFF, Model, dump_model
from evenhand.training.sample import Sample, Split
from evenhand.training.train import Training, train
from evenhand.training.tree import tree_nodes


@dataclass(frozen=True)
class Trained:
    population: Population
    sample: Sample
    """Of the people who have a label."""
    training: Training


def train_model(record: Record, population: Population) -> Trained:
    audit = population.audit
    assert audit.model
    sample = sample_of(population.labelled())
    training = train(
        sample,
        audit.model,
        seed=audit.seed,
        with_mitigation=audit.mitigation is not None and record.job.kind == "audit",
        options=read_options_of(audit),
    )
    record.tables["grid"] = training.grid
    if (tree := tree_nodes(training.model)) is not None:
        record.tables["tree"] = tree
    record.files["model.skops"] = dump_model(training.model)
    protected = {label_key(audit.column_of(name)) for name in audit.protected}
    record.results.parameters = training.parameters
    record.results.protected_features = [
        f for f in audit.model.features if label_key(f) in protected
    ]
    return Trained(population, sample, training)


def held_out_decisions(record: Record, trained: Trained) -> dict[str, Population]:
    training = trained.training
    predicted = {BASELINE: training.predicted}
    return _measured(record, trained.population, training.split, predicted, training.model, {})


def mitigate(
    record: Record, population: Population, trained: Trained | None, executor: Executor | None
) -> dict[str, Population]:
    """Run the study. Returns the measured people, with each model's decisions."""
    audit = population.audit
    assert audit.mitigation
    if trained is None:
        population = with_decisions(record, population)
        if audit.impact_table:  # The study holds rows out, but these decisions were all made.
            record.tables["impact_counts"] = count_table(population.labels, audit, BASELINE)
        population = without_undecided(
            record, population, np.isnan(given_scores(population)), "no_score"
        )
    study = run_study(
        trained.sample if trained else sample_of(population.labelled()),
        trained.training if trained else None,
        audit.mitigation,
        seed=audit.seed,
        max_accuracy_loss=audit.policy.max_accuracy_loss,
        conf_level=audit.policy.conf_level,
        mask_below=audit.mask_below,
        executor=executor,
        progress=partial(report_progress, "mitigate"),
    )
    record.tables |= {
        "repeats": study.repeats,
        "improvement": study.improvement,
        "changes": study.changes,
    }
    for method, rule in study.rules.items():
        record.files[f"rules/{method}.json"] = rule.to_json().encode()
        record.results.conclusions[method] = study.conclusions[method]
    model = trained.training.model if trained else None
    return _measured(record, population, study.split, study.predicted, model, study.rules)


def _measured(
    record: Record,
    everyone: Population,
    split: Split,
    predicted: Mapping[str, Flags],
    model: Model | None,
    rules: Mapping[Method, Rule],
) -> dict[str, Population]:
    """The held-out people, joined by the same share of those who have no label.

    Often only those who were selected have a label. Without the others, a gap in selection rates
    would vanish.
    """
    has_label = everyone.labels["actual"].notna().to_numpy()
    labelled, others = np.flatnonzero(has_label), np.flatnonzero(~has_label)
    joined = _same_share(everyone, labelled, labelled[split.measured], others)
    if len(joined):
        theirs = _decide(everyone.take(joined), model, rules)
        predicted = {name: np.concatenate([own, theirs[name]]) for name, own in predicted.items()}
    measured = everyone.take(np.concatenate([labelled[split.measured], joined]))
    record.excluded["no_label"] += len(others) - len(joined)
    record.results.split = manifest.Split(
        trained=len(split.trained), fitted=len(split.fitted), measured=len(measured.labels)
    )
    return {
        name: replace(measured, labels=measured.labels.assign(predicted=decisions))
        for name, decisions in predicted.items()
    }


def _same_share(
    everyone: Population, labelled: Indices, measured: Indices, others: Indices
) -> Indices:
    """Of the `others`, the rows of those who are measured, and a like share of the other people."""
    if not len(others):
        return others
    rows, ids = np.arange(len(everyone.labels)), everyone.ids()
    person = rows if ids is None else np.where(ids.codes < 0, -1 - rows, ids.codes)
    strangers = np.setdiff1d(person[others], person[labelled])
    size = round(len(strangers) * len(measured) / len(labelled))
    drawn = np.random.default_rng(everyone.audit.seed).choice(strangers, size, replace=False)
    return others[np.isin(person[others], np.concatenate([drawn, person[measured]]))]


def _decide(
    people: Population, model: Model | None, rules: Mapping[Method, Rule]
) -> dict[str, Flags]:
    audit, sample = people.audit, sample_of(people)
    scores = (
        model.scores(sample.features, read_options_of(audit)) if model else given_scores(people)
    )
    baseline = scores > CUT_OFF if sample.predicted is None else sample.predicted
    # No rule was fitted to a group in which nobody has a label, so it counts as unknown.
    fitted = {name for rule in rules.values() for name in rule.groups}
    groups = as_groups(
        pd.Series(sample.groups).where(lambda names: names.isin(fitted)), len(scores)
    )
    return decide_by_rules(rules, scores, baseline, groups, sample.identities)
