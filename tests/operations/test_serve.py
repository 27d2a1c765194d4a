"""`evenhand serve`, with the Prefect server that it starts."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx
import psutil
import pytest

from support.audits import applicants, scored, write_audit
from support.services import BIN, environment, free_port, is_listening, running, wait_for

pytestmark = pytest.mark.slow

EVERY_MINUTE = {"cron": "* * * * *", "retry_delay": "5s", "retries": 100}


class Served:
    def __init__(self, folder):
        self.folder, self.port, self.log = folder, free_port(), folder / "serve.log"
        self.home = folder / "prefect"
        self.options = {"cwd": folder, "env": environment(PREFECT_HOME=str(self.home))}

    def start(self, *audits):
        self.log.write_text("")
        return running(
            BIN / "evenhand", "serve", *audits, "--port", self.port, log=self.log, **self.options
        )

    def wait(self, process):
        wait_for(lambda: "Ctrl-C" in self.log.read_text() or process.poll() is not None)
        assert process.poll() is None, self.log.read_text()

    def command(self, *arguments):
        return subprocess.run(
            [BIN / "evenhand", *map(str, arguments)], capture_output=True, text=True, **self.options
        )

    def post(self, path, body):
        password = (self.home / f"evenhand-{self.port}" / "password").read_text()
        url = f"http://127.0.0.1:{self.port}/api/{path}"

        def answer():  # 503 means that SQLite is busy, and Prefect's own client tries again too.
            response = httpx.post(url, json=body, auth=tuple(password.split(":")), timeout=60)
            return response.status_code != 503 and response

        return wait_for(answer).raise_for_status()

    def flow_runs(self, flow):
        return self.post("flow_runs/filter", {"flows": {"name": {"any_": [flow]}}}).json()


def yesterday():
    return datetime.now(UTC).date() - timedelta(days=1)


def test_a_schedule_fires_waits_for_late_data_and_three_failing_nights_alert_once(
    tmp_path, webhook, manifests
):
    served = Served(tmp_path)
    write_audit(tmp_path, data="{date}.csv", schedule=EVERY_MINUTE, notify=webhook.url)
    days = [yesterday() - timedelta(days=back) for back in (3, 2, 1, 0)]
    for day, rate in zip(days, (0.5, 0.3, 0.3), strict=False):
        applicants(rate).to_csv(tmp_path / f"{day}.csv", index=False)
    assert served.command("run", "audit.yaml", "--date", days[0]).returncode == 0
    with served.start("audit.yaml") as process:
        served.wait(process)
        assert httpx.get(f"http://127.0.0.1:{served.port}/api/hello").status_code == 401
        assert "<html" in httpx.get(f"http://127.0.0.1:{served.port}/", follow_redirects=True).text
        everyone = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        listening = {
            c.laddr.ip for p in everyone for c in p.net_connections() if c.status == "LISTEN"
        }
        assert listening == {"127.0.0.1"}

        wait_for(
            lambda: any(r["state_type"] == "FAILED" for r in served.flow_runs("evenhand-audit")),
            300,
        )
        assert len(manifests()) == 3, "late data is not refused while tries remain"
        applicants(0.3).to_csv(tmp_path / "late.part", index=False)
        (tmp_path / "late.part").rename(tmp_path / f"{days[-1]}.csv")
        wait_for(lambda: len(manifests()) >= 4)
        wait_for(
            lambda: any(
                r["auto_scheduled"] and r["state_type"] == "COMPLETED"
                for r in served.flow_runs("evenhand-nightly")
            ),
            300,
        )
        process.terminate()
        assert process.wait(90) == 0
    assert [(m["date"], m["verdict"]) for m in manifests()[1:4]] == [
        (str(day), "fail") for day in days[1:]
    ]
    assert webhook.kinds == ["failure"]
    assert not is_listening(served.port)
    assert "Traceback" not in served.log.read_text()
    written = [*served.home.rglob("*.*"), served.log, *tmp_path.glob("runs/**/*.*")]
    assert not [p for p in written if p.is_file() and webhook.TOKEN.encode() in p.read_bytes()]


def test_events_start_checks_and_malformed_ones_are_reported(tmp_path, webhook, manifests):
    served = Served(tmp_path)
    rows = scored(0, 6000).assign(new=lambda rows: rows.skill)
    write_audit(
        tmp_path,
        rows,
        columns={"target": "good", "score": "skill"},
        threshold=0,
        notify=webhook.url,
    )
    assert (
        "Start `evenhand serve`"
        in served.command("trigger", "hiring", "--port", served.port).stderr
    )
    with served.start("audit.yaml") as process:
        served.wait(process)
        assert served.command("trigger", "hring", "--port", served.port).returncode == 2
        sent = served.command("trigger", "hiring", "--candidate", "new", "--port", served.port)
        assert sent.returncode == 0, sent.stderr
        assert wait_for(manifests)[0]["decision"] == "promote"
        for count, (name, payload) in enumerate(
            [("hiring", {}), ("hiring", {"candidat": "new"}), ("hring", {})], 1
        ):
            event = {
                "event": "evenhand.model.retrained",
                "resource": {"prefect.resource.id": f"evenhand.audit.{name}"},
            }
            served.post(
                "events",
                [
                    event
                    | {
                        "payload": payload,
                        "id": str(uuid4()),
                        "occurred": datetime.now(UTC).isoformat(),
                    }
                ],
            )
            wait_for(lambda count=count: len(webhook.alerts) == count)
        process.kill()
    for alert, words in zip(
        webhook.alerts, ["--candidate", "Did you mean 'candidate'", "not served"], strict=True
    ):
        assert words in alert["message"]
    wait_for(lambda: not is_listening(served.port), 30)


def test_a_failure_asks_for_a_check_a_refusal_is_not_retried_and_a_kill_is_told(
    tmp_path, webhook, manifests
):
    served = Served(tmp_path)
    rows = applicants(0.3).assign(new=applicants().hired)
    columns = {"target": "good", "prediction": "hired", "candidate": "new"}
    write_audit(tmp_path, rows, columns=columns, check_on="failure")
    yearly = EVERY_MINUTE | {"cron": "0 0 29 2 *"}
    write_audit(tmp_path, file="bad.yaml", name="bad", positive="maybe", schedule=yearly)
    write_audit(
        tmp_path,
        file="slow.yaml",
        name="slow",
        data="never.csv",
        schedule=yearly,
        notify=webhook.url,
    )

    def start(name):
        deployments = served.post(
            "deployments/filter", {"deployments": {"name": {"any_": [name]}}}
        ).json()
        run = served.post(f"deployments/{deployments[0]['id']}/create_flow_run", {}).json()
        return lambda: served.post(
            "flow_runs/filter", {"flow_runs": {"id": {"any_": [run["id"]]}}}
        ).json()[0]

    with served.start("audit.yaml", "bad.yaml", "slow.yaml") as process:
        served.wait(process)
        start("hiring")
        wait_for(lambda: [m["kind"] for m in manifests()] == ["audit", "check"])
        bad = start("bad")
        wait_for(lambda: bad()["state_type"] == "FAILED")
        assert [m["status"] for m in manifests("bad")] == ["refused"]
        slow = start("slow")
        wait_for(lambda: slow()["state_type"] == "RUNNING")
        (victim,) = [
            child
            for child in psutil.Process(process.pid).children()
            if child.environ().get("PREFECT__FLOW_RUN_ID", "").replace("-", "")
            == slow()["id"].replace("-", "")
        ]
        victim.kill()
        wait_for(lambda: webhook.kinds == ["crash"])
    status = served.command("status", "--json")
    problems = {
        line["name"]: line["problems"] for line in map(json.loads, status.stdout.splitlines())
    }
    assert problems == {"hiring": ["failure"], "bad": ["refusal"], "slow": ["crash"]}
