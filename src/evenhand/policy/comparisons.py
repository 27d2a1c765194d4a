"""Each group against the privileged one: the rows of a parity table, overall or in strata."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from evenhand.policy import reasons
from evenhand.policy.attributes import Attribute, having
from evenhand.policy.tables import Columns, Types, stack_columns, to_frame
from evenhand.statistics.contingency import log_bayes_factor
from evenhand.statistics.estimates import Estimate, Means, Rates
from evenhand.statistics.exact import odds_ratio
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import Metric
from evenhand.statistics.pairs import Codes, Flags, Floats, Pairs, divide, scatter

_FIGURES = ("rate", "rate_lb", "rate_ub", "parity", "parity_lb", "parity_ub")
_ODDS = ("odds_ratio", "odds_ratio_lb", "odds_ratio_ub")
PARITY_COLUMNS = {
    **dict.fromkeys(["model", "attribute", "group", "privileged", "metric"], "str"),
    **dict.fromkeys(["numerator", "denominator"], "int64"),
    **dict.fromkeys([*_FIGURES, *_ODDS, "p_value", "p_adjusted", "log_bf10"], "float64"),
    **dict.fromkeys(["verdict", "reason"], "str"),
    "rows_needed": "Int64",
    "group_size": "int64",
    **dict.fromkeys(["difference", "people_affected", "rate_se", "effective_n"], "float64"),
    "evidence": "str",
    "population_affected": "float64",
}


@dataclass(frozen=True)
class Comparisons:
    """A row for each group and metric, which is set against the row at its `reference`."""

    rows: Columns
    estimate: Estimate

    @classmethod
    def of(
        cls,
        attribute: Attribute,
        metric: Metric,
        groups: list[str],
        estimate: Estimate,
        reference: Codes | None = None,
        **columns: Any,
    ) -> Self:
        """One metric's rows.

        Args:
            attribute: Whose groups they are.
            metric: What is estimated.
            groups: The name of each row.
            estimate: The value in each.
            reference: The place of each one's privileged row; by default the first.
            **columns: `group_size`, `reason` for any undefined figure, and whatever else a table
                has. `people` are those whom the value is taken over; by default the whole group.
                With weights, `population` is how many those stand for.
        """
        rows = {
            "group": groups,
            "attribute": attribute.name,
            "privileged": attribute.privileged,
            "metric": metric.code,
            "is_doubtful": attribute.doubts(groups),
            "is_mixed": having(groups, attribute.mixed),
            "reference": np.zeros(len(groups), np.intp) if reference is None else reference,
            "people": columns["group_size"],
            "population": np.nan,
            "is_weak": False,
        }
        return cls(stack_columns([rows | columns]), estimate)

    @classmethod
    def joined(cls, parts: Iterable[Self], conf_level: float) -> Self:
        """The parts as one, with every estimate and test but the verdicts."""
        parts = list(parts)
        starts = np.cumsum([0, *(len(part.estimate.value) for part in parts)])
        rows = stack_columns(
            part.rows | {"reference": part.rows["reference"] + start}
            for part, start in zip(parts, starts, strict=False)
        )
        estimate = parts[0].estimate.joined([part.estimate for part in parts])
        places, reference = np.arange(starts[-1]), rows["reference"]
        contrast = estimate.against(places, reference)
        tested = rows["is_tested"] = contrast.comparable & (reference != places)
        rows["rate"], rows["rate_se"] = estimate.value, estimate.se
        rows["rate_lb"], rows["rate_ub"] = estimate.interval(conf_level)
        rows["parity"] = np.where(contrast.comparable, contrast.parity, np.nan)
        bounds = contrast[tested].interval(conf_level)
        for name, bound in zip(("parity_lb", "parity_ub"), bounds, strict=True):
            rows[name] = np.where(reference == places, rows["parity"], scatter(bound, tested))
        if "p_value" not in rows:
            rows["p_value"] = scatter(contrast[tested].p_value(), tested)
        rows |= estimate.gaps(places, reference, conf_level)
        rows["people_affected"] = np.abs(rows["difference"]) * rows["people"]
        rows["population_affected"] = np.abs(rows["difference"]) * rows["population"]
        return cls(rows, estimate)

    def with_odds_ratios(self, conf_level: float, prior: float) -> Self:
        """The rest of `PARITY_COLUMNS`, which only counts have."""
        rows, estimate = dict(self.rows), self.estimate
        if not isinstance(estimate, Rates):
            undefined = np.full(len(estimate.value), np.nan)
            return replace(
                self, rows=rows | dict.fromkeys([*_ODDS, "log_bf10", "effective_n"], undefined)
            )
        tested, reference = rows["is_tested"], rows["reference"]

        def solve(pairs: Pairs) -> list[Floats]:
            ratio, interval = odds_ratio(pairs, conf_level)
            x, n = np.stack([pairs.x, pairs.x0]), np.stack([pairs.n, pairs.n0])
            return [ratio, *interval, log_bayes_factor(x, n, prior)]

        found = estimate.against(np.flatnonzero(tested), reference[tested]).solved(solve)
        for name, values in zip((*_ODDS, "log_bf10"), found, strict=True):
            rows[name] = scatter(values, tested)
        is_count = (rows["metric"] == "dp") & (rows["denominator"][reference] > 0)
        count_ratio = divide(rows["numerator"], rows["numerator"][reference])
        rows["parity"] = np.where(is_count & (rows["denominator"] > 0), count_ratio, rows["parity"])
        rows["effective_n"] = np.where(rows["metric"] == "dp", np.nan, estimate.n)
        return replace(self, rows=rows)


def rates_of(
    attribute: Attribute,
    stats: GroupStats,
    metric: Metric,
    reference: Codes | None = None,
    is_unlabelled: Flags | bool = False,
    **keys: Any,
) -> Comparisons:
    """A metric in each group.

    Args:
        attribute: Whose groups they are.
        stats: Their decisions.
        metric: The rate.
        reference: The place of each one's privileged row; by default the first.
        is_unlabelled: The groups that have no such rate, since too many lack a label.
        **keys: Further columns, such as the stratum.
    """
    (numerator, denominator), estimate = stats.counted(metric), stats.estimate(metric)
    reference = np.zeros(len(stats.groups), np.intp) if reference is None else reference
    why = _reasons(stats, metric, estimate, reference)
    if (lacks := np.broadcast_to(is_unlabelled, reference.shape)).any():
        estimate = estimate.without(lacks)
        why = np.where(lacks | lacks[reference], reasons.unlabelled(metric), np.array(why)).tolist()
    people = np.nan_to_num(divide(stats.people * denominator, stats.sizes))
    if stats.estimated:
        numerator, denominator = np.nan * numerator, denominator.round()
        for method in "weighted", "linear":
            value = stats.by_method(metric, method).value
            keys[f"{method}_parity"] = np.where(lacks, np.nan, divide(value, value[0]))
    return Comparisons.of(
        attribute,
        metric,
        stats.groups,
        estimate,
        reference,
        numerator=numerator,
        denominator=denominator,
        group_size=stats.people,
        people=people if metric.is_of_decisions else np.nan,
        population=stats.population(metric) if metric.is_of_decisions else np.nan,
        is_weak=stats.is_weak,
        reason=why,
        **keys,
    )


def _reasons(
    stats: GroupStats, metric: Metric, estimate: Estimate, reference: Codes
) -> list[str | None]:
    if isinstance(estimate, Means) and stats.estimated:
        is_known = estimate.against(np.arange(len(reference)), reference).comparable
        return np.where(is_known, np.array(None), reasons.NOT_ESTIMATED).tolist()  # type: ignore[no-any-return]
    if isinstance(estimate, Means):
        fit = stats.amounts and metric.code == "mean" and stats.amounts.fit
        contrast = estimate.against(np.arange(len(reference)), reference)
        return [
            (fit and fit.reasons[own])
            or reasons.of_means(metric, estimate.se[[own, other]], contrast.has_ratio[own])
            for own, other in enumerate(reference)
        ]
    x, n = stats.fraction(metric)
    why = [
        reasons.of_privileged(metric, x[own], n[own]) or reasons.PRIVILEGED
        if own == other
        else reasons.of_comparison(metric, x[own], n[own], x[other], n[other])
        for own, other in enumerate(reference)
    ]
    return why if metric.is_rate else [reasons.join(each, reasons.COUNT_ONLY) for each in why]


def parity_frame(rows: Columns, types: Types = PARITY_COLUMNS) -> pd.DataFrame:
    """An amount, or an estimated group, has no numerator to count."""
    if np.isnan(rows["numerator"]).any():
        types = {**types, "numerator": "Int64"}
    return to_frame(
        [rows], {**types, **{name: "float64" for name in rows if name.endswith("_parity")}}
    )
