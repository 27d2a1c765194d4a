"""A part of the data: a file or a run of its rows, whatever its format."""

import errno
import lzma
import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenhand.errors import DataNotReadyError, EvenhandError, RefusedError

BATCH_ROWS = 2**18
SMALL_BYTES = 2**19

_WITHOUT_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
_DAMAGE = (pa.ArrowException, OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)

_MOST_BUNDLED = 100
_LEAST_BUNDLES = 16  # So that every thread or worker still gets some.

_PLAIN_NUMBERS = {pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float64()}
PREVIEW = "_qualtrics_status"
"""The name under which a batch has the column that marks previews of a survey."""


@dataclass(frozen=True)
class Part:
    """A file, or a run of a big file's rows. It can be pickled and read elsewhere."""

    name: str
    header: tuple[str, ...]
    read: Callable[[Sequence[int]], Iterable[pa.Table]] = field(repr=False)
    """Yields the columns at the given places in the header, in that order."""
    value_labels: Mapping[str, dict[str, str]] = field(default_factory=dict)
    has_guessed_header: bool = False
    """Whether the header is a row among others, which could be a person's."""
    unquotable: frozenset[str] = frozenset()
    """The names in the header that may be cells, and so must not reach a message."""
    column_labels: Mapping[str, str] = field(default_factory=dict)
    row_numbers: Callable[[], Iterable[Sequence[int]]] | None = field(default=None, repr=False)
    """Yields the numbers that an editor shows beside the rows. Without it they count from 1."""
    zones: Mapping[int, str] = field(default_factory=dict)
    """By place in the header, the zone of times that are written without one."""
    status: int | None = None
    """The place of the column that tells a survey's previews from its answers."""
    is_small: bool = False
    partition: Mapping[str, str | None] = field(default_factory=dict)
    """Columns that the file's folders give. They count as coming after the header's."""
    places: Mapping[str, int] = field(default_factory=dict)
    """Where each wanted column is."""

    @property
    def nameable_columns(self) -> tuple[str, ...]:
        """A frame made from a file without a header has a person's row for its names, too."""
        names = [name for name in self.header if name not in self.unquotable]
        quotable = names and not any("@" in name for name in names)
        return (*map(str.strip, names), *self.partition) if quotable else ()

    def numbers_shown(self, rows: Sequence[int]) -> list[int]:
        """The numbers that an editor shows beside the file's `rows`, which count from 0."""
        wanted, before = np.array(rows), 0
        shown = wanted + 1
        for numbers in self.row_numbers() if self.row_numbers else ():
            is_here = (wanted >= before) & (wanted < before + len(numbers))
            shown[is_here] = np.asarray(numbers)[wanted[is_here] - before]
            if (before := before + len(numbers)) > wanted.max():
                break
        return list(map(int, shown))

    def batches(self) -> Iterator[pa.Table]:
        """The wanted columns under their wanted names, at most `BATCH_ROWS` rows at a time."""
        stored = sorted({place for place in self.places.values() if place < len(self.header)})
        with refusing_damage(self.name):
            for table in self.read(stored or [0]):
                columns = dict(zip(stored, map(_computable, table.columns), strict=False))
                for place in self.zones.keys() & columns.keys():
                    columns[place] = _in_zone(columns[place], self.zones[place])
                for place, value in enumerate(self.partition.values(), len(self.header)):
                    columns[place] = _constant(value, table.num_rows)
                wanted = {name: columns[place] for name, place in self.places.items()}
                batch = pa.table(wanted) if wanted else table.select([])
                for start in range(0, table.num_rows, BATCH_ROWS):
                    yield batch.slice(start, min(BATCH_ROWS, table.num_rows - start))


def cells_to_array(cells: Any, decimal: str = ".") -> Any:
    """Python values as an Arrow array: of their own type if they share one, or else as text."""
    kinds = set(map(type, cells)) - {type(None)}
    if (len(kinds) <= 1 or kinds == {int, float}) and not kinds & {list, dict, tuple, set}:
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            pass
    return pa.array([_cell_text(cell, decimal) for cell in cells], pa.string())


@contextmanager
def reworded(name: str, refusal: Callable[[Exception], RefusedError | None]) -> Iterator[None]:
    """Word a library's failure anew, since its own message may quote a row or a password."""
    try:
        yield
    except EvenhandError:
        raise
    except PermissionError:
        raise RefusedError(f"There is no permission to read {name}.") from None
    except Exception as error:
        raise refusal(error) or error from None


def refusing_damage(name: str, *also: type[Exception]) -> AbstractContextManager[None]:
    def refusal(error: Exception) -> RefusedError | None:
        is_lapse = getattr(error, "errno", None) in {errno.EIO, errno.ESTALE}  # Of a network disk.
        if is_lapse or isinstance(error, FileNotFoundError | ConnectionError | TimeoutError):
            return DataNotReadyError(f"{name} is gone or out of reach. Try again later.")
        damage = f"{name} is cut short, damaged or locked by a password. Save or copy it again."
        return RefusedError(damage) if isinstance(error, _DAMAGE + also) else None

    return reworded(name, refusal)


def _computable(column: Any) -> Any:
    """The same values in a form that Arrow's functions take: few take views, runs or UUIDs."""
    kind = column.type
    if kind == pa.uuid():
        return _uuid_text(column.combine_chunks().storage)
    if pa.types.is_run_end_encoded(kind):
        return _computable(pc.run_end_decode(column))
    if pa.types.is_dictionary(kind) and (plain := _WITHOUT_VIEWS.get(str(kind.value_type))):
        return column.cast(pa.dictionary(pa.int32(), plain))
    return column.cast(plain) if (plain := _WITHOUT_VIEWS.get(str(kind))) else column


def _in_zone(text: Any, zone: str) -> Any:
    """Local times as instants. Those that a spreadsheet has rewritten stay as they are."""
    with suppress(pa.ArrowInvalid):
        local = text.cast(pa.string()).cast(pa.timestamp("us"))
        return pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest")
    return text


def _uuid_text(ids: Any) -> Any:
    packed = ids.buffers()[1][16 * ids.offset : 16 * (ids.offset + len(ids))]
    digits = np.frombuffer(packed.hex().lower(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).ravel().view("S36")
    return pa.array(text, mask=np.asarray(ids.is_null())).cast(pa.string())


def _cell_text(cell: object, decimal: str) -> str | None:
    """A number among text takes the text's decimal mark."""
    if isinstance(cell, float):
        return None if math.isnan(cell) else repr(float(cell)).replace(".", decimal)
    return None if cell is None else str(cell)


def _constant(value: str | None, rows: int) -> Any:
    if value is None:
        return pa.nulls(rows, pa.string())
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [value], safe=False)


def bundle(parts: Sequence[Part]) -> list[list[Part]]:
    """What each thread or worker reads: one part, or several small ones."""
    bundles: list[list[Part]] = []
    most = min(_MOST_BUNDLED, len(parts) // _LEAST_BUNDLES)
    for part in parts:
        last = bundles[-1] if bundles else []
        if last and last[-1].is_small and part.is_small and len(last) < most:
            last.append(part)
        else:
            bundles.append([part])
    return bundles


def bundled_batches(parts: Sequence[Part]) -> Iterator[tuple[pa.Table, Counter[str]]]:
    """Batches, with each file's rows in them. Small ones are joined, as each has a fixed cost."""
    waiting: list[pa.Table] = []
    rows: Counter[str] = Counter()
    for name, table in ((part.name, table) for part in parts for table in part.batches()):
        if waiting and table.schema != waiting[0].schema:
            yield concatenate(waiting), rows
            waiting, rows = [], Counter()
        waiting.append(table)
        rows[name] += len(table)
        if rows.total() >= BATCH_ROWS // 2:
            yield concatenate(waiting), rows
            waiting, rows = [], Counter()
    if waiting:
        yield concatenate(waiting), rows


def concatenate(tables: Sequence[pa.Table]) -> pa.Table:
    """Batches as one table. A column whose type differs between them takes their common type."""
    if all(table.schema == tables[0].schema for table in tables):
        # Unlike concat_tables, this keeps the length of tables that have no columns.
        batches = [batch for table in tables for batch in table.to_batches()]
        return pa.Table.from_batches(batches, tables[0].schema)
    names = tables[0].column_names
    return pa.table({name: _common([table[name] for table in tables]) for name in names})


def _common(columns: Sequence[Any]) -> Any:
    kinds = {column.type for column in columns if column.null_count < len(column)}
    if len(kinds) > 1 and kinds <= _PLAIN_NUMBERS:
        with suppress(pa.ArrowInvalid):  # A long id has no exact float, and becomes text.
            return _cast_all(columns, pa.float64())
    return _cast_all(columns, kinds.pop() if len(kinds) == 1 else pa.string())


def _cast_all(columns: Sequence[Any], kind: Any) -> Any:
    chunks = [
        pa.nulls(len(chunk), kind) if chunk.null_count == len(chunk) else chunk.cast(kind)
        for column in columns
        for chunk in column.chunks
    ]
    return pa.chunked_array(chunks, kind)


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def value_type(column: Any) -> Any:
    """The type of a column's values, whether or not it is stored as a dictionary."""
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def is_list_of_text(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind)) and is_text(kind.value_type)
