"""Train the candidates, and choose one of them on the fitting rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from evenhand.errors import RefusedError
from evenhand.modeling.alternatives.candidates import (
    Candidate,
    fit_candidate,
    proxy_aucs,
    reweighing_gains,
)
from evenhand.modeling.alternatives.choice import (
    NEGLIGIBLE_ACCURACY,
    Disparities,
    Goal,
    Tried,
    accuracy,
)
from evenhand.modeling.alternatives.reduction import Lagrangian, MultiplierPath
from evenhand.modeling.estimators import on_local_cores
from evenhand.modeling.features import Feature
from evenhand.modeling.model import Model
from evenhand.modeling.sample import Sample
from evenhand.modeling.thresholds import compared_groups
from evenhand.modeling.training import Training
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

    policy: Policy
    blind: tuple[Feature, ...]
    """The features that an alternative may read."""
    compared: Flags
    independence: Floats
    """Each group's people or clusters, over its rows."""
    lagrangian: Lagrangian


@dataclass(frozen=True)
class Choice:
    """The chosen candidate, as later repeats train it again."""

    terms: Terms
    chosen: Tried
    is_safe: bool
    """Whether it was safely inside the band on the fitting rows."""

    @property
    def is_blind(self) -> bool:
        """False when the baseline was kept, and reads a protected column."""
        return set(self.chosen.model.features) <= set(self.terms.blind)


@dataclass(frozen=True)
class SearchResult:
    """Every candidate that was trained, the baseline first, and the choice among them."""

    candidates: list[Tried]
    choice: Choice
    proxies: dict[str, float]
    """How well each feature tells the group whose rate is furthest out, best first."""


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
    require_two_groups(sample.groups)
    rows, learned = training.split.fitted, training.learned
    groups, units = sample.groups.take(rows), sample.units[rows]
    compared = compared_groups(groups, sample.actual[rows])
    # A unit's rows are taken to tell no more than one, which errs towards a wider margin.
    independence = [np.unique(units[own]).size / max(1, own.size) for own in groups.rows()]
    sizes = sample.groups.take(learned).tabulate(sample.actual[learned])
    lagrangian = Lagrangian(sizes, compared, policy.tested_metrics)
    return Search(Terms(policy, blind, compared, np.array(independence), lagrangian), training)


class Search:
    """One split's rows, and the baseline that was trained on them."""

    def __init__(self, terms: Terms, training: Training) -> None:
        self.terms, self.recipe = terms, training.recipe
        self.trained = training.examples.take(training.split.trained)
        self.learning = training.examples.take(training.learned)
        self.fitting = training.examples.take(training.split.fitted)
        model, candidate = training.model, Candidate("baseline", None, training.model.features)
        baseline = self._counted(candidate, model, self.fitting.decisions(model))
        self.goal = Goal(terms.policy, baseline)

    def run(self) -> SearchResult:
        baseline, proxies = self.goal.baseline, self._proxies()
        others = [Candidate("reweighing", None, self.terms.blind, reweighing_gains(self.learning))]
        for name in list(proxies)[:MOST_DROPPED] if len(self.terms.blind) > 1 else ():
            rest = tuple(feature for feature in self.terms.blind if feature.name != name)
            others.append(Candidate("without_feature", name, rest))

        def attempt(candidate: Candidate | None) -> list[Tried]:
            if candidate is not None:
                return [self._try(candidate)]
            if self.goal.has_disparity:
                return list(islice(self.reductions(self.unaware), MOST_STEPS))
            return []

        # The reduction's steps follow one another, so they start first and the rest fill in.
        unaware = [] if self.unaware is baseline else [self.unaware]
        rows = len(self.learning.actual)
        reductions, *rest_tried = on_local_cores(attempt, [None, *others], rows=rows)
        candidates = [*unaware, *(each for (each,) in rest_tried), *reductions]
        chosen = self.goal.choose(candidates) if self.goal.has_disparity else baseline
        choice = Choice(self.terms, chosen, bool(self.goal.safe([chosen])))
        return SearchResult([baseline, *candidates], choice, proxies)

    def again(self, choice: Choice) -> Model:
        """Train another split's choice on this one. A reduction is tuned to the band anew."""
        candidate = choice.chosen.candidate
        if candidate.approach == "baseline":
            return self.goal.baseline.model
        first = self._try(candidate)
        if not choice.is_safe or candidate.multipliers is None:
            return first.model
        tried = [first, *islice(self.reductions(first), _RETUNING_STEPS)]
        if self.goal.safe(tried):
            return self.goal.choose(tried).model
        return max(tried, key=self.goal.margin).model

    def reductions(self, start: Tried) -> Iterator[Tried]:
        """Step to the band's safe side, and on to an ample margin while that is affordable."""
        sizes, tried = self.learning.tabulate(), [start]
        lagrangian = self.terms.lagrangian
        path = MultiplierPath(lagrangian, start.evidence, start.candidate.multipliers)
        while (margin := self._next_margin(tried)) is not None:
            aim = tried[-1].disparities.room(self.goal.limit, margin + _AIM_PAST)
            if tried[-1].candidate.multipliers is None:
                # Halfway shows the slope, and what less would buy.
                aim = (aim + path.disparity) / 2
            if (multipliers := path.towards(aim)) is None:
                return
            gains = lagrangian.gains(multipliers)
            if np.unique(gains[sizes > 0] > 0).size < 2:
                return
            setting = f"multiplier {np.ptp(multipliers, axis=1).max():.3f}"
            candidate = Candidate("reduction", setting, self.terms.blind, gains, multipliers)
            tried.append(self._try(candidate))
            path.arrive(multipliers, tried[-1].evidence, aim)
            yield tried[-1]

    @cached_property
    def unaware(self) -> Tried:
        """The baseline without its protected columns."""
        if self.terms.blind == self.fitting.features:
            return self.goal.baseline
        dropped = [f.name for f in self.fitting.features if f not in self.terms.blind]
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
        model, decisions = fit_candidate(candidate, self.recipe, self.learning, self.fitting, share)
        return self._counted(candidate, model, decisions)

    def _counted(self, candidate: Candidate, model: Model, decisions: Flags) -> Tried:
        confusion = self.fitting.tabulate(decisions)
        evidence, metrics = confusion.astype(np.float64), self.terms.policy.tested_metrics
        # Training rows flatter a model's errors, but unless it has learned them by heart they show
        # whom it selects as well as any. They triple the rows, and so save a costly margin.
        if metrics == ("pp",):
            trained = self.trained.tabulate(self.trained.decisions(model))
            lead = accuracy(trained) - accuracy(confusion)
            evidence += trained * np.interp(lead, _OVERFIT, [1, 0])
        effective = evidence[1:] * self.terms.independence[:, np.newaxis, np.newaxis]
        disparities = Disparities.of(effective[self.terms.compared], metrics)
        return Tried(candidate, model, confusion, evidence, disparities)

    def _proxies(self) -> dict[str, float]:
        counts = self.goal.baseline.confusion[1:].sum(axis=1)
        distance = np.abs(divide(counts[:, 1], counts.sum(axis=1)) - self.goal.baseline.share)
        group = int(np.where(self.terms.compared, np.nan_to_num(distance), -1).argmax())
        return proxy_aucs(self.terms.blind, self.learning, self.fitting, group)
