"""Any data as parts that yield batches of the wanted columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from evenhand.errors import DataNotReadyError, RefusedError, listing
from evenhand.readers.date_order import orders_in
from evenhand.readers.frames import Frame, frame_part
from evenhand.readers.headers import column_names, match_columns, refuse_many_columns
from evenhand.readers.joining import join_tables
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions, SourceOptions
from evenhand.readers.parts import Part
from evenhand.readers.window import Window

if TYPE_CHECKING:
    from evenhand.readers.files import File

Data = str | Path | Frame


@dataclass(frozen=True)
class Source:
    """Data that has been found, and whose header has been read."""

    parts: tuple[Part, ...]
    header: tuple[str, ...]
    """The names of all columns, wanted or not."""
    missing: dict[str, str]
    """A sentence on each wanted column that is absent. No batch has these."""
    value_labels: dict[str, dict[str, str]]
    """For SPSS and Stata: the label of each code, by wanted column."""
    location: str = field(default="", repr=False)
    files: tuple["File", ...] = ()
    fingerprint: dict[str, Any] | None = None
    """Of a query's result or a table's snapshot, which stands for the files."""
    options: ReadOptions = DEFAULT_OPTIONS
    """What to read the batches' cells with, so that all of them are read alike."""
    untyped_columns: frozenset[str] = frozenset()
    """Those whose text may spell numbers, as it comes from CSV, a sheet or a folder's name."""

    @property
    def nameable_columns(self) -> tuple[str, ...]:
        """The columns whose names are sure not to be a person's cells. Only these are quoted."""
        return self.parts[0].nameable_columns

    @property
    def column_labels(self) -> Mapping[str, str]:
        """For SPSS, Stata and SAS: what each column is about."""
        return self.parts[0].column_labels

    def row_numbers(self, file: str, rows: Sequence[int]) -> list[int]:
        """The numbers that an editor shows beside a file's rows of data, which count from 0.

        It may read the file again, so it is for messages.
        """
        part = next((part for part in self.parts if part.name == file), None)
        shown, before = {row: row + 1 for row in rows}, 0
        for numbers in part.row_numbers() if part and part.row_numbers and shown else ():
            shown |= {r: int(numbers[r - before]) for r in rows if 0 <= r - before < len(numbers)}
            if (before := before + len(numbers)) > max(rows):
                break
        return [shown[row] for row in rows]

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
        from evenhand.readers.locations import list_files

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
    dates: Sequence[str] = (),
    keep_rest: bool = False,
) -> Source:
    """Open a frame, a table, a file, a folder, a glob, a URL or a query.

    `columns` are matched exactly, or else ignoring case and stray spaces. None means all.
    Those among them that are `dates` have their order of day and month settled in `Source.options`.
    With `keep_rest`, the parts can read their other columns too.
    """
    wanted = None if columns is None else list(dict.fromkeys(columns))
    source = _open(data, wanted, options, missing_ok, window, keep_rest)
    unsettled = [name for name in dates if name in source.parts[0].places]
    if unsettled and options.date_format is None:
        orders = {name: orders_in(source.parts, name) for name in unsettled}
        options = SourceOptions(**{**vars(options), "date_orders": orders})
    return replace(source, options=options)


def _open(
    data: Data,
    wanted: list[str] | None,
    options: ReadOptions,
    missing_ok: bool,
    window: Window | None,
    keep_rest: bool,
) -> Source:
    held = None if keep_rest else wanted
    if isinstance(data, Frame):
        return _select([frame_part(data, held)], wanted, missing_ok)
    if not isinstance(data, str | Path):
        raise RefusedError(
            "The data must be a path, or a frame of pandas, polars, Arrow or DuckDB, "
            f"not {type(data).__name__}. Collect a lazy frame first."
        )
    if options.query is not None:
        from evenhand.readers.databases.query import run_query

        parts, fingerprint = run_query(str(data), options.query, held)
        return replace(_select(parts, wanted, missing_ok), fingerprint=fingerprint)
    from evenhand.readers.copies import refuse_copies
    from evenhand.readers.formats import open_files
    from evenhand.readers.lakehouse.finding import find_snapshot, refuse_files_of_tables
    from evenhand.readers.locations import list_files

    if snapshot := find_snapshot(str(data), options, window):
        source = _select(snapshot.parts, wanted, missing_ok)
        return replace(source, fingerprint=snapshot.fingerprint())
    files = list_files(str(data))
    refuse_files_of_tables(files)
    parts, starts = open_files(files, wanted, options, keep_rest)
    source = replace(_select(parts, wanted, missing_ok), location=str(data), files=files)
    refuse_copies(starts, source.parts)
    return source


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
                header, list(names) if wanted is None else wanted, part.name, part.nameable_columns
            )
            if wanted is None and absent.keys() - set(parts[0].nameable_columns):
                absent = dict.fromkeys(
                    absent, f"{part.name} and {parts[0].name} have different columns."
                )
            missing = absent | missing
    if missing and not missing_ok:
        raise RefusedError("\n".join(dict.fromkeys(missing.values())))
    selected = tuple(
        replace(part, places={name: n for name, n in places[header].items() if name not in missing})
        for part, header in zip(parts, headers, strict=True)
    )
    untyped = frozenset(
        name
        for part in selected
        for name, place in part.places.items()
        if part.has_guessed_header or place >= len(part.header)
    )
    return Source(selected, tuple(names), missing, _value_labels(selected), untyped_columns=untyped)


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
