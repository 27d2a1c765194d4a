"""Runs as real processes: on a temporary server, side by side, and killed."""

import random
import subprocess
import time

import httpx
import psutil
import pytest

from evenhand.pipeline.verify import verify_run
from support.audits import applicants, daily_counts, write_audit
from support.services import BIN, environment, free_port, wait_for

pytestmark = pytest.mark.slow


def start(folder, *flags, **variables):
    (folder / "tmp").mkdir(exist_ok=True)
    return subprocess.Popen(
        [BIN / "evenhand", "run", "audit.yaml", *flags],
        cwd=folder,
        env=environment(TMPDIR=str(folder / "tmp"), **variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def server_of(run):
    children = psutil.Process(run.pid).children
    return wait_for(
        lambda: [c for c in children() if "evenhand.flows.server_process" in c.cmdline()]
    )[0]


def assert_all_whole(folder):
    for run in folder.glob("runs/hiring/*"):
        assert verify_run(str(run)).problems == []


def test_the_temporary_server_is_private_quiet_and_gone_afterwards(tmp_path):
    write_audit(tmp_path, applicants(0.3))
    run = start(tmp_path)
    server = server_of(run)
    (address,) = {c.laddr for c in server.net_connections() if c.status == "LISTEN"}
    assert address.ip == "127.0.0.1"
    assert server.environ()["DO_NOT_TRACK"] == "1"
    assert httpx.get(f"http://127.0.0.1:{address.port}/api/hello", timeout=120).status_code == 401
    out, err = run.communicate()
    assert run.returncode == 0, err
    assert "report.html" in out
    assert all(line.endswith("...") for line in err.splitlines()), err
    assert has_ended(server)
    assert not list((tmp_path / "tmp").iterdir())


def test_python_can_run_twice_under_a_notebooks_event_loop(tmp_path):
    write_audit(tmp_path, applicants())
    code = "import asyncio, evenhand\nasync def cell(): print(evenhand.run('audit.yaml').verdict)"
    code += "\nasyncio.run(cell())" * 2
    done = subprocess.run(
        [BIN / "python", "-c", code],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("pass\npass\n", "")


def test_a_server_named_by_a_profile_is_used_and_must_answer(tmp_path):
    write_audit(tmp_path, applicants())
    url = f"http://127.0.0.1:{free_port()}/api"
    (tmp_path / "profiles.toml").write_text(
        f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{url}"\n'
    )
    run = start(tmp_path, PREFECT_HOME=str(tmp_path))
    assert f"{url} does not answer" in run.communicate()[1]
    assert run.returncode == 3


def test_runs_at_once_are_all_kept_and_alert_once(tmp_path, webhook, manifests):
    write_audit(tmp_path, applicants(0.3), notify=webhook.url)
    for run in [start(tmp_path) for _ in range(3)]:
        errors = run.communicate()[1]
        assert run.returncode == 0, errors
    assert (len(manifests()), webhook.kinds) == (3, ["failure"])
    assert_all_whole(tmp_path)


def test_twenty_kills_at_random_moments_lose_nothing(tmp_path, webhook, manifests):
    columns = {"prediction": "hired", "time": "day", "count": "n"}
    write_audit(tmp_path, daily_counts([0.15] * 31), columns=columns, notify=webhook.url)
    chance, staging = random.Random(0), tmp_path / "runs/.evenhand/audits/hiring/staging"
    kept, caught_writing = [], 0
    for kill in range(20):
        run = start(tmp_path, "--date", "2026-01-01..2026-01-31")
        server = server_of(run)
        if kill % 4 == 0:  # Anywhere from start-up on.
            time.sleep(chance.uniform(0, 6))
        else:  # Among the runs, half of the time just as one is being written.
            wait_for(lambda kept=kept: len(manifests()) > len(kept))
            time.sleep(chance.uniform(0, 1.5))
            while kill % 2 and not staging.exists() and run.poll() is None:
                pass
        run.kill()
        run.communicate()
        caught_writing += staging.exists()
        wait_for(lambda server=server: has_ended(server), 30)
        assert manifests()[: len(kept)] == kept
        kept = manifests()
    assert caught_writing, "no kill came while a run was being written"
    last = start(tmp_path, "--date", "2026-01-31")
    errors = last.communicate()[1]
    assert last.returncode == 0, errors
    assert_all_whole(tmp_path)
    assert not staging.exists()
    assert not list((tmp_path / "tmp").iterdir())
    # A kill between sending an alert and noting that it was sent repeats it.
    assert webhook.kinds in (["failure"], ["failure"] * 2)
