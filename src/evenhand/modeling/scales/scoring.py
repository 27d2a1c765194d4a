"""Score questionnaire scales from 0 to 1, and say whether their items hang together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.audit_file.study import ScaleSettings
from evenhand.errors import RefusedError, refuse_rows
from evenhand.modeling.scales.answers import answer_numbers
from evenhand.modeling.scales.keys import ScoringKey, scoring_keys
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.readers.source import Data, open_source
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
    keys: Sequence[ScoringKey],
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
    column: Any, item: str, key: ScoringKey, options: ReadOptions, wordings: Mapping[str, str]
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


def _normalised(answers: Floats, key: ScoringKey) -> Floats:
    answered = np.count_nonzero(~np.isnan(answers), axis=1)
    items = answered if key.denominator == "answered" else answers.shape[1]
    enough = (answered > 0) & (answered / answers.shape[1] >= key.min_answered)
    scores = np.full(len(answers), np.nan)
    np.divide(np.nansum(answers, axis=1), items * key.high, out=scores, where=enough)
    return scores


_ROUNDING = 1e-12


class Reliability(NamedTuple):
    """A row of the reliability table."""

    scale: str
    items: int
    n: int
    """The people who answered every item. Alpha is computed on them."""
    alpha: float
    suspect_items: str | None
    """Items that correlate negatively with the rest, and are probably keyed the wrong way."""
    reason: str | None


def reliability(scale: str, items: Sequence[str], answers: Floats) -> Reliability:
    """Cronbach's alpha of answers that are already reversed, one column per item."""
    complete = answers[~np.isnan(answers).any(axis=1)]
    people, k = complete.shape

    def undefined(reason: str) -> Reliability:
        return Reliability(scale, k, people, math.nan, None, reason)

    if k < 2:
        return undefined("Alpha needs two or more items.")
    if people < 2:
        return undefined("Fewer than two people answered every item.")
    covariance = np.cov(complete, rowvar=False)
    with_the_rest = covariance.sum(axis=1) - covariance.diagonal()
    suspects = ", ".join(compress(items, with_the_rest < -_ROUNDING)) or None
    if covariance.sum() <= _ROUNDING:
        return undefined("Everyone has the same total.")._replace(suspect_items=suspects)
    alpha = k / (k - 1) * (1 - covariance.trace() / covariance.sum())
    return Reliability(scale, k, people, float(alpha), suspects, None)
