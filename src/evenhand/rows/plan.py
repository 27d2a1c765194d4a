"""Deciding what one pass over the data must gather."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import pyarrow as pa

from evenhand.readers.headers import match_columns
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Source
from evenhand.rows.batch import Batch, NumberedBatch, ValueLabels
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.guards import Guard, guards_of
from evenhand.rows.needs import Needs
from evenhand.rows.reading import outcome_words, spec_in_words
from evenhand.rows.spec import Spec

Observer = Callable[[NumberedBatch], Any]
"""Takes what else is wanted of each batch's selected rows."""


@dataclass(frozen=True)
class ScanSpec:
    """What to take from each batch. It is sent to workers, so it holds no secrets."""

    spec: Spec
    needs: Needs
    options: ReadOptions
    value_labels: ValueLabels
    window: tuple[date, date] | None
    cutoff: Cutoff | None
    guards: tuple[Guard, ...]
    observer: Observer | None = None

    def cells(self, table: pa.Table) -> Batch:
        return Batch(table, self.options, self.spec.unknown, self.value_labels)


@dataclass(frozen=True)
class Plan:
    sources: Mapping[date | None, Source] = field(repr=False)
    """By the day that filled in {date}."""
    absences: dict[str, str | None]
    """Every column that is named, with a sentence if it is absent."""
    scan_spec: ScanSpec

    def changing(self, **changes: Any) -> "Plan":
        return replace(self, scan_spec=replace(self.scan_spec, **changes))


def columns_read(spec: Spec, needs: Needs) -> list[str]:
    columns = spec.columns
    names = [
        *map(spec.column_of, spec.protected),
        *needs.count_by.values(),
        *(columns.time, columns.count, columns.weight, columns.cluster),
        *(columns.target, columns.prediction),
        columns.score if needs.score or not columns.prediction else None,
        *(columns.candidate, *needs.covariates, columns.id),
        *spec.where,
    ]
    return [name for name in dict.fromkeys(names) if name]


def plan_scan(
    sources: Mapping[date | None, Source],
    spec: Spec,
    needs: Needs,
    window: tuple[date, date] | None = None,
    also_read: Sequence[str] = (),
) -> Plan:
    """`sources` were opened for `columns_read` and `also_read`, and may lack some of them."""
    opened, read = list(sources.values()), [*columns_read(spec, needs), *also_read]
    named = [spec.columns.score, *(spec.unknown if isinstance(spec.unknown, dict) else ())]
    unread = [name for name in named if name and name not in read]
    missing = {name: why for source in opened for name, why in source.missing.items()}
    missing |= match_columns(opened[-1].header, unread, "The data", opened[-1].nameable_columns)[1]
    words, options = outcome_words(spec, opened[0].value_labels), opened[-1].options
    keys: dict[str, Any] = {key: getattr(spec, key) for key in Spec.model_fields}
    keys |= {"query": None, "join": ()}
    spec = _without(spec_in_words(Spec.model_construct(**keys), words), set(missing))
    guards = [*guards_of(spec, windowed=bool(window), reads_score=needs.score), *needs.guards]
    return Plan(
        sources,
        {name: missing.get(name) for name in [*read, *unread]},
        ScanSpec(
            spec=spec,
            needs=Needs() if missing else needs,
            options=replace(options, query=None),
            value_labels=words,
            window=window if spec.columns.time else None,
            cutoff=spec.cutoff,
            guards=tuple(guard for guard in guards if guard.column not in missing),
        ),
    )


def _without(spec: Spec, missing: set[str]) -> Spec:
    """The spec of the columns that exist, so that their faults are listed with the absences."""
    gone = {role: None for role, column in spec.columns if column in missing}
    if "prediction" in gone:
        gone |= {"score": None, "candidate": None}
    protected = {n: p for n, p in spec.protected.items() if spec.column_of(n) not in missing}
    where = {column: each for column, each in spec.where.items() if column not in missing}
    columns = spec.columns.model_copy(update=gone)
    return spec.model_copy(update={"columns": columns, "protected": protected, "where": where})
