"""The rows of a query, on a connection that cannot write."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy
from sqlalchemy.exc import ArgumentError, DBAPIError, ResourceClosedError

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers.headers import column_names, match_columns
from evenhand.readers.parts import Part, cells_to_array
from evenhand.urls import without_credentials

_FETCH_ROWS = 100_000
_CONNECT_SECONDS = "15"
_SQLITE_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_NOT_A_SELECT = "it must be one SELECT statement, which only reads"
# A driver's own message may quote a cell, so only its code is used. Those of digits are
# PostgreSQL's SQLSTATE codes, or their classes.
_CAUSES = {
    "42P01": "it names a table that does not exist",
    "42703": "it names a column that does not exist",
    "42501": "this user may not read what it asks for",
    "42601": f"its syntax is wrong; {_NOT_A_SELECT}",
    "22": "a value does not fit the type or function that it is given to",
    "25": _NOT_A_SELECT,
    "0A": _NOT_A_SELECT,
    "SQLITE_AUTH": _NOT_A_SELECT,
    "SQLITE_NOTADB": "the file is not a SQLite database; for other files, leave out `query:`",
    "SQLITE_CORRUPT": "the file is damaged",
}
_PASSING = ("08", "40", "53", "57", "SQLITE_BUSY", "SQLITE_LOCKED")
_QUOTES_ONLY_THE_QUERY = ("no such ", "ambiguous column name", "near ", "incomplete input")


def run_query(
    database: str, query: str, wanted: Sequence[str] | None
) -> tuple[Part, dict[str, Any]]:
    """The wanted columns of the result, held in memory, and their fingerprint."""
    url = _url(database)
    name = without_credentials(url.render_as_string())
    with _connected(url, name) as connection:
        try:
            result = connection.exec_driver_sql(query)
            header = tuple(result.keys())
            places = (
                column_names(header) if wanted is None else match_columns(header, wanted, name)[0]
            )
            kept = sorted({0, *places.values()})
            tables = [
                pa.table({str(n): cells_to_array([row[n] for row in rows]) for n in kept})
                for rows in result.partitions(_FETCH_ROWS)
            ]
        except DBAPIError as error:
            raise _refusal(error.orig, name) from None
        except ResourceClosedError:
            raise RefusedError(f"`query:` gives no rows: {_NOT_A_SELECT}.") from None
    return Part(name, header, partial(_select, tables)), _fingerprint(name, tables)


def _url(database: str) -> sqlalchemy.URL:
    if "://" not in database:
        return sqlalchemy.URL.create("sqlite", database=database)
    try:
        url = sqlalchemy.make_url(database)
    except (ArgumentError, ValueError):
        url = None
    if url is None or (url.password and "@" in f"{url.host}{url.database}{url.query}"):
        raise RefusedError(
            "`data:` is not a database URL such as postgresql://user:password@host/name. "
            "Write an @ in the password as %40."
        )
    if url.get_backend_name() not in {"sqlite", "postgres", "postgresql"}:
        raise RefusedError(
            "`query:` works on SQLite and PostgreSQL, where it can be kept from writing. "
            "Export other databases' rows as Parquet or CSV."
        )
    return url


@contextmanager
def _connected(url: sqlalchemy.URL, name: str) -> Iterator[sqlalchemy.Connection]:
    engine = _sqlite(url) if url.get_backend_name() == "sqlite" else _postgresql(url)
    try:
        connection = engine.connect()
    except DBAPIError as error:
        if "authentication failed" in str(error.orig) or "no password" in str(error.orig):
            raise RefusedError(f"{name} did not accept the user and password.") from None
        raise DataNotReadyError(
            f"{name} is out of reach. Check its address and name, and that it is running."
        ) from None
    with connection:
        yield connection.execution_options(no_parameters=True)


def _sqlite(url: sqlalchemy.URL) -> sqlalchemy.Engine:
    path = Path(url.database or "").expanduser().absolute()
    if not path.is_file():
        raise DataNotReadyError(f"There is no SQLite file at {path}. Check the path.")

    def connect() -> sqlite3.Connection:
        return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)

    def allow_only_reading(connection: Any) -> None:
        # Even a read-only connection would let ATTACH and VACUUM INTO create files.
        connection.connection.set_authorizer(
            lambda action, *_: (
                sqlite3.SQLITE_OK if action in _SQLITE_READING else sqlite3.SQLITE_DENY
            )
        )

    engine = sqlalchemy.create_engine("sqlite://", creator=connect, poolclass=sqlalchemy.NullPool)
    sqlalchemy.event.listen(engine, "engine_connect", allow_only_reading)
    return engine


def _postgresql(url: sqlalchemy.URL) -> sqlalchemy.Engine:
    """A server-side cursor takes one SELECT and nothing else, here in a read-only transaction."""
    settings = {"connect_timeout": _CONNECT_SECONDS, **url.query}
    try:
        return sqlalchemy.create_engine(
            url.set(drivername="postgresql+psycopg", query=settings),
            poolclass=sqlalchemy.NullPool,
            execution_options={"postgresql_readonly": True, "stream_results": True},
        )
    except ImportError:
        raise RefusedError("To read PostgreSQL, install evenhand[postgresql].") from None


def _refusal(error: BaseException | None, name: str) -> RefusedError:
    code = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", "")
    if code.startswith(_PASSING) or (not code and type(error).__name__ == "OperationalError"):
        return DataNotReadyError(f"{name} is busy or went away during the query. Try again later.")
    if code == "SQLITE_ERROR" and str(error).startswith(_QUOTES_ONLY_THE_QUERY):
        cause = str(error)
    else:
        cause = _CAUSES.get(code) or _CAUSES.get(code[:2]) or (code or _NOT_A_SELECT)
    return RefusedError(f"`query:` failed on {name}: {cause}. Try it in the database's own client.")


def _select(tables: list[pa.Table], places: Sequence[int]) -> list[pa.Table]:
    return [table.select([str(place) for place in places]) for table in tables]


def _fingerprint(name: str, tables: list[pa.Table]) -> dict[str, Any]:
    digest, size = hashlib.sha256(), 0
    for table in tables:
        for batch in table.to_batches():
            serialized = batch.serialize()
            digest.update(serialized)
            size += serialized.size
    return {"path": name, "bytes": size, "sha256": digest.hexdigest()}
