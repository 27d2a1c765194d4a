"""The order of a run's stages, from a job to its verdict or its refusal."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from evenhand.analyses.decisions import Decided, Products, given_decisions
from evenhand.analyses.study.scale_scores import score_scales
from evenhand.errors import RefusedError
from evenhand.executor import Executor
from evenhand.pipeline import intake
from evenhand.pipeline.analyses import analyse, needs_of
from evenhand.pipeline.counting import count
from evenhand.pipeline.inputs import input_stamp
from evenhand.pipeline.intake import Read, settle_labels
from evenhand.pipeline.job import Job
from evenhand.pipeline.judging import Judged, judge_run
from evenhand.pipeline.stages import Stages
from evenhand.rows.needs import Needs
from evenhand.rows.population import Population
from evenhand.rows.validation import Validation

if TYPE_CHECKING:
    from evenhand.analyses.study.deployed import Deployed


@dataclass(frozen=True)
class Examined:
    """All that a run found. It has either `judged` or a `refusal`."""

    job: Job
    read: Read | None
    validation: Validation
    judged: Judged | None = None
    refusal: RefusedError | None = field(default=None, repr=False)
    input_stamp: str | None = None


def examine(job: Job, stages: Stages, executor: Executor | None = None) -> Examined:
    stamp = None
    if job.recorded and job.day:
        with suppress(RefusedError):  # Finding the data will say what is wrong.
            stamp = input_stamp(job)  # Taken first, so that a change during the run shows later.
    return replace(_examine(job, stages, executor), input_stamp=stamp)


def _examine(job: Job, stages: Stages, executor: Executor | None) -> Examined:
    read, validation = None, Validation()
    try:
        champion, needs = None, needs_of(job)
        if job.kind == "check" and job.audit.model:
            from evenhand.analyses.study.retraining import find_champion

            champion = stages.run("find champion", find_champion, job.store, job.audit.name)
            needs += Needs(covariates=tuple(champion.columns) if champion else ())
        found = stages.run("find data", intake.find_data, job, needs)
        reading = stages.start("read", intake.read_data, job, found, executor)
        try:
            if found.terms.checks:
                stages.run("load contract", intake.load_contracts, found)
        finally:
            read = reading()
        validation = stages.run("validate", intake.validate_data, found, read)
        settled = stages.run("settle labels", settle_labels, read, validation)
        decided = _decide(job, stages, settled.population, champion, executor)
        counted = stages.run("count", count, job, read, settled, decided)
        outputs = [stages.run(a.name, analyse, a, counted) for a in counted.analyses]
        return Examined(job, read, validation, stages.run("judge", judge_run, counted, *outputs))
    except RefusedError as error:
        return Examined(job, read, validation, refusal=error)


def _decide(
    job: Job,
    stages: Stages,
    population: Population,
    champion: "Deployed | None",
    executor: Executor | None,
) -> Decided:
    """Each model's rows. scikit-learn and fairlearn are loaded only for a study."""
    audit, scales = job.audit, Products()
    if audit.scales:
        scored = stages.run("score scales", score_scales, audit, population)
        population, scales = scored.population, scored.products
    mitigates = audit.mitigation is not None and job.kind == "audit"
    if not (audit.model or mitigates):
        return given_decisions(audit, population).after(scales)
    from evenhand.analyses.study import retraining
    from evenhand.analyses.study import stages as study

    trained = None
    if audit.model:
        trained = stages.run("train", study.train_model, audit, population, mitigates)
    if not trained or mitigates:
        decided = stages.run("mitigate", study.mitigate, audit, population, trained, executor)
    elif job.kind == "check":
        decided = stages.run("compare", retraining.compare, audit, trained, champion)
    else:
        decided = stages.run("predict", study.held_out_decisions, audit, trained)
    return decided.after(scales)
