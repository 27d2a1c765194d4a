"""The arguments of a parity test: their checks, and the labels taken when none is named."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from evenhand.errors import RefusedError, listing
from evenhand.labels import find_label
from evenhand.limits import MAX_PEOPLE
from evenhand.readers.source import Data
from evenhand.rows.contingency import merge_spellings, people_by_label
from evenhand.rows.groups import combine_answers
from evenhand.rows.intake import take_in
from evenhand.rows.needs import Needs
from evenhand.rows.normalising import Normalised
from evenhand.rows.outcomes import affirmative, choose_positive, shared_labels
from evenhand.rows.protected import is_placeholder
from evenhand.rows.scan import Scan
from evenhand.rows.spec import Spec
from evenhand.settings import parse_settings
from evenhand.statistics.metrics import EQUALIZED_ODDS, METRICS, Metric
from evenhand.statistics.pairs import Alternative

_HIGHEST_LEVEL = 0.999999

GROUP = "group"


@dataclass(frozen=True)
class Procedure:
    """What to test, and how. Without a `prior` the test is classical."""

    metric: Metric
    alternative: Alternative
    conf_level: float
    prior: float | None


def check_procedure(metric: Any, alternative: Any, conf_level: Any, prior: Any) -> Procedure:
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
    return Procedure(METRICS[metric], alternative, float(conf_level), _concentration(prior))


def check_choice(argument: str, given: object, choices: tuple[str, ...]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise RefusedError(
            f"`{argument}` cannot be {listing([given])}. Choose from {listing(choices)}."
        )


def _concentration(prior: object) -> float | None:
    if isinstance(prior, bool | np.bool_):
        return 1.0 if prior else None
    if isinstance(prior, Real) and 1 <= float(prior) <= MAX_PEOPLE:
        return float(prior)
    raise RefusedError(
        "`prior` must be False for a classical test, True for a Bayesian one, "
        f"or a concentration from 1 to {MAX_PEOPLE:.0e}."
    )


def read_rows(
    data: Data,
    keys: dict[str, Any],
    shape: Mapping[str, Any],
    privileged: object,
    positive: object,
    needs: Needs,
) -> Normalised:
    """`keys` are the spec's, but for the groups and the positive label."""
    group = {**shape, "privileged": "first" if privileged is None else privileged}
    given = {**keys, "protected": {GROUP: group}, "positive": 1 if positive is None else positive}
    spec = parse_settings(Spec, given, "The arguments")
    return take_in(
        data, spec, needs, partial(_defaults, data, privileged is None, positive is None)
    )


def _defaults(data: Data, privileged: bool, positive: bool, spec: Spec, scan: Scan) -> Spec:
    """The first group, and the affirmative or first label, in a categorical column's own order."""
    column, roles = spec.column_of(GROUP), spec.outcome_columns
    counts = merge_spellings(merge_spellings(scan.contingency, GROUP), *roles)
    if not (people := scan.people_with(counts, GROUP)):
        raise RefusedError(f"Column {column!r} is empty. Name a column of groups.")
    settings = spec.protected[GROUP]
    answers = combine_answers(counts[GROUP].array, settings).categories
    real = [g for g in shared_labels(people) if g in answers and not is_placeholder(g)]
    groups = real or [*people]
    if privileged:
        first = _first_category(data, column, groups) or min(groups, key=_sort_order)
        settings = settings.model_copy(update={"privileged": first})
        spec = spec.model_copy(update={"protected": {GROUP: settings}})
    if positive:
        (role, name), labels = next(iter(roles.items())), scan.people_with(counts, *roles)
        usual = affirmative(people_by_label(counts, role)) or _first_category(data, name, labels)
        spec = spec.model_copy(update={"positive": (choose_positive(labels, usual),)})
    return spec


def _first_category(data: Data, column: str, labels: Collection[str]) -> str | None:
    kind = data.dtypes.get(column) if isinstance(data, pd.DataFrame) else None
    categories = kind.categories if isinstance(kind, pd.CategoricalDtype) else ()
    return next(filter(None, (find_label(category, labels) for category in categories)), None)


def _sort_order(group: str) -> tuple[bool, float, str]:
    is_number = group.removeprefix("-").replace(".", "", 1).isdecimal()
    return not is_number, float(group) if is_number else 0, group
