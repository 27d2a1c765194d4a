"""Joining tables to the data. What comes out is a source like any other."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from evenhand.errors import DataAbsentError, RefusedError, listing, some
from evenhand.executor import on_threads
from evenhand.readers.headers import match_columns
from evenhand.readers.joins.buckets import KEY
from evenhand.readers.joins.lookup import RANK, Found, Run, cut, look_up
from evenhand.readers.joins.owners import DATA, offers, owners_of
from evenhand.readers.joins.repeats import Latest
from evenhand.readers.joins.sides import HeldBatch, Unknown, as_parts, hold, keys_of, load
from evenhand.readers.joins.table import JoinedTable, Match
from evenhand.readers.options import SourceOptions
from evenhand.readers.source import Source
from evenhand.readers.spool import Spool, in_runs
from evenhand.readers.window import Window

Day = date | None
Opened = Sequence[tuple[Sequence[Day], Source]]
"""Each source of a table, with the days that it serves."""

_CONFLICTS_NAMED = 3


@dataclass(frozen=True)
class JoinedSource(Source):
    tables: tuple[Source, ...] = ()
    """The other inputs that its rows were made from."""

    def fingerprints(self) -> list[dict[str, Any]]:
        return [*super().fingerprints(), *chain(*(table.fingerprints() for table in self.tables))]

    def check_unchanged(self) -> None:
        super().check_unchanged()
        for table in self.tables:
            table.check_unchanged()


def columns_to_open(wanted: Sequence[str], tables: Sequence[JoinedTable]) -> list[str]:
    return list(dict.fromkeys([*wanted, *(column for table in tables for column in table.on)]))


def join_sources(
    sources: Mapping[Day, Source],
    tables: Sequence[JoinedTable],
    wanted: Sequence[str],
    unknown: Unknown,
    window: Window | None = None,
    dates: Sequence[str] = (),
    *,
    if_needed: bool = False,
) -> tuple[dict[Day, Source], list[Match]]:
    """Each day's source with the `wanted` columns of all tables, and how each table matched.

    The sources were opened for `columns_to_open`, and the last is the audited day's. Every row
    stays, in its place, so a row's number means what it did. With `if_needed`, the sources' own
    columns come first, and a table that has nothing to add to them is left alone.
    """
    in_data = {name for source in sources.values() for name in source.parts[0].places}
    open_table = partial(
        _open, days=list(sources), columns=columns_to_open(wanted, tables), dates=dates
    )
    if if_needed:
        tables, opened = _needed(tables, open_table, wanted, in_data)
    else:
        opened = list(map(open_table, tables))
    columns = columns_to_open(wanted, tables)
    newest = [*(of_days[-1][1] for of_days in opened), [*sources.values()][-1]]  # [DATA] is last.
    owners = owners_of(columns, in_data, tables, [each.parts[0].places for each in newest[:-1]])
    everywhere = [*([source for _, source in of_days] for of_days in opened), [*sources.values()]]
    missing = _missing(columns, owners, everywhere)
    _require_keys(tables, opened, owners, missing)

    def given_by(place: int) -> list[str]:
        return [name for name, owner in owners.items() if owner == place and name not in missing]

    spool, matches = Spool(), []
    rows = {day: hold(source, given_by(DATA), spool, window) for day, source in sources.items()}
    for place, (table, of_days) in enumerate(zip(tables, opened, strict=True)):
        given, matched = given_by(place), 0
        for days, source in of_days:
            batches = [batch for day in days for batch in rows[day]]
            matched += _join(batches, table, source, given, unknown, spool)
        asked = sum(batch.wanted_rows for batch in chain(*rows.values()))
        matches.append(Match(table, tuple(given), asked, matched))

    names = [name for name in wanted if name not in missing]
    from_tables = {name: newest[owners[name]] for name in names if owners[name] != DATA}
    joined: dict[Day, Source] = {}
    for day, source in sources.items():
        # A table that serves several days is an input of the last, so that it is hashed once.
        inputs = [table for days, table in chain(*opened) if day == days[-1]]
        parts = tuple(as_parts(source, rows[day], names))
        joined[day] = _joined_source(source, parts, missing, from_tables, inputs)
    return joined, matches


def _open(
    table: JoinedTable, days: Sequence[Day], columns: Sequence[str], dates: Sequence[str]
) -> Opened:
    """Of a table with {date}, only earlier days may be absent."""
    if not table.is_dated:
        return [(days, table.open(columns, dates))]
    opened: list[tuple[Sequence[Day], Source]] = []
    for day in days:
        try:
            opened.append(([day], table.of_day(day).open(columns, dates)))
        except DataAbsentError:
            if day == days[-1]:
                raise
    return opened


def _needed(
    tables: Sequence[JoinedTable],
    open_table: Callable[[JoinedTable], Opened],
    wanted: Sequence[str],
    in_data: Collection[str],
) -> tuple[list[JoinedTable], list[Opened]]:
    """The tables that give what the data lacks, or a later one's key. Any other may be absent."""
    lacking, needed = set(wanted).difference(in_data), []
    fault: RefusedError | None = None
    found: set[str] = set()
    for table in reversed(tables):
        if not (lacking or table.columns):
            continue
        try:
            opened = open_table(table)
        except DataAbsentError as error:
            fault = error
            continue
        has = opened[-1][1].parts[0].places.keys()
        candidates = lacking if table.columns is None else [*wanted, *lacking]
        if given := [name for name in candidates if offers(table, name, has)]:
            needed.append((replace(table, columns=given), opened))
            found.update(given)
            lacking |= table.on.keys() - in_data
        elif faults := _absent_keys(table, opened):
            fault = RefusedError(f"{table.name} cannot be joined. {faults[0]}")
    if fault and lacking - found:
        raise fault
    return [table for table, _ in reversed(needed)], [opened for _, opened in reversed(needed)]


def _missing(
    columns: Sequence[str], owners: Mapping[str, int], everywhere: Sequence[Sequence[Source]]
) -> dict[str, str]:
    """A sentence on each column that is nowhere, or in only some files of its table."""
    sources = list(chain(*everywhere))
    nameable = list(dict.fromkeys(chain(*(source.nameable_columns for source in sources))))
    nowhere = [name for name in columns if name not in owners]
    missing = match_columns((), nowhere, "The joined data", nameable=nameable)[1]
    for name in columns:
        holders = everywhere[owners[name]] if name in owners else sources
        for source in holders:
            if name in source.missing and (name in owners or name in source.header):
                missing[name] = source.missing[name]
    return missing


def _absent_keys(table: JoinedTable, opened: Opened) -> list[str]:
    names = [*table.on.values(), *filter(None, [table.latest])]
    return [each.missing[name] for _, each in opened for name in names if name in each.missing]


def _require_keys(
    tables: Sequence[JoinedTable],
    opened: Sequence[Opened],
    owners: Mapping[str, int],
    missing: Mapping[str, str],
) -> None:
    for place, table in enumerate(tables):
        faults = _absent_keys(table, opened[place])
        faults += [
            f"Neither the data nor an earlier join has a column {name!r} in all its files. If the "
            "key has two names, write `on: {name in the data: name in the table}`."
            for name in table.on
            if name in missing or owners[name] >= place
        ]
        if faults:
            raise RefusedError(f"{table.name} cannot be joined. {faults[0]}")


def _join(
    batches: Sequence[HeldBatch],
    table: JoinedTable,
    source: Source,
    columns: Sequence[str],
    unknown: Unknown,
    spool: Spool,
) -> int:
    """Add a table's columns to the batches, and count the rows that found a match."""
    # The engine has names of its own, which a user's column might share.
    stored = {str(n): name for n, name in enumerate(columns)}
    carried = stored | ({RANK: table.latest} if table.latest else {})
    its_batches = hold(source, [*table.on.values(), *carried.values()], Spool())

    def load_left(run: Sequence[HeldBatch]) -> pa.Table:
        return pa.table({KEY: keys_of(run, list(table.on), unknown)})

    def load_right(run: Sequence[HeldBatch]) -> pa.Table:
        values = load(run, list(carried.values()))
        keys = keys_of(run, list(table.on.values()), unknown)
        return pa.table({KEY: keys, **{key: values[name] for key, name in carried.items()}})

    runs = list(in_runs(batch for batch in batches if batch.wanted_rows)) or [[]]
    found = look_up(
        [_run(run, load_left) for run in runs],
        [_run(run, load_right) for run in list(in_runs(its_batches)) or [[]]],
        list(stored),
        Latest(table.latest, source.options) if table.latest else None,
    )
    if len(found.conflicts):
        raise _conflicts(found, table, source, its_batches, columns)

    def add_columns(place: int) -> None:
        values, run = found.values(place).rename_columns(columns), runs[place]
        for batch, own in zip(run, cut(values, [batch.num_rows for batch in run]), strict=True):
            batch.tables.append(spool.put(own))

    list(on_threads(add_columns, range(len(runs) if columns else 0)))
    return found.matched


def _run(batches: Sequence[HeldBatch], load_rows: Any) -> Run:
    rows, size = sum(each.num_rows for each in batches), sum(each.nbytes for each in batches)
    return Run(rows, size, partial(load_rows, batches))


def _conflicts(
    found: Found,
    table: JoinedTable,
    source: Source,
    batches: Sequence[HeldBatch],
    columns: Sequence[str],
) -> RefusedError:
    starts = list(accumulate((batch.num_rows for batch in batches), initial=0))
    files = [source.parts[batch.part].name for batch in batches]

    def place_of(row: int) -> str:
        file = files[bisect_right(starts, row) - 1]
        (number,) = source.row_numbers(file, [row - starts[files.index(file)]])
        return f"row {number:,}" + (f" of {file}" if files[0] != files[-1] else "")

    pairs = [
        " and ".join(map(place_of, pair)) for pair in found.conflicts[:_CONFLICTS_NAMED].tolist()
    ]
    count = len(found.conflicts)
    keys = "1 key has" if count == 1 else f"{count:,} keys have"
    remedy = (
        f"They are equally late by {table.latest!r}: name a finer column as `latest`"
        if table.latest
        else "Name the column that tells which is current as `latest`"
    )
    return RefusedError(
        f"In {table.name}, {keys} conflicting rows: the same {listing(table.on.values())}, but not "
        f"the same {listing(columns)} (first: {some(pairs, _CONFLICTS_NAMED)}). "
        f"{remedy}, or add a column to `on`."
    )


def _joined_source(
    source: Source,
    parts: tuple[Any, ...],
    missing: dict[str, str],
    from_tables: Mapping[str, Source],
    inputs: Sequence[Source],
) -> JoinedSource:
    """A column keeps the value labels and the read settings of its own table."""
    labels = {name: each for name, each in source.value_labels.items() if name not in from_tables}
    labels |= {n: of.value_labels[n] for n, of in from_tables.items() if n in of.value_labels}
    settings = {name: replace(of.options, query=None) for name, of in from_tables.items()}
    changes: dict[str, Any] = {
        "parts": parts,
        "header": tuple(dict.fromkeys(chain(source.header, *(each.header for each in inputs)))),
        "missing": missing,
        "value_labels": labels,
        "untyped_columns": source.untyped_columns.difference(from_tables).union(
            name for name, of in from_tables.items() if name in of.untyped_columns
        ),
        "options": SourceOptions(**{**vars(source.options), "joined": settings}),
        "tables": tuple(replace(each, parts=()) for each in inputs),
    }
    return JoinedSource(**(vars(source) | changes))
