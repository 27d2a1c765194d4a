"""Great Expectations as a guest: it gets the frames that it would have read for itself.

Nothing that it says gets out, and the host's settings stay.
"""

import logging
import os
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from functools import partial
from io import BytesIO
from threading import Lock
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from evenhand.errors import RefusedError, suggestion
from evenhand.readers.parts import is_text, value_type
from evenhand.rows.batch import Batch

Run = Callable[[Any, pd.DataFrame], Any]
"""Gives an expectation's result on a frame, or None if it could not be run."""

_RESULT_FORMAT = {
    "result_format": "COMPLETE",
    "partial_unexpected_count": 0,
    "return_unexpected_index_query": False,
}
# Its current context is a global, and threads that share one miscount.
_ONE_AT_A_TIME = Lock()

PANDAS_MISSING = (*pyarrow.csv.ConvertOptions().null_values, "None", "<NA>")


@contextmanager
def silenced() -> Iterator[None]:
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
def running() -> Iterator[Run]:
    with silenced():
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


def build(name: str, kwargs: Mapping[str, Any]) -> Any:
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


def raw_series(batch: Batch, name: str, untyped: Collection[str]) -> pd.Series:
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


def comparable_times(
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
