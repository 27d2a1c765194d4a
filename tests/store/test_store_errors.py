"""A store that cannot say what it holds is never taken to hold nothing."""

import errno
import shutil
from datetime import UTC, datetime
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from evenhand.cli.main import main
from evenhand.errors import RefusedError
from evenhand.modeling.deployed import find_champion
from evenhand.monitoring.catch_up import days_to_audit
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.stages import StageRunner
from evenhand.status.audits import audit_statuses
from evenhand.store.run_folder import StoreError
from evenhand.store.store import Store
from support.nights import PASS, TIMED, day

STORED = Path(__file__).parent / "format-1" / "runs"


class Throttled(MemoryFileSystem):
    """Answers for the paths that end in `failing` as s3fs does on a 503."""

    protocol = "throttled"
    store, pseudo_dirs, failing = {}, [""], "nothing"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("throttled://"))

    def _answer(self, path):
        if path.endswith(self.failing):
            raise OSError(errno.EBUSY, "Service Unavailable: https://host/?signature=secret")

    def ls(self, path, **options):
        self._answer(path)
        return super().ls(path, **options)

    def info(self, path, **options):
        self._answer(path)
        return super().info(path, **options)

    def cat_file(self, path, **options):
        self._answer(path)
        return super().cat_file(path, **options)


@pytest.fixture
def store():
    fsspec.register_implementation("throttled", Throttled)
    store = Store("throttled://runs")
    for file in filter(Path.is_file, STORED.rglob("*")):
        store.system.pipe_file(f"/runs/{file.relative_to(STORED)}", file.read_bytes())
    return store


@pytest.mark.parametrize("failing", ["manifest.json", "state.json", ".parquet", "daily", "runs"])
def test_status_is_an_error(store, monkeypatch, capsys, failing):
    assert audit_statuses(store, datetime.now(UTC))[0].problems == ["failure"]
    monkeypatch.setattr(Throttled, "failing", failing)
    assert main(["status", "--out", "throttled://runs"]) == 3
    printed = capsys.readouterr()
    assert "The store could not be read" in printed.err
    assert "secret" not in printed.err
    assert not printed.out


def test_a_run_that_cannot_be_read_is_not_absent(store, monkeypatch):
    monkeypatch.setattr(Throttled, "failing", "manifest.json")
    with pytest.raises(StoreError):
        store.newest_recorded("daily")


def test_the_champion_is_not_taken_to_be_absent(store, monkeypatch):
    monkeypatch.setattr(Throttled, "failing", "manifest.json")
    with pytest.raises(StoreError):
        find_champion(store, "gate")


def test_a_champion_whose_manifest_was_deleted_is_not_passed_over(tmp_path):
    shutil.copytree(STORED / "gate", tmp_path / "gate")
    next(tmp_path.glob("gate/*/manifest.json")).unlink()
    with pytest.raises(RefusedError, match="is missing"):
        find_champion(Store(str(tmp_path)), "gate")


@pytest.mark.parametrize("failing", ["manifest.json", "counts.parquet", "daily"])
def test_the_history_is_not_taken_to_be_empty(store, nights, monkeypatch, failing):
    path = nights.edit(name="daily", data="d.csv", columns=TIMED)
    PASS.assign(day=day(21)).to_csv(nights.folder / "d.csv", index=False)
    monkeypatch.setattr(Throttled, "failing", failing)
    with pytest.raises(StoreError):
        examine(make_job("audit", str(path), out="throttled://runs"), StageRunner())


def test_missed_days_are_not_taken_to_be_none(store, nights, monkeypatch):
    nights.edit(name="daily", schedule={"cron": "0 2 * * *"})
    scheduled = datetime(2026, 1, 23, 2, tzinfo=UTC)
    assert days_to_audit(store, nights.audit, scheduled) == [day(21), day(22)]
    monkeypatch.setattr(Throttled, "failing", "manifest.json")
    with pytest.raises(StoreError):
        days_to_audit(store, nights.audit, scheduled)
