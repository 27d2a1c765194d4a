"""Running a query on whichever database is named, and keeping its result."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from fsspec import available_protocols

from evenhand.errors import DataNotReadyError
from evenhand.readers.headers import column_names, match_columns
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import Part
from evenhand.readers.spill import Segment, SpillStore, in_segments, serialized
from evenhand.readers.values import Window
from evenhand.urls import without_credentials

_FILE_URL = re.compile(r"(?:duckdb|sqlite(?:\+\w+)?):///([^?]*)")
_DATABASE_SUFFIXES = (".db", ".ddb", ".duckdb", ".sqlite", ".sqlite3")


def is_database(location: str) -> bool:
    """Whether a path or URL names a database, going by its form alone."""
    if "://" not in location:
        return location.endswith(_DATABASE_SUFFIXES)
    return not {*re.split("::|://", location)[:1]} & {"iceberg", *available_protocols()}


def run_query(
    database: str, options: ReadOptions, wanted: Sequence[str] | None, window: Window | None
) -> tuple[list[Part], dict[str, Any], int]:
    """The result's wanted columns, their fingerprint, and the rows passed over for the window.

    Rows are stored as they come.
    """
    store, digest, size, stored = SpillStore(), hashlib.sha256(), 0, []
    with _executing(database, options, window) as (result, passed_over):
        name, header = result.name, result.header
        places = column_names(header) if wanted is None else match_columns(header, wanted, name)[0]
        kept = sorted(set(places.values())) or [0]
        for table in result.read(kept):
            stored.append(store.put(table.rename_columns(list(map(str, kept)))))
            # The bytes behind a null are arbitrary, so they stay out of the hash.
            for column in table.columns:
                for values in column.is_valid(), column.drop_null():
                    digest.update(serialized(pa.table([values], ["values"])))
            size += table.nbytes
    parts = [Part(name, header, partial(_read, segment)) for segment in in_segments(stored)]
    return parts, {"path": name, "bytes": size, "sha256": digest.hexdigest()}, passed_over


@contextmanager
def _executing(
    database: str, options: ReadOptions, window: Window | None
) -> Iterator[tuple[Part, int]]:
    """The result can be read once, while its connection is open."""
    if (url := _FILE_URL.match(database)) or "://" not in database:
        path = Path(url[1] if url else database).expanduser().absolute()
        if not path.is_file():
            raise DataNotReadyError(f"There is no database file at {path}. Check the path.")
        from evenhand.readers.databases import embedded

        name = without_credentials(database) if url else str(path)
        with embedded.executing(path, name, str(options.query)) as result:
            yield result, 0
    else:
        from evenhand.readers.databases import server

        with server.executing(database, options, window) as narrowed:
            yield narrowed


def _read(segment: Segment, places: Sequence[int]) -> Any:
    return (stored.load().select(list(map(str, places))) for stored in segment)
