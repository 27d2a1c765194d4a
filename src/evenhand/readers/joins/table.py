"""A table to be joined, and how well it matched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.source import Data, Source, open_source


@dataclass(frozen=True, eq=False)
class JoinedTable:
    name: str
    """What messages and the manifest call it. It holds no secret."""
    data: Data = field(repr=False)
    on: Mapping[str, str]
    """Each column of the key: its name in the data, and in this table."""
    latest: str | None = None
    columns: Sequence[str] | None = None
    """The only columns that it gives, in place of any of those names elsewhere."""
    options: ReadOptions = DEFAULT_OPTIONS

    @property
    def is_dated(self) -> bool:
        location = self.data if isinstance(self.data, str) else ""
        return "{date}" in location + (self.options.query or "")

    def of_day(self, day: date | None) -> "JoinedTable":
        """With {date} filled in."""
        if not self.is_dated:
            return self
        query = self.options.query and self.options.query.replace("{date}", str(day))
        data = str(self.data).replace("{date}", str(day))
        return replace(self, data=data, options=replace(self.options, query=query))

    def open(self, wanted: Sequence[str], dates: Sequence[str]) -> Source:
        """Its key, and whichever of the `wanted` columns it has."""
        latest = [self.latest] if self.latest else []
        columns = [*self.on.values(), *latest, *wanted]
        return open_source(
            self.data, columns, self.options, missing_ok=True, dates=[*dates, *latest]
        )


@dataclass(frozen=True)
class Match:
    """How many of the data's rows found a row in a table. Those outside the window do not count."""

    table: JoinedTable
    columns: tuple[str, ...]
    """The columns that were taken from it."""
    rows: int
    matched: int
