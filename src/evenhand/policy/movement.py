"""The champion and the candidate on the same rows: how each parity moves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from evenhand.policy.attributes import Attribute
from evenhand.policy.family import Family
from evenhand.policy.results import OVERALL, STRATUM, TEST_KEYS, tests_table
from evenhand.policy.summaries import CANDIDATE, CHAMPION, JOINT_CELLS, Summaries
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import ALL_METRICS, CELLS, Metric
from evenhand.statistics.pairs import Codes, Flags, Floats, divide, minimum_ratio

_JOINT = np.arange(len(JOINT_CELLS))
OF_CHAMPION, OF_CANDIDATE = _JOINT // 2, _JOINT // 4 * 2 + _JOINT % 2
"""Each joint cell's place among `CELLS`, for either model."""
_SUBJECT = ["model", "attribute", "group", "against", "metric"]


def in_cells(names: tuple[str, ...], model: Codes) -> Floats:
    """1 for each joint cell in which the model's own is one of these."""
    return np.isin(np.array(CELLS)[model], names).astype(float)


def parity_lost(champion: ArrayLike, candidate: ArrayLike) -> Floats:
    """How much further from 1 the candidate's parity is. None counts as undefined."""
    before, after = (minimum_ratio(np.asarray(each, float)) for each in (champion, candidate))
    return before - after


def tests_beside_champion(
    family: Family, champion: Family, joint: Summaries, attributes: Sequence[Attribute]
) -> pd.DataFrame:
    """A candidate's tests, with `champion_parity` and `moved`.

    They include any other pair of groups whose move can count against it.
    """
    own, policy = tests_table([family.tests()]), family.policy
    if (own["scope"] == STRATUM).any():
        before, _ = _parities_in(champion, own)
        moved = np.where(_is_past(own, before), "further", np.array(None))
        return own.assign(champion_parity=before, moved=moved)
    tests, z = tests_table([own, family.other_tests()]), -ndtri(policy.alpha / 2)
    before, log_se = _parities_in(champion, tests)
    tests = tests.assign(champion_parity=before, moved=_unpaired_moves(tests, before, log_se, z))
    by_name = {attribute.name: attribute for attribute in attributes}
    for (name, code), some in tests.groupby(["attribute", "metric"]):
        if (metric := ALL_METRICS[code]).is_of_decisions and not by_name[name].estimated:
            both = joint.group_stats(by_name[name])
            sides = [pd.Index(both.groups).get_indexer(some[side]) for side in ("group", "against")]
            tests.loc[some.index, "moved"] = _paired_moves(both, metric, sides, z)
    most = np.inf if policy.max_parity_loss is None else policy.max_parity_loss
    has_lost = parity_lost(before, tests["parity"]) > most
    return tests[(tests.index < len(own)) | (tests["moved"] == "further") | has_lost]


def with_overall_moves(tests: pd.DataFrame) -> pd.DataFrame:
    """A test with no move of its own takes that of its two groups' overall one.

    A further test first gets the champion's parity, and has moved further if it is clearly past.
    """
    keys, champions = [*TEST_KEYS[1:], "scope"], tests[tests["model"] == CHAMPION]
    before = tests[keys].merge(champions.drop_duplicates(keys), "left", keys)["parity"].to_numpy()
    is_further = (tests["model"] == CANDIDATE) & ~tests["scope"].isin([OVERALL, STRATUM])
    tests = tests.assign(
        champion_parity=tests["champion_parity"].mask(is_further, before),
        moved=tests["moved"].mask(is_further & _is_past(tests, before), "further"),
    )
    paired = tests[(tests["scope"] == OVERALL) & tests["moved"].notna()]
    turned = paired.rename(columns={"group": "against", "against": "group"})
    subjects = tests[_SUBJECT].replace(
        {"metric": {m.code: m.subject for m in ALL_METRICS.values()}}
    )
    moves = subjects.merge(pd.concat([paired, turned]).drop_duplicates(_SUBJECT), "left", _SUBJECT)
    return tests.assign(moved=tests["moved"].fillna(moves["moved"].set_axis(tests.index)))


def _is_past(tests: pd.DataFrame, before: Floats) -> Flags:
    """Whether the whole interval lies further from 1 than the champion's parity."""
    nearest = minimum_ratio(np.clip(1, tests["parity_lb"], tests["parity_ub"]))
    return np.asarray(nearest < minimum_ratio(before))


def _parities_in(family: Family, tests: pd.DataFrame) -> tuple[Floats, Floats]:
    """Another model's parity in the same comparisons, and the standard error of its logarithm."""
    keys = [name for name in ("column", "stratum", "attribute", "metric") if name in family.rows]
    rows = pd.DataFrame({name: family.rows[name] for name in [*keys, "group"]}).reset_index()
    places = (
        tests[keys].assign(group=tests[side]).merge(rows, "left") for side in ("group", "against")
    )
    own, other = (each["index"].fillna(-1).to_numpy(np.intp) for each in places)
    estimate, is_there = family.estimate, (own >= 0) & (other >= 0)
    errors = divide(estimate.se, estimate.value)
    found = estimate.against(own, other).parity, np.hypot(errors[own], errors[other])
    return np.where(is_there, found[0], np.nan), found[1]


def _unpaired_moves(tests: pd.DataFrame, before: Floats, log_se: Floats, z: float) -> Any:
    """The models are taken as independent, though they share rows, which errs towards no move."""
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.hypot(np.log(tests["parity_ub"] / tests["parity_lb"]) / (2 * z), log_se)
        change = (np.abs(np.log(tests["parity"])) - np.abs(np.log(before))) / error
    return pd.array(
        np.select([change > z, change < -z], ["further", "fairer"], np.array(None)), "str"
    )


def _paired_moves(both: GroupStats, metric: Metric, sides: list[Codes], z: float) -> Any:
    """One log parity is further from 0 than another if their difference and sum share its sign.

    Each has a delta-method variance. A half is added to each count, so that a rate of 0 has one.
    """
    moments, (group, against) = both.design, sides
    half = divide(moments.totals.sum(axis=1), 2 * both.sizes)
    logs, slopes, unseen = [], [], np.zeros(len(half))
    for model in (OF_CHAMPION, OF_CANDIDATE):
        top, bottom = (in_cells(part, model) for part in (metric.numerator, metric.denominator))
        x, n = moments.totals @ top, moments.totals @ bottom
        logs.append(np.where(n > 0, np.log((x + half) / (n + half)), np.nan))
        slopes.append(top / (x + half)[:, None] - bottom / (n + half)[:, None])
        unseen += 2 * (x == 0)
    shrinkage = moments.shrinkage(np.ones(len(JOINT_CELLS)), both.sizes)
    scores = []
    for sign in (-1, 1):
        log = logs[1] + sign * logs[0]
        variance = moments.variance(slopes[1] + sign * slopes[0]) / shrinkage + unseen
        error = np.sqrt(variance[group] + variance[against])
        scores.append(divide(log[group] - log[against], error))
    moved = np.where(np.sign(scores[0]) == np.sign(scores[1]), "further", "fairer")
    return np.where(
        (np.abs(scores).min(axis=0) > z) & (np.min(sides, axis=0) >= 0), moved, np.array(None)
    )
