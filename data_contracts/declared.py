"""A user's contract as checks."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any

from evenhand.audit_file.contract import ColumnRules, Contract, Expectation, Freshness
from evenhand.audit_file.schema import Audit
from evenhand.data_contracts import checks, views
from evenhand.data_contracts.checks import UNIQUE, Check, ColumnNames, WholeColumns
from evenhand.errors import listing
from evenhand.labels import label_key
from evenhand.rows.cells import ValueLabels, in_words, missing_outcomes
from evenhand.rows.guards import BETWEEN, IN_SET, NOT_NULL, ROW_COUNT

_ON_TEXT = re.compile(r"regex|value_lengths|strftime|json|dateutil")
_ON_HEADER = re.compile(r"expect_table_column|expect_column_to_exist")


def declared_checks(
    contract: Contract,
    audit: Audit,
    day: date,
    header: Sequence[str],
    value_labels: ValueLabels,
    verbatim: Collection[str | None],
) -> list[Check]:
    """The contract's rules for data with this header, on the audited `day`."""
    missing = partial(_missing_words, audit, verbatim)
    rules: list[tuple[Any, Iterator[Check]]] = [
        (block, _column_checks(column, block, missing(column), value_labels))
        for column, blocks in contract.columns.items()
        for block in blocks
    ]
    if contract.rows:
        rules.append(
            (contract.rows, iter([checks.counts_rows(contract.rows.min, contract.rows.max)]))
        )
    if contract.freshness:
        rules.append((contract.freshness, _freshness_checks(contract.freshness, audit, day)))
    rules += [
        (given, _expectation_checks(given, missing, header)) for given in contract.expectations
    ]
    return [
        replace(check, severity=rule.severity) for rule, its_checks in rules for check in its_checks
    ]


def has_row_conditions(contract: Contract) -> bool:
    """Whether the data's header is needed, to tell which columns the contract reads."""
    return any(given.kwargs.get("row_condition") for given in contract.expectations)


def _missing_words(audit: Audit, verbatim: Collection[str | None], column: str) -> Collection[str]:
    """NA is an empty cell, except in a column of groups."""
    words = missing_outcomes(audit.named_labels)
    for name, settings in audit.protected.items():
        if audit.column_of(name) == column:
            return (*settings.unknown, *(words if settings.bands else ()))
    return () if column in verbatim else words


def _column_checks(
    column: str, rules: ColumnRules, missing: Collection[str], value_labels: ValueLabels
) -> Iterator[Check]:
    if rules.max_missing is None:
        yield checks.has_values(column, missing)
    else:
        yield checks.is_filled(column, missing, rules.max_missing)
    if rules.type == "integer":
        yield checks.is_sound(views.wholeness(column, missing), "holds whole numbers")
    elif rules.type == "date":
        yield checks.holds_dates(column)
    elif rules.type == "number" or rules.range:
        yield checks.holds_numbers(column, missing)
    if rules.range:
        yield checks.lies_within(column, "number", views.as_numbers(column, missing), rules.range)
    if rules.allowed:
        allowed = [label_key(in_words(value, column, value_labels)) for value in rules.allowed]
        view = _set_view(column, allowed, missing)
        yield Check(
            f"is one of {listing(rules.allowed)}", IN_SET, view, column, {"value_set": allowed}
        )
    if rules.matches:
        regex = {"regex": rules.matches}
        expectation = "expect_column_values_to_match_regex"
        yield Check(f"matches {rules.matches}", expectation, views.text(column), column, regex)
    if rules.unique:
        yield Check("has no repeats", UNIQUE, WholeColumns((column,), as_text=True), column)


def _set_view(column: str, members: Collection[str], missing: Collection[str]) -> views.View:
    """A set may list NA as a value; then it is one."""
    return views.label_keys(column, tuple(w for w in missing if label_key(w) not in members))


def _freshness_checks(freshness: Freshness, audit: Audit, day: date) -> Iterator[Check]:
    column = freshness.column or audit.columns.time or ""
    oldest = day - freshness.within + timedelta(days=1)
    yield checks.holds_dates(column).on_all_rows()
    yield Check(
        f"has a row from {oldest} or later",
        "expect_column_max_to_be_between",
        views.values(column, "day", views.as_days(column)),
        column,
        {"min_value": datetime.combine(oldest, time())},
        "The data is stale: check the job that exports it.",
        means_late=True,
    ).on_all_rows()


def _expectation_checks(
    given: Expectation, missing: Callable[[str], Collection[str]], header: Sequence[str]
) -> Iterator[Check]:
    name, kwargs = given.type, dict(given.kwargs)
    for bookkeeping in ("batch_id", "result_format"):
        kwargs.pop(bookkeeping, None)
    column = str(kwargs.pop("column")) if "column" in kwargs else None
    shown = ", ".join(f"{key}={value}" for key, value in kwargs.items() if value is not None)
    kwargs |= {key: _as_bound(kwargs[key]) for key in ("min_value", "max_value") if key in kwargs}
    check = Check(f"{name}({shown[:200]})", name, ColumnNames(), column, kwargs)
    if name in (ROW_COUNT, "expect_table_row_count_to_equal") and not _is_conditional(check):
        bounds = {"min_value": kwargs.pop("value"), **kwargs} if "value" in kwargs else kwargs
        limits = bounds if name == ROW_COUNT else {"max_value": bounds.get("min_value"), **bounds}
        yield replace(check, expectation=ROW_COUNT, subject=checks.People(), kwargs=limits)
    elif _ON_HEADER.match(name):
        yield check
    elif (
        column
        and not _is_conditional(check)
        and (row_wise := _row_wise(check, column, missing(column)))
    ):
        yield from row_wise
    else:
        as_text = name == UNIQUE or bool(_ON_TEXT.search(name))
        yield replace(check, subject=WholeColumns(_mentioned_columns(check, header), as_text))


def _as_bound(given: Any) -> Any:
    try:
        return datetime.fromisoformat(given)
    except (TypeError, ValueError):
        return given


def _is_conditional(check: Check) -> bool:
    return bool(check.kwargs.get("row_condition"))


def _row_wise(check: Check, column: str, missing: Collection[str]) -> list[Check]:
    """The check on a view, if its expectation judges each row alone. It is then read in batches."""
    name, kwargs = check.expectation, check.kwargs
    numbers = views.as_numbers(column, missing)
    bounds = kwargs.get("min_value"), kwargs.get("max_value")
    members = kwargs.get("value_set")
    if name in (NOT_NULL, "expect_column_values_to_be_null"):
        return [replace(check, subject=views.presence(column, missing))]
    if _ON_TEXT.search(name):
        return [replace(check, subject=views.text(column))]
    if name == BETWEEN and _are_numbers(bounds):
        view = views.values(column, "number", numbers, bounds)
        return [checks.holds_numbers(column, missing), replace(check, subject=view)]
    if name in (IN_SET, "expect_column_values_to_not_be_in_set") and isinstance(members, list):
        if any(isinstance(member, float) for member in members) and _are_numbers(members):
            view = views.values(column, "number", numbers)
            return [checks.holds_numbers(column, missing), replace(check, subject=view)]
        keys = [label_key(member) for member in members]
        view = _set_view(column, keys, missing)
        return [replace(check, subject=view, kwargs={**kwargs, "value_set": keys})]
    return []


def _are_numbers(given: Collection[Any]) -> bool:
    return all(value is None or type(value) in (int, float) for value in given)


def _mentioned_columns(check: Check, header: Sequence[str]) -> tuple[str, ...]:
    kwargs = check.kwargs
    listed = kwargs.get("column_list")
    condition = str(kwargs.get("row_condition") or "")
    names = [
        *(check.column, kwargs.get("column_A"), kwargs.get("column_B")),
        *(listed if isinstance(listed, list) else []),
        *(name for name in header if name in condition),
    ]
    return tuple(dict.fromkeys(str(name) for name in names if name))
