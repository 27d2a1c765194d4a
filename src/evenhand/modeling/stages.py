"""Training and mitigation, from a run's rows to each model's."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from evenhand.analyses.decisions import Decided, Products, given_decisions
from evenhand.audit_file.schema import Audit
from evenhand.executor import Executor
from evenhand.labels import label_key
from evenhand.modeling import comparisons
from evenhand.modeling.alternatives.candidates import Examples
from evenhand.modeling.alternatives.search import SearchResult, prepare_search
from evenhand.modeling.deployed import MODEL_FILES
from evenhand.modeling.from_rows import given_scores, labelled, sample_of, study_sample
from evenhand.modeling.held_out import Deciders, hold_out
from evenhand.modeling.mitigation.repeats import run_study
from evenhand.modeling.sample import Sample
from evenhand.modeling.training.features import encode
from evenhand.modeling.training.model import dump_model
from evenhand.modeling.training.train import Training, train
from evenhand.modeling.training.tree import tree_nodes
from evenhand.policy.confusion import ALTERNATIVE, BASELINE
from evenhand.progress import report_progress
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows


@dataclass(frozen=True)
class Trained:
    population: Population
    sample: Sample
    """Of the rows that have a label."""
    training: Training
    found: SearchResult | None
    """The search for a group-blind alternative, if one was asked for."""
    products: Products

    @property
    def outline(self) -> str:
        tried = f"{len(self.training.learned):,} rows, {len(self.training.grid):,} settings tried"
        return f"{tried}, {len(self.found.candidates) - 1} alternatives" if self.found else tried

    def scored(self, audit: Audit, rows: Rows) -> Rows:
        """The rows, with the scores of every candidate that the search tried."""
        if self.found is None:
            return rows
        sample, features = sample_of(audit, rows), self.training.model.features
        matrix = encode(sample.features, features, audit.read_options)
        examples = Examples(features, matrix, sample.actual, sample.coded_groups)
        scores = (fitted.scores(examples) for fitted in self.found.candidates)
        return comparisons.with_candidates(rows, scores)


def train_model(audit: Audit, population: Population, with_mitigation: bool) -> Trained:
    """Train the baseline and, if the audit asks, search for an alternative to it."""
    assert audit.model
    sample = study_sample(audit, population)
    searches = bool(audit.mitigation and audit.mitigation.alternatives)
    with population.naming_rows(labelled(population.whole())):
        training = train(
            sample,
            audit.model,
            seed=audit.seed,
            with_mitigation=with_mitigation or searches,
            options=audit.read_options,
        )
    columns = {label_key(audit.column_of(name)) for name in audit.protected}
    protected = [name for name in audit.model.features if label_key(name) in columns]
    learned = training.learned
    tree = tree_nodes(training.model, training.matrix[learned], sample.identities[learned])
    products = Products(
        {"grid": training.grid, **({} if tree is None else {"tree": tree})},
        {MODEL_FILES[BASELINE]: dump_model(training.model)},
        {"parameters": training.parameters, "protected_features": protected},
    )
    found = prepare_search(sample, training, audit.policy, protected).run() if searches else None
    if found:
        products += Products(_search_tables(found))
    return Trained(population, sample, training, found, products)


def held_out_decisions(audit: Audit, trained: Trained) -> Decided:
    training = trained.training
    predicted, deciders = {BASELINE: training.predicted}, Deciders(training.model)
    held = hold_out(audit, trained.population, training.split, predicted, deciders)
    return held.decided(trained.products)


def mitigate(
    audit: Audit, population: Population, trained: Trained | None, executor: Executor | None
) -> Decided:
    """Run the study. Each method's rows are the held-out ones."""
    assert audit.mitigation
    given = None if trained else given_decisions(audit, population)
    if given:
        population = given.models[BASELINE]
        population = population.without_rows(np.isnan(given_scores(population.whole())), "no_score")
    sample = trained.sample if trained else study_sample(audit, population)
    found = trained.found if trained and trained.found and trained.found.is_blind else None
    study = run_study(
        sample,
        trained.training if trained else None,
        audit.mitigation,
        seed=audit.seed,
        max_accuracy_loss=audit.policy.max_accuracy_loss,
        conf_level=audit.policy.conf_level,
        alternative=found,
        executor=executor,
        progress=partial(report_progress, "mitigate"),
    )
    model = trained.training.model if trained else None
    alternative = found.chosen.model if found else None
    files = {f"rules/{name}.json": rule.to_json().encode() for name, rule in study.rules.items()}
    products = Products(
        {"repeats": study.repeats, "improvement": study.improvement},
        files | ({MODEL_FILES[ALTERNATIVE]: dump_model(alternative)} if alternative else {}),
        {"conclusions": study.conclusions},
    )
    deciders = Deciders(model, study.rules, alternative)
    held = hold_out(audit, population, study.split, study.predicted, deciders)
    rows = trained.scored(audit, held.rows) if trained else held.rows
    rows = comparisons.with_baseline(audit, rows, held.predicted[BASELINE], population.whole())
    rows = comparisons.with_compared(audit, rows, sample.coded_groups, study.compared)
    decided = replace(held, rows=rows).decided(trained.products + products if trained else products)
    tables = {
        "changes": comparisons.changes_table(audit, decided.models),
        "methods": comparisons.methods_table(audit, decided.models),
    }
    decided = with_tables(audit, decided, tables)
    if given:  # Nothing was fitted for the baseline, so every row counts for it.
        return replace(decided, models={**decided.models, **given.models}, account=given.account)
    return decided


def with_tables(audit: Audit, decided: Decided, tables: dict[str, pd.DataFrame]) -> Decided:
    if (tried := decided.products.tables.get("alternatives")) is not None:
        rows = decided.models[BASELINE].whole()
        tables = tables | {"alternatives": comparisons.alternatives_table(audit, rows, tried)}
    return replace(decided, products=decided.products + Products(tables))


def _search_tables(found: SearchResult) -> dict[str, pd.DataFrame]:
    candidates = [
        (
            each.candidate.approach,
            each.candidate.setting,
            each.model.cutoff.value,
            each is found.chosen,
        )
        for each in found.candidates
    ]
    columns = ["method", "setting", "threshold", "chosen"]
    return {
        "alternatives": pd.DataFrame(candidates, columns=columns).astype({"setting": "str"}),
        "proxies": pd.DataFrame(found.proxies.items(), columns=["feature", "proxy_auc"]),
    }
