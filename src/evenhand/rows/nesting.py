"""Clusters are taken as independent, so one person's rows must not be spread over several."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.errors import RefusedError
from evenhand.rows.holding import Holding, Loader, Values

# The share of a variance that may be overlooked. It leaves room for a few people who move.
_MOST_OVERLOOKED = 0.05


def require_nested(batches: Sequence[Loader], id_column: str, cluster_column: str) -> None:
    by_person = Holding()
    for load in batches:
        values = load()
        units = {"unit": values["person"], "cluster": values["unit"]}
        by_person.add({"cell": values["cell"], **units})
    whole, parts = np.sum([_squared_sizes(load()) for load in by_person.batches()], axis=0)
    if whole > parts * (1 + _MOST_OVERLOOKED):
        raise RefusedError(
            f"People with one {id_column} have rows in several values of {cluster_column}, so "
            "their rows would count as independent. A cluster must hold whole people: give each "
            "person one, or remove `columns.cluster`."
        )


def _squared_sizes(values: Values) -> tuple[float, float]:
    """Of each person's rows, and of those in each of their clusters."""
    person, cluster = (pd.factorize(values[name])[0] for name in ("unit", "cluster"))
    part = pd.factorize(person * (cluster.max() + 1) + cluster)[0]
    whole, parts = (np.bincount(codes).astype(float) for codes in (person, part))
    return float(whole @ whole), float(parts @ parts)
