"""Selecting the highest scores of each list. A list's last place is its cut-off."""

import numpy as np
import pandas as pd
from pydantic import Field

from evenhand.labels import label_key
from evenhand.limits import MAX_STRATA
from evenhand.rows.batch import Batch
from evenhand.settings import Settings
from evenhand.statistics.pairs import Floats


class Shortlist(Settings):
    top: int = Field(ge=1)
    """So many of the highest scores are positive, with all who tie for the last place."""
    within: str | None = None
    """The column that says which list a row is on, such as the requisition. It is a stratum."""

    def __str__(self) -> str:
        return f"in the top {self.top:,}" + (f" of their {self.within}" if self.within else "")

    def lists(self, batch: Batch) -> pd.Categorical:
        """Each row's list, by the key that its spellings share."""
        if not self.within:
            return pd.Categorical.from_codes(np.zeros(len(batch), np.int8), [""])
        labels = batch.groups(self.within, most=MAX_STRATA)
        return labels.map(label_key, na_action="ignore").astype("category")

    def leaders(self, entries: pd.DataFrame) -> pd.DataFrame:
        """Of some rows with a `list`, a `score` and `n` people, those that fill the places."""
        ranked = entries.dropna().sort_values("score", ascending=False)
        ahead = ranked.groupby("list")["n"].cumsum() - ranked["n"]
        return ranked[(ahead < self.top) & (ranked["n"] > 0)]

    def margins(self, batch: Batch, column: str, last_places: pd.Series) -> Floats:
        """By how much each score clears its list's last place. NaN without a score or a list."""
        lists = self.lists(batch)
        cutoffs = np.append(last_places.reindex(lists.categories), np.nan)
        return np.asarray(batch.numbers(column).values - cutoffs[lists.codes])
