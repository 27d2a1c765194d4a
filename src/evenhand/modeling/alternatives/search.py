"""Train the candidates, and choose one of them on the fitting rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from evenhand.errors import RefusedError
from evenhand.modeling.alternatives.candidates import (
    Candidate,
    Examples,
    Fitted,
    fit_candidate,
    reweighing_gains,
)
from evenhand.modeling.alternatives.choice import NEGLIGIBLE_ACCURACY, Goal, Tried, accuracy
from evenhand.modeling.alternatives.disparities import Disparities
from evenhand.modeling.alternatives.proxies import proxy_aucs
from evenhand.modeling.alternatives.reduction import Lagrangian, MultiplierPath
from evenhand.modeling.sample import Sample
from evenhand.modeling.thresholds.fitting import FittingRows
from evenhand.modeling.training.cores import on_local_cores
from evenhand.modeling.training.estimators import Recipe
from evenhand.modeling.training.features import Feature
from evenhand.modeling.training.model import Model, positive_scores
from evenhand.modeling.training.train import Training
from evenhand.policy.settings import Policy
from evenhand.rules.arguments import require_two_groups
from evenhand.statistics.pairs import Flags, Floats, divide

MOST_DROPPED = 20
"""Of more features than this, only the strongest proxies are each left out in turn."""
MOST_STEPS = 10
_RETUNING_STEPS = 2
_OVERFIT = 0.03, 0.06
"""The leads in accuracy on its training rows between which they go from evidence to none."""
_AIM_PAST = 0.4
"""The standard errors by which a step aims past a margin, so that most steps clear it."""


@dataclass(frozen=True)
class Terms:
    """What holds for the search in every split."""

    recipe: Recipe
    policy: Policy
    features: tuple[Feature, ...]
    """The baseline's."""
    blind: tuple[Feature, ...]
    """Those that an alternative may read."""
    compared: Flags
    independence: Floats
    """Each group's people or clusters, over its rows."""
    lagrangian: Lagrangian


@dataclass(frozen=True)
class Choice:
    """The chosen candidate, as later repeats train it again."""

    terms: Terms
    candidate: Candidate
    is_safe: bool
    """Whether it was safely inside the band on the fitting rows."""


@dataclass(frozen=True)
class SearchResult:
    """Every candidate that was trained, the baseline first, and the chosen one among them."""

    candidates: list[Fitted]
    chosen: Fitted
    choice: Choice
    proxies: dict[str, float]
    """How well each feature tells the group whose rate is furthest out, best first."""

    @property
    def is_blind(self) -> bool:
        """False when the baseline was kept, and reads a protected column."""
        return set(self.chosen.candidate.features) <= set(self.choice.terms.blind)


def prepare_search(
    sample: Sample, training: Training, policy: Policy, protected: Collection[str]
) -> "Search":
    """The search on the first split. `protected` names the features to do without."""
    features = training.model.features
    if not (blind := tuple(feature for feature in features if feature.name not in protected)):
        raise RefusedError(
            "mitigation.alternatives: every feature is a protected column, so no model can do "
            "without them. Add other columns to model.features."
        )
    require_two_groups(sample.coded_groups)
    rows = Examples(features, training.matrix, sample.actual, sample.coded_groups)
    fitting, units = rows.take(training.split.fitted), sample.units[training.split.fitted]
    scores = positive_scores(training.model.estimator, fitting.matrix)
    compared = FittingRows(scores, fitting.actual, fitting.groups, pooled=sample.pooled).compared
    # A unit's rows are taken to tell no more than one, which errs towards a wider margin.
    independence = [np.unique(units[own]).size / max(1, own.size) for own in fitting.groups.rows()]
    learning = rows.take(training.learned)
    lagrangian = Lagrangian(learning.cell_sizes(), compared, policy.tested_metrics)
    terms = Terms(
        training.recipe, policy, features, blind, compared, np.array(independence), lagrangian
    )
    return Search(
        terms, training.model.estimator, learning, rows.take(training.split.trained), fitting
    )


@dataclass(frozen=True)
class Search:
    """One split's rows, and the baseline classifier that was trained on them."""

    terms: Terms
    baseline: Any
    learning: Examples
    training: Examples
    """The rows of which `learning` is a balanced sample, or all."""
    fitting: Examples

    def run(self) -> SearchResult:
        baseline, proxies = self.goal.baseline, self._proxies()
        others = [Candidate("reweighing", None, self.terms.blind, reweighing_gains(self.learning))]
        for name in list(proxies)[:MOST_DROPPED] if len(self.terms.blind) > 1 else ():
            rest = tuple(feature for feature in self.terms.blind if feature.name != name)
            others.append(Candidate("without_feature", name, rest))

        def attempt(candidate: Candidate | None) -> list[Tried]:
            if candidate is not None:
                return [self._try(candidate)]
            return list(islice(self.reductions(self.unaware), MOST_STEPS * self.goal.has_disparity))

        # The reduction's steps follow one another, so they start first and the rest fill in.
        unaware = [] if self.unaware is baseline else [self.unaware]
        rows = len(self.learning.actual)
        reductions, *rest_tried = on_local_cores(attempt, [None, *others], rows=rows)
        candidates = [*unaware, *(each for (each,) in rest_tried), *reductions]
        chosen = self.goal.choose(candidates) if self.goal.has_disparity else baseline
        choice = Choice(self.terms, chosen.fitted.candidate, bool(self.goal.safe([chosen])))
        trained = [each.fitted for each in (baseline, *candidates)]
        return SearchResult(trained, chosen.fitted, choice, proxies)

    def again(self, choice: Choice) -> Fitted:
        """Train another split's choice on this one. A reduction is tuned to the band anew."""
        candidate = choice.candidate
        if candidate.approach == "baseline":
            return self.goal.baseline.fitted
        first = self._try(candidate)
        if not choice.is_safe or candidate.multipliers is None:
            return first.fitted
        tried = [first, *islice(self.reductions(first), _RETUNING_STEPS)]
        if self.goal.safe(tried):
            return self.goal.choose(tried).fitted
        return max(tried, key=self.goal.margin).fitted

    def reductions(self, start: Tried) -> Iterator[Tried]:
        """Step to the band's safe side, and on to an ample margin while that is affordable."""
        sizes, tried = self.learning.cell_sizes(), [start]
        lagrangian = self.terms.lagrangian
        path = MultiplierPath(lagrangian, start.evidence, start.fitted.candidate.multipliers)
        while (margin := self._next_margin(tried)) is not None:
            aim = tried[-1].disparities.room(self.goal.limit, margin + _AIM_PAST)
            if tried[-1].fitted.candidate.multipliers is None:
                aim = (aim + path.gap) / 2  # Halfway shows the slope, and what less would buy.
            if (multipliers := path.towards(aim)) is None:
                return
            gains = lagrangian.gains(multipliers)
            if np.unique(gains[sizes > 0] > 0).size < 2:
                return
            setting = f"multiplier {np.ptp(multipliers, axis=1).max():.3f}"
            tried.append(
                self._try(Candidate("reduction", setting, self.terms.blind, gains, multipliers))
            )
            path.arrive(multipliers, tried[-1].evidence, aim)
            yield tried[-1]

    @cached_property
    def goal(self) -> Goal:
        candidate = Candidate("baseline", None, self.terms.features)
        fitted = Fitted(candidate, Model(candidate.features, self.baseline))
        decisions = fitted.decide(fitted.scores(self.fitting))
        return Goal(self.terms.policy, self._counted(fitted, decisions))

    @cached_property
    def unaware(self) -> Tried:
        """The baseline without its protected columns."""
        if self.terms.blind == self.terms.features:
            return self.goal.baseline
        dropped = [f.name for f in self.terms.features if f not in self.terms.blind]
        return self._try(Candidate("unaware", ", ".join(dropped), self.terms.blind))

    def _next_margin(self, tried: list[Tried]) -> float | None:
        """The margin at which to aim, or None when no further step could change the choice."""
        goal = self.goal
        if not (safe := goal.safe(tried)):
            return goal.safe_margin
        allowed = goal.baseline.accuracy - self.terms.policy.max_accuracy_loss
        margins = [goal.margin(each) for each in safe]
        if max(each.accuracy for each in safe) >= allowed:
            widest = safe[int(np.argmax(margins))]
            done = max(margins) >= goal.ample_margin or widest.accuracy < allowed
            return None if done else goal.ample_margin
        if min(margins) > goal.safe_margin + 3 * _AIM_PAST:
            return goal.safe_margin
        return goal.ample_margin if len(safe) == 1 and self._is_cheap_to_widen(safe[0]) else None

    def _is_cheap_to_widen(self, tried: Tried) -> bool:
        """Whether an ample margin may cost next to nothing, at the price paid for parity so far."""
        goal, baseline = self.goal, self.goal.baseline
        further = tried.disparities.room(goal.limit, goal.margin(tried))
        further -= tried.disparities.room(goal.limit, goal.ample_margin)
        price = (baseline.accuracy - tried.accuracy) / max(1 - baseline.disparities.parity, 0.01)
        return bool(price * further <= NEGLIGIBLE_ACCURACY)

    def _try(self, candidate: Candidate) -> Tried:
        share = self.goal.baseline.share
        fitted, decisions = fit_candidate(
            candidate, self.terms.recipe, self.learning, self.fitting, share
        )
        return self._counted(fitted, decisions)

    def _counted(self, fitted: Fitted, decisions: Flags) -> Tried:
        confusion, metrics = self.fitting.count(decisions), self.terms.policy.tested_metrics
        evidence = confusion.astype(np.float64)
        # Training rows flatter a model's errors, but unless it has learned them by heart they show
        # whom it selects as well as any. They triple the rows, and so save a costly margin.
        if metrics == ("pp",):
            trained = self.training.count(fitted.decide(fitted.scores(self.training)))
            evidence += trained * np.interp(
                accuracy(trained) - accuracy(confusion), _OVERFIT, [1, 0]
            )
        effective = evidence[1:] * self.terms.independence[:, np.newaxis, np.newaxis]
        return Tried(
            fitted, confusion, evidence, Disparities.of(effective[self.terms.compared], metrics)
        )

    def _proxies(self) -> dict[str, float]:
        counts = self.goal.baseline.confusion[1:].sum(axis=1)
        distance = np.abs(divide(counts[:, 1], counts.sum(axis=1)) - self.goal.baseline.share)
        group = int(np.where(self.terms.compared, np.nan_to_num(distance), -1).argmax())
        found = proxy_aucs(self.terms.blind, self.learning, self.fitting, group)
        return found or dict.fromkeys((feature.name for feature in self.terms.blind), np.nan)
