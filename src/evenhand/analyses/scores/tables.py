"""Each group's scores against the privileged group's, and its outcomes by score."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from evenhand.analyses.scores.estimates import GroupScores, Trials, Variance
from evenhand.analyses.scores.histogram import GROUP, LABELLED, POSITIVE, ScoreHistogram, Sums
from evenhand.policy.comparisons import Comparisons
from evenhand.policy.family import Family, judge_family
from evenhand.policy.reasons import BOTH_ZERO, join
from evenhand.policy.tables import to_frame
from evenhand.statistics.intervals import rate_interval
from evenhand.statistics.means import standardised_difference
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.statistics.pairs import Floats, divide, scatter
from evenhand.statistics.sketch import pooled_starts
from evenhand.store.manifest import RunParameters

_CURVE_BINS, _MOST_UNPOOLED = 10, 20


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
        blocks.append(
            _parity(measured, parameters.policy.conf_level) | {"is_private": is_few | is_few[0]}
        )
    return to_frame(blocks, SCORE_PARITY_COLUMNS | {"is_private": "bool"})


def score_tests(attributes: Sequence[GroupScores], parameters: RunParameters) -> Family:
    """The policy's tests of `auc` and `calibration`, a Holm family of their own."""
    policy = parameters.policy
    parts = (_compared(each, code) for each in attributes for code in policy.score_metrics)
    size = attributes[0].histogram.sums.rows.sum()
    family = judge_family(
        Comparisons.joined(parts, policy.conf_level), policy, size, parameters.positive_is
    )
    shares = [each.histogram.share_unscored for each in attributes for _ in policy.score_metrics]
    why = "More people lack a score than max_unknown allows."
    return family.unable_to_pass(np.concatenate(shares) > policy.max_unknown, why)


def _compared(measured: GroupScores, code: str) -> Comparisons:
    histogram, estimate = measured.histogram, measured.estimates[code]
    why = [why_unmeasured(histogram, estimate, code, at) for at in range(len(histogram.groups))]
    both_zero = np.where(estimate.x + estimate.x[0] == 0, BOTH_ZERO, "")
    return Comparisons.of(
        histogram.attribute,
        ALL_METRICS[code],
        histogram.groups,
        estimate,
        p_value=scatter(2 * ndtr(-np.abs(estimate.compared.score(1))), estimate.is_compared),
        group_size=(histogram.people + histogram.unscored).round(),
        people=np.nan,
        reason=[
            own or why[0] or str(zero) or None for own, zero in zip(why, both_zero, strict=True)
        ],
    )


def _parity(measured: GroupScores, level: float) -> dict[str, Any]:
    histogram, design, estimates = measured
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
        "auc_p_value": auc.p_value,
        "calibration_p_value": calibration.p_value,
        "reason": [
            join(*_reasons(histogram, estimates, group, smd)) or None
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
    histogram: ScoreHistogram, estimates: Mapping[str, Trials], group: int, smd: Floats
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
    if not histogram.scale.is_probability:
        yield "The scores are not probabilities, so outcomes are compared at the same score."


def curve_starts(histogram: ScoreHistogram) -> NDArray[np.intp]:
    """The first bin of each point of a calibration curve: tenths, unless scores are few."""
    rows = histogram.sums.rows[:, LABELLED].sum(axis=(0, 1))
    are_many = np.count_nonzero(rows) > _MOST_UNPOOLED
    return pooled_starts(rows[None], are_many * 0.95 * rows.sum() / _CURVE_BINS)


def pooled_outcomes(sums: Sums, starts: NDArray[np.intp]) -> tuple[Sums, Floats]:
    """The sums of the people of known outcome in runs of bins, and their rate of positives."""
    by_outcome = Sums(*(np.add.reduceat(each[:, LABELLED], starts, axis=2) for each in sums))
    pooled = Sums(*(each.sum(axis=1) for each in by_outcome))
    return pooled, divide(by_outcome.weight[:, POSITIVE], pooled.weight)


def calibration(measured: GroupScores, level: float) -> dict[str, Any]:
    histogram, design, _ = measured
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
