"""Opening the data for a spec, with its tables joined to it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import chain

from evenhand.readers.date_order import orders_in
from evenhand.readers.joins.joined import columns_to_open, join_sources
from evenhand.readers.joins.table import JoinedTable, Match
from evenhand.readers.options import SourceOptions
from evenhand.readers.source import Data, Source, open_source
from evenhand.readers.window import Window
from evenhand.rows.ids import NO_ID_WORDS
from evenhand.rows.spec import Spec, unknown_in
from evenhand.urls import without_credentials

Sources = Mapping[date | None, Source]


@dataclass(frozen=True)
class Opener:
    spec: Spec
    columns: Sequence[str]
    days: tuple[date, date] | None = None
    """The first and last day whose rows are wanted."""
    day: date | None = None
    """What {date} stands for in a join, where the data itself has no {date}."""
    shown: Callable[[str], str] = without_credentials
    """A table's location as it may be recorded."""
    dates: Sequence[str] = ()
    """Columns of dates that the spec does not name."""

    def open(self, data: Data, query: str | None) -> Source:
        """The data of one day, or of all. It may lack columns."""
        columns = columns_to_open(self.columns, self._tables)
        options = replace(self.spec.read_options, query=query)
        return open_source(data, columns, options, missing_ok=True, window=self._window)

    def header(self, data: Data, query: str | None) -> tuple[str, ...]:
        """The names of all columns, those of the joined tables too."""
        own = open_source(data, None, replace(self.spec.read_options, query=query), missing_ok=True)
        joined = (table.of_day(self.day).open((), ()).header for table in self._tables)
        return tuple(dict.fromkeys(chain(own.header, *joined)))

    def complete(self, sources: Sources, *, if_needed: bool = False) -> tuple[Sources, list[Match]]:
        """Settle how the sources' dates are written, and join the tables to them.

        With `if_needed`, a table is joined only for columns that the sources lack.
        """
        sources = self._with_date_orders(sources)
        tables = [table.of_day(self.day) if None in sources else table for table in self._tables]
        if not tables:
            return sources, []
        return join_sources(
            sources,
            tables,
            self.columns,
            self._no_ids,
            self._window,
            self._dates,
            if_needed=if_needed,
        )

    def _no_ids(self, column: str) -> tuple[str, ...]:
        return *NO_ID_WORDS, *unknown_in(self.spec.unknown, column)

    @cached_property
    def _tables(self) -> list[JoinedTable]:
        names = [self.shown(join.data) for join in self.spec.join]
        uses = Counter(names)
        return [
            JoinedTable(
                name if uses[name] == 1 else f"{name} (join {number})",
                join.source,
                join.on,
                join.latest,
                join.columns,
                join.read_options_in(self.spec.timezone),
            )
            for number, (name, join) in enumerate(zip(names, self.spec.join, strict=True), start=1)
        ]

    @property
    def _window(self) -> Window | None:
        time = self.spec.columns.time
        return Window(time, *self.days) if time and self.days else None

    @property
    def _dates(self) -> list[str]:
        ranged = (column for column, condition in self.spec.where.items() if condition.is_of_days)
        return list(dict.fromkeys(filter(None, [self.spec.columns.time, *ranged, *self.dates])))

    def _with_date_orders(self, sources: Sources) -> Sources:
        """One day's file may not show whether the day or the month comes first. The others may."""
        parts = [part for source in sources.values() for part in source.parts]
        unsettled = () if self.spec.date_format else self._dates
        orders = {
            name: orders_in(parts, name)
            for name in unsettled
            if all(name in part.places for part in parts)
        }
        options = SourceOptions(**vars(self.spec.read_options), date_orders=orders)
        return {day: replace(source, options=options) for day, source in sources.items()}
