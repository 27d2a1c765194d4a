"""What is kept of each batch so that Great Expectations can judge all rows from a few.

Rows that an expectation cannot tell apart form a class. The first rows of each class are kept as
witnesses, and the very first stands for all the people in it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.data_contracts.checks import Check, WholeColumns, columns_of
from evenhand.data_contracts.views import Bounds, View
from evenhand.rows.cells import Batch
from evenhand.rows.combinations import first_of_each


class Witnesses(NamedTuple):
    values: NDArray[Any]
    rows: NDArray[np.intp]
    people: NDArray[np.int64]


@dataclass
class Evidence:
    """Evidence adds up over batches, files and workers. Rows are numbered from 1."""

    witnesses: dict[View, list[Witnesses]] = field(default_factory=lambda: defaultdict(list))
    tables: list[tuple[pa.Table, NDArray[np.intp]]] = field(default_factory=list)

    def extend(self, later: "Evidence", rows_before: int) -> None:
        for view, batches in later.witnesses.items():
            self.witnesses[view] += [w._replace(rows=w.rows + rows_before) for w in batches]
        self.tables += [(table, rows + rows_before) for table, rows in later.tables]

    def of(self, view: View) -> Witnesses:
        return Witnesses(*map(np.concatenate, zip(*self.witnesses[view], strict=True)))


def observe(checks: Sequence[Check], received: Batch, selected: Batch) -> Evidence:
    """One batch's evidence."""
    evidence = Evidence()
    for view in dict.fromkeys(c.subject for c in checks if isinstance(c.subject, View)):
        if len((batch := received if view.before_window else selected).cells):
            evidence.witnesses[view].append(_witnesses(view.read(batch.cells), view.bounds, batch))
    if columns := columns_of([c for c in checks if isinstance(c.subject, WholeColumns)]):
        evidence.tables.append((selected.cells.table.select(columns), selected.row_numbers))
    return evidence


def _witnesses(values: Any, bounds: Bounds | None, batch: Batch) -> Witnesses:
    classes = _classify(values, bounds)
    chosen, sizes = first_of_each(classes)
    totals = sizes if batch.count is None else np.bincount(classes, batch.count).astype(np.int64)
    is_first = np.diff(classes[chosen], prepend=-1) != 0
    people = totals[classes[chosen]] * is_first
    return Witnesses(np.asarray(values[chosen]), batch.row_numbers[chosen], people)


def _classify(values: Any, bounds: Bounds | None) -> NDArray[Any]:
    if isinstance(values, pd.Categorical):
        return np.asarray(values.codes + 1)
    if bounds is None:
        return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])
    # Missing, and then below, at, between, at and above the bounds.
    classes = (~np.isnan(values)).view(np.int8)
    for bound in bounds:
        if bound is not None:
            classes += (values >= bound).view(np.int8)
            classes += (values > bound).view(np.int8)
    return np.asarray(classes)
