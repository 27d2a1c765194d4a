"""The median score, which Local Law 144's scoring rate is measured against."""

import numpy as np
import pandas as pd

from evenhand.rows.population import Population
from evenhand.rows.rows import Rows


def median_score(population: Population) -> float:
    """Of the rows that have a score; 0 if none has."""
    sizes = pd.concat(population.map(_rows_by_score)).sort_index()
    if sizes.empty:
        return 0.0
    so_far = sizes.to_numpy().cumsum()
    middle = np.searchsorted(so_far, [(so_far[-1] + 1) // 2, so_far[-1] // 2 + 1])
    return float(sizes.index.to_numpy()[middle].mean())


def _rows_by_score(rows: Rows) -> pd.Series:
    return pd.Series(1 if rows.count is None else rows.count, rows.y_score).groupby(level=0).sum()
