"""One repeat of the study: split, train, fit each rule, and count its decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from evenhand.policy.confusion import BASELINE
from evenhand.rows.cutoff import MODEL_CUTOFF
from evenhand.rules.arguments import Groups, Indices
from evenhand.rules.draws import Fingerprints, draws
from evenhand.rules.fitting import FittingRows
from evenhand.rules.rule import Method, Rule
from evenhand.statistics.pairs import Flags, Floats
from evenhand.training.estimators import Recipe
from evenhand.training.features import Matrix
from evenhand.training.model import positive_scores
from evenhand.training.sample import Split, Splitter, learning_rows, repeat_random

Protocol = Literal["held_out", "in_sample"]


@dataclass(frozen=True)
class GivenScores:
    """Someone else's model, which is the same in every repeat."""

    scores: Floats
    predicted: Flags


@dataclass(frozen=True)
class Learner:
    """A model that each repeat trains anew."""

    recipe: Recipe
    matrix: Matrix
    balance: bool


@dataclass(frozen=True)
class Design:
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
    design: Design, repeats: Sequence[tuple[Protocol, int]]
) -> list[tuple[Indices, float]]:
    """Each repeat's counts, and the share of all rows that it measured."""
    return [summary(design, run_trial(design, protocol, repeat)) for protocol, repeat in repeats]


def summary(design: Design, trial: Trial) -> tuple[Indices, float]:
    """Rows by model, group (unknown first), actual and predicted label; and the share measured."""
    rows, shape = trial.split.measured, (len(design.groups.names) + 1, 2, 2)
    cells = 4 * (design.groups.codes[rows] + 1) + 2 * design.actual[rows]
    counts = [
        np.bincount(cells + predicted, minlength=4 * shape[0]).reshape(shape)
        for predicted in trial.predicted.values()
    ]
    return np.stack(counts), rows.size / design.actual.size


def run_trial(design: Design, protocol: Protocol, repeat: int) -> Trial:
    random = repeat_random(design.seed, repeat)
    everyone = np.arange(design.actual.size)
    split = design.splitter.split(random) if protocol == "held_out" else Split(*[everyone] * 3)
    if isinstance(design.model, GivenScores):
        return decide(design, split, None, repeat)
    learned = learning_rows(split.trained, design.actual, random, balance=design.model.balance)
    if protocol == "in_sample":
        split = Split(*[np.sort(learned)] * 3)
    fitted = design.model.recipe.fit(design.model.matrix[learned], design.actual[learned])
    return decide(design, split, fitted, repeat)


def decide(design: Design, split: Split, fitted: Any, repeat: int) -> Trial:
    """Fit the rules and apply them. `fitted` is the repeat's classifier, if it trained one."""
    seed = design.seed + repeat
    scores, baseline = _scored(design.model, fitted, split.fitted)
    rows = FittingRows(
        scores, design.actual[split.fitted], design.groups.take(split.fitted), baseline
    )
    rules = {
        method: rows.rule(method, seed=seed, max_accuracy_loss=design.max_accuracy_loss)
        for method in design.methods
    }

    scores, baseline = _scored(design.model, fitted, split.measured)
    groups, identities = design.groups.take(split.measured), design.identities[split.measured]
    predicted = decide_by_rules(rules, scores, baseline, groups, identities)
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


def _scored(model: GivenScores | Learner, fitted: Any, rows: Indices) -> tuple[Floats, Flags]:
    if isinstance(model, GivenScores):
        return model.scores[rows], model.predicted[rows]
    scores = positive_scores(fitted, model.matrix[rows])
    return scores, MODEL_CUTOFF.decide(scores)
