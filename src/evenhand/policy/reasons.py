"""Why a number is undefined, in words."""

import math
from collections.abc import Iterable

from evenhand.statistics.metrics import Metric

COUNT_ONLY = "A count has no rate, interval or test."
BOTH_ZERO = "Parity is undefined: the rate is 0 in both groups."
NOT_ESTIMATED = (
    "Parity is undefined: a group has too few people, or its probability does not vary apart from "
    "the areas and any controls, or the value to compare with is not clearly above 0."
)
PRIVILEGED = "This is the privileged group, which the others are compared with."


def join(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def of_rate(metric: Metric, n: float) -> str | None:
    """Why a group with a denominator of `n` has no rate."""
    if not metric.is_rate:
        return COUNT_ONLY
    if n == 0:
        return f"The {metric.rate_name} is undefined: the group has no {metric.among}."
    return None


def of_comparison(metric: Metric, x: float, n: float, x0: float, n0: float) -> str | None:
    """What is undefined or infinite when `x` of `n` is compared with `x0` of `n0`, and why."""
    if n == 0:
        return f"Parity is undefined: the group has no {metric.among}."
    if n0 == 0:
        return f"Parity is undefined: the privileged group has no {metric.among}."
    if x0 == 0 and x == 0:
        return f"Parity is undefined: the {metric.rate_name} is 0 in both groups."
    if x0 == 0:
        return f"Parity is infinite: the privileged group's {metric.rate_name} is 0."
    if x == n and x0 == n0 and metric.is_rate:
        return f"The odds ratio is undefined: the {metric.rate_name} is 1 in both groups."
    return None


def of_privileged(metric: Metric, x: float, n: float) -> str | None:
    """The same for the privileged group's own figures."""
    if n == 0:
        return f"The privileged group has no {metric.among}, so every parity is undefined."
    if x == 0:
        return f"The privileged group's {metric.rate_name} is 0, so no parity is finite."
    return None


def of_overall_test(metric: Metric, groups: int, x: float, n: float) -> str | None:
    """Why `groups` groups with `x` of `n` between them have no chi-squared test."""
    if not metric.is_rate:
        return COUNT_ONLY
    if groups < 2:
        return f"There is nothing to compare: fewer than two groups have {metric.among}."
    if x in (0, n):
        return f"Chi-squared is undefined: the {metric.rate_name} is {x / n:.0f} in every group."
    return None


def of_means(metric: Metric, errors: Iterable[float], has_ratio: bool) -> str | None:
    """Why there is no parity, given the standard errors of a group and of the privileged one."""
    for who, error in zip(("the group", "the privileged group"), errors, strict=True):
        if math.isnan(error):
            return f"Parity is undefined: {who} has too few people with a {metric.rate_name}."
    if has_ratio:
        return None
    asks = (
        " Set `policy.max_difference`."
        if metric.code == "mean" and not metric.by_difference
        else ""
    )
    return (
        f"Parity is undefined: the {metric.rate_name} to compare with is not clearly above 0.{asks}"
    )


def unlabelled(metric: Metric) -> str:
    return (
        f"The {metric.rate_name} is undefined: on a side of the decision that it needs, more "
        "people lack an actual label than max_unknown allows."
    )
