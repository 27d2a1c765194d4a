"""Joining tables to the data. What comes out is a source like any other."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from evenhand.errors import DataAbsentError, RefusedError, listing
from evenhand.executor import on_threads
from evenhand.readers.headers import match_columns, name_key
from evenhand.readers.joins.latest import Latest
from evenhand.readers.joins.lookup import KEY, RANK, Wanted, look_up, values_found
from evenhand.readers.joins.sides import StoredBatch, Unknown, as_parts, keys_of, load, store_rows
from evenhand.readers.joins.table import Join, Match
from evenhand.readers.parts import PREVIEW
from evenhand.readers.places import Places
from evenhand.readers.source import Source
from evenhand.readers.spill import Segment, SpillStore, in_segments
from evenhand.readers.values import Window

Day = date | None
Opened = Sequence[tuple[Sequence[Day], Source]]
"""Each source of a table, with the days that it serves."""

_CONFLICTS_NAMED = 3
_DATA = -1


def columns_to_open(wanted: Sequence[str], tables: Sequence[Join]) -> list[str]:
    return list(dict.fromkeys([*wanted, *(column for table in tables for column in table.on)]))


def join_sources(
    sources: Mapping[Day, Source],
    tables: Sequence[Join],
    wanted: Sequence[str],
    unknown: Unknown,
    window: Window | None = None,
    dates: Sequence[str] = (),
    *,
    if_needed: bool = False,
) -> tuple[dict[Day, Source], list[Match]]:
    """Each day's source with the keys and `wanted` columns of all tables, and how each matched.

    The sources were opened for `columns_to_open`, and the last is the audited day's. Every row
    stays, in its place, so a row's number means what it did. With `if_needed`, the sources' own
    columns come first, and a table that has nothing to add to them is left alone.
    """
    in_data = {name for source in sources.values() for name in source.columns}
    open_table = partial(_open, sources, columns_to_open(wanted, tables), dates)
    if if_needed:
        opened = _needed(tables, open_table, wanted, in_data)
    else:
        opened = [(table, open_table(table)) for table in tables]
    columns = columns_to_open(wanted, [table for table, _ in opened])
    owners = _owners(columns, in_data, opened)
    everywhere = [*([source for _, source in days] for _, days in opened), [*sources.values()]]
    missing = _missing(columns, owners, everywhere)  # `everywhere[_DATA]` is the data's.
    _require_keys(opened, owners, missing)
    if PREVIEW in in_data:
        columns, owners = [*columns, PREVIEW], owners | {PREVIEW: _DATA}
    names = [name for name in columns if name not in missing]

    def given_by(place: int) -> list[str]:
        return [name for name in names if owners[name] == place]

    store, matches = SpillStore(), []
    rows = {day: store_rows(each, given_by(_DATA), store, window) for day, each in sources.items()}
    asked = sum(batch.wanted_rows for batch in chain(*rows.values()))
    for place, (table, of_days) in enumerate(opened):
        given, matched, used, unclaimed = given_by(place), 0, 0, 0.0
        for days, source in of_days:
            batches = [batch for day in days for batch in rows[day]]
            found, used, share = _join(batches, table, source, given, unknown, store)
            matched += found
            if table.otherwise and (table.is_dated or not (window or any(sources))):
                unclaimed = max(unclaimed, share)
        filled = [name for name in given if table.value_otherwise(name)]
        matches.append(
            Match(table.data, [*table.on], given, filled, asked, matched, matched - used, unclaimed)
        )

    from_tables = {name: everywhere[owners[name]][-1] for name in names if owners[name] != _DATA}
    joined: dict[Day, Source] = {}
    for day, source in sources.items():
        # A table that serves several days is an input of the last, so that it is hashed once.
        inputs = [each for _, of_days in opened for days, each in of_days if day == days[-1]]
        whole = replace(source, parts=tuple(as_parts(source, rows[day], names)), missing=missing)
        joined[day] = _with_tables(whole, from_tables, inputs)
    return joined, matches


def _open(
    sources: Mapping[Day, Source], columns: Sequence[str], dates: Sequence[str], table: Join
) -> Opened:
    """Of a table with {date}, only earlier days may be absent."""
    days, opened = list(sources), []
    timezone = sources[days[-1]].options.timezone
    for served in [[day] for day in days] if table.is_dated else [days]:
        try:
            opened.append((served, table.of_day(served[-1]).open(columns, timezone, dates)))
        except DataAbsentError:
            if served[-1] == days[-1]:
                raise
    return opened


def _needed(
    tables: Sequence[Join],
    open_table: Callable[[Join], Opened],
    wanted: Sequence[str],
    in_data: Collection[str],
) -> list[tuple[Join, Opened]]:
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
        candidates = lacking if table.columns is None else [*wanted, *lacking]
        if given := [name for name in candidates if table.offers(name, opened[-1][1].columns)]:
            needed.append((table.model_copy(update={"columns": given}), opened))
            found.update(given)
            lacking |= table.on.keys() - in_data
        elif faults := _absent_keys(table, opened):
            fault = RefusedError(f"{table.data} cannot be joined. {faults[0]}")
    if fault and lacking - found:
        raise fault
    return needed[::-1]


def _owners(
    wanted: Sequence[str], in_data: Collection[str], opened: Sequence[tuple[Join, Opened]]
) -> dict[str, int]:
    """The place of each column's table, or `_DATA`. A column that is nowhere is left out."""
    tables, owners = [table for table, _ in opened], {}
    keys = {name_key(column) for table in tables for column in table.on}
    for column in wanted:
        having = [n for n, (t, days) in enumerate(opened) if t.offers(column, days[-1][1].columns)]
        listing_it = [n for n in having if tables[n].columns is not None]
        rivals = listing_it or ([_DATA] if column in in_data else []) + having
        if len(rivals) > 1 and name_key(column) not in keys:
            one, other = ("the data" if n == _DATA else tables[n].data for n in rivals[:2])
            raise RefusedError(
                f"Both {one} and {other} have a column {column!r}. Under the join of {other}, "
                "list the `columns` that are to be taken from it."
            )
        if rivals:
            owners[column] = rivals[0]
    return owners


def _missing(
    columns: Sequence[str], owners: Mapping[str, int], everywhere: Sequence[Sequence[Source]]
) -> dict[str, str]:
    """A sentence on each column that is nowhere, or in only some files of its table."""
    sources = list(chain(*everywhere))
    nameable = list(dict.fromkeys(chain(*(source.parts[0].nameable_columns for source in sources))))
    nowhere = [name for name in columns if name not in owners]
    missing = match_columns((), nowhere, "The joined data", nameable=nameable)[1]
    for name in columns:
        holders = everywhere[owners[name]] if name in owners else sources
        for source in holders:
            if name in source.missing and (name in owners or name in source.header):
                missing[name] = source.missing[name]
    return missing


def _absent_keys(table: Join, opened: Opened) -> list[str]:
    names = [*table.on.values(), *filter(None, [table.latest]), *table.otherwise]
    return [each.missing[name] for _, each in opened for name in names if name in each.missing]


def _require_keys(
    opened: Sequence[tuple[Join, Opened]], owners: Mapping[str, int], missing: Mapping[str, str]
) -> None:
    for place, (table, of_days) in enumerate(opened):
        faults = _absent_keys(table, of_days)
        faults += [
            f"Neither the data nor an earlier join has a column {name!r} in all its files. If the "
            "key has two names, write `on: {name in the data: name in the table}`."
            for name in table.on
            if name in missing or owners[name] >= place
        ]
        if faults:
            raise RefusedError(f"{table.data} cannot be joined. {faults[0]}")


def _join(
    batches: Sequence[StoredBatch],
    table: Join,
    source: Source,
    columns: Sequence[str],
    unknown: Unknown,
    store: SpillStore,
) -> tuple[int, int, float]:
    """Add a table's columns to the batches.

    Returns:
        The rows that matched, the table's that were used, and the share of it that none claimed.
    """
    # The engine has names of its own, which a user's column might share.
    stored = {str(n): name for n, name in enumerate(columns)}
    carried = stored | ({RANK: table.latest} if table.latest else {})
    its_batches = store_rows(source, [*table.on.values(), *carried.values()], SpillStore())

    def load_left(segment: Segment) -> pa.Table:
        return pa.table({KEY: keys_of(segment, list(table.on), unknown)})

    def load_right(segment: Segment) -> pa.Table:
        values = load(segment, list(carried.values()))
        keys = keys_of(segment, list(table.on.values()), unknown)
        return pa.table({KEY: keys, **{key: values[name] for key, name in carried.items()}})

    segments = in_segments(batch for batch in batches if batch.wanted_rows)
    latest = Latest(table.latest, source.options) if table.latest else None
    otherwise = {key: table.value_otherwise(name) for key, name in stored.items()}
    wanted = Wanted(table.data, otherwise, latest, table.id_case)
    buckets = look_up((segments, load_left), (in_segments(its_batches), load_right), wanted)
    if len(conflicts := np.concatenate([bucket.conflicts for bucket in buckets])):
        places = Places(source.parts)
        for batch in its_batches:
            places.rows[source.parts[batch.part].name] += batch.num_rows
        raise _conflicts(conflicts + 1, places, table, columns)

    def add_columns(place: int) -> None:
        segment = segments[place]
        values = values_found(buckets, place, segment.num_rows).rename_columns(columns)
        for batch, own in zip(segment, segment.cut(values), strict=True):
            batch.tables.append(store.put(own))

    list(on_threads(add_columns, range(len(segments) if columns else 0)))
    size, claimed = Segment(its_batches).num_rows, sum(each.rows_claimed for each in buckets)
    unclaimed = 1 - claimed / size if size else 0
    return sum(b.matched for b in buckets), sum(b.rows_used for b in buckets), unclaimed


def _conflicts(rows: Any, places: Places, table: Join, columns: Sequence[str]) -> RefusedError:
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]  # One pair for each key.
    first = rows[:_CONFLICTS_NAMED].tolist()
    named = places.of(chain(*first))
    pairs = "; ".join(f"{named[one]} and {named[other]}" for one, other in first)
    keys = "1 key has" if len(rows) == 1 else f"{len(rows):,} keys have"
    remedy = (
        f"They are equally late by {table.latest!r}: name a finer column as `latest`"
        if table.latest
        else "Name the column that tells which is current as `latest`"
    )
    return RefusedError(
        f"In {table.data}, {keys} conflicting rows: the same {listing(table.on.values())}, but not "
        f"the same {listing(columns)} (first: {pairs}). "
        f"{remedy}, or add a column to `on`."
    )


def _with_tables(
    source: Source, from_tables: Mapping[str, Source], inputs: Sequence[Source]
) -> Source:
    """A column keeps the value labels and the read settings of its own table."""
    origins = {name: from_tables.get(name, source) for name in source.columns}
    settings = {name: each.options for name, each in from_tables.items()}
    return replace(
        source,
        header=tuple(dict.fromkeys(chain(source.header, *(each.header for each in inputs)))),
        value_labels={n: of.value_labels[n] for n, of in origins.items() if n in of.value_labels},
        untyped_columns=frozenset(n for n, of in origins.items() if n in of.untyped_columns),
        options=source.options.knowing(joined=settings),
        tables=tuple(replace(each, parts=()) for each in inputs),
    )
