"""A Delta table's live rows, through deltalake."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec.utils import glob_translate

from evenhand.errors import DataAbsentError, RefusedError
from evenhand.readers.lakehouse.snapshot import Snapshot, no_rows, refusing_failures
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import BATCH_ROWS, SMALL_BYTES, Part
from evenhand.readers.values import Window
from evenhand.urls import without_credentials


def snapshot(root: str, within: str, options: ReadOptions, window: Window | None) -> Snapshot:
    """The latest version. `within` is a folder, file or glob under the root, or empty for all."""
    name = without_credentials(f"{root}/{within}".rstrip("/"))
    with refusing_failures(name, "delta"):
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaProtocolError
        from pyarrow.dataset import ParquetReadOptions

        table = DeltaTable(root)
        schema = pa.schema(table.schema().to_arrow())
        predicate = _predicate(table, schema, window, options) if window else None
        files = _files(table, predicate)
        if within:
            pattern = re.compile(f"{glob_translate(within)}|{glob_translate(f'{within}/**')}")
            if not any(map(pattern.match, _files(table, None))):
                raise DataAbsentError(f"The Delta table has no live rows at {name}.")
            files = {path: file for path, file in files.items() if pattern.match(path)}
        part = partial(Part, name, tuple(schema.names))
        dataset, int96 = None, ParquetReadOptions(coerce_int96_timestamp_unit="us")
        # Deletion vectors, column mapping and a shallow clone's foreign files need its own engine.
        if not any(re.match(r"\w+:/|/", path) for path in files):
            with suppress(DeltaProtocolError):
                dataset = table.to_pyarrow_dataset(
                    None, None, int96, file_pruning_predicate=predicate
                )
        if dataset is None:
            if within:
                raise RefusedError(
                    f"{name} is inside a Delta table whose files cannot be read alone. Name the "
                    "table's own folder, and choose rows with `columns.time` or `where`."
                ) from None
            parts = [part(partial(_scan, root, table.version(), schema.names, predicate))]
        else:
            fragments = sorted(dataset.get_fragments(), key=attrgetter("path"))
            parts = [
                part(partial(_read, name, each, schema), is_small=files[each.path][1] < SMALL_BYTES)
                for each in fragments
                if not within or each.path in files
            ]
        sizes = pa.table(table.get_add_actions()).select(["path", "num_records"]).to_pylist()
        others = [
            size
            for size in sizes
            if (path := unquote(size["path"])) not in files and (not within or pattern.match(path))
        ]
        passed_over = sum(size["num_records"] or 0 for size in others)
        parts = parts or [part(no_rows)]
        return Snapshot(name, str(table.version()), parts, list(files.values()), passed_over)


def _files(table: Any, predicate: str | None) -> dict[str, tuple[str, int, str]]:
    """The live files that may hold such rows, by their path under the root."""
    actions = pa.table(table.get_add_actions())
    needed = {"path", "size_bytes", "deletion_vector"}.intersection(actions.column_names)
    chosen = {uri.rpartition("/")[2] for uri in table.file_uris(file_pruning_predicate=predicate)}
    files = (
        (unquote(action["path"]), action["size_bytes"], str(action.get("deletion_vector") or ""))
        for action in actions.select(sorted(needed)).to_pylist()
    )
    return {file[0]: file for file in files if file[0].rpartition("/")[2] in chosen}


def _predicate(table: Any, schema: pa.Schema, window: Window, options: ReadOptions) -> str | None:
    """SQL that every row of the window meets, and every row without a time."""
    if not (field := window.field_in(schema)):
        return None
    column = _quoted(field.name, '"')
    if bounds := window.bounds(field.type, options.timezone):
        return f"({column} >= '{bounds[0]}' AND {column} < '{bounds[1]}') OR {column} IS NULL"
    if field.name not in table.metadata().partition_columns:
        return None
    values = [partition.get(field.name) for partition in table.partitions()]
    outside = ", ".join(_quoted(value, "'") for value in window.partitions_outside(values, options))
    return f"{column} NOT IN ({outside}) OR {column} IS NULL" if outside else None


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _read(name: str, fragment: Any, schema: pa.Schema, places: Sequence[int]) -> Iterator[pa.Table]:
    columns = [schema.names[place] for place in places]
    with refusing_failures(name, "delta"):
        yield from map(pa.table, fragment.to_batches(schema, columns, batch_size=BATCH_ROWS))


def _scan(
    root: str, version: int, header: Sequence[str], predicate: str | None, places: Sequence[int]
) -> Iterator[pa.Table]:
    from deltalake import DeltaTable

    with refusing_failures(without_credentials(root), "delta"):
        rows = DeltaTable(root, version).scan([header[place] for place in places], predicate)
        yield from map(pa.table, pa.RecordBatchReader.from_stream(rows))
