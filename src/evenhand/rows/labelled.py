"""Counts by group and by actual and predicted label, for one parity test."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.labels import find_label
from evenhand.readers.bundles import bundle
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.source import open_source
from evenhand.rows import outcomes
from evenhand.rows.cells import Cells, ValueLabels, in_words, refuse_many_groups
from evenhand.rows.combinations import (
    add_up,
    count_combinations,
    merge_spellings,
    people_by_label,
    stack,
)

Data: TypeAlias = str | Path | pd.DataFrame | pa.Table


@dataclass(frozen=True)
class LabelCounts:
    """`table` has `group`, `actual` and `predicted` as text, or missing, and `n`."""

    table: pd.DataFrame
    protected: str
    outcome_column: str
    categories: dict[str, list[object]]
    value_labels: ValueLabels

    def privileged(self, given: object = None) -> str:
        """The group as the data spells it: by default the first category, or the first in order."""
        groups = people_by_label(self.table, "group")
        if not groups:
            raise RefusedError(f"Column {self.protected!r} is empty. Name a column of groups.")
        if given is None:
            return self._first_category(self.protected, groups) or min(groups, key=_sort_order)
        wanted = in_words(given, self.protected, self.value_labels)
        if found := find_label(wanted, groups):
            return found
        raise RefusedError(outcomes.absent_privileged_message(wanted, self.protected, groups))

    def positive(self, given: object = None) -> str:
        """The label as the data spells it: by default the affirmative, or the first category."""
        actual = people_by_label(self.table, "actual")
        predicted = people_by_label(self.table, "predicted")
        labels = actual + predicted
        if given is None:
            given = outcomes.affirmative(actual or predicted) or self._first_category(
                self.outcome_column, labels
            )
        if given is None:
            raise RefusedError(outcomes.unnamed_positive_message(labels))
        wanted = in_words(given, self.outcome_column, self.value_labels)
        if outcomes.is_foreign(wanted, labels):
            raise RefusedError(outcomes.foreign_positive_message(wanted, labels))
        _refuse_stray_predictions(actual, predicted, wanted)
        return find_label(wanted, labels) or wanted

    def _first_category(self, column: str, labels: Counter[str]) -> str | None:
        in_use = (find_label(category, labels) for category in self.categories.get(column, []))
        return next(filter(None, in_use), None)


def count_labels(
    data: Data,
    *,
    protected: str,
    target: str | None,
    predictions: str,
    count: str | None,
    options: ReadOptions = DEFAULT_OPTIONS,
    keep_order: bool = False,
) -> LabelCounts:
    """Count the data. With `keep_order`, the table has a row for each of its rows."""
    names = [name for name in dict.fromkeys([protected, target, predictions, count]) if name]
    source = open_source(data, names, options)
    value_labels = dict(source.value_labels)
    if target in value_labels:
        value_labels.setdefault(predictions, value_labels[target])
    tables, rows_before = [], 0
    for batch in (batch.table for files in bundle(source.parts) for batch in files.batches()):
        cells = Cells(batch, options, value_labels=value_labels)
        cells.require_counts(count, rows_before)
        columns = {
            "group": cells.groups(protected),
            "actual": cells.outcomes(target) if target else pd.Categorical([None] * len(cells)),
            "predicted": cells.outcomes(predictions),
        }
        people = cells.people(count)
        rows = {**columns, "n": 1 if people is None else people}
        tables.append(pd.DataFrame(rows) if keep_order else count_combinations(columns, people))
        rows_before += len(cells)
    if not any(table["n"].any() for table in tables):
        raise RefusedError("The data has no rows. Check that it is the right file or frame.")
    table = stack(tables).query("n > 0") if keep_order else add_up(tables)
    refuse_many_groups(table["group"].cat.categories, protected)
    table = merge_spellings(merge_spellings(table, "group"), "actual", "predicted")
    table = table if keep_order else add_up([table])
    table = table.astype(dict.fromkeys(["group", "actual", "predicted"], "str"))
    return LabelCounts(
        table.reset_index(drop=True),
        protected,
        target or predictions,
        _categories(data),
        value_labels,
    )


def _categories(data: Data) -> dict[str, list[object]]:
    """The order of each categorical column of a frame, which a user set on purpose."""
    if not isinstance(data, pd.DataFrame):
        return {}
    return {
        str(name): list(kind.categories)
        for name, kind in data.dtypes.items()
        if isinstance(kind, pd.CategoricalDtype)
    }


def _sort_order(group: str) -> tuple[bool, float, str]:
    is_number = group.removeprefix("-").replace(".", "", 1).isdecimal()
    return not is_number, float(group) if is_number else 0, group


def _refuse_stray_predictions(actual: Counter[str], predicted: Counter[str], positive: str) -> None:
    """A target may have any classes, but the predictions must speak of the same ones."""
    if not actual or (len(actual) > 2 and actual & predicted):
        return
    doubtful = outcomes.unknown_labels({"actual": actual, "predicted": predicted}, positive)
    if doubtful:
        raise RefusedError(
            f"`predictions` has the labels {outcomes.label_listing(predicted)}, but `target` has "
            f"{outcomes.label_listing(actual)}. Use the same ones, and leave a missing label empty."
        )
