"""The policy's tests in each stratum, and the Mantel-Haenszel test over them all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy.attributes import UNKNOWN, Attribute, group_codes
from evenhand.policy.comparisons import PARITY_COLUMNS, Comparisons, rates_of
from evenhand.policy.family import Family, judge_family
from evenhand.policy.further_tests import further_tests
from evenhand.policy.missing_labels import lacks_labels
from evenhand.policy.results import ACROSS_STRATA, STRATUM
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import Summaries, cell_codes, moments_at, stats_at, units_in
from evenhand.statistics.estimates import LogContrast, MeanContrast, Means
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import ALL_METRICS, CELLS, Metric
from evenhand.statistics.pairs import Codes, Floats, Pairs, divide
from evenhand.statistics.stratified import breslow_day, mantel_haenszel, weighted_rates
from evenhand.store.manifest import RunParameters

_COMMON = ("common_parity", "common_parity_lb", "common_parity_ub")
STRATUM_AMOUNTS = "stratum_amounts"
_OWN_SPREAD_FROM = 4
_MOST_PAIRED = 20
_CELLS_AT_ONCE = 1_000_000
_NOT_SHARED = (
    "The groups cannot be compared within strata, since they share none. Use coarser strata."
)
STRATA_COLUMNS = {
    **dict.fromkeys(["attribute", "group", "privileged", "metric"], "str"),
    **dict.fromkeys(["statistic", "p_value", "odds_ratio"], "float64"),
    **dict.fromkeys(["odds_ratio_lb", "odds_ratio_ub", "pooled_odds_ratio"], "float64"),
    "reversed": "bool",
    "reason": "str",
    "group_size": "int64",
    "column": "str",
    "homogeneity_p_value": "float64",
    **dict.fromkeys(_COMMON, "float64"),
}
BY_STRATUM_COLUMNS = {"column": "str", "stratum": "str", **PARITY_COLUMNS}


@dataclass(frozen=True)
class Layers:
    """An attribute's groups in one column's strata: a row for each that has people."""

    column: str
    attribute: Attribute
    pooled: GroupStats
    cells: GroupStats
    strata: NDArray[Any]
    group: NDArray[np.intp]
    """Each row's place among the pooled groups."""
    reference: NDArray[np.intp]
    """The row of its stratum's privileged group, which has one even if it is empty."""


def with_unknown(strata: pd.Series) -> pd.Series:
    """A version that is not logged can do harm like any other."""
    return strata.astype("str").fillna(UNKNOWN)


def layers_of(
    summaries: Summaries, columns: Mapping[str, str], attributes: Sequence[Attribute]
) -> Iterator[Layers]:
    """`columns` maps the count table's columns of strata to the data's."""
    counts, moments = summaries.counts, summaries.tables.get("stratum_moments")
    cell = cell_codes(counts)
    for name, column in columns.items():
        stratum, strata = pd.factorize(with_unknown(counts[name]), sort=True)
        for attribute in attributes:
            codes, groups = group_codes(counts, attribute)
            known, width = codes < len(groups), len(groups)
            places = (stratum * width + codes)[known]
            keys = np.union1d(places, np.arange(len(strata)) * width)
            cells = np.zeros((len(keys), len(CELLS)))
            np.add.at(
                cells, (keys.searchsorted(places), cell[known]), counts["n"].to_numpy()[known]
            )
            names, labels = np.array(groups, object)[keys % width], np.array(strata)[keys // width]
            stats = GroupStats(list(names), cells, np.zeros(len(CELLS)))
            at = {"column": column, "stratum": labels, "attribute": attribute.name, "group": names}
            if moments is not None:
                design, people = moments_at(
                    moments, pd.DataFrame(at), units_in(summaries.tables["moments"])
                )
                stats = replace(stats, moments=design, persons=people)
            if STRATUM_AMOUNTS in summaries.tables:
                stats = replace(
                    stats, amounts=stats_at(summaries.tables[STRATUM_AMOUNTS], pd.DataFrame(at))
                )
            yield Layers(
                column,
                attribute,
                summaries.group_stats(attribute),
                stats,
                labels,
                keys % width,
                keys.searchsorted(keys - keys % width),
            )


def tests_by_stratum(
    layers: Sequence[Layers], summaries: Summaries, parameters: RunParameters
) -> Family:
    """One family, over all the strata of all the columns."""
    policy, keys = parameters.policy, {"model": summaries.key.model, "scope": STRATUM}
    policy = policy.halved() if parameters.earns_passes else policy
    parts = (
        rates_of(
            each.attribute,
            each.cells,
            policy.metric(code),
            each.reference,
            parameters.earns_passes
            and lacks_labels(summaries, each.attribute, ALL_METRICS[code], policy)[each.group],
            column=each.column,
            stratum=each.strata,
            **keys,
        )
        for each in layers
        for code in policy.tested_metrics
    )
    compared = Comparisons.joined(parts, policy.conf_level)
    compared = compared.with_odds_ratios(policy.conf_level, parameters.prior)
    return judge_family(compared, policy, summaries.rows, parameters.positive_is)


def stratified_tests(layers: Sequence[Layers], policy: Policy) -> Iterator[dict[str, Any]]:
    """Mantel and Haenszel's and Breslow and Day's tests, over the people whose stratum is known.

    The odds ratios are the group's over the privileged group's. `reversed` says that the common
    and the pooled one lie on opposite sides of 1.
    """
    for each in layers:
        known = np.flatnonzero(each.strata != UNKNOWN)
        order = known[np.argsort(each.group[known], kind="stable")]
        ends = np.bincount(each.group[known], minlength=len(each.pooled.groups)).cumsum()
        rows_of = np.split(order, ends[:-1])
        for metric in (m for m in map(policy.metric, policy.tested_metrics) if m.is_of_decisions):
            x, n = _within_pooled_size(each, metric)
            for place, rows in enumerate(rows_of[1:], start=1):
                pairs = Pairs(x[rows], n[rows], x[each.reference[rows]], n[each.reference[rows]])
                whole = Pairs.of(
                    x[rows].sum(), n[rows].sum(), x[rows_of[0]].sum(), n[rows_of[0]].sum()
                )
                yield {
                    "column": each.column,
                    "attribute": each.attribute.name,
                    "group": each.pooled.groups[place],
                    "privileged": each.attribute.privileged,
                    "metric": metric.code,
                    "group_size": min(each.cells.people[rows].sum(), each.pooled.people[place]),
                    **_figures(pairs, whole, metric, policy),
                }


def tests_across_strata(layers: Layers, policy: Policy) -> Iterator[pd.DataFrame]:
    """The Mantel-Haenszel rate ratio against the privileged group, and between the largest."""
    pooled, known = layers.pooled, layers.strata != UNKNOWN
    stratum = pd.factorize(layers.strata[known])[0]
    strata = stratum.max(initial=-1) + 1
    is_paired = (pooled.people >= policy.min_group_size) & ~layers.attribute.doubts(pooled.groups)
    paired = [at for at in np.argsort(-pooled.people)[:_MOST_PAIRED] if at and is_paired[at]]
    pairs = [(own, 0) for own in range(1, len(pooled.groups))]
    pairs += combinations(paired, 2) if policy.compare == "all" else ()
    for code in policy.tested_metrics if pairs else ():
        metric = policy.metric(code)
        parts = (
            _means(layers, metric) if metric.is_of_amounts else _within_pooled_size(layers, metric)
        )
        for own, other in (np.transpose(some) for some in _chunks(pairs, strata)):
            used, places = np.unique([own, other], return_inverse=True)
            row = pd.Index(used).get_indexer(layers.group[known])
            sums = np.zeros((len(parts), len(used) + 1, strata))
            sums[:, row, stratum] = np.array(parts)[:, known]
            sides = sums[:, places[0]], sums[:, places[1]]
            if metric.is_of_amounts:
                gap = _common_gap(*sides, pooled.estimate(metric), own, other)
                found: Any = gap, gap.value, gap.other
            else:
                found = _common(Pairs(*sides[0], *sides[1]), policy)
            contrast, rate, against_rate = found
            yield further_tests(
                contrast,
                policy,
                ACROSS_STRATA,
                attribute=layers.attribute.name,
                group=[pooled.groups[at] for at in own],
                against=[pooled.groups[at] for at in other],
                privileged=layers.attribute.privileged,
                metric=code,
                column=layers.column,
                rate=rate,
                against_rate=against_rate,
                group_size=pooled.people[own],
                against_size=pooled.people[other],
                reason=np.where(np.isnan(rate), _NOT_SHARED, np.array(None)),
            )


def _chunks(pairs: Sequence[Any], strata: int) -> Iterator[Sequence[Any]]:
    step = max(1, _CELLS_AT_ONCE // max(strata, 1))
    return (pairs[start : start + step] for start in range(0, len(pairs), step))


def _common(pairs: Pairs, policy: Policy) -> tuple[LogContrast, Floats, Floats]:
    """The ratio, and the two rates. Where all fare alike in each stratum, nothing differs."""
    rate, against, log_se = weighted_rates(pairs)
    p_value = np.nan_to_num(mantel_haenszel(pairs, policy.conf_level).p_value, nan=1)
    return LogContrast(divide(rate, against), log_se, p_value), rate, against


def _means(layers: Layers, metric: Metric) -> tuple[Floats, ...]:
    """Each cell's people, value, level and its variance. A few borrow their group's spread."""
    own, pooled = (each.amounts_alone.means(metric) for each in (layers.cells, layers.pooled))
    n = np.where(np.isnan(own.value), 0, layers.cells.people)
    borrowed = divide((pooled.level_se**2 * layers.pooled.people)[layers.group], n)
    variance = np.where(own.df >= _OWN_SPREAD_FROM, own.level_se**2, borrowed)
    # A person who is in several strata must not count once in each.
    variance *= np.fmax(
        divide(np.bincount(layers.group, n, len(pooled.df)), layers.pooled.people), 1
    )[layers.group]
    return n, *(np.where(n > 0, each, 0) for each in (own.value, own.level, variance))


def _common_gap(
    ours: Floats, theirs: Floats, pooled: Any, own: Codes, other: Codes
) -> MeanContrast:
    """The strata's gaps under Mantel and Haenszel's weights."""
    weights = np.nan_to_num(divide(ours[0] * theirs[0], ours[0] + theirs[0]))
    weights = divide(weights, weights.sum(axis=-1, keepdims=True))
    value, level = (
        np.concatenate([(weights * side[at]).sum(axis=-1) for side in (ours, theirs)])
        for at in (1, 2)
    )
    se = np.sqrt(np.concatenate([(weights**2 * side[3]).sum(axis=-1) for side in (ours, theirs)]))
    both, first = np.append(own, other), np.arange(len(own))
    flags = {"is_log": pooled.is_log[both], "by_difference": pooled.by_difference[both]}
    common = replace(Means.independent(value, se, pooled.df[both]), level=level, **flags)
    return common.against(first, first + len(own))


def _within_pooled_size(layers: Layers, metric: Metric) -> tuple[Any, Any]:
    """A person who is in several strata must not count once in each."""
    (x, n), (_, pooled) = layers.cells.fraction(metric), layers.pooled.fraction(metric)
    scale = np.fmin(divide(pooled, np.bincount(layers.group, n, len(pooled))), 1)[layers.group]
    return x * scale, n * scale


def _figures(pairs: Pairs, whole: Pairs, metric: Metric, policy: Policy) -> dict[str, Any]:
    within = mantel_haenszel(pairs, policy.conf_level)
    a, b, c, d = whole.cells[:, 0]
    pooled, differ = divide(a * d, b * c), breslow_day(pairs, float(within.odds_ratio))
    turned = bool(np.sign(pooled - 1) * np.sign(within.odds_ratio.round(12) - 1) < 0)
    reason = _explain(
        float(within.odds_ratio), float(within.p_value), differ, turned, metric, policy
    )
    common = _common(pairs[None], policy)[0]
    return within._asdict() | {
        **dict(zip(_COMMON, (common.parity, *common.interval(policy.conf_level)), strict=True)),
        "pooled_odds_ratio": pooled,
        "homogeneity_p_value": differ,
        "reversed": turned,
        "reason": reason,
    }


def _explain(
    ratio: float, p_value: float, homogeneity: float, turned: bool, metric: Metric, policy: Policy
) -> str:
    if np.isnan(p_value):
        return (
            f"The test is undefined: no stratum has {metric.among} from both groups, "
            f"of whom some but not all {metric.event}."
        )
    differ, is_gap = homogeneity < policy.alpha, p_value < policy.alpha
    sentences = {
        "The strata differ, so no one figure speaks for them: read each stratum's test.": differ,
        "Within strata, the gap is more than chance explains.": is_gap,
        "Within strata, the gap is no more than chance explains.": not (is_gap or differ),
        "It points the other way from the pooled gap.": turned and is_gap,
        "A common odds ratio of 0 or infinity has no interval.": ratio in (0, np.inf),
        "Too few strata are large enough to tell whether they differ.": np.isnan(homogeneity),
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)
