import getpass
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import Mock

import duckdb
import pandas as pd
import pytest
import sqlalchemy

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers import spill
from evenhand.readers.databases import server
from evenhand.readers.databases.query import is_database
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import open_source
from evenhand.readers.values import Window, to_days, to_labels, to_numbers
from support.services import free_port, is_listening, running, wait_for

PEOPLE = """
create table people (id text, sex text, score numeric, at timestamptz);
insert into people values
    ('007', 'F', 0.7, '2026-03-04 23:00:00-05:00'),
    ('SECRET', 'NA', 1, '2026-03-04 10:00:00+00:00');
"""
WRITES = [
    "delete from people",
    "delete from people returning id",
    "drop table people",
    "select 1; delete from people",
    "commit; delete from people",
]


def query(database, sql, columns=None):
    return open_source(database, columns, ReadOptions(query=sql))


def assert_reads_people(database):
    sql = "select * from people where id like '%' and id <> ':name' order by id;"
    table = query(database, sql, ["SEX", "score", "at"]).read()
    assert list(to_labels(table["SEX"])) == ["F", "NA"]
    assert to_numbers(table["score"]).values.tolist() == [0.7, 1]
    assert to_days(table["at"]).values.tolist() == [date(2026, 3, 5), date(2026, 3, 4)]


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "people #1.db")) as connection:
        connection.executescript(PEOPLE)
    return tmp_path / "people #1.db"


def test_sqlite_by_path_or_url(sqlite):
    assert_reads_people(sqlite)
    assert_reads_people(f"sqlite:///{sqlite}")
    assert query(sqlite, "select sex from people where 0").read().to_pydict() == {"sex": []}


@pytest.mark.parametrize("sql", [*WRITES, "vacuum into '{copy}'", "attach '{copy}' as other"])
def test_sqlite_cannot_be_changed(sqlite, sql):
    before = sqlite.read_bytes()
    with pytest.raises(RefusedError, match="one SELECT"):
        query(sqlite, sql.format(copy=sqlite.with_name("copy.db")))
    assert sqlite.read_bytes() == before
    assert list(sqlite.parent.iterdir()) == [sqlite]


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(DataNotReadyError):
        query(tmp_path / "absent.db", "select 1")
    assert not list(tmp_path.iterdir())


def test_mistakes_are_named(sqlite, tmp_path):
    with pytest.raises(RefusedError, match="no such table: persons"):
        query(sqlite, "select * from persons")
    with pytest.raises(RefusedError, match="`query:`"):
        open_source(sqlite, None)
    (tmp_path / "a.csv").write_text("y\n1\n")
    with pytest.raises(RefusedError, match="not a SQLite or DuckDB file"):
        query(tmp_path / "a.csv", "select * from a")


def test_the_fingerprint_follows_the_result(sqlite):
    one, again, other = (
        query(sqlite, f"select sex from people limit {rows}").fingerprints() for rows in (1, 1, 2)
    )
    assert one == again != other


def test_sqlite_table_functions(sqlite):
    source = query(sqlite, "select value from json_each('[3, 4]')")
    assert source.read().to_pydict() == {"value": [3, 4]}
    with pytest.raises(RefusedError, match="one SELECT"):
        query(sqlite, "pragma journal_mode = wal")


@contextmanager
def unable_to_write(folder):
    folder.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or 65534)  # Permissions do not bind root.
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


@pytest.mark.parametrize(
    "files", [["a.db"], ["a.db", "a.db-wal"], ["a.db", "a.db-wal", "a.db-shm"]]
)
def test_sqlite_in_wal_mode_in_a_read_only_folder(sqlite, files):
    assert_reads_people(sqlite)  # Imports all that is needed while it can.
    original = sqlite.with_name("a.db")
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(original)) as connection:
        connection.executescript(f"pragma journal_mode = wal; {PEOPLE}")
        if len(files) == 1:
            connection.close()
        for name in files:
            shutil.copy(original.with_name(name), folder)
        with unable_to_write(Path(folder)):
            assert_reads_people(f"{folder}/a.db")


def test_a_long_result_comes_in_parts_and_waits_on_disk(sqlite, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1_000)
    monkeypatch.setattr(spill, "SEGMENT_ROWS", 100_000)
    sql = "with recursive t(n) as (select 1 union all select n + 1 from t limit 150000)"
    source = query(sqlite, f"{sql} select n from t")
    assert len(source.parts) == 2
    assert source.read()["n"].to_pylist() == list(range(1, 150_001))


@pytest.fixture
def duck(tmp_path):
    with duckdb.connect(tmp_path / "people.duckdb") as connection:
        connection.execute(PEOPLE.replace(" at ", ' "at" '))
    return tmp_path / "people.duckdb"


def test_duckdb_by_path_or_url(duck):
    assert_reads_people(duck)
    assert_reads_people(f"duckdb:///{duck}")
    assert query(duck, "select sex from people where false").read().to_pydict() == {"sex": []}
    with pytest.raises(RefusedError, match=r"is a database\. Choose its rows with `query:`"):
        open_source(duck, None)


@pytest.mark.parametrize("sql", [*WRITES, "copy people to '{copy}'", "export database '{copy}'"])
def test_duckdb_cannot_be_changed(duck, sql):
    before = duck.read_bytes()
    with pytest.raises(RefusedError, match="one SELECT"):
        query(duck, sql.format(copy=duck.with_name("copy")))
    assert duck.read_bytes() == before
    assert list(duck.parent.iterdir()) == [duck]


def test_duckdb_fetches_no_extension_and_does_not_spill(duck):
    names = "autoinstall_known_extensions", "autoload_known_extensions", "temp_directory"
    sql = f"select value from duckdb_settings() where name in {names} order by name"
    assert query(duck, sql).read()["value"].to_pylist() == ["false", "false", ""]


@pytest.mark.parametrize(
    ("sql", "message"),
    [("select id::integer from people", "does not fit"), ("from persons", "does not exist")],
)
def test_duckdb_failures_hold_no_cell(duck, sql, message):
    with pytest.raises(RefusedError, match=message) as refusal:
        query(duck, sql)
    assert "SECRET" not in str(refusal.value)


def test_a_duckdb_file_that_is_being_written_is_not_ready(duck, tmp_path):
    script = f"import duckdb, time; c = duckdb.connect({str(duck)!r}); print(1); time.sleep(60)"
    with running(sys.executable, "-uc", script, log=tmp_path / "log"):
        wait_for((tmp_path / "log").read_text)
        with pytest.raises(DataNotReadyError, match="busy"):
            query(duck, "from people")


def test_any_dialect_is_read_and_is_given_only_a_select(sqlite):
    sqlalchemy.dialects.registry.register(
        "warehouse", "sqlalchemy.dialects.sqlite.pysqlite", "SQLiteDialect_pysqlite"
    )
    url = f"warehouse:///{sqlite.rename(sqlite.with_name('a.db'))}"
    unparted = ["select 1 from people delete from people", "select 1 exec('drop table people')"]
    for sql in [*WRITES, *unparted, "select * into copied from people"]:
        with pytest.raises(RefusedError, match="one SELECT"):
            query(url, sql)
    assert_reads_people(url)
    assert query(url, "-- a; b\n select ';' as x").read().to_pydict() == {"x": [";"]}
    sql = ";with t as (select 1 as [Entered Into System], 2 as updated) select * from t"
    assert query(url, sql).header == ("Entered Into System", "updated")


@pytest.mark.parametrize(
    ("scheme", "message"), [("nosuch", "knows no database"), ("mssql+pymssql", "no module pymssql")]
)
def test_a_missing_driver_is_named(scheme, message):
    with pytest.raises(RefusedError, match=message) as refusal:
        query(f"{scheme}://ann:SECRET@127.0.0.1:{free_port()}/people", "select 1")
    assert "SECRET" not in str(refusal.value)


def test_databases_are_told_from_files():
    assert all(map(is_database, ["a.duckdb", "sqlite:///a", "mysql+pymysql://host/name"]))
    assert not any(map(is_database, ["a.csv", "s3://b/a", "zip://a::file://b", "iceberg://c/n.t"]))


@pytest.fixture(scope="module")
def postgresql():
    pytest.importorskip("psycopg")
    folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    if initdb is None:
        pytest.skip("needs PostgreSQL's initdb")
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as home, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(home, "password").write_text("SECRET")
        if user:
            shutil.chown(home, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=home, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "ann", "-A", "scram-sha-256", "--pwfile", "password", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {home}")
        url = f"postgresql://ann:SECRET@127.0.0.1:{port}/postgres"
        try:
            with pytest.importorskip("psycopg").connect(url) as connection:
                connection.execute(PEOPLE + "create sequence tickets;")
            yield url
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_postgresql_in_any_date_style_and_with_infinity(postgresql, kind):
    url = f"{postgresql}?options=-c%20DateStyle%3DSQL,DMY"
    ends = "('infinity'), ('-infinity')"
    source = query(url, f"select at::{kind} from (values ('03/04/2026 12:00'), {ends}) t (at)")
    times = source.read()["at"]
    assert to_days(times).values.tolist() == [date(2026, 4, 3), None, None]
    assert not to_days(times).unreadable.any()
    assert times[1].as_py() > times[0].as_py() > times[2].as_py()


@pytest.mark.slow
def test_postgresql(postgresql):
    assert_reads_people(postgresql)
    source = query(postgresql, "select gen_random_uuid() as id, true as hired from people")
    assert len(to_labels(source.read()["id"]).categories) == 2
    assert source.fingerprints()[0]["path"] == postgresql.replace("ann:SECRET@", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sql",
    [
        *WRITES,
        "with gone as (delete from people returning id) select * from gone",
        "select nextval('tickets')",
        "select * into copied from people",
    ],
)
def test_postgresql_cannot_be_changed(postgresql, sql):
    with pytest.raises(RefusedError, match="one SELECT"):
        query(postgresql, sql)
    assert_reads_people(postgresql)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "sql", "kind", "message"),
    [
        (("", ""), "select id::integer from people", RefusedError, "does not fit"),
        (("", ""), "select * from persons", RefusedError, "table that does not exist"),
        (("SECRET", "SECRET2"), "select 1", RefusedError, "did not accept"),
        (("/postgres", "/absent"), "select 1", DataNotReadyError, "out of reach"),
    ],
)
def test_postgresql_failures_hold_no_secret(postgresql, change, sql, kind, message):
    with pytest.raises(RefusedError, match=message) as refusal:
        query(postgresql.replace(*change), sql)
    assert refusal.type is kind
    assert "SECRET" not in str(refusal.value)


LOG = """
create table log as select n as id, repeat(md5(n::text), 30) as "Free: text",
    case when n % 2 = 0 then 'Male' else 'Female' end as "Sex",
    case when n % 7 < 3 - n % 2 then 'yes' else 'no' end as hired,
    case when n % 3 = 0 then 'yes' else 'no' end as good,
    case when n = 7 then 'infinity'
        when n % 500 > 0 then timestamptz '2026-03-01 00:00+00' + n * interval '1 minute' end as at
from generate_series(1, 43200) n
"""


@pytest.fixture(scope="module")
def log(postgresql):
    with pytest.importorskip("psycopg").connect(postgresql) as connection:
        connection.execute(LOG)
    return postgresql


@pytest.fixture
def received(monkeypatch):
    """The numbers of rows and columns of each batch that a driver hands over."""
    shapes = []

    def fetchmany(result, size):
        rows = real(result, size)
        shapes.extend([(len(rows), len(rows[0]))] if rows else [])
        return rows

    real = sqlalchemy.CursorResult.fetchmany
    monkeypatch.setattr(sqlalchemy.CursorResult, "fetchmany", fetchmany)
    return shapes


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["timestamptz", "timestamp", "date", "text"])
@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_a_server_sends_only_what_is_needed_for_the_same_result(
    log, nights, received, monkeypatch, kind, zone
):
    unreadable = 7 if kind == "text" else 0
    sql = (
        f"select *, at::{kind} as day from log where id <> {unreadable} and hired not like '%:x%'; "
    )
    columns, schedule = (
        {"prediction": "hired", "time": "day"},
        {"cron": "0 2 * * *", "timezone": zone},
    )
    nights.edit(data=log, query=sql, columns=columns, window="2d", schedule=schedule)
    narrow = nights.publish(70)
    assert received == [(43199 if kind == "text" else pytest.approx(2880 + 86, abs=7), 3)]
    monkeypatch.setattr(server, "_ONE_SELECT", re.compile("$never"))
    whole = nights.publish(70)
    assert (received[-1], narrow.verdict) == ((43200 - (kind == "text"), 7), "fail")
    assert narrow.manifest["rows"] == whole.manifest["rows"]
    for name in ("counts", "tests", "validation"):
        both = (run.table(name).filter(regex="^(?!first_rows)") for run in (narrow, whole))
        pd.testing.assert_frame_equal(*both)


@pytest.mark.slow
def test_a_query_that_cannot_be_wrapped_is_run_as_it_is(postgresql):
    source = query(postgresql, "select sex from people order by id; -- and a remark", ["sex"])
    assert source.read().to_pydict() == {"sex": ["F", "NA"]}


@pytest.mark.slow
def test_a_joined_query_is_made_once_a_run_under_label_delay(log, nights, received):
    people = {"data": log, "query": 'select id, "Sex", good from log', "on": "id"}
    columns = {"prediction": "hired", "target": "good", "time": "at"}
    nights.edit(data=log, query="select id, hired, at from log", columns=columns, join=people)
    for _ in range(2):
        assert nights.publish(70, label_delay="3d").manifest["matured"]["rows"]["audited"] > 1400
    assert [shape for shape in received if shape[0] == 43200] == [(43200, 3)] * 2


@pytest.mark.slow
def test_a_statement_that_takes_too_long_is_stopped(postgresql):
    options = ReadOptions(query="select pg_sleep(60)::text", query_timeout=timedelta(seconds=1))
    with pytest.raises(RefusedError, match="query_timeout") as refusal:
        open_source(postgresql, None, options)
    assert refusal.type is RefusedError


@pytest.mark.parametrize(
    "words",
    [
        "ORA-01017: invalid credential or not authorized; logon denied",
        "250001 (08001): Failed to connect to DB. Incorrect username or password was specified.",
    ],
)
def test_a_wrong_password_is_not_tried_again(monkeypatch, words):
    monkeypatch.setattr(sqlite3.dbapi2, "connect", Mock(side_effect=sqlite3.DatabaseError(words)))
    sqlalchemy.dialects.registry.register(
        "warehouse", "sqlalchemy.dialects.sqlite.pysqlite", "SQLiteDialect_pysqlite"
    )
    with pytest.raises(RefusedError, match="did not accept") as refusal:
        query("warehouse:///people", "select 1")
    assert refusal.type is RefusedError


@pytest.fixture(scope="module")
def mysql(tmp_path_factory):
    pymysql = pytest.importorskip("pymysql")
    if (mysqld := shutil.which("mysqld")) is None:
        pytest.skip("needs MySQL's mysqld")
    home, port = tmp_path_factory.mktemp("mysql"), free_port()
    command = mysqld, "--no-defaults", f"--datadir={home}/data", f"--user={getpass.getuser()}"
    subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
    local = "--bind-address=127.0.0.1", f"--port={port}", "--socket=socket", "--mysqlx=OFF"
    with running(*command, *local, log=home / "log"):
        wait_for(lambda: is_listening(port))
        with pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True) as server:
            for statement in (
                "create database hr",
                "use hr",
                "create table people (id text, sex text, score decimal(3, 1), at datetime)",
                "insert into people values ('007', 'F', 0.7, '2026-03-05'), "
                "('SECRET', 'NA', 1, '2026-03-04')",
                "create function wipe() returns int deterministic "
                "begin delete from people; return 1; end",
                "create user ann identified by 'SECRET'",
                "grant all on hr.* to ann",
            ):
                server.cursor().execute(statement)
        yield f"mysql+pymysql://ann:SECRET@127.0.0.1:{port}/hr"


@pytest.mark.slow
def test_mysql_is_read_and_cannot_be_changed(mysql):
    for sql in [*WRITES, "select wipe()", "with t as (select 1) delete from people"]:
        with pytest.raises(RefusedError, match="one SELECT"):
            query(mysql, sql)
    assert_reads_people(mysql)
    day = Window("at", date(2026, 3, 5), date(2026, 3, 5))
    source = open_source(mysql, ["id"], ReadOptions(query="select * from people"), window=day)
    assert (source.read().to_pydict(), source.passed_over) == ({"id": ["007"]}, 1)
    with pytest.raises(RefusedError, match="table that does not exist"):
        query(mysql, "select * from persons")
    with pytest.raises(RefusedError, match="did not accept"):
        query(mysql.replace("SECRET", "SECRET2"), "select 1")
