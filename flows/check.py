"""The retraining check: may a new model replace the one in use?"""

import datetime as dt
from functools import partial

from prefect import flow

from evenhand.errors import recordable_errors
from evenhand.flows.common import publish_either_way, valid_population
from evenhand.pipeline.analysis import given_decisions
from evenhand.pipeline.job import make_job
from evenhand.pipeline.publish import RunResult
from evenhand.pipeline.record import Record
from evenhand.tasks import stages


@flow(name="evenhand-check", persist_result=False)
def check_flow(
    audit: str,
    out: str = "runs",
    date: dt.date | None = None,
    data: str | None = None,
    candidate: str | None = None,
) -> RunResult:
    """Judge a candidate column, or a model retrained here, against the champion."""
    with recordable_errors():
        job = make_job("check", audit, out=out, day=date, data=data, candidate=candidate)
    with recordable_errors(job.conceal):
        found = Record(job)
        return publish_either_way(found, partial(_examine, found))


def _examine(record: Record) -> None:
    if record.job.audit.model:
        from evenhand.tasks import study_stages

        champion = study_stages.find_champion(record)
        population = valid_population(record, None, champion.columns if champion else ())
        models = study_stages.compare(record, study_stages.train(record, population), champion)
    else:
        models = given_decisions(record, valid_population(record, None))
    stages.count(record, models)
    stages.test(record)
    stages.judge(record)
