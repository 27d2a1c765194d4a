"""What the audit and the retraining check do alike: get valid rows first, and publish last."""

from collections.abc import Callable, Sequence

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.executor import Executor
from evenhand.pipeline.population import Population
from evenhand.pipeline.publish import RunRefusedError, RunResult
from evenhand.pipeline.record import Record
from evenhand.tasks import stages


def valid_population(
    record: Record, executor: Executor | None, also_keep: Sequence[str] = ()
) -> Population:
    plan = stages.find_data(record, also_keep)
    reading = stages.read.start(record, plan, executor)
    try:
        stages.load_contract(record, plan)
    finally:
        scan = reading()
    stages.validate_data(record, plan, scan)
    population = stages.gather(record, plan, scan)
    return stages.score_scales(record, population) if population.audit.scales else population


def publish_either_way(
    record: Record, examine: Callable[[], None], will_retry: bool = False
) -> RunResult:
    """Publish what `examine` finds, or else its refusal, which then fails the flow."""
    refusal = None
    try:
        examine()
        if will_retry and record.silence:
            raise DataNotReadyError(record.silence)
    except RefusedError as error:
        if will_retry and isinstance(error, DataNotReadyError):
            raise
        refusal = record.job.conceal(str(error))
    result = stages.publish_run(record, refusal)
    if record.job.recorded:
        stages.alert(record)
    if refusal:
        refused = RunRefusedError(refusal)
        refused.result = result
        raise refused
    return result
