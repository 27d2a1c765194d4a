"""A query on a database server, through SQLAlchemy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import sqlalchemy
from sqlalchemy import exc

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers.databases.narrowing import narrowed
from evenhand.readers.databases.result import Cause, busy, failed, fetched
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import Part
from evenhand.readers.values import Window
from evenhand.urls import without_credentials

_CONNECT_SECONDS = "15"
_READ_ONLY = {
    "mariadb": "SET SESSION TRANSACTION READ ONLY",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
}
_USUAL_TIMEOUT = timedelta(hours=1)
_TIMEOUTS = {
    "mariadb": "SET SESSION max_statement_time = {}",
    "mysql": "SET SESSION max_execution_time = {}000",
    # A lower limit of the server's own stays.
    "postgresql": "select set_config(name, '{0}s', true) from pg_settings "
    "where name = 'statement_timeout' and setting::bigint not between 1 and {0}000",
    "snowflake": "ALTER SESSION SET STATEMENT_TIMEOUT_IN_SECONDS = {}",
}
_TIMED_OUT = {"57014", "3024", "1969"}
_COMMENTS_AND_QUOTES = r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/|\[[^]'"]*\]"""
_SQL_SERVER_NAMES = r"\[([^]]|\]\])*\]|"
# SQL Server needs no semicolon between statements. MySQL has functions called insert and truncate.
_WRITING = (
    r"(?<![.\w@#$])(into|update|delete|merge|drop|alter|create|exec(ute)?|grant|revoke|deny|commit"
    r"|dbcc|shutdown|(backup|restore)\s+(database|log)|(insert|truncate)(?!\s*\())\b"
)
_ONE_SELECT = re.compile(rf"[\s(;]*(select|with)\b(?!.*{_WRITING})[^;]*[;\s]*", re.I | re.DOTALL)

_NOT_ALLOWED = "this user may not read what it asks for"
# SQLSTATE codes and their classes, and then MySQL's numbers.
_CAUSES = {
    **dict.fromkeys(("42P01", "42S02", "1146"), Cause.NO_TABLE),
    **dict.fromkeys(("42703", "42S22", "1054"), Cause.NO_COLUMN),
    **dict.fromkeys(("42501", "1142", "1143"), _NOT_ALLOWED),
    **dict.fromkeys(("42601", "1064"), Cause.BAD_SYNTAX),
    **dict.fromkeys(("25", "0A", "1792"), Cause.NOT_A_SELECT),
    "22": Cause.BAD_VALUE,
}
_PASSING = {"08", "40", "53", "57", "1205", "1213", "2006", "2013"}
_BAD_LOGIN = re.compile(
    "authentication failed|no password|access denied|login failed"
    "|ORA-01017|ORA-28000|ORA-28001|incorrect username or password|user temporarily locked",
    re.I,
)


@contextmanager
def executing(
    database: str, options: ReadOptions, window: Window | None
) -> Iterator[tuple[Part, int]]:
    """The result, and how many rows outside the window the server keeps back.

    Nothing is ever committed, and the transaction is read-only where there is such a thing.
    """
    url, query = _url(database), str(options.query)
    name, backend = without_credentials(url.render_as_string()), url.get_backend_name()
    is_postgresql = backend in ("postgres", "postgresql")
    # PostgreSQL's own cursor takes one SELECT and nothing else.
    quoted = (_SQL_SERVER_NAMES if backend == "mssql" else "") + _COMMENTS_AND_QUOTES
    is_select = _ONE_SELECT.fullmatch(bare := re.sub(quoted, " ", query, flags=re.DOTALL))
    if not (is_postgresql or is_select):
        raise failed(name, Cause.NOT_A_SELECT)
    with _connect(_engine(url, is_postgresql), name) as connection:
        try:
            _begin(connection, options.query_timeout)
            # Other databases drop or refuse the order of a query within another.
            if is_select and (is_postgresql or not re.search(r"\border\s+by\b", bare, re.I)):
                try:
                    result = narrowed(connection, query, name, window, options.timezone)
                except exc.DBAPIError as error:  # The query alone may work, or will say why not.
                    if {*_codes(error.orig)} & {*_PASSING, *_TIMED_OUT}:
                        raise
                    connection.rollback()
                    _begin(connection, options.query_timeout)
                else:
                    yield result
                    return
            streamed = {"stream_results": True, "no_parameters": True}
            with connection.exec_driver_sql(query, execution_options=streamed) as rows:
                yield Part(name, tuple(rows.keys()), partial(fetched, rows)), 0
        except exc.DBAPIError as error:
            raise _refusal(error, name) from None
        except exc.ResourceClosedError:
            raise failed(name, Cause.NOT_A_SELECT) from None


def _begin(connection: sqlalchemy.Connection, timeout: timedelta | None) -> None:
    dialect = connection.dialect
    backend = "mariadb" if getattr(dialect, "is_mariadb", False) else dialect.name
    seconds = int((timeout or _USUAL_TIMEOUT).total_seconds())
    if backend in _READ_ONLY:
        connection.exec_driver_sql(_READ_ONLY[backend])
    if limit := _TIMEOUTS.get(backend):
        connection.exec_driver_sql(limit.format(seconds))
    if backend == "postgresql":
        _read_any_time(connection)


def _read_any_time(connection: sqlalchemy.Connection) -> None:
    """psycopg reads only ISO dates, and no infinity. That becomes the year 9999, or the year 1."""
    from psycopg import pq

    connection.exec_driver_sql("set DateStyle to ISO")  # The order of day and month stays.
    adapters = connection.connection.driver_connection.adapters  # type: ignore[union-attr]
    for name, time in ("date", ""), ("timestamp", " 00:00:00"), ("timestamptz", " 00:00:00+00"):
        ends = {
            b"infinity": f"9999-12-30{time}".encode(),
            b"-infinity": f"0001-01-02{time}".encode(),
        }
        adapters.register_loader(
            name, _with_ends(adapters.get_loader(adapters.types[name].oid, pq.Format.TEXT), ends)
        )


def _with_ends(usual: Any, ends: dict[bytes, bytes]) -> Any:
    from psycopg.adapt import Loader

    class WithEnds(Loader):
        def __init__(self, *arguments: Any) -> None:
            self.usual = usual(*arguments)

        def load(self, data: Any) -> Any:
            return self.usual.load(ends.get(bytes(data), data))

    return WithEnds


def _url(database: str) -> sqlalchemy.URL:
    try:
        url = sqlalchemy.make_url(database)
    except (exc.ArgumentError, ValueError):
        url = None
    if url is None or (url.password and "@" in f"{url.host}{url.database}{url.query}"):
        raise RefusedError(
            "`data:` is not a database URL such as postgresql://user:password@host/name. "
            "Write an @ in the password as %40."
        )
    return url


def _engine(url: sqlalchemy.URL, is_postgresql: bool) -> sqlalchemy.Engine:
    scheme = f"{url.drivername}://"
    if is_postgresql:
        settings = {"connect_timeout": _CONNECT_SECONDS, **url.query}
        url = url.set(drivername="postgresql+psycopg", query=settings)
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except exc.NoSuchModuleError:
        raise RefusedError(
            f"SQLAlchemy knows no database {scheme}. Install the package of its dialect. "
            "For files, leave out `query:`."
        ) from None
    except ImportError as error:
        if is_postgresql:
            raise RefusedError("To read PostgreSQL, install evenhand[postgresql].") from None
        raise RefusedError(
            f"The driver for {scheme} is not installed: there is no module {error.name}. "
            "Install it, or name another driver, as in mysql+pymysql://."
        ) from None
    if engine.dialect.is_async:
        raise RefusedError(f"The driver of {scheme} is for asyncio. Name an ordinary one.")
    return engine.execution_options(postgresql_readonly=True)


def _connect(engine: sqlalchemy.Engine, name: str) -> sqlalchemy.Connection:
    try:
        return engine.connect()
    except exc.SQLAlchemyError as error:
        if _BAD_LOGIN.search(str(error)):
            raise RefusedError(f"{name} did not accept the user and password.") from None
        raise DataNotReadyError(
            f"{name} is out of reach. Check its address and name, and that it is running."
        ) from None


def _refusal(error: exc.DBAPIError, name: str) -> RefusedError:
    codes = _codes(error.orig)
    if _TIMED_OUT.intersection(codes):
        return failed(name, "it was cancelled, or took longer than `query_timeout` allows")
    went_away = not codes and isinstance(error, exc.OperationalError)
    if error.connection_invalidated or went_away or _PASSING.intersection(codes):
        return busy(name)
    otherwise = f"error {codes[0]}" if codes else f"the driver's {type(error).__name__}"
    return failed(name, next((_CAUSES[code] for code in codes if code in _CAUSES), otherwise))


def _codes(error: Any) -> list[str]:
    """The driver's own number for an error, its SQLSTATE and that state's class, as it has them."""
    numbers = [str(first) for first in error.args[:1] if isinstance(first, int)]
    return [*numbers, state, state[:2]] if (state := getattr(error, "sqlstate", None)) else numbers
