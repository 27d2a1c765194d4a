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

    Any verdict is returned. A refusal raises `RefusedError`; when it was the data that was refused,
    the error's `result` is the run folder that says why.
    """
    file = load_audit(audit, alerts=not data, own_data=not data)
    day = None if date is None else parse_day(str(date))
    out, data = as_parameter(out), None if data is None else as_parameter(data)
    with warnings.catch_warnings(), connected():  # Libraries add filters as they load.
        from evenhand.flows.audit import audit_flow

        return audit_flow(str(file.path), out, day, data, record, dask)
