"""Each row's group, from whichever shape the data gives it in."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.labels import find_label, label_key, label_keys
from evenhand.readers.values import MISSING_WORDS, Parsed
from evenhand.rows.batch import Batch, in_words
from evenhand.rows.contingency import relabel
from evenhand.rows.probabilities import likeliest_groups
from evenhand.rows.protected import Protected, is_no_answer, is_placeholder
from evenhand.rows.spec import Spec
from evenhand.rows.where import has_any
from evenhand.statistics.pairs import Flags, Floats

_NOT_TICKED = ("0", "no", "n", "off", "unchecked", "unticked", "not selected", *MISSING_WORDS)
# A comma also stands within answers, as in "White, not Hispanic".
_SURE_SEPARATOR = re.compile(r"[;|]|^\[.*\]$")
_SEPARATOR = re.compile(r"[;|,]")
_MOST_PIECES = 6
OLDEST = 120


def read_groups(batch: Batch, spec: Spec, attribute: str) -> pd.Categorical:
    """Each row's group, after `unknown`, `bands`, `override` and `merge`.

    Args:
        batch: Rows that have the attribute's columns.
        spec: The audit's settings.
        attribute: A name under `protected`.
    """
    settings, column = spec.protected[attribute], spec.column_of(attribute)
    if settings.probabilities:
        return likeliest_groups(batch, settings)
    if settings.indicators:
        groups = _ticked_groups(batch, settings)
    elif settings.birth_date:
        groups = _cut(ages(batch, settings, spec.columns.time), settings)
    elif settings.bands:
        groups = _cut(batch.numbers(column, settings.unknown).values, settings)
    else:
        groups = batch.groups(column, settings.unknown)
    for other, values in reversed(settings.override.items()):  # The first listed wins.
        for value in values:
            name = in_words(value, other, batch.value_labels)
            groups = groups.set_categories(groups.categories.union([name], sort=False))
            groups[has_any(batch, other, (value,))] = name
    merged = _merged(settings, partial(in_words, column=column, value_labels=batch.value_labels))
    return relabel(groups, lambda group: merged.get(label_key(group), group)) if merged else groups


def combine_answers(
    groups: pd.Categorical, settings: Protected, known: Iterable[str] = ()
) -> pd.Categorical:
    """Put everyone whose cell lists several answers in one group.

    Args:
        groups: As `read_groups` gives them, for all rows. An answer is what a cell holds alone.
        settings: The attribute's.
        known: The groups of an earlier run, which stay as they are.
    """
    labels, named = groups.categories.tolist(), [*known, settings.privileged, settings.several]
    listed = [label for label in labels if _SEPARATOR.search(label) or label.startswith("[")]
    listed = [label for label in listed if not (settings.names(label) or find_label(label, named))]
    answers = {label_key(label): label for label in [*named, *labels]} | _merged(settings, str)
    answers |= dict.fromkeys(label_keys(settings.unknown), "Unknown")
    parts = {label: _answers_in(label, answers) for label in listed}
    is_multiple_choice = settings.multiple or any(parts.values())

    def group(label: str) -> str | None:
        if not (found := parts.get(label)):
            is_list = label in parts and is_multiple_choice and _SURE_SEPARATOR.search(label)
            found = _pieces(label) if is_list else [label]
        real = {label_key(a): a for a in found if not is_no_answer(a, settings)}
        return settings.several if len(real) > 1 else next(iter([*real.values(), *found]), None)

    return relabel(groups, group) if listed else groups


def birth_days(batch: Batch, settings: Protected) -> Parsed:
    column = settings.birth_date or ""
    born, cells = batch.days(column, settings.unknown), batch.table[column]
    if getattr(cells.type, "tz", None):  # A day that was stored as some zone's midnight.
        noons = np.asarray(cells.cast(pa.timestamp("us"), safe=False)) + np.timedelta64(12, "h")
        days = np.where(np.isnat(born.values), born.values, noons.astype("datetime64[D]"))
        return replace(born, values=days)
    if not (born.unreadable.any() and batch.looks_numeric(column, settings.unknown)):
        return born
    # A spreadsheet's serial numbers from 1927 on, which in other columns are no dates.
    numbers = batch.numbers(column, settings.unknown).values
    is_serial = (numbers >= 10_000) & (numbers < 40_000)
    days = np.datetime64("1899-12-30") + np.where(is_serial, numbers, 0).astype(np.int64)
    return Parsed(np.where(is_serial, days, born.values), born.unreadable & ~is_serial)


def ages(batch: Batch, settings: Protected, time: str | None) -> Floats:
    """Whole years from the `birth_date` to the row's `time`, or else to the audited day."""
    column, born = settings.birth_date or "", birth_days(batch, settings).values
    on = np.datetime64(batch.day or datetime.now(ZoneInfo(batch.options.timezone)).date())
    then = batch.days(time).values if time and time in batch.table.column_names else np.array([on])
    years = (_as_number(then) - _as_number(born)) // 10_000
    if (unborn := years < 0).any():  # A year of two digits was read as 20xx.
        is_short = ~np.asarray(
            pc.match_substring_regex(batch.trimmed(column), r"\d{4}").fill_null(True)
        )
        years[unborn & is_short] += 100
    return np.asarray(years)


def is_ticked(batch: Batch, column: str, unknown: Collection[str] = ()) -> Flags:
    """A box is ticked by 1, yes or its answer's own words."""
    labels = batch.labels(column, (*unknown, *_NOT_TICKED))
    return np.asarray(
        relabel(labels, lambda label: None if is_placeholder(label) else label).notna()
    )


def _ticked_groups(batch: Batch, settings: Protected) -> pd.Categorical:
    names = list(dict.fromkeys([*settings.indicators, settings.several]))
    codes, answers = np.full(len(batch), -1, np.int16), np.zeros(len(batch), np.int16)
    # A box such as "Prefer not to say" counts only where no other is ticked.
    for name in sorted(settings.indicators, key=lambda name: not is_no_answer(name, settings)):
        ticked = is_ticked(batch, settings.indicators[name], settings.unknown)
        codes[ticked] = names.index(name)
        if not is_no_answer(name, settings):
            answers += ticked
    codes[answers > 1] = names.index(settings.several)
    return pd.Categorical.from_codes(codes, names, validate=False)


def _merged(settings: Protected, in_full: Callable[[str], str]) -> dict[str, str]:
    return {
        label_key(in_full(spelling)): name
        for name, spellings in settings.merge.items()
        for spelling in (name, *spellings)
    }


def _cut(numbers: Floats, settings: Protected) -> pd.Categorical:
    band = np.where(np.isnan(numbers), -1, np.searchsorted(settings.bands, numbers, side="right"))
    return pd.Categorical.from_codes(band, settings.band_names, validate=False)


def _as_number(days: NDArray[np.datetime64]) -> Floats:
    """2026-03-04 as 20260304, or NaN."""
    index = pd.DatetimeIndex(days.astype("datetime64[s]"))
    return np.asarray(index.year * 10_000.0 + index.month * 100 + index.day)


def _pieces(label: str) -> list[str]:
    separator = r"[;|]" if re.search(r"[;|]", label) else ","
    return list(filter(None, (piece.strip("[]'\" ") for piece in re.split(separator, label))))


def _answers_in(label: str, answers: Mapping[str, str]) -> list[str]:
    """The answers that a cell lists, each of which may hold commas. None, if any is new."""
    pieces = _pieces(label)
    # For each number of pieces, the answers that they make up.
    made: dict[int, list[str]] = {0: []}
    for end in range(1, len(pieces) + 1):
        for start in range(max(0, end - _MOST_PIECES), end):
            key = label_key(", ".join(pieces[start:end]))
            if start in made and key in answers and key != label_key(label):
                made.setdefault(end, [*made[start], answers[key]])
    return made.get(len(pieces), [])
