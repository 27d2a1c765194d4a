"""The stages of an audit and of a retraining check, under the names that Prefect shows."""

from prefect.artifacts import create_markdown_artifact
from slugify import slugify

from evenhand.monitoring.delivery import send_alerts
from evenhand.pipeline import (
    analysis,
    drift,
    plan,
    population,
    publish,
    scan,
    validate,
)
from evenhand.pipeline.record import Record
from evenhand.tasks.stage import Stage


def _publish(record: Record, refusal: str | None) -> publish.RunResult:
    result = publish.publish_run(record, refusal)
    job = record.job
    create_markdown_artifact(
        result.folder.read("report.md").decode(),
        key=slugify(f"evenhand {job.kind} {job.audit.name}"),
        description=f"Report of {result.folder.run_id}",
    )
    return result


def _alert(record: Record) -> None:
    send_alerts(record.job.store, record.job.audit)


find_data = Stage("find data", plan.make_plan)
load_contract = Stage("load contract", validate.load_contract)
read = Stage("read", scan.scan_data)
validate_data = Stage("validate", validate.validate_data)
gather = Stage("merge spellings", population.gather_population)
score_scales = Stage("score scales", population.score_scales)
count = Stage("count", analysis.count_people)
test = Stage("test", analysis.run_tests)
judge = Stage("judge", analysis.give_verdict)
look_for_drift = Stage("drift", drift.look_for_drift)
publish_run = Stage("publish", _publish)
alert = Stage("alert", _alert)
