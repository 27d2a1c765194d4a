"""The parity, pairs and overall tables of every model in a count table, and their tests."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.policy import reasons
from evenhand.policy.attributes import Attribute
from evenhand.policy.comparisons import PARITY_COLUMNS, compare, rates_of
from evenhand.policy.confusion import ConfusionByGroup, by_model, confusion_by_group
from evenhand.policy.family import judge_family
from evenhand.policy.harm import PositiveIs
from evenhand.policy.moments import of_model
from evenhand.policy.paired import Movements, tests_with_moves
from evenhand.policy.settings import Policy
from evenhand.policy.tables import Columns, stack_columns, to_frame
from evenhand.policy.tests_table import TESTS, tests_table
from evenhand.statistics.contingency import chi_squared, log_bayes_factor
from evenhand.statistics.metrics import METRICS, Metric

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


def measure_parity(
    counts: pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    prior: float = 1,
    moments: pd.DataFrame | None = None,
    positive_is: PositiveIs = None,
    movements: Movements | None = None,
) -> dict[str, pd.DataFrame]:
    """In a check, `movements` sets the candidate's tests beside the champion's."""
    labelled = counts["actual"].notna().any()
    metrics = [metric for metric in METRICS.values() if labelled or not metric.needs_labels]
    families, overall = {}, []
    for model, own in by_model(counts).items():
        design = of_model(moments, model)
        matrices = {a: confusion_by_group(own, a, moments=design) for a in attributes}
        blocks = (
            rates_of(attribute, groups, metric) | {"model": model}
            for attribute, groups in matrices.items()
            for metric in metrics
        )
        rows = compare(blocks, policy.conf_level, prior)
        families[model] = judge_family(rows, policy, own["n"].sum(), positive_is)
        overall += [
            _overall(model, a.name, groups, metrics, prior) for a, groups in matrices.items()
        ]
    tests = tests_table(
        tests_with_moves(family, movements if model == "candidate" else None)
        for model, family in families.items()
    )
    return {
        "parity": to_frame([family.rows for family in families.values()], PARITY_COLUMNS),
        "pairs": to_frame([family.worst_pairs() for family in families.values()], PAIRS_COLUMNS),
        "overall": to_frame(overall, OVERALL_COLUMNS),
        TESTS: tests,
    }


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
