"""The one pass over the data, which gathers the counts and the contract's evidence together."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.data_contracts.evidence import Evidence
from evenhand.errors import listing
from evenhand.executor import Executor
from evenhand.pipeline.plan import Gathering, Plan
from evenhand.pipeline.record import Record
from evenhand.progress import report_progress
from evenhand.readers.bundles import Bundle, bundle
from evenhand.rows.cells import Cells
from evenhand.rows.combinations import add_up, count_combinations, stack
from evenhand.rows.parallel import on_threads
from evenhand.rows.rows import FILE_DAY, label_rows


@dataclass
class Scan:
    """What was gathered from a part of the data. Scans add up in the order of the parts."""

    rows: int = 0
    received: int = 0
    excluded: Counter[str] = field(default_factory=Counter)
    frames: list[pd.DataFrame] = field(default_factory=list)
    """Tallies of labels or, when columns are kept, each row's labels."""
    kept: list[pa.Table] = field(default_factory=list)
    kept_rows: list[NDArray[np.intp]] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)
    rows_before: dict[str, int] = field(default_factory=dict)
    """For each file, how many rows come before its first."""

    @property
    def selected(self) -> int:
        return self.received - self.excluded.total()

    def note_files(self, rows_before: Mapping[str, int]) -> None:
        """Place the files of the rows that come next."""
        for file, rows in rows_before.items():
            self.rows_before.setdefault(file, self.rows + rows)

    def extend(self, later: "Scan") -> None:
        self.note_files(later.rows_before)
        self.evidence.extend(later.evidence, self.rows)
        self.kept_rows += [rows + self.rows for rows in later.kept_rows]
        self.rows += later.rows
        self.received += later.received
        self.excluded += later.excluded
        self.frames += later.frames
        self.kept += later.kept


def scan_data(record: Record, plan: Plan, executor: Executor | None = None) -> Scan:
    bundles = [(day, each) for day, source in plan.sources.items() for each in bundle(source.parts)]
    total = Scan()
    with ThreadPoolExecutor(1) as hashing:
        inputs = [hashing.submit(source.fingerprints) for source in plan.sources.values()]
        scans = (executor or on_threads)(partial(_scan_bundle, plan.gathering), bundles)
        for done, scan in enumerate(scans, start=1):
            total.extend(scan)
            report_progress("read", done, len(bundles))
        record.inputs = [found for pending in inputs for found in pending.result()]
    for source in plan.sources.values():
        source.check_unchanged()
    if None in plan.sources:
        _warn_of_copies(record)
    if total.frames:
        total.frames = [(stack if plan.gathering.kept_columns else add_up)(total.frames)]
    record.received, record.excluded = total.received, total.excluded.copy()
    return total


def _warn_of_copies(record: Record) -> None:
    first_with: dict[str, dict[str, Any]] = {}
    copies = [
        file for file in record.inputs if first_with.setdefault(file["sha256"], file) is not file
    ]
    if copies:
        names = listing(record.job.shown_path(file["path"]) for file in copies)
        record.warnings.append(
            f"People may be counted twice: another input is identical to {names}."
        )


def _scan_bundle(gathering: Gathering, dated: tuple[date | None, Bundle]) -> Scan:
    day, files = dated
    scan = Scan()
    for batch in files.batches():
        scan.note_files(batch.rows_before)
        _scan_batch(scan, gathering, gathering.cells(batch.table), day)
    return scan


def _scan_batch(scan: Scan, gathering: Gathering, cells: Cells, file_day: date | None) -> None:
    count = gathering.audit.columns.count
    rows = np.arange(scan.rows + 1, scan.rows + len(cells) + 1)
    scan.rows += len(cells)
    people = cells.people(count)
    if people is not None:  # A row that stands for nobody is no row.
        cells, rows, people = cells.where(people > 0), rows[people > 0], people[people > 0]
    scan.received += len(cells) if people is None else int(people.sum())
    scan.evidence.observe(cells, [v for v in gathering.views if v.before_window], rows, people)
    if left_out := _outside_window(cells, gathering):
        for reason, which in left_out.items():
            scan.excluded[reason] += int(which.sum() if people is None else people[which].sum())
        keep = ~np.logical_or.reduce(list(left_out.values()))
        cells, rows = cells.where(keep), rows[keep]
        people = None if people is None else people[keep]
    if not len(cells):
        return
    labels = label_rows(cells, gathering.audit)
    scan.evidence.observe(cells, [v for v in gathering.views if not v.before_window], rows, people)
    scan.evidence.keep_whole(cells, gathering.whole_columns, rows)
    if file_day:
        day = np.array([file_day], "datetime64[s]")
        labels[FILE_DAY] = pd.Categorical.from_codes(np.zeros(len(cells), np.int8), day)
    if gathering.kept_columns:
        scan.frames.append(pd.DataFrame({**labels, "n": 1}))
        scan.kept.append(cells.table.select(gathering.kept_columns))
        scan.kept_rows.append(rows)
    elif labels:
        scan.frames.append(count_combinations(labels, people))


def _outside_window(cells: Cells, gathering: Gathering) -> dict[str, NDArray[np.bool_]]:
    if not (gathering.window and gathering.audit.columns.time):
        return {}
    days = cells.days(gathering.audit.columns.time).values
    first, last = map(np.datetime64, gathering.window)
    return {"outside_window": (days < first) | (days > last), "no_time": np.isnat(days)}
