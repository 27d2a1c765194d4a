"""Repeat the mitigation over random splits, and report what it does for people it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import cast

import numpy as np
import pandas as pd

from evenhand.analyses.study.names import aim_of
from evenhand.audit_file.study import MitigationSettings
from evenhand.errors import RefusedError
from evenhand.executor import Executor
from evenhand.modeling.alternatives.search import SearchResult
from evenhand.modeling.mitigation.conclusion import conclude
from evenhand.modeling.mitigation.measures import measures, share_selected
from evenhand.modeling.mitigation.tables import improvement_table, repeats_table
from evenhand.modeling.mitigation.trial import (
    Experiment,
    GivenScores,
    Learner,
    Protocol,
    Trial,
    count_repeats,
    count_trial,
    decide,
    run_trial,
)
from evenhand.modeling.sample import FIT_MEASURE, TRAIN_FIT_MEASURE, Sample, Split, Splitter
from evenhand.modeling.training.cores import on_local_cores
from evenhand.modeling.training.train import Training
from evenhand.rules.arguments import Indices, as_scores, require_two_groups
from evenhand.rules.rule import Method, Rule
from evenhand.statistics.pairs import Flags, Floats
from evenhand.store.manifest import Conclusion

Progress = Callable[[int, int], object]

_CHUNKS = 16


@dataclass(frozen=True)
class Findings:
    """The tables over all repeats. The rules, split and decisions are the first one's."""

    repeats: pd.DataFrame
    improvement: pd.DataFrame
    rules: dict[Method, Rule]
    split: Split
    predicted: dict[str, Flags]
    """On the measured rows: the baseline's decisions, then each method's."""
    compared: Flags
    """The groups between which gaps are taken."""
    conclusions: dict[str, Conclusion]


def run_study(
    sample: Sample,
    training: Training | None,
    mitigation: MitigationSettings,
    *,
    seed: int,
    max_accuracy_loss: float,
    conf_level: float = 0.95,
    alternative: SearchResult | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Findings:
    """Study a model trained with the same seed and `with_mitigation`, or the sample's scores.

    `executor` is an ordered map, and has no effect on the results. Rows with no group train the
    model and count towards accuracy. They are in no gap, and a rule by group leaves them their
    baseline decision.
    """
    experiment = _experiment(sample, training, mitigation, seed, max_accuracy_loss, alternative)
    if training is None:
        first = run_trial(experiment, "held_out", 0)
    else:
        chosen = alternative.chosen if alternative else None
        first = decide(experiment, training.split, 0, training.model.estimator, chosen)
    summaries = _all_repeats(experiment, first, mitigation.repeats, executor, progress)
    counts = np.stack([counted for counted, _ in summaries])
    by_protocol = dict(
        zip(experiment.protocols, np.split(counts, len(experiment.protocols)), strict=True)
    )
    share_measured = float(np.mean([share for _, share in summaries[: mitigation.repeats]]))

    repeats, improvements = [], []
    for protocol, counted in by_protocol.items():
        found = measures(counted, experiment.groups.names, first.compared)
        repeats.append(repeats_table(protocol, experiment.studied, found))
        improvements.append(improvement_table(protocol, experiment.studied, found, share_measured))
    selected = share_selected(
        by_protocol["held_out"][:, :, 1:][:, :, first.compared].sum(axis=(2, 3))
    )
    metrics = alternative.choice.terms.policy.tested_metrics if alternative else ()
    uncompared = tuple(compress(experiment.groups.names, ~first.compared))

    def concluded(model: int, method: str) -> Conclusion:
        rule = first.rules.get(cast(Method, method))
        return conclude(
            aim_of(method, metrics),
            improvements[0][improvements[0]["method"] == method],
            selected[:, model],
            (rule and rule.set_aside) or uncompared,
            alpha=1 - conf_level,
            base_rate=float(experiment.actual[sample.rows].mean()),
            unnamed=sample.pooled,
        )

    return Findings(
        repeats=pd.concat(repeats, ignore_index=True),
        improvement=pd.concat(improvements, ignore_index=True),
        rules=first.rules,
        split=first.split,
        predicted=first.predicted,
        compared=first.compared,
        conclusions={m: concluded(n, m) for n, m in enumerate(experiment.studied, start=1)},
    )


def _experiment(
    sample: Sample,
    training: Training | None,
    mitigation: MitigationSettings,
    seed: int,
    max_accuracy_loss: float,
    alternative: SearchResult | None,
) -> Experiment:
    require_two_groups(sample.coded_groups)
    model: Learner | GivenScores
    if training is not None:
        model = Learner(training.recipe, training.matrix, training.balance)
    elif sample.score is not None and sample.predicted is not None:
        scores, predicted = as_scores(sample.score), np.asarray(sample.predicted, dtype=bool)
        model = GivenScores(scores, predicted, _lower_is_positive(scores, predicted, sample))
    else:
        raise RefusedError(
            "Mitigation moves thresholds on a score. Add `model`, or `columns.score` with "
            "`threshold` or `columns.prediction`."
        )
    return Experiment(
        model=model,
        actual=sample.actual,
        groups=sample.coded_groups,
        identities=sample.identities,
        splitter=Splitter(sample, FIT_MEASURE if training is None else TRAIN_FIT_MEASURE),
        methods=(*mitigation.constraints, "common_threshold"),
        protocols=("held_out", "in_sample") if mitigation.in_sample else ("held_out",),
        seed=seed,
        max_accuracy_loss=max_accuracy_loss,
        pooled=sample.pooled,
        alternative=alternative.choice if alternative else None,
    )


def _lower_is_positive(scores: Floats, predicted: Flags, sample: Sample) -> bool:
    """Which way the scores run: as today's decisions take them, or else as the labels do."""
    for positive in predicted[sample.rows], sample.actual[sample.rows]:
        if positive.any() and not positive.all():
            return bool(
                scores[sample.rows][positive].mean() < scores[sample.rows][~positive].mean()
            )
    return False


def _all_repeats(
    experiment: Experiment,
    first: Trial,
    repeats: int,
    executor: Executor | None,
    progress: Progress | None,
) -> list[tuple[Indices, float]]:
    """The summary of every repeat, protocol by protocol."""
    if executor is None:
        executor = partial(on_local_cores, rows=experiment.actual.size)
    everything: list[tuple[Protocol, int]] = [
        (protocol, repeat) for protocol in experiment.protocols for repeat in range(repeats)
    ]
    size = -(-len(everything) // _CHUNKS)
    chunks = [everything[start : start + size] for start in range(1, len(everything), size)]
    summaries = [count_trial(experiment, first)]
    for counted in executor(partial(count_repeats, experiment), chunks):
        summaries += counted
        if progress is not None:
            progress(len(summaries), len(everything))
    return summaries
