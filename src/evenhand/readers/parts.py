"""A part of the data: a file or a run of its rows, whatever its format."""

import errno
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenhand.errors import DataNotReadyError, RefusedError

BATCH_ROWS = 2**18
SMALL_BYTES = 2**19

_WITHOUT_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
_DAMAGE = (pa.ArrowException, OSError, EOFError)
_DAMAGED_ARCHIVE = (lzma.LZMAError, zlib.error, zipfile.BadZipFile)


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

    def batches(self) -> Iterator[pa.Table]:
        """The wanted columns under their wanted names, at most `BATCH_ROWS` rows at a time."""
        stored = sorted({place for place in self.places.values() if place < len(self.header)})
        with refusing_damage(self.name):
            for table in self.read(stored or [0]):
                columns = dict(zip(stored, map(_computable, table.columns), strict=False))
                for place, value in enumerate(self.partition.values(), len(self.header)):
                    columns[place] = _constant(value, table.num_rows)
                wanted = {name: columns[place] for name, place in self.places.items()}
                batch = pa.table(wanted) if wanted else table.select([])
                for start in range(0, table.num_rows, BATCH_ROWS):
                    yield batch.slice(start, min(BATCH_ROWS, table.num_rows - start))


def table_part(name: str, table: pa.Table) -> Part:
    """A part whose rows are in memory already."""
    return Part(name, tuple(table.column_names), partial(_select, table))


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
def refusing_damage(name: str, *also: type[Exception]) -> Iterator[None]:
    """Word a library's failure anew, since its own message may quote a row or a password."""
    try:
        yield
    except (FileNotFoundError, ConnectionError, TimeoutError):
        raise DataNotReadyError(f"{name} is gone or out of reach. Try again later.") from None
    except PermissionError:
        raise RefusedError(f"There is no permission to read {name}.") from None
    except RefusedError:
        raise
    except (*_DAMAGE, *_DAMAGED_ARCHIVE, *also) as error:
        if getattr(error, "errno", None) in {errno.EIO, errno.ESTALE}:  # A network disk's lapse.
            raise DataNotReadyError(f"{name} could not be read. Try again later.") from None
        raise RefusedError(
            f"{name} is cut short, damaged or locked by a password. Save or copy it again."
        ) from None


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


def _select(table: pa.Table, places: Sequence[int]) -> list[pa.Table]:
    return [table.select(places)]


def _constant(value: str | None, rows: int) -> Any:
    if value is None:
        return pa.nulls(rows, pa.string())
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [value], safe=False)
