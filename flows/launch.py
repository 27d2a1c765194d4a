"""Starting an audit from Python."""

import datetime as dt
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.audit_file.schedule import parse_day
from evenhand.audit_file.secrets import as_parameter
from evenhand.flows.connection import connected
from evenhand.pipeline.loading import load_audit

if TYPE_CHECKING:
    from evenhand.pipeline.result import RunResult


def run(
    audit: str | Path,
    *,
    data: str | Path | None = None,
    date: dt.date | str | None = None,
    out: str | Path = "runs",
    record: bool = False,
    dask: str | None = None,
) -> "RunResult":
    """Run an audit file as a Prefect flow, as `evenhand run` does.

    Args:
        audit: The path of an audit file.
        data: A path or URL to use in place of the audit file's data.
        date: The day to audit.
        out: The folder or URL that keeps the runs.
        record: Let a run on other `data` into history, alerts and status.
        dask: The address of a Dask scheduler, whose workers then share the work.

    Returns:
        The run, whatever its verdict.

    Raises:
        RefusedError: Where it was the data that was refused, its `result` is the run that says why.
    """
    file = load_audit(audit, alerts=not data, own_data=not data)
    day = None if date is None else parse_day(str(date))
    out, data = as_parameter(out), None if data is None else as_parameter(data)
    with warnings.catch_warnings(), connected():  # Libraries add filters as they load.
        from evenhand.flows.audit import audit_flow

        return audit_flow(str(file.path), out, day, data, record, dask)
