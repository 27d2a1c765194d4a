"""Every metric of every group, and the policy's tests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evenhand.analyses.analysis import Analysis, Output
from evenhand.analyses.parity import section
from evenhand.disclosure.schema import Schema, every_group, groups
from evenhand.policy import reasons
from evenhand.policy.comparisons import PARITY_COLUMNS, Comparisons, rates_of
from evenhand.policy.family import Family, judge_family
from evenhand.policy.summaries import Summaries
from evenhand.policy.tables import to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.statistics.contingency import chi_squared, log_bayes_factor
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import METRICS, Metric
from evenhand.store.manifest import RunParameters

OVERALL_COLUMNS = {
    **dict.fromkeys(["model", "attribute", "metric"], "str"),
    "statistic": "float64",
    "df": "Int64",
    **dict.fromkeys(["p_value", "log_bf10"], "float64"),
    "reason": "str",
}
PAIRS_COLUMNS = {
    **dict.fromkeys(["model", "attribute", "metric", "group", "against"], "str"),
    **dict.fromkeys(["parity", "parity_lb", "parity_ub", "p_adjusted"], "float64"),
    **dict.fromkeys(["verdict", "evidence"], "str"),
    **dict.fromkeys(["difference", "people_affected"], "float64"),
    "reason": "str",
}


class Parity(Analysis):
    name = "parity"
    days = "by metric"
    every_model = True
    tables = {
        "parity": Schema(PARITY_COLUMNS, groups("group", "privileged")),
        "pairs": Schema(PAIRS_COLUMNS, groups("group", "against")),
        "overall": Schema(OVERALL_COLUMNS, every_group),
    }

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        family, model = judged_rates(summaries, parameters), summaries.key.model
        overall = (
            _overall(summaries.group_stats(attribute), _metrics(summaries), parameters.prior)
            | {"model": model, "attribute": attribute.name}
            for attribute in parameters.attributes
        )
        tables = {
            "parity": to_frame([family.rows], PARITY_COLUMNS),
            "pairs": to_frame([{**family.worst_pairs(), "model": model}], PAIRS_COLUMNS),
            "overall": to_frame(overall, OVERALL_COLUMNS),
        }
        return Output(tables, family)

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Champion and candidate", list(section.comparison(view)))
        yield Section("Parity against the band", list(section.parity_plot(view)))

    def appendices(self, view: View) -> Iterator[Section]:
        yield Section("What could not be decided", list(section.undecided_tests(view)))
        yield Section("All metrics", list(section.metric_tables(view)))


def judged_rates(summaries: Summaries, parameters: RunParameters) -> Family:
    """One model's rates in every group. The family's rows are those of the parity table."""
    policy, metrics = parameters.policy, _metrics(summaries)
    parts = (
        rates_of(attribute, summaries.group_stats(attribute), metric, model=summaries.key.model)
        for attribute in parameters.attributes
        for metric in metrics
    )
    compared = Comparisons.joined(parts, policy.conf_level)
    compared = compared.with_odds_ratios(policy.conf_level, parameters.prior)
    return judge_family(compared, policy, summaries.rows, parameters.positive_is)


def _metrics(summaries: Summaries) -> list[Metric]:
    has_labels = summaries.counts["actual"].notna().any()
    return [metric for metric in METRICS.values() if has_labels or not metric.needs_labels]


def _overall(stats: GroupStats, metrics: Sequence[Metric], prior: float) -> dict[str, Any]:
    x, n = np.stack([stats.fraction(metric) for metric in metrics], axis=-1)
    totals = zip(metrics, (n > 0).sum(axis=0), x.sum(axis=0), n.sum(axis=0), strict=True)
    is_rate = np.array([metric.is_rate for metric in metrics])
    return {
        "metric": [metric.code for metric in metrics],
        **chi_squared(x * is_rate, n * is_rate)._asdict(),
        "log_bf10": log_bayes_factor(x * is_rate, n * is_rate, prior),
        "reason": [reasons.of_overall_test(*total) for total in totals],
    }
