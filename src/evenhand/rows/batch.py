"""A batch of rows, whose columns are read as labels, numbers or days at most once each."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.labels import find_label, label_key, label_keys, label_text
from evenhand.limits import MAX_GROUPS, MAX_LABELS, MAX_PEOPLE
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.parts import is_list_of_text, is_number
from evenhand.readers.source import Source
from evenhand.readers.values import (
    MISSING_WORDS,
    Parsed,
    looks_numeric,
    to_days,
    to_labels,
    to_numbers,
)
from evenhand.rows.contingency import in_usual_spellings, relabel
from evenhand.statistics.pairs import Flags

T = TypeVar("T")
ValueLabels = Mapping[str, Mapping[str, str]]
Unknown = tuple[str, ...] | Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Batch:
    """The counts and the contract read the same conversions from here.

    Each method takes a column's name. `missing` lists values that count as empty there, beyond
    those under `unknown`.
    """

    table: pa.Table
    options: ReadOptions = DEFAULT_OPTIONS
    unknown: Unknown = ()
    value_labels: ValueLabels = field(default_factory=dict)
    day: date | None = None
    """The audited day, if it is not today."""
    row_numbers: Any = None
    """While the data is scanned, each row's number in its part."""
    count: NDArray[np.int64] | None = None
    """Likewise, the people that each row stands for. None means one each."""
    _converted: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, source: Source) -> Self:
        """All the rows of a source."""
        return cls(source.read(), source.options, value_labels=source.value_labels)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def size(self, among: Flags | None = None) -> int:
        """The rows, or those marked `among` them, with `count` multiplied out."""
        if self.count is not None:
            return int(self.count.sum() if among is None else self.count[among].sum())
        return len(self) if among is None else int(np.count_nonzero(among))

    def reading(self, options: ReadOptions) -> Self:
        """The same rows, and what has been converted of them, with more known of their columns."""
        batch = replace(self, options=options)
        batch._converted.update(self._converted)
        return batch

    def where(self, keep: Flags) -> Self:
        return self if keep.all() else self.take(keep)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows at these places, or those that a mask marks."""
        return replace(
            self,
            table=self.table.filter(rows) if rows.dtype == bool else self.table.take(rows),
            row_numbers=None if self.row_numbers is None else self.row_numbers[rows],
            count=None if self.count is None else self.count[rows],
        )

    def unknown_in(self, column: str) -> tuple[str, ...]:
        return unknown_in(self.unknown, column)

    def labels(self, column: str, missing: Collection[str] = ()) -> pd.Categorical:
        """The column as text, with any SPSS codes in words."""
        missing = (*self.unknown_in(column), *missing)

        def convert() -> pd.Categorical:
            cells = self.table[column]
            if is_list_of_text(cells.type):
                cells = pc.binary_join(cells.cast(pa.list_(pa.string())), "; ")
            labels = to_labels(cells, missing=missing)
            if column not in self.value_labels:
                return labels
            unknown = label_keys(missing)
            words = relabel(labels, lambda code: in_words(code, column, self.value_labels))
            return relabel(words, lambda word: None if label_key(word) in unknown else word)

        return self.once(("labels", column, missing), convert)

    def groups(
        self, column: str, missing: Collection[str] = (), most: int = MAX_GROUPS
    ) -> pd.Categorical:
        """Labels that sort people into groups, of which there are never very many."""
        labels = self.labels(column, missing)
        refuse_many_groups(labels.categories, column, most)
        return labels

    def outcomes(self, column: str, named: tuple[str, ...] = ()) -> pd.Categorical:
        """Actual or predicted labels, where NA and the like are missing unless they are `named`."""
        labels = self.labels(column, missing_outcomes(named))
        if len(labels.categories) > MAX_LABELS:
            raise RefusedError(
                f"Column {column!r} has more than {MAX_LABELS} different values, so it does not "
                "hold labels. If it holds scores, use it as `score` with a `threshold`, or give a "
                "candidate its --candidate-threshold."
            )
        return labels

    def numbers(self, column: str, missing: Collection[str] = ()) -> Parsed:
        return self._parse(to_numbers, column, missing)

    def looks_numeric(self, column: str, missing: Collection[str] = ()) -> bool:
        """Whether it holds a number, and nothing else but empty, unknown and `missing` cells."""
        options, missing = self.options.of_column(column), (*self.unknown_in(column), *missing)
        return looks_numeric(self.table[column], options=options, missing=missing)

    def is_worded(self, column: str) -> bool:
        """Whether SPSS or Stata has a label for each of its values."""
        words = self.value_labels.get(column)
        return bool(
            words
            and words.keys()
            >= {*to_labels(self.table[column], missing=self.unknown_in(column)).categories}
        )

    def covariate(self, column: str) -> NDArray[np.float64] | pd.Categorical:
        """Numbers if the column is a quantity; otherwise labels, each in one spelling."""
        if self.options.kind_of(column) == "quantity":
            return self.numbers(column).values
        return in_usual_spellings(self.labels(column, missing_outcomes(())))

    def trimmed(self, column: str, missing: Collection[str] = ()) -> Any:
        """The column as Arrow text, null where it is empty or unknown."""
        trimmed = pc.utf8_trim_whitespace(self.table[column].cast(pa.string()))
        words = pa.array(["", *(word.lower() for word in (*self.unknown_in(column), *missing))])
        return pc.if_else(pc.is_in(pc.utf8_lower(trimmed), words), None, trimmed)

    def is_empty(self, column: str, missing: Collection[str] = ()) -> Flags:
        kind = self.table[column].type
        is_labelled = ("labels", column, (*self.unknown_in(column), *missing)) in self._converted
        if is_labelled or pa.types.is_dictionary(kind):
            return np.asarray(self.labels(column, missing).isna())
        if is_number(kind):
            return self.numbers(column, missing).empty
        return np.asarray(self.trimmed(column, missing).is_null())

    def days(self, column: str, missing: Collection[str] = ()) -> Parsed:
        return self._parse(to_days, column, missing)

    def bad_counts(self, column: str) -> NDArray[np.bool_]:
        """Which cells are not a whole number of people."""
        n = self.numbers(column).values
        return np.asarray(~((n >= 0) & (n <= MAX_PEOPLE) & (n == np.floor(n))))

    def counts(self, column: str | None) -> NDArray[np.int64] | None:
        """How many people each row stands for; None for one each. A bad count stands for one."""
        if column is None:
            return None
        return np.where(self.bad_counts(column), 1, self.numbers(column).values).astype(np.int64)

    def _parse(self, parse: Callable[..., Parsed], column: str, missing: Collection[str]) -> Parsed:
        # The usual words always mean missing here; leaving them out lets callers share one parse.
        words = (*self.unknown_in(column), *missing)
        missing = tuple(word for word in words if word not in MISSING_WORDS)
        return self.once(
            (parse, column, missing),
            lambda: parse(self.table[column], options=self.options, missing=missing, column=column),
        )

    def once(self, key: Hashable, convert: Callable[[], T]) -> T:
        """The conversion that `key` names, made the first time that it is asked for."""
        if key not in self._converted:
            self._converted[key] = convert()
        converted: T = self._converted[key]
        return converted


def in_words(code: object, column: str | None, value_labels: ValueLabels) -> str:
    """What an SPSS code means in a column. Any other value means itself."""
    text = label_text(code) or ""
    return label_text(value_labels.get(column or "", {}).get(text)) or text


@lru_cache(maxsize=16)
def missing_outcomes(named: tuple[str, ...]) -> tuple[str, ...]:
    # "None" is too often a real class, as in None, Mild and Severe, to be dropped unasked.
    real = {"none", *map(label_key, named)}
    return tuple(sorted(word for word in MISSING_WORDS if label_key(word) not in real))


def refuse_many_groups(spellings: Collection[str], column: str, most: int = MAX_GROUPS) -> None:
    # Spellings can outnumber groups, but a column of ids must not be compared label by label.
    if len(spellings) > most and (
        len(spellings) > 10 * most or len(set(map(label_key, spellings))) > most
    ):
        raise RefusedError(
            f"Column {column!r} has more than {most:,} different values, the limit for "
            "groups. If it holds ids, name another column; if numbers, cut it into `bands`."
        )


def unknown_in(unknown: Unknown, column: str) -> tuple[str, ...]:
    """The values that mean "not known" in a column."""
    if isinstance(unknown, tuple):
        return unknown
    return unknown.get(find_label(column, unknown) or column, ())
