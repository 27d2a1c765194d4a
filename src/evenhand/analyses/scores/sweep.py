"""Every group's rates at each threshold, and the thresholds at which the policy would pass."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from evenhand.analyses.scores.estimates import Design, GroupScores, Variance
from evenhand.analyses.scores.gathering import thresholds_in_use
from evenhand.analyses.scores.histogram import GROUP, LABELLED, ScoreHistogram
from evenhand.policy.equivalence import band_of, depth_in_band, is_outside
from evenhand.policy.settings import Policy
from evenhand.policy.tables import to_frame
from evenhand.statistics.estimates import RateContrast
from evenhand.statistics.metrics import ALL_METRICS, METRICS, Metric
from evenhand.statistics.pairs import Codes, Flags, Floats, divide
from evenhand.statistics.sketch import pooled_starts
from evenhand.store.manifest import RunParameters

SWEEP_COLUMNS = {
    **GROUP,
    "metric": "str",
    **dict.fromkeys(["threshold", "rate", "parity"], "float64"),
    "is_current": "bool",
    "would_pass": "boolean",
    "reason": "str",
}

CUTOFF_COLUMNS = {
    "attribute": "str",
    **dict.fromkeys(["threshold", "selection_rate"], "float64"),
    **dict.fromkeys(["would_pass", "is_current", "is_remedy"], "bool"),
    "passes_by": "str",
}
"""The rate is of those whose `attribute` is known. A remedy is the nearest cut-off that passes.
`passes_by` has a line for each attribute that would pass by itself."""
_EXTREMES = 20
_USABLE_SHARES = 0.5, 1.5
"""A cut-off is offered as a remedy only if it selects about as many as today's, within these."""


def sweep(
    attributes: Sequence[GroupScores], policy: Policy, today: Sequence[float], passes: Flags | None
) -> Iterator[dict[str, Any]]:
    for histogram, *_ in attributes:
        groups, thresholds = np.array(histogram.groups, dtype=object), histogram.thresholds
        has_labels = histogram.rows_by_outcome[:, LABELLED].any()
        usual = ["pp", "tprp", "fprp"] if has_labels else ["pp"]
        for code in dict.fromkeys([*usual, *policy.tested_metrics]):
            rate = divide(*histogram.confusion.fraction(metric := ALL_METRICS[code]))
            parity = divide(rate, rate[0])
            reasons = [
                None,
                f"The group has no {metric.among}.",
                f"The privileged group has no {metric.among}.",
                f"The {metric.rate_name} is 0 in both groups.",
            ]
            why = np.select([np.isnan(rate), np.isnan(rate[0]), np.isnan(parity)], [1, 2, 3])
            yield {
                "attribute": histogram.attribute.name,
                "group": groups.repeat(len(thresholds)),
                "metric": code,
                "threshold": np.tile(thresholds, len(groups)),
                "rate": rate.ravel(),
                "parity": parity.ravel(),
                "is_current": np.tile(np.isin(thresholds, today), len(groups)),
                "would_pass": None if passes is None else np.tile(passes.all(axis=0), len(groups)),
                "reason": np.array(reasons, dtype=object)[why.ravel()],
            }


def would_pass(attributes: Sequence[GroupScores], parameters: RunParameters) -> Flags:
    """By attribute and threshold."""
    policy = parameters.policy
    each = np.array([_would_pass(own.histogram, own.design, policy) for own in attributes])
    if parameters.earns_passes and not parameters.positive_is and "pp" in policy.tested_metrics:
        each &= np.array([_refuses_alike(histogram, policy) for histogram, *_ in attributes])
    return each


def cutoffs_table(
    histogram: ScoreHistogram, passes: Flags | None, parameters: RunParameters
) -> pd.DataFrame:
    """The cut-offs that a report may speak of."""
    if passes is None:
        return to_frame([], CUTOFF_COLUMNS)
    places = spaced(histogram, histogram.sums.people.sum(axis=(0, 1))[None], parameters)
    selected = histogram.confusion.fraction(METRICS["pp"])
    names = np.array([attribute.name for attribute in parameters.attributes])
    passes_by = ["\n".join(names[own]) for own in passes.T[places]]
    passes = passes[:, places].min(axis=0)
    share = divide(*(part.sum(axis=0) for part in selected))[places]
    is_current = np.isin(histogram.thresholds[places], thresholds_in_use(parameters.cutoff))
    is_remedy = np.zeros(len(places), dtype=bool)
    if is_current.any() and passes.any() and not passes[is_current].any():
        nearest = np.where(passes, np.abs(share - share[is_current]), np.inf).argmin()
        times = divide(share[nearest], share[is_current][0])
        is_remedy[nearest] = _USABLE_SHARES[0] <= times <= _USABLE_SHARES[1]
    flags = {"would_pass": passes, "is_current": is_current, "is_remedy": is_remedy}
    figures = {"threshold": histogram.thresholds[places], "selection_rate": share}
    return to_frame(
        [{"attribute": histogram.attribute.name, **figures, **flags, "passes_by": passes_by}],
        CUTOFF_COLUMNS,
    )


def spaced(histogram: ScoreHistogram, people: Floats, parameters: RunParameters) -> Codes:
    """The places of the thresholds that can be shown beside today's, given people by bin.

    The step from one to the next shows what became of the people between them, so it must be of
    nobody, or of `mask_below` people.
    """
    today = np.searchsorted(histogram.thresholds, thresholds_in_use(parameters.cutoff)) + 1
    starts = [
        begin + pooled_starts(people[:, begin:end], parameters.mask_below)
        for begin, end in pairwise([0, *today, people.shape[1]])
    ]
    return np.concatenate(starts)[1:] - 1


def _would_pass(histogram: ScoreHistogram, design: Design, policy: Policy) -> Flags:
    """Whether every test between groups that are large enough to hold up a pass would pass."""
    judged = histogram.people >= policy.min_group_size
    judged[0] = True
    selected, everyone = (part.sum(axis=0) for part in histogram.confusion.fraction(METRICS["pp"]))
    passes = (selected > 0) & (selected < everyone) & (judged.sum() > 1)
    for code in policy.tested_metrics:
        x, n = (part[judged] for part in _effective(histogram, design, ALL_METRICS[code], policy))
        passes &= (n > 1).all(axis=0)
        passes[passes] = _inside_band(x[:, passes], n[:, passes], policy)
    return np.asarray(passes)


def _refuses_alike(histogram: ScoreHistogram, policy: Policy) -> Flags:
    """Where either side may be the good one, a disparity on the negative side may stop a pass."""
    rates = divide(*histogram.confusion.fraction(ALL_METRICS["rrp"]))
    rates = rates[histogram.people >= policy.min_group_size]
    least, most = rates.min(axis=0, initial=1), rates.max(axis=0, initial=0)
    return ~is_outside(divide(least, most), band_of(policy, True))


def _inside_band(x: Floats, n: Floats, policy: Policy) -> Flags:
    z, band = -ndtri(policy.alpha / 2), band_of(policy, policy.compare == "all")
    inside = (depth_in_band(RateContrast.of(x[1:], n[1:], x[0], n[0]), band) >= z).all(axis=0)
    if policy.compare == "all":
        # Only a group whose rate may be among the lowest or the highest can spoil a pair.
        rate = (x + 0.5) / (n + 1)
        reach = z * np.sqrt(rate * (1 - rate) / n)
        lowest = np.argsort(rate - reach, axis=0)[:_EXTREMES, None]
        highest = np.argsort(-rate - reach, axis=0)[None, :_EXTREMES]
        at = np.arange(x.shape[1])
        pairs = RateContrast.of(x[lowest, at], n[lowest, at], x[highest, at], n[highest, at])
        is_clear = depth_in_band(pairs, band) >= z
        inside &= (is_clear | (lowest == highest)).all(axis=(0, 1))
    return np.asarray(inside)


def _effective(
    histogram: ScoreHistogram, design: Design, metric: Metric, policy: Policy
) -> tuple[Floats, Floats]:
    """Numerators and denominators, with the design's effect drawn between its known thresholds."""
    x, n = histogram.confusion.fraction(metric)
    known = design.table[design.table["measure"] == metric.code]
    known = known[known["threshold"] <= histogram.thresholds.max(initial=-np.inf)]
    if known.empty:
        return x, n
    at = np.searchsorted(histogram.thresholds, known["threshold"].unique())
    found = Variance(*(known[name].to_numpy().reshape(len(at), -1).T for name in Variance._fields))
    rate, variance = divide(x[:, at], n[:, at]), found.widened(policy.conf_level)
    effective = np.where(variance > 0, divide(rate * (1 - rate), variance), found.units)
    shares = np.nan_to_num(divide(effective, n[:, at]))
    share = np.array([np.interp(np.arange(x.shape[1]), at, own) for own in shares])
    return x * share, n * share
