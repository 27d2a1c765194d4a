"""Real Delta and Iceberg tables, each of which has been overwritten."""

import pickle  # noqa: TID251
import shutil
import sys
import threading
from datetime import UTC, date, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

from evenhand.errors import DataAbsentError, DataNotReadyError, RefusedError
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import open_source
from evenhand.readers.values import Window

DAYS = [date(2026, 3, day) for day in (1, 2, 3)]


def rows(first):
    """A row for each day, at 02:00 UTC, and one without a time."""
    return pa.table(
        {
            "n": range(first, first + 4),
            "day": [*DAYS, None],
            "text": [*map(str, DAYS), None],
            "At": [*(datetime(2026, 3, day, 2, tzinfo=UTC) for day in (1, 2, 3)), None],
        }
    )


def numbers(location, **settings):
    source = open_source(location, ["n"], **settings)
    copies = pickle.loads(pickle.dumps(source.parts))
    return sorted(n for part in copies for batch in part.batches() for n in batch["n"].to_pylist())


def delta(folder, partition="day", **configuration):
    for first, mode in (0, "error"), (10, "overwrite"):
        write_deltalake(
            folder, rows(first), mode=mode, partition_by=partition, configuration=configuration
        )
    return folder


def iceberg(folder, partition="day"):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("hr")
    table = catalog.create_table("hr.log", rows(0).schema)
    with table.update_spec() as spec:
        spec.add_identity(partition)
    table.append(rows(0))
    table.overwrite(rows(10))
    return folder / "hr" / "log", table


@pytest.fixture(params=["delta", "iceberg"])
def make(request, tmp_path):
    if request.param == "delta":
        return lambda partition="day": delta(tmp_path / "log.delta", partition)
    return lambda partition="day": iceberg(tmp_path, partition)[0]


def test_only_live_rows_are_read(make):
    table = make()
    assert numbers(table) == numbers(f"file://{table}/") == [10, 11, 12, 13]
    with pytest.raises(RefusedError, match="no column 'm'"):
        open_source(table, ["m"])


@pytest.mark.parametrize(
    ("partition", "column", "zone", "expected"),
    [
        ("day", "day", "UTC", [11, 13]),
        ("text", "text", "UTC", [11, 13]),
        ("day", "at", "UTC", [11, 13]),
        ("day", "at", "America/New_York", [12, 13]),
    ],
)
def test_only_the_windows_files_are_read(make, partition, column, zone, expected):
    table, window = make(partition), Window(column, DAYS[1], DAYS[1])
    for file in table.rglob("*=2026-03-01/*.parquet"):
        file.unlink()
    assert numbers(table, window=window, options=ReadOptions(timezone=zone)) == expected
    with pytest.raises(DataNotReadyError):
        numbers(table)


def test_a_window_without_files_has_columns_and_no_rows(tmp_path):
    write_deltalake(tmp_path, rows(0).slice(0, 3), partition_by="day")
    source = open_source(tmp_path, ["n"], window=Window("day", date(2027, 1, 1), date(2027, 1, 1)))
    assert source.read().to_pydict() == {"n": []}


def test_the_fingerprint_names_the_snapshot_and_follows_the_windows_rows(tmp_path):
    def fingerprint(day):
        return open_source(tmp_path, ["n"], window=Window("day", day, day)).fingerprints()[0]

    delta(tmp_path)
    before = [fingerprint(day) for day in DAYS[:2]]
    write_deltalake(tmp_path, rows(20).slice(1, 1), mode="append")
    after = [fingerprint(day) for day in DAYS[:2]]
    assert [found["snapshot"] for found in before + after] == ["1", "1", "2", "2"]
    assert before[0]["sha256"] == after[0]["sha256"]
    assert before[1]["sha256"] != after[1]["sha256"]


@pytest.mark.parametrize(
    "within", ["day=2026-03-02", "day=2026-03-02/*.parquet", "*02/", "**/day=*2/*"]
)
def test_part_of_a_delta_table_gives_its_live_rows(tmp_path, within):
    assert numbers(f"{delta(tmp_path)}/{within}") == [11]


def test_a_delta_partition_with_no_live_rows_is_absent(tmp_path):
    DeltaTable(delta(tmp_path)).delete("n = 11")
    with pytest.raises(DataAbsentError, match="no live rows"):
        numbers(tmp_path / "day=2026-03-02")


@pytest.mark.parametrize(
    "feature", [{"delta.enableDeletionVectors": "true"}, {"delta.columnMapping.mode": "name"}]
)
def test_delta_features_that_need_its_own_engine(tmp_path, feature):
    DeltaTable(delta(tmp_path, **feature)).delete("n = 10")
    assert numbers(tmp_path) == [11, 12, 13]
    assert numbers(tmp_path, window=Window("day", DAYS[1], DAYS[1])) == [11, 13]
    with pytest.raises(RefusedError, match="table's own folder"):
        numbers(tmp_path / "**/*.parquet")


def test_a_column_that_older_files_lack_is_empty_there(tmp_path):
    write_deltalake(tmp_path, pa.table({"n": [1]}))
    write_deltalake(
        tmp_path, pa.table({"n": [2], "sex": ["F"]}), mode="append", schema_mode="merge"
    )
    found = open_source(tmp_path, ["sex", "n"]).read().sort_by("n")
    assert found["sex"].to_pylist() == [None, "F"]


@pytest.mark.parametrize("location", ["lake", "lake/*/day=2026-03-02/*.parquet", "link"])
def test_a_delta_tables_files_are_never_read_as_plain_files(tmp_path, location):
    (tmp_path / "link").symlink_to(delta(tmp_path / "lake" / "log") / "day=2026-03-02")
    with pytest.raises(RefusedError, match="deleted rows"):
        numbers(tmp_path / location)


def test_an_iceberg_tables_files_are_never_read_as_plain_files(tmp_path):
    root, _ = iceberg(tmp_path)
    for location in root / "data", root / "data/day=2026-03-02", root / "**/*.parquet", root.parent:
        with pytest.raises(RefusedError, match=r"\(Iceberg\) whose files hold deleted rows"):
            numbers(location)


def test_plain_files_near_a_table_are_plain(tmp_path):
    (delta(tmp_path / "log") / "extra.csv").write_text("n\n5\n")
    assert open_source(tmp_path / "log/extra.csv", ["n"]).read()["n"].to_pylist() == ["5"]
    for folder in "data", "metadata":
        (tmp_path / folder).mkdir()
        pq.write_table(rows(0), tmp_path / folder / "a.parquet")
    assert numbers(tmp_path / "data") == [0, 1, 2, 3]


def test_iceberg_after_a_rename_and_by_its_metadata_file(tmp_path):
    root, table = iceberg(tmp_path)
    earlier = table.metadata_location
    table.delete("n = 10")
    with table.update_schema() as schema:
        schema.rename_column("text", "written")
    source = open_source(root, ["written", "n"])
    assert source.read().sort_by("n")["written"].to_pylist() == ["2026-03-02", "2026-03-03", None]
    assert source.fingerprints()[0]["snapshot"] == str(table.current_snapshot().snapshot_id)
    assert numbers(earlier) == [10, 11, 12, 13]


def test_iceberg_in_doubt_is_read_through_its_catalog(tmp_path, monkeypatch):
    from pyiceberg import catalog
    from pyiceberg.utils.config import Config

    root, _ = iceberg(tmp_path)
    first, *_, last = sorted(root.glob("metadata/*.metadata.json"))
    shutil.copy(first, last.with_name(f"{last.name[:5]}-lost-a-race.metadata.json"))
    with pytest.raises(RefusedError, match="which version is current"):
        numbers(root)
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
    monkeypatch.setattr(catalog, "_ENV_CONFIG", Config())  # It reads its settings at import.
    assert numbers("iceberg://lake/hr.log") == [10, 11, 12, 13]
    with pytest.raises(DataAbsentError, match="has no table"):
        numbers("iceberg://lake/hr.absent")
    with pytest.raises(RefusedError, match="no settings for the catalog 'pond'"):
        numbers("iceberg://pond/hr.log")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    delta(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(RefusedError, match=r"install evenhand\[delta\]"):
        numbers(tmp_path)


@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [
        (503, DataNotReadyError, "busy or down"),
        (500, DataNotReadyError, "busy or down"),
        (429, DataNotReadyError, "busy or down"),
        (401, RefusedError, "did not accept the login"),
    ],
)
def test_an_iceberg_catalog_that_does_not_serve_is_not_damage(monkeypatch, status, kind, words):
    class Catalog(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    catalogs = pytest.importorskip("pyiceberg.catalog")
    with HTTPServer(("127.0.0.1", 0), Catalog) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"uri": f"http://127.0.0.1:{server.server_port}", "type": "rest"}
        monkeypatch.setattr(catalogs, "load_catalog", partial(catalogs.load_catalog, **settings))
        with pytest.raises(RefusedError, match=words) as refusal:
            open_source("iceberg://lake/hr.people", None)
        server.shutdown()
    assert refusal.type is kind
