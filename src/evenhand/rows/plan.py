"""Opening the data, and deciding what one pass over it must gather."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from evenhand.errors import DataAbsentError, listing
from evenhand.plain_text import counted
from evenhand.readers.dates import with_date_orders
from evenhand.readers.headers import match_columns, name_words
from evenhand.readers.joins.joined import Day, columns_to_open, join_sources
from evenhand.readers.joins.table import Join, Match, on_day
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Data, Source, open_source
from evenhand.readers.values import Window
from evenhand.rows.account import Remarks
from evenhand.rows.batch import Batch, ValueLabels, in_words, unknown_in
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.guards import HOLDS_DATES, Guard, guards_of
from evenhand.rows.ids import NO_ID_WORDS
from evenhand.rows.kinds import declared_kinds
from evenhand.rows.needs import Needs
from evenhand.rows.spec import Spec
from evenhand.urls import without_credentials

if TYPE_CHECKING:
    from evenhand.data_contracts.terms import Terms
# Keys that many people share: places, parts of a firm, and the names that groups are guessed from.
_SHARED_KEY = re.compile(
    r"\b(zip|zipcode|zcta|post(al|code)?|fips|geo(id)?|tract|block|county|city|town|state|country"
    r"|district|region|area|neighbou?rhood|ward|location|site|office|branch|store|school|team|dept"
    r"|department|division|job|requisition|household|cluster|psu|surname|forename"
    r"|(first|last|given|family) ?name)\b"
)
_TIME_KEY = re.compile(r"\b(year|quarter|month|week|day|date|time|period)\b")


@dataclass(frozen=True)
class Request:
    """Which data is wanted."""

    data: Data = field(repr=False)
    days: Sequence[Day] = (None,)
    """What {date} stands for in the data and its query, oldest first. Some may be absent."""
    day: Day = None
    """The audited day. Its tables are joined to data that has no days."""
    window: tuple[date, date] | None = None
    """The first and last day whose rows are wanted."""
    if_needed: bool = False
    """Whether a table is joined only for columns that the data lacks."""
    needs_last_day: bool = True
    shown: Callable[[str], str] = without_credentials
    """Gives a location as it may be recorded."""


@dataclass(frozen=True)
class Plan:
    """What to take from each batch. But for `sources`, it goes to workers, and holds no secret."""

    sources: Mapping[Day, Source] = field(repr=False)
    absences: dict[str, str | None]
    """Every column that is named, with a sentence if it is absent."""
    joins: list[Match]
    spec: Spec
    needs: Needs
    options: ReadOptions
    value_labels: ValueLabels
    window: tuple[date, date] | None
    day: Day
    cutoff: Cutoff | None
    person: list[str]
    """The columns that say who a row is about."""
    guards: list[Guard]
    terms: "Terms | None"
    remarks: Remarks
    last_places: Mapping[tuple[str, Day], pd.Series] = field(default_factory=dict, repr=False)
    """Of a shortlist, by column of scores and file's day: each list's cut-off."""

    def batch(self, table: pa.Table, day: Day = None) -> Batch:
        return Batch(table, self.options, self.spec.unknown, self.value_labels, day or self.day)

    @property
    def outline(self) -> str:
        parts = sum(len(source.parts) for source in self.sources.values())
        return f"{counted(parts, 'part')}, {counted(len(self.absences), 'column')}"


def plan_scan(request: Request, spec: Spec, needs: Needs, terms: "Terms | None" = None) -> Plan:
    """Open the data for what the `spec`, the analyses' `needs` and a contract's `terms` read."""
    read = [*_columns_read(spec, needs), *(terms.columns if terms else ())]
    further = [*needs.guards, *(terms.guards if terms else ())]
    dates = [guard.column for guard in further if guard.rule == HOLDS_DATES]
    sources, joins = open_sources(request, spec, read, dates)
    opened, newest = list(sources.values()), list(sources.values())[-1]
    named = [spec.columns.score, *(spec.unknown if isinstance(spec.unknown, dict) else ())]
    named += [*spec.categorical, *spec.numeric]
    unread = [name for name in named if name and name not in read]
    missing = {name: why for source in opened for name, why in source.missing.items()}
    missing |= match_columns(newest.header, unread, "The data", newest.parts[0].nameable_columns)[1]

    options = newest.options.knowing(kinds=declared_kinds(spec, read))
    words = _outcome_words(spec, opened[0].value_labels)
    spec = _for_workers(spec, words, set(missing))
    guards = [*guards_of(spec, windowed=bool(request.window), reads_score=needs.score), *further]
    person = _person_key(spec, joins)
    return Plan(
        sources,
        {name: missing.get(name) for name in [*read, *unread]},
        joins,
        spec,
        Needs() if missing else needs,
        options,
        words,
        request.window if spec.columns.time else None,
        request.day,
        spec.cutoff,
        person,
        [guard for guard in guards if guard.column not in missing],
        terms and terms.without(set(missing)),
        _remarks([day for day in request.days if day not in sources], person, spec),
    )


def open_sources(
    request: Request, spec: Spec, columns: Sequence[str], dates: Sequence[str] = ()
) -> tuple[Mapping[Day, Source], list[Match]]:
    """Each day's data with the spec's tables joined, and how those matched.

    It may lack some of the `columns`. `dates` names columns of dates that the spec does not.
    """
    time = spec.columns.time
    span = None if spec.shortlist else request.window  # Other days' rows compete for places.
    window = Window(time, *span) if time and span else None
    ranged = (column for column, condition in spec.where.items() if condition.is_of_days)
    births = (settings.birth_date for settings in spec.protected.values())
    dates = list(dict.fromkeys(filter(None, [time, *ranged, *births, *dates])))
    tables, wanted = _named_tables(request, spec), columns_to_open(columns, spec.join)
    sources: dict[Day, Source] = {}
    for day in request.days:
        options = replace(spec.read_options, query=on_day(spec.query, day))
        try:
            data = on_day(request.data, day)
            days = None if spec.query and spec.columns.count else window  # A server counts rows.
            source = open_source(data, wanted, options, missing_ok=True, window=days)
            sources[day] = source.with_previews_marked()
        except DataAbsentError:
            if day == request.days[-1] and (request.needs_last_day or not sources):
                raise
    # One day's file may not show whether the day or the month comes first. The others may.
    parts = [part for source in sources.values() for part in source.parts]
    options = with_date_orders(next(iter(sources.values())).options, parts, dates)
    sources = {day: replace(source, options=options) for day, source in sources.items()}
    if not tables:
        return sources, []

    def no_ids(column: str) -> tuple[str, ...]:
        return *NO_ID_WORDS, *unknown_in(spec.unknown, column)

    if_needed = request.if_needed
    return join_sources(sources, tables, columns, no_ids, window, dates, if_needed=if_needed)


def _named_tables(request: Request, spec: Spec) -> list[Join]:
    names, tables = [request.shown(join.data) for join in spec.join], []
    for number, (name, join) in enumerate(zip(names, spec.join, strict=True), start=1):
        own = name if names.count(name) == 1 else f"{name} (join {number})"
        table = join.reading(join.source, data=own, id_case=join.id_case or spec.id_case)
        tables.append(table.of_day(request.day) if None in request.days else table)
    return tables


def _columns_read(spec: Spec, needs: Needs) -> list[str]:
    columns = spec.columns
    names = [
        *spec.group_columns,
        *needs.count_by.values(),
        *(columns.time, columns.count, columns.weight, *columns.sampled_by),
        *(columns.target, columns.prediction, columns.amount),
        *spec.decided_by,
        columns.score if needs.score or not columns.prediction else None,
        *(columns.candidate, *needs.covariates, columns.id),
        *spec.where,
    ]
    return [name for name in dict.fromkeys(names) if name]


def _person_key(spec: Spec, matches: Sequence[Match]) -> list[str]:
    """The columns that say who a row is about: the id, or else the key of the table of groups."""
    columns, groups = spec.columns, set(spec.group_columns)
    if columns.id or columns.count:
        return [columns.id] if columns.id else []
    for match in sorted(matches, key=lambda match: -match.repeated):
        key = [name for name in match.on if not _TIME_KEY.search(name_words(name))]
        shared = [n for n in key if n in columns.cluster or _SHARED_KEY.search(name_words(n))]
        if match.repeated and groups.intersection(match.columns) and key != shared:
            return key
    return []


def _outcome_words(spec: Spec, value_labels: ValueLabels) -> ValueLabels:
    """SPSS value labels, with the target's lent to predictions that have none of their own."""
    for name in spec.columns.target, spec.columns.prediction:
        if words := value_labels.get(name or ""):
            return {**dict.fromkeys(spec.outcome_columns.values(), words), **value_labels}
    return value_labels


def _for_workers(spec: Spec, words: ValueLabels, missing: set[str]) -> Spec:
    """The spec without its locations, and with the SPSS codes that it names in words.

    It has only the columns that exist, so that their faults are listed with the absences.
    """
    gone: dict[str, Any] = {role: None for role, column in spec.columns if column in missing}
    gone["cluster"] = tuple(name for name in spec.columns.cluster if name not in missing)
    if is_undecided := "prediction" in gone or not missing.isdisjoint(spec.decided_by):
        gone |= dict.fromkeys(["prediction", "score", "candidate"])
    if "amount" in gone:
        gone |= {"target": None, "candidate": None}
    outcome = spec.columns.target or spec.columns.prediction
    changes: dict[str, Any] = {
        "query": None,
        "join": (),
        "stages": None if is_undecided else spec.stages,
        "columns": spec.columns.model_copy(update=gone),
        "where": {column: each for column, each in spec.where.items() if column not in missing},
        "positive": tuple(in_words(label, outcome, words) for label in spec.positive),
        "negative": tuple(in_words(label, outcome, words) for label in spec.negative),
        "protected": {
            name: each.model_copy(update={"privileged": in_words(each.privileged, column, words)})
            for name, each in spec.protected.items()
            if (column := spec.column_of(name)) and missing.isdisjoint(spec.columns_of(name))
        },
    }
    return Spec.model_construct(**{key: getattr(spec, key) for key in Spec.model_fields} | changes)


def _remarks(absent: Sequence[Day], person: Sequence[str], spec: Spec) -> Remarks:
    warning = f"The window has no data for {listing(absent)}."
    note = (
        f"Rows with one {' and '.join(person)} count as one person, since they share a row of the "
        "table of groups. If they are several, name the people's “columns.id”, or make that key "
        "“columns.cluster”."
    )
    is_implied = person and not spec.columns.id
    return Remarks(warnings=(warning,) if absent else (), notes=(note,) if is_implied else ())
