"""A parity test's tables: rates, parities, odds ratios and performance; and its overall test."""

from typing import Any

import numpy as np
import pandas as pd

from evenhand.fairness_test.arguments import Procedure
from evenhand.policy import reasons
from evenhand.statistics import posterior
from evenhand.statistics.contingency import chi_squared, log_bayes_factor
from evenhand.statistics.exact import fisher_p_value, odds_ratio
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.intervals import parity_interval, rate_interval
from evenhand.statistics.metrics import METRICS
from evenhand.statistics.pairs import Floats, Pairs, divide, scatter

Figures = dict[str, Floats]

_SCORES = {"accuracy": METRICS["ap"], "precision": METRICS["prp"], "recall": METRICS["tprp"]}


def rate_table(groups: GroupStats, procedure: Procedure) -> pd.DataFrame:
    metric = procedure.metric
    x, n = groups.fraction(metric)
    if not metric.is_rate:
        figures = {"estimate": x, "lb": np.nan * x, "ub": np.nan * x}
    elif procedure.prior is None:
        interval = rate_interval(x, n, procedure.conf_level, procedure.alternative)
        figures = {"estimate": divide(x, n), **interval._asdict()}
    else:
        level, side = procedure.conf_level, procedure.alternative
        figures = posterior.rate_posterior(x, n, procedure.prior, level, side)._asdict()
    numerator, denominator = groups.counted(metric)
    counted = {"numerator": numerator.astype(int), "denominator": denominator.astype(int)}
    if groups.moments and metric.is_rate:
        figures |= {"se": groups.estimate(metric).se, "effective_n": n}
    why = [reasons.of_rate(metric, people) for people in n]
    return _by_group(groups.groups, {**figures, **counted}, why)


def comparison_tables(
    groups: GroupStats, rates: pd.DataFrame, procedure: Procedure
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The parities and the odds ratios of the unprivileged groups."""
    pairs = groups.pairs(procedure.metric)[1:]
    tested = pairs.comparable & procedure.metric.is_rate
    some, prior = pairs[tested], procedure.prior
    found = _classical(some, procedure) if prior is None else _bayesian(some, prior, procedure)
    parity, odds = ({name: scatter(v, tested) for name, v in part.items()} for part in found)
    if not procedure.metric.is_rate:
        parity["estimate"] = np.where(pairs.comparable, divide(pairs.x, pairs.x0), np.nan)
    # The interval that takes the privileged rate as known; at a rate of 0 there is none.
    privileged_rate = rates["estimate"].iloc[0] or np.nan
    for bound in ("lb", "ub"):
        parity[f"fixed_{bound}"] = rates[bound].to_numpy()[1:] / privileged_rate
    why = [
        _reason(procedure, *pair) for pair in zip(pairs.x, pairs.n, pairs.x0, pairs.n0, strict=True)
    ]
    return _by_group(groups.groups[1:], parity, why), _by_group(groups.groups[1:], odds, why)


def overall_test(groups: GroupStats, procedure: Procedure) -> dict[str, Any]:
    """The figures of the test that all rates are equal. One that is undefined is None."""
    x, n = groups.fraction(procedure.metric)
    if procedure.prior is None:
        figures = chi_squared(x, n)._asdict()
    else:
        figures = _factor(log_bayes_factor(x, n, procedure.prior))
    if procedure.metric.is_rate and not np.isnan(list(figures.values())).any():
        return {name: (int if name == "df" else float)(value) for name, value in figures.items()}
    return {"reason": reasons.of_overall_test(procedure.metric, (n > 0).sum(), x.sum(), n.sum())}


def _classical(pairs: Pairs, procedure: Procedure) -> tuple[Figures, Figures]:
    level, side = procedure.conf_level, procedure.alternative
    ratio, interval = odds_ratio(pairs, level, side)
    return (
        {"estimate": pairs.parity, **parity_interval(pairs, level, side)._asdict()},
        {"estimate": ratio, **interval._asdict(), "p_value": fisher_p_value(pairs, side)},
    )


def _bayesian(pairs: Pairs, prior: float, procedure: Procedure) -> tuple[Figures, Figures]:
    level, side = procedure.conf_level, procedure.alternative
    odds = posterior.odds_ratio_posterior(pairs, prior, level, side)._asdict()
    factor = _factor(posterior.pair_log_bayes_factor(pairs, prior, side))
    return posterior.parity_posterior(pairs, prior, level, side)._asdict(), odds | factor


def _factor(log_bf10: Floats) -> Figures:
    with np.errstate(over="ignore"):
        return {"bf10": np.exp(log_bf10), "log_bf10": log_bf10}


def _reason(procedure: Procedure, x: float, n: float, x0: float, n0: float) -> str | None:
    metric = procedure.metric
    why = reasons.of_comparison(metric, x, n, x0, n0)
    if not metric.is_rate:
        return reasons.join(why, reasons.COUNT_ONLY)
    if procedure.prior is None or n == 0 or n0 == 0:
        return why
    if procedure.prior == 1 and x0 == 0:
        return f"The mode of the privileged {metric.rate_name} is 0, so read the median parity."
    if procedure.prior == 1 and (x == 0 or x0 == n0):
        return "The odds ratio's posterior peaks at 0, so read its median."
    return None


def _by_group(groups: list[str], figures: dict[str, Any], why: list[str | None]) -> pd.DataFrame:
    index = pd.Index(groups, dtype="str", name="group")
    return pd.DataFrame({**figures, "reason": pd.array(why, dtype="str")}, index=index)


def confusion_matrices(
    rows: pd.DataFrame, groups: list[str], classes: list[str]
) -> dict[str, pd.DataFrame]:
    """People by actual class (down) and predicted class (across), with every class apart."""
    rows = rows.dropna()
    rows = rows[rows["group"].isin(groups)].astype({"n": "int64"})
    axes = (
        pd.Index(groups, name="group"),
        pd.Index(classes, name="actual"),
        pd.Index(classes, name="predicted"),
    )
    people = np.zeros([len(axis) for axis in axes], dtype=np.int64)
    np.add.at(people, tuple(axis.get_indexer(rows[axis.name]) for axis in axes), rows["n"])
    return {group: pd.DataFrame(own, *axes[1:]) for group, own in zip(groups, people, strict=True)}


def performance_table(groups: GroupStats) -> pd.DataFrame:
    """Scores of the positive class against the rest. `support` counts the labelled people."""
    fractions = {name: groups.fraction(metric) for name, metric in _SCORES.items()}
    (_, support), (_, predicted), (_, actual) = map(groups.counted, _SCORES.values())
    totals = groups.moments.totals if groups.moments else groups.sums
    _, false_positives, misses, hits = totals.T[:4]
    why = [
        reasons.join(*map(reasons.of_rate, _SCORES.values(), denominators)) or None
        for denominators in zip(support, predicted, actual, strict=True)
    ]
    columns = {
        "support": support.astype(int),
        **{name: divide(*fraction) for name, fraction in fractions.items()},
        "f1": divide(2 * hits, 2 * hits + false_positives + misses),
        "reason": pd.array(why, dtype="str"),
    }
    return pd.DataFrame(columns, index=pd.Index(groups.groups, name="group"))
