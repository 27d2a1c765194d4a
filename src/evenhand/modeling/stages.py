"""Training, mitigation and the check of a retrained model, from a run's rows to each model's."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evenhand.analyses.decisions import Decided, Products, given_decisions, side_by_side
from evenhand.analyses.study.columns import typed
from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError
from evenhand.executor import Executor
from evenhand.labels import label_key
from evenhand.modeling.alternatives.search import SearchResult, prepare_search
from evenhand.modeling.deployed import MODEL_FILES, Deployed, identify
from evenhand.modeling.held_out import HeldOut
from evenhand.modeling.inputs import feature_table, scale_scores
from evenhand.modeling.model import dump_model
from evenhand.modeling.repeats import Experiment, GivenScores, StudyResult, run_study
from evenhand.modeling.sample import Sample, sample_of
from evenhand.modeling.training import Training, train
from evenhand.modeling.tree import tree_nodes
from evenhand.policy.summaries import ALTERNATIVE, BASELINE
from evenhand.rows.population import Population
from evenhand.statistics.pairs import Flags


@dataclass(frozen=True)
class Trained:
    """A run's rows, and the models that were trained on some of them."""

    population: Population
    sample: Sample
    training: Training
    search: SearchResult | None
    """The search for a group-blind alternative, if one was asked for."""
    products: Products

    @property
    def outline(self) -> str:
        tried = f"{len(self.training.learned):,} rows, {len(self.training.grid):,} settings tried"
        return f"{tried}, {len(self.search.candidates) - 1} alternatives" if self.search else tried

    def hold_out(self, audit: Audit) -> HeldOut:
        return HeldOut.of(audit, self.population, self.sample, self.training.split)

    def products_on(self, held: HeldOut) -> Products:
        """Its products, with the figures of the search's candidates on the held-out rows."""
        if self.search is None:
            return self.products
        tried = held.alternatives_table(self.search, self.training)
        return self.products + Products({"alternatives": tried})


def train_model(audit: Audit, population: Population, with_mitigation: bool) -> Trained:
    """Train the model and, if the audit asks, search for a group-blind alternative to it.

    Args:
        audit: One that has `model`.
        population: Every row, held in one batch with its covariates and its scales' scores.
        with_mitigation: Whether `mitigate` follows, which needs rows to fit thresholds on.
    """
    assert audit.model
    rows = population.whole()
    sample = sample_of(audit, rows)
    searches = bool(audit.mitigation and audit.mitigation.alternatives)
    with population.naming_rows(rows):
        training = train(
            sample,
            feature_table(rows.covariates, scale_scores(rows), audit.model.features),
            audit.model,
            seed=audit.seed,
            with_mitigation=with_mitigation or searches,
            options=rows.covariates.options,
        )
    columns = set(map(label_key, audit.group_columns))
    protected = [name for name in audit.model.features if label_key(name) in columns]
    tables, search = {"grid": training.grid}, None
    if (tree := tree_nodes(training, sample.identities)) is not None:
        tables["tree"] = tree
    if searches:
        search = prepare_search(sample, training, audit.policy, protected).run()
        # A proxy's AUC sets one of the compared groups against the others, so none may be small.
        is_large = sample.has_people(training.split.fitted, audit.mask_below)
        proxies = search.proxies if is_large[search.choice.terms.compared].all() else {}
        tables["proxies"] = typed(proxies.items(), "proxies")
    products = Products(
        tables,
        {MODEL_FILES[BASELINE]: dump_model(training.model)},
        {"parameters": training.recipe.parameters, "protected_features": protected},
    )
    return Trained(population, sample, training, search, products)


def held_out_decisions(audit: Audit, trained: Trained) -> Decided:
    """The trained model's decisions, where nothing is mitigated.

    Args:
        audit: The audit that `train_model` was given.
        trained: What it gave.
    """
    held = trained.hold_out(audit)
    _, decisions = trained.training.scored(held.places)
    return held.decided(held.models({BASELINE: decisions}), trained.products_on(held))


def mitigate(
    audit: Audit, population: Population, trained: Trained | None, executor: Executor | None
) -> Decided:
    """Run the study. Each method's rows are the held-out ones.

    Args:
        audit: One that has `mitigation`.
        population: Every row, held in one batch.
        trained: The model trained in the run. Without one, the rows' own scores are studied.
        executor: Where the repeats run; None for the local cores. It does not affect the results.
    """
    assert audit.mitigation
    experiment_on = partial(
        Experiment, audit.mitigation, audit.policy, audit.seed, audit.mask_below
    )
    if trained:
        choice = trained.search.choice if trained.search else None
        alternative = choice if choice and choice.is_blind else None
        experiment = experiment_on(
            trained.sample, training=trained.training, alternative=alternative
        )
        return _studied(trained.hold_out(audit), run_study(experiment, executor), trained)
    given = given_decisions(population)
    population = given.models[BASELINE]
    population = population.without_rows(np.isnan(population.whole().values["y_score"]), "no_score")
    rows = population.whole()
    sample = sample_of(audit, rows)
    scores = GivenScores.of(rows.values["y_score"], rows.y_pred, sample)
    study = run_study(experiment_on(sample, given=scores), executor)
    decided = _studied(HeldOut.of(audit, population, sample, study.first.split), study, None)
    # Nothing was fitted for the baseline, so every row counts for it.
    return replace(given, models={**decided.models, **given.models}, products=decided.products)


def _studied(held: HeldOut, study: StudyResult, trained: Trained | None) -> Decided:
    """The first repeat's rules and alternative are the ones delivered."""
    first = study.first
    predicted = first.decide(held.places)
    tables = {
        "repeats": study.repeats,
        "improvement": study.improvement,
        "changes": held.changes_table(predicted),
        "methods": held.methods_table(predicted, first.compared),
    }
    files = {f"rules/{name}.json": rule.to_json().encode() for name, rule in first.rules.items()}
    if first.alternative:
        files[MODEL_FILES[ALTERNATIVE]] = dump_model(first.alternative)
    decided = held.decided(
        held.models(predicted), Products(tables, files, {"conclusions": study.conclusions})
    )
    return decided.after(trained.products_on(held)) if trained else decided


def compare(audit: Audit, trained: Trained, champion: Deployed | None) -> Decided:
    """The check's models, each with its decisions on the same rows.

    Args:
        audit: The audit that `train_model` was given.
        trained: What it gave. The candidate is the search's choice, or else the model itself.
        champion: What `find_champion` gave. The rows that may have trained it are left out.
    """
    held, training = trained.hold_out(audit), trained.training
    model = trained.search.choice.chosen.model if trained.search else training.model
    if champion:
        held, champions = _unseen_by(champion, held)
    decisions = training.examples.take(held.places).decisions(model)
    if champion:
        both = held.rows.deciding(decisions, "candidate_predicted").deciding(champions)
        models = side_by_side(held.population.holding(both))
    else:
        models = held.models({"candidate": decisions})
    made = trained.products_on(held)
    learned = held.everyone.take(np.union1d(training.split.trained, training.split.fitted))
    tables, files = {**made.tables, "trained_on": identify(audit, learned)}, made.files
    if trained.search:
        tables.pop("tree", None)
        files = {MODEL_FILES[BASELINE]: dump_model(model)}
    protected = [n for n in made.entries["protected_features"] if n in model.feature_names]
    entries = {"protected_features": protected, "champion": champion and champion.folder.run_id}
    return held.decided(models, Products(tables, files, {**made.entries, **entries}))


def _unseen_by(champion: Deployed, held: HeldOut) -> tuple[HeldOut, Flags]:
    """The rows that the champion did not train on and can score, and its decisions on them."""
    seen = champion.has_seen(identify(held.audit, held.rows))
    if seen.all():
        raise RefusedError(
            "The champion was trained on all of these rows, or on their days. Bring newer rows."
        )
    held = held.without(seen, "champion_trained_on")
    with held.population.naming_rows(held.rows):
        scores = champion.scores(held.rows.covariates)
    unscored = np.isnan(scores)
    held = held.without(unscored, "champion_cannot_score")
    return held, champion.cutoff.decide(scores[~unscored])
