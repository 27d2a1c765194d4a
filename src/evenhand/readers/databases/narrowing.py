"""Wrapping a query so that a server sends only the wanted columns, and the window's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, column, false, func, literal_column, or_, select, text

from evenhand.readers.databases.result import fetched
from evenhand.readers.headers import match_columns
from evenhand.readers.parts import Part
from evenhand.readers.values import Window

# Another driver may drop a time's zone, so it sends a day more on either side.
_KEEP_ZONES = ("postgresql", "mysql", "mariadb")
# A time outside these may stand for none, as infinity does, which is for the reader to judge.
_REAL_DAYS = Window("", date(1901, 1, 1), date(2200, 1, 1))


def narrowed(
    connection: Connection, query: str, name: str, window: Window | None, timezone: str
) -> tuple[Part, int]:
    """The result, which is fetched when it is read, and the number of rows outside the window."""
    # The line break ends a comment.
    written = text(query.strip(" \t\r\n;").replace(":", r"\:") + "\n")
    result = written.columns().subquery("result")

    def run(*columns: Any, where: Sequence[Any] = (), most: int | None = None) -> Any:
        statement = select(*columns).select_from(result).where(*where).limit(most)
        return connection.execute(statement, execution_options={"stream_results": True})

    with run(literal_column("*"), where=[false()]) as nothing:
        header = tuple(nothing.keys())
    inside, passed_over = [], 0
    if window and (found := match_columns(header, [window.column], name)[0]):
        time: Any = column(header[found[window.column]])
        example = run(time, where=[time.is_not(None)], most=1).scalar()
        if isinstance(example, date):
            slack = timedelta(days=0 if connection.dialect.name in _KEEP_ZONES else 1)
            days = replace(window, first=window.first - slack, last=window.last + slack)
            start, end = _bounds(days, example, timezone)
            earliest, latest = _bounds(_REAL_DAYS, example, timezone)
            outside = time.between(earliest, latest) & or_(time < start, time >= end)
            inside = [or_(time.is_(None), ~outside)]
            passed_over = run(func.count(), where=[outside]).scalar()

    def read(places: Sequence[int]) -> Iterator[pa.Table]:
        with run(*(column(header[place]) for place in places), where=inside) as rows:
            yield from fetched(rows, range(len(places)))

    return Part(name, header, read), passed_over


def _bounds(window: Window, example: date, timezone: str) -> list[date]:
    """In the column's own type, of which `example` is a value."""
    parse = datetime.fromisoformat if isinstance(example, datetime) else date.fromisoformat
    return list(map(parse, window.bounds(pa.scalar(example).type, timezone) or ()))
