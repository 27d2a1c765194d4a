"""An object store for the runs, and a Dask cluster for the work."""

import threading
from contextlib import ExitStack
from pathlib import Path

import fsspec
import pandas as pd
import pytest
from deltalake import write_deltalake
from distributed import Client
from pandas.testing import assert_frame_equal

from evenhand.errors import EvenhandError, RefusedError
from evenhand.readers.source import open_source
from evenhand.status.prometheus import metrics_text
from evenhand.store.store import Store
from support.audits import applicants, scored
from support.services import BIN, environment, free_port, is_listening, running, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    settings = {"endpoint_url": endpoint, "key": "test", "secret": "test"}
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with running(
        BIN / "moto_server", "--host", "127.0.0.1", "--port", port, log=tmp_path / "s3.log"
    ):
        wait_for(lambda: is_listening(port))
        system = fsspec.filesystem("s3", use_listings_cache=False)
        system.mkdir("audits")
        yield system


def test_runs_can_live_on_s3(workspace, bucket, webhook):
    out = "--out", "s3://audits/runs"
    runs = [workspace.run(applicants(0.3), *out, notify=webhook.url) for _ in range(2)]
    run_dir = runs[1].manifest["run_dir"]
    assert run_dir.startswith("s3://audits/runs/hiring/")
    assert webhook.kinds == ["failure"]
    assert workspace.cli("verify", run_dir).code == 0
    bucket.pipe("audits/runs/hiring/29990101T000000.000000Z_audit/counts.parquet", b"cut off")
    status = workspace.cli("status", *out, "--json")
    assert (status.code, status.manifest["run_dir"]) == (1, run_dir)
    assert bucket.exists("audits/runs/status.html")
    assert not (workspace.path / "runs").exists()


def test_a_bucket_is_pruned_scraped_cheaply_and_missed_when_it_goes(workspace, bucket, tmp_path):
    out = "s3://audits/runs"
    for day in ("2024-01-01", "2025-01-01", "2025-01-02"):
        workspace.run(applicants(), "--out", out, "--date", day, "--no-prefect")
    store = Store(out)
    assert workspace.cli("prune", "--out", out, "--keep", "1d").code == 0
    assert [str(run.day) for run in store.runs("hiring")] == ["2025-01-01", "2025-01-02"]

    before = (tmp_path / "s3.log").read_text().count("/hiring/")
    assert 'audit="hiring"' in metrics_text(store)
    assert (tmp_path / "s3.log").read_text().count("/hiring/") - before <= 2 * 3  # HEAD and GET

    store.mark()
    bucket.rm("audits", recursive=True)
    with pytest.raises(EvenhandError, match="The runs are gone"):
        metrics_text(store)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and its two workers' processes by name."""
    port, options = (
        free_port(),
        {"log": tmp_path / "dask.log", "env": environment(), "cwd": tmp_path},
    )
    address = f"tcp://127.0.0.1:{port}"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:
        stack.enter_context(running(BIN / "dask", "scheduler", "--port", port, *local, **options))
        worker = BIN / "dask", "worker", address, "--no-nanny", "--nthreads", 1, *local
        workers = {
            name: stack.enter_context(running(*worker, "--name", name, **options))
            for name in ("first", "second")
        }
        yield address, workers


def kill_a_busy_worker(client, workers, killed):
    def busy_with_our_work():
        names = {
            address: about["name"] for address, about in client.scheduler_info()["workers"].items()
        }
        return [
            names[a]
            for a, keys in client.processing().items()
            if any("call" in str(k) for k in keys)
        ]

    name = wait_for(busy_with_our_work)[0]
    workers[name].kill()
    killed.append(name)


@pytest.mark.parametrize("study", [False, True], ids=["counting", "study"])
def test_a_cluster_that_loses_a_worker_gives_a_local_runs_tables(workspace, cluster, study):
    address, workers = cluster
    (workspace.path / "parts").mkdir()
    for part in range(1 if study else 60):
        scored(part, 3000 if study else 100_000, shift=0.5).to_parquet(f"parts/{part:03}.parquet")
    contract = {"columns": {"skill": {"range": [-3, 3], "severity": "warning"}}}
    settings = {
        "data": "parts",
        "contract": contract,
        "columns": {"target": "good", "score": "skill"},
        "threshold": 0,
    }
    tables = ["validation", "counts", "parity", "overall"]
    if study:
        settings["mitigation"] = {"sensitive": "sex", "repeats": 100}
        tables += ["repeats", "improvement"]
    with Client(address, timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        killed = []
        killer = threading.Thread(target=kill_a_busy_worker, args=(client, workers, killed))
        killer.start()
        spread = workspace.run(None, "--dask", address, **settings)
        killer.join()
    assert (spread.code, len(killed)) == (0, 1), spread.err
    local = workspace.run(**settings)
    for name in tables:
        assert_frame_equal(spread.table(name), local.table(name))


def test_a_cluster_audits_joined_tables(workspace, cluster):
    rows = scored(0, 5000, shift=0.5).reset_index(names="case")
    write_deltalake("log", rows[["case", "skill"]])
    rows[["case", "sex", "good"]].sample(4900, random_state=0).to_csv("people.csv")
    settings = {"data": "log", "columns": {"target": "good", "score": "skill"}, "threshold": 0}
    join = {"data": "people.csv", "on": "case"}
    spread = workspace.run(None, "--dask", cluster[0], join=join, **settings)
    assert spread.code == 0, spread.err
    assert spread.manifest["joins"][0]["matched"] == 4900
    assert_frame_equal(spread.table("parity"), workspace.run(join=join, **settings).table("parity"))


def test_a_cluster_explains_a_gap_as_a_local_run_does(workspace, cluster):
    rows = scored(0, 6000, shift=0.5).assign(shift=lambda rows: rows["id"] % 3)
    rows["skill"] -= (rows["sex"] == "Female") & (rows["shift"] == 0)
    Path("parts").mkdir()
    for part, own in rows.groupby(rows["id"] // 2000):
        own.to_parquet(f"parts/{part}.parquet")
    settings = {"data": "parts", "columns": {"target": "good", "score": "skill"}, "threshold": 0}
    settings |= {"search": "shift", "controls": ["shift", "good"]}
    spread, local = workspace.run(None, "--dask", cluster[0], **settings), workspace.run(**settings)
    assert "shift = 0" in set(spread.table("subgroups")["subgroup"])
    for name in ("score_parity", "calibration", "sweep", "subgroups", "adjusted", "drivers"):
        assert_frame_equal(spread.table(name), local.table(name))


def test_a_delta_table_on_s3_gives_its_live_rows(bucket, monkeypatch):
    variables = {
        "AWS_ENDPOINT_URL": bucket.endpoint_url,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for numbers, mode in ([1, 2], "error"), ([3, 4], "overwrite"):
        rows = pd.DataFrame({"n": numbers, "site": ["a", "b"]})
        write_deltalake("s3://audits/lake/log", rows, mode=mode, partition_by="site")
    for location, live in ("log", [3, 4]), ("log/site=b/", [4]):
        assert open_source(f"s3://audits/lake/{location}", ["n"]).read()["n"].to_pylist() == live
    with pytest.raises(RefusedError, match="deleted rows"):
        open_source("s3://audits/lake/*/site=b/*.parquet", ["n"])
