"""Whether clusters and design strata can carry a variance, and how many there are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.errors import RefusedError
from evenhand.executor import on_threads
from evenhand.plain_text import counted
from evenhand.rows.ids import HASHED, MOST_OVERLOOKED
from evenhand.rows.spec import Columns
from evenhand.rows.spill_buffer import Loader, SpillBuffer, Values

_FEWEST_CLUSTERS = 5


def checked_design(batches: Sequence[Loader], columns: Columns, person: Sequence[str]) -> str:
    """Refuse a design that gives no sound variance, and describe any other for the report."""
    if person:
        _require_nested(batches, person, columns.sampled_by)
    clusters, strata, lonely = np.sum(list(on_threads(_sizes, batches)), axis=0)
    in_strata = counted(strata, "design stratum", "design strata")
    if not columns.cluster:
        return f"The sample was drawn in {in_strata}."
    if columns.pair and clusters < _FEWEST_CLUSTERS:
        raise RefusedError(f"`columns.pair` gives only {clusters} pairs. Check that column.")
    if columns.pair:
        return f"The rows are in {clusters:,} pairs, complete or not."
    if clusters < _FEWEST_CLUSTERS:
        raise RefusedError(
            f"A variance needs at least {_FEWEST_CLUSTERS} clusters, and `columns.cluster` gives "
            f"{clusters}. If a survey numbers them anew in each stratum, name that column as "
            "`columns.design_stratum`. If they are all there are, such as a firm's offices, "
            "move the column from `cluster` to `strata`."
        )
    note = f"The sample has {clusters:,} clusters{f' in {in_strata}' if strata else ''}."
    return (
        f"{note} Strata with only one, centred at the grand mean: {lonely:,}." if lonely else note
    )


def _sizes(load: Loader) -> tuple[int, int, int]:
    """A batch's clusters, its design strata, and those with one cluster. It has each whole."""
    values = load()
    units = pd.Series(values.get("unit", values["cell"]))
    if "design_stratum" not in values:
        return units.nunique(), 0, 0
    sizes = units.groupby(values["design_stratum"]).nunique()
    return sizes.sum(), len(sizes), (sizes == 1).sum()


def _require_nested(batches: Sequence[Loader], person: Sequence[str], key: Sequence[str]) -> None:
    """Clusters are taken as independent, so one person's rows must not be spread over several."""
    by_person = SpillBuffer(together="person")
    for load in batches:
        by_person.add({name: hashes for name, hashes in load().items() if name in HASHED})
    whole, parts = np.sum([_squared_sizes(load()) for load in by_person.batches()], axis=0)
    if whole > parts * (1 + MOST_OVERLOOKED):
        raise RefusedError(
            f"People with one {' and '.join(person)} have rows in several values of "
            f"{' and '.join(key)}, so their rows would count as independent. A cluster or design "
            "stratum must hold whole people: give each person one, or remove it from `columns`."
        )


def _squared_sizes(values: Values) -> tuple[float, float]:
    """Of each person's rows, and of those in each of their clusters."""
    person, cluster = (pd.factorize(values[name])[0] for name in HASHED)
    part = pd.factorize(person * (cluster.max() + 1) + cluster)[0]
    whole, parts = (np.bincount(codes).astype(float) for codes in (person, part))
    return float(whole @ whole), float(parts @ parts)
