"""Fit a threshold rule to scores."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from evenhand.errors import RefusedError, refuse_rows, suggestion
from evenhand.modeling.roc import RocCurve, roc_curve
from evenhand.modeling.sample import part_of
from evenhand.modeling.solver import solve
from evenhand.rules.arguments import (
    NO_GROUP,
    Groups,
    Indices,
    as_groups,
    as_outcomes,
    as_scores,
    require_two_groups,
)
from evenhand.rules.rule import Method, Rule, Steps, score_range
from evenhand.settings import Settings, Share, parse_settings
from evenhand.statistics.pairs import Flags, Floats

ENOUGH_OF_EACH_LABEL = 30
LARGE_SHARE = 0.1
_HANDFUL = 5
_ROUNDING = 1e-12


class _Options(Settings):
    seed: int
    max_accuracy_loss: Share


def fit_rule(
    scores: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike,
    constraint: Method = "equalized_odds",
    *,
    seed: int = 0,
    max_accuracy_loss: float = 0.01,
) -> Rule:
    """Fit thresholds on rows that the model did not train on. Higher scores mean positive.

    `demographic_parity` and `equalized_odds` are solved by fairlearn for the best balanced
    accuracy. `common_threshold` is the one cut-off with the highest selection-rate ratio, among
    those within `max_accuracy_loss` of the best balanced accuracy.

    Args:
        scores: A finite number for each row.
        y: Each row's true outcome: 0 and 1, false and true, or no and yes.
        groups: Each row's group. Spellings that differ in case or spacing are one group.
        constraint: `equalized_odds` for equal true and false positive rates,
            `demographic_parity` for equal selection rates, or `common_threshold`.
        seed: With a person's id, this fixes their draw wherever the rule randomises.
        max_accuracy_loss: The balanced accuracy, from 0 to 1, that `common_threshold` may give up.

    Returns:
        A `Rule`, which decides new rows and can be stored as JSON.

    >>> scores, groups = [0.1, 0.4, 0.5, 0.9], ["a", "a", "b", "b"]
    >>> rule = fit_rule(scores, [0, 1, 0, 1], groups, constraint="demographic_parity")
    >>> rule.decide(scores, groups).tolist()
    [0, 1, 0, 1]
    """
    if constraint not in get_args(Method):
        hint = suggestion(str(constraint), get_args(Method))
        raise RefusedError(f"There is no constraint {constraint!r}. {hint}")
    options = parse_settings(
        _Options, {"seed": seed, "max_accuracy_loss": max_accuracy_loss}, "The arguments"
    )
    numbers = as_scores(scores)
    actual, coded = as_outcomes(y, numbers.size), as_groups(groups, numbers.size)
    refuse_rows(coded.codes == NO_GROUP, "The group is missing", "Fill it in, or leave them out.")
    require_two_groups(coded)
    return FittingRows(numbers, actual, coded).rule(
        constraint, seed=options.seed, max_accuracy_loss=options.max_accuracy_loss
    )


def _set_aside(groups: Groups, actual: Flags | None) -> Flags:
    """The groups with too few rows to equalise, which would drag the others down."""
    halves = np.outer(groups.tabulate(), [0.5, 0.5])
    cells = (halves if actual is None else groups.tabulate(actual))[1:]
    rarer, rows = cells.min(axis=1), cells.sum(axis=1)
    small = (rarer < ENOUGH_OF_EACH_LABEL) & (rows < LARGE_SHARE * rows.sum())
    return np.asarray((rarer == 0) | small)


def compared_groups(groups: Groups, actual: Flags | None) -> Flags:
    """Those between which disparities are taken: the groups not set aside, if that leaves two.

    Failing that, a handful of fitting rows must still not steer the fit for everyone. Without
    `actual`, a group's size alone counts.
    """
    for kept in ~_set_aside(groups, actual), groups.tabulate()[1:] >= _HANDFUL:
        if kept.sum() >= 2:
            return kept
    return np.ones(len(groups.names), dtype=bool)


@dataclass(frozen=True)
class FittingRows:
    """Checked rows of both labels, and what the methods fitted on them share."""

    scores: Floats
    actual: Flags
    groups: Groups
    baseline: Flags | None = None
    """Today's decisions, against which a common threshold's loss is measured."""
    weights: Floats | None = None

    @cached_property
    def _overall(self) -> RocCurve:
        return roc_curve(self.scores, self.actual, self.weights)

    @cached_property
    def _rows(self) -> list[Indices]:
        return self.groups.rows()

    def _curve_of(self, group: int) -> RocCurve:
        own = self._rows[group]
        return roc_curve(self.scores[own], self.actual[own], part_of(self.weights, own))

    def rule(self, method: Method, *, seed: int, max_accuracy_loss: float) -> Rule:
        rule = partial(Rule, method=method, seed=seed, score_range=score_range(self.scores))
        if method == "common_threshold":
            threshold = self._common_threshold(max_accuracy_loss)
            return rule(everyone=Steps.of((threshold, 1.0)))
        names = self.groups.names
        kept = np.flatnonzero(~_set_aside(self.groups, self.actual)).tolist()
        solved = solve([self._curve_of(group) for group in kept], method) if kept else []
        steps = {names[group]: found for group, found in zip(kept, solved, strict=True)}
        aside = tuple(name for name in names if name not in steps)
        if aside:
            best = self._overall.thresholds[self._overall.balanced_accuracy().argmax()]
            steps |= dict.fromkeys(aside, Steps.of((best, 1.0)))
        return rule(groups={name: steps[name] for name in names}, set_aside=aside)

    def _common_threshold(self, max_accuracy_loss: float) -> float:
        accuracy = self._overall.balanced_accuracy()
        reference = accuracy.max()
        if self.baseline is not None:
            cells = np.bincount(2 * self.actual + self.baseline, self.weights, 4).reshape(2, 2)
            reference = min(reference, (cells.diagonal() / cells.sum(axis=1)).mean())
        affordable = accuracy >= reference - max_accuracy_loss - _ROUNDING
        thresholds = self._overall.thresholds[affordable]
        ratio = self._selection_ratio(thresholds)
        fairest = ratio >= ratio.max() - _ROUNDING
        return float(thresholds[fairest][accuracy[affordable][fairest].argmax()])

    def _selection_ratio(self, thresholds: Floats) -> Floats:
        lowest, highest = np.ones(thresholds.size), np.zeros(thresholds.size)
        for own in compress(self._rows, compared_groups(self.groups, self.actual)):
            if own.size:
                passed = np.searchsorted(thresholds, self.scores[own])
                under = np.bincount(passed, part_of(self.weights, own), thresholds.size).cumsum()
                rate = 1 - under[: thresholds.size] / under[-1]
                lowest, highest = np.minimum(lowest, rate), np.maximum(highest, rate)
        ratio: Floats = np.divide(lowest, highest, out=np.zeros(thresholds.size), where=highest > 0)
        return ratio
