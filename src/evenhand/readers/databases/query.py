"""Running a query on whichever database is named, and keeping its result."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from fsspec import available_protocols

from evenhand.errors import DataNotReadyError
from evenhand.readers.headers import column_names, match_columns
from evenhand.readers.parts import Part
from evenhand.readers.spill import Run, SpillStore, in_runs, serialized
from evenhand.urls import without_credentials

_FILE_URL = re.compile(r"(?:duckdb|sqlite(?:\+\w+)?):///([^?]*)")
_DATABASE_SUFFIXES = (".db", ".ddb", ".duckdb", ".sqlite", ".sqlite3")


def is_database(location: str) -> bool:
    """Whether a path or URL names a database, going by its form alone."""
    if "://" not in location:
        return location.endswith(_DATABASE_SUFFIXES)
    return not {*re.split("::|://", location)[:1]} & {"iceberg", *available_protocols()}


def run_query(
    database: str, query: str, wanted: Sequence[str] | None
) -> tuple[list[Part], dict[str, Any]]:
    """The wanted columns of the result, and their fingerprint. Rows are stored as they come."""
    store, digest, size, stored = SpillStore(), hashlib.sha256(), 0, []
    with _executing(database, query) as result:
        name, header = result.name, result.header
        places = column_names(header) if wanted is None else match_columns(header, wanted, name)[0]
        kept = sorted({0, *places.values()})
        for table in result.read(kept):
            stored.append(store.put(table.rename_columns(list(map(str, kept)))))
            # The bytes behind a null are arbitrary, so they stay out of the hash.
            for column in table.columns:
                for values in column.is_valid(), column.drop_null():
                    digest.update(serialized(pa.table([values], ["values"])))
            size += table.nbytes
    parts = [Part(name, header, partial(_read, run)) for run in in_runs(stored)]
    return parts, {"path": name, "bytes": size, "sha256": digest.hexdigest()}


def _executing(database: str, query: str) -> AbstractContextManager[Part]:
    """The result can be read once, while its connection is open."""
    if (url := _FILE_URL.match(database)) or "://" not in database:
        path = Path(url[1] if url else database).expanduser().absolute()
        if not path.is_file():
            raise DataNotReadyError(f"There is no database file at {path}. Check the path.")
        from evenhand.readers.databases import embedded

        return embedded.executing(path, without_credentials(database) if url else str(path), query)
    from evenhand.readers.databases import server

    return server.executing(database, query)


def _read(run: Run, places: Sequence[int]) -> Any:
    return (stored.load().select(list(map(str, places))) for stored in run)
