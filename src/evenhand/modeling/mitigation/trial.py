"""One repeat of the study: split, train, fit each rule, and count its decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from evenhand.modeling.alternatives.candidates import Examples, Fitted
from evenhand.modeling.alternatives.disparities import confusion_matrices
from evenhand.modeling.alternatives.search import Choice, Search
from evenhand.modeling.sample import Split, Splitter, learning_rows, repeat_random
from evenhand.modeling.thresholds.fitting import FittingRows
from evenhand.modeling.training.estimators import Recipe
from evenhand.modeling.training.features import Matrix
from evenhand.modeling.training.model import positive_scores
from evenhand.policy.confusion import ALTERNATIVE, BASELINE
from evenhand.rows.cutoff import MODEL_CUTOFF
from evenhand.rules.arguments import Groups, Indices
from evenhand.rules.rule import Method, Rule
from evenhand.statistics.draws import Fingerprints, draws
from evenhand.statistics.pairs import Flags, Floats

Protocol = Literal["held_out", "in_sample"]


@dataclass(frozen=True)
class GivenScores:
    """Someone else's model, which is the same in every repeat."""

    scores: Floats
    predicted: Flags
    lower_is_positive: bool


@dataclass(frozen=True)
class Learner:
    """A model that each repeat trains anew."""

    recipe: Recipe
    matrix: Matrix
    balance: bool


@dataclass(frozen=True)
class Experiment:
    """All that a repeat needs. It travels to the workers of a cluster."""

    model: GivenScores | Learner
    actual: Flags
    groups: Groups
    identities: Fingerprints
    splitter: Splitter
    methods: tuple[Method, ...]
    protocols: tuple[Protocol, ...]
    seed: int
    max_accuracy_loss: float
    pooled: frozenset[str]
    alternative: Choice | None

    @property
    def studied(self) -> tuple[str, ...]:
        """The methods, and then the alternative if there is one."""
        return (*self.methods, ALTERNATIVE) if self.alternative else self.methods


@dataclass(frozen=True)
class Trial:
    """Rules fitted on some rows, and what they decide on the measured ones."""

    split: Split
    rules: dict[Method, Rule]
    predicted: dict[str, Flags]
    """The baseline's decisions, then each method's."""
    compared: Flags
    """The groups between which gaps are taken."""


def count_repeats(
    experiment: Experiment, repeats: Sequence[tuple[Protocol, int]]
) -> list[tuple[Indices, float]]:
    """Each repeat's counts, and the share of all rows that it measured."""
    return [
        count_trial(experiment, run_trial(experiment, protocol, repeat))
        for protocol, repeat in repeats
    ]


def count_trial(experiment: Experiment, trial: Trial) -> tuple[Indices, float]:
    """Rows by model, group (unknown first), actual and predicted label; and the share measured."""
    rows = trial.split.measured
    groups, actual = experiment.groups.take(rows), experiment.actual[rows]
    counts = [confusion_matrices(groups, actual, each) for each in trial.predicted.values()]
    return np.stack(counts), rows.size / experiment.splitter.rows.size


def run_trial(experiment: Experiment, protocol: Protocol, repeat: int) -> Trial:
    random, model = repeat_random(experiment.seed, repeat), experiment.model
    everyone = Split(*[experiment.splitter.rows] * 3)
    split = experiment.splitter.split(random) if protocol == "held_out" else everyone
    if isinstance(model, GivenScores):
        return decide(experiment, split, repeat)
    learned = learning_rows(split.trained, experiment.actual, random, balance=model.balance)
    if protocol == "in_sample":
        split = Split(*[np.sort(learned)] * 3)
    classifier = model.recipe.fit(model.matrix[learned], experiment.actual[learned])
    alternative = None
    if choice := experiment.alternative:
        rows = Examples(choice.terms.features, model.matrix, experiment.actual, experiment.groups)
        search = Search(
            choice.terms, classifier, *map(rows.take, [learned, split.trained, split.fitted])
        )
        alternative = search.again(choice)
    return decide(experiment, split, repeat, classifier, alternative)


def decide(
    experiment: Experiment,
    split: Split,
    repeat: int,
    classifier: Any = None,
    alternative: Fitted | None = None,
) -> Trial:
    """Fit the rules, and apply them beside the models that the repeat trained."""
    seed, model = experiment.seed + repeat, experiment.model
    turned = isinstance(model, GivenScores) and model.lower_is_positive
    scores, baseline = _scored(model, classifier, split.fitted)
    actual, groups = experiment.actual[split.fitted], experiment.groups.take(split.fitted)
    rows = FittingRows(-scores if turned else scores, actual, groups, baseline, experiment.pooled)
    rules = {
        method: rows.rule(method, seed=seed, max_accuracy_loss=experiment.max_accuracy_loss)
        for method in experiment.methods
    }
    if turned:
        rules = {method: rule.mirrored() for method, rule in rules.items()}

    scores, baseline = _scored(model, classifier, split.measured)
    groups, identities = (
        experiment.groups.take(split.measured),
        experiment.identities[split.measured],
    )
    predicted = decide_by_rules(rules, scores, baseline, groups, identities)
    if alternative and experiment.alternative and isinstance(model, Learner):
        inputs = model.matrix[split.measured], experiment.actual[split.measured]
        measured = Examples(experiment.alternative.terms.features, *inputs, groups)
        predicted[ALTERNATIVE] = alternative.decide(alternative.scores(measured))
    return Trial(split, rules, predicted, rows.compared)


def decide_by_rules(
    rules: Mapping[Method, Rule],
    scores: Floats,
    baseline: Flags,
    groups: Groups,
    identities: Fingerprints,
) -> dict[str, Flags]:
    """The baseline's decisions, then each method's."""
    predicted = {BASELINE: baseline}
    for method, rule in rules.items():
        probabilities, drawn = (
            rule.probabilities_by_code(scores, groups),
            draws(identities, rule.seed),
        )
        # Thresholds by group say nothing of a person with no group, so their decision stands.
        predicted[method] = np.where(np.isnan(probabilities), baseline, drawn < probabilities)
    return predicted


def _scored(model: GivenScores | Learner, classifier: Any, rows: Indices) -> tuple[Floats, Flags]:
    if isinstance(model, GivenScores):
        return model.scores[rows], model.predicted[rows]
    scores = positive_scores(classifier, model.matrix[rows])
    return scores, MODEL_CUTOFF.decide(scores)
