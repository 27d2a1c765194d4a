"""Answers, as survey tools export them, as numbers; and what they must be like."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from evenhand.labels import label_key, label_keys, label_text
from evenhand.modeling.scales.keys import ScoringKey
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.values import MISSING_WORDS, Parsed, to_labels, to_numbers
from evenhand.rows.batch import Batch
from evenhand.rows.guards import BETWEEN, Guard, has_values
from evenhand.statistics.pairs import Flags

# "4 - Very often", "(4) Very often" or "Very often (4)". A letter must follow the separator,
# because "1-3 days" is an answer's wording and does not mean 1.
_CODED = re.compile(
    r"\(?(?P<first>-?\d+) ?(?:[-\N{EN DASH}\N{EM DASH}=:.)] ?|(?<= )\()[\"']?[^\W\d].*"
    r"|[^\W\d].*\((?P<last>-?\d+)\)"
)


def answer_numbers(
    array: Any,
    key: ScoringKey,
    options: ReadOptions = DEFAULT_OPTIONS,
    wordings: Mapping[str, str] | None = None,
) -> Parsed:
    """One item's answers, NaN where there is none. Their range is not checked here.

    `wordings` are the value labels of the item's codes. The key's `answers` and `missing` apply
    to them as they would to the same words in a text file.
    """
    labels = to_labels(array, missing=key.missing)
    worded = {label_key(answer): number for answer, number in key.answers.items()}
    spellings = list(labels.categories)
    codes = pa.array([_code_in(spelling) for spelling in spellings], pa.string())
    is_text = not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type))
    parsed = to_numbers(
        codes, options=options if is_text else ReadOptions(decimal="."), missing=key.missing
    )
    values, unreadable = np.append(parsed.values, np.nan), np.append(parsed.unreadable, False)
    words = {code: label_key(wording) for code, wording in (wordings or {}).items()}
    # Once `answers` overrules one of the file's codes, its other codes are on another scale.
    recoded = any(
        label_text(worded[word]) not in (code, *key.missing)
        for code, word in words.items()
        if word in worded
    )
    for place, spelling in enumerate(spellings):
        word = words.get(spelling)
        number = worded.get(word or "", worded.get(label_key(spelling)))
        if word in label_keys(key.missing):
            values[place], unreadable[place] = np.nan, False
        elif number is not None:
            values[place] = np.nan if label_text(number) in key.missing else number
            unreadable[place] = False
        elif recoded:
            unreadable[place] = True
    return Parsed(values[labels.codes], unreadable[labels.codes])


def _code_in(answer: str) -> str:
    coded = _CODED.fullmatch(answer)
    return answer if coded is None else coded["first"] or coded["last"]


def answer_guards(key: ScoringKey) -> Iterator[Guard]:
    for item in key.items:
        yield Guard(
            item,
            "holds answers that can be scored",
            partial(_unreadable, key, item),
            f"Give each wording's number under `scales.{key.name}.answers`.",
        )
        yield Guard(
            item,
            f"is from {key.low:g} to {key.high:g}",
            partial(_out_of_range, key, item),
            f"Correct `scales.{key.name}.range`, or list the code under its `missing`.",
            BETWEEN,
            exempts=partial(_unanswered, key, item),
        )
        yield replace(has_values(item, MISSING_WORDS), severity="warning")


def _answers(key: ScoringKey, item: str, cells: Batch) -> Parsed:
    wordings = cells.value_labels.get(item)
    parse = partial(answer_numbers, cells.table[item], key, cells.options, wordings)
    return cells.once(("answers", key.name, item), parse)


def _unreadable(key: ScoringKey, item: str, cells: Batch) -> Flags:
    return _answers(key, item, cells).unreadable


def _unanswered(key: ScoringKey, item: str, cells: Batch) -> Flags:
    return np.asarray(np.isnan(_answers(key, item, cells).values))


def _out_of_range(key: ScoringKey, item: str, cells: Batch) -> Flags:
    answers = _answers(key, item, cells).values
    return np.asarray((answers < key.low) | (answers > key.high))
