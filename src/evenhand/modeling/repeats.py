"""Repeat the mitigation over random splits: train, fit each rule, and count its decisions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, product
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from evenhand.analyses.study.columns import typed
from evenhand.analyses.study.names import SELECTION_MEASURES, aim_of
from evenhand.audit_file.study import MitigationSettings
from evenhand.executor import Executor
from evenhand.modeling.alternatives.search import AlternativeSearch, Choice, compared_among
from evenhand.modeling.conclusion import conclude, extreme_selection
from evenhand.modeling.estimators import on_local_cores
from evenhand.modeling.measures import improvement_table, measures, repeats_table, share_selected
from evenhand.modeling.model import Model
from evenhand.modeling.sample import Sample, Split, Splitter, learning_rows, part_of, repeat_random
from evenhand.modeling.thresholds import FittingRows
from evenhand.modeling.training import Training, scored
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import ALTERNATIVE, BASELINE
from evenhand.progress import report_progress
from evenhand.rules.arguments import Indices, require_two_groups
from evenhand.rules.rule import Method, Rule
from evenhand.statistics.draws import draws
from evenhand.statistics.pairs import Flags, Floats
from evenhand.store.manifest import Conclusion

Protocol = Literal["held_out", "in_sample"]

_CHUNKS = 16


@dataclass(frozen=True)
class Experiment:
    """All that a repeat needs. It travels to the workers of a cluster."""

    settings: MitigationSettings
    policy: Policy
    seed: int
    mask_below: int
    sample: Sample
    training: Training | None = None
    """The model that was trained with this seed. Without deployed decisions, it is the baseline."""
    alternative: Choice | None = None

    @cached_property
    def splitter(self) -> Splitter:
        return Splitter(self.sample, trains=self.training is not None, fits=True)

    def trial(self, protocol: Protocol, repeat: int) -> "Trial":
        """The first held-out repeat is the delivered one, whose models are trained already."""
        training, choice = self.training, self.alternative
        if training and (protocol, repeat) == ("held_out", 0):
            alternative = choice.model if choice else None
            return self._trial(repeat, training.split, training, alternative)
        random = repeat_random(self.seed, repeat)
        everyone = Split(*[np.arange(self.sample.labels.size)] * 3)
        split = self.splitter.split(random) if protocol == "held_out" else everyone
        is_deployed = self.sample.decisions is not None
        if training is None or (is_deployed and not choice):
            return self._trial(repeat, split, None, None)
        learned = learning_rows(split.trained, self.sample, random, balance=training.balance)
        if not is_deployed:
            split = split if protocol == "held_out" else Split(*[np.sort(learned)] * 3)
            training = replace(training, model=training.examples.take(learned).fit(training.recipe))
        training = replace(training, split=split, learned=learned)
        alternative = AlternativeSearch(choice.terms, training).again(choice) if choice else None
        return self._trial(repeat, split, training, alternative)

    def _trial(
        self, repeat: int, split: Split, training: Training | None, alternative: Model | None
    ) -> "Trial":
        sample, fitted, rules = self.sample, self.sample.labelled(split.fitted), {}
        scores, decisions = scored(sample, training, fitted)
        # Rules are fitted for accuracy, of which one-sided outcomes say nothing.
        if scores is not None and sample.merit == "accuracy":
            groups, weights = sample.groups.take(fitted), part_of(sample.weights, fitted)
            rows = FittingRows(scores, sample.actual[fitted], groups, decisions, weights)
            loss = self.policy.max_accuracy_loss
            methods: tuple[Method, ...] = (*self.settings.constraints, "common_threshold")
            for method in methods:
                rule = rows.rule(method, seed=self.seed + repeat, max_accuracy_loss=loss)
                rules[method] = rule.mirrored() if sample.direction < 0 else rule
        compared = compared_among(sample, split.fitted)
        return Trial(sample, split, training, rules, alternative, compared)


@dataclass(frozen=True)
class Trial:
    """The models and rules of one repeat."""

    sample: Sample
    split: Split
    training: Training | None
    rules: dict[Method, Rule]
    alternative: Model | None
    compared: Flags
    """The groups between which disparities are taken."""

    def decide(self, rows: Indices) -> dict[str, Flags]:
        """The baseline's decisions on some of the sample's rows, then each method's."""
        scores, baseline = scored(self.sample, self.training, rows)
        groups, identities = self.sample.groups.take(rows), self.sample.identities[rows]
        predicted = {BASELINE: baseline}
        for method, rule in self.rules.items():
            given = self.sample.direction * np.asarray(scores)
            probabilities = rule.probabilities_by_code(given, groups)
            selected = draws(identities, rule.seed) < probabilities
            # Thresholds by group say nothing of a person with no group, so their decision stands.
            predicted[method] = np.where(np.isnan(probabilities), baseline, selected)
        if self.alternative:
            predicted[ALTERNATIVE] = scored(self.sample, self.training, rows, self.alternative)[1]
        return predicted


@dataclass(frozen=True)
class StudyResult:
    """The tables over all repeats, and the first repeat, whose models and rules are delivered."""

    repeats: pd.DataFrame
    improvement: pd.DataFrame
    conclusions: dict[str, Conclusion]
    first: Trial


class _Tally(NamedTuple):
    """What is kept of a repeat's measured rows."""

    counts: Floats
    """By model, group (unknown first), label and decision."""
    is_large: Flags
    """The groups of `mask_below` people. Any other's rate could be read off a disparity."""


def run_study(experiment: Experiment, executor: Executor | None = None) -> StudyResult:
    """Rows with no group train the model and count towards accuracy, but are in no disparity."""
    sample = experiment.sample
    require_two_groups(sample.groups)
    first = experiment.trial("held_out", 0)
    methods = [*first.rules, ALTERNATIVE] if first.alternative else [*first.rules]
    if not methods:
        return StudyResult(typed([], "repeats"), typed([], "improvement"), {}, first)
    repeats, improvements = [], []
    share_measured = first.split.measured.size / sample.labels.size
    for protocol, tallies in _all_repeats(experiment, first, executor).items():
        counts, is_large = map(np.array, zip(*tallies, strict=True))
        measured = measures(counts, sample.groups.names, first.compared, is_large)
        if sample.merit != "accuracy":
            measured = [each for each in measured if each.name in SELECTION_MEASURES]
        repeats.append(repeats_table(protocol, methods, measured))
        improvements.append(improvement_table(protocol, methods, measured, share_measured))
        if protocol == "held_out":
            conclusions = _conclusions(experiment, first, improvements[0], counts, is_large)
    improvement = pd.concat(improvements, ignore_index=True)
    return StudyResult(pd.concat(repeats, ignore_index=True), improvement, conclusions, first)


def _all_repeats(
    experiment: Experiment, first: Trial, executor: Executor | None
) -> dict[Protocol, list[_Tally]]:
    executor = executor or partial(on_local_cores, rows=experiment.sample.labels.size)
    repeats, in_sample = experiment.settings.repeats, experiment.settings.in_sample
    protocols: list[Protocol] = ["held_out", "in_sample"] if in_sample else ["held_out"]
    everything = list(product(protocols, range(repeats)))
    size = math.ceil(len(everything) / _CHUNKS)
    chunks = [everything[start : start + size] for start in range(1, len(everything), size)]
    tallies = [_tally(experiment, first)]
    for more in executor(partial(_run_chunk, experiment), chunks):
        tallies += more
        report_progress("mitigate", len(tallies), len(everything))
    return {name: tallies[n * repeats :][:repeats] for n, name in enumerate(protocols)}


def _run_chunk(experiment: Experiment, repeats: Sequence[tuple[Protocol, int]]) -> list[_Tally]:
    return [_tally(experiment, experiment.trial(*repeat)) for repeat in repeats]


def _tally(experiment: Experiment, trial: Trial) -> _Tally:
    sample, rows = experiment.sample, trial.split.measured
    counts = [sample.confusion(rows, decisions) for decisions in trial.decide(rows).values()]
    return _Tally(np.stack(counts), sample.has_people(rows, experiment.mask_below))


def _conclusions(
    experiment: Experiment, first: Trial, held_out: pd.DataFrame, counts: Floats, is_large: Flags
) -> dict[str, Conclusion]:
    sample, policy, names = experiment.sample, experiment.policy, experiment.sample.groups.names
    selected = share_selected(counts[:, :, 1:][:, :, first.compared].sum(axis=(2, 3)))
    left_out = set(compress(names, ~(first.compared & is_large.all(axis=0))))
    is_named = sample.has_people(np.arange(sample.labels.size), experiment.mask_below)
    nameable, base_rate = list(compress(names, is_named)), sample.actual[sample.labels >= 0].mean()
    conclusions = {}
    for model, (method, table) in enumerate(held_out.groupby("method", sort=False), start=1):
        aside = left_out.union(first.rules[method].set_aside if method in first.rules else ())
        aim = aim_of(method, policy.tested_metrics, sample.merit)
        extreme = extreme_selection(selected[:, model], base_rate)
        helped, sentence = conclude(aim, table, extreme, len(aside), 1 - policy.conf_level)
        named = tuple(name for name in nameable if name in aside)
        conclusions[method] = Conclusion(helped=helped, sentence=sentence, set_aside=named)
    return conclusions
