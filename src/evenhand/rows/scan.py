"""The one pass over the data, which counts the rows, tries the guards and keeps what is needed."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.executor import Executor, on_threads
from evenhand.labels import label_key, label_keys
from evenhand.limits import MAX_BAD_ROWS_LISTED
from evenhand.policy.holes import BY_DESIGN
from evenhand.policy.summaries import WEIGHT
from evenhand.progress import report_progress
from evenhand.readers.joins.joined import Day
from evenhand.readers.number_text import units_written
from evenhand.readers.parts import PREVIEW, Part, bundle, bundled_batches
from evenhand.readers.places import Places
from evenhand.rows.batch import Batch
from evenhand.rows.contingency import (
    ROWS_NAMED,
    add_up,
    contingency_cells,
    first_of_each,
    people_by_label,
)
from evenhand.rows.guards import HOLDS_DATES, NOT_NULL, Breaches
from evenhand.rows.ids import HASHED, or_own
from evenhand.rows.plan import Plan
from evenhand.rows.reading import FILE_DAY, label_rows, row_values
from evenhand.rows.spill_buffer import Loader, SpillBuffer, Values
from evenhand.rows.where import shared_values
from evenhand.statistics.pairs import Flags

# Counts wait to be added up until they are this many, or as many as have been added.
_WAITING_CELLS = 100_000
_WAITING_BATCHES = 16
# More rows than this are taken to be several people's, so that common labels cost no pass.
_MOST_ROWS_OF_FEW = 10_000
_PREVIEWS = ("Survey Preview", "Survey Test", "Offline Preview", "1", "2", "17")  # Or their codes.


@dataclass
class Scan:
    """What some consecutive rows gave: a batch, or all the data. They are numbered from 1."""

    places: Places
    breaches: list[Breaches]
    """Of each guard, in order."""
    received: int = 0
    excluded: Counter[str] = field(default_factory=Counter)
    observations: list[tuple[int, Any]] = field(default_factory=list)
    """What the contract took from each batch, after the number of rows before it."""
    first_rows: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    """By outcome column of the count table and label."""
    shared_values: set[tuple[str, str]] = field(default_factory=set)
    """By column under `where` and key, the values that are no one person's own."""
    found_values: set[tuple[str, str]] = field(default_factory=set)
    """By column under `where`, those of its named values that some row has."""
    signs: set[str] = field(default_factory=set)
    """Of currency or percent, with which the amounts are written."""
    heaviest: float = 0
    """The largest weight."""
    lost: list[pd.DataFrame] = field(default_factory=list)
    """The contingency cells of the rows that holes took, with raw labels and their `reason`."""
    contingency: pd.DataFrame | None = None
    """The count table's columns, with raw labels. None if no row was selected."""
    batches: list[Loader] = field(default_factory=list)
    """Each row's numbers. There are none if the counts say everything."""
    covariates: list[pa.Table] = field(default_factory=list)
    inputs: dict[Day, list[dict[str, Any]]] = field(default_factory=dict)
    """Each day's fingerprints, if they were taken."""

    @property
    def selected(self) -> int:
        return self.received - self.excluded.total()

    @property
    def outline(self) -> str:
        return f"{self.received:,} rows, {self.selected:,} of them selected"

    def extend(self, later: "Scan") -> None:
        """Add all but the counts and the rows' numbers."""
        before = self.places.rows.total()
        self.places.rows.update(later.places.rows)
        self.received += later.received
        self.excluded += later.excluded
        pairs = zip(self.breaches, later.breaches, strict=True)
        self.breaches = [own.then(theirs, before) for own, theirs in pairs]
        self.observations += [(before, observed) for _, observed in later.observations]
        for label, first in later.first_rows.items():
            known = self.first_rows.setdefault(label, [])
            known += [before + row for row in first[: MAX_BAD_ROWS_LISTED - len(known)]]
        self.shared_values |= later.shared_values
        self.found_values |= later.found_values
        self.heaviest = max(self.heaviest, later.heaviest)
        self.signs |= later.signs
        self.lost += later.lost
        self.covariates += later.covariates

    def people_with(self, contingency: pd.DataFrame, *columns: str) -> Counter[str]:
        """By label of the columns, its people: one's many rows must not get their text named."""
        people = people_by_label(contingency, *columns)
        doubtful = [label for label, rows in people.items() if rows <= _MOST_ROWS_OF_FEW]
        if not (doubtful and self.batches and "person" in self.batches[0]()):
            return people
        labels = contingency[list(columns)].astype(object)
        has_doubtful, found = labels.isin(doubtful).any(axis=1).to_numpy(), []
        for values in (load() for load in self.batches):
            rows = np.flatnonzero(has_doubtful[values["cell"]])
            of_rows = labels.take(values["cell"][rows]).set_axis(values["person"][rows]).stack()
            found.append(of_rows.droplevel(1).reset_index(name="label").drop_duplicates())
        counted = pd.concat(found).drop_duplicates()["label"].value_counts()
        return Counter({**people, **{label: int(counted[label]) for label in doubtful}})


def scan_data(plan: Plan, executor: Executor | None = None) -> Scan:
    """Read the plan's sources: on threads, or else on the `executor`'s workers."""
    parts = [part for source in plan.sources.values() for part in source.parts]
    unread = Breaches(total=sum(source.passed_over for source in plan.sources.values()))
    on_time = (
        g.before_window and (g.expectation == NOT_NULL or g.rule == HOLDS_DATES)
        for g in plan.guards
    )
    scan = Scan(Places(parts), [unread if counts else Breaches() for counts in on_time])
    scan.received = sum(s.passed_over for s in plan.sources.values() if s.is_query)
    scan.excluded += Counter(outside_window=scan.received)
    together = "unit" if plan.spec.columns.cluster else "person" if plan.person else None
    together = "design_stratum" if plan.spec.columns.design_stratum else together
    buffer = SpillBuffer(together, is_whole=bool(plan.needs.covariates))
    waiting: list[tuple[pd.DataFrame, Values]] = []
    for batch in _scan_all(plan, executor):
        if batch.contingency is not None:
            values = batch.batches[0]() if batch.batches else {}
            waiting.append((batch.contingency, _numbered(values, scan.places.rows.total())))
        scan.extend(batch)
        for most, refusal in plan.needs.most_rows:
            if sum(map(len, scan.covariates)) > most:
                raise RefusedError(refusal)
        added = 0 if scan.contingency is None else len(scan.contingency)
        is_heavy = batch.batches and len(waiting) >= _WAITING_BATCHES
        if is_heavy or sum(len(cells) for cells, _ in waiting) > max(added, _WAITING_CELLS):
            scan.contingency, waiting = _add_up(scan.contingency, waiting, buffer), []
    if waiting:
        scan.contingency = _add_up(scan.contingency, waiting, buffer)
    for source in plan.sources.values():
        source.check_unchanged()
    return replace(scan, batches=buffer.batches())


def _add_up(
    known: pd.DataFrame | None, waiting: list[tuple[pd.DataFrame, Values]], buffer: SpillBuffer
) -> pd.DataFrame:
    """A cell keeps the place that it first got, since the buffer's rows refer to it."""
    counted = [*([] if known is None else [known]), *(cells for cells, _ in waiting)]
    found, places = add_up(counted, placed=True)
    places, order = pd.factorize(places)
    places, start = places.astype(np.int32), 0 if known is None else len(known)
    for cells, values in waiting:
        if values:
            buffer.add(values | {"cell": places[start:].take(values["cell"])})
        start += len(cells)
    return found.take(order).reset_index(drop=True)


def _numbered(values: Values, rows_before: int) -> Values:
    """A batch's values, with what depends on its place in the data."""
    changed = {name: or_own(values[name], rows_before) for name in values.keys() & HASHED}
    if "row_number" in values:
        changed["row_number"] = values["row_number"] + np.array(rows_before)
    return values | changed


def _scan_all(plan: Plan, executor: Executor | None) -> Iterator[Scan]:
    bundles = [(day, each) for day, source in plan.sources.items() for each in bundle(source.parts)]
    plan = replace(plan, sources={})
    if executor or len(bundles) > 1:
        scanned = (executor or on_threads)(partial(_scan_bundle, plan), bundles)
        for done, batches in enumerate(scanned, start=1):
            yield from batches
            report_progress("read", done, len(bundles))
    else:  # One large file or frame is shared out by batch, and its rows are never all in memory.
        ((day, parts),) = bundles
        yield from on_threads(partial(_scan_batch, plan, day), bundled_batches(parts))


def _scan_bundle(plan: Plan, dated: tuple[Day, list[Part]]) -> list[Scan]:
    return [_scan_batch(plan, dated[0], batch) for batch in bundled_batches(dated[1])]


def _scan_batch(plan: Plan, file_day: Day, read: tuple[pa.Table, Counter[str]]) -> Scan:
    spec, (table, files) = plan.spec, read
    count = plan.batch(table).counts(spec.columns.count)
    received = replace(plan.batch(table, file_day), row_numbers=_from_one(len(table)), count=count)
    if count is not None:  # A row that stands for nobody is no row.
        received = received.where(count > 0)
    batch, excluded, lost = received, Counter[str](), []
    for reason, rejects in _exclusions(plan, received):
        which = rejects(batch)
        excluded["filtered" if reason == "empty_filter" else reason] += batch.size(which)
        if reason not in BY_DESIGN and which.any():
            lost.append(_lost_cells(batch.take(which), plan, file_day).assign(reason=reason))
        batch = batch.where(~which)

    labels = label_rows(batch, plan, file_day) if len(batch) else {}
    breaches = [guard.breaches(received if guard.before_window else batch) for guard in plan.guards]
    scan = Scan(Places((), files), breaches, received.size(), excluded)
    scan.lost = lost
    for column, condition in ((c, each) for c, each in spec.where.items() if each.values):
        scan.shared_values |= {(column, v) for v in shared_values(received, column, plan.person)}
        scan.found_values |= {(column, v) for v in condition.found_in(column, received)}
    if not labels:
        return scan
    for column in spec.amount_columns.values():
        scan.signs |= units_written(batch.table[column])
    if file_day:
        day = np.array([file_day], "datetime64[s]")
        labels[FILE_DAY] = pd.Categorical.from_codes(np.zeros(len(batch), np.int8), day)
    values = row_values(batch, plan)
    scan.heaviest = values["weight"].max() if "weight" in values else 0
    scan.contingency, places = contingency_cells(labels, batch.count, placed=bool(values))
    scan.batches = [partial(dict, values, cell=places)] if values else []
    scan.covariates = [batch.table.select(plan.needs.covariates)] if plan.needs.covariates else []
    scan.observations = [(0, plan.terms.observe(batch))] if plan.terms else []
    listed = label_keys((*spec.positive, *spec.negative))
    for role in spec.outcome_columns:
        # One label may go unlisted, as the negative one. With more, the run will be refused.
        unlisted = set(map(label_key, labels[role].categories)) - listed
        most = MAX_BAD_ROWS_LISTED if len(unlisted) > (not spec.negative) else ROWS_NAMED
        chosen, _ = first_of_each(labels[role].codes + 1, most)
        for label, row in zip(labels[role][chosen], batch.row_numbers[chosen], strict=True):
            scan.first_rows.setdefault((role, label), []).append(int(row))
    return scan


def _lost_cells(rows: Batch, plan: Plan, file_day: Day) -> pd.DataFrame:
    """Those whose weight is not known are in cells of their own, of weight 0."""
    column, labels = plan.spec.columns.weight, label_rows(rows, plan, file_day)
    weights = np.nan_to_num(rows.numbers(column).values, posinf=0) if column else np.ones(len(rows))
    labels["_has_weight"] = pd.Categorical(weights > 0)
    cells, places = contingency_cells(labels, rows.count, placed=True)
    weights = np.where(weights > 0, weights, 1) * (1 if rows.count is None else rows.count)
    amounts = {role: rows.numbers(name).values for role, name in plan.spec.amount_columns.items()}
    for role in amounts.keys() - {"truth"}:
        amounts[role.replace("amount", "error")] = abs(amounts[role] - amounts.get("truth", np.nan))
    totals = np.bincount(places := np.asarray(places), weights)
    for role, values in amounts.items():
        cells[f"mean_{role}"] = np.bincount(places, weights * np.nan_to_num(values)) / totals
    return cells.assign(**{WEIGHT: np.where(cells.pop("_has_weight"), totals, 0)})


def _exclusions(plan: Plan, batch: Batch) -> Iterator[tuple[str, Callable[[Batch], Flags]]]:
    """Each reason for which a row is not selected, in the order in which they are tried.

    Holes come last, so that they take only rows that would otherwise be audited.
    """
    time, weight, where = plan.spec.columns.time, plan.spec.columns.weight, plan.spec.where
    if PREVIEW in batch.table.column_names:
        yield "preview", lambda batch: batch.labels(PREVIEW).isin(_PREVIEWS)
    if plan.window and time:
        first, last = map(np.datetime64, plan.window)
        yield (
            "outside_window",
            lambda b: (b.days(time).values < first) | (b.days(time).values > last),
        )
    for column, condition in where.items():
        yield "filtered", partial(condition.rejects, column)
    if plan.window and time:
        yield "no_time", lambda batch: np.isnat(batch.days(time).values)
    for column, condition in where.items():
        yield "empty_filter", partial(condition.cannot_tell, column)
    if weight:
        yield "no_weight", lambda batch: batch.numbers(weight).values == 0


@lru_cache(maxsize=4)
def _from_one(rows: int) -> NDArray[np.intp]:
    """Most batches are equally long, and fresh memory for each would cost a tenth of the pass."""
    return np.arange(1, rows + 1)
