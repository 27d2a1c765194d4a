"""Runs that are cancelled or interrupted, and deployments that change."""

import socket
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from prefect import get_client
from prefect.flow_engine import run_flow
from prefect.states import Cancelling, Pending, Scheduled

from evenhand.errors import RefusedError
from evenhand.flows.dispatcher import Dispatcher
from evenhand.flows.fleet import Fleet
from evenhand.flows.nightly import nightly_flow
from evenhand.flows.serving import _deploy_nightly
from evenhand.flows.worker import Worker
from evenhand.pipeline.loading import load_audit
from support.audits import write_audit


def deploy(folder, **settings):
    path = write_audit(folder, name="dispatched", **settings)
    fleet = Fleet({path: load_audit(path).audit}, {}, str(folder / "runs"), 1, None, False)
    return _deploy_nightly(fleet, path)


def test_a_schedule_that_is_removed_stops(workspace):
    deployment = deploy(workspace.path, schedule={"cron": "0 2 * * *"})
    with get_client(sync_client=True) as client:
        assert len(client.read_deployment(deployment).schedules) == 1
        assert client.read_deployment(deploy(workspace.path)).schedules == []


@pytest.mark.slow
def test_an_interrupted_run_starts_again_and_a_cancelled_one_ends_quietly(workspace, webhook):
    with socket.create_server(("127.0.0.1", 0)) as silent, get_client(sync_client=True) as client:
        silent.settimeout(180)
        data = f"http://127.0.0.1:{silent.getsockname()[1]}/data.csv"
        deployment = deploy(workspace.path, data=data, notify=webhook.url)
        run = client.create_flow_run_from_deployment(deployment)
        start = partial(Worker, environment={}, debug=False)
        dispatcher = Dispatcher(client, {deployment: nightly_flow}, 1, (), start)
        try:
            dispatcher.poll()
            with silent.accept()[0]:
                dispatcher.kill_workers()
            dispatcher.hand_back()
            assert client.read_flow_run(run.id).state.is_scheduled()
            dispatcher.poll()
            with silent.accept()[0] as reader:
                client.set_flow_run_state(run.id, Cancelling())
                dispatcher.poll()
                while reader.recv(4096):  # It ends when the process does.
                    pass
        finally:
            dispatcher.kill_workers()
        assert client.read_flow_run(run.id).state.is_cancelled()
    assert webhook.kinds == []


def test_late_data_is_tried_again_by_later_runs_of_the_same_day(workspace):
    schedule = {"cron": "0 2 * * *", "retries": 1, "retry_delay": "1h"}
    deployment = deploy(workspace.path, data="{date}.csv", schedule=schedule)
    due, tomorrow = datetime(2026, 3, 2, 2, tzinfo=UTC), datetime.now(UTC) + timedelta(1)
    with get_client(sync_client=True) as client:
        first = client.create_flow_run_from_deployment(
            deployment, state=Scheduled(scheduled_time=due)
        )
        run_flow(nightly_flow, first)
        assert not list(workspace.path.glob("runs/dispatched/*"))
        (waiting,) = client.get_scheduled_flow_runs_for_deployments([deployment], tomorrow)
        assert waiting.next_scheduled_start_time > datetime.now(UTC) + timedelta(minutes=50)
        client.set_flow_run_state(waiting.id, Pending(), force=True)
        with pytest.raises(RefusedError):
            run_flow(nightly_flow, client.read_flow_run(waiting.id))
        assert client.read_flow_run(waiting.id).name == "dispatched nightly 2026-03-01"
        assert client.get_scheduled_flow_runs_for_deployments([deployment], tomorrow) == []
    (refused,) = workspace.path.glob("runs/dispatched/*")
    assert refused.name.endswith("_2026-03-01")
