"""Score questionnaire scales from 0 to 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.audit_file.study import ScaleSettings
from evenhand.errors import RefusedError, refuse_rows
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.source import Data, open_source
from evenhand.scales.answers import answer_numbers
from evenhand.scales.keys import Key, scoring_keys
from evenhand.scales.reliability import Reliability, reliability
from evenhand.settings import parse_settings
from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class ScaleScores:
    scores: pd.DataFrame
    """A row per input row, and a column per scale and subscale: NaN if too few were answered."""
    skipped: Flags
    """The rows that have no score on a scale. A subscale alone does not count."""
    reliability: pd.DataFrame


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
    scores = score(source.read(), keys, value_labels=source.value_labels).scores
    return scores.set_axis(df.index) if isinstance(df, pd.DataFrame) else scores


def score(
    table: pa.Table,
    keys: Sequence[Key],
    options: ReadOptions = DEFAULT_OPTIONS,
    value_labels: Mapping[str, Mapping[str, str]] | None = None,
) -> ScaleScores:
    """Score every scale. An answer that is unreadable or out of range is refused.

    `value_labels` holds the wording of each code, by column, as SPSS files do.
    """
    wordings = value_labels or {}
    scores: dict[str, Floats] = {}
    reliabilities = []
    skipped = np.zeros(table.num_rows, dtype=bool)
    for key in keys:
        keyed = {
            item: _keyed_answers(table[item], item, key, options, wordings.get(item, {}))
            for item in key.items
        }
        for name, items in key.score_items.items():
            answers = np.column_stack([keyed[item] for item in items])
            scores[name] = _normalised(answers, key)
            reliabilities.append(reliability(name, items, answers))
        skipped |= np.isnan(scores[key.name])
    return ScaleScores(
        scores=pd.DataFrame(scores, index=range(table.num_rows)),
        skipped=skipped,
        reliability=pd.DataFrame(reliabilities, columns=Reliability._fields).astype(
            {"suspect_items": "str", "reason": "str"}
        ),
    )


def _keyed_answers(
    column: Any, item: str, key: Key, options: ReadOptions, wordings: Mapping[str, str]
) -> Floats:
    parsed = answer_numbers(column, key, options, wordings)
    refuse_rows(
        parsed.unreadable,
        f"The answer to {item!r} is not a number" + (" that `answers` gives" if wordings else ""),
        f"Give each wording's number in scales.{key.name}.answers, or list it under `missing`.",
    )
    refuse_rows(
        (parsed.values < key.low) | (parsed.values > key.high),
        f"The answer to {item!r} is outside {key.low:g} to {key.high:g}",
        f"Correct scales.{key.name}.range, or list codes for no answer under `missing`.",
    )
    return key.low + key.high - parsed.values if item in key.reverse else parsed.values


def _normalised(answers: Floats, key: Key) -> Floats:
    answered = np.count_nonzero(~np.isnan(answers), axis=1)
    items = answered if key.denominator == "answered" else answers.shape[1]
    enough = (answered > 0) & (answered / answers.shape[1] >= key.min_answered)
    scores = np.full(len(answers), np.nan)
    np.divide(np.nansum(answers, axis=1), items * key.high, out=scores, where=enough)
    return scores
