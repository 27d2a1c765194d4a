"""Thirty small audits that are due together under `serve`, against thirty single runs."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from benchmarks.harness import EVENHAND, measure, report_ratio, write_json
from benchmarks.start_up import AUDIT, small_log
from evenhand.flows.connection import using
from evenhand.flows.server import Server

AUDITS = 30


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_audits(folder / "audits")
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
        options = {"cwd": folder, "env": environment | {"PREFECT_HOME": name}}
        command = [EVENHAND, "serve", "audits", "--port", "0", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as serve:
            try:
                _compare(psutil.Process(serve.pid), json.loads(serve.stdout.readline()), options)
            finally:
                serve.terminate()


def _write_audits(folder: Path) -> None:
    folder.mkdir()
    for number in range(AUDITS):
        small_log(number).to_csv(folder / f"{number}.csv", index=False)
        audit = AUDIT | {"name": f"model-{number}", "data": f"{number}.csv"}
        write_json(folder / f"{number}.yaml", audit)


def _compare(serve: psutil.Process, served: dict[str, str], options: dict) -> None:
    password = Path(served["password_in"]).read_text()
    server = Server(urlsplit(served["url"]).port, password, Path())
    time.sleep(3)  # For the server to finish starting its services.
    options = options | {"env": options["env"] | server.client_settings}
    single = [EVENHAND, "run", "audits/0.yaml", "--out", "single"]
    seconds, memory = measure(*single, tries=4, **options)
    idle = _mebibytes(serve)

    with using(server):
        due = _make_all_due()
    peak, manifests = idle, "runs/*/*/manifest.json"
    while len(list(options["cwd"].glob(manifests))) < AUDITS:
        if datetime.now(UTC) > due + timedelta(minutes=10):
            raise SystemExit("The audits did not finish.")
        peak = max(peak, _mebibytes(serve))
        time.sleep(0.25)
    fleet = (datetime.now(UTC) - due).total_seconds()
    name = f"{AUDITS} audits due together, against {AUDITS} times the best single run"
    report_ratio(name, fleet, AUDITS * seconds, at_most=1 / 3)
    report_ratio("Memory that they add to serve, against one run", peak - idle, memory, unit="MiB")
    print(f"serve and its Prefect server, idle: {idle:.0f} MiB")


def _make_all_due() -> datetime:
    from prefect import get_client
    from prefect.states import Scheduled

    with get_client(sync_client=True) as client:
        names = [f"evenhand-nightly/model-{number}" for number in range(AUDITS)]
        deployments = [client.read_deployment_by_name(name).id for name in names]
        due = datetime.now(UTC) + timedelta(seconds=3)
        for deployment in deployments:
            client.create_flow_run_from_deployment(deployment, state=Scheduled(scheduled_time=due))
    return due


def _mebibytes(root: psutil.Process) -> float:
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


if __name__ == "__main__":
    main()
