"""What a questionnaire's answers must be like."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.readers.values import MISSING_WORDS, Parsed
from evenhand.rows.batch import Batch
from evenhand.rows.guards import BETWEEN, Guard, has_values
from evenhand.scales.answers import answer_numbers
from evenhand.scales.keys import Key
from evenhand.statistics.pairs import Flags


def answer_guards(key: Key) -> Iterator[Guard]:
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


def _answers(key: Key, item: str, cells: Batch) -> Parsed:
    wordings = cells.value_labels.get(item)
    parse = partial(answer_numbers, cells.table[item], key, cells.options, wordings)
    return cells.once(("answers", key.name, item), parse)


def _unreadable(key: Key, item: str, cells: Batch) -> Flags:
    return _answers(key, item, cells).unreadable


def _unanswered(key: Key, item: str, cells: Batch) -> Flags:
    return np.asarray(np.isnan(_answers(key, item, cells).values))


def _out_of_range(key: Key, item: str, cells: Batch) -> Flags:
    answers = _answers(key, item, cells).values
    return np.asarray((answers < key.low) | (answers > key.high))
