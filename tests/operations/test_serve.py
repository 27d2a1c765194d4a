"""`evenhand serve`, with the Prefect server that it starts."""

import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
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
    def __init__(self, folder, **variables):
        self.folder, self.port, self.log = folder, free_port(), folder / "serve.log"
        self.home = folder / "prefect"
        self.options = {"cwd": folder, "env": environment(PREFECT_HOME=str(self.home), **variables)}

    def start(self, *audits):
        self.log.write_text("")
        return running(
            BIN / "evenhand", "serve", *audits, "--port", self.port, log=self.log, **self.options
        )

    def wait(self, process, starts=1):
        def is_over():
            return self.log.read_text().count("Ctrl-C") == starts or process.poll() is not None

        wait_for(is_over, 300)
        assert process.poll() is None, self.log.read_text()

    def command(self, *arguments):
        return subprocess.run(
            [BIN / "evenhand", *map(str, arguments)], capture_output=True, text=True, **self.options
        )

    def post(self, path, body):
        password = (self.home / f"evenhand-{self.port}" / "password").read_text()
        url = f"http://127.0.0.1:{self.port}/api/{path}"
        auth = tuple(password.split(":"))
        while (answer := httpx.post(url, json=body, auth=auth, timeout=120)).status_code == 503:
            time.sleep(float(answer.headers["Retry-After"]))
        return answer.raise_for_status()

    def start_night(self, name):
        """Returns a function that reads the flow run."""
        found = {"deployments": {"name": {"any_": [name]}}, "flows": {"name": {"like_": "nightly"}}}
        (deployment,) = self.post("deployments/filter", found).json()
        run = self.post(f"deployments/{deployment['id']}/create_flow_run", {}).json()
        only_it = {"flow_runs": {"id": {"any_": [run["id"]]}}}
        return lambda: self.post("flow_runs/filter", only_it).json()[0]

    def trigger(self, *arguments):
        return self.command("trigger", *arguments, "--port", self.port)

    def flow_runs(self, flow):
        return self.post("flow_runs/filter", {"flows": {"name": {"any_": [flow]}}}).json()


def children(process, module):
    return [
        child
        for child in psutil.Process(process.pid).children()
        if child.status() != psutil.STATUS_ZOMBIE and f"evenhand.flows.{module}" in child.cmdline()
    ]


def yesterday():
    return datetime.now(UTC).date() - timedelta(days=1)


def test_a_schedule_fires_waits_for_late_data_and_three_failing_nights_alert_once(
    tmp_path, webhook, manifests
):
    served = Served(tmp_path)
    write_audit(tmp_path, data="{date}.csv", schedule=EVERY_MINUTE, notify=webhook.url)
    days = [yesterday() - timedelta(days=back) for back in (3, 2, 1, 0)]
    for day, rate in zip(days, (0.5, 0.3, 0.3), strict=False):
        applicants(rate).assign(export=day).to_csv(tmp_path / f"{day}.csv", index=False)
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
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        served = Served(tmp_path, HTTP_PROXY=f"http://127.0.0.1:{proxy.getsockname()[1]}")
        served.options["env"] |= {"NO_PROXY": "", "no_proxy": ""}
        exercise_events(served, webhook, manifests)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def exercise_events(served, webhook, manifests):
    rows = scored(0, 6000)
    rows = rows.assign(new=rows.skill, unfair=rows.skill - (rows.sex == "Female"))
    scores = {"columns": {"target": "good", "score": "skill"}, "threshold": 0}
    write_audit(served.folder, rows, notify=webhook.url, **scores)
    write_audit(served.folder, file="other.yaml", name="other", **scores)
    assert "Start `evenhand serve`" in served.trigger("hiring").stderr
    with served.start("audit.yaml", "other.yaml") as process:
        served.wait(process)
        sent = served.trigger("hiring", "--candidate", "new")
        assert sent.returncode == 0, sent.stderr
        assert wait_for(manifests)[0]["decision"] == "promote"
        blocked = served.trigger("hiring", "--candidate", "unfair", "--wait", "--json")
        assert (blocked.returncode, json.loads(blocked.stdout)["decision"]) == (1, "block")
        refused = served.trigger("hiring", "--wait")
        assert (refused.returncode, "--candidate" in refused.stderr) == (2, True)
        for count, (name, payload) in enumerate([("hiring", {"candidat": 1}), ("hring", {})], 3):
            event = {
                "event": "evenhand.model.retrained",
                "resource": {"prefect.resource.id": f"evenhand.audit.{name}"},
                "payload": payload,
                "id": str(uuid4()),
                "occurred": datetime.now(UTC).isoformat(),
            }
            served.post("events", [event])
            wait_for(lambda count=count: len(webhook.alerts) == count)
        process.kill()
    expected = ["unfair", "--candidate", "Did you mean 'candidate'", "not served"]
    for alert, words in zip(webhook.alerts, expected, strict=True):
        assert words in alert["message"]
    assert manifests("other") == []
    wait_for(lambda: not is_listening(served.port), 60)

    with served.start("other.yaml") as process:
        served.wait(process)
        assert served.trigger("hring", "--candidate", "new").returncode == 2
        children(process, "server_process")[0].kill()
        served.wait(process, starts=2)
        assert served.trigger("other", "--candidate", "new", "--wait").returncode == 0


def test_a_folder_is_served_one_run_at_a_time_and_kills_are_told(tmp_path, webhook, manifests):
    served, audits = Served(tmp_path), tmp_path / "audits"
    audits.mkdir()
    rows = applicants(0.3).assign(new=applicants().hired)
    columns = {"target": "good", "prediction": "hired", "candidate": "new"}
    write_audit(audits, rows, columns=columns, check_on="failure")
    yearly = {"cron": "0 0 29 2 *", "retry_delay": "1h"}
    write_audit(audits, file="bad.yaml", name="bad", positive="maybe", schedule=yearly)
    write_audit(audits, file="late.yaml", name="late", data="never.csv", schedule=yearly)
    write_audit(audits, file="misspelt.yaml", name="misspelt", polcy={}, notify=webhook.url)
    (audits / "policy.yaml").write_text("policy: {metrics: pp}")

    with socket.create_server(("127.0.0.1", 0)) as silent:  # A read from it never ends.
        data = f"http://127.0.0.1:{silent.getsockname()[1]}/data.csv"
        stuck = {"name": "stuck", "data": data, "columns": columns, "notify": webhook.url}
        write_audit(audits, file="stuck.yaml", **stuck)
        silent.settimeout(180)
        metrics = free_port()
        with served.start("audits", "--limit", 1, "--metrics-port", metrics) as process:
            served.wait(process)
            assert webhook.kinds == ["refusal"]
            assert "policy.yaml" not in served.log.read_text()
            late = served.start_night("late")
            wait_for(lambda: late()["state_name"] == "DataLate")
            assert late()["name"] == f"late nightly {yesterday()}"
            served.start_night("hiring")
            wait_for(lambda: [m["kind"] for m in manifests()] == ["audit", "check"])

            night = served.start_night("stuck")
            with silent.accept()[0]:
                bad = served.start_night("bad")
                time.sleep(5)
                assert bad()["state_type"] == "SCHEDULED", "the one slot is taken"
                kill_reader(process, silent)
            wait_for(lambda: webhook.kinds == ["refusal", "crash"])
            assert night()["state_type"] == "CRASHED"
            wait_for(lambda: bad()["state_type"] == "FAILED")
            assert [m["status"] for m in manifests("bad")] == ["refused"]

            with ThreadPoolExecutor() as threads:
                waiting = threads.submit(served.trigger, "stuck", "--wait")
                with silent.accept()[0]:
                    kill_reader(process, silent)
            assert waiting.result().returncode == 3
            wait_for(lambda: webhook.kinds == ["refusal", "crash", "crash"])
            assert 'audit="hiring"' in httpx.get(f"http://127.0.0.1:{metrics}", timeout=60).text
    status = served.command("status", "--json")
    problems = {
        line["name"]: line["problems"] for line in map(json.loads, status.stdout.splitlines())
    }
    assert problems == {
        "hiring": ["failure"],
        "bad": ["refusal"],
        "misspelt": ["refusal"],
        "stuck": ["crash"],
    }


def kill_reader(process, server):
    (reader,) = [
        worker
        for worker in children(process, "worker")
        if any(link.raddr == server.getsockname() for link in worker.net_connections())
    ]
    reader.kill()
