"""An Iceberg table's live rows, through pyiceberg."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from evenhand.errors import DataAbsentError, DataNotReadyError, RefusedError
from evenhand.readers.lakehouse.snapshot import Snapshot, no_rows, refusing_failures
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import SMALL_BYTES, Part
from evenhand.readers.values import Window
from evenhand.urls import without_credentials

CATALOG_SCHEME = "iceberg://"


def snapshot(location: str, address: str, options: ReadOptions, window: Window | None) -> Snapshot:
    """The current snapshot. `address` is a metadata file, or iceberg://catalog/namespace.table."""
    name = without_credentials(location).rstrip("/")
    with refusing_failures(name, "iceberg"):
        table = _load(address)
        tasks = sorted(_plan(table, window, options), key=lambda task: task.file.file_path)
        header = tuple(field.name for field in table.schema().fields)
        # Each part may be sent to a worker, which has no use for the table's long history.
        metadata = table.metadata.model_copy(update={"snapshots": [], "snapshot_log": []})
        parts = [
            Part(
                name,
                header,
                partial(_read, name, metadata, table.io, task),
                is_small=task.file.file_size_in_bytes < SMALL_BYTES,
            )
            for task in tasks
        ]
        files = [
            (
                task.file.file_path,
                task.file.file_size_in_bytes,
                " ".join(sorted(deletes.file_path for deletes in task.delete_files)),
            )
            for task in tasks
        ]
        current = table.current_snapshot()
        parts = parts or [Part(name, header, no_rows)]
        rows = int(current.summary.get("total-records") or 0) if current and current.summary else 0
        passed_over = max(0, rows - sum(task.file.record_count for task in tasks))
        return Snapshot(name, current and str(current.snapshot_id), parts, files, passed_over)


def _load(address: str) -> Any:
    from pyiceberg import exceptions as errors
    from pyiceberg.table import StaticTable

    if not address.startswith(CATALOG_SCHEME):
        return StaticTable.from_metadata(address)
    name, _, identifier = address.removeprefix(CATALOG_SCHEME).partition("/")
    try:
        return _from_catalog(name, identifier)
    except (errors.UnauthorizedError, errors.ForbiddenError, errors.OAuthError):
        raise RefusedError(
            f"The catalog {name!r} did not accept the login, or lets it read no {identifier!r}."
        ) from None
    except (
        errors.ServerError,
        errors.ServiceUnavailableError,
        errors.TooManyRequestsError,
        errors.AuthorizationExpiredError,
    ):
        raise DataNotReadyError(f"The catalog {name!r} is busy or down. Try again later.") from None


def _from_catalog(name: str, identifier: str) -> Any:
    from pyiceberg.catalog import load_catalog
    from pyiceberg.exceptions import NoSuchTableError

    try:
        catalog = load_catalog(name)
    except ValueError:
        raise RefusedError(
            f"pyiceberg has no settings for the catalog {name!r}. Give them in .pyiceberg.yaml, "
            "or in PYICEBERG_CATALOG__* variables."
        ) from None
    try:
        return catalog.load_table(identifier)
    except NoSuchTableError:
        raise DataAbsentError(
            f"The catalog {name!r} has no table {identifier!r}. Write it as namespace.table."
        ) from None


def _plan(table: Any, window: Window | None, options: ReadOptions) -> list[Any]:
    """The files that may hold rows of the window, or rows without a time."""
    from pyiceberg import expressions

    if not (window and (field := window.field_in(table.schema().as_arrow()))):
        return list(table.scan().plan_files())
    if bounds := window.bounds(field.type, options.timezone):
        is_: Any = expressions
        within = is_.GreaterThanOrEqual(field.name, bounds[0]) & is_.LessThan(field.name, bounds[1])
        # Asked for both at once, pyiceberg fails on a partition whose value is null.
        plans = (table.scan(rows).plan_files() for rows in (within, is_.IsNull(field.name)))
        return list({task.file.file_path: task for plan in plans for task in plan}.values())
    tasks = list(table.scan().plan_files())
    values = [_partition_value(table, task.file, field.name) for task in tasks]
    outside = set(window.partitions_outside(values, options))
    return [task for task, value in zip(tasks, values, strict=True) if value not in outside]


def _partition_value(table: Any, file: Any, column: str) -> Any:
    """The value that all of a file's rows have in a column that partitions it; else None."""
    column_id = table.schema().find_field(column).field_id
    for place, field in enumerate(table.specs()[file.spec_id].fields):
        if field.source_id == column_id and str(field.transform) == "identity":
            return file.partition[place]
    return None


def _read(
    name: str, metadata: Any, io: Any, task: Any, places: Sequence[int]
) -> Iterator[pa.Table]:
    from pyiceberg.expressions import AlwaysTrue
    from pyiceberg.io.pyarrow import ArrowScan

    schema = metadata.schema()
    columns = [schema.fields[place].name for place in places]
    with refusing_failures(name, "iceberg"):
        scan = ArrowScan(metadata, io, schema.select(*columns), AlwaysTrue())
        yield from (pa.table(batch.select(columns)) for batch in scan.to_record_batches([task]))
