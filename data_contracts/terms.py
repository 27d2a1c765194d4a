"""All that a run's contracts ask of its data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from evenhand.audit_file.contract import Contract, RowCount
from evenhand.audit_file.schema import Audit
from evenhand.data_contracts.evidence import (
    Check,
    Evidence,
    View,
    check_of,
    gather,
    representatives,
)
from evenhand.data_contracts.expectations import judge_expectations
from evenhand.data_contracts.guards import contract_guards, judge_row_count, uniqueness_guards
from evenhand.labels import label_key
from evenhand.rows.batch import Batch
from evenhand.rows.guards import HOLDS_DATES, Guard, Outcome
from evenhand.rows.plan import Plan
from evenhand.rows.scan import Scan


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
            [guard for each in contracts for guard in contract_guards(each, audit, day, verbatim)],
            [guard for each in contracts for guard in uniqueness_guards(each)],
            [each.rows for each in contracts if each.rows],
            [check_of(given, header) for each in contracts for given in each.expectations],
        )

    @property
    def columns(self) -> list[str]:
        checked = [column for check in self.checks for column in check.columns]
        return list(dict.fromkeys([*(guard.column for guard in self.guards), *checked]))

    @property
    def dates(self) -> list[str]:
        return [guard.column for guard in self.guards if guard.rule == HOLDS_DATES]

    def without(self, absent: set[str]) -> Self:
        return replace(
            self,
            uniqueness=[guard for guard in self.uniqueness if guard.column not in absent],
            checks=[check for check in self.checks if absent.isdisjoint(check.columns)],
        )

    def apart_from(self, column: str | None) -> Self:
        """Without any rule that reads a column."""
        names = {name for name in self.columns if label_key(name) == label_key(column)}
        guards = [guard for guard in self.guards if guard.column not in names]
        return replace(self.without(names), guards=guards)

    def observe(self, batch: Batch) -> Evidence:
        """What is kept of a batch's selected rows."""
        views = {check.subject for check in self.checks if isinstance(check.subject, View)}
        evidence: Evidence = {view: representatives(view, batch) for view in views}
        whole = {guard.column for guard in self.uniqueness}
        whole.update(*(check.columns for check in self.checks if check.subject == "whole columns"))
        if whole:
            evidence[None] = replace(batch, table=batch.table.select(sorted(whole)))
        return evidence

    def judge(self, plan: Plan, scan: Scan) -> list[Outcome]:
        """What can only be judged once all rows are read."""
        evidence, source = gather(scan.observations), next(iter(plan.sources.values()))
        outcomes = [judge_row_count(wanted, scan.selected) for wanted in self.row_counts]
        if whole := evidence.get(None):
            outcomes += [guard.outcome(guard.breaches(whole)) for guard in self.uniqueness]
        if self.checks:
            untyped = {name for each in plan.sources.values() for name in each.untyped_columns}
            outcomes += judge_expectations(
                self.checks, evidence, source.header, scan.selected, untyped
            )
        return outcomes
