"""Any data, a frame too, as parts that yield batches of the wanted columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import pandas as pd
import pyarrow as pa

from evenhand.errors import DataNotReadyError, RefusedError, listing
from evenhand.limits import MAX_COLUMNS
from evenhand.readers.databases.query import run_query
from evenhand.readers.files import File, list_files
from evenhand.readers.formats import open_files
from evenhand.readers.headers import column_names, match_columns, name_key, told_apart
from evenhand.readers.lakehouse.finding import find_snapshot, refuse_files_of_tables
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.parts import PREVIEW, Part, cells_to_array, concatenate
from evenhand.readers.places import Places
from evenhand.readers.values import Window

_FRAME_NAME = "the data"


@runtime_checkable
class Frame(Protocol):
    """Anything that gives its rows through Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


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
    files: tuple[File, ...] = ()
    fingerprint: dict[str, Any] | None = None
    """Of a query's result or a table's snapshot, which stands for the files."""
    options: ReadOptions = DEFAULT_OPTIONS
    """What to read the batches' cells with, so that all of them are read alike."""
    untyped_columns: frozenset[str] = frozenset()
    """Those whose text may spell numbers, as it comes from CSV, a sheet or a folder's name."""
    passed_over: int = 0
    """Rows that are not read, since they all have a time outside the window."""
    is_query: bool = False
    """If so, the rows that were passed over have been counted exactly."""
    tables: tuple["Source", ...] = ()
    """Those that were joined to it."""

    @property
    def columns(self) -> Collection[str]:
        """The wanted columns that it has."""
        return self.parts[0].places.keys()

    def with_previews_marked(self) -> Self:
        """The same, with the column `PREVIEW` in those of its batches that have previews."""
        marks = ({} if part.status is None else {PREVIEW: part.status} for part in self.parts)
        pairs = zip(self.parts, marks, strict=True)
        return replace(
            self, parts=tuple(replace(p, places={**p.places, **m}) if m else p for p, m in pairs)
        )

    def read(self) -> pa.Table:
        """All rows, in one table."""
        batches = [batch for part in self.parts for batch in part.batches()]
        no_rows = {name: pa.array([], pa.string()) for name in self.columns}
        return concatenate(batches) if batches else pa.table(no_rows)

    def fingerprints(self) -> list[dict[str, Any]]:
        """`path`, `bytes` and `sha256` of each file, or of a query's result. A frame has none."""
        own = [self.fingerprint] if self.fingerprint else map(File.fingerprint, self.files)
        return [*own, *(each for table in self.tables for each in table.fingerprints())]

    def check_unchanged(self) -> None:
        """Raise DataNotReadyError if a file has changed, gone or appeared since it was opened."""
        for table in self.tables:
            table.check_unchanged()
        if self.files and (changed := set(self.files) ^ set(list_files(self.location))):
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
    keep_rest: bool = False,
) -> Source:
    """Open a frame, a table, a file, a folder, a glob, a URL or a query.

    Args:
        data: A frame, or where the data is.
        columns: Matched exactly, or else ignoring case and stray spaces. None means all.
        options: How to read what could mean two things.
        missing_ok: Whether absent columns go in `Source.missing`, and are not refused.
        window: The days that are wanted, so that a table's other files can be passed over.
        keep_rest: Whether the parts must be able to read their other columns too.
    """
    wanted = None if columns is None else list(dict.fromkeys(columns))
    held = None if keep_rest else wanted
    origin: dict[str, Any] = {}
    if isinstance(data, Frame):
        parts = [_frame_part(data, held)]
    elif not isinstance(data, str | Path):
        raise RefusedError(
            "The data must be a path, or a frame of pandas, polars, Arrow or DuckDB, "
            f"not {type(data).__name__}. Collect a lazy frame first."
        )
    elif options.query is not None:
        parts, fingerprint, passed_over = run_query(str(data), options, held, window)
        origin = {"fingerprint": fingerprint, "passed_over": passed_over, "is_query": True}
    elif snapshot := find_snapshot(str(data), options, window):
        parts = snapshot.parts
        origin = {"fingerprint": snapshot.fingerprint(), "passed_over": snapshot.passed_over}
    else:
        refuse_files_of_tables(files := list_files(str(data)))
        parts = open_files(files, wanted, options, keep_rest)
        origin = {"location": str(data), "files": files}
    options = replace(options, query=None)  # It may hold a secret, and options go to workers.
    return replace(_select(parts, wanted, missing_ok), options=options, **origin)


def _select(parts: Sequence[Part], wanted: Sequence[str] | None, missing_ok: bool) -> Source:
    """Tell each part where its wanted columns are."""
    headers = [(*part.header, *part.partition) for part in parts]
    names = column_names(headers[0])
    if len(headers[0]) > MAX_COLUMNS:
        raise RefusedError(
            f"{parts[0].name} has {len(headers[0]):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save it with only the columns that the audit needs."
        )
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


class AllColumns(NamedTuple):
    wanted: pa.Table
    whole: pa.Table
    """A column that some files lack is empty in their rows."""
    places: Places


def read_all_columns(source: Source) -> AllColumns | None:
    """One pass over a source that was opened with `keep_rest`. None if it has no rows."""
    spellings: dict[str, str] = {}
    wanted, batches, places = [], [], Places(source.parts)
    for part in source.parts:
        header = (*part.header, *part.partition)
        keys = list(told_apart(map(name_key, header)))
        for key, name in zip(keys, header, strict=True):
            spellings.setdefault(key, name.strip())
        for batch in replace(part, places={key: n for n, key in enumerate(keys)}).batches():
            places.rows[part.name] += len(batch)
            wanted.append(pa.table({name: batch.column(n) for name, n in part.places.items()}))
            batches.append(dict(zip(keys, batch.columns, strict=True)))
    if not (rows := places.rows.total()):
        return None
    whole = concatenate(
        [
            pa.table({key: batch.get(key, pa.nulls(len(own))) for key in spellings})
            for batch, own in zip(batches, wanted, strict=True)
        ]
    )
    # Separators at the ends of lines make columns that have neither a name nor a cell.
    kept = [key for key, name in spellings.items() if name or whole[key].null_count < rows]
    whole = whole.select(kept).rename_columns(list(told_apart(map(spellings.__getitem__, kept))))
    return AllColumns(concatenate(wanted), whole, places)


def _frame_part(frame: Frame, wanted: Sequence[str] | None) -> Part:
    """A stream may give its rows only once, so its wanted columns are read here and held."""
    if isinstance(frame, pd.DataFrame):
        return _pandas_part(frame)
    keys = {name_key(name) for name in wanted or ()}
    try:
        stream = pa.RecordBatchReader.from_stream(frame)
        header = tuple(stream.schema.names)
        kept = [n for n, name in enumerate(header) if not (n and keys) or name_key(name) in keys]
        schema = pa.schema([stream.schema.field(n) for n in kept])
        table = pa.Table.from_batches((batch.select(kept) for batch in stream), schema)
    except (pa.ArrowException, OSError):  # Its message may quote a cell.
        raise RefusedError(
            f"The {type(frame).__name__} did not give its rows as a table of named columns. "
            "See that pyarrow.table() can read it."
        ) from None
    return Part(_FRAME_NAME, header, partial(_held, table, kept))


def _held(table: pa.Table, kept: list[int], places: Sequence[int]) -> list[pa.Table]:
    return [table.select([kept.index(place) for place in places])]


def _pandas_part(frame: pd.DataFrame) -> Part:
    """Only the wanted columns are converted. A named index counts as a column."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    return Part(_FRAME_NAME, tuple(map(str, frame.columns)), partial(_from_pandas, frame))


def _from_pandas(frame: pd.DataFrame, places: Sequence[int]) -> list[pa.Table]:
    return [pa.table({str(place): _to_array(frame.iloc[:, place]) for place in places})]


def _to_array(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        categories = _to_array(column.cat.categories.to_series())
        if isinstance(categories, pa.ChunkedArray):
            categories = categories.combine_chunks()
        return pa.DictionaryArray.from_arrays(codes, categories, mask=codes < 0, safe=False)
    if column.dtype.kind in "biufmM" and not isinstance(column.dtype, pd.SparseDtype):
        return pa.array(column, from_pandas=True)
    if isinstance(column.dtype, pd.StringDtype | pd.ArrowDtype):
        return pa.array(column)
    if isinstance(column.dtype, pd.IntervalDtype | pd.PeriodDtype):
        return pa.array(column.astype("str"))
    return cells_to_array(column.astype(object).where(column.notna(), None).to_numpy())
