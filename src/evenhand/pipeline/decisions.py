"""Who has a decision that came with the data, and what keeps those decisions from passing."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.audit_file.schema import Audit
from evenhand.pipeline.population import Population
from evenhand.pipeline.record import Record
from evenhand.rows.combinations import people_by_label
from evenhand.rows.rows import SCORE


def with_decisions(record: Record, population: Population) -> Population:
    """The people who have a prediction, and a candidate's where there is one."""
    if SCORE in population.labels:
        population = without_undecided(
            record, population, population.labels[SCORE].isna(), "no_prediction"
        )
        labels = population.labels
        scores = labels[SCORE].to_numpy(dtype=float)
        median = record.results.median_score = _median(scores, labels["n"].to_numpy())
        return replace(population, labels=labels.assign(predicted=scores > median))
    for column, reason in ("predicted", "no_prediction"), ("candidate_predicted", "no_candidate"):
        if column in population.labels:
            population = without_undecided(
                record, population, population.labels[column].isna(), reason
            )
    judged = "candidate_predicted" if record.job.kind == "check" else "predicted"
    _note_idle_threshold(record, population.audit, population.labels[judged])
    return population


def without_undecided(
    record: Record, population: Population, left_out: Any, reason: str
) -> Population:
    """The others. A group that loses many of its people this way cannot pass unseen."""
    policy, others = population.audit.policy, population.without(record, left_out, reason)
    for name in population.audit.protected if others is not population else ():
        left = people_by_label(others.labels, name)
        for group, people in people_by_label(population.labels, name).items():
            lost = 1 - left.get(group, 0) / people
            if people >= policy.min_group_size and lost > policy.max_unknown:
                record.blind_spots.append(
                    f"{lost:.0%} of {group} ({name}) have {reason.replace('_', ' ')}, "
                    "more than max_unknown allows."
                )
    return others


def _note_idle_threshold(record: Record, audit: Audit, predicted: pd.Series) -> None:
    """A threshold on another scale than the scores makes all selection rates equal."""
    if audit.threshold is not None and predicted.nunique() == 1:
        side, who = ("at or above", "everyone") if predicted.iloc[0] else ("below", "no one")
        record.blind_spots.append(
            f"Every score is {side} the threshold of {audit.threshold:g}, so {who} is selected. "
            "Check that it is on the scores' scale."
        )


def _median(scores: NDArray[np.float64], people: NDArray[np.int64]) -> float:
    order = np.argsort(scores)
    so_far = np.cumsum(people[order])
    middle = np.searchsorted(so_far, [(so_far[-1] + 1) // 2, so_far[-1] // 2 + 1])
    return float(scores[order[middle]].mean())
