"""The audit flow. Its parameters are paths and days, never data."""

import datetime as dt
from functools import partial

from prefect import flow

from evenhand.errors import recordable_errors
from evenhand.executor import Executor
from evenhand.flows.common import publish_either_way, valid_population
from evenhand.monitoring.delivery import alerting_on_crash
from evenhand.pipeline.analysis import given_decisions
from evenhand.pipeline.job import make_job
from evenhand.pipeline.population import Population
from evenhand.pipeline.publish import RunResult
from evenhand.pipeline.record import Record
from evenhand.tasks import stages
from evenhand.tasks.cluster import cluster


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
    with alerting_on_crash(job.store, job.audit, job.recorded), recordable_errors(job.conceal):
        found = Record(job)
        return publish_either_way(found, partial(_examine, found, dask), will_retry)


def _examine(record: Record, dask: str | None) -> None:
    audit = record.job.audit
    with cluster(dask) as executor:
        population = valid_population(record, executor)
        if audit.model or audit.mitigation:
            models = _study(record, population, executor)
        else:
            models = given_decisions(record, population)
    stages.count(record, models)
    stages.test(record)
    stages.judge(record)
    stages.look_for_drift(record)


def _study(
    record: Record, population: Population, executor: Executor | None
) -> dict[str, Population]:
    from evenhand.tasks import study_stages

    trained = study_stages.train(record, population) if population.audit.model else None
    if trained and not population.audit.mitigation:
        return study_stages.hold_out(record, trained)
    return study_stages.mitigate(record, population, trained, executor)
