"""All that a run's contracts ask of its data.

A contract's own rules read cells as the audit does, and need no Great Expectations.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.audit_file.contract import ColumnRules, Contract, Freshness, RowCount
from evenhand.audit_file.schema import Audit
from evenhand.data_contracts.evidence import (
    Check,
    ColumnView,
    Evidence,
    check_of,
    gather,
    representatives,
)
from evenhand.data_contracts.expectations import judge_expectations
from evenhand.errors import listing
from evenhand.labels import label_key, label_text
from evenhand.readers.values import encode
from evenhand.rows.batch import Batch, in_words, missing_outcomes
from evenhand.rows.guards import (
    ALL_BUT_ONE,
    BETWEEN,
    ROW_COUNT,
    UNIQUE,
    Guard,
    RuleResult,
    has_values,
    holds_dates,
    holds_numbers,
    mostly_filled,
)
from evenhand.rows.plan import Plan
from evenhand.rows.scan import Scan
from evenhand.statistics.pairs import Flags

_MATCHES = "expect_column_values_to_match_regex"


@dataclass(frozen=True)
class Terms:
    guards: list[Guard]
    """The scan tries these with its own."""
    uniqueness: list[Guard]
    row_counts: list[RowCount]
    checks: list[Check]
    """Only these need Great Expectations."""

    @classmethod
    def of(
        cls,
        contracts: Sequence[Contract],
        audit: Audit,
        day: date,
        header: Sequence[str],
        verbatim: Collection[str | None],
    ) -> Self:
        return cls(
            [guard for each in contracts for guard in _contract_guards(each, audit, day, verbatim)],
            [guard for each in contracts for guard in _uniqueness_guards(each)],
            [each.rows for each in contracts if each.rows],
            [check_of(given, header) for each in contracts for given in each.expectations],
        )

    @property
    def columns(self) -> list[str]:
        checked = [column for check in self.checks for column in check.columns]
        return list(dict.fromkeys([*(guard.column for guard in self.guards), *checked]))

    def without(self, columns: Collection[str | None]) -> Self:
        """Without any rule that reads one of the columns."""
        gone = {name for name in self.columns if label_key(name) in map(label_key, columns)}
        return replace(
            self,
            guards=[guard for guard in self.guards if guard.column not in gone],
            uniqueness=[guard for guard in self.uniqueness if guard.column not in gone],
            checks=[check for check in self.checks if gone.isdisjoint(check.columns)],
        )

    def observe(self, batch: Batch) -> Evidence:
        """What is kept of a batch's selected rows."""
        views = {check.subject for check in self.checks if isinstance(check.subject, ColumnView)}
        evidence: Evidence = {view: representatives(view, batch) for view in views}
        whole = {guard.column for guard in self.uniqueness}
        whole.update(*(check.columns for check in self.checks if check.subject == "whole columns"))
        if whole:
            evidence[None] = replace(batch, table=batch.table.select(sorted(whole)))
        return evidence

    def judge(self, plan: Plan, scan: Scan) -> list[RuleResult]:
        """What can only be judged once all rows are read."""
        evidence, source = gather(scan.observations), next(iter(plan.sources.values()))
        results = [_row_count(wanted, scan.selected) for wanted in self.row_counts]
        if whole := evidence.get(None):
            results += [guard.result(guard.breaches(whole)) for guard in self.uniqueness]
        if self.checks:
            untyped = {name for each in plan.sources.values() for name in each.untyped_columns}
            results += judge_expectations(
                self.checks, evidence, source.header, scan.selected, untyped
            )
        return results


def _contract_guards(
    contract: Contract, audit: Audit, day: date, verbatim: Collection[str | None]
) -> Iterator[Guard]:
    """The rules that judge each row alone, on the audited `day`."""
    for column, blocks in contract.columns.items():
        missing = _missing_words(column, audit, verbatim)
        for block in blocks:
            for guard in _column_guards(column, block, missing):
                yield replace(guard, severity=block.severity, origin="contract")
    if contract.freshness:
        for guard in _freshness_guards(contract.freshness, audit, day):
            yield replace(guard, severity=contract.freshness.severity, origin="contract")


def _uniqueness_guards(contract: Contract) -> Iterator[Guard]:
    """These must see all the rows as one batch."""
    for column, blocks in contract.columns.items():
        repeats, is_empty = partial(_repeats, column), partial(Batch.is_empty, column=column)
        guard = Guard(column, "has no repeats", repeats, "", UNIQUE, 0, is_empty, origin="contract")
        yield from (replace(guard, severity=block.severity) for block in blocks if block.unique)


def _missing_words(column: str, audit: Audit, verbatim: Collection[str | None]) -> Collection[str]:
    """NA is an empty cell, except in a column of groups or a `verbatim` one."""
    words = missing_outcomes(audit.named_labels)
    for name, settings in audit.protected.items():
        if audit.column_of(name) == column and not settings.indicators:
            return (*settings.unknown, *(words if settings.bands else ()))
    return () if column in verbatim else words


def _column_guards(column: str, rules: ColumnRules, missing: Collection[str]) -> Iterator[Guard]:
    if rules.max_missing is None:
        yield has_values(column, missing)
    else:
        yield mostly_filled(column, missing, most_empty=rules.max_missing)
    filled = partial(Guard, column, exempts=partial(Batch.is_empty, column=column, missing=missing))
    if rules.type == "integer":
        yield Guard(column, "holds whole numbers", partial(_not_whole, column, missing))
    elif rules.type == "date":
        yield holds_dates(column)
    elif rules.type == "number" or rules.range:
        yield holds_numbers(column, missing)
    if rules.range:
        outside = partial(_outside, column, missing, rules.range)
        yield filled(f"is {_bounds_text(*rules.range)}", outside, expectation=BETWEEN)
    if rules.allowed:
        unlisted = partial(_unlisted, column, missing, rules.allowed)
        yield filled(f"is one of {listing(rules.allowed)}", unlisted)
    if rules.matches:
        unmatched = partial(_unmatched, column, rules.matches)
        is_blank = partial(Batch.is_empty, column=column)
        yield filled(f"matches {rules.matches}", unmatched, expectation=_MATCHES, exempts=is_blank)


def _freshness_guards(freshness: Freshness, audit: Audit, day: date) -> Iterator[Guard]:
    column = freshness.column or audit.columns.time or ""
    oldest = day - freshness.within + timedelta(days=1)
    yield replace(holds_dates(column), before_window=True)
    yield Guard(
        column,
        f"has a row from {oldest} or later",
        lambda batch: ~(batch.days(column).values >= np.datetime64(oldest)),
        "The data is stale: check the job that exports it, or allow older rows with `freshness`.",
        "expect_column_max_to_be_between",
        ALL_BUT_ONE,
        before_window=True,
        means_late=True,
    )


def _bounds_text(lowest: float | None, highest: float | None) -> str:
    low, high = label_text(lowest), label_text(highest)
    if low and high:
        return f"from {low} to {high}"
    return f"at least {low}" if low else f"at most {high}"


def _not_whole(column: str, missing: Collection[str], batch: Batch) -> Flags:
    parsed = batch.numbers(column, missing)
    return np.asarray(parsed.unreadable | (parsed.values > np.floor(parsed.values)))


def _outside(
    column: str, missing: Collection[str], bounds: tuple[float | None, float | None], batch: Batch
) -> Flags:
    numbers = batch.numbers(column, missing).values
    lowest, highest = np.array(bounds, float)  # An open side is NaN, which no number is past.
    return np.asarray((numbers < lowest) | (numbers > highest))


def _unlisted(
    column: str, missing: Collection[str], allowed: Collection[str], batch: Batch
) -> Flags:
    keys = {label_key(in_words(value, column, batch.value_labels)) for value in allowed}
    labels = batch.labels(column, missing)
    return _by_code([label_key(label) not in keys for label in labels.categories], labels.codes)


def _unmatched(column: str, pattern: str, batch: Batch) -> Flags:
    codes, texts = pd.factorize(batch.trimmed(column).to_pandas())
    search = re.compile(pattern).search
    return _by_code([not search(text) for text in texts.tolist()], codes)


def _by_code(offends: list[bool], codes: NDArray[Any]) -> Flags:
    """An empty cell, whose code is -1, does not offend."""
    return np.array([*offends, False]).take(codes)


def _repeats(column: str, batch: Batch) -> Flags:
    values = batch.table[column]
    codes = encode(values if pa.types.is_primitive(values.type) else batch.trimmed(column))[1] + 1
    return np.asarray((np.bincount(codes) > 1).take(codes) & ~batch.is_empty(column))


def _row_count(wanted: RowCount, rows: int) -> RuleResult:
    rule = f"the number of rows is {_bounds_text(wanted.min, wanted.max)}"
    fits = wanted.min <= rows and (wanted.max is None or rows <= wanted.max)
    remedy = f"It is {rows:,}."
    return RuleResult(None, rule, ROW_COUNT, fits, None, remedy, wanted.severity, "contract")
