"""The audit flow. Its parameters are paths and days, never data."""

import datetime as dt

from prefect import flow

from evenhand.errors import recordable_errors
from evenhand.flows.common import run_job, with_plain_parameters
from evenhand.monitoring.delivery import alerting_on_crash
from evenhand.pipeline.job import make_job
from evenhand.pipeline.result import RunResult


@with_plain_parameters
@flow(name="evenhand-audit", persist_result=False)
def audit_flow(
    audit: str,
    out: str = "runs",
    date: dt.date | None = None,
    data: str | None = None,
    record: bool = False,
    dask: str | None = None,
    will_retry: bool = False,
) -> RunResult:
    """Audit one day's data. With `will_retry`, late data fails the flow but is not yet refused."""
    with recordable_errors():
        job = make_job("audit", audit, out=out, day=date, data=data, record=record)
    alerting = alerting_on_crash(job.store, job.audit, job.recorded, job.day)
    with alerting, recordable_errors(job.conceal):
        return run_job(job, dask, will_retry)
