"""Where a row is, as its owner would look it up: in which file, and beside which number."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

from evenhand.errors import naming_rows
from evenhand.limits import SHARED_BY
from evenhand.readers.source import Source

_FOLDER_VALUE = re.compile(r"(?<==)[^/=\n]+(?=/)")
_PART_OF_A_DATE = re.compile(r"\d{1,4}|\d{4}-\d\d(-\d\d)?")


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
    length: int

    def discreet(self, text: str) -> str:
        """In a folder named ``key=value`` the value is a cell, which few rows may share."""
        return _FOLDER_VALUE.sub(lambda found: "…" if found[0] in self._rare else found[0], text)

    @cached_property
    def _rare(self) -> set[str]:
        rows: Counter[str] = Counter()
        spans = pairwise([*self.rows_before.values(), self.length])
        for name, (first, last) in zip(self.rows_before, spans, strict=False):
            rows.update(dict.fromkeys(_FOLDER_VALUE.findall(name), last - first))
        rare = (value for value, shared_by in rows.items() if shared_by < SHARED_BY)
        return {value for value in rare if not _PART_OF_A_DATE.fullmatch(value)}

    def of(self, rows: Iterable[int]) -> dict[int, Place]:
        """The places of rows of the data, which count from 1. It may read their files again."""
        names, before = list(self.rows_before), list(self.rows_before.values())
        places: dict[int, Place] = {}
        for file, held in groupby(sorted(set(rows)), lambda row: bisect_left(before, row) - 1):
            name, wanted = names[file], list(held)
            source = next(s for s in self.sources if any(part.name == name for part in s.parts))
            shown = source.row_numbers(name, [row - before[file] - 1 for row in wanted])
            short = (
                str(PurePath(*PurePath(self.discreet(name)).parts[-2:])) if len(names) > 1 else None
            )
            places |= {row: Place(short, n) for row, n in zip(wanted, shown, strict=True)}
        return places

    def in_refusals(self, rows: Any) -> AbstractContextManager[None]:
        """Within this, a refusal names the place of `rows[n]` where it would say the nth row."""

        def names(positions: Sequence[int]) -> list[str]:
            places = self.of(rows[n] for n in positions).values()
            return [str(place) if place.file else str(place.row) for place in places]

        return naming_rows(names)
