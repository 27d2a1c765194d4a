"""What a column is: an id, a code, a quantity or a time. Everything that reads one asks here."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.errors import RefusedError, refuse_rows
from evenhand.limits import MAX_CONTROL_CATEGORIES
from evenhand.readers.headers import name_key, name_words
from evenhand.readers.options import ColumnKind, SourceOptions
from evenhand.readers.parts import is_list_of_text, is_text, value_type
from evenhand.readers.values import to_days
from evenhand.rows.account import Remarks
from evenhand.rows.batch import Batch
from evenhand.rows.population import Population
from evenhand.rows.spec import Spec
from evenhand.statistics.pairs import Floats

_CODE_WORDS = re.compile(
    r"ids?|codes?|cd|key|zip|zipcode|postcode|fips|tract|county|state|country|city"
    r"|region|district|area|location|site|office|branch|store|school|team|dept|department|division"
    r"|type|category|class|status|purpose|reason|channel|source|product|segment|job|occupation"
    r"|industry|sector|naics|race|ethnicity|religion"
)
_QUANTITY_WORDS = re.compile(
    r"age|years|yrs|months|weeks|days|hours|tenure|experience|term|income|salary|wage|pay|amount"
    r"|amt|balance|debt|price|cost|value|count|cnt|total|size|score|rating|rate|ratio|pct|percent"
    r"|children|dependents|gains?|loss|losses"
)
_COUNTING = re.compile(r"(n|num|number|no) (of )?\w")
_HEAD = 10_000
_MANY_NUMBERS = 10
_STRAY_SHARE = 0.1
_MOST_GROUPS_COMPARED = 20
# The readings of a control differ if an odds ratio does by this much in logarithms, beyond chance.
_LEAST_SHIFT = 0.1
# A quantity's neighbouring values do not go both up and down by so many points, beyond chance.
_LEAST_STEP = 0.03
_BEYOND_CHANCE = 3.5
_WORDS = {"quantity": "numbers", "code": "categories", "id": "categories", "time": "categories"}


def kind_of(batch: Batch, column: str, *, is_typed: bool = False) -> ColumnKind | None:
    """None for a few whole numbers, of which neither the file nor the name says what they are.

    Args:
        batch: All the rows.
        column: One of their columns.
        is_typed: Whether its file stores types, so that digits which are text were meant as text.
    """
    cells = batch.table[column]
    if kind := batch.options.kind_of(column):
        return kind
    is_category = pa.types.is_dictionary(cells.type) and not is_text(value_type(cells))
    if is_category or is_list_of_text(cells.type) or batch.is_worded(column):
        return "code"
    if not batch.looks_numeric(column):
        return _kind_of_text(batch, column)
    numbers = batch.numbers(column).values
    if (numbers[:_HEAD] % 1 > 0).any() or ((distinct := pd.unique(numbers)) % 1 > 0).any():
        return "quantity"
    is_written, values = is_text(value_type(cells)), np.count_nonzero(~np.isnan(distinct))
    if values <= 2:  # One slope and two categories are the same.
        return "quantity"
    if kind := _kind_by_name(column):
        return kind
    if is_written and pc.any(pc.match_substring_regex(batch.trimmed(column), r"^0\d+$")).as_py():
        return "code"
    if values > MAX_CONTROL_CATEGORIES:
        return "quantity"
    return "code" if is_written and is_typed else None


def with_kinds(
    population: Population, uses: Sequence[tuple[str, str]], typed: Collection[str]
) -> Population:
    """Decide what each covariate is, and note how it was read.

    Args:
        population: Rows that are held in one batch.
        uses: Each column, with the key of the audit file that lists it.
        typed: The columns whose files store types.
    """
    rows, kinds, read = population.whole(), {}, defaultdict[str, list[str]](list)
    batch = rows.covariates
    for column in dict.fromkeys(column for column, _ in uses):
        kind = kind_of(batch, column, is_typed=column in typed)
        if kind is None and _readings_differ(population, column, (column, "controls") in uses):
            raise RefusedError(
                f"Column {column!r} holds whole numbers, which give one answer as codes and "
                "another as a quantity. Say which they are: "
                f"`categorical: [{column}]` or `numeric: [{column}]`."
            )
        kinds[column] = kind or "quantity"
        read[_WORDS[kinds[column]]].append(column)
        if kinds[column] == "quantity":
            with population.naming_rows(rows):
                remedy = "Correct them, or list them under `unknown`, or it under `categorical`."
                problem = f"Column {column!r} is a number elsewhere, but cannot be read as one"
                refuse_rows(batch.numbers(column).unreadable, problem, remedy)
    assert isinstance(batch.options, SourceOptions)
    options = replace(batch.options, kinds={**batch.options.kinds, **kinds})
    note = " ".join(f"Read as {word}: {', '.join(names)}." for word, names in sorted(read.items()))
    population = replace(population, covariates=batch.reading(options))
    return population.remarking(Remarks(notes=(note,)))


def declared_kinds(spec: Spec, columns: Iterable[str]) -> dict[str, ColumnKind]:
    """What the audit file says of some columns, by their part in it or in so many words."""
    roles, keys = spec.columns, [key for join in spec.join for key in join.on]
    named: dict[ColumnKind, Sequence[str | None]] = {
        "id": [roles.id, *roles.sampled_by, *keys],
        "code": spec.categorical,
        "quantity": spec.numeric,
    }
    kinds = {name_key(name): kind for kind, names in named.items() for name in names if name}
    return {column: kinds[name_key(column)] for column in columns if name_key(column) in kinds}


def _kind_of_text(batch: Batch, column: str) -> ColumnKind:
    """One typing slip must not turn incomes into categories, though `0, 1, 2, 3+` are that."""
    head = replace(batch, table=batch.table.select([column])[:_HEAD])
    if pa.types.is_temporal(head.table[column].type):
        return "time"
    with suppress(RefusedError):  # A value such as 1,234 is no fault among words.
        parsed = head.numbers(column)
        numbers = parsed.values[~np.isnan(parsed.values)]
        are_strays_few = parsed.unreadable.sum() <= _STRAY_SHARE * len(numbers)
        if are_strays_few and len(np.unique(numbers)) > _MANY_NUMBERS:
            return _kind_by_name(column) or "quantity"
    try:
        days = to_days(head.table[column][:200], options=batch.options, column=column)
    except RefusedError:  # They are dates, in an order that these rows do not show.
        return "time"
    return "code" if days.unreadable.any() or np.isnat(days.values).all() else "time"


def _kind_by_name(column: str) -> ColumnKind | None:
    """The last word says what a thing is: a branch's size, or an income's code."""
    words = [word for word in name_words(column).split() if not word.isdecimal()]
    if not words:
        return None
    if _COUNTING.match(" ".join(words)) or _QUANTITY_WORDS.fullmatch(words[-1]):
        return "quantity"
    if words[-1] in ("num", "number", "no", "nr"):  # Of a branch, or of years.
        return _kind_by_name(" ".join(words[:-1]))
    return "code" if _CODE_WORDS.fullmatch(words[-1]) else None


def _readings_differ(population: Population, column: str, is_control: bool) -> bool:
    rows = population.whole()
    numbers = rows.covariates.numbers(column).values
    outcomes = rows.labels("predicted" if "predicted" in rows.contingency else "actual")
    if (amounts := rows.values.get("amount")) is not None:  # Their upper half stands in for them.
        outcomes = pd.arrays.BooleanArray(amounts > np.nanmedian(amounts), np.isnan(amounts))
    known = np.flatnonzero(~np.isnan(numbers) & ~outcomes.isna())
    places, values = pd.factorize(numbers[known], sort=True)
    count = np.ones(len(known)) if rows.count is None else rows.count[known]
    positive = count * outcomes[known].to_numpy(dtype=float)
    if not is_control:
        return _zigzags(np.bincount(places, positive), np.bincount(places, count))
    for attribute in (each for each in population.attributes if len(each.columns) == 1):
        groups = rows.groups(attribute).codes[known].astype(np.intp)
        compared = (groups >= 0) & (groups < _MOST_GROUPS_COMPARED)
        cell = (groups * len(values) + places)[compared]
        x, n = (np.bincount(cell, each[compared]) for each in (positive, count))
        if len(cell) and _shifts_an_odds_ratio(x, n, values):
            return True
    return False


def _zigzags(x: NDArray[Any], n: NDArray[Any]) -> bool:
    rates = (x + 0.5) / (n + 1)
    variances, steps = rates * (1 - rates) / n, np.diff(rates)
    least = np.maximum(_BEYOND_CHANCE * np.sqrt(variances[1:] + variances[:-1]), _LEAST_STEP)
    return bool((steps > least).any() and (steps < -least).any())


def _shifts_an_odds_ratio(x: NDArray[Any], n: NDArray[Any], values: Floats) -> bool:
    """Hausman's test of one slope against categories, each fitted to the empirical logits."""
    cells = np.flatnonzero(n)
    group, place = np.divmod(cells, len(values))
    yes, no = x[cells] + 0.5, n[cells] - x[cells] + 0.5
    weights, groups = 1 / (1 / yes + 1 / no), group[:, None] == np.unique(group)[1:]
    slope = np.column_stack([np.ones(len(cells)), (values[place] - values.mean()) / values.std()])
    fits = []
    for control in slope, place[:, None] == np.unique(place):
        terms = np.column_stack([groups, control]).astype(float)
        covariance = np.linalg.pinv(terms.T * weights @ terms, hermitian=True)
        estimates = covariance @ (terms.T * weights @ np.log(yes / no))
        fits.append(np.array([estimates, covariance.diagonal()])[:, : groups.shape[1]])
    shift, variance = np.abs(fits[1] - fits[0])
    return bool((shift > np.maximum(_BEYOND_CHANCE * np.sqrt(variance), _LEAST_SHIFT)).any())
