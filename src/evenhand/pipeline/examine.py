"""The order of a run's stages, from a job to its verdict or its refusal."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from evenhand.analyses.decisions import Decided, Products, given_decisions
from evenhand.errors import DataAbsentError, RefusedError
from evenhand.executor import Executor, one_blas_thread
from evenhand.modeling.deployed import Deployed, find_champion
from evenhand.modeling.inputs import add_scale_scores
from evenhand.pipeline import intake, late_labels
from evenhand.pipeline.analyses import needs_of
from evenhand.pipeline.counting import Counted, count
from evenhand.pipeline.intake import input_stamp, normalise_labels
from evenhand.pipeline.job import Job
from evenhand.pipeline.judging import analyse, judge_run
from evenhand.pipeline.stages import StageRunner
from evenhand.rows.intake import cut_at_median, find_last_places
from evenhand.rows.needs import Needs
from evenhand.rows.plan import Plan
from evenhand.rows.population import Population
from evenhand.rows.scan import Scan
from evenhand.rows.validation import Validation, validate


@dataclass(frozen=True)
class Examined:
    """All that a run found. It has either `counted` or a `refusal`."""

    job: Job
    plan: Plan | None
    scan: Scan | None
    validation: Validation
    counted: Counted | None = None
    refusal: RefusedError | None = field(default=None, repr=False)
    input_stamp: str | None = None


@one_blas_thread()
def examine(job: Job, stages: StageRunner, executor: Executor | None = None) -> Examined:
    stamp = None
    if job.recorded and job.day:
        with suppress(RefusedError):  # Finding the data will say what is wrong.
            stamp = input_stamp(job)  # Taken first, so that a change during the run shows later.
    return replace(_examine(job, stages, executor), input_stamp=stamp)


def _examine(job: Job, stages: StageRunner, executor: Executor | None) -> Examined:
    if job.is_read_twice:
        taken = _take_twice(job, stages, executor)
    else:
        taken = _take(replace(job, labels="matured") if job.delay else job, stages, executor)
    examined = replace(taken, job=job)
    if (counted := taken.counted) is None:
        return examined
    try:
        outputs = [stages.run(a.name, analyse, a, counted) for a in counted.analyses]
        return replace(examined, counted=stages.run("judge", judge_run, counted, *outputs))
    except RefusedError as error:
        return replace(examined, counted=None, refusal=error)


def _take(
    job: Job, stages: StageRunner, executor: Executor | None, like: Population | None = None
) -> Examined:
    """One pass over the data, as far as it gets."""
    plan, scan, validation = None, None, Validation()
    try:
        champion, needs = None, needs_of(job.audit, job.kind)
        if job.kind == "check" and job.audit.trains_baseline:
            champion = stages.run("find champion", find_champion, job.store, job.audit.name)
            needs += Needs(covariates=tuple(champion.columns) if champion else ())
        plan = stages.run("find data", intake.find_data, job, needs)
        if job.audit.cuts_at_median:
            plan = stages.run("find median", cut_at_median, plan, executor)
        if job.audit.shortlist:
            plan = stages.run("rank", find_last_places, plan)
        reading = stages.start("read", intake.read_data, job, plan, executor)
        try:
            if plan.terms and plan.terms.checks:
                stages.run("load contract", intake.load_contracts, plan)
        finally:
            scan = reading()
        validation = stages.run("validate", validate, plan, scan)
        normalised = stages.run("normalise labels", normalise_labels, job, plan, scan, validation)
        if like:
            normalised = late_labels.labelled_like(normalised, like)
        decided = _decide(job, stages, normalised.population, champion, executor)
        counted = stages.run("count", count, job, plan, normalised, decided)
        return Examined(job, plan, scan, validation, counted)
    except RefusedError as error:
        return Examined(job, plan, scan, validation, refusal=error)


def _take_twice(job: Job, stages: StageRunner, executor: Executor | None) -> Examined:
    """The run's own days without labels, and then the days whose labels have come."""
    own = _take(replace(job, labels="not yet"), stages, executor)
    if not (own.counted and own.plan and own.scan):
        return own
    earlier = replace(job, labels="matured", newest_day=own.counted.context.day)
    matured = _take(earlier, stages, executor, like=own.counted.context.population)
    if matured.counted and matured.plan and matured.scan:
        return Examined(
            job,
            replace(own.plan, joins=late_labels.joins_together(own.plan.joins, matured.plan.joins)),
            late_labels.scanned_together(own.scan, matured.scan),
            late_labels.validated_together(own.validation, matured.validation),
            late_labels.counted_together(own.counted, matured.counted),
        )
    last_day = earlier.window[1] if earlier.window else earlier.data_day
    scan = matured.scan
    if isinstance(matured.refusal, DataAbsentError) or (scan and not scan.selected):
        why = f"There are no rows for {last_day}." if scan else str(matured.refusal)
        return replace(own, counted=late_labels.without_labels(own.counted, job.conceal(why)))
    assert matured.refusal
    refusal = type(matured.refusal)(f"For the labels of {last_day}: {matured.refusal}")
    return replace(matured, refusal=refusal)


def _decide(
    job: Job,
    stages: StageRunner,
    population: Population,
    champion: Deployed | None,
    executor: Executor | None,
) -> Decided:
    """Each model's rows. scikit-learn and fairlearn are loaded only for a study."""
    audit, scales = job.audit, Products()
    if audit.scales:
        scored = stages.run("score scales", add_scale_scores, audit, population)
        population, scales = scored.population, scored.products
    mitigates = audit.mitigation is not None and job.kind == "audit"
    if job.labels == "not yet" or not (audit.model or mitigates):
        return given_decisions(population).after(scales)
    from evenhand.modeling import stages as study

    trained = None
    if audit.model:
        trained = stages.run("train", study.train_model, audit, population, mitigates)
    if not trained or mitigates:
        decided = stages.run("mitigate", study.mitigate, audit, population, trained, executor)
    elif job.kind == "check":
        decided = stages.run("compare", study.compare, audit, trained, champion)
    else:
        decided = stages.run("predict", study.held_out_decisions, audit, trained)
    return decided.after(scales)
