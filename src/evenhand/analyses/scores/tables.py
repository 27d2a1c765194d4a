"""Each group's scores against the privileged group's, and its outcomes by score."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from evenhand.analyses.scores.estimates import GroupScores, Trials, Variance
from evenhand.analyses.scores.gathering import thresholds_in_use
from evenhand.analyses.scores.histogram import (
    GROUP,
    LABELLED,
    POSITIVE,
    ScoreHistogram,
    ScoreScale,
    Sums,
)
from evenhand.policy.comparisons import Comparisons
from evenhand.policy.family import Family, judge_family
from evenhand.policy.further_tests import further_tests
from evenhand.policy.reasons import BOTH_ZERO, join
from evenhand.policy.results import BESIDE
from evenhand.policy.settings import Policy
from evenhand.policy.tables import grouped, to_frame
from evenhand.statistics.intervals import rate_interval
from evenhand.statistics.means import standardised_difference
from evenhand.statistics.metrics import ALL_METRICS, SLOPE
from evenhand.statistics.pairs import Floats, divide, scatter
from evenhand.statistics.sketch import pooled_starts
from evenhand.store.manifest import RunParameters

_CURVE_BINS, _MOST_UNPOOLED = 10, 20
_NO_SLOPE = (
    "The slopes cannot be compared: in one of the groups the score does not vary, or parts the "
    "outcomes perfectly; or it runs against the privileged group's outcomes."
)
_NO_BETTER = "The ratio is undefined: the score ranks the privileged group no better than chance."


def _bounded(*names: str) -> dict[str, str]:
    return {name + end: "float64" for name in names for end in ("", "_lb", "_ub")}


SCORE_PARITY_COLUMNS = {
    **GROUP,
    "privileged": "str",
    "n": "int64",
    **_bounded("mean", "smd", "auc"),
    **dict.fromkeys(["auc_se", "auc_p_value"], "float64"),
    **_bounded("auc_parity", "observed_expected", "calibration_parity"),
    "calibration_p_value": "float64",
    "reason": "str",
    **dict.fromkeys(["gini_parity", "slope", "slope_se", "brier", "net_benefit"], "float64"),
}
CALIBRATION_COLUMNS = {
    **GROUP,
    **dict.fromkeys(["score_from", "score_to"], "float64"),
    "n": "int64",
    **dict.fromkeys(["mean_score", "predicted"], "float64"),
    **_bounded("observed"),
}


def score_parity(attributes: Sequence[GroupScores], parameters: RunParameters) -> pd.DataFrame:
    """A group that can be shown may still have only a few people with a score, or a label too."""
    blocks = []
    for measured in attributes:
        histogram = measured.histogram
        labelled = histogram.sums.people[:, LABELLED].sum(axis=(1, 2)).round(6)
        sizes = np.where(labelled > 0, labelled, histogram.people)
        is_few = (sizes > 0) & (sizes < parameters.mask_below)
        blocks.append(_parity(measured, parameters) | {"is_private": is_few | is_few[0]})
    return to_frame(blocks, SCORE_PARITY_COLUMNS | {"is_private": "bool"})


def score_tests(attributes: Sequence[GroupScores], parameters: RunParameters) -> Iterator[Family]:
    """The policy's tests of `auc` and `calibration`, a Holm family of their own.

    It is judged in parts, one for each kind of estimate.
    """
    codes, size = parameters.policy.score_metrics, attributes[0].histogram.sums.rows.sum()
    for own in grouped(codes, lambda code: code == "auc" and parameters.earns_passes).values():
        policy = parameters.policy.part(own, codes)
        parts = (_compared(each, code, parameters) for each in attributes for code in own)
        compared = Comparisons.joined(parts, policy.conf_level)
        family = judge_family(compared, policy, size, parameters.positive_is)
        shares = np.concatenate([each.histogram.share_unscored for each in attributes for _ in own])
        why = "More people lack a score than max_unknown allows."
        yield family.unable_to_pass(shares > policy.max_unknown, why)


def slope_tests(measured: GroupScores, policy: Policy) -> pd.DataFrame:
    """A score can be right on average in a group, and still say nothing of any one of them."""
    histogram, slopes = measured.histogram, measured.slopes
    own = np.arange(1, len(histogram.groups))
    contrast = slopes.against(own, np.zeros_like(own))
    return further_tests(
        contrast,
        policy,
        BESIDE,
        attribute=histogram.attribute.name,
        group=histogram.groups[1:],
        against=histogram.groups[0],
        privileged=histogram.groups[0],
        metric=SLOPE.code,
        rate=slopes.value[1:],
        against_rate=slopes.value[0],
        group_size=histogram.people[1:].round(),
        against_size=histogram.people[0].round(),
        reason=np.where(contrast.comparable, np.array(None), _NO_SLOPE),
    ).assign(people_affected=np.nan)


def _compared(measured: GroupScores, code: str, parameters: RunParameters) -> Comparisons:
    histogram, estimate = measured.histogram, measured.estimates[code]
    why = [why_unmeasured(histogram, estimate, code, at) for at in range(len(histogram.groups))]
    people = (histogram.people + histogram.unscored).round()
    sizes: dict[str, Any] = {"group_size": people, "people": np.nan}
    about = histogram.attribute, ALL_METRICS[code], histogram.groups
    if code == "auc" and parameters.earns_passes:
        chance = None if measured.gini.against(*np.zeros((2, 1), np.intp)).has_ratio else _NO_BETTER
        reason = [own or why[0] or chance for own in why]
        return Comparisons.of(*about, measured.gini, None, reason=reason, **sizes)
    both_zero = np.where(estimate.x + estimate.x[0] == 0, BOTH_ZERO, "")
    return Comparisons.of(
        *about,
        estimate,
        None,
        p_value=scatter(2 * ndtr(-np.abs(estimate.compared.score(1))), estimate.is_compared),
        reason=[
            own or why[0] or str(zero) or None for own, zero in zip(why, both_zero, strict=True)
        ],
        **sizes,
    )


def _parity(measured: GroupScores, parameters: RunParameters) -> dict[str, Any]:
    level, gini = parameters.policy.conf_level, measured.gini.value
    histogram, design, estimates, slopes = measured
    moments, scale, z = histogram.moments, histogram.scale, ndtri((1 + level) / 2)
    of_mean = design.variance("mean", Variance(moments.variance_of_mean, moments.rows))
    variance = of_mean.widened(level)
    mean, mean_error = scale.centre + scale.spread * moments.mean, scale.spread * np.sqrt(variance)
    smd, smd_error = standardised_difference(moments, variance)
    smd_error[0] = np.nan
    auc, calibration = estimates["auc"], estimates["calibration"]
    if_probable = 1 if scale.is_probability else np.nan
    observed_expected = np.array([calibration.value, *calibration.interval(level)]) * if_probable
    figures = {
        "mean": (mean, mean - z * mean_error, mean + z * mean_error),
        "smd": (smd, smd - z * smd_error, smd + z * smd_error),
        "auc": (auc.value, *auc.interval(level)),
        "auc_parity": auc.parities(level),
        "observed_expected": tuple(observed_expected),
        "calibration_parity": calibration.parities(level),
    }
    return {
        "attribute": histogram.attribute.name,
        "group": histogram.groups,
        "privileged": histogram.groups[0],
        "n": histogram.people.round(),
        **{
            column: values
            for name, three in figures.items()
            for column, values in zip(_bounded(name), three, strict=True)
        },
        "auc_se": auc.se,
        "gini_parity": divide(gini, gini[0]),
        "slope": slopes.value,
        "slope_se": slopes.se,
        "brier": histogram.brier * if_probable,
        "net_benefit": histogram.net_benefit(thresholds_in_use(parameters.cutoff)) * if_probable,
        "auc_p_value": auc.p_value,
        "calibration_p_value": calibration.p_value,
        "reason": [
            join(*_reasons(histogram, estimates, group, smd, slopes.value, bool(parameters.cutoff)))
            or None
            for group in range(len(histogram.groups))
        ],
    }


def why_unmeasured(histogram: ScoreHistogram, estimate: Trials, code: str, group: int) -> str:
    """Why a group has no AUC or calibration, or no interval of it; empty if it has."""
    if estimate.n[group] > 0:
        return ""
    who = "the group" if group else "the privileged group"
    negatives, positives = histogram.rows_by_outcome[group, LABELLED]
    name = "The AUC" if code == "auc" else "Calibration"
    if not negatives + positives:
        return f"{name} is undefined: nobody in {who} has both a score and a known outcome."
    if code == "auc" and not (negatives and positives):
        return f"{name} is undefined: everyone in {who} has the same outcome."
    if not np.isnan(estimate.value[group]):
        return f"{name} has no interval: {who} has too few people of each outcome."
    if code == "auc":
        return f"{name} is undefined: everyone in {who} has the same score."
    if histogram.observed_and_expected[1][group] > 0:
        return f"{name} is undefined: nobody outside {who} has scores like its own."
    return f"{name} is undefined: the scores of {who} lead one to expect no positive outcome."


def _reasons(
    histogram: ScoreHistogram,
    estimates: Mapping[str, Trials],
    group: int,
    smd: Floats,
    slope: Floats,
    has_cutoff: bool,
) -> Iterator[str]:
    rows = histogram.moments.rows
    if not rows[group]:
        yield "Nobody in the group has a score."
        return
    if not rows[0]:
        yield "Nobody in the privileged group has a score, so nothing is compared."
    elif np.isnan(smd[group]):
        yield "The standardised difference is undefined: the scores do not vary within groups."
    elif rows[group] < 2:
        yield "One score gives no interval."
    if not histogram.rows_by_outcome[:, LABELLED].any():
        yield "The AUC and calibration need actual outcomes."
        return
    for code, estimate in estimates.items():
        yield why_unmeasured(histogram, estimate, code, group) or why_unmeasured(
            histogram, estimate, code, 0
        )
    if group and estimates["auc"].is_compared[group] and np.isnan(estimates["auc"].p_value[group]):
        yield "The AUCs have no test: neither has any variance."
    yield from _calibration_reasons(histogram.scale, slope[group], has_cutoff)


def _calibration_reasons(scale: ScoreScale, slope: float, has_cutoff: bool) -> Iterator[str]:
    if np.isnan(slope):
        yield "There is no calibration slope: the score does not vary, or parts the outcomes."
    if not scale.is_probability:
        yield "The scores are not probabilities, so outcomes are compared at the same score."
        yield "A Brier score and a net benefit need probabilities."
    elif not has_cutoff:
        yield "A net benefit needs a threshold."


def curve_starts(histogram: ScoreHistogram) -> NDArray[np.intp]:
    """The first bin of each point of a calibration curve: tenths, unless scores are few."""
    rows = histogram.sums.rows[:, LABELLED].sum(axis=(0, 1))
    are_many = np.count_nonzero(rows) > _MOST_UNPOOLED
    return pooled_starts(rows[None], 0.95 * rows.sum() / _CURVE_BINS if are_many else 0)


def pooled_outcomes(sums: Sums, starts: NDArray[np.intp]) -> tuple[Sums, Floats]:
    """The sums of the people of known outcome in runs of bins, and their rate of positives."""
    by_outcome = Sums(*(np.add.reduceat(each[:, LABELLED], starts, axis=2) for each in sums))
    pooled = Sums(*(each.sum(axis=1) for each in by_outcome))
    return pooled, divide(by_outcome.weight[:, POSITIVE], pooled.weight)


def calibration(measured: GroupScores, level: float) -> dict[str, Any]:
    histogram, design, *_ = measured
    scale, starts = histogram.scale, curve_starts(histogram)
    sums, observed = pooled_outcomes(histogram.sums, starts)
    group, point = occupied = np.nonzero(sums.rows)
    edges = np.concatenate([[-np.inf], histogram.thresholds[starts[1:] - 1], [np.inf]])
    mean = scale.centre + scale.spread * sums.deviation[occupied] / sums.weight[occupied]
    # A bin's outcomes are never taken for more trials than its share of the group's units.
    rows = sums.rows.sum(axis=1)
    units = design.variance("calibration", Variance(rows, rows)).units
    n = sums.rows[occupied] * np.minimum(divide(units, rows), 1)[group]
    lb, ub = rate_interval(observed[occupied] * n, n, level)
    return {
        "attribute": histogram.attribute.name,
        "group": np.array(histogram.groups, dtype=object)[group],
        "score_from": edges[point],
        "score_to": edges[point + 1],
        "n": np.ceil(sums.people[occupied].round(6)),
        "mean_score": mean,
        "predicted": histogram.expected(mean) if scale.is_probability else np.nan,
        "observed": observed[occupied],
        "observed_lb": lb,
        "observed_ub": ub,
    }
