"""Judging the contract, and wording its failures."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

import pandas as pd

from evenhand.data_contracts.checks import Check, WholeColumns
from evenhand.data_contracts.implied import label_checks
from evenhand.data_contracts.views import View
from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.pipeline.plan import Plan
from evenhand.pipeline.record import Record
from evenhand.pipeline.scan import Scan

if TYPE_CHECKING:
    from evenhand.data_contracts.validation import Outcome

_COLUMNS = {
    **dict.fromkeys(["column", "rule", "expectation", "origin", "severity"], "str"),
    "success": "bool",
    **dict.fromkeys(["unexpected_count", "element_count"], "Int64"),
    "first_rows": "object",
    "message": "str",
}


def load_contract(record: Record, plan: Plan) -> None:
    """Load Great Expectations, which takes seconds, and refuse expectations that it lacks."""
    from evenhand.data_contracts.validation import require_known

    require_known(plan.checks)


def validate_data(record: Record, plan: Plan, scan: Scan) -> None:
    """Record every check's result, and refuse the run with all its errors at once."""
    from evenhand.data_contracts.validation import Exhibits, validate

    checks = [check for check in plan.checks if _has_evidence(check, scan)]
    for labelled in scan.frames:
        checks += label_checks(plan.gathering.audit, labelled)
    header = next(iter(plan.sources.values())).header
    outcomes = validate(
        checks, Exhibits(scan.evidence, header, scan.selected, plan.gathering.cells)
    )
    record.tables["validation"] = validation_table(outcomes, scan)
    errors = [o for o in outcomes if not o.success and o.check.severity == "error"]
    if errors:
        kind = DataNotReadyError if all(o.check.means_late for o in errors) else RefusedError
        lines = [f"- {_message(outcome, scan)}" for outcome in errors]
        raise kind("\n".join(["The data breaks its contract:", *lines]))


def _has_evidence(check: Check, scan: Scan) -> bool:
    """Without rows there is none, and the check that there are rows fails."""
    if isinstance(check.subject, WholeColumns):
        return bool(scan.selected)
    return not isinstance(check.subject, View) or check.subject in scan.evidence.witnesses


def validation_table(outcomes: Sequence["Outcome"], scan: Scan) -> pd.DataFrame:
    rows = [
        (
            *(o.check.column, o.check.rule, o.check.expectation, o.check.origin, o.check.severity),
            *(o.success, o.count, o.total, list(o.first_rows)),
            None if o.success else _message(o, scan),
        )
        for o in outcomes
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _message(outcome: "Outcome", scan: Scan) -> str:
    check = outcome.check
    sentence = f"Column {check.column!r} breaks" if check.column else "The data breaks"
    sentence += f' the rule "{check.rule}"'
    if outcome.count:
        rows = ", ".join(_place(row, scan) for row in outcome.first_rows)
        sentence += f" in {outcome.count:,} of {outcome.total:,} rows (first: {rows})"
    return " ".join(filter(None, [f"{sentence}.", outcome.note, check.remedy]))


def _place(row: int, scan: Scan) -> str:
    if len(scan.rows_before) == 1:
        return f"row {row}"
    files, before = list(scan.rows_before), list(scan.rows_before.values())
    index = bisect_left(before, row) - 1
    path = PurePath(files[index])
    return f"{PurePath(*path.parts[-2:])} row {row - before[index]}"
