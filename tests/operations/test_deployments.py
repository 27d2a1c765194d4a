"""The files in deployments/, used as their comments say."""

import configparser
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from prefect import get_client

from evenhand.audit_file.yaml_file import read_yaml
from evenhand.cli.main import build_parser
from evenhand.flows.connection import using
from evenhand.flows.server import Server, lasting_server, new_password
from support.audits import scored, write_audit
from support.services import BIN, environment, running, wait_for
from support.shared import ROOT

DEPLOYMENTS = ROOT / "deployments"


@pytest.mark.slow
def test_a_worker_runs_every_flow_of_prefect_yaml(tmp_path, manifests):
    rows = scored(0, 6000).assign(new=lambda rows: rows.skill)
    late = {"cron": "0 2 * * *", "retry_delay": "5s"}
    columns = {"target": "good", "score": "skill"}
    audit = write_audit(tmp_path, columns=columns, threshold=0, schedule=late)
    (tmp_path / "server").mkdir()
    with lasting_server(Server(0, new_password(), tmp_path / "server")) as server, using(server):
        variables = {
            "AUDIT_FILE": str(audit),
            "AUDIT_NAME": "hiring",
            "AUDIT_OUT": str(tmp_path / "runs"),
        }
        options = {"cwd": tmp_path, "env": environment(**server.client_settings, **variables)}

        def call(*command):
            done = subprocess.run(
                [BIN / command[0], *command[1:]], capture_output=True, text=True, **options
            )
            assert done.returncode == 0, done.stdout + done.stderr

        header = re.findall(r"^#   (prefect .*)", (DEPLOYMENTS / "prefect.yaml").read_text(), re.M)
        *preparing, worker = (shlex.split(line, comments=True) for line in header)
        (tmp_path / "deployments").symlink_to(DEPLOYMENTS)
        for command in preparing:
            call(*command)
        with running(*worker, log=tmp_path / "worker.log", **options):
            call("prefect", "deployment", "run", "evenhand-nightly/hiring")
            with get_client(sync_client=True) as client:
                wait_for(lambda: "AwaitingRetry" in [r.state_name for r in client.read_flow_runs()])
            rows.to_csv(tmp_path / "data.csv", index=False)
            assert wait_for(manifests)[0]["verdict"] == "pass"
            call("evenhand", "trigger", "hiring", "--candidate", "new", "--wait")
            call("prefect", "deployment", "run", "evenhand-monitor/hiring")
            wait_for(lambda: len(manifests()) == 2 and (tmp_path / "runs/status.html").exists())
        with get_client(sync_client=True) as client:
            (automation,) = client.read_automations()
    assert automation.trigger.match.root == {"prefect.resource.id": "evenhand.audit.hiring"}
    assert manifests()[1]["decision"] == "promote"


def test_the_ci_job_blocks_an_unfair_model(workspace):
    steps = read_yaml(DEPLOYMENTS / "model-gate.yml")["jobs"]["gate"]["steps"]
    command = shlex.split(next(step["run"] for step in steps if step.get("name") == "Gate"))
    write_audit(workspace.path, columns={"target": "good", "score": "skill"}, threshold=0)
    rows = scored(0, 6000)
    for handicap, code in ((0, 0), (1, 1)):
        rows.assign(candidate=rows.skill - handicap * (rows.sex == "Female")).to_csv(
            "holdout.csv", index=False
        )
        assert workspace.cli(*command[1:]).code == code
    assert len(list(Path().glob(steps[-1]["with"]["path"]))) == 2
    caches = [step["with"] for step in steps if step.get("uses", "").startswith("actions/cache")]
    assert [cache["path"] for cache in caches] == [command[command.index("--out") + 1]] * 2
    assert "fail-on-cache-miss" in caches[0]


def test_the_systemd_unit_serves_into_its_state_directory():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DEPLOYMENTS / "evenhand.service")
    arguments = build_parser().parse_args(shlex.split(unit["Service"]["ExecStart"])[1:])
    assert arguments.execute.__module__ == "evenhand.cli.serve"
    assert arguments.out.startswith(f"/var/lib/{unit['Service']['StateDirectory']}/")
    assert unit["Service"]["OOMPolicy"] == "continue"


def test_the_image_holds_the_whole_package_and_serves():
    lines = [line.split(maxsplit=1) for line in (DEPLOYMENTS / "Dockerfile").open() if line.strip()]
    copied = {path for word, *rest in lines if word == "COPY" for path in rest[0].split()[:-1]}
    linked = {
        path.resolve().name for path in (ROOT / "src/evenhand").iterdir() if path.is_symlink()
    }
    assert linked | {"src", "pyproject.toml", "README.md", "LICENSE"} <= copied
    assert all((ROOT / path).exists() for path in copied if path[0] not in "-/")
    command = next(json.loads(rest[0]) for word, *rest in lines if word == "CMD")
    assert build_parser().parse_args(command).execute.__module__ == "evenhand.cli.serve"
