"""The rows of one parity test, and the labels that it takes when none is named."""

from collections import Counter
from functools import partial
from typing import Any

import pandas as pd

from evenhand.errors import RefusedError
from evenhand.labels import find_label
from evenhand.readers.source import Data
from evenhand.rows.contingency import merge_spellings, people_by_label
from evenhand.rows.intake import take_in
from evenhand.rows.needs import Needs
from evenhand.rows.normalising import Normalised
from evenhand.rows.outcomes import affirmative, choose_positive
from evenhand.rows.spec import Spec
from evenhand.settings import parse_settings

GROUP = "group"


def read_rows(
    data: Data,
    keys: dict[str, Any],
    column: str,
    privileged: object,
    positive: object,
    needs: Needs,
) -> Normalised:
    """`keys` are the spec's, but for the groups and the positive label."""
    given = {
        **keys,
        "protected": {GROUP: {"column": column, "privileged": _or(privileged, "first")}},
        "positive": _or(positive, "affirmative"),
    }
    spec = parse_settings(Spec, given, "The arguments")
    return take_in(
        data, spec, needs, partial(_defaults, data, privileged is None, positive is None)
    )


def _or(given: object, placeholder: str) -> object:
    return placeholder if given is None else given


def _defaults(
    data: Data, privileged: bool, positive: bool, spec: Spec, counts: pd.DataFrame
) -> Spec:
    """The first group, and the affirmative or first label, in a categorical column's own order."""
    column, roles = spec.column_of(GROUP), spec.outcome_columns
    counts = merge_spellings(merge_spellings(counts, GROUP), *roles)
    if not (groups := people_by_label(counts, GROUP)):
        raise RefusedError(f"Column {column!r} is empty. Name a column of groups.")
    if privileged:
        first = _first_category(data, column, groups) or min(groups, key=_sort_order)
        settings = spec.protected[GROUP].model_copy(update={"privileged": first})
        spec = spec.model_copy(update={"protected": {GROUP: settings}})
    if positive:
        (role, name), labels = next(iter(roles.items())), people_by_label(counts, *roles)
        usual = affirmative(people_by_label(counts, role)) or _first_category(data, name, labels)
        spec = spec.model_copy(update={"positive": (choose_positive(labels, usual),)})
    return spec


def _first_category(data: Data, column: str, labels: Counter[str]) -> str | None:
    kind = data.dtypes.get(column) if isinstance(data, pd.DataFrame) else None
    categories = kind.categories if isinstance(kind, pd.CategoricalDtype) else ()
    return next(filter(None, (find_label(category, labels) for category in categories)), None)


def _sort_order(group: str) -> tuple[bool, float, str]:
    is_number = group.removeprefix("-").replace(".", "", 1).isdecimal()
    return not is_number, float(group) if is_number else 0, group
