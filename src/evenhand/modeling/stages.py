"""Training, mitigation and the check of a retrained model, from a run's rows to each model's."""

from collections.abc import Callable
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
from evenhand.modeling.deployed import MODEL_FILES, Classifier, Deployed, identify
from evenhand.modeling.held_out import HeldOut
from evenhand.modeling.inputs import feature_table, scale_scores
from evenhand.modeling.model import dump_model
from evenhand.modeling.repeats import Experiment, StudyResult, run_study
from evenhand.modeling.sample import Sample, sample_of
from evenhand.modeling.training import Training, scored, train
from evenhand.modeling.tree import tree_nodes
from evenhand.policy.summaries import ALTERNATIVE, BASELINE
from evenhand.rows.normalising import with_decisions
from evenhand.rows.population import Population
from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class Trained:
    """A run's rows, and the models that were trained on some of them."""

    rows: Population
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
        return HeldOut.of(audit, self.rows, self.sample, self.training.split)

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
    population, sample = _studied_rows(audit, population)
    rows, is_baseline = population.whole(), audit.trains_baseline
    searches = bool(audit.mitigation and audit.mitigation.alternatives)
    with population.naming_rows(rows):
        training = train(
            sample,
            feature_table(rows.covariates, scale_scores(rows), audit.model.features),
            audit.model,
            seed=audit.seed,
            with_mitigation=with_mitigation or searches or not is_baseline,
            options=rows.covariates.options,
        )
    columns = set(map(label_key, audit.group_columns))
    protected = [name for name in audit.model.features if label_key(name) in columns]
    tables, search = {"grid": training.grid}, None
    if is_baseline and (tree := tree_nodes(training, sample.identities)) is not None:
        tables["tree"] = tree
    if searches:
        search = prepare_search(sample, training, audit.policy, protected).run()
        # A proxy's AUC sets one of the compared groups against the others, so none may be small.
        is_large = sample.has_people(training.split.fitted, audit.mask_below)
        proxies = search.proxies if is_large[search.choice.terms.compared].all() else {}
        tables["proxies"] = typed(proxies.items(), "proxies")
    products = Products(
        tables,
        {MODEL_FILES[BASELINE]: partial(dump_model, training.model)} if is_baseline else {},
        {"parameters": training.recipe.parameters, "protected_features": protected},
        Classifier(audit, search.choice.model) if search and search.choice.model else None,
    )
    return Trained(population, sample, training, search, products)


def _studied_rows(audit: Audit, population: Population) -> tuple[Population, Sample]:
    """All rows; or with a deployed model, those that it decided and scored."""
    population = with_decisions(population)
    if (scores := population.whole().y_score) is not None:
        population = population.without_rows(np.isnan(scores), "no_score")
    return population, sample_of(audit, population.whole())


def held_out_decisions(audit: Audit, trained: Trained) -> Decided:
    """The trained model's decisions, where nothing is mitigated.

    Args:
        audit: The audit that `train_model` was given.
        trained: What it gave.
    """
    held = trained.hold_out(audit)
    _, decisions = scored(trained.sample, trained.training, held.places)
    return held.decided(held.models({BASELINE: decisions}), trained.products_on(held))


def mitigate(
    audit: Audit, population: Population, trained: Trained | None, executor: Executor | None
) -> Decided:
    """Run the study. Each method's rows are the held-out ones.

    Args:
        audit: One that has `mitigation`.
        population: Every row, held in one batch.
        trained: What `train_model` gave, if the study trains anything.
        executor: Where the repeats run; None for the local cores. It does not affect the results.
    """
    assert audit.mitigation
    training, search = (trained.training, trained.search) if trained else (None, None)
    rows, sample = (trained.rows, trained.sample) if trained else _studied_rows(audit, population)
    choice = search.choice if search and search.choice.model else None
    settings = audit.mitigation, audit.policy, audit.seed, audit.mask_below
    study = run_study(Experiment(*settings, sample, training, choice), executor)
    decided = _studied(HeldOut.of(audit, rows, sample, study.first.split), study, trained)
    if audit.trains_baseline:
        return decided
    # Nothing was fitted for the baseline, so every row counts for it.
    given = given_decisions(population)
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
    files: dict[str, Callable[[], bytes]] = {
        f"rules/{name}.json": rule.to_json().encode for name, rule in first.rules.items()
    }
    if first.alternative:
        files[MODEL_FILES[ALTERNATIVE]] = partial(dump_model, first.alternative)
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
            Deployed decisions are the champion, where the audit has them.
    """
    held, training, sample = trained.hold_out(audit), trained.training, trained.sample
    model, today = training.model, None
    if sample.decisions is not None:
        fitting = training.examples.take(training.split.fitted)
        share = np.average(sample.decisions[training.split.fitted], weights=fitting.weights)
        model, today = fitting.selecting(model, share), scored(sample, training, held.places)
    if search := trained.search:  # Where the deployed model is kept, its plain refit stands.
        model = search.choice.chosen.model or search.candidates[1].model or model
    if champion:
        held, today = _unseen_by(champion, held)
    scores, decisions = training.examples.take(held.places).scored(model)
    if today:
        both = held.rows.deciding(decisions, "candidate_predicted").deciding(today[1])
        if today[0] is not None:
            both = both.with_values(y_score=today[0], candidate_score=scores)
        models = side_by_side(held.population.holding(both))
    else:
        models = held.models({"candidate": decisions})
    made = trained.products_on(held)
    learned = held.everyone.take(np.union1d(training.split.trained, training.split.fitted))
    tables = {**made.tables, "trained_on": identify(audit, learned)}
    if trained.search:
        tables.pop("tree", None)
    files = {MODEL_FILES[BASELINE]: partial(dump_model, model)}
    protected = [n for n in made.entries["protected_features"] if n in model.feature_names]
    entries = {"protected_features": protected, "champion": champion and champion.folder.run_id}
    return held.decided(models, replace(made + Products({}, files, entries), tables=tables))


def _unseen_by(champion: Deployed, held: HeldOut) -> tuple[HeldOut, tuple[Floats, Flags]]:
    """The rows that the champion did not train on and can score, with its scores and decisions."""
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
    return held, (scores[~unscored], champion.cutoff.decide(scores[~unscored]))
