"""The flows of an audit and of a retraining check. Their parameters are paths, never data."""

import datetime as dt
from collections.abc import Callable
from contextlib import suppress

from httpx import HTTPError
from prefect import flow, get_client, runtime
from prefect.artifacts import create_markdown_artifact
from slugify import slugify

from evenhand.errors import recordable_errors
from evenhand.pipeline.job import Job, make_job
from evenhand.pipeline.recording import run_job
from evenhand.pipeline.result import RunRefusedError, RunResult
from evenhand.tasks.cluster import cluster
from evenhand.tasks.stages import Tasks

ARTIFACT_CHARACTERS = 50_000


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
    return _run(job, dask, will_retry)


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
    return _run(job)


def showing(run: Callable[[], RunResult], kind: str | None = None) -> RunResult:
    """Give the flow run the outcome as a tag and the report as an artifact, also of a refusal.

    With its `kind`, it is named for its day, and its report is the newest of that kind.
    """
    try:
        result = run()
    except RunRefusedError as error:
        if isinstance(error.result, RunResult):
            _show(error.result, kind)
        raise
    _show(result, kind)
    return result


def _run(job: Job, dask: str | None = None, will_retry: bool = False) -> RunResult:
    kind = "trial" if job.kind == "audit" and not job.recorded else job.kind
    label_run(name=_run_name(job.audit.name, kind, job.day or job.started_at.date()))
    with recordable_errors(job.conceal), cluster(dask) as executor:
        return showing(lambda: run_job(job, Tasks(job.conceal), executor, will_retry), kind)


def _show(result: RunResult, kind: str | None) -> None:
    manifest, report = result.view.manifest, result.folder.read("report.md").decode()
    if len(report) > ARTIFACT_CHARACTERS:
        start = report[:ARTIFACT_CHARACTERS].rpartition("\n\n")[0]
        report = f"{start}\n\n*The rest is in report.html.*\n"
    outcome = result.decision or result.verdict or result.status
    tags = ["trial", f"trial: {outcome}"] if kind == "trial" else [outcome]
    day = manifest.date or manifest.last_day or manifest.started_at.date()
    label_run(*tags, name=kind and _run_name(manifest.name, kind, day))
    with suppress(HTTPError):
        key = kind and slugify(f"evenhand {kind} {manifest.name}")
        create_markdown_artifact(report, key, description=f"Report of {manifest.run_id}")


def _run_name(audit: str, kind: str, day: dt.date) -> str:
    return f"{audit} {day}" if kind == "audit" else f"{audit} {kind} {day}"


def label_run(*tags: str, name: str | None) -> None:
    """A run is worth more than its labels, so it goes on if Prefect is away."""
    with suppress(HTTPError), get_client(sync_client=True) as client:
        client.update_flow_run(runtime.flow_run.id, name=name, tags=[*runtime.flow_run.tags, *tags])
