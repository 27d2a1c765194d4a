"""What someone who opens a run in Prefect's UI finds there."""

import pytest
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter, LogFilter

from evenhand.errors import DataNotReadyError
from evenhand.flows import audit
from evenhand.pipeline import intake
from support.audits import applicants, daily_counts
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
