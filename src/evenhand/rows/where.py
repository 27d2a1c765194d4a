"""An entry of `where`: the values of a column whose rows are audited."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import compress
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from evenhand.errors import RefusedError
from evenhand.labels import label_key, label_keys
from evenhand.limits import SHARED_BY
from evenhand.readers.headers import name_words
from evenhand.readers.keys import to_keys, without_zeros
from evenhand.rows.batch import Batch, in_words
from evenhand.rows.ids import PERSON_ID, id_hashes, or_own
from evenhand.settings import Label, Settings, Several
from evenhand.statistics.draws import splitmix
from evenhand.statistics.pairs import Flags

_SAMPLE_ROWS = 5_000
_LETTERS_OF_A_SLIP = 5  # Shorter words, such as NY and NJ, are often one letter apart.


def _as_bound(given: object) -> float | date:
    for read in float, date.fromisoformat:
        try:
            return read(str(given))
        except ValueError:
            continue
    raise ValueError("give a number, or a day such as 2026-03-31")


Bound = Annotated[float | date, BeforeValidator(_as_bound)]


class Condition(Settings):
    """Rows are kept if they meet every part. An empty cell meets only `not`."""

    model_config = ConfigDict(serialize_by_alias=True)
    bare_key = "in"

    among: Annotated[Several[Label], Field(min_length=1)] | None = Field(None, alias="in")
    but: Several[Label] = Field((), alias="not")
    min: Bound | None = None
    max: Bound | None = None

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if not (self.values or self.bounds):
            raise ValueError("give values, `not`, `min` or `max`")
        if len(set(map(type, self.bounds))) > 1 or self.bounds != sorted(self.bounds):
            raise ValueError("`min` and `max` are two numbers or two days, the smaller first")
        return self

    @property
    def bounds(self) -> list[Any]:
        return [bound for bound in (self.min, self.max) if bound is not None]

    @property
    def values(self) -> tuple[str, ...]:
        return *(self.among or ()), *self.but

    @property
    def is_of_days(self) -> bool:
        return any(isinstance(bound, date) for bound in self.bounds)

    def rejects(self, column: str, batch: Batch) -> Flags:
        """The rows whose value does not meet it."""
        return self._unmet(column, batch) & ~self.cannot_tell(column, batch)

    def cannot_tell(self, column: str, batch: Batch) -> Flags:
        """The rows that do not meet it because their cell is empty."""
        if self.bounds:
            return (batch.days(column) if self.is_of_days else batch.numbers(column)).empty
        if self.among and (is_empty := batch.is_empty(column)).any():
            return is_empty & self._unmet(column, batch)
        return np.zeros(len(batch), bool)

    def found_in(self, column: str, batch: Batch) -> set[str]:
        """Those of its values that some row has."""
        codes = {label_key(word): code for code, word in batch.value_labels.get(column, {}).items()}
        named = pa.array([codes.get(label_key(value), value) for value in self.values])
        cells = pa.chunked_array([batch.table[column].unique()])
        keys, written = (without_zeros(to_keys(each).cast(pa.string())) for each in (named, cells))
        return set(compress(self.values, pc.is_in(keys, written).to_pylist()))

    def _unmet(self, column: str, batch: Batch) -> Flags:
        """A cell that should be a number or a day, and is none, is kept for a guard to refuse."""
        kept = np.ones(len(batch), bool)
        if self.among:
            kept &= has_any(batch, column, self.among)
        if self.but:
            kept &= ~has_any(batch, column, self.but)
        if self.bounds:
            parsed = batch.days(column) if self.is_of_days else batch.numbers(column)
            for bound, meets in (self.min, np.greater_equal), (self.max, np.less_equal):
                if bound is not None:
                    limit = np.array(bound, parsed.values.dtype)
                    kept &= meets(parsed.values, limit) | parsed.unreadable
        return ~kept


def has_any(batch: Batch, column: str, values: tuple[str, ...]) -> Flags:
    """Which rows have one of the values: by code or value label, and with or without its zeros."""
    is_exact = batch.options.id_case == "exact"
    keep_case = is_exact and batch.options.kind_of(column) == "id"
    keys, worded = label_keys(values), batch.value_labels.get(column, {}).items()
    codes = [code for code, word in worded if label_key(word) in keys]
    listed = to_keys(pa.array([*values, *codes]), keep_case=keep_case).cast(pa.string())
    found = to_keys(batch.table[column], keep_case=keep_case).dictionary_encode()
    written = found.dictionary.cast(pa.string())
    exactly = np.asarray(pc.is_in(written, listed))
    loosely = np.array(pc.is_in(bare := without_zeros(written), without_zeros(listed)))
    is_contested = pd.Series(bare.filter(loosely)).duplicated(keep=False).to_numpy()
    if (is_contested & ~exactly[loosely]).any() and not is_exact:
        raise RefusedError(
            f"Column {column!r} has values that differ by leading zeros alone, and only some are "
            "named. Name them all, or set `id_case: exact` if they are different values."
        )
    loosely[np.flatnonzero(loosely)[is_contested]] = False
    return np.asarray(pa.array(exactly | loosely).take(found.indices).fill_null(False))


def is_slip(typed: str, meant: str) -> bool:
    """Whether a word is one edit or one transposition from another, with no digit changed."""
    own, other = typed, meant
    for _end in range(2):
        while own and own[:1] == other[:1]:
            own, other = own[1:], other[1:]
        own, other = own[::-1], other[::-1]
    is_near = max(len(own), len(other)) == 1 or (len(own) == 2 and own == other[::-1])
    is_long = sum(map(str.isalpha, typed)) >= _LETTERS_OF_A_SLIP
    return is_near and is_long and not any(map(str.isdigit, own + other))


def shared_values(batch: Batch, column: str, person: Sequence[str]) -> set[str]:
    """The keys of those values that a sample of the rows shows to be no one person's own."""
    if re.search(PERSON_ID, name_words(column)):
        return set()
    sample = batch.take(np.arange(0, len(batch), 1 + len(batch) // _SAMPLE_ROWS))
    if person:
        pairs = or_own(id_hashes(sample, person), 0) ^ splitmix(id_hashes(sample, [column]))
        sample = sample.take(np.unique(pairs, return_index=True)[1])
    found = to_keys(sample.table[column]).cast(pa.string()).fill_null("").dictionary_encode()
    people = np.bincount(found.indices, sample.count, len(found.dictionary))
    shared = found.dictionary.filter(people >= SHARED_BY).to_pylist()
    shared += [key.lstrip("0") for key in shared if key.isdecimal()]
    return {*shared, *(label_key(in_words(key, column, batch.value_labels)) for key in shared)}
