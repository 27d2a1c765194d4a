"""Each group against the privileged one: the rows of a parity table, overall or in strata."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.policy import reasons
from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import ConfusionByGroup
from evenhand.policy.tables import Columns, stack_columns
from evenhand.statistics.contingency import log_bayes_factor
from evenhand.statistics.exact import fisher_p_value, odds_ratio
from evenhand.statistics.intervals import parity_interval, rate_interval
from evenhand.statistics.metrics import Metric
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
    **dict.fromkeys(["difference", "people_affected", "rate_se", "effective_n"], "float64"),
    "evidence": "str",
}
_BATCH = 1_000  # Tables solved at once: bounds memory, and stays in the processor's cache.


def rates_of(
    attribute: Attribute,
    groups: ConfusionByGroup,
    metric: Metric,
    reference: NDArray[np.intp] | None = None,
) -> dict[str, Any]:
    """A block of rows for `compare`. `reference` is each one's privileged row; else the first."""
    places = np.arange(len(groups.groups))
    reference = np.zeros_like(places) if reference is None else reference
    (x, n), (numerator, denominator) = groups.fraction(metric), groups.counted(metric)
    why: list[str | None] = [
        reasons.privileged_gap(metric, x[own], n[own]) or reasons.PRIVILEGED
        if own == other
        else reasons.comparison_gap(metric, x[own], n[own], x[other], n[other])
        for own, other in enumerate(reference)
    ]
    if not metric.is_rate:
        why = [reasons.join(reason, reasons.COUNT_ONLY) for reason in why]
    return {
        "group": groups.groups,
        "attribute": attribute.name,
        "privileged": attribute.privileged,
        "metric": metric.code,
        "is_rate": metric.is_rate,
        "is_doubtful": attribute.doubts(groups.groups),
        "numerator": numerator,
        "denominator": denominator,
        "x": x,
        "n": n,
        "rate_se": groups.standard_error(metric),
        "to_reference": reference - places,
        "group_size": groups.people,
        "people": np.nan_to_num(divide(groups.people * denominator, groups.sizes)),
        "reason": why,
    }


def compare(blocks: Iterable[dict[str, Any]], conf_level: float, prior: float) -> Columns:
    """The blocks as one set of rows, with every estimate and test but the verdicts."""
    rows = stack_columns(blocks)
    places = np.arange(len(rows["x"]))
    reference = rows["reference"] = places + rows["to_reference"]
    pairs, is_rate = pairs_of(rows, places, reference), rows["is_rate"]
    rate_n = rows["effective_n"] = np.where(is_rate, pairs.n, np.nan)
    rows["rate"], rows["rate_se"] = (
        divide(pairs.x, rate_n),
        np.where(is_rate, rows["rate_se"], np.nan),
    )
    rows["rate_lb"], rows["rate_ub"] = rate_interval(pairs.x, rate_n, conf_level)
    count_ratio = np.where(pairs.comparable, divide(pairs.x, pairs.x0), np.nan)
    rows["parity"] = np.where(is_rate, pairs.parity, count_ratio)
    rows["difference"] = rows["rate"] - rows["rate"][reference]
    rows["people_affected"] = np.abs(rows["difference"]) * rows["people"]

    tested: Flags = is_rate & pairs.comparable & (reference != places)
    some, same = pairs[tested].distinct()
    batches = range(0, max(len(some), 1), _BATCH)
    results = np.hstack([_tests(some[at : at + _BATCH], conf_level, prior) for at in batches])
    for name, values in zip(_COMPARISON, results, strict=True):
        rows[name] = scatter(values[same], tested)
    for bound in ("parity_lb", "parity_ub"):
        rows[bound] = np.where(is_rate & (reference == places), rows["parity"], rows[bound])
    return rows


def pairs_of(rows: Columns, own: NDArray[np.intp], other: NDArray[np.intp]) -> Pairs:
    return Pairs(rows["x"][own], rows["n"][own], rows["x"][other], rows["n"][other])


def _tests(pairs: Pairs, conf_level: float, prior: float) -> Floats:
    estimate, interval = odds_ratio(pairs, conf_level)
    factor = log_bayes_factor(np.stack([pairs.x, pairs.x0]), np.stack([pairs.n, pairs.n0]), prior)
    return np.stack(
        [*parity_interval(pairs, conf_level), estimate, *interval, fisher_p_value(pairs), factor]
    )
