"""A query on a DuckDB file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.readers.databases.result import (
    BAD_SYNTAX,
    BAD_VALUE,
    NO_COLUMN,
    NO_TABLE,
    NOT_A_SELECT,
    Result,
    busy,
    failed,
)
from evenhand.readers.parts import BATCH_ROWS

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # Its spill files have names, and would outlive a killed process.
}
_CAUSES = {
    "BinderException": f"{NO_COLUMN}, or gives a function the wrong types",
    "CatalogException": f"{NO_TABLE}, or a function of an extension, and none is loaded",
    "ConnectionException": "this program has the file open. Pass the query's result as the data",
    "ConversionException": BAD_VALUE,
    "IOException": "a file is damaged or absent, or was written by a later DuckDB",
    "OutOfMemoryException": "it needs more memory than there is. Sort or group fewer rows",
    "ParserException": BAD_SYNTAX,
}


@contextmanager
def executing(path: Path, name: str, query: str) -> Iterator[Result]:
    try:
        import duckdb
    except ImportError:
        raise RefusedError("To read DuckDB files, install evenhand[duckdb].") from None
    try:
        with duckdb.connect(path, read_only=True, config=_SETTINGS) as connection:
            # Even a read-only connection would let COPY and EXPORT create files.
            statements = connection.extract_statements(query)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise failed(name, NOT_A_SELECT)
            connection.execute("set enable_progress_bar = false")
            reader = connection.sql(query).to_arrow_reader(BATCH_ROWS)

            def tables(places: Sequence[int]) -> Iterator[pa.Table]:
                return (pa.table(batch.select(places)) for batch in reader)

            yield Result(name, tuple(reader.schema.names), tables)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # The spool's disk, not the query.
            raise
        if "lock on file" in str(error):
            raise busy(name) from None
        # A failure while rows are streamed arrives as Arrow's, without DuckDB's class.
        kind = type(error).__name__
        cause = _CAUSES.get(kind, kind if isinstance(error, duckdb.Error) else BAD_VALUE)
        raise failed(name, cause) from None
