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
from evenhand.labels import find_label, label_key, label_keys
from evenhand.limits import MAX_GROUPS
from evenhand.readers.headers import match_columns
from evenhand.readers.options import ColumnKind, ReadOptions
from evenhand.readers.parts import concatenate, is_list_of_text
from evenhand.readers.source import Source, open_source
from evenhand.readers.values import MISSING_WORDS
from evenhand.rows.batch import Batch, in_words, missing_outcomes
from evenhand.rows.contingency import in_usual_spellings
from evenhand.rows.groups import combine_answers
from evenhand.rows.kinds import kind_of
from evenhand.rows.protected import Protected, is_placeholder

SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Column:
    """One column. Each fact is worked out when it is first asked for."""

    name: str
    batch: Batch
    title: str = ""
    """What an SPSS or Stata file says that the column holds."""

    @cached_property
    def reading(self) -> ColumnKind | None:
        """What a run would take it for."""
        return kind_of(self.batch, self.name)

    @cached_property
    def kind(self) -> Literal["number", "date", "text"]:
        """How its cells are written."""
        is_list = is_list_of_text(self.batch.table[self.name].type)
        if not is_list and self.batch.looks_numeric(self.name):
            return "number"
        return "date" if self.reading == "time" else "text"

    @cached_property
    def labels(self) -> list[str]:
        """Its labels, commonest first. None are given if they could identify people."""
        if len(self.batch.labels(self.name).categories) > 2 * MAX_GROUPS:
            return []
        rows = self.people()
        too_many = len(rows) > min(MAX_GROUPS, max(2, sum(rows.values()) * 2 // 3))
        return [] if too_many else list(rows)

    def people(self, count: "Column | None" = None, ids: "Column | None" = None) -> dict[str, int]:
        """How many people have each label, most first. A row without an id counts for nobody."""

        def tally() -> dict[str, int]:
            merged = in_usual_spellings(self.batch.labels(self.name))
            codes, places = merged.codes.astype(np.intp) + 1, len(merged.categories) + 1
            if ids and not count and not ids.is_unique:
                person = ids.batch.labels(ids.name, MISSING_WORDS).codes.astype(np.intp)
                codes = pd.unique((person * places + codes)[person >= 0]) % places
            people = np.bincount(codes, count.batch.counts(count.name) if count else None, places)
            by_label = zip(merged.categories.tolist(), map(int, people[1:]), strict=True)
            return dict(sorted(by_label, key=lambda item: (-item[1], item[0])))

        return self.batch.once((self, count, ids), tally)

    @cached_property
    def groups(self) -> list[str]:
        """Its labels, with those that list several answers as one."""
        return list(
            combine_answers(pd.Categorical(self.labels), Protected(privileged="-")).categories
        )

    @property
    def outcomes(self) -> list[str]:
        """Its labels without those that, in a column of outcomes, mean missing."""
        missing = label_keys(missing_outcomes(()))
        return [label for label in self.labels if label_key(label) not in missing]

    @cached_property
    def holds_amounts(self) -> bool:
        """Whether it holds numbers, but for such placeholders as "Prefer not to say"."""
        labels = self.batch.labels(self.name).categories if self.kind == "text" else ()
        placeholders = [*filter(is_placeholder, labels)] if len(labels) <= MAX_GROUPS else []
        return self.kind == "number" or (
            bool(placeholders) and self.batch.looks_numeric(self.name, placeholders)
        )

    @property
    def numbers(self) -> NDArray[np.float64]:
        return self.batch.numbers(self.name).values

    @cached_property
    def span(self) -> tuple[float, float]:
        """The lowest and highest of its numbers."""
        return float(np.fmin.reduce(self.numbers)), float(np.fmax.reduce(self.numbers))

    def share_missing(self, unknown: Collection[str]) -> float:
        if self.kind == "number":
            return float(np.isnan(self.batch.numbers(self.name, unknown).values).mean())
        return float(self.batch.labels(self.name, (*MISSING_WORDS, *unknown)).isna().mean())

    @cached_property
    def is_unique(self) -> bool:
        return len(self.batch.table[self.name].unique()) == len(self.batch)

    def label(self, given: str) -> str | None:
        """The label that `given` spells, or whose SPSS code it is."""
        return find_label(in_words(given, self.name, self.batch.value_labels), self.labels)


class Profile:
    """The data's columns: all of them on the first rows, and the chosen ones on every row."""

    def __init__(self, data: str, options: ReadOptions) -> None:
        self.data, self.options = data, options
        source = open_source(data, None, options, missing_ok=True)
        first, sample = source.parts[0], _first_rows(source)
        batch = Batch(sample[:SAMPLE_ROWS], options, value_labels=source.value_labels)
        self.names, self._nameable = sample.column_names, first.nameable_columns
        self.may_lack_header, self._titles = not self._nameable, first.column_labels
        # A first row can still prove to be a header by its names; a rare key of JSON cannot.
        private = () if first.has_guessed_header else first.unquotable
        names = [name for name in self.names if name not in private]
        self.sampled = [Column(name, batch, self._titles.get(name, "")) for name in names]
        self._whole = {c.name: c for c in self.sampled} if len(sample) <= SAMPLE_ROWS else {}

    def column(self, given: str) -> Column:
        """The column that `given` names, on every row."""
        places, missing = match_columns(self.names, [given], "The data", self._nameable)
        if missing:
            raise RefusedError(missing[given])
        name = self.names[places[given]]
        if name not in self._whole:
            batch = Batch.of(open_source(self.data, [name], self.options))
            self._whole[name] = Column(name, batch, self._titles.get(name, ""))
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
    return concatenate(batches)
