"""What each column of the data is like."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.labels import find_label, label_key, usual_spellings
from evenhand.limits import MAX_GROUPS
from evenhand.readers.headers import match_columns
from evenhand.readers.joining import join_tables
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Source, open_source
from evenhand.readers.values import MISSING_WORDS, looks_numeric, to_days
from evenhand.rows.batch import Batch, in_words, missing_outcomes
from evenhand.rows.contingency import relabel
from evenhand.rows.placeholders import is_placeholder

SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Column:
    """One column. Each fact is worked out when it is first asked for."""

    name: str
    cells: Batch
    title: str = ""
    """What an SPSS or Stata file says that the column holds."""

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
        if len(self.cells.labels(self.name).categories) > 2 * MAX_GROUPS:
            return []
        rows = self.people()
        too_many = len(rows) > min(MAX_GROUPS, max(2, sum(rows.values()) * 2 // 3))
        return [] if too_many else list(rows)

    def people(self, count: "Column | None" = None, ids: "Column | None" = None) -> dict[str, int]:
        """How many people have each label, most first. A row without an id counts for nobody."""

        def tally() -> dict[str, int]:
            found = self.cells.labels(self.name)
            spellings = found.categories.tolist()
            rows = np.bincount(found.codes + 1, minlength=len(spellings) + 1)[1:]
            usual = usual_spellings(dict(zip(spellings, rows.tolist(), strict=True)))
            merged = relabel(found, usual.__getitem__)
            codes, places = merged.codes.astype(np.intp) + 1, len(merged.categories) + 1
            if ids and not count and not ids.is_unique:
                person = ids.cells.labels(ids.name, MISSING_WORDS).codes.astype(np.intp)
                codes = pd.unique((person * places + codes)[person >= 0]) % places
            people = np.bincount(codes, count.cells.counts(count.name) if count else None, places)
            by_label = zip(merged.categories.tolist(), map(int, people[1:]), strict=True)
            return dict(sorted(by_label, key=lambda item: (-item[1], item[0])))

        return self.cells.once((self, count, ids), tally)

    @property
    def outcomes(self) -> list[str]:
        """Its labels without those that, in a column of outcomes, mean missing."""
        missing = set(map(label_key, missing_outcomes(())))
        return [label for label in self.labels if label_key(label) not in missing]

    @cached_property
    def holds_amounts(self) -> bool:
        """Whether it holds numbers, but for such placeholders as "Prefer not to say"."""
        if (
            self.kind != "text"
            or len(labels := self.cells.labels(self.name).categories) > MAX_GROUPS
        ):
            return self.kind == "number"
        values, missing = self.cells.table[self.name], [*filter(is_placeholder, labels)]
        return looks_numeric(values, options=self.cells.options, missing=missing)

    @property
    def numbers(self) -> NDArray[np.float64]:
        return self.cells.numbers(self.name).values

    @cached_property
    def span(self) -> tuple[float, float]:
        """The lowest and highest of its numbers."""
        return float(np.fmin.reduce(self.numbers)), float(np.fmax.reduce(self.numbers))

    def share_missing(self, unknown: Collection[str]) -> float:
        if self.kind == "number":
            return float(np.isnan(self.cells.numbers(self.name, unknown).values).mean())
        return float(self.cells.labels(self.name, (*MISSING_WORDS, *unknown)).isna().mean())

    @cached_property
    def is_unique(self) -> bool:
        return len(self.cells.table[self.name].unique()) == len(self.cells)

    @property
    def repeats_its_name(self) -> bool:
        return self.name in self.cells.labels(self.name).categories

    def label(self, given: str) -> str | None:
        """The label that `given` spells, or whose SPSS code it is."""
        return find_label(in_words(given, self.name, self.cells.value_labels), self.labels)


class Profile:
    """The data's columns: all of them on the first rows, and the chosen ones on every row."""

    def __init__(self, data: str, options: ReadOptions) -> None:
        self.data, self.options = data, options
        source = open_source(data, None, options, missing_ok=True)
        sample = _first_rows(source)
        cells = Batch(sample[:SAMPLE_ROWS], options, value_labels=source.value_labels)
        self.names, self._nameable = sample.column_names, source.nameable_columns
        self.may_lack_header, self._titles = not self._nameable, source.column_labels
        # A first row can still prove to be a header by its names; a rare key of JSON cannot.
        private = () if source.parts[0].has_guessed_header else source.parts[0].unquotable
        names = [name for name in self.names if name not in private]
        self.sampled = [Column(name, cells, self._titles.get(name, "")) for name in names]
        self._whole = {c.name: c for c in self.sampled} if len(sample) <= SAMPLE_ROWS else {}

    def column(self, given: str) -> Column:
        """The column that `given` names, on every row."""
        places, missing = match_columns(self.names, [given], "The data", self._nameable)
        if missing:
            raise RefusedError(missing[given])
        name = self.names[places[given]]
        if name not in self._whole:
            source = open_source(self.data, [name], self.options)
            cells = Batch(source.read(), self.options, value_labels=source.value_labels)
            self._whole[name] = Column(name, cells, self._titles.get(name, ""))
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
