"""Great Expectations judges its own expectations, on the frames that it would have read itself.

It is a guest: no cell's value and nothing that it says gets out, and the host's settings stay.
"""

import logging
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cache, partial
from io import BytesIO
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from evenhand.data_contracts.evidence import PANDAS_MISSING, Check, ColumnView, Evidence
from evenhand.errors import RefusedError, suggestion
from evenhand.limits import MAX_BAD_ROWS_LISTED, SHARED_BY
from evenhand.readers.parts import is_text, value_type
from evenhand.rows.batch import Batch
from evenhand.rows.guards import NOT_NULL, UNIQUE, Breaches, RuleResult

_SUMMARY = re.compile(r"_(mean|stdev|sum|count|proportion)_")
_COUNTS_EMPTY_CELLS = re.compile(r"_be_null$|non_null")
_CANNOT_RUN = (
    "Great Expectations could not run it: it needs another type of column, or SQL, "
    "or its `row_condition` does not fit the columns."
)

_Run = Callable[[Any, pd.DataFrame], Any]
"""Gives an expectation's result on a frame, or None if it could not be run."""

_RESULT_FORMAT = {
    "result_format": "COMPLETE",
    "partial_unexpected_count": 0,
    "return_unexpected_index_query": False,
}
# Its current context is a global, and threads that share one miscount.
_ONE_AT_A_TIME = Lock()


@dataclass(frozen=True)
class _Shown:
    """A frame, with each row's number and the people that it stands for."""

    frame: pd.DataFrame
    rows: Any
    people: Any

    def breaches(self, places: Any, total: int) -> Breaches:
        rows = tuple(np.sort(self.rows[places])[:MAX_BAD_ROWS_LISTED].tolist())
        return Breaches(int(self.people[places].sum()), total, rows)


def require_known(checks: Sequence[Check]) -> None:
    with _silenced():
        for check in checks:
            _build(check.expectation, check.kwargs)


def judge_expectations(
    checks: Sequence[Check],
    evidence: Evidence,
    header: Sequence[str],
    people: int,
    untyped: Collection[str],
) -> list[RuleResult]:
    series = cache(lambda key, name: _raw_series(evidence[key], name, untyped))
    results = []
    with _running() as run:
        for check in checks:
            key = check.subject if isinstance(check.subject, ColumnView) else None
            if check.subject == "row count":
                results.append(_judge_row_count(run, check, people))
            elif not check.columns:
                names = pd.DataFrame(columns=list(header))
                result = run(_build(check.expectation, check.kwargs), names)
                is_run = result is not None and check.subject == "header"
                remedy = "" if is_run else _CANNOT_RUN
                results.append(_result(check, is_run and result.success, remedy=remedy))
            elif key in evidence:  # Without rows there is none, and the run is refused for that.
                frame = pd.DataFrame({name: series(key, name) for name in check.columns})
                results.append(_judge_rows(run, check, frame, evidence[key]))
    return results


def _result(
    check: Check, success: bool, found: Breaches | None = None, remedy: str = ""
) -> RuleResult:
    return RuleResult(
        *(check.column, check.rule, check.expectation, bool(success), found),
        *(remedy, check.severity, "contract"),
    )


def _judge_row_count(run: _Run, check: Check, people: int) -> RuleResult:
    """A frame with a row for each person would cost memory; one cell holds their number."""
    given = _build(check.expectation, check.kwargs).dict()
    limits = {key: given.get("value", given.get(key)) for key in ("min_value", "max_value")}
    limits |= {key: given.get(key, False) for key in ("strict_min", "strict_max")}
    expectation = _build("expect_column_max_to_be_between", {"column": "n", **limits})
    result = run(expectation, pd.DataFrame({"n": [people]}))
    return _result(check, result is not None and result.success, remedy=f"It is {people:,}.")


def _judge_rows(run: _Run, check: Check, frame: pd.DataFrame, batch: Batch) -> RuleResult:
    people = np.ones(len(frame), np.int64) if batch.count is None else batch.count
    shown = _Shown(frame, batch.row_numbers, people)
    if check.expectation == UNIQUE and not check.kwargs.get("row_condition"):
        shown = _without_singles(shown)
    expectation = _build(check.expectation, check.kwargs)
    result = run(expectation, shown.frame)
    if result is None and (times := _as_times(check, expectation, shown, batch)):
        expectation, shown = times
        result = run(expectation, shown.frame)
    if result is None:
        return _not_run(check, shown)
    found, success, breaches, remedy = result.result, result.success, None, ""
    judged, no_rows = _rows_judged(run, check, shown)
    if "unexpected_index_list" in found:
        unexpected = np.array(found["unexpected_index_list"] or [], dtype=np.intp)
        if (shown.people == 1).all():
            judged = found["element_count"] - (found.get("missing_count") or 0)
        breaches = shown.breaches(unexpected, judged)
        if (shown.people != 1).any():  # `mostly` is weighed again, over the people stood for.
            success = not breaches.count or (judged - breaches.count) / judged >= expectation.mostly
    elif _SUMMARY.search(check.expectation) and judged >= SHARED_BY:
        observed = found.get("observed_value")
        remedy = f"It is {observed:,.10g}." if isinstance(observed, int | float | np.number) else ""
    if judged or "table_row_count" in check.expectation:
        return _result(check, success, breaches, remedy)
    cause = "no row meets its `row_condition`" if no_rows else "all its cells are empty"
    unjudged = _result(check, False, breaches, f"It judged no row: {cause}.")
    return replace(unjudged, severity="warning") if success else unjudged


def _rows_judged(run: _Run, check: Check, shown: _Shown) -> tuple[int, bool]:
    """How many rows the expectation had before it, and whether its condition left none."""
    skips_empty = check.column and not _COUNTS_EMPTY_CELLS.search(check.expectation)
    if not check.kwargs.get("row_condition"):
        filled = shown.frame[check.column].notna() if skips_empty else slice(None)
        return int(shown.people[filled].sum()), False
    condition = {key: check.kwargs.get(key) for key in ("row_condition", "condition_parser")}
    counted = run(_build(NOT_NULL, {"column": check.columns[0], **condition}), shown.frame).result
    rows = counted["element_count"]
    return rows - (counted["unexpected_count"] if skips_empty else 0), not rows


def _without_singles(shown: _Shown) -> _Shown:
    """One value that occurs once stands for all that do."""
    values = shown.frame.iloc[:, 0]
    present = values.notna().to_numpy()
    repeated = values.duplicated(keep=False).to_numpy() & present
    single = np.flatnonzero(present & ~repeated)
    kept = np.concatenate([single[:1], np.flatnonzero(repeated)])
    people = np.where(repeated[kept], 1, len(single))
    return _Shown(shown.frame.iloc[kept].reset_index(drop=True), shown.rows[kept], people)


def _as_times(
    check: Check, expectation: Any, shown: _Shown, batch: Batch
) -> tuple[Any, _Shown] | None:
    """Great Expectations cannot compare text with a date, a day with a time, or two zones."""
    bounds = {key: getattr(expectation, key, None) for key in ("min_value", "max_value")}
    dates = {key: bound for key, bound in bounds.items() if isinstance(bound, date)}
    if not (dates and check.column):
        return None
    try:
        times, local = _comparable_times(batch, check.column, dates)
    except ValueError:
        return None
    frame = shown.frame.assign(**{check.column: times})
    return _build(check.expectation, {**check.kwargs, **local}), replace(shown, frame=frame)


def _not_run(check: Check, shown: _Shown) -> RuleResult:
    """The usual cause is a word among numbers, which makes the whole column text."""
    if check.column and pd.api.types.is_string_dtype(values := shown.frame[check.column]):
        is_word = values.notna() & pd.to_numeric(values, errors="coerce").isna()
        is_stray = 0 < is_word.sum() < values.notna().sum()
        found = shown.breaches(np.flatnonzero(is_word), int(shown.people.sum()))
        remedy = (
            "Great Expectations could not run it on a column that it reads as text. Correct the "
            "cells, set `decimal` or `date_format`, or use a rule under `columns`, which reads "
            "cells as the audit does."
        )
        return _result(check, False, found if is_stray else None, remedy)
    return _result(check, False, remedy=_CANNOT_RUN)


@contextmanager
def _silenced() -> Iterator[None]:
    """Its log lines and warnings quote the data, and importing it diverts the host's warnings."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    logger = logging.getLogger("great_expectations")
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        before, show_warning = (logger.handlers, logger.propagate), warnings.showwarning
        logger.handlers, logger.propagate = [logging.NullHandler()], False
        try:
            yield
        finally:
            logger.handlers, logger.propagate = before
            if warnings.showwarning is not show_warning:
                logging.captureWarnings(False)


@contextmanager
def _running() -> Iterator[_Run]:
    with _silenced():
        import great_expectations as gx
        from great_expectations.data_context.data_context.context_factory import project_manager
        from great_expectations.exceptions.exceptions import DataContextRequiredError

        try:
            hosts = project_manager.get_current_project()
        except DataContextRequiredError:
            hosts = None
        try:
            context: Any = gx.get_context(mode="ephemeral")
            context.variables.progress_bars = {"globally": False}
            asset = context.data_sources.add_pandas("audit").add_dataframe_asset("rows")
            yield partial(_run, asset.add_batch_definition_whole_dataframe("all"))
        finally:
            project_manager.set_project(hosts)


def _build(name: str, kwargs: Mapping[str, Any]) -> Any:
    """The expectation, or a refusal if there is none of that name or with those arguments."""
    from great_expectations.expectations import registry

    known = registry.list_registered_expectation_implementations()
    if name not in known:
        raise RefusedError(
            f"The contract has an unknown expectation {name!r}. {suggestion(name, known)}"
        )
    try:
        return registry.get_expectation_impl(name)(**kwargs)
    except Exception as error:
        reason = " ".join(str(error).split())
        raise RefusedError(f"The contract's {name} has wrong `kwargs`: {reason}") from None


def _run(definition: Any, expectation: Any, frame: pd.DataFrame) -> Any:
    batch = definition.get_batch({"dataframe": frame})
    try:
        result = batch.validate(expectation, result_format=_RESULT_FORMAT)
    except Exception:  # Its text may quote cells.
        return None
    # A metric that fails leaves an entry of its own in place of the usual flag.
    raised = result.exception_info and result.exception_info.get("raised_exception", True)
    return None if raised else result


def _raw_series(batch: Batch, name: str, untyped: Collection[str]) -> pd.Series:
    """A stored type stays. pandas chooses one for an `untyped` column, such as a CSV file's."""
    column = batch.table[name].cast(value_type(batch.table[name]))
    if name in untyped and is_text(column.type):
        text = BytesIO()
        pyarrow.csv.write_csv(pa.table({"cells": column}), text)
        text.seek(0)
        decimal = batch.options.of_column(name).decimal or "."
        return pd.read_csv(text, skip_blank_lines=False, low_memory=False, decimal=decimal)["cells"]
    if pa.types.is_integer(column.type) and column.null_count:  # As floats, long ids would merge.
        return column.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes()
    return column.to_pandas()


def _comparable_times(
    batch: Batch, name: str, bounds: dict[str, date]
) -> tuple[pd.Series, dict[str, datetime]]:
    """A column and its bounds as times of the audit's zone, however each is written or stored.

    Where no bound has a time of day, a row counts by its day.
    """
    zone = batch.options.timezone
    local = {key: _local(pd.Series([pd.Timestamp(b)]), zone)[0] for key, b in bounds.items()}
    if not any(isinstance(bound, datetime) for bound in bounds.values()):
        if (days := batch.days(name)).unreadable.any():
            raise ValueError("not dates")
        return pd.Series(days.values), local
    text = batch.trimmed(name, PANDAS_MISSING).to_pandas()
    has_zone = text.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[+-]\d\d)").any()
    form = batch.options.of_column(name).date_format if is_text(batch.table[name].type) else None
    return _local(pd.to_datetime(text, format=form or "ISO8601", utc=has_zone), zone), local


def _local(times: pd.Series, zone: str) -> pd.Series:
    return times.dt.tz_convert(zone).dt.tz_localize(None) if times.dt.tz else times
