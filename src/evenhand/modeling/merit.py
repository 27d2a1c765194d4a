"""How good a model's decisions are, apart from their parity."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from evenhand.modeling.sample import Sample, direction_of, merit_of, part_of
from evenhand.policy.attributes import EVERYONE
from evenhand.policy.promotion import LEAST_AGREEMENT, Change, Merit, is_near
from evenhand.policy.summaries import group_stats
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.rules.arguments import Indices
from evenhand.statistics.auc import auc_influences
from evenhand.statistics.pairs import Flags, Floats, divide

_OTHER_SHARE = "Its scores tie too often, or the rows are too few, to match the share selected."
_LOTTERY = "It is not shown to keep half of the baseline's lead over a lottery."
_BEYOND_CHANCE = 2.33  # The z of 1%.


class Performance(NamedTuple):
    """A model on some rows. A figure is NaN where the outcomes cannot give it."""

    selection_rate: float
    accuracy: float
    balanced_accuracy: float
    auc: float
    agreement: float
    """With the deployed decisions, each side of which counts equally."""
    merit: float
    """The one of them by which models are compared."""
    lead: float
    """Over a lottery, from 0 to 1."""
    chance: float
    """The lead that a lottery reaches once in a hundred samples of this size."""

    def flaw(self, baseline: Self) -> str | None:
        """Selecting more people closes a ratio for free, and so does selecting at random."""
        if not is_near(self.selection_rate, baseline.selection_rate):
            return _OTHER_SHARE
        is_astray = np.isnan(self.accuracy) and self.agreement < LEAST_AGREEMENT
        is_skilled = self.lead >= max(baseline.lead / 2, self.chance)
        return None if is_skilled and not is_astray else _LOTTERY


def performance(
    sample: Sample, rows: Indices, scores: Floats | None, decided: Flags
) -> Performance:
    """Of the decisions on some rows, and of any scores, which are high for the positive label."""
    weights, known = part_of(sample.weights, rows), sample.labels[rows] >= 0
    actual, its_weights = sample.actual[rows][known], part_of(weights, known)
    accuracy = balanced = auc = agreement = np.nan
    if sample.merit == "accuracy" and known.any():
        accuracy = float(np.average(decided[known] == actual, weights=its_weights))
        balanced = auc_influences(decided[known], actual, its_weights)[0]  # That of a yes or no.
    if scores is not None:
        auc = auc_influences(scores[known], actual, its_weights)[0]
    if sample.decisions is not None:
        agreement = auc_influences(decided, sample.decisions[rows], weights)[0]
        actual = sample.decisions[rows] if sample.merit == "agreement" else actual
    skill = {"accuracy": balanced, "auc": auc, "agreement": agreement}[sample.merit]
    return Performance(
        *(float(np.average(decided, weights=weights)), accuracy, balanced, auc, agreement),
        merit=accuracy if sample.merit == "accuracy" else skill,
        lead=2 * skill - 1,
        chance=_BEYOND_CHANCE * np.sqrt(divide(1 / 3, np.bincount(actual, minlength=2)).sum()),
    )


def one_sided_change(both: Population, conf_level: float) -> tuple[Merit, Change] | None:
    """From a check's champion to its candidate, with DeLong's paired interval under the design.

    Args:
        both: The rows that both decided. Their values may have both models' scores.
        conf_level: Of the interval.
    """
    cells = group_stats(both.contingency, EVERYONE).sums.reshape(3, 2)
    if merit_of(cells, has_scores=False) == "accuracy":
        return None
    parts = list(both.map(lambda rows: rows.values))
    values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    rows = Rows(both.contingency, values)
    models: list[Any] = [rows.y_pred, rows.labels("candidate_predicted").to_numpy(bool)]
    actual, units = rows.y_pred, rows.units
    if (merit := merit_of(cells, "candidate_score" in values)) == "auc":
        known = np.flatnonzero((rows.y_true >= 0) & ~np.isnan(values["y_score"]))
        scored = zip((values["y_score"], values["candidate_score"]), models, strict=True)
        models = [direction_of(scores, decided) * scores[known] for scores, decided in scored]
        actual, units = rows.y_true[known] > 0, units.take(known)
    (before, old), (after, new) = (auc_influences(each, actual, units.weights) for each in models)
    fewest = min(units.take(np.flatnonzero(side)).effective() for side in (actual, ~actual))
    reach = stdtrit(max(fewest - 1, 1), (1 + conf_level) / 2) * np.sqrt(units.variance(new - old))
    gain = {"change": after - before, "lb": after - before - reach, "ub": after - before + reach}
    return merit, Change(champion=before, candidate=after, **gain)
