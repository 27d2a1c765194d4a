"""A batch of rows, whose columns are read as labels, numbers or days at most once each."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evenhand.errors import RefusedError, refuse_rows
from evenhand.labels import label_key, label_keys, label_text
from evenhand.limits import MAX_GROUPS, MAX_LABELS, MAX_PEOPLE
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.values import MISSING_WORDS, Parsed, to_days, to_labels, to_numbers
from evenhand.rows.combinations import relabel

T = TypeVar("T")
ValueLabels = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Cells:
    """The counts and the contract read the same conversions from here."""

    table: pa.Table
    options: ReadOptions = DEFAULT_OPTIONS
    unknown: tuple[str, ...] = ()
    value_labels: ValueLabels = field(default_factory=dict)
    _converted: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        return self if keep.all() else replace(self, table=self.table.filter(keep))

    def labels(self, column: str, missing: Collection[str] = ()) -> pd.Categorical:
        """The column as text, with any SPSS codes in words."""
        missing = (*self.unknown, *missing)

        def convert() -> pd.Categorical:
            labels = to_labels(self.table[column], missing=missing)
            if column not in self.value_labels:
                return labels
            unknown = label_keys(missing)
            words = relabel(labels, lambda code: in_words(code, column, self.value_labels))
            return relabel(words, lambda word: None if label_key(word) in unknown else word)

        return self.once(("labels", column, missing), convert)

    def groups(self, column: str, missing: Collection[str] = ()) -> pd.Categorical:
        """Labels that sort people into groups, of which there are never very many."""
        labels = self.labels(column, missing)
        refuse_many_groups(labels.categories, column)
        return labels

    def outcomes(self, column: str, named: tuple[str, ...] = ()) -> pd.Categorical:
        """Actual or predicted labels, where NA and the like are missing unless they are `named`."""
        labels = self.labels(column, missing_outcomes(named))
        if len(labels.categories) > MAX_LABELS:
            raise RefusedError(
                f"Column {column!r} has more than {MAX_LABELS} different values, so it does not "
                "hold labels. If it holds scores, use it as `score` with a `threshold`."
            )
        return labels

    def numbers(self, column: str, missing: Collection[str] = ()) -> Parsed:
        return self._parse(to_numbers, column, missing)

    def days(self, column: str) -> Parsed:
        return self._parse(to_days, column, ())

    def bad_counts(self, column: str) -> NDArray[np.bool_]:
        """Which cells are not a whole number of people."""
        n = self.numbers(column).values
        return np.asarray(~((n >= 0) & (n <= MAX_PEOPLE) & (n == np.floor(n))))

    def require_counts(self, column: str | None, rows_before: int) -> None:
        if column:
            problem = f"Column {column!r} does not count whole people"
            refuse_rows(self.bad_counts(column), problem, "Correct it.", rows_before)

    def people(self, column: str | None) -> NDArray[np.int64] | None:
        """How many people each row stands for; None for one each. A bad count stands for one."""
        if column is None:
            return None
        return np.where(self.bad_counts(column), 1, self.numbers(column).values).astype(np.int64)

    def _parse(self, parse: Callable[..., Parsed], column: str, missing: Collection[str]) -> Parsed:
        # The usual words always mean missing here; leaving them out lets callers share one parse.
        missing = tuple(word for word in (*self.unknown, *missing) if word not in MISSING_WORDS)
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


def refuse_many_groups(spellings: Collection[str], column: str) -> None:
    # Spellings can outnumber groups, but a column of ids must not be compared label by label.
    if len(spellings) > MAX_GROUPS and (
        len(spellings) > 10 * MAX_GROUPS or len(set(map(label_key, spellings))) > MAX_GROUPS
    ):
        raise RefusedError(
            f"Column {column!r} has more than {MAX_GROUPS:,} different values, the limit for "
            "groups. If it holds ids, name another column; if numbers, cut it into `bands`."
        )
