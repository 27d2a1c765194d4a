"""The policy's tests of `auc` and `calibration`, a Holm family of their own."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from evenhand.analyses.scores.estimates import Measured
from evenhand.analyses.scores.tables import why_unmeasured
from evenhand.policy.family import judge_family
from evenhand.policy.paired import tests_with_moves
from evenhand.policy.tables import stack_columns
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.pairs import divide, scatter
from evenhand.store.manifest import RunParameters

_BOTH_ZERO = "The ratio is undefined: the figure is 0 in both groups."


def score_tests(
    model: str, models: Mapping[str, Sequence[Measured]], parameters: RunParameters
) -> pd.DataFrame:
    policy, attributes = parameters.policy, models[model]
    rows = stack_columns(block for each in attributes for block in _comparisons(each, parameters))
    rows["reference"] = np.arange(len(rows["x"])) + rows["to_reference"]
    size = attributes[0].histogram.sums.rows.sum()
    family = judge_family(rows, policy, size, parameters.positive_is)
    is_candidate = model == "candidate" and "champion" in models
    movements = partial(_with_movements, models["champion"], parameters) if is_candidate else None
    tests = tests_with_moves(family, movements).assign(model=model)
    lacking = {
        (each.histogram.attribute.name, group)
        for each in attributes
        for group, share in zip(each.histogram.groups, each.histogram.share_unscored, strict=True)
        if share > policy.max_unknown
    }
    for test in tests[tests["verdict"] == "pass"].itertuples():
        if {(test.attribute, test.group), (test.attribute, test.against)} & lacking:
            why = "More people lack a score than max_unknown allows."
            tests.loc[test.Index, ["verdict", "reason"]] = "undefined", why
    return tests


def _with_movements(
    champion: Sequence[Measured], parameters: RunParameters, tests: pd.DataFrame
) -> pd.DataFrame:
    """Give a candidate's tests the champion's parity, and say which are shown to have `moved`.

    The models are taken as independent, though they share their rows, so this errs towards no move.
    """
    by_name = {each.histogram.attribute.name: each for each in champion}
    before = np.empty((2, len(tests)))
    for at, test in enumerate(tests.itertuples()):
        measured = by_name[test.attribute]
        sides = [measured.histogram.groups.index(side) for side in (test.group, test.against)]
        value, se = (part[sides] for part in measured.estimates[test.metric][:2])
        before[:, at] = divide(*value), np.hypot(*divide(se, value))
    z = ndtri(1 - parameters.policy.alpha / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.log(tests["parity_ub"] / tests["parity_lb"]) / (2 * z)
        change = (np.abs(np.log(tests["parity"])) - np.abs(np.log(before[0]))) / np.hypot(
            error, before[1]
        )
    moved = np.select([change > z, change < -z], ["further", "fairer"], np.array(None))
    return tests.assign(champion_parity=before[0], moved=moved)


def _comparisons(measured: Measured, parameters: RunParameters) -> Iterator[dict[str, Any]]:
    """Blocks of rows in the form that the policy's rates have."""
    histogram, groups = measured.histogram, measured.histogram.groups
    for code in parameters.policy.score_metrics:
        estimate = measured.estimates[code]
        pairs, compared = estimate.pairs, estimate.is_compared
        reasons = [why_unmeasured(histogram, estimate, code, group) for group in range(len(groups))]
        both_zero = np.where(compared & (pairs.x + pairs.x0 == 0), _BOTH_ZERO, np.array(None))
        bounds = estimate.parity_interval(parameters.policy.conf_level)
        yield {
            "attribute": histogram.attribute.name,
            "group": groups,
            "privileged": groups[0],
            "metric": code,
            "is_doubtful": histogram.attribute.doubts(groups),
            "to_reference": -np.arange(len(groups)),
            "x": pairs.x,
            "n": pairs.n,
            "rate": estimate.value,
            "parity": np.where(compared, estimate.parity, np.nan),
            "parity_lb": bounds.lb,
            "parity_ub": bounds.ub,
            "p_value": scatter(2 * ndtr(-np.abs(parity_score(pairs[compared], 1))), compared),
            "group_size": (histogram.people + histogram.unscored).round(),
            "people": np.nan,
            "reason": [
                own or reasons[0] or zero for own, zero in zip(reasons, both_zero, strict=True)
            ],
        }
