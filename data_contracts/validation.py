"""Great Expectations judges the checks. No cell's value leaves this module."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.data_contracts.checks import UNIQUE, Check, ColumnNames, People, WholeColumns
from evenhand.data_contracts.evidence import Evidence
from evenhand.data_contracts.views import View
from evenhand.data_contracts.whole_columns import whole_frame
from evenhand.errors import RefusedError, suggestion
from evenhand.readers.joining import join_tables
from evenhand.rows.cells import Cells
from evenhand.rows.combinations import ROWS_NAMED
from evenhand.rows.guards import Breaches, Outcome
from evenhand.rows.scan import Scan

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations import registry

# Its log lines and warnings quote the data.
logging.getLogger("great_expectations").setLevel(logging.CRITICAL + 1)

_RESULT_FORMAT: Any = {
    "result_format": "COMPLETE",
    "partial_unexpected_count": 0,
    "return_unexpected_index_query": False,
}
_SUMMARY = re.compile(r"_(mean|stdev|sum|count|proportion)_")
_COUNTS_EMPTY_CELLS = re.compile(r"_be_null$")

JudgedFrame = tuple[pd.DataFrame, Any, Any]
"""The frame to judge, and for each of its rows the row number and the people it stands for."""


@dataclass(frozen=True)
class ValidationInput:
    """All that was gathered for the checks."""

    evidence: Evidence
    header: Sequence[str]
    people: int
    read: Callable[[pa.Table], Cells]

    @cached_property
    def whole(self) -> tuple[Cells, NDArray[np.intp]]:
        tables, rows = zip(*self.evidence.tables, strict=True)
        return self.read(join_tables(tables)), np.concatenate(rows)


def require_known(checks: Sequence[Check]) -> None:
    """Refuse an expectation that does not exist, or whose arguments do not fit it."""
    for check in checks:
        _expectation(check)


def judge_contract(
    checks: Sequence[Check], scan: Scan, header: Sequence[str], read: Callable[[pa.Table], Cells]
) -> list[Outcome]:
    """Judge every check. A context serves one call, as sharing one between threads miscounts."""
    evidence = Evidence()
    for rows_before, observed in scan.observations:
        evidence.extend(observed, rows_before)
    given = ValidationInput(evidence, header, scan.selected, read)
    checks = [check for check in checks if _has_evidence(check, given)]
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("audit").add_dataframe_asset("rows")
    definition = asset.add_batch_definition_whole_dataframe("all")
    outcomes = []
    with warnings.catch_warnings(action="ignore"):
        for check in checks:
            frame, rows, people = _judged_frame(check, given)
            batch = definition.get_batch({"dataframe": frame})
            try:
                result = batch.validate(_expectation(check), result_format=_RESULT_FORMAT)
            except Exception:  # Reported as a failure below, since its text may quote cells.
                result = None
            outcomes.append(_outcome(check, result, frame, rows, people))
    return outcomes


def _has_evidence(check: Check, given: ValidationInput) -> bool:
    """Without rows there is none, and the rule that there are rows fails."""
    if isinstance(check.subject, WholeColumns):
        return bool(given.people)
    return not isinstance(check.subject, View) or check.subject in given.evidence.witnesses


def _worded(
    check: Check, success: bool, breaches: Breaches | None = None, note: str = ""
) -> Outcome:
    return Outcome(
        *(check.column, check.rule, check.expectation, success, breaches),
        *(f"{note} {check.remedy}".strip(), check.severity, "contract", check.means_late),
    )


def _expectation(check: Check) -> Any:
    name, kwargs = check.expectation, dict(check.kwargs)
    known = registry.list_registered_expectation_implementations()
    if name not in known:
        raise RefusedError(
            f"The contract has an unknown expectation {name!r}. {suggestion(name, known)}"
        )
    if isinstance(check.subject, People):
        # A frame with a row for each person would cost memory; one cell holds their number.
        name, kwargs = "expect_column_max_to_be_between", {**kwargs, "column": "people"}
    elif check.column is not None:
        kwargs["column"] = check.column
    try:
        return registry.get_expectation_impl(name)(**kwargs)
    except Exception as error:
        reason = " ".join(str(error).split())
        raise RefusedError(
            f"The contract's {check.expectation} has wrong `kwargs`: {reason}"
        ) from None


def _judged_frame(check: Check, given: ValidationInput) -> JudgedFrame:
    match check.subject:
        case ColumnNames():
            return pd.DataFrame(columns=list(given.header)), None, None
        case People():
            return pd.DataFrame({"people": [given.people]}), None, None
        case View() as view:
            values, rows, people = given.evidence.of(view)
            return pd.DataFrame({view.column: values}), rows, people
        case WholeColumns() as subject:
            return _whole_judged_frame(check, subject, given)


def _whole_judged_frame(check: Check, subject: WholeColumns, given: ValidationInput) -> JudgedFrame:
    if not subject.names:
        return pd.DataFrame(), None, None
    cells, rows = given.whole
    bounds = check.kwargs.get("min_value"), check.kwargs.get("max_value")
    frame = whole_frame(cells, subject, dates=any(isinstance(bound, datetime) for bound in bounds))
    if check.expectation != UNIQUE or len(subject.names) > 1 or check.kwargs.get("row_condition"):
        return frame, rows, np.ones(len(frame), np.int64)
    # One value that occurs once stands for all that do.
    present = frame[check.column].notna().to_numpy()
    repeated = frame[check.column].duplicated(keep=False).to_numpy() & present
    single = np.flatnonzero(present & ~repeated)
    kept = np.concatenate([single[:1], np.flatnonzero(repeated)])
    people = np.where(repeated[kept], 1, len(single))
    return frame.iloc[kept].reset_index(drop=True), rows[kept], people


def _outcome(check: Check, result: Any, frame: pd.DataFrame, rows: Any, people: Any) -> Outcome:
    if result is None or _raised(result.exception_info):
        note = "Great Expectations could not run it: it needs another type of column, or SQL."
        return _worded(check, False, note=note)
    found = result.result
    if rows is None or "unexpected_index_list" not in found:
        observed = found.get("observed_value")
        is_safe = isinstance(observed, int | float | np.number) and _SUMMARY.search(
            check.expectation
        )
        return _worded(
            check, bool(result.success), note=f"It is {observed:,.10g}." if is_safe else ""
        )
    unexpected = np.array(found["unexpected_index_list"] or [], dtype=np.intp)
    first_rows = tuple(np.sort(rows[unexpected])[:ROWS_NAMED].tolist())
    if people.sum() == len(people) and people.all():
        total = found["element_count"] - (found.get("missing_count") or 0)
        return _worded(
            check, bool(result.success), Breaches(found["unexpected_count"], total, first_rows)
        )
    # `mostly` has to be weighed again, over the people that the rows stand for.
    counts_all = _COUNTS_EMPTY_CELLS.search(check.expectation)
    total = int(people.sum() if counts_all else people[frame[check.column].notna()].sum())
    count = int(people[unexpected].sum())
    success = not count or (total - count) / total >= check.kwargs.get("mostly", 1)
    return _worded(check, success, Breaches(count, total, first_rows))


def _raised(exception_info: Any) -> bool:
    """A metric that fails leaves an entry of its own in place of the usual flag."""
    return bool(exception_info) and exception_info.get("raised_exception", True)
