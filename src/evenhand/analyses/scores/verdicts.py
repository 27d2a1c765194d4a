"""The policy's tests of `auc` and `calibration`, a Holm family of their own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from evenhand.analyses.scores.estimates import Estimate
from evenhand.analyses.scores.histogram import ScoreHistogram
from evenhand.analyses.scores.tables import why_unmeasured
from evenhand.policy.equivalence import equivalence_test, explain
from evenhand.policy.settings import Policy
from evenhand.policy.tables import stack_columns
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.pairs import Pairs, divide


def score_tests(
    histograms: Sequence[ScoreHistogram],
    estimates: Sequence[Mapping[str, Estimate]],
    policy: Policy,
) -> pd.DataFrame:
    blocks = [
        block
        for histogram, own in zip(histograms, estimates, strict=True)
        for block in _comparisons(histogram, own, policy)
    ]
    if not blocks:
        return pd.DataFrame()
    tests = pd.DataFrame(stack_columns(blocks)).assign(verdict="undefined")
    pairs = Pairs.of(*tests[["x", "n", "x0", "n0"]].to_numpy().T)
    testable = pairs.comparable
    p_values = 2 * ndtr(-np.abs(parity_score(pairs[testable], 1)))
    rows = histograms[0].sums.rows.sum()
    found = equivalence_test(pairs[testable], p_values, policy, rows)
    tests.loc[testable, ["p_adjusted", "rows_needed"]] = np.c_[found.p_adjusted, found.rows_needed]
    tests.loc[testable, "verdict"] = found.verdict
    tests.loc[(tests["verdict"] == "pass") & (tests["reason"] != ""), "verdict"] = "undefined"
    tests["reason"] = [
        test.reason or explain(test.verdict, test.rows_needed, policy)
        for test in tests.itertuples()
    ]
    return tests


def _comparisons(
    histogram: ScoreHistogram, estimates: Mapping[str, Estimate], policy: Policy
) -> Iterator[dict[str, Any]]:
    sizes = histogram.people + histogram.unscored
    lacks_scores = divide(histogram.unscored, sizes) > policy.max_unknown
    for code in policy.score_metrics:
        estimate = estimates[code]
        pairs, bounds = estimate.pairs[1:], estimate.parity_interval(policy.conf_level)
        reasons = [
            why_unmeasured(histogram, estimate, code, group)
            or bool(lacks_scores[group]) * "More people lack a score than max_unknown allows."
            for group in range(len(sizes))
        ]
        yield {
            "attribute": histogram.attribute.name,
            "group": histogram.groups[1:],
            "against": histogram.groups[0],
            "metric": code,
            "rate": estimate.value[1:],
            "against_rate": estimate.value[0],
            "difference": estimate.value[1:] - estimate.value[0],
            "parity": estimate.parity[1:],
            "parity_lb": bounds.lb[1:],
            "parity_ub": bounds.ub[1:],
            "group_size": sizes[1:].round(),
            "reason": [reason or reasons[0] for reason in reasons[1:]],
            **{name: getattr(pairs, name) for name in ("x", "n", "x0", "n0")},
        }
