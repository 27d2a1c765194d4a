"""Score questionnaire scales from 0 to 1, from answers as survey tools export them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.audit_file.study import ScaleSettings
from evenhand.errors import RefusedError, refuse_rows
from evenhand.labels import label_key, label_keys, label_text
from evenhand.modeling.scoring_keys import ScoringKey, scoring_keys
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Data, open_source
from evenhand.readers.values import MISSING_WORDS, Parsed, to_labels, to_numbers
from evenhand.rows.batch import Batch
from evenhand.rows.guards import BETWEEN, Guard, has_values
from evenhand.settings import parse_settings
from evenhand.statistics.pairs import Flags, Floats

_ROUNDING = 1e-12
# "4 - Very often", "(4) Very often" or "Very often (4)". A letter must follow the separator,
# because "1-3 days" is an answer's wording and does not mean 1.
_CODED = re.compile(
    r"\(?(?P<first>-?\d+) ?(?:[-\N{EN DASH}\N{EM DASH}=:.)] ?|(?<= )\()[\"']?[^\W\d].*"
    r"|[^\W\d].*\((?P<last>-?\d+)\)"
)


@dataclass(frozen=True)
class ScaleScores:
    scores: pd.DataFrame
    """A row per input row, and a column per scale and subscale: NaN if too few were answered."""
    skipped: Flags
    """The rows that have no score on a scale. A subscale alone does not count."""
    reliability: list[dict[str, Any]]
    """The rows of the reliability table."""


def score_scales(df: Data, scales: Mapping[str, Any]) -> pd.DataFrame:
    """Score `scales`, given as in an audit file, for each row of `df`.

    A score is the sum of the answers, reversed where the key says so, over the items answered
    times the top of the range. It is NaN for someone who answered no item, or under `min_answered`.

    Args:
        df: The answers, a row a person: a pandas, polars, Arrow or DuckDB frame, or a file's path.
        scales: Each scale's name, with its `items` and either an `instrument` or a `range`. It
            may also have `reverse`, `denominator`, `min_answered`, `answers` and `missing`.

    Returns:
        A pandas frame with a column for each scale and subscale, and a pandas input's index.

    >>> survey = pd.DataFrame({"q1": [5, 2], "q2": ["1 - Never", None]})
    >>> scales = {"calm": {"items": "q{1..2}", "reverse": ["q2"], "range": [1, 5]}}
    >>> score_scales(survey, scales)["calm"].tolist()
    [1.0, 0.4]
    """
    keys = scoring_keys(parse_settings(dict[str, ScaleSettings], scales, "`scales`"))
    if not keys:
        raise RefusedError("`scales` is empty. Give each scale's name and its items.")
    source = open_source(df, [item for key in keys for item in key.items])
    scores = score(Batch.of(source), keys).scores
    return scores.set_axis(df.index) if isinstance(df, pd.DataFrame) else scores


def score(batch: Batch, keys: Sequence[ScoringKey]) -> ScaleScores:
    """Score every scale. An answer that is unreadable or out of range is refused."""
    scores: dict[str, Floats] = {}
    reliabilities = []
    skipped = np.zeros(len(batch), dtype=bool)
    for key in keys:
        keyed = {item: _keyed_answers(key, item, batch) for item in key.items}
        for name, items in key.scores.items():
            answers = np.column_stack([keyed[item] for item in items])
            scores[name] = _normalised(answers, key)
            reliabilities.append({"scale": name, **_reliability(items, answers)})
        skipped |= np.isnan(scores[key.name])
    return ScaleScores(pd.DataFrame(scores, index=range(len(batch))), skipped, reliabilities)


def _normalised(answers: Floats, key: ScoringKey) -> Floats:
    answered = np.count_nonzero(~np.isnan(answers), axis=1)
    items = answered if key.denominator == "answered" else answers.shape[1]
    enough = (answered > 0) & (answered / answers.shape[1] >= key.min_answered)
    scores = np.full(len(answers), np.nan)
    np.divide(np.nansum(answers, axis=1), items * key.high, out=scores, where=enough)
    return scores


def _reliability(items: Sequence[str], answers: Floats) -> dict[str, Any]:
    """Cronbach's alpha of answers that are already reversed, among those who gave them all.

    An item is suspect, and probably keyed the wrong way, if it correlates negatively with the rest.
    """
    complete = answers[~np.isnan(answers).any(axis=1)]
    people, k = complete.shape
    row: dict[str, Any] = {"items": k, "n": people}
    if k < 2:
        return row | {"reason": "Alpha needs two or more items."}
    if people < 2:
        return row | {"reason": "Fewer than two people answered every item."}
    covariance = np.cov(complete, rowvar=False)
    with_the_rest = covariance.sum(axis=1) - covariance.diagonal()
    row["suspect_items"] = ", ".join(compress(items, with_the_rest < -_ROUNDING)) or None
    if covariance.sum() <= _ROUNDING:
        return row | {"reason": "Everyone has the same total."}
    return row | {"alpha": k / (k - 1) * (1 - covariance.trace() / covariance.sum())}


def answer_numbers(
    array: Any, key: ScoringKey, options: ReadOptions, wordings: Mapping[str, str]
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
    words = {code: label_key(wording) for code, wording in wordings.items()}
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


def _keyed_answers(key: ScoringKey, item: str, batch: Batch) -> Floats:
    """One item's answers, reversed if the key says so. What the guards would stop is refused."""
    worded = " that `answers` gives" if batch.value_labels.get(item) else ""
    refuse_rows(
        _unreadable(key, item, batch),
        f"The answer to {item!r} is not a number{worded}",
        f"Give each wording's number in scales.{key.name}.answers, or list it under `missing`.",
    )
    refuse_rows(
        _out_of_range(key, item, batch),
        f"The answer to {item!r} is outside {key.low:g} to {key.high:g}",
        f"Correct scales.{key.name}.range, or list codes for no answer under `missing`.",
    )
    answers = _answers(key, item, batch).values
    return key.low + key.high - answers if item in key.reverse else answers


def _answers(key: ScoringKey, item: str, batch: Batch) -> Parsed:
    wordings = batch.value_labels.get(item, {})
    parse = partial(answer_numbers, batch.table[item], key, batch.options, wordings)
    return batch.once(("answers", key.name, item), parse)


def _unreadable(key: ScoringKey, item: str, batch: Batch) -> Flags:
    return _answers(key, item, batch).unreadable


def _unanswered(key: ScoringKey, item: str, batch: Batch) -> Flags:
    return np.asarray(np.isnan(_answers(key, item, batch).values))


def _out_of_range(key: ScoringKey, item: str, batch: Batch) -> Flags:
    answers = _answers(key, item, batch).values
    return np.asarray((answers < key.low) | (answers > key.high))
