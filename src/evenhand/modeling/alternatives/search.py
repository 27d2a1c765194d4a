"""Train the candidates, and choose one of them on the fitting rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evenhand.errors import RefusedError
from evenhand.modeling.alternatives.candidates import (
    Candidate,
    fit_candidate,
    proxy_aucs,
    reweighing_gains,
)
from evenhand.modeling.alternatives.choice import NEGLIGIBLE_ACCURACY, Disparities, Goal, Tried
from evenhand.modeling.alternatives.reduction import Lagrangian, MultiplierPath
from evenhand.modeling.estimators import on_local_cores
from evenhand.modeling.features import Feature
from evenhand.modeling.merit import performance
from evenhand.modeling.model import Model
from evenhand.modeling.sample import Sample, numbered, part_of
from evenhand.modeling.thresholds import compared_groups
from evenhand.modeling.training import Training, scored
from evenhand.policy.settings import Policy
from evenhand.rules.arguments import Indices, require_two_groups
from evenhand.statistics.design_effects import Units
from evenhand.statistics.metrics import ALL_METRICS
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
class SearchTerms:
    """What holds for the search in every split."""

    policy: Policy
    metrics: tuple[str, ...]
    """Those of the policy that the outcomes can show."""
    sample: Sample
    blind: tuple[Feature, ...]
    """The features that an alternative may read."""
    compared: Flags
    independence: Floats
    """Each group's effective number of people or clusters, over its weight."""
    lagrangian: Lagrangian


@dataclass(frozen=True)
class Choice:
    """The chosen candidate, as later repeats train it again."""

    terms: SearchTerms
    chosen: Tried
    is_safe: bool
    """Whether it was safely inside the band on the fitting rows."""

    @property
    def model(self) -> Model | None:
        """None where the baseline was kept, and is deployed or reads a protected column."""
        model = self.chosen.model
        return model if model and set(model.features) <= set(self.terms.blind) else None


@dataclass(frozen=True)
class SearchResult:
    """Every candidate that was trained, the baseline first, and the choice among them."""

    candidates: list[Tried]
    choice: Choice
    proxies: dict[str, float]
    """How well each feature tells the group whose rate is furthest out, best first."""


def prepare_search(
    sample: Sample, training: Training, policy: Policy, protected: Collection[str]
) -> "AlternativeSearch":
    """The search on the first split. `protected` names the features to do without."""
    features = training.model.features
    if not (blind := tuple(feature for feature in features if feature.name not in protected)):
        raise RefusedError(
            "mitigation.alternatives: every feature is a protected column, so no model can do "
            "without them. Add other columns to model.features."
        )
    require_two_groups(sample.groups)
    rows, metrics = training.split.fitted, policy.tested_metrics
    if sample.merit != "accuracy":
        metrics = tuple(code for code in metrics if not ALL_METRICS[code].needs_labels) or ("pp",)
    compared = compared_among(sample, rows)
    # A unit's rows are taken to tell no more than one, which errs towards a wider margin.
    weights, unit = part_of(sample.weights, rows), numbered(sample.units[rows])[0]
    groups, units = sample.groups.take(rows), Units(len(rows), weight=weights, unit=unit)
    effective = np.array([units.take(own).effective() for own in groups.rows()])
    independence = np.nan_to_num(divide(effective, groups.tabulate(weights=weights)[1:]))
    lagrangian = Lagrangian(training.examples.take(training.learned).tabulate(), compared, metrics)
    terms = SearchTerms(policy, metrics, sample, blind, compared, independence, lagrangian)
    return AlternativeSearch(terms, training)


class AlternativeSearch:
    """One split's rows, and the model that was trained on them."""

    def __init__(self, terms: SearchTerms, training: Training) -> None:
        self.terms, self.recipe, self.training = terms, training.recipe, training
        self.learning = training.examples.take(training.learned)
        self.fitting = training.examples.take(training.split.fitted)
        model = training.model if terms.sample.decisions is None else None
        baseline = self._counted(Candidate("baseline", None, training.model.features), model)
        self.goal = Goal(terms.policy, baseline)

    def run(self) -> SearchResult:
        goal, baseline, blind = self.goal, self.goal.baseline, self.terms.blind
        proxies, unaware = self._proxies(), self._unaware()
        # A model that reads a protected column is not kept if it can do without.
        kept = unaware if baseline.model and goal.is_comparable(unaware) else baseline
        has_disparity = goal.has_disparity(baseline) or goal.has_disparity(kept)
        reweighing = Candidate("reweighing", None, blind, reweighing_gains(self.learning))
        others = [reweighing] if self.recipe.takes_weights else []
        for name in list(proxies)[:MOST_DROPPED] if len(blind) > 1 else ():
            rest = tuple(feature for feature in blind if feature.name != name)
            others.append(Candidate("without_feature", name, rest))

        def attempt(candidate: Candidate | None) -> list[Tried]:
            if candidate is not None:
                return [self._try(candidate)]
            steps = MOST_STEPS if has_disparity and self.recipe.takes_weights else 0
            return list(islice(self.reductions(unaware), steps))

        # The reduction's steps follow one another, so they start first and the rest fill in.
        rows = len(self.learning.actual)
        reductions, *rest_tried = on_local_cores(attempt, [None, *others], rows=rows)
        tried = [unaware, *(each for (each,) in rest_tried), *reductions]
        candidates = [each for each in tried if each is not baseline]
        chosen = goal.choose(candidates, kept) if has_disparity else kept
        choice = Choice(self.terms, chosen, bool(goal.safe([chosen])))
        return SearchResult([baseline, *candidates], choice, proxies)

    def again(self, choice: Choice) -> Model | None:
        """Train another split's choice on this one. A reduction is tuned to the band anew."""
        candidate = choice.chosen.candidate
        first = self.goal.baseline if candidate.approach == "baseline" else self._try(candidate)
        if not choice.is_safe or candidate.multipliers is None:
            return first.model
        tried = [first, *islice(self.reductions(first), _RETUNING_STEPS)]
        if self.goal.safe(tried):
            return self.goal.choose(tried, first).model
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

    def _unaware(self) -> Tried:
        """The model as it was specified, without its protected columns."""
        blind = self.terms.blind
        if dropped := ", ".join(f.name for f in self.fitting.features if f not in blind):
            return self._try(Candidate("unaware", dropped, blind))
        baseline = self.goal.baseline
        return baseline if baseline.model else self._try(Candidate("refit", None, blind))

    def _next_margin(self, tried: list[Tried]) -> float | None:
        """The margin at which to aim, or None when no further step could change the choice."""
        goal = self.goal
        if not (safe := goal.safe(tried)):
            return goal.safe_margin
        allowed = goal.baseline.merit - self.terms.policy.max_accuracy_loss
        margins = [goal.margin(each) for each in safe]
        if max(each.merit for each in safe) >= allowed:
            widest = safe[int(np.argmax(margins))]
            done = max(margins) >= goal.ample_margin or widest.merit < allowed
            return None if done else goal.ample_margin
        if min(margins) > goal.safe_margin + 3 * _AIM_PAST:
            return goal.safe_margin
        return goal.ample_margin if len(safe) == 1 and self._is_cheap_to_widen(safe[0]) else None

    def _is_cheap_to_widen(self, tried: Tried) -> bool:
        """Whether an ample margin may cost next to nothing, at the price paid for parity so far."""
        goal, baseline = self.goal, self.goal.baseline
        further = tried.disparities.room(goal.limit, goal.margin(tried))
        further -= tried.disparities.room(goal.limit, goal.ample_margin)
        price = (baseline.merit - tried.merit) / max(1 - baseline.disparities.parity, 0.01)
        return bool(price * further <= NEGLIGIBLE_ACCURACY)

    def _try(self, candidate: Candidate) -> Tried:
        model = fit_candidate(candidate, self.recipe, self.learning)
        share = self.goal.baseline.performance.selection_rate
        return self._counted(candidate, self.fitting.selecting(model, share))

    def _counted(self, candidate: Candidate, model: Model | None) -> Tried:
        terms, split = self.terms, self.training.split
        scores, decisions = scored(terms.sample, self.training, split.fitted, model)
        evidence = confusion = terms.sample.confusion(split.fitted, decisions)
        # Training rows flatter a model's errors, but unless it has learned them by heart they show
        # whom it selects as well as any. They triple the rows, and so save a costly margin.
        if not any(ALL_METRICS[code].needs_labels for code in terms.metrics):
            selected = scored(terms.sample, self.training, split.trained, model)[1]
            trained = terms.sample.confusion(split.trained, selected)
            lead = _accuracy(trained) - _accuracy(confusion)
            evidence = confusion + trained * np.interp(lead, _OVERFIT, [1, 0])
        effective = evidence[1:] * terms.independence[:, np.newaxis, np.newaxis]
        disparities = Disparities.of(effective[terms.compared], terms.metrics)
        measured = performance(terms.sample, split.fitted, scores, decisions)
        return Tried(candidate, model, confusion, evidence, disparities, measured)

    def _proxies(self) -> dict[str, float]:
        counts = self.goal.baseline.confusion[1:].sum(axis=1)
        share = self.goal.baseline.performance.selection_rate
        distance = np.abs(divide(counts[:, 1], counts.sum(axis=1)) - share)
        group = int(np.where(self.terms.compared, np.nan_to_num(distance), -1).argmax())
        return proxy_aucs(self.terms.blind, self.learning, self.fitting, group)


def compared_among(sample: Sample, rows: Indices) -> Flags:
    """One-sided outcomes must not set aside the very group that is refused most."""
    if sample.merit != "accuracy":
        return compared_groups(sample.groups.take(rows), None)
    rows = sample.labelled(rows)
    return compared_groups(sample.groups.take(rows), sample.actual[rows])


def _accuracy(confusion: Floats) -> float:
    return float(confusion.sum(axis=0).trace() / confusion[:, :2].sum())
