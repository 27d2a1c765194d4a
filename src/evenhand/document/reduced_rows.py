"""Each model's rows, as far as a reader may see them."""

from collections.abc import Mapping

import numpy as np

from evenhand.document.reduction import reduce
from evenhand.rows.people import people_by_combination
from evenhand.rows.population import Population
from evenhand.store.manifest import Hidden


def reduce_models(
    models: Mapping[str, Population], mask_below: int, strata: Mapping[str, str | None] = {}
) -> tuple[dict[str, Population] | None, Hidden | None]:
    """The reduced rows, and whom the first model's leave out. None if nobody needs hiding.

    `strata` gives the data's name for each of the count table's columns of strata.
    """
    found = {name: _reduced(rows, mask_below, strata) for name, rows in models.items()}
    if not any(hidden for _, hidden in found.values()):
        return None, None
    return {name: rows for name, (rows, _) in found.items()}, next(iter(found.values()))[1]


def _reduced(
    population: Population, mask_below: int, names: Mapping[str, str | None]
) -> tuple[Population, Hidden | None]:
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
        pooled={names.get(c) or c: max(round(n), 1) for c, n in pooled.items() if n},
    )
    blanked = {
        c: labels[c]
        .mask(kept[c].isna().to_numpy()[cell] | left_out[cell] | ~counted)
        .cat.remove_unused_categories()
        for c in columns
    }
    return population.relabelled(**blanked, n=labels["n"].mask(left_out[cell], 0)), hidden
