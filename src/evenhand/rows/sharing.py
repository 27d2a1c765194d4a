"""How many people share a label, which decides whether a message may name it."""

from collections import Counter

import numpy as np
import pandas as pd

from evenhand.rows.contingency import people_by_label
from evenhand.rows.scan import Scan

# More rows than this are taken to be several people's, so that common labels cost no pass.
_MOST_ROWS_OF_FEW = 10_000


def sharers(contingency: pd.DataFrame, scan: Scan, *columns: str) -> Counter[str]:
    """By label of the columns, its people: a person's many rows must not get their text named."""
    people = people_by_label(contingency, *columns)
    doubtful = [label for label, rows in people.items() if rows <= _MOST_ROWS_OF_FEW]
    labels = contingency[list(columns)].astype(object)
    has_doubtful = labels.isin(doubtful).any(axis=1).to_numpy()
    found = []
    for load in scan.batches if doubtful else ():
        values = load()
        if (ids := values.get("person", values.get("unit"))) is None:
            return people
        rows = np.flatnonzero(has_doubtful[values["cell"]])
        of_rows = labels.take(values["cell"][rows]).set_axis(ids[rows]).stack()
        found.append(of_rows.droplevel(1).reset_index(name="label").drop_duplicates())
    if not found:
        return people
    counted = pd.concat(found).drop_duplicates()["label"].value_counts()
    return Counter({**people, **{label: int(counted[label]) for label in doubtful}})
