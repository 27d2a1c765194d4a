"""The policy's comparisons within strata, where a pooled gap can vanish or turn around."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import ConfusionByGroup, baseline, confusion_by_group
from evenhand.policy.settings import Policy
from evenhand.policy.tables import to_frame
from evenhand.statistics.metrics import METRICS, Metric
from evenhand.statistics.pairs import divide
from evenhand.statistics.stratified import mantel_haenszel

STRATA_COLUMNS = {
    **dict.fromkeys(["attribute", "group", "privileged", "metric"], "str"),
    **dict.fromkeys(["statistic", "p_value", "odds_ratio"], "float64"),
    **dict.fromkeys(["odds_ratio_lb", "odds_ratio_ub", "pooled_odds_ratio"], "float64"),
    "reversed": "bool",
    "reason": "str",
    "group_size": "int64",
}


def stratified_tests(
    counts: pd.DataFrame, attributes: Sequence[Attribute], policy: Policy
) -> pd.DataFrame:
    """Mantel-Haenszel tests of the baseline model, over the people whose stratum is known.

    The odds ratios are the group's over the privileged group's. `reversed` says that the common
    and the pooled one lie on opposite sides of 1.
    """
    counts = baseline(counts)
    # People with no stratum count for nobody, but keep their groups in the table.
    strata = pd.factorize(counts["stratum"], sort=True)[0] + 1
    counts = counts.assign(n=counts["n"].where(strata > 0, 0))
    tallies = (
        (attribute.name, confusion_by_group(counts, attribute, strata)) for attribute in attributes
    )
    blocks = [
        _tests(name, groups, METRICS[code], policy)
        for name, groups in tallies
        for code in policy.tested_metrics
    ]
    return to_frame(blocks, STRATA_COLUMNS)


def _tests(
    attribute: str, groups: ConfusionByGroup, metric: Metric, policy: Policy
) -> dict[str, Any]:
    pairs = groups.pairs(metric)[1:]
    within = mantel_haenszel(pairs, policy.conf_level)
    a, b, c, d = pairs.cells.sum(axis=-1)
    pooled = divide(a * d, b * c)
    turned = np.sign(pooled - 1) * np.sign(within.odds_ratio.round(12) - 1) < 0
    cases = zip(within.odds_ratio, within.p_value, turned, strict=True)
    return {
        "group": groups.groups[1:],
        "attribute": attribute,
        "privileged": groups.groups[0],
        "metric": metric.code,
        **within._asdict(),
        "pooled_odds_ratio": pooled,
        "reversed": turned,
        "reason": [_explain(*case, metric, policy) for case in cases],
        "group_size": groups.sizes[1:].sum(axis=-1),
    }


def _explain(ratio: float, p_value: float, turned: bool, metric: Metric, policy: Policy) -> str:
    if np.isnan(p_value):
        return (
            f"The test is undefined: no stratum has {metric.among} from both groups, "
            f"of whom some but not all {metric.event}."
        )
    size = "more than" if p_value < policy.alpha else "no more than"
    sentences = [f"Within strata, the gap is {size} chance explains."]
    if turned:
        sentences.append("It points the other way from the pooled gap.")
    if ratio in (0, np.inf):
        sentences.append("A common odds ratio of 0 or infinity has no interval.")
    return " ".join(sentences)
