"""A query on a SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from evenhand.errors import RefusedError
from evenhand.readers.databases.result import NOT_A_SELECT, Result, busy, failed, fetched

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
# SQLite asks for these when it opens a virtual table, such as json_each or a full-text index.
_FOR_VIRTUAL_TABLES = {
    (sqlite3.SQLITE_UPDATE, "sqlite_master"),
    (sqlite3.SQLITE_PRAGMA, "data_version"),
}
_CAUSES = {
    "SQLITE_AUTH": NOT_A_SELECT,
    "SQLITE_NOTADB": "it is not a SQLite or DuckDB file; for other files, leave out `query:`",
    "SQLITE_CORRUPT": "the file is damaged",
}
_CANNOT_MAKE_FILES = ("SQLITE_CANTOPEN", "SQLITE_READONLY_DIRECTORY", "SQLITE_READONLY_CANTINIT")
_QUOTES_ONLY_THE_QUERY = ("no such ", "ambiguous column name", "near ", "incomplete input")


@contextmanager
def executing(path: Path, name: str, query: str) -> Iterator[Result]:
    try:
        with _connected(path, name) as connection:
            # Even a read-only connection would let ATTACH and VACUUM INTO create files.
            connection.set_authorizer(_only_reading)
            cursor = connection.execute(query)
            if cursor.description is None:
                raise failed(name, NOT_A_SELECT)
            header = tuple(column[0] for column in cursor.description)
            yield Result(name, header, partial(fetched, cursor))
    except sqlite3.Error as error:
        raise _refusal(error, name) from None


@contextmanager
def _connected(path: Path, name: str) -> Iterator[sqlite3.Connection]:
    address = f"{path.as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as connection:
        if not _needs_a_writable_folder(connection):
            yield connection
            return
    # Without its shared index, a database in WAL mode cannot be locked: look for changes instead.
    log = Path(f"{path.resolve()}-wal")
    before = _stamps(path, log)
    unlocked = "vfs=unix-none" if log.exists() else "immutable=1"
    with closing(sqlite3.connect(f"{address}&{unlocked}", uri=True)) as connection:
        connection.execute("pragma locking_mode = exclusive")  # Keeps that index in memory.
        yield connection
    if _stamps(path, log) != before:
        raise busy(name)


def _needs_a_writable_folder(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("pragma schema_version")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname not in _CANNOT_MAKE_FILES:
            raise
        return True
    return False


def _stamps(*paths: Path) -> list[tuple[int, int]]:
    return [(path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()]


def _only_reading(action: int, subject: str | None, *_: str | None) -> int:
    allowed = action in _READING or (action, subject) in _FOR_VIRTUAL_TABLES
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _refusal(error: sqlite3.Error, name: str) -> RefusedError:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return busy(name)
    if code == "SQLITE_ERROR" and str(error).startswith(_QUOTES_ONLY_THE_QUERY):
        return failed(name, str(error))
    if not code and isinstance(error, sqlite3.OperationalError):
        return failed(name, "it gives text that is not UTF-8")
    return failed(name, _CAUSES.get(code, code or NOT_A_SELECT))
