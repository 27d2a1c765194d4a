"""Small files read together, since every batch has a fixed cost however few its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from evenhand.readers.parts import BATCH_ROWS, Part

_MOST_FILES = 100
_LEAST_BUNDLES = 16  # So that every thread or worker still gets some.


class BundledRows(NamedTuple):
    table: pa.Table
    rows_before: dict[str, int]
    """For each file, how many of the batch's rows come before its first."""


@dataclass(frozen=True)
class Bundle:
    """One part, or several small ones: what a thread or worker reads."""

    parts: tuple[Part, ...]

    def batches(self) -> Iterator[BundledRows]:
        waiting: list[tuple[str, pa.Table]] = []
        for part in self.parts:
            for table in part.batches():
                if waiting and table.schema != waiting[0][1].schema:
                    yield _joined(waiting)
                    waiting = []
                waiting.append((part.name, table))
                if sum(len(held) for _, held in waiting) >= BATCH_ROWS // 2:
                    yield _joined(waiting)
                    waiting = []
        if waiting:
            yield _joined(waiting)


def bundle(parts: Sequence[Part]) -> list[Bundle]:
    bundles: list[list[Part]] = []
    most = min(_MOST_FILES, len(parts) // _LEAST_BUNDLES)
    for part in parts:
        last = bundles[-1] if bundles else []
        if last and last[-1].is_small and part.is_small and len(last) < most:
            last.append(part)
        else:
            bundles.append([part])
    return [Bundle(tuple(members)) for members in bundles]


def _joined(waiting: Sequence[tuple[str, pa.Table]]) -> BundledRows:
    names, tables = zip(*waiting, strict=True)
    starts = accumulate(map(len, tables), initial=0)
    rows_before: dict[str, int] = {}
    for name, start in zip(names, starts, strict=False):
        rows_before.setdefault(name, start)
    # Unlike concat_tables, this keeps the length of tables that have no columns.
    pieces = [piece for table in tables for piece in table.to_batches()]
    return BundledRows(pa.Table.from_batches(pieces, tables[0].schema), rows_before)
