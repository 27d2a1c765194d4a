"""A query on a database that is one file: DuckDB or SQLite."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.readers.databases.result import Cause, busy, failed, fetched
from evenhand.readers.parts import BATCH_ROWS, Part

_DUCKDB_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # Its spill files have names, and would outlive a killed process.
}
_DUCKDB_CAUSES = {
    "BinderException": f"{Cause.NO_COLUMN}, or gives a function the wrong types",
    "CatalogException": f"{Cause.NO_TABLE}, or a function of an extension, and none is loaded",
    "ConnectionException": "this program has the file open. Pass the query's result as the data",
    "ConversionException": Cause.BAD_VALUE,
    "IOException": "a file is damaged or absent, or was written by a later DuckDB",
    "OutOfMemoryException": "it needs more memory than there is. Sort or group fewer rows",
    "ParserException": Cause.BAD_SYNTAX,
}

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
_SQLITE_CAUSES = {
    "SQLITE_AUTH": Cause.NOT_A_SELECT,
    "SQLITE_NOTADB": "it is not a SQLite or DuckDB file; for other files, leave out `query:`",
    "SQLITE_CORRUPT": "the file is damaged",
}
_CANNOT_MAKE_FILES = ("SQLITE_CANTOPEN", "SQLITE_READONLY_DIRECTORY", "SQLITE_READONLY_CANTINIT")
_QUOTES_ONLY_THE_QUERY = ("no such ", "ambiguous column name", "near ", "incomplete input")


def executing(path: Path, name: str, query: str) -> AbstractContextManager[Part]:
    with path.open("rb") as stream:
        is_duckdb = stream.read(12).endswith(b"DUCK")
    return (_on_duckdb if is_duckdb else _on_sqlite)(path, name, query)


@contextmanager
def _on_duckdb(path: Path, name: str, query: str) -> Iterator[Part]:
    try:
        import duckdb
    except ImportError:
        raise RefusedError("To read DuckDB files, install evenhand[duckdb].") from None
    try:
        with duckdb.connect(path, read_only=True, config=_DUCKDB_SETTINGS) as connection:
            # Even a read-only connection would let COPY and EXPORT create files.
            statements = connection.extract_statements(query)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise failed(name, Cause.NOT_A_SELECT)
            connection.execute("set enable_progress_bar = false")
            reader = connection.sql(query).to_arrow_reader(BATCH_ROWS)

            def tables(places: Sequence[int]) -> Iterator[pa.Table]:
                return (pa.table(batch.select(places)) for batch in reader)

            yield Part(name, tuple(reader.schema.names), tables)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # The spill store's disk, not the query.
            raise
        if "lock on file" in str(error):
            raise busy(name) from None
        # A failure while rows are streamed arrives as Arrow's, without DuckDB's class.
        kind = type(error).__name__
        cause = _DUCKDB_CAUSES.get(
            kind, kind if isinstance(error, duckdb.Error) else Cause.BAD_VALUE
        )
        raise failed(name, cause) from None


@contextmanager
def _on_sqlite(path: Path, name: str, query: str) -> Iterator[Part]:
    try:
        with _connected(path, name) as connection:
            # Even a read-only connection would let ATTACH and VACUUM INTO create files.
            connection.set_authorizer(_only_reading)
            cursor = connection.execute(query)
            if cursor.description is None:
                raise failed(name, Cause.NOT_A_SELECT)
            header = tuple(column[0] for column in cursor.description)
            yield Part(name, header, partial(fetched, cursor))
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
    return failed(name, _SQLITE_CAUSES.get(code, code or Cause.NOT_A_SELECT))
