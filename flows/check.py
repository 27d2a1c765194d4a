"""The retraining check: may a new model replace the one in use?"""

import datetime as dt

from prefect import flow

from evenhand.errors import recordable_errors
from evenhand.flows.common import run_job, with_plain_parameters
from evenhand.pipeline.job import make_job
from evenhand.pipeline.result import RunResult


@with_plain_parameters
@flow(name="evenhand-check", persist_result=False)
def check_flow(
    audit: str,
    out: str = "runs",
    date: dt.date | None = None,
    data: str | None = None,
    candidate: str | None = None,
    candidate_threshold: float | None = None,
    tags: dict[str, str] | None = None,
) -> RunResult:
    """Judge a candidate column, or a model retrained here, against the champion."""
    with recordable_errors():
        job = make_job(
            "check",
            audit,
            out=out,
            day=date,
            data=data,
            candidate=candidate,
            candidate_threshold=candidate_threshold,
            tags=tags,
        )
    with recordable_errors(job.conceal):
        return run_job(job)
