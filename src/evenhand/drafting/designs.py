"""Stages and matched pairs, where both the names and the contents of columns show them."""

import re

import numpy as np
import pandas as pd

from evenhand.drafting import clues
from evenhand.drafting.outline import Choices, Outline
from evenhand.errors import listing
from evenhand.readers.headers import name_words
from evenhand.rows.outcomes import affirmative, is_undecided

_STAGES = ("appl", "screen", "assess|test", "shortlist", "interview", "offer", "hire")
_NEARLY_ALL = 0.9


def draft_stages(outline: Outline, choices: Choices) -> None:
    """Columns of yes and no, each within the one before; or one column whose values are stages."""
    guessed = outline.roles.get("prediction")
    is_told = choices.prediction or choices.score or choices.features or choices.threshold
    if is_told or choices.amount or (guessed and _place(guessed.name) < 0):
        return
    passed, named = {}, [c for c in [*outline.unused, *filter(None, [guessed])] if c.outcomes]
    for column in sorted(named, key=lambda column: _place(column.name)):
        labels = [label for label in column.outcomes if not is_undecided(label)]
        places = sorted(map(_place, labels))
        if _place(column.name) > 0 and (yes := affirmative(labels)):
            whole = outline.profile.column(column.name)
            passed[whole] = whole.batch.labels(whole.name) == whole.label(yes)
        elif len({*places}) == len(places) > 2 and places[0] == 0:
            columns = [outline.profile.column(column.name)]
            stages = {"column": column.name, "order": sorted(labels, key=_place)}
            break
    else:
        columns = sorted(passed, key=lambda column: -passed[column].sum())
        if len(columns) < 2 or (np.diff([passed[c] * 1 for c in columns], axis=0) > 0).any():
            return
        stages = {"order": [column.name for column in columns]}
    outline.unknown = sorted({label for c in columns for label in filter(is_undecided, c.labels)})
    outline.stages = stages if "column" in stages else stages["order"]
    outline.guesses["stages"] = f"{listing(stages['order'])}, going by their names and contents"
    outline.roles["prediction"] = columns[-1]


def _place(name: str) -> int:
    """In the usual order of hiring, or else -1."""
    found = (at for at, stage in enumerate(_STAGES) if re.search(rf"\b({stage})", name_words(name)))
    return next(found, -1)


def draft_pair(outline: Outline, choices: Choices) -> None:
    """Nearly every value of a column that is named like a CV's id has rows in several groups."""
    roles, rivals = outline.roles, {"count", "weight", "cluster", "amount"}
    if choices.pair is not None or outline.features or roles.keys() & rivals:
        return
    for column in clues.likely("pair", [*outline.unused, *filter(None, [roles.get("id")])]):
        key = outline.profile.column(column.name)
        for attribute, _ in () if key.is_unique else outline.protected.values():
            rows = pd.DataFrame({c.name: c.batch.labels(c.name).codes for c in (key, attribute)})
            pairs = rows.value_counts().groupby(level=0)
            if ((pairs.size() > 1) & (pairs.min() == pairs.max())).mean() > _NEARLY_ALL:
                roles["pair"] = key
                outline.guesses["columns.pair"] = f"{column.name!r}, whose rows differ in group"
                return
