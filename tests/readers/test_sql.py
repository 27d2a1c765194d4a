import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import open_source
from evenhand.readers.values import to_days, to_labels, to_numbers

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
    with pytest.raises(RefusedError, match="not a SQLite database"):
        query(tmp_path / "a.csv", "select * from a")


def test_the_fingerprint_follows_the_result(sqlite):
    one, again, other = (
        query(sqlite, f"select sex from people limit {rows}").fingerprints() for rows in (1, 1, 2)
    )
    assert one == again != other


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
