"""Where a row is, as its owner would look it up: in which file, and beside which number."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from pathlib import PurePath
from typing import Any, NamedTuple

from evenhand.errors import naming_rows
from evenhand.limits import SHARED_BY
from evenhand.readers.parts import Part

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
    parts: Sequence[Part] = field(repr=False)
    rows: Counter[str] = field(default_factory=Counter)
    """How many rows each file has, in the order of the data."""

    def discreet(self, text: str) -> str:
        """In a folder named ``key=value`` the value is a cell, which few rows may share."""
        return _FOLDER_VALUE.sub(lambda found: found[0] if self._is_shared(found[0]) else "…", text)

    def _is_shared(self, value: str) -> bool:
        return self._sharing[value] >= SHARED_BY or bool(_PART_OF_A_DATE.fullmatch(value))

    @cached_property
    def _sharing(self) -> Counter[str]:
        sharing: Counter[str] = Counter()
        for name, rows in self.rows.items():
            sharing.update(dict.fromkeys(_FOLDER_VALUE.findall(name), rows))
        return sharing

    def of(self, rows: Iterable[int]) -> dict[int, Place]:
        """The places of rows of the data, which count from 1. It may read their files again."""
        names, before = list(self.rows), list(accumulate(self.rows.values(), initial=0))
        places: dict[int, Place] = {}
        for file, held in groupby(sorted(set(rows)), lambda row: bisect_left(before, row) - 1):
            name, wanted = names[file], list(held)
            part = next(part for part in self.parts if part.name == name)
            shown = part.numbers_shown([row - before[file] - 1 for row in wanted])
            short = str(PurePath(*PurePath(self.discreet(name)).parts[-2:])) if names[1:] else None
            places |= {row: Place(short, n) for row, n in zip(wanted, shown, strict=True)}
        return places

    def in_refusals(self, rows: Any) -> AbstractContextManager[None]:
        """Within this, a refusal names the place of `rows[n]` where it would say the nth row."""

        def names(positions: Sequence[int]) -> list[str]:
            places = self.of(rows[n] for n in positions).values()
            return [str(place) if place.file else str(place.row) for place in places]

        return naming_rows(names)
