"""The champion and the candidate on the same rows: how each parity and the accuracy move."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import group_codes
from evenhand.policy.family import Family
from evenhand.policy.moments import JOINT_CELLS, cell_codes, moments_at, units_in
from evenhand.policy.settings import Policy
from evenhand.policy.tests_table import tests_table
from evenhand.statistics.design_effects import Moments
from evenhand.statistics.metrics import CELLS, METRICS, Metric
from evenhand.statistics.pairs import Floats, divide

_JOINT = np.arange(len(JOINT_CELLS))
CHAMPION, CANDIDATE = _JOINT // 2, _JOINT // 4 * 2 + _JOINT % 2
"""Each joint cell's place among `CELLS`, for either model."""
Movements = Callable[[pd.DataFrame], pd.DataFrame]
"""Gives a candidate's tests their `champion_parity` and `moved`."""


@dataclass(frozen=True)
class Joint:
    """A check's rows by group and `JOINT_CELLS`."""

    groups: list[str]
    rows: Floats
    moments: Moments
    has_design: bool

    @classmethod
    def of(
        cls, counts: pd.DataFrame, attribute: Attribute, moments: pd.DataFrame | None
    ) -> "Joint":
        codes, groups = group_codes(counts, attribute)
        rows = np.zeros((len(groups) + 1, len(JOINT_CELLS)))
        np.add.at(rows, (codes, cell_codes(counts, JOINT_CELLS)), counts["n"].to_numpy())
        if moments is None:
            return cls(groups, rows[:-1], Moments.of_counts(rows[:-1], rows.sum()), False)
        keys = pd.DataFrame({"attribute": attribute.name, "group": groups})
        return cls(
            groups, rows[:-1], moments_at(moments, keys, units_in(moments), JOINT_CELLS)[0], True
        )


def in_cells(names: tuple[str, ...], model: Any) -> Floats:
    """1 for each joint cell in which the model's own is one of these."""
    return np.isin(np.array(CELLS)[model], names).astype(float)


def evenness(parity: Any) -> Floats:
    """A parity, or its inverse if that is less."""
    return np.asarray(np.minimum(parity, divide(1, parity)))


def parity_lost(tests: pd.DataFrame) -> Floats:
    return evenness(tests["champion_parity"]) - evenness(tests["parity"])


def tests_with_moves(family: Family, movements: Movements | None) -> pd.DataFrame:
    """A family's tests. A candidate's include any other pair whose move can count against it."""
    if movements is None:
        return family.tests()
    own, most = family.tests(), family.policy.max_parity_loss
    tests = movements(tests_table([own, family.other_tests()]))
    has_lost = parity_lost(tests) > (np.inf if most is None else most)
    is_kept = (tests.index < len(own)) | (tests["moved"] == "further") | has_lost
    return tests[is_kept].reset_index(drop=True)


def with_movements(
    joint: pd.DataFrame,
    moments: pd.DataFrame | None,
    attributes: list[Attribute],
    policy: Policy,
    tests: pd.DataFrame,
) -> pd.DataFrame:
    """Give the candidate's tests the champion's parity, and say which are shown to have `moved`."""
    tests, z = tests.copy(), -ndtri(policy.alpha / 2)
    by_name = {attribute.name: attribute for attribute in attributes}
    for (name, code), some in tests.groupby(["attribute", "metric"]):
        both = Joint.of(joint, by_name[name], moments)
        sides = [pd.Index(both.groups).get_indexer(some[side]) for side in ("group", "against")]
        parity, moved = _movement(both, METRICS[code], sides, z)
        tests.loc[some.index, "champion_parity"], tests.loc[some.index, "moved"] = parity, moved
    return tests


def _movement(both: Joint, metric: Metric, sides: list[Any], z: float) -> tuple[Floats, Any]:
    """One log parity is further from 0 than another if their difference and sum share its sign.

    Each has a delta-method variance. A half is added to each count, so that a rate of 0 has one.
    """
    moments, (group, against) = both.moments, sides
    half = divide(moments.totals.sum(axis=1), 2 * both.rows.sum(axis=1))
    rates, logs, slopes, unseen = [], [], [], np.zeros(len(half))
    for model in (CHAMPION, CANDIDATE):
        top, bottom = (in_cells(part, model) for part in (metric.numerator, metric.denominator))
        x, n = moments.totals @ top, moments.totals @ bottom
        rates.append(divide(x, n))
        logs.append(np.where(n > 0, np.log((x + half) / (n + half)), np.nan))
        slopes.append(top / (x + half)[:, None] - bottom / (n + half)[:, None])
        unseen += 2 * (x == 0)
    everyone = np.ones(len(JOINT_CELLS))
    shrinkage = moments.shrinkage(everyone, both.rows.sum(axis=1))
    scores = []
    for sign in (-1, 1):
        log = logs[1] + sign * logs[0]
        variance = moments.variance(slopes[1] + sign * slopes[0]) / shrinkage + unseen
        scores.append(
            divide(log[group] - log[against], np.sqrt(variance[group] + variance[against]))
        )
    is_clear = np.abs(scores).min(axis=0) > z
    moved = np.where(np.sign(scores[0]) == np.sign(scores[1]), "further", "fairer")
    return divide(rates[0][group], rates[0][against]), np.where(is_clear, moved, np.array(None))
