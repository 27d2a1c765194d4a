"""A small fleet under `serve`, watched by a real Prometheus, while its parts break in turn."""

import json
import shutil
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from evenhand.flows.server import Server, lasting_server, new_password
from evenhand.monitoring.delivery import send_alerts
from support.nights import FAIL, PASS, Nights, day
from support.services import BIN, environment, free_port, running, wait_for
from support.shared import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed."),
]


class Scene:
    def __init__(self, folder, webhook):
        self.folder, self.webhook = folder, webhook
        self.metrics, self.prometheus = free_port(), free_port()
        self.now = datetime.now(UTC)
        yesterday = (self.now.date() - day(0)).days - 1
        self.nights = range(yesterday - 2, yesterday + 1)
        (folder / "audits").mkdir()

    def prepare(self, name, first, then):
        """An audit that has been watched for a week, with one night on record and two to come."""
        schedule = {"cron": "0 0 * * *", "retry_delay": "5s", "retries": 100, "grace": "2d"}
        settings = {"name": name, "schedule": schedule, "notify": self.webhook.url}
        audit = Nights(self.folder / name, settings, self.folder / "runs")
        audit.run(self.nights[0], first)
        since = self.now - timedelta(7)
        send_alerts(audit.store, audit.audit, lambda state: setattr(state, "watched_since", since))
        for number in self.nights[1:]:
            then.assign(export=number).to_csv(audit.folder / f"{day(number)}.csv", index=False)

    def serve(self, name):
        (self.folder / name).rename(self.folder / "audits" / name)

    def is_audited(self, name):
        days = {run.name.rpartition("_")[2] for run in self.folder.glob(f"runs/{name}/*")}
        return days == {str(day(number)) for number in self.nights}

    def heard(self, name):
        titles = (alert["title"].split(": ") for alert in self.webhook.alerts)
        return [kind for _, audit, kind in titles if audit == name]

    def alert(self, rule, audit=None):
        """When a rule's alert became active, if it is."""
        with suppress(httpx.HTTPError, ValueError):
            answer = httpx.get(f"http://127.0.0.1:{self.prometheus}/api/v1/alerts", trust_env=False)
            for one in answer.json()["data"]["alerts"]:
                if (one["labels"]["alertname"], one["labels"].get("audit")) == (rule, audit):
                    return one["activeAt"]
        return None

    def watched(self):
        target = {"targets": [f"127.0.0.1:{self.metrics}"]}
        settings = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
            "rule_files": [str(ROOT / "deployments/prometheus-rules.yml")],
            "scrape_configs": [{"job_name": "evenhand", "static_configs": [target]}],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(settings))
        flags = (
            f"--config.file={self.folder}/prometheus.yml",
            f"--storage.tsdb.path={self.folder}/tsdb",
            f"--web.listen-address=127.0.0.1:{self.prometheus}",
        )
        return running("prometheus", *flags, log=self.folder / "prometheus.log")


def is_idle(server):
    """A run goes on for a moment after its folder appears."""
    under_way = {"flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}}
    access = {"auth": tuple(server.password.split(":", 1)), "trust_env": False, "timeout": 60}
    return httpx.post(f"{server.url}/api/flow_runs/count", json=under_way, **access).json() == 0


def test_each_breakage_is_heard_of_none_resolves_an_alert_and_no_night_is_lost(tmp_path, webhook):
    scene, names = Scene(tmp_path, webhook), ("unfair", "store", "prefect", "destination")
    for name, first, then in zip(
        names, (FAIL, PASS, PASS, PASS), (FAIL, PASS, PASS, FAIL), strict=True
    ):
        scene.prepare(name, first, then)
    scene.serve("unfair")
    (tmp_path / "server").mkdir()
    wanted = Server(free_port(), new_password(), tmp_path / "server")
    command = BIN / "evenhand", "serve", "audits", "--metrics-port", scene.metrics
    options = {"cwd": tmp_path, "env": environment(**wanted.client_settings)}

    with ExitStack() as prefect, ExitStack() as stack:
        prefect.enter_context(lasting_server(wanted)).wait()
        stack.enter_context(scene.watched())
        serve = stack.enter_context(running(*command, log=tmp_path / "serve.log", **options))
        wait_for(lambda: scene.is_audited("unfair") and is_idle(wanted))
        failing_since = wait_for(lambda: scene.alert("EvenhandAuditFails", "unfair"))
        wait_for(lambda: not scene.alert("EvenhandDown"))

        (tmp_path / "runs").rename(tmp_path / "unmounted")
        scene.serve("store")
        wait_for(lambda: scene.alert("EvenhandDown") and "crash" in scene.heard("unfair"))
        assert "The runs are gone" in webhook.alerts[-1]["message"]
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
        (tmp_path / "unmounted").rename(tmp_path / "runs")
        wait_for(lambda: scene.is_audited("store") and not scene.alert("EvenhandDown"))

        prefect.close()
        scene.serve("prefect")
        wait_for(lambda: scene.alert("EvenhandAuditIsNotRunning", "prefect"))
        prefect.enter_context(lasting_server(wanted))
        wait_for(lambda: scene.heard("prefect") == ["crash", "recovery"])

        file = tmp_path / "audits/unfair/audit.yaml"
        text = file.read_text()
        file.write_text("name: [")
        wait_for(lambda: scene.alert("EvenhandAuditIsNotRunning", "unfair"))
        assert scene.heard("unfair") == ["failure", "crash", "refusal"]

        webhook.is_down = True
        scene.serve("destination")
        wait_for(lambda: scene.alert("EvenhandAlertsAreStuck", "destination"))
        webhook.is_down = False
        file.write_text(text)
        wait_for(lambda: scene.heard("destination") == ["failure"])
        wait_for(lambda: not scene.alert("EvenhandAuditIsNotRunning", "unfair"))

        wait_for(lambda: all(map(scene.is_audited, names)))
        assert scene.alert("EvenhandAuditFails", "unfair") == failing_since
        assert "recovery" not in scene.heard("unfair")
        assert serve.poll() is None
