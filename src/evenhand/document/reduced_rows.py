"""Each model's rows and the run's tests, as far as a reader may see them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from evenhand.document.reduction import reduce
from evenhand.policy.tests_table import TEST_FIGURES, TEST_KEYS, tests_table
from evenhand.rows.people import people_by_combination
from evenhand.rows.population import Population
from evenhand.store.manifest import Hidden


def reduce_models(
    models: Mapping[str, Population], mask_below: int
) -> tuple[dict[str, Population] | None, Hidden | None]:
    """The reduced rows, and whom the first model's leave out. None if nobody needs hiding."""
    found = {name: _reduced(population, mask_below) for name, population in models.items()}
    if not any(hidden for _, hidden in found.values()):
        return None, None
    return {name: rows for name, (rows, _) in found.items()}, next(iter(found.values()))[1]


def _reduced(population: Population, mask_below: int) -> tuple[Population, Hidden | None]:
    if mask_below <= 1:
        return population, None
    labels, people = population.combinations, people_by_combination(population)
    protected = [a.name for a in population.attributes if len(a.columns) == 1]
    strata = [name for name in population.counted_by if labels[name].notna().any()]
    columns, counted = [*protected, *strata], people > 0
    by_cell = (
        labels[columns].assign(n=people)[counted].groupby(columns, dropna=False, observed=True)
    )
    cells = by_cell["n"].sum().reset_index().astype(dict.fromkeys(columns, "str"))
    cells["n"] = cells["n"].round(9)
    if (kept := reduce(cells, population.attributes, strata, mask_below)) is None:
        return population, None
    cell = np.zeros(len(labels), dtype=np.intp)
    cell[counted] = by_cell.ngroup()
    left_out = kept["left_out"].to_numpy()
    pooled = {c: cells["n"][cells[c].notna() & kept[c].isna() & ~left_out].sum() for c in columns}
    hidden = Hidden(
        left_out=round(cells["n"][left_out].sum()),
        pooled={column: round(n) for column, n in pooled.items() if n},
    )
    blanked = {
        c: labels[c]
        .mask(kept[c].isna().to_numpy()[cell] | left_out[cell] | ~counted)
        .cat.remove_unused_categories()
        for c in columns
    }
    return population.relabelled(**blanked, n=labels["n"].mask(left_out[cell], 0)), hidden


def shown_tests(tests: pd.DataFrame, reduced: pd.DataFrame, mask_below: int) -> pd.DataFrame:
    """Everyone's verdicts with the reduced rows' figures. A test without them names no group."""
    figures = reduced[[*TEST_KEYS, *TEST_FIGURES]].drop_duplicates(TEST_KEYS)
    both = tests.drop(columns=list(TEST_FIGURES)).merge(figures, "left", TEST_KEYS, indicator=True)
    unseen = both["_merge"] == "left_only"
    both.loc[unseen, "reason"] = f"Hidden: its figures would give away under {mask_below:,} people."
    nameable = {*zip(reduced["attribute"], reduced["group"], strict=True)}
    nameable |= {*zip(reduced["attribute"], reduced["against"], strict=True)}
    for side in ("group", "against"):
        named = [key in nameable for key in zip(both["attribute"], both[side], strict=True)]
        both[side] = both[side].where(np.array(named, dtype=bool))
    both["stratum"] = both["stratum"].where(both["stratum"].isin(reduced["stratum"]))
    # That a hidden group is undecided, or passes, would say something of its outcomes.
    return tests_table(
        [both[~unseen | both["standing"].isin(["failure", "accepted", "undecided"])]]
    )
