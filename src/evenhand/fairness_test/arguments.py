"""Checking the arguments of a parity test before any data is read."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, cast, get_args

import numpy as np

from evenhand.errors import RefusedError, listing
from evenhand.limits import MAX_PEOPLE
from evenhand.statistics.metrics import EQUALIZED_ODDS, METRICS, Metric
from evenhand.statistics.pairs import Alternative

_HIGHEST_LEVEL = 0.999999


@dataclass(frozen=True)
class Method:
    """What to test, and how. Without a `prior` the test is classical."""

    metric: Metric
    alternative: Alternative
    conf_level: float
    prior: float | None


def check_method(metric: Any, alternative: Any, conf_level: Any, prior: Any) -> Method:
    if isinstance(metric, str) and metric == EQUALIZED_ODDS:
        raise RefusedError("`metric` 'eo' is two tests. Run one with 'tprp' and one with 'fprp'.")
    check_choice("metric", metric, tuple(METRICS))
    check_choice("alternative", alternative, get_args(Alternative))
    lowest = 0 if alternative == "two.sided" else 0.5
    if not (isinstance(conf_level, Real) and lowest < float(conf_level) <= _HIGHEST_LEVEL):
        raise RefusedError(
            f"`conf_level` must be above {lowest} and at most {_HIGHEST_LEVEL}, such as 0.95."
        )
    alternative = cast(Alternative, alternative)
    return Method(METRICS[metric], alternative, float(conf_level), _concentration(prior))


def check_choice(argument: str, given: object, choices: tuple[str, ...]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise RefusedError(
            f"`{argument}` cannot be {listing([given])}. Choose from {listing(choices)}."
        )


def check_columns(metric: Metric, **columns: object) -> None:
    if columns["target"] is None and metric.needs_labels:
        raise RefusedError(
            f"`metric` {metric.code!r} needs `target`, the column of true labels. "
            "Without one, choose 'pp' or 'dp'."
        )
    for argument, name in columns.items():
        left_out = name is None and argument in ("target", "count")
        if not left_out and not (isinstance(name, str) and name):
            raise RefusedError(f"`{argument}` must be the name of one column, as text.")


def _concentration(prior: object) -> float | None:
    if isinstance(prior, bool | np.bool_):
        return 1.0 if prior else None
    if isinstance(prior, Real) and 1 <= float(prior) <= MAX_PEOPLE:
        return float(prior)
    raise RefusedError(
        "`prior` must be False for a classical test, True for a Bayesian one, "
        f"or a concentration from 1 to {MAX_PEOPLE:.0e}."
    )
