"""Who scored above the median, for a tool that gives a score beside its decision."""

import numpy as np
import pandas as pd

from evenhand.rows.count_table import count_table
from evenhand.rows.median import median_score
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows

SCORING_COUNTS = "scoring_counts"


def scoring_counts(population: Population) -> pd.DataFrame:
    """A count table of those with a score, in which `predicted` means above the `median`."""
    median = median_score(population)

    def counted(rows: Rows) -> pd.DataFrame:
        scored = rows.take(np.flatnonzero(~np.isnan(rows.values["y_score"])))
        return count_table(population.holding(scored.deciding(scored.values["y_score"] > median)))

    counts = pd.concat(population.map(counted), ignore_index=True)
    keys = list(counts.columns.drop(["day", "n"]))
    return counts.groupby(keys, dropna=False, as_index=False)[["n"]].sum().assign(median=median)
