"""What every kind of database gives, and how it refuses."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any

import pyarrow as pa

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers.parts import cells_to_array

FETCH_ROWS = 100_000


class Cause(StrEnum):
    """A driver's own message may quote a cell, so a failure is told in these words."""

    NOT_A_SELECT = "it must be one SELECT statement, which only reads"
    BAD_SYNTAX = f"its syntax is wrong; {NOT_A_SELECT}"
    BAD_VALUE = "a value does not fit the type or function that it is given to"
    NO_TABLE = "it names a table that does not exist"
    NO_COLUMN = "it names a column that does not exist"


def fetched(cursor: Any, places: Sequence[int]) -> Iterator[pa.Table]:
    """The rows of anything that has the DB-API's `fetchmany`."""
    while rows := cursor.fetchmany(FETCH_ROWS):
        yield pa.table({str(n): cells_to_array([row[n] for row in rows]) for n in places})


def failed(name: str, cause: str) -> RefusedError:
    return RefusedError(f"`query:` failed on {name}: {cause}. Try it in the database's own client.")


def busy(name: str) -> DataNotReadyError:
    return DataNotReadyError(f"{name} is busy or went away during the query. Try again later.")
