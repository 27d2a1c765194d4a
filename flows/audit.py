"""The flows of an audit and of a retraining check. Their parameters are paths, never data."""

import datetime as dt

from prefect import flow, get_client, runtime
from prefect.artifacts import create_markdown_artifact
from slugify import slugify

from evenhand.errors import DataNotReadyError, recordable_errors
from evenhand.monitoring.delivery import alerting_on_crash, send_alerts
from evenhand.pipeline.examine import Examined, examine
from evenhand.pipeline.job import Job, make_job
from evenhand.pipeline.ownership import claim_name
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.result import RunResult, require_completed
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
    alerting = alerting_on_crash(job.store, job.audit, job.recorded, job.day)
    with alerting, recordable_errors(job.conceal):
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
    with recordable_errors(job.conceal):
        return _run(job)


def _run(job: Job, dask: str | None = None, will_retry: bool = False) -> RunResult:
    """Publish what the stages find, or else the refusal, which then fails the flow."""
    title = f"{job.audit.name} check" if job.kind == "check" else job.audit.name
    label_run(f"{title} {job.day or job.started_at.date()}")
    if job.recorded or job.kind == "check":
        claim_name(job.store, job.file)
    tasks = Tasks(job.conceal)
    with cluster(dask) as executor:
        examined = examine(job, tasks, executor)
    if will_retry and isinstance(examined.refusal, DataNotReadyError):
        raise examined.refusal
    if will_retry and examined.counted and examined.counted.silence:
        raise DataNotReadyError(examined.counted.silence)
    result = tasks.run("publish", _publish, examined)
    day = job.day or result.view.manifest.last_day or job.started_at.date()
    label_run(f"{title} {day}", result.decision or result.verdict or result.status)
    if job.recorded:
        tasks.run("alert", send_alerts, job.store, job.audit)
    if examined.refusal:
        try:
            raise examined.refusal
        finally:  # Raised over the cause, whose traceback --debug then shows.
            require_completed(result)
    return result


def _publish(examined: Examined) -> RunResult:
    """Write the run's folder, and show its report as an artifact."""
    result, job = publish_run(examined), examined.job
    report = result.folder.read("report.md").decode()
    if len(report) > ARTIFACT_CHARACTERS:
        start = report[:ARTIFACT_CHARACTERS].rpartition("\n\n")[0]
        report = f"{start}\n\n*The rest is in report.html.*\n"
    create_markdown_artifact(
        report,
        key=slugify(f"evenhand {job.kind} {job.audit.name}"),
        description=f"Report of {result.folder.run_id}",
    )
    return result


def label_run(name: str, *tags: str) -> None:
    """Name the flow run that is under way, and add tags to it."""
    with get_client(sync_client=True) as client:
        client.update_flow_run(runtime.flow_run.id, name=name, tags=[*runtime.flow_run.tags, *tags])
