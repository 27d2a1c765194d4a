"""What every kind of database gives, and how it refuses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers.parts import cells_to_array

FETCH_ROWS = 100_000

# A driver's own message may quote a cell, so a failure is told in these words.
NOT_A_SELECT = "it must be one SELECT statement, which only reads"
BAD_SYNTAX = f"its syntax is wrong; {NOT_A_SELECT}"
BAD_VALUE = "a value does not fit the type or function that it is given to"
NO_TABLE = "it names a table that does not exist"
NO_COLUMN = "it names a column that does not exist"


@dataclass(frozen=True)
class Result:
    """A query that is running. It can be read once, while its connection is open."""

    name: str
    header: tuple[str, ...]
    tables: Callable[[Sequence[int]], Iterable[pa.Table]]
    """Yields the columns at the given places."""


def fetched(cursor: Any, places: Sequence[int]) -> Iterator[pa.Table]:
    """The rows of anything that has the DB-API's `fetchmany`."""
    while rows := cursor.fetchmany(FETCH_ROWS):
        yield pa.table({str(n): cells_to_array([row[n] for row in rows]) for n in places})


def failed(name: str, cause: str) -> RefusedError:
    return RefusedError(f"`query:` failed on {name}: {cause}. Try it in the database's own client.")


def busy(name: str) -> DataNotReadyError:
    return DataNotReadyError(f"{name} is busy or went away during the query. Try again later.")
