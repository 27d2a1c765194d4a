"""An entry of `join`: a table whose columns are added to the data's rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr

from evenhand.readers.dates import with_date_orders
from evenhand.readers.headers import name_key
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Data, Source, open_source
from evenhand.settings import Duration, Label, Settings, Several

A_FRAME = "a frame"


def _as_pairs(on: Any) -> Any:
    names = [on] if isinstance(on, str | int) else on
    return {str(name): name for name in names} if isinstance(names, list | tuple) else names


class ReadSettings(Settings):
    """How to read one table, where the table itself cannot say."""

    query: str | None = None
    """SQL that selects the rows. It may hold {date}."""
    query_timeout: Duration | None = None
    """How long a database server may take over one statement. By default, an hour."""
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    """A strptime format, such as %d/%m/%Y."""
    sheet: str | None = None
    header: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The names of the columns, in order, for a text file or a sheet that has no header."""
    id_case: Literal["exact", "ignore"] | None = None
    """Whether ids that differ by letter case alone are different ids, or one."""

    def read_options_in(self, timezone: str) -> ReadOptions:
        given = {key: getattr(self, key) for key in ReadSettings.model_fields}
        return ReadOptions(**given, timezone=timezone)


class Join(ReadSettings):
    """A left join: every row of the data stays, and one without a match has empty cells."""

    data: str = Field(min_length=1)
    """Anything that the audit's own `data` can be."""
    on: Annotated[
        dict[str, str],
        BeforeValidator(_as_pairs, json_schema_input_type=str | list[str] | dict[str, str]),
        Field(min_length=1),
    ]
    """The key: a column, several, or {its name in the data: its name in this table}."""
    latest: str | None = None
    """A column of times or numbers. Of the rows with one key, that with the largest is taken."""
    columns: Several[str] | None = None
    """Take only these columns from this table, even if the data has them too."""
    otherwise: dict[str, Label] = {}
    """By column, the value of a row whose key the table does not have."""

    _source: Data | None = PrivateAttr(None)
    _later_columns: tuple[str, ...] = PrivateAttr(())
    _results: dict[str, tuple[set[str], Source]] | None = PrivateAttr(None)
    """Within one run: by query, the columns that it was asked for and its result."""

    @property
    def source(self) -> Data:
        return self.data if self._source is None else self._source

    @property
    def is_dated(self) -> bool:
        return "{date}" in f"{self.source if isinstance(self.source, str) else ''}{self.query}"

    def reading(self, source: Data | None, **changes: Any) -> Self:
        """The same join of `source`, which is never stored. `data` is then only its name."""
        join = self.model_copy(update=changes)
        join._source = source
        return join

    def for_one_run(self, *later_columns: str | None) -> Self:
        """A query is then made once, also for the columns that only a later pass wants."""
        join = self.model_copy()
        join._later_columns, join._results = tuple(filter(None, later_columns)), {}
        return join

    def of_day(self, day: date | None) -> Self:
        """With {date} filled in."""
        return self.reading(on_day(self.source, day), query=on_day(self.query, day))

    def value_otherwise(self, column: str) -> str | None:
        return {name_key(name): value for name, value in self.otherwise.items()}.get(
            name_key(column)
        )

    def offers(self, column: str, has: Collection[str]) -> bool:
        """Whether a column is to be taken from this table, which `has` these."""
        name = name_key(column)
        is_shared_key = any(
            name_key(ours) == name == name_key(its) for ours, its in self.on.items()
        )
        is_listed = self.columns is None or name in map(name_key, self.columns)
        return column in has and is_listed and not is_shared_key

    def open(self, wanted: Sequence[str], timezone: str, dates: Sequence[str] = ()) -> Source:
        """Its key, and whichever of the `wanted` columns it has, of which some are `dates`."""
        latest, options = [self.latest] if self.latest else [], self.read_options_in(timezone)
        columns = [*self.on.values(), *latest, *self.otherwise, *wanted]
        results = self._results if self.query and self._results is not None else {}
        asked, source = results.get(
            key := f"{self.source} {self.query}" if self.query else "", (set(), None)
        )
        if source is None or not asked.issuperset(columns):
            columns += self._later_columns if self.query else ()
            source = open_source(self.source, columns, options, missing_ok=True)
            results[key] = set(columns), source
        options = with_date_orders(source.options, source.parts, [*dates, *latest])
        return replace(source, options=options)


@dataclass(frozen=True)
class Match:
    """How many of the data's rows found a row in a table. Those outside the window do not count."""

    data: str
    on: list[str]
    columns: list[str]
    """The columns that were taken from it."""
    filled: list[str]
    """Those of them that have a value `otherwise`."""
    rows: int
    matched: int
    repeated: int
    """Those of them that found the same row as another, or may have."""
    unclaimed: float = 0
    """The share of a table of events whose keys no row has, if it should hold no other days."""

    @property
    def match_rate(self) -> float | None:
        return self.matched / self.rows if self.rows else None


def on_day(text: Any, day: date | None) -> Any:
    """A location or a query with {date} filled in. Anything else stays as it is."""
    return text.replace("{date}", str(day)) if day and isinstance(text, str) else text
