"""One side of a join, read once and kept in a spill store."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evenhand.executor import on_threads
from evenhand.readers.keys import KEY_SEPARATOR, id_keys_of
from evenhand.readers.parts import SMALL_BYTES, Part, concatenate
from evenhand.readers.source import Source
from evenhand.readers.spill import Segment, SpillStore, StoredTable, in_segments
from evenhand.readers.values import Window

Unknown = Callable[[str], Collection[str]]
"""The values of a column that are no id."""


@dataclass
class StoredBatch:
    """A batch of a source. Each join adds a table of columns to it."""

    part: int
    tables: list[StoredTable]
    in_window: pa.Array | None

    @property
    def num_rows(self) -> int:
        return self.tables[0].num_rows

    @property
    def nbytes(self) -> int:
        return Segment(self.tables).nbytes

    @property
    def wanted_rows(self) -> int:
        return self.num_rows if self.in_window is None else int(self.in_window.true_count)

    def load(self, names: Sequence[str]) -> pa.Table:
        """A column that no table has given is empty."""
        columns = dict.fromkeys(names, pa.nulls(self.num_rows))
        for stored in self.tables:
            if found := columns.keys() & stored.names:
                table = stored.load()
                columns |= {name: table[name] for name in found}
        return pa.table(columns)


def store_rows(
    source: Source, names: Sequence[str], store: SpillStore, window: Window | None = None
) -> list[StoredBatch]:
    """Read those of the columns that the source has."""

    def read(place: int) -> list[StoredBatch]:
        part = source.parts[place]
        part = replace(part, places={name: n for name, n in part.places.items() if name in names})
        return [StoredBatch(place, [store.put(table)], within(table)) for table in part.batches()]

    def within(table: pa.Table) -> pa.Array | None:
        if not (window and window.column in table.column_names):
            return None
        return pa.array(window.holds(table[window.column], source.options))

    return list(chain.from_iterable(on_threads(read, range(len(source.parts)))))


def load(batches: Sequence[StoredBatch], names: Sequence[str]) -> pa.Table:
    """These columns of consecutive batches, of which there may be none."""
    tables = [batch.load(names) for batch in batches]
    return concatenate(tables) if tables else pa.table(dict.fromkeys(names, pa.nulls(0)))


def keys_of(batches: Sequence[StoredBatch], columns: Sequence[str], unknown: Unknown) -> pa.Array:
    """Null where any column of the key is, and outside the window."""
    keys = []
    for name in columns:
        ids = load(batches, [name])[name]
        keys.append(_midnights_as_days(id_keys_of(_wanted_only(ids, batches), name, unknown(name))))
    if len(keys) == 1:
        return keys[0]
    return pc.binary_join_element_wise(*(key.cast(pa.string()) for key in keys), KEY_SEPARATOR)


def as_parts(
    source: Source, batches: Sequence[StoredBatch], names: Sequence[str]
) -> Iterator[Part]:
    """Parts with the source's rows in their order, under their files' names."""
    header = tuple(names) or ("",)  # Rows are counted even if every column is missing.
    of_part = {place: list(own) for place, own in groupby(batches, attrgetter("part"))}
    for place, part in enumerate(source.parts):
        for segment in in_segments(of_part.get(place, ())):
            yield replace(
                part,
                header=header,
                read=partial(_read, segment, header),
                partition={},
                zones={},
                places={name: n for n, name in enumerate(names)},
                is_small=segment.nbytes < SMALL_BYTES,
            )


def _midnights_as_days(keys: pa.Array) -> pa.Array:
    """pandas and spreadsheets store a day as its midnight."""
    if pa.types.is_integer(keys.type) or not pc.ends_with(keys, "00:00:00").true_count:
        return keys
    return pc.replace_substring_regex(keys, r"^(\d{4}-\d\d-\d\d)[ tT]00:00:00$", r"\1")


def _wanted_only(ids: Any, batches: Sequence[StoredBatch]) -> Any:
    if all(batch.wanted_rows == batch.num_rows for batch in batches):
        return ids
    wanted = [pa.repeat(True, b.num_rows) if b.in_window is None else b.in_window for b in batches]
    return ids.filter(pc.if_else(pa.chunked_array(wanted), True, None), "emit_null")


def _read(segment: Segment, header: Sequence[str], places: Sequence[int]) -> Iterator[pa.Table]:
    return (batch.load([header[place] for place in places]) for batch in segment)
