"""What each column of the data is like."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.errors import RefusedError
from evenhand.labels import find_label, label_key, usual_spellings
from evenhand.limits import MAX_GROUPS
from evenhand.readers.headers import looks_like_data, match_columns
from evenhand.readers.joining import join_tables
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Source, open_source
from evenhand.readers.values import MISSING_WORDS, looks_numeric, to_days
from evenhand.rows.cells import Cells, in_words, missing_outcomes

SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Column:
    """One column. Each fact is worked out when it is first asked for."""

    name: str
    cells: Cells

    @cached_property
    def kind(self) -> Literal["number", "date", "text"]:
        values, options = self.cells.table[self.name], self.cells.options
        if looks_numeric(values, options=options):
            return "number"
        try:
            days = to_days(values[:200], options=options)
        except RefusedError:  # They are dates, in an order that these rows do not settle.
            return "date"
        return "text" if days.unreadable.any() or np.isnat(days.values).all() else "date"

    @cached_property
    def labels(self) -> list[str]:
        """Its labels, commonest first. None are given if they could identify people."""
        found = self.cells.labels(self.name)
        if len(found.categories) > 2 * MAX_GROUPS:
            return []
        rows = pd.Series(found).value_counts().to_dict()
        merged: Counter[str] = Counter()
        for spelling, usual in usual_spellings(rows).items():
            merged[usual] += rows[spelling]
        if len(merged) > min(MAX_GROUPS, max(2, merged.total() * 2 // 3)):
            return []
        return sorted(merged, key=lambda label: (-merged[label], label))

    @property
    def outcomes(self) -> list[str]:
        """Its labels without those that, in a column of outcomes, mean missing."""
        missing = set(map(label_key, missing_outcomes(())))
        return [label for label in self.labels if label_key(label) not in missing]

    @cached_property
    def span(self) -> tuple[float, float]:
        """The lowest and highest of its numbers."""
        numbers = self.cells.numbers(self.name).values
        return float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))

    @cached_property
    def share_missing(self) -> float:
        if self.kind == "number":
            return float(np.isnan(self.cells.numbers(self.name).values).mean())
        return float(self.cells.labels(self.name, MISSING_WORDS).isna().mean())

    @property
    def is_unique(self) -> bool:
        return len(self.cells.table[self.name].unique()) == len(self.cells)

    def label(self, given: str) -> str | None:
        """The label that `given` spells, or whose SPSS code it is."""
        return find_label(in_words(given, self.name, self.cells.value_labels), self.labels)


class Profile:
    """The data's columns: all of them on the first rows, and the chosen ones on every row."""

    def __init__(self, data: str, options: ReadOptions) -> None:
        self.data, self.options = data, options
        source = open_source(data, None, options, missing_ok=True)
        self.may_lack_header = source.parts[0].has_guessed_header and looks_like_data(source.header)
        sample = _first_rows(source)
        cells = Cells(sample[:SAMPLE_ROWS], options, value_labels=source.value_labels)
        self.sampled = [Column(name, cells) for name in sample.column_names]
        self._whole = {c.name: c for c in self.sampled} if len(sample) <= SAMPLE_ROWS else {}

    def column(self, given: str) -> Column:
        """The column that `given` names, on every row."""
        header = [column.name for column in self.sampled]
        places, missing = match_columns(
            header, [given], "The data", is_header=not self.may_lack_header
        )
        if missing:
            raise RefusedError(missing[given])
        name = header[places[given]]
        if name not in self._whole:
            source = open_source(self.data, [name], self.options)
            cells = Cells(source.read(), self.options, value_labels=source.value_labels)
            self._whole[name] = Column(name, cells)
        return self._whole[name]


def _first_rows(source: Source) -> pa.Table:
    """More than `SAMPLE_ROWS` rows, or else all of them."""
    batches, rows = [], 0
    for batch in (batch for part in source.parts for batch in part.batches()):
        batches.append(batch)
        rows += batch.num_rows
        if rows > SAMPLE_ROWS:
            break
    if not rows:
        raise RefusedError(f"{source.parts[0].name} has a header but no rows.")
    return join_tables(batches)
