"""A store that cannot say what it holds is never taken to hold nothing."""

import errno
from datetime import UTC, datetime
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from evenhand.cli.main import main
from evenhand.monitoring.status import audit_statuses
from evenhand.store.run_folder import StoreError
from evenhand.store.store import Store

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
