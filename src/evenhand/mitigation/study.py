"""Repeat the mitigation over random splits, and report what it does for people it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from evenhand.audit_file.study import MitigationSettings
from evenhand.errors import RefusedError
from evenhand.executor import Executor
from evenhand.mitigation.conclusion import Conclusion, conclude
from evenhand.mitigation.measures import measures, share_selected
from evenhand.mitigation.repeat import (
    Design,
    GivenScores,
    Learner,
    Protocol,
    Trial,
    count_repeats,
    decide,
    run_trial,
    summary,
)
from evenhand.mitigation.tables import changes_table, improvement_table, repeats_table
from evenhand.rules.arguments import Indices, as_scores, require_two_groups
from evenhand.rules.rule import Method, Rule
from evenhand.statistics.pairs import Flags
from evenhand.training.cores import on_local_cores
from evenhand.training.sample import FIT_MEASURE, TRAIN_FIT_MEASURE, Sample, Split, Splitter
from evenhand.training.train import Training

Progress = Callable[[int, int], object]

_CHUNKS = 16


@dataclass(frozen=True)
class Study:
    """The tables over all repeats. The rules, split, decisions and changes are the first one's."""

    repeats: pd.DataFrame
    improvement: pd.DataFrame
    rules: dict[Method, Rule]
    split: Split
    predicted: dict[str, Flags]
    """On the measured rows: the baseline's decisions, then each method's."""
    changes: pd.DataFrame
    conclusions: dict[Method, Conclusion]


def run_study(
    sample: Sample,
    training: Training | None,
    mitigation: MitigationSettings,
    *,
    seed: int,
    max_accuracy_loss: float,
    conf_level: float = 0.95,
    mask_below: int = 0,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Study:
    """Study a model trained with the same seed and `with_mitigation`, or the sample's scores.

    `executor` is an ordered map, and has no effect on the results. Rows with no group train the
    model and count towards accuracy. They are in no gap, and a rule by group leaves them their
    baseline decision.
    """
    design = _design(sample, training, mitigation, seed, max_accuracy_loss)
    if training is None:
        first = run_trial(design, "held_out", 0)
    else:
        first = decide(design, training.split, training.model.estimator, 0)
    summaries = _all_repeats(design, first, mitigation.repeats, executor, progress)
    counts = np.stack([counted for counted, _ in summaries])
    by_protocol = dict(zip(design.protocols, np.split(counts, len(design.protocols)), strict=True))
    share_measured = float(np.mean([share for _, share in summaries[: mitigation.repeats]]))

    repeats, improvements = [], []
    for protocol, counted in by_protocol.items():
        found = measures(counted, design.groups.names, first.compared)
        repeats.append(repeats_table(protocol, design.methods, found))
        improvements.append(improvement_table(protocol, design.methods, found, share_measured))
    selected = share_selected(
        by_protocol["held_out"][:, :, 1:][:, :, first.compared].sum(axis=(2, 3))
    )
    uncompared = tuple(compress(design.groups.names, ~first.compared))
    large_groups = sum(len(rows) >= mask_below for rows in design.groups.rows())
    return Study(
        repeats=pd.concat(repeats, ignore_index=True),
        improvement=pd.concat(improvements, ignore_index=True),
        rules=first.rules,
        split=first.split,
        predicted=first.predicted,
        changes=changes_table(design, first),
        conclusions={
            method: conclude(
                method,
                improvements[0],
                selected[:, model],
                rule.set_aside or uncompared,
                alpha=1 - conf_level,
                base_rate=float(design.actual.mean()),
                hide_gap=large_groups < 2,
            )
            for model, (method, rule) in enumerate(first.rules.items(), start=1)
        },
    )


def _design(
    sample: Sample,
    training: Training | None,
    mitigation: MitigationSettings,
    seed: int,
    max_accuracy_loss: float,
) -> Design:
    require_two_groups(sample.coded_groups)
    model: Learner | GivenScores
    if training is not None:
        model = Learner(training.recipe, training.matrix, training.balance)
    elif sample.score is not None and sample.predicted is not None:
        model = GivenScores(as_scores(sample.score), np.asarray(sample.predicted, dtype=bool))
    else:
        raise RefusedError(
            "Mitigation moves thresholds on a score. Add `model`, or `columns.score` with "
            "`threshold` or `columns.prediction`."
        )
    return Design(
        model=model,
        actual=sample.actual,
        groups=sample.coded_groups,
        identities=sample.identities,
        splitter=Splitter(sample, FIT_MEASURE if training is None else TRAIN_FIT_MEASURE),
        methods=(*mitigation.constraints, "common_threshold"),
        protocols=("held_out", "in_sample") if mitigation.in_sample else ("held_out",),
        seed=seed,
        max_accuracy_loss=max_accuracy_loss,
    )


def _all_repeats(
    design: Design, first: Trial, repeats: int, executor: Executor | None, progress: Progress | None
) -> list[tuple[Indices, float]]:
    """The summary of every repeat, protocol by protocol."""
    if executor is None:
        executor = partial(on_local_cores, rows=design.actual.size)
    everything: list[tuple[Protocol, int]] = [
        (protocol, repeat) for protocol in design.protocols for repeat in range(repeats)
    ]
    size = -(-len(everything) // _CHUNKS)
    chunks = [everything[start : start + size] for start in range(1, len(everything), size)]
    summaries = [summary(design, first)]
    for counted in executor(partial(count_repeats, design), chunks):
        summaries += counted
        if progress is not None:
            progress(len(summaries), len(everything))
    return summaries
