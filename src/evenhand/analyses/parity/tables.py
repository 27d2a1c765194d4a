"""Every metric of every group against the privileged one: the parity and overall tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand.policy import reasons
from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import ConfusionByGroup, by_model, confusion_by_group
from evenhand.policy.equivalence import equivalence_test, explain
from evenhand.policy.settings import Policy
from evenhand.policy.tables import Columns, stack_columns, to_frame
from evenhand.statistics.contingency import chi_squared, log_bayes_factor
from evenhand.statistics.exact import fisher_p_value, odds_ratio
from evenhand.statistics.intervals import parity_interval, rate_interval
from evenhand.statistics.metrics import METRICS, Metric
from evenhand.statistics.pairs import Flags, Floats, Pairs, divide, scatter

_COMPARISON = (
    *("parity_lb", "parity_ub", "odds_ratio", "odds_ratio_lb", "odds_ratio_ub"),
    *("p_value", "log_bf10"),
)
PARITY_COLUMNS = {
    **dict.fromkeys(["model", "attribute", "group", "privileged", "metric"], "str"),
    **dict.fromkeys(["numerator", "denominator"], "int64"),
    **dict.fromkeys(["rate", "rate_lb", "rate_ub", "parity", *_COMPARISON[:-1]], "float64"),
    **dict.fromkeys(["p_adjusted", "log_bf10"], "float64"),
    **dict.fromkeys(["verdict", "reason"], "str"),
    "rows_needed": "Int64",
    "group_size": "int64",
}
OVERALL_COLUMNS = {
    **dict.fromkeys(["model", "attribute", "metric"], "str"),
    "statistic": "float64",
    "df": "Int64",
    **dict.fromkeys(["p_value", "log_bf10"], "float64"),
    "reason": "str",
}
_BATCH = 1_000  # Tables solved at once: bounds memory, and stays in the processor's cache.


def measure_parity(
    counts: pd.DataFrame, attributes: Sequence[Attribute], policy: Policy, prior: float = 1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The parity and overall tables of every model in a count table, its policy's tests judged."""
    labelled = counts["actual"].notna().any()
    metrics = [metric for metric in METRICS.values() if labelled or not metric.needs_labels]
    parity, overall = [], []
    for model, own in by_model(counts).items():
        tallies = {attribute.name: confusion_by_group(own, attribute) for attribute in attributes}
        rows = stack_columns(
            _counted(model, name, groups, metric)
            for name, groups in tallies.items()
            for metric in metrics
        )
        _add_estimates(rows, policy.conf_level, prior)
        _add_verdicts(rows, policy, people=own["n"].sum())
        parity.append(rows)
        overall += [_overall(model, *item, metrics, prior) for item in tallies.items()]
    return to_frame(parity, PARITY_COLUMNS), to_frame(overall, OVERALL_COLUMNS)


def _counted(
    model: str, attribute: str, groups: ConfusionByGroup, metric: Metric
) -> dict[str, Any]:
    x, n = groups.fraction(metric)
    why: list[str | None] = [reasons.privileged_gap(metric, x[0], n[0]) or reasons.PRIVILEGED]
    why += [
        reasons.comparison_gap(metric, *own, x[0], n[0]) for own in zip(x[1:], n[1:], strict=True)
    ]
    if not metric.is_rate:
        why = [reasons.join(reason, reasons.COUNT_ONLY) for reason in why]
    return {
        "group": groups.groups,
        "model": model,
        "attribute": attribute,
        "privileged": groups.groups[0],
        "metric": metric.code,
        "is_rate": metric.is_rate,
        "numerator": x,
        "denominator": n,
        "x0": x[0],
        "n0": n[0],
        "group_size": groups.sizes,
        "reason": why,
    }


def _pairs(rows: Columns) -> Pairs:
    return Pairs(rows["numerator"], rows["denominator"], rows["x0"], rows["n0"])


def _add_estimates(rows: Columns, conf_level: float, prior: float) -> None:
    pairs, is_rate = _pairs(rows), rows["is_rate"]
    rate_n = np.where(is_rate, pairs.n, np.nan)
    rows["rate"] = divide(pairs.x, rate_n)
    rows["rate_lb"], rows["rate_ub"] = rate_interval(pairs.x, rate_n, conf_level)
    count_ratio = np.where(pairs.comparable, divide(pairs.x, pairs.x0), np.nan)
    rows["parity"] = np.where(is_rate, pairs.parity, count_ratio)

    is_privileged = rows["group"] == rows["privileged"]
    tested: Flags = is_rate & pairs.comparable & ~is_privileged
    some = pairs[tested]
    batches = range(0, max(len(some), 1), _BATCH)
    results = np.hstack([_compare(some[at : at + _BATCH], conf_level, prior) for at in batches])
    for name, values in zip(_COMPARISON, results, strict=True):
        rows[name] = scatter(values, tested)
    for bound in ("parity_lb", "parity_ub"):
        rows[bound] = np.where(is_rate & is_privileged, rows["parity"], rows[bound])


def _compare(pairs: Pairs, conf_level: float, prior: float) -> Floats:
    estimate, interval = odds_ratio(pairs, conf_level)
    factor = log_bayes_factor(np.stack([pairs.x, pairs.x0]), np.stack([pairs.n, pairs.n0]), prior)
    return np.stack(
        [*parity_interval(pairs, conf_level), estimate, *interval, fisher_p_value(pairs), factor]
    )


def _add_verdicts(rows: Columns, policy: Policy, people: float) -> None:
    in_policy = np.isin(rows["metric"], policy.tested_metrics)
    in_policy &= rows["group"] != rows["privileged"]
    tested = in_policy & ~np.isnan(rows["p_value"])
    found = equivalence_test(_pairs(rows)[tested], rows["p_value"][tested], policy, people)
    rows["p_adjusted"] = scatter(found.p_adjusted, tested)
    rows["rows_needed"] = scatter(found.rows_needed, tested)
    rows["verdict"] = np.full(len(tested), None)
    rows["verdict"][in_policy] = "undefined"
    rows["verdict"][tested] = found.verdict
    for row in np.flatnonzero(tested & (rows["verdict"] != "undefined")):
        why = explain(rows["verdict"][row], rows["rows_needed"][row], policy)
        rows["reason"][row] = reasons.join(why, rows["reason"][row])


def _overall(
    model: str, attribute: str, groups: ConfusionByGroup, metrics: Sequence[Metric], prior: float
) -> Columns:
    x, n = np.stack([groups.fraction(metric) for metric in metrics], axis=-1)
    totals = zip(metrics, (n > 0).sum(axis=0), x.sum(axis=0), n.sum(axis=0), strict=True)
    is_rate = np.array([metric.is_rate for metric in metrics])
    return stack_columns(
        [
            {
                "metric": [metric.code for metric in metrics],
                "model": model,
                "attribute": attribute,
                **chi_squared(x * is_rate, n * is_rate)._asdict(),
                "log_bf10": log_bayes_factor(x * is_rate, n * is_rate, prior),
                "reason": [reasons.overall_gap(*total) for total in totals],
            }
        ]
    )
