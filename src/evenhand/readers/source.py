"""Any data as parts that yield batches of the wanted columns."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from evenhand.errors import DataNotReadyError, RefusedError, listing
from evenhand.readers.frames import Frame, frame_part
from evenhand.readers.headers import column_names, match_columns, refuse_many_columns
from evenhand.readers.joining import join_tables
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.parts import SMALL_BYTES, Part, refusing_damage
from evenhand.readers.window import Window

if TYPE_CHECKING:
    from evenhand.readers.files import File

Data = str | Path | Frame

# A file's first bytes say what it is more reliably than its name does.
_FORMATS = {
    rb"PAR[1E][\x00-\x1f]": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"\$FL[23]": "spss",
    rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?((//|```).*\n)?[\s\0[]*\{[\s\0]*[\"}]": "json_lines",
}


@dataclass(frozen=True)
class Source:
    """Data that has been found, and whose header has been read."""

    parts: tuple[Part, ...]
    header: tuple[str, ...]
    """The names of all columns, wanted or not."""
    missing: dict[str, str]
    """A sentence on each wanted column that is absent. No batch has these."""
    value_labels: dict[str, dict[str, str]]
    """For SPSS: the label of each code, by wanted column."""
    location: str = field(default="", repr=False)
    files: tuple["File", ...] = ()
    fingerprint: dict[str, Any] | None = None
    """Of a query's result or a table's snapshot, which stands for the files."""

    def read(self) -> pa.Table:
        """All rows, in one table."""
        batches = [batch for part in self.parts for batch in part.batches()]
        no_rows = {name: pa.array([], pa.string()) for name in self.parts[0].places}
        return join_tables(batches) if batches else pa.table(no_rows)

    def fingerprints(self) -> list[dict[str, Any]]:
        """`path`, `bytes` and `sha256` of each file, or of a query's result. A frame has none."""
        if self.fingerprint is not None:
            return [self.fingerprint]
        return [file.fingerprint() for file in self.files]

    def check_unchanged(self) -> None:
        """Raise DataNotReadyError if a file has changed, gone or appeared since it was opened."""
        if not self.files:
            return
        from evenhand.readers.files import list_files

        if changed := set(self.files) ^ set(list_files(self.location)):
            raise DataNotReadyError(
                f"The data changed while it was read: {listing(sorted({f.name for f in changed}))}."
                " Try again when it is complete."
            )


def open_source(
    data: Data,
    columns: Sequence[str] | None,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    missing_ok: bool = False,
    window: Window | None = None,
) -> Source:
    """Open a frame, a table, a file, a folder, a glob, a URL or a query.

    `columns` are matched exactly, or else ignoring case and stray spaces. None means all.
    """
    wanted = None if columns is None else list(dict.fromkeys(columns))
    if isinstance(data, Frame):
        return _select([frame_part(data, wanted)], wanted, missing_ok)
    if not isinstance(data, str | Path):
        raise RefusedError(
            "The data must be a path, or a frame of pandas, polars, Arrow or DuckDB, "
            f"not {type(data).__name__}. Collect a lazy frame first."
        )
    if options.query is not None:
        from evenhand.readers.databases.query import run_query

        parts, fingerprint = run_query(str(data), options.query, wanted)
        return replace(_select(parts, wanted, missing_ok), fingerprint=fingerprint)
    from evenhand.readers.files import list_files
    from evenhand.readers.lakehouse.finding import find_snapshot, refuse_files_of_tables

    if snapshot := find_snapshot(str(data), options, window):
        source = _select(snapshot.parts, wanted, missing_ok)
        return replace(source, fingerprint=snapshot.fingerprint())
    files = list_files(str(data))
    refuse_files_of_tables(files)
    with ThreadPoolExecutor(1 if files[0].is_local else 16) as pool:
        opened = pool.map(partial(_file_parts, wanted=wanted, options=options), files)
        parts = [part for file_parts in opened for part in file_parts]
    return replace(_select(parts, wanted, missing_ok), location=str(data), files=files)


def _file_parts(file: "File", wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    with refusing_damage(file.name):
        with file.unpacked() as stream:
            start = stream.read(256)
        if start.startswith(b"SQLite format 3") or re.match(rb"(?s).{8}DUCK..\0", start):
            raise RefusedError(f"{file.name} is a database. Choose its rows with `query:`.")
        kind = next((k for magic, k in _FORMATS.items() if re.match(magic, start)), "delimited")
        parts: list[Part] = import_module(f"evenhand.readers.{kind}").parts(file, wanted, options)
    partition = {key: value for key, value in file.partition.items() if key not in parts[0].header}
    return [replace(part, partition=partition, is_small=file.size < SMALL_BYTES) for part in parts]


def _select(parts: Sequence[Part], wanted: Sequence[str] | None, missing_ok: bool) -> Source:
    """Tell each part where its wanted columns are."""
    headers = [(*part.header, *part.partition) for part in parts]
    names = column_names(headers[0])
    refuse_many_columns(headers[0], parts[0].name)
    if not names:
        raise RefusedError(f"{parts[0].name} has no columns.")
    places: dict[tuple[str, ...], Mapping[str, int]] = {}
    missing: dict[str, str] = {}
    if wanted is None:
        places[headers[0]] = names
    for part, header in zip(parts, headers, strict=True):
        if header not in places:
            places[header], absent = match_columns(
                header,
                list(names) if wanted is None else wanted,
                part.name,
                is_header=not part.has_guessed_header,
            )
            missing = absent | missing
    if missing and not missing_ok:
        raise RefusedError("\n".join(missing.values()))
    selected = tuple(
        replace(part, places={name: n for name, n in places[header].items() if name not in missing})
        for part, header in zip(parts, headers, strict=True)
    )
    return Source(selected, tuple(names), missing, _value_labels(selected))


def _value_labels(parts: Sequence[Part]) -> dict[str, dict[str, str]]:
    merged: dict[str, dict[str, str]] = {}
    for part in parts:
        for name, place in part.places.items() if part.value_labels else ():
            stored = (*part.header, *part.partition)[place]
            for code, label in part.value_labels.get(stored, {}).items():
                if merged.setdefault(name, {}).setdefault(code, label) != label:
                    raise RefusedError(
                        f"In {part.name}, code {code} of {name!r} means {label!r}, but in an "
                        f"earlier file {merged[name][code]!r}. Code the files alike."
                    )
    return merged
