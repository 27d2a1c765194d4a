"""Training and mitigation, from a run's rows to each model's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from evenhand.analyses.decisions import Decided, Products, given_decisions
from evenhand.analyses.study.sample import given_scores, ids_of, labelled, sample_of
from evenhand.audit_file.schema import Audit
from evenhand.executor import Executor
from evenhand.labels import label_key
from evenhand.mitigation.repeat import decide_by_rules
from evenhand.mitigation.study import run_study
from evenhand.policy.confusion import BASELINE
from evenhand.progress import report_progress
from evenhand.rows.cutoff import MODEL_CUTOFF
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.rules.arguments import Indices, as_groups
from evenhand.rules.rule import Method, Rule
from evenhand.statistics.pairs import Flags
from evenhand.store import manifest
from evenhand.training.model import Model, dump_model
from evenhand.training.sample import Sample, Split
from evenhand.training.train import Training, train
from evenhand.training.tree import tree_nodes


@dataclass(frozen=True)
class Trained:
    population: Population
    sample: Sample
    """Of the rows that have a label."""
    training: Training
    products: Products

    @property
    def outline(self) -> str:
        return f"{len(self.training.learned):,} rows, {len(self.training.grid):,} settings tried"


def train_model(audit: Audit, population: Population, with_mitigation: bool) -> Trained:
    assert audit.model
    sample = sample_of(audit, labelled(population.whole()))
    training = train(
        sample,
        audit.model,
        seed=audit.seed,
        with_mitigation=with_mitigation,
        options=audit.read_options,
    )
    tree = tree_nodes(training.model)
    protected = {label_key(audit.column_of(name)) for name in audit.protected}
    products = Products(
        {"grid": training.grid, **({} if tree is None else {"tree": tree})},
        {"model.skops": dump_model(training.model)},
        {
            "parameters": training.parameters,
            "protected_features": [f for f in audit.model.features if label_key(f) in protected],
        },
    )
    return Trained(population, sample, training, products)


def held_out_decisions(audit: Audit, trained: Trained) -> Decided:
    training = trained.training
    predicted = {BASELINE: training.predicted}
    found = _measured(audit, trained.population, training.split, predicted, training.model, {})
    return found.after(trained.products)


def mitigate(
    audit: Audit, population: Population, trained: Trained | None, executor: Executor | None
) -> Decided:
    """Run the study. Each method's rows are the measured ones."""
    assert audit.mitigation
    given = None if trained else given_decisions(audit, population)
    if given:
        population = given.models[BASELINE]
        population = population.without_rows(np.isnan(given_scores(population.whole())), "no_score")
    study = run_study(
        trained.sample if trained else sample_of(audit, labelled(population.whole())),
        trained.training if trained else None,
        audit.mitigation,
        seed=audit.seed,
        max_accuracy_loss=audit.policy.max_accuracy_loss,
        conf_level=audit.policy.conf_level,
        mask_below=audit.mask_below,
        executor=executor,
        progress=partial(report_progress, "mitigate"),
    )
    products = Products(
        {"repeats": study.repeats, "improvement": study.improvement, "changes": study.changes},
        {f"rules/{method}.json": rule.to_json().encode() for method, rule in study.rules.items()},
        {"conclusions": study.conclusions},
    )
    model = trained.training.model if trained else None
    found = _measured(audit, population, study.split, study.predicted, model, study.rules)
    if given:  # Nothing was fitted for the baseline, so every row counts for it.
        found = replace(found, models={**found.models, **given.models}, account=given.account)
    return found.after(trained.products + products if trained else products)


def _measured(
    audit: Audit,
    population: Population,
    split: Split,
    predicted: Mapping[str, Flags],
    model: Model | None,
    rules: Mapping[Method, Rule],
) -> Decided:
    """The held-out rows, joined by the same share of those that have no label.

    Often only those who were selected have a label. Without the others, a gap in selection rates
    would vanish.
    """
    everyone = population.whole()
    known, others = np.flatnonzero(everyone.y_true >= 0), np.flatnonzero(everyone.y_true < 0)
    joined = _same_share(audit, everyone, known, known[split.measured], others)
    if len(joined):
        theirs = _decide(audit, everyone.take(joined), model, rules)
        predicted = {name: np.concatenate([own, theirs[name]]) for name, own in predicted.items()}
    measured = everyone.take(np.concatenate([known[split.measured], joined]))
    sizes = manifest.SplitSizes(
        trained=len(split.trained), fitted=len(split.fitted), measured=len(measured)
    )
    return Decided(
        {name: population.holding(measured.deciding(own), name) for name, own in predicted.items()},
        population.account.excluding("no_label", len(others) - len(joined)),
        Products(entries={"split": sizes}),
    )


def _same_share(
    audit: Audit, everyone: Rows, known: Indices, measured: Indices, others: Indices
) -> Indices:
    """Of the `others`, the rows of those who are measured, and a like share of the other people."""
    if not len(others):
        return others
    rows, ids = np.arange(len(everyone)), ids_of(audit, everyone)
    person = rows if ids is None else np.where(ids.codes < 0, -1 - rows, ids.codes)
    strangers = np.setdiff1d(person[others], person[known])
    size = round(len(strangers) * len(measured) / len(known))
    drawn = np.random.default_rng(audit.seed).choice(strangers, size, replace=False)
    return others[np.isin(person[others], np.concatenate([drawn, person[measured]]))]


def _decide(
    audit: Audit, rows: Rows, model: Model | None, rules: Mapping[Method, Rule]
) -> dict[str, Flags]:
    sample = sample_of(audit, rows)
    scores = model.scores(sample.features, audit.read_options) if model else given_scores(rows)
    baseline = MODEL_CUTOFF.decide(scores) if sample.predicted is None else sample.predicted
    # No rule was fitted to a group in which nobody has a label, so it counts as unknown.
    fitted = {name for rule in rules.values() for name in rule.groups}
    groups = as_groups(
        pd.Series(sample.groups).where(lambda names: names.isin(fitted)), len(scores)
    )
    return decide_by_rules(rules, scores, baseline, groups, sample.identities)
