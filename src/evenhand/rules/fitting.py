"""Fit a threshold rule to scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from evenhand.errors import RefusedError, refuse_rows, suggestion
from evenhand.rules.arguments import (
    UNKNOWN,
    Groups,
    Indices,
    as_groups,
    as_outcomes,
    as_scores,
    require_two_groups,
)
from evenhand.rules.roc import Curve, curve
from evenhand.rules.rule import Method, Rule, Steps
from evenhand.rules.solver import solve
from evenhand.settings import Settings, Share, parse_settings
from evenhand.statistics.pairs import Flags, Floats

ENOUGH_OF_EACH_LABEL = 30
LARGE_SHARE = 0.1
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
    refuse_rows(coded.codes == UNKNOWN, "The group is missing", "Fill it in, or leave them out.")
    require_two_groups(coded)
    return FittingRows(numbers, actual, coded).rule(
        constraint, seed=options.seed, max_accuracy_loss=options.max_accuracy_loss
    )


@dataclass(frozen=True)
class FittingRows:
    """Checked rows of both labels, and what the methods fitted on them share."""

    scores: Floats
    actual: Flags
    groups: Groups
    baseline: Flags | None = None
    """Today's decisions, against which a common threshold's loss is measured."""

    def rule(self, method: Method, *, seed: int, max_accuracy_loss: float) -> Rule:
        if method == "common_threshold":
            cut = self._common_cut(max_accuracy_loss)
            return Rule(method=method, seed=seed, everyone=Steps.of((cut, 1.0)))
        names, kept = self.groups.names, np.flatnonzero(~self.set_aside).tolist()
        solved = solve([self._curve_of(group) for group in kept], method) if kept else []
        steps = {names[group]: found for group, found in zip(kept, solved, strict=True)}
        aside = tuple(name for name in names if name not in steps)
        if aside:
            best = self._overall.cuts[self._overall.balanced_accuracy().argmax()]
            steps |= dict.fromkeys(aside, Steps.of((best, 1.0)))
        table = {name: steps[name] for name in names}
        return Rule(method=method, seed=seed, groups=table, set_aside=aside)

    @cached_property
    def set_aside(self) -> Flags:
        """The groups with too few rows to equalise, which would drag the others down."""
        cells = np.bincount(
            2 * (self.groups.codes + 1) + self.actual, minlength=2 * (len(self.groups.names) + 1)
        ).reshape(-1, 2)[1:]
        rarer, rows = cells.min(axis=1), cells.sum(axis=1)
        small = (rarer < ENOUGH_OF_EACH_LABEL) & (rows < LARGE_SHARE * rows.sum())
        return np.asarray((rarer == 0) | small)

    @property
    def compared(self) -> Flags:
        """The groups between which gaps are taken: those not set aside, if that leaves two."""
        kept = ~self.set_aside
        return kept if kept.sum() >= 2 else np.ones_like(kept)

    @cached_property
    def _overall(self) -> Curve:
        return curve(self.scores, self.actual)

    @cached_property
    def _rows(self) -> list[Indices]:
        return self.groups.rows()

    def _curve_of(self, group: int) -> Curve:
        return curve(self.scores[self._rows[group]], self.actual[self._rows[group]])

    def _common_cut(self, max_accuracy_loss: float) -> float:
        accuracy = self._overall.balanced_accuracy()
        reference = accuracy.max()
        if self.baseline is not None:
            today = (self.baseline[self.actual].mean() + 1 - self.baseline[~self.actual].mean()) / 2
            reference = min(reference, today)
        affordable = accuracy >= reference - max_accuracy_loss - _ROUNDING
        cuts = self._overall.cuts[affordable]
        ratio = self._selection_ratio(cuts)
        fairest = ratio >= ratio.max() - _ROUNDING
        return float(cuts[fairest][accuracy[affordable][fairest].argmax()])

    def _selection_ratio(self, cuts: Floats) -> Floats:
        lowest, highest = np.ones(cuts.size), np.zeros(cuts.size)
        for group in np.flatnonzero(self.compared):
            if (ranked := np.sort(self.scores[self._rows[group]])).size:
                rate = 1 - np.searchsorted(ranked, cuts, side="right") / ranked.size
                lowest, highest = np.minimum(lowest, rate), np.maximum(highest, rate)
        ratio: Floats = np.divide(lowest, highest, out=np.zeros(cuts.size), where=highest > 0)
        return ratio
