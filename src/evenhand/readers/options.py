"""The settings that say how to read data where the data itself cannot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

ColumnKind = Literal["id", "code", "quantity", "time"]


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a key of the audit file and a flag of the commands. None means "find out"."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | int | None = None
    header: tuple[str, ...] | None = None
    query: str | None = None
    timezone: str = "UTC"
    id_case: Literal["exact", "ignore"] | None = None
    query_timeout: timedelta | None = None

    def of_column(self, name: str) -> "ReadOptions":
        return self

    def kind_of(self, column: str) -> ColumnKind | None:
        return None

    def knowing(self, **found: Any) -> "SourceOptions":
        """The same settings, with these fields of `SourceOptions`."""
        return SourceOptions(**vars(self) | found)


@dataclass(frozen=True)
class SourceOptions(ReadOptions):
    """The settings, and what a whole source has shown that one batch of it might not."""

    date_orders: Mapping[str, frozenset[str]] = field(default_factory=dict, hash=False)
    """By column, the orders of day, month and year that all of its dates allow."""
    joined: Mapping[str, ReadOptions] = field(default_factory=dict, hash=False)
    """By column, the settings of the joined table that it comes from."""
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict, hash=False)
    """What each column is, where that has been decided."""

    def of_column(self, name: str) -> ReadOptions:
        return self.joined.get(name, self)

    def kind_of(self, column: str) -> ColumnKind | None:
        return self.kinds.get(column)


DEFAULT_OPTIONS = ReadOptions()
