"""The one store in which joins, queries and the scan set rows aside."""

import gc
import os
import sqlite3
import stat
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand.readers import parts, spill
from evenhand.rows import spill_buffer
from evenhand.rows.intake import take_in
from evenhand.rows.needs import Needs
from evenhand.rows.plan import Request, open_sources
from evenhand.rows.spec import Spec

ROWS = pd.DataFrame({"id": np.arange(4_000) // 2, "sex": ["F", "M"] * 2_000, "hired": 1})
SETTINGS = {"positive": 1, "protected": {"sex": "M"}}


def joined(_):
    (join,) = Spec(**SETTINGS, join={"data": "people", "on": "id"}).join
    spec = Spec(**SETTINGS).model_copy(update={"join": (join.reading(ROWS[["id", "sex"]][::2]),)})
    return open_sources(Request(ROWS[["id"]]), spec, ["sex"])


def queried(folder):
    with closing(sqlite3.connect(folder / "rows.db")) as connection:
        ROWS.to_sql("rows", connection)
    spec = Spec(**SETTINGS, query="select * from rows")
    return open_sources(Request(folder / "rows.db"), spec, ["sex"])


def scanned(_):
    return take_in(ROWS, Spec(**SETTINGS, columns={"prediction": "hired", "id": "id"}), Needs())


def open_under(folder):
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if link.readlink().is_relative_to(folder):
                found.append(os.stat(link))  # noqa: PTH116
    return found


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="It lists open files as Linux does")
@pytest.mark.parametrize("work", [joined, queried, scanned])
def test_spilled_rows_are_in_files_that_no_kill_can_leave_behind(work, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1_000)
    for module in parts, spill_buffer:
        monkeypatch.setattr(module, "BATCH_ROWS", 500)
    held = work(tmp_path)
    assert {(f.st_nlink, stat.S_IMODE(f.st_mode)) for f in open_under(scratch)} == {(0, 0o600)}
    assert not list(scratch.iterdir())
    del held
    gc.collect()
    assert not open_under(scratch)
