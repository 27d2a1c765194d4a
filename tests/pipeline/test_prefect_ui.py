"""What someone who opens a run in Prefect's UI finds there."""

import pytest
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter, LogFilter

from evenhand.errors import DataNotReadyError
from evenhand.flows import audit
from evenhand.flows.nightly import nightly_flow
from evenhand.pipeline import intake
from support.audits import applicants, daily_counts, write_audit
from support.services import wait_for


@pytest.fixture
def client(workspace):
    with get_client(sync_client=True) as client:
        yield client


def last_run(client):
    """The flow run, and its task runs by name, once the server has heard of them all."""
    run = client.read_flow_runs(sort="START_TIME_DESC", limit=1)[0]

    def tasks():
        found = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run.id]}))
        return {task.name: task for task in found if task.end_time}

    wait_for(lambda: "alert" in tasks(), 60)
    return run, tasks()


def test_a_run_has_its_name_its_verdict_its_graph_and_its_counts(workspace, client):
    columns = {"prediction": "hired", "time": "day", "count": "n"}
    workspace.run(daily_counts([0.3, 0.1]), "--date", "2026-01-02", columns=columns)
    run, tasks = last_run(client)
    assert run.name == "hiring 2026-01-02"
    assert "fail" in run.tags

    names = {task.id: name for name, task in tasks.items()}
    after = {
        name: {names[given.id] for inputs in task.task_inputs.values() for given in inputs}
        for name, task in tasks.items()
    }
    assert after["read"] == {"find data"}
    assert after["validate"] == {"find data", "read"}
    assert after["parity"] == after["drift"] == {"count"}
    assert after["judge"] >= {"parity", "drift"}
    assert [name for name, others in after.items() if not others] == ["find data"]

    def logged(name):
        own = LogFilter(task_run_id={"any_": [tasks[name].id]})
        return " ".join(log.message for log in client.read_logs(log_filter=own))

    wait_for(lambda: "2,000 rows of 2,000 people" in logged("count"), 60)


def test_a_read_that_may_succeed_later_is_tried_again(workspace, client, monkeypatch):
    scan_data, troubles = intake.scan_data, [DataNotReadyError("The store is busy.")]

    def busy_once(*arguments):
        if troubles:
            raise troubles.pop()
        return scan_data(*arguments)

    monkeypatch.setattr(intake, "scan_data", busy_once)
    assert workspace.run(applicants()).code == 0
    assert last_run(client)[1]["read"].run_count == 2


def test_a_long_report_is_cut_short(workspace, client, monkeypatch):
    monkeypatch.setattr(audit, "ARTIFACT_CHARACTERS", 1_000)
    report = (workspace.run(applicants()).folder / "report.md").read_text()
    own = ArtifactFilter(flow_run_id={"any_": [last_run(client)[0].id]})
    start, _, ending = client.read_artifacts(artifact_filter=own)[0].data.rpartition("\n\n")
    assert 0 < len(start) <= 1_000 < len(report)
    assert report.startswith(start)
    assert "report.html" in ending


def reports_of(client, run):
    own = ArtifactFilter(flow_run_id={"any_": [run.id]}, type={"any_": ["markdown"]})
    return client.read_artifacts(artifact_filter=own)


def test_a_trial_is_marked_and_is_not_the_audits_newest_report(workspace, client):
    workspace.run(applicants(0.3), name="tried")
    (nightly,) = reports_of(client, last_run(client)[0])
    applicants().to_csv("other.csv", index=False)
    assert workspace.cli("run", "audit.yaml", "--data", "other.csv").code == 0
    run = client.read_flow_runs(sort="START_TIME_DESC", limit=1)[0]
    assert run.name.startswith("tried trial ")
    assert set(run.tags) == {"trial", "trial: pass"}
    assert nightly.key == "evenhand-audit-tried" != reports_of(client, run)[0].key


@pytest.mark.parametrize(("rows", "outcome"), [(2000, "fail"), (0, "refused")])
def test_a_scheduled_run_has_its_outcome_and_report(workspace, client, rows, outcome):
    audit = write_audit(workspace.path, applicants(0.3)[:rows])
    state = nightly_flow(str(audit), return_state=True)
    inner, scheduled = client.read_flow_runs(sort="START_TIME_DESC", limit=2)
    assert (scheduled.name.split()[1], scheduled.tags) == ("nightly", [outcome])
    assert reports_of(client, scheduled)[0].data == reports_of(client, inner)[0].data
    assert state.is_completed() == (outcome == "fail")

    def log():
        own = LogFilter(flow_run_id={"any_": [inner.id, scheduled.id]})
        return [entry.message for entry in client.read_logs(log_filter=own)]

    if outcome == "refused":  # By the stage, the audit's flow and the scheduled one.
        wait_for(lambda: sum(line.startswith("Refused. ") for line in log()) == 3, 30)
    assert not any("Traceback" in line for line in log())
