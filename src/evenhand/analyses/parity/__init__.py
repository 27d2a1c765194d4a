"""Every metric of every group, and the policy's tests."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.analysis import Analysis, Output
from evenhand.analyses.parity import section
from evenhand.analyses.parity.small_groups import in_pool, pool_of, pooled_tests
from evenhand.disclosure.schema import Schema, Slice, every_group, groups
from evenhand.policy import reasons
from evenhand.policy.comparisons import PARITY_COLUMNS, Comparisons, parity_frame, rates_of
from evenhand.policy.family import Family, judge_family
from evenhand.policy.missing_labels import lacks_labels
from evenhand.policy.results import SMALL_GROUPS, TESTS
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import AMOUNT_MOMENTS, Summaries
from evenhand.policy.tables import grouped, stacked, to_frame
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.statistics.contingency import chi_squared, log_bayes_factor
from evenhand.statistics.estimates import Means
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import AMOUNT_METRICS, METRICS, Metric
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
    **dict.fromkeys(["against_rate", "difference", "people_affected"], "float64"),
    "reason": "str",
}
_OTHER_METHODS = ("weighted_parity", "linear_parity")


class Parity(Analysis):
    name = "parity"
    takes_probabilities = True
    days = "by metric"
    every_model = True
    tables = {
        "parity": Schema(PARITY_COLUMNS, groups("group", "privileged"), optional=_OTHER_METHODS),
        "pairs": Schema(PAIRS_COLUMNS, groups("group", "against")),
        "overall": Schema(OVERALL_COLUMNS, every_group),
    }

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        model = summaries.key.model
        # Counts and estimated groups are tested in different ways, as parts of one family.
        kinds = grouped(parameters.attributes, lambda attribute: bool(attribute.estimated))
        policy = parameters.policy.shared(len(kinds))
        families = [
            judged_rates(
                summaries, parameters.model_copy(update={"attributes": own, "policy": policy})
            )
            for own in kinds.values()
        ]
        overall = (
            _overall(
                summaries.group_stats(attribute),
                _metrics(summaries, parameters.policy),
                parameters.prior,
            )
            | {"model": model, "attribute": attribute.name}
            for attribute in kinds.get(False, ())
            if AMOUNT_MOMENTS not in summaries.tables
        )
        tables = {
            "parity": stacked(parity_frame(family.rows) for family in families),
            "pairs": to_frame(
                ({**family.worst_pairs(), "model": model} for family in families), PAIRS_COLUMNS
            ),
            "overall": to_frame(overall, OVERALL_COLUMNS),
        }
        pooled, slices = list[pd.DataFrame](), dict[str, Slice]()
        for attribute in kinds.get(False, ()):
            stats = summaries.group_stats(attribute)
            pooled += pooled_tests(attribute, stats, parameters.policy)
            if pool := set(compress(stats.groups, pool_of(stats, parameters.policy))):
                slices[f"{SMALL_GROUPS} {attribute.name}"] = partial(in_pool, attribute, pool)
        return Output({**tables, TESTS: stacked(pooled)}, families, slices=slices)

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Champion and candidate", list(section.comparison(view)))
        yield Section("Parity against the band", list(section.parity_plot(view)))

    def appendices(self, view: View) -> Iterator[Section]:
        yield Section("What could not be decided", list(section.undecided_tests(view)))
        yield Section(
            "All metrics", [*section.metric_tables(view), *section.beyond_the_policy(view)]
        )


def judged_rates(summaries: Summaries, parameters: RunParameters) -> Family:
    """One model's rates in every group. The family's rows are those of the parity table."""
    policy, is_estimated = parameters.policy, parameters.attributes[0].estimated
    metrics = [each for each in _metrics(summaries, policy) if each.is_rate or not is_estimated]
    parts = (
        rates_of(
            attribute,
            summaries.group_stats(attribute),
            metric,
            is_unlabelled=parameters.earns_passes
            and lacks_labels(summaries, attribute, metric, policy),
            model=summaries.key.model,
        )
        for attribute in parameters.attributes
        for metric in metrics
    )
    compared = Comparisons.joined(parts, policy.conf_level)
    compared = compared.with_odds_ratios(policy.conf_level, parameters.prior)
    weighted = [
        summaries.group_stats(attribute).by_method(
            metric, "estimate" if attribute.has_area else "weighted"
        )
        for attribute in (parameters.attributes if is_estimated else ())
        for metric in metrics
    ]
    confirming = Means.joined(weighted) if weighted else None
    return judge_family(compared, policy, summaries.rows, parameters.positive_is, confirming)


def _metrics(summaries: Summaries, policy: Policy) -> list[Metric]:
    has_labels = summaries.counts["actual"].notna().any()
    usual = AMOUNT_METRICS if AMOUNT_MOMENTS in summaries.tables else METRICS
    metrics = map(policy.metric, dict.fromkeys([*usual, *policy.tested_metrics]))
    return [metric for metric in metrics if has_labels or not metric.needs_labels]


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
