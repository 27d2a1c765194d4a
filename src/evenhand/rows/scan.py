"""The one pass over the data, which counts the rows, tries the guards and keeps what is needed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.executor import Executor, on_threads
from evenhand.progress import report_progress
from evenhand.readers.bundles import Bundle, bundle
from evenhand.readers.joining import join_tables
from evenhand.readers.places import Places
from evenhand.readers.source import Source
from evenhand.rows.batch import Batch, NumberedBatch
from evenhand.rows.contingency import ROWS_NAMED, contingency_cells, first_of_each, stack
from evenhand.rows.guards import Breaches
from evenhand.rows.holding import Holding, Loader, Values, joined
from evenhand.rows.ids import or_own
from evenhand.rows.plan import Plan, ScanSpec
from evenhand.rows.reading import FILE_DAY, label_rows, row_values
from evenhand.statistics.pairs import Flags

# Counts wait to be added up until they are this many, or as many as have been added.
_WAITING_COMBINATIONS = 100_000
_WAITING_BATCHES = 16


@dataclass(frozen=True)
class _Scanned:
    """What one batch gave. Its rows are numbered from 1."""

    length: int
    rows_before: dict[str, int]
    received: int
    excluded: Counter[str]
    breaches: list[Breaches]
    observation: Any
    counted: pd.DataFrame | None = None
    first_rows: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    values: Values = field(default_factory=dict)
    covariates: pa.Table | None = None


@dataclass(frozen=True)
class Scan:
    received: int
    excluded: Counter[str]
    places: Places
    breaches: list[Breaches]
    """Of each guard, in order."""
    observations: list[tuple[int, Any]]
    """What the observer took from each batch, after the number of rows before it."""
    first_rows: dict[tuple[str, str], list[int]]
    """By outcome column of the count table and label."""
    contingency: pd.DataFrame | None
    """The count table's columns as the data spells them. None if no row was read."""
    batches: list[Loader]
    """Each row's numbers. There are none if the counts say everything."""
    covariates: Batch | None

    @property
    def selected(self) -> int:
        return self.received - self.excluded.total()


def scan_data(plan: Plan, executor: Executor | None = None) -> Scan:
    bundles = [(day, each) for day, source in plan.sources.items() for each in bundle(source.parts)]
    total = _Total(plan.scan_spec)
    for done, batches in enumerate(_scan_all(plan.scan_spec, bundles, executor), start=1):
        for scanned in batches:
            total.add(scanned)
        report_progress("read", done, len(bundles))
    for source in plan.sources.values():
        source.check_unchanged()
    return total.finish(list(plan.sources.values()))


class _Total:
    """Adds batches up in the order of the rows."""

    def __init__(self, scan_spec: ScanSpec) -> None:
        self.scan_spec, self.length, self.received = scan_spec, 0, 0
        self.excluded: Counter[str] = Counter()
        self.rows_before: dict[str, int] = {}
        self.breaches = [Breaches()] * len(scan_spec.guards)
        self.observations: list[tuple[int, Any]] = []
        self.first_rows: dict[tuple[str, str], list[int]] = {}
        self.contingency: pd.DataFrame | None = None
        self.waiting: list[tuple[pd.DataFrame, Values]] = []
        self.holding = Holding()
        self.whole: list[Values] = []
        self.covariates: list[pa.Table] = []

    def add(self, batch: _Scanned) -> None:
        before, self.length = self.length, self.length + batch.length
        self.received += batch.received
        self.excluded += batch.excluded
        for most, refusal in self.scan_spec.needs.most_rows:
            if sum(map(len, self.covariates)) + batch.length - batch.excluded.total() > most:
                raise RefusedError(refusal)
        for file, rows in batch.rows_before.items():
            self.rows_before.setdefault(file, before + rows)
        self.breaches = [
            a.then(b, before) for a, b in zip(self.breaches, batch.breaches, strict=True)
        ]
        self.observations.append((before, batch.observation))
        for label, first in batch.first_rows.items():
            known = self.first_rows.setdefault(label, [])
            known += [before + row for row in first[: ROWS_NAMED - len(known)]]
        if batch.covariates is not None:
            self.covariates.append(batch.covariates)
        if batch.counted is not None:
            self.waiting.append((batch.counted, _numbered(batch.values, before)))
        waiting = sum(len(counted) for counted, _ in self.waiting)
        added = 0 if self.contingency is None else len(self.contingency)
        is_heavy = batch.values and len(self.waiting) >= _WAITING_BATCHES
        if is_heavy or waiting > max(added, _WAITING_COMBINATIONS):
            self._add_up()

    def finish(self, sources: Sequence[Source]) -> Scan:
        self._add_up()
        return Scan(
            self.received,
            +self.excluded,
            Places(sources, self.rows_before, self.length),
            self.breaches,
            self.observations,
            self.first_rows,
            self.contingency,
            [partial(dict, joined(self.whole))] if self.whole else self.holding.batches(),
            self.scan_spec.cells(join_tables(self.covariates)) if self.covariates else None,
        )

    def _add_up(self) -> None:
        """A combination keeps the place that it first got, since held rows refer to it."""
        if not self.waiting:
            return
        known = [] if self.contingency is None else [self.contingency]
        stacked = stack([*known, *(counted for counted, _ in self.waiting)])
        count = stacked.pop("n").to_numpy()
        found, places = contingency_cells(
            {n: c.array for n, c in stacked.items()}, count, placed=True
        )
        places, order = pd.factorize(places)
        self.contingency = found.take(order).reset_index(drop=True)
        places, start = places.astype(np.int32), sum(map(len, known))
        for counted, values in self.waiting:
            if values:
                own = places[start : start + len(counted)].take(values["cell"])
                keep = self.whole.append if self.covariates else self.holding.add
                keep(values | {"cell": own})
            start += len(counted)
        self.waiting = []


def _numbered(values: Values, rows_before: int) -> Values:
    """A batch's values, with what depends on its place in the data."""
    changed = {
        name: or_own(values[name], rows_before) for name in values.keys() & {"unit", "person"}
    }
    if "row_number" in values:
        changed["row_number"] = values["row_number"] + np.array(rows_before)
    return values | changed


def _scan_all(
    scan_spec: ScanSpec, bundles: Sequence[tuple[date | None, Bundle]], executor: Executor | None
) -> Iterable[Iterable[_Scanned]]:
    if executor or len(bundles) > 1:
        return (executor or on_threads)(partial(_scan_bundle, scan_spec), bundles)
    # One large file or frame is shared out by batch, and its rows are never all in memory.
    ((day, files),) = bundles
    return [on_threads(partial(_scan_batch, scan_spec, day), files.batches())]


def _scan_bundle(scan_spec: ScanSpec, dated: tuple[date | None, Bundle]) -> list[_Scanned]:
    return [_scan_batch(scan_spec, dated[0], batch) for batch in dated[1].batches()]


def _scan_batch(scan_spec: ScanSpec, file_day: date | None, read: Any) -> _Scanned:
    cells = scan_spec.cells(read.table)
    spec, needs = scan_spec.spec, scan_spec.needs
    received = NumberedBatch(cells, np.arange(1, len(cells) + 1), cells.counts(spec.columns.count))
    if received.count is not None:  # A row that stands for nobody is no row.
        received = received.where(received.count > 0)
    batch, excluded = received, Counter[str]()
    for reason, left_out in _exclusions(scan_spec):
        which = left_out(batch.cells)
        excluded[reason] += batch.size(which)
        batch = batch.where(~which)
    labels = label_rows(batch.cells, spec, needs, scan_spec.cutoff) if len(batch.cells) else {}
    scanned = partial(
        _Scanned,
        len(cells),
        read.rows_before,
        received.size(),
        excluded,
        [guard.breaches(received if guard.before_window else batch) for guard in scan_spec.guards],
        scan_spec.observer and scan_spec.observer(batch),
    )
    if not labels:
        return scanned()
    if file_day:
        day = np.array([file_day], "datetime64[s]")
        labels[FILE_DAY] = pd.Categorical.from_codes(np.zeros(len(batch.cells), np.int8), day)
    values = row_values(batch, spec, needs)
    counted, places = contingency_cells(labels, batch.count, placed=bool(values))
    first_rows: dict[tuple[str, str], list[int]] = {}
    for role in spec.outcome_columns:
        chosen, _ = first_of_each(labels[role].codes + 1)
        for label, row in zip(labels[role][chosen], batch.row_numbers[chosen], strict=True):
            first_rows.setdefault((role, label), []).append(int(row))
    return scanned(
        counted,
        first_rows,
        values if places is None else values | {"cell": places},
        batch.cells.table.select(needs.covariates) if needs.covariates else None,
    )


def _exclusions(scan_spec: ScanSpec) -> Iterator[tuple[str, "partial[Flags]"]]:
    """Each reason for which a row is not selected, in the order in which they are tried."""
    columns = scan_spec.spec.columns
    if scan_spec.window and columns.time:
        yield "outside_window", partial(_outside, columns.time, scan_spec.window)
        yield "no_time", partial(_undated, columns.time)
    for column, condition in scan_spec.spec.where.items():
        yield "filtered", partial(condition.rejects, column)
    if columns.weight:
        yield "no_weight", partial(_weightless, columns.weight)


def _outside(column: str, window: tuple[date, date], cells: Batch) -> Flags:
    days, (first, last) = cells.days(column).values, map(np.datetime64, window)
    return np.asarray((days < first) | (days > last))


def _undated(column: str, cells: Batch) -> Flags:
    return np.asarray(np.isnat(cells.days(column).values))


def _weightless(column: str, cells: Batch) -> Flags:
    return np.asarray(cells.numbers(column).values == 0)
