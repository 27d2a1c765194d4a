"""A population as the count table that a run stores."""

import pandas as pd

from evenhand.rows.contingency import add_up
from evenhand.rows.funnel import WITHDRAWN
from evenhand.rows.population import Population
from evenhand.rows.reading import FILE_DAY

_KINDS = {
    "day": "datetime64[s]",
    "actual": "boolean",
    "predicted": "bool",
    "candidate_predicted": "boolean",
}


def count_table(population: Population) -> pd.DataFrame:
    """One model's counts, in a fixed order."""
    found = population.contingency.drop(columns=[FILE_DAY, WITHDRAWN], errors="ignore")
    kinds = {name: "str" for name in found.columns.drop("n") if name not in _KINDS}
    kinds |= {name: kind for name, kind in _KINDS.items() if name in found}
    counts = add_up([found])[[*kinds, "n"]].astype(object).astype({**kinds, "n": "int64"})
    counts = counts.sort_values(list(kinds), ignore_index=True)
    counts["day"] = pd.Series(
        counts["day"].to_numpy().astype("datetime64[D]").astype(object), dtype=object
    )
    counts.insert(0, "model", population.model)
    return counts
