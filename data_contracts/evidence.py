"""What is kept of each batch so that Great Expectations can judge all rows from a few.

Rows that an expectation cannot tell apart form a class. The first rows of each class are kept as
witnesses, and the very first stands for all the people in it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.data_contracts.views import Bounds, View
from evenhand.rows.cells import Cells

ROWS_NAMED = 5
_HEAD = 512


class Witnesses(NamedTuple):
    values: NDArray[Any]
    rows: NDArray[np.intp]
    people: NDArray[np.int64]


@dataclass
class Evidence:
    """Evidence adds up over batches, files and workers. Rows are numbered from 1."""

    witnesses: dict[View, list[Witnesses]] = field(default_factory=lambda: defaultdict(list))
    tables: list[tuple[pa.Table, NDArray[np.intp]]] = field(default_factory=list)

    def observe(
        self,
        cells: Cells,
        views: Iterable[View],
        rows: NDArray[np.intp],
        people: NDArray[np.int64] | None,
    ) -> None:
        for view in views if len(cells) else ():
            self.witnesses[view].append(_witnesses(view.read(cells), view.bounds, rows, people))

    def keep_whole(self, cells: Cells, columns: list[str], rows: NDArray[np.intp]) -> None:
        if columns:
            self.tables.append((cells.table.select(columns), rows))

    def extend(self, later: "Evidence", rows_before: int) -> None:
        for view, batches in later.witnesses.items():
            self.witnesses[view] += [w._replace(rows=w.rows + rows_before) for w in batches]
        self.tables += [(table, rows + rows_before) for table, rows in later.tables]

    def of(self, view: View) -> Witnesses:
        return Witnesses(*map(np.concatenate, zip(*self.witnesses[view], strict=True)))


def _witnesses(
    values: Any, bounds: Bounds | None, rows: NDArray[np.intp], people: NDArray[np.int64] | None
) -> Witnesses:
    classes = _classify(values, bounds)
    sizes = _class_sizes(classes)
    totals = sizes if people is None else np.bincount(classes, people).astype(np.int64)
    # Most classes have their witnesses among the first rows; only the others need a search.
    head = classes[:_HEAD]
    lacking = np.bincount(head, minlength=len(sizes)) < np.minimum(sizes, ROWS_NAMED)
    later = np.flatnonzero(lacking[classes[_HEAD:]]) + _HEAD if lacking.any() else head[:0]
    candidates = np.concatenate([np.arange(len(head)), later])
    candidates = candidates[np.argsort(classes[candidates], kind="stable")]
    in_order = classes[candidates]
    rank = np.arange(len(candidates)) - np.searchsorted(in_order, in_order)
    chosen, is_first = candidates[rank < ROWS_NAMED], rank[rank < ROWS_NAMED] == 0
    return Witnesses(np.asarray(values[chosen]), rows[chosen], totals[classes[chosen]] * is_first)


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


def _class_sizes(classes: NDArray[Any]) -> NDArray[np.int64]:
    lowest, highest = int(classes.min()), int(classes.max())
    if highest - lowest > 8:
        return np.bincount(classes)
    # A few comparisons of bytes beat bincount, which first widens every row.
    counted = [np.count_nonzero(classes == kind) for kind in range(lowest, highest + 1)]
    return np.array([0] * lowest + counted, dtype=np.int64)
