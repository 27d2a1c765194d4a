"""Runs that are cancelled or interrupted, and deployments that change."""

import socket
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import Mock

import httpx
import pytest
from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter
from prefect.flow_engine import run_flow
from prefect.states import Cancelled, Cancelling, Crashed, Pending, Scheduled

from evenhand.errors import EvenhandError, RefusedError
from evenhand.flows import nightly
from evenhand.flows.deploying import deployments
from evenhand.flows.dispatcher import Dispatcher
from evenhand.flows.fleet import Fleet
from evenhand.flows.monitor import monitor_flow
from evenhand.flows.nightly import nightly_flow
from evenhand.flows.serving import Options, _Service
from evenhand.flows.worker import Worker
from evenhand.monitoring.alerts import AlertState
from evenhand.monitoring.saved_state import save_state
from evenhand.pipeline.loading import load_audit
from evenhand.store.store import Store
from support.audits import applicants, write_audit


def deploy(folder, name="dispatched", **settings):
    path = write_audit(folder, name=name, **settings)
    return next(deployments({path: load_audit(path).audit}, str(folder / "runs"), None)).apply()


def test_prefect_follows_files_that_come_change_and_go(workspace):
    def served():
        fleet.load()
        service._deploy()
        found = client.read_deployments(
            deployment_filter=DeploymentFilter(name={"like_": "moving"})
        )
        crons = {(d.name, s.schedule.cron) for d in found for s in d.schedules if not d.paused}
        return crons, len(service._dispatcher.flows)

    def write(name, cron):
        return write_audit(workspace.path, file=f"{name}.yaml", name=name, schedule={"cron": cron})

    fleet = Fleet([workspace.path], Store("runs"), print)
    with get_client(sync_client=True) as client:
        service = _Service(client, None, fleet, Options("runs", 1, 0, None, False))
        first = write("moving a", "0 2 * * *")
        assert served() == ({("moving a", "0 2 * * *")}, 4)
        write("moving a", "0 5 * * *"), write("moving b", "0 3 * * *")
        assert served() == ({("moving a", "0 5 * * *"), ("moving b", "0 3 * * *")}, 6)
        first.unlink()
        assert served() == ({("moving b", "0 3 * * *")}, 4)
        write("moving a", "0 5 * * *")
        assert served() == ({("moving a", "0 5 * * *"), ("moving b", "0 3 * * *")}, 6)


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


def test_the_monitor_starts_however_many_runs_are_due(workspace):
    crowded, monitor = deploy(workspace.path, "crowded"), deploy(workspace.path, "watching")
    with get_client(sync_client=True) as client:
        for deployment in [crowded] * 201 + [monitor]:
            client.create_flow_run_from_deployment(deployment)
        flows, worker = {crowded: nightly_flow, monitor: monitor_flow}, Mock()
        Dispatcher(client, flows, 0, {monitor}, lambda: worker).poll()
    assert [call.args[0] for call in worker.take.call_args_list] == [monitor_flow]


@pytest.mark.parametrize(("ending", "is_started_again"), [(Crashed, True), (Cancelled, False)])
def test_the_monitor_starts_a_lost_night_again_and_once(workspace, ending, is_started_again):
    name, now = ending.__name__, datetime.now(UTC)
    deployment = deploy(workspace.path, name, schedule={"cron": "0 2 1 1 *"})
    save_state(Store("runs"), name, AlertState(watched_since=now - timedelta(400)))
    with get_client(sync_client=True) as client:
        lost = client.create_flow_run_from_deployment(deployment)

        def waiting():
            monitor_flow(["audit.yaml"])
            return client.get_scheduled_flow_runs_for_deployments([deployment], datetime.now(UTC))

        assert [run.id for run in waiting()] == [lost.id]
        client.set_flow_run_state(lost.id, ending(), force=True)
        assert len(waiting()) == len(waiting()) == is_started_again


def test_a_night_that_loses_prefect_alerts_and_is_audited_later(workspace, webhook, monkeypatch):
    audit = str(write_audit(workspace.path, applicants(), notify=webhook.url))
    with monkeypatch.context() as patch:
        patch.setattr(nightly, "audit_flow", Mock(side_effect=httpx.ConnectError("refused")))
        with pytest.raises(EvenhandError):
            nightly_flow(audit)
    assert "Prefect's server does not answer." in webhook.alerts[0]["message"]
    nightly_flow(audit)
    assert webhook.kinds == ["crash", "recovery"]
