"""A whole run that is kept: its stages, its folder and its alerts, with or without Prefect."""

from evenhand.errors import DataNotReadyError, recordable_errors
from evenhand.executor import Executor
from evenhand.monitoring.delivery import alerting_on_crash, send_alerts
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import Job
from evenhand.pipeline.ownership import claim_name
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.result import RunResult, require_completed
from evenhand.pipeline.stages import AnnouncingRunner, StageRunner


def run_job(
    job: Job,
    stages: StageRunner | None = None,
    executor: Executor | None = None,
    will_retry: bool = False,
) -> RunResult:
    """Publish what the stages find, or else the refusal, which is then raised.

    Args:
        job: What to run.
        stages: How each stage is called. By default, directly.
        executor: How a stage hands out its work.
        will_retry: Late data is raised and leaves no run, since another try will follow.
    """
    stages = stages or AnnouncingRunner()
    with (
        alerting_on_crash(job.store, job.audit, job.recorded, job.day),
        recordable_errors(job.conceal),
    ):
        if job.recorded or job.kind == "check":
            claim_name(job.store, job.file)
        examined = examine(job, stages, executor)
        if will_retry and isinstance(examined.refusal, DataNotReadyError):
            raise examined.refusal
        if will_retry and examined.counted and examined.counted.silence:
            raise DataNotReadyError(examined.counted.silence)
        result = stages.run("publish", publish_run, examined)
        if job.recorded:
            stages.run("alert", send_alerts, job.store, job.audit)
        if examined.refusal:
            try:
                raise examined.refusal
            finally:  # Raised over the cause, whose traceback --debug then shows.
                require_completed(result)
    return result
