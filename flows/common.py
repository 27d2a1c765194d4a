"""What the audit and the retraining check do alike, and what Prefect's UI shows of them."""

from functools import partial
from typing import ParamSpec, TypeVar

from prefect import Flow, get_client, runtime
from prefect.artifacts import create_markdown_artifact
from pydantic_core import to_jsonable_python
from slugify import slugify

from evenhand.errors import DataNotReadyError
from evenhand.monitoring.delivery import send_alerts
from evenhand.pipeline.examine import Examined, examine
from evenhand.pipeline.job import Job
from evenhand.pipeline.ownership import claim_name
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.result import RunResult, require_completed
from evenhand.tasks.cluster import cluster
from evenhand.tasks.stages import Tasks

P = ParamSpec("P")
R = TypeVar("R")

ARTIFACT_CHARACTERS = 50_000


def with_plain_parameters(flow: Flow[P, R]) -> Flow[P, R]:
    """Prefect would load FastAPI to turn paths and days into JSON, a twentieth of a small run."""
    flow.serialize_parameters = partial(to_jsonable_python, fallback=str)  # type: ignore[method-assign]
    return flow


def run_job(job: Job, dask: str | None = None, will_retry: bool = False) -> RunResult:
    """Publish what the stages find, or else the refusal, which then fails the flow."""
    _label(job, job.day)
    if job.recorded or job.kind == "check":
        claim_name(job.store, job.file)
    tasks = Tasks(job.conceal)
    with cluster(dask) as executor:
        examined = examine(job, tasks, executor)
    if will_retry:
        _require_on_time(examined)
    result = tasks.run("publish", _publish, examined)
    day = job.day or result.view.manifest.last_day
    _label(job, day, result.decision or result.verdict or result.status)
    if job.recorded:
        tasks.run("alert", send_alerts, job.store, job.audit)
    if examined.refusal:
        try:
            raise examined.refusal
        finally:  # Raised over the cause, whose traceback --debug then shows.
            require_completed(result)
    return result


def _require_on_time(examined: Examined) -> None:
    if isinstance(examined.refusal, DataNotReadyError):
        raise examined.refusal
    if examined.judged and examined.judged.counted.silence:
        raise DataNotReadyError(examined.judged.counted.silence)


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


def _label(job: Job, day: object, *outcome: str) -> None:
    name = [job.audit.name, "check" * (job.kind == "check"), str(day or job.started_at.date())]
    with get_client(sync_client=True) as client:
        client.update_flow_run(
            runtime.flow_run.id,
            name=" ".join(filter(None, name)),
            tags=[*runtime.flow_run.tags, *outcome],
        )
