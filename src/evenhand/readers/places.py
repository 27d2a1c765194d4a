"""Where a row is, as its owner would look it up: in which file, and beside which number."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePath
from typing import Any, NamedTuple

from evenhand.errors import naming_rows
from evenhand.readers.source import Source


class Place(NamedTuple):
    file: str | None
    """None where there is only one."""
    row: int

    def __str__(self) -> str:
        return f"{self.file} row {self.row}" if self.file else f"row {self.row}"


@dataclass(frozen=True)
class Places:
    sources: Sequence[Source] = field(repr=False)
    rows_before: Mapping[str, int]
    """For each file, how many rows of the data come before its first."""

    def of(self, rows: Iterable[int]) -> dict[int, Place]:
        """The places of rows of the data, which count from 1. It may read their files again."""
        names, before = list(self.rows_before), list(self.rows_before.values())
        places: dict[int, Place] = {}
        for file, held in groupby(sorted(set(rows)), lambda row: bisect_left(before, row) - 1):
            name, wanted = names[file], list(held)
            source = next(s for s in self.sources if any(part.name == name for part in s.parts))
            shown = source.row_numbers(name, [row - before[file] - 1 for row in wanted])
            short = str(PurePath(*PurePath(name).parts[-2:])) if len(names) > 1 else None
            places |= {row: Place(short, n) for row, n in zip(wanted, shown, strict=True)}
        return places

    def in_refusals(self, rows: Any) -> AbstractContextManager[None]:
        """Within this, a refusal names the place of `rows[n]` where it would say the nth row."""

        def names(positions: Sequence[int]) -> list[str]:
            places = self.of(rows[n] for n in positions).values()
            return [str(place) if place.file else str(place.row) for place in places]

        return naming_rows(names)
