"""Each model's rows, as far as a reader may see them."""

from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.disclosure.reduction import reduce
from evenhand.rows.people import people_by_cell
from evenhand.rows.population import Population
from evenhand.store.manifest import Hidden

_LAYER = "_layer"


def reduce_models(
    models: Mapping[str, Population],
    mask_below: int,
    strata: Mapping[str, str | None] = {},
    border: date | None = None,
) -> tuple[dict[str, Population] | None, Hidden | None]:
    """The reduced rows, and whom the first model's leave out. None if nobody needs hiding.

    `strata` gives the data's name for each of the count table's columns of strata. The days
    before `border` are also shown apart from the others.
    """
    found = {name: _reduced(rows, mask_below, strata, border) for name, rows in models.items()}
    if not any(hidden for _, hidden in found.values()):
        return None, None
    return {name: rows for name, (rows, _) in found.items()}, next(iter(found.values()))[1]


def _reduced(
    population: Population, mask_below: int, names: Mapping[str, str | None], border: date | None
) -> tuple[Population, Hidden | None]:
    if mask_below <= 1:
        return population, None
    labels, people = population.contingency, people_by_cell(population)
    protected = [a.name for a in population.attributes if len(a.columns) == 1]
    strata = [name for name in population.counted_by if labels[name].notna().any()]
    columns, counted = [*protected, *strata], people > 0
    layered = labels[columns].assign(**{_LAYER: _layers(labels, border)}, n=people)
    by_cell = layered[counted].groupby([*columns, _LAYER], dropna=False, observed=True)
    cells = by_cell["n"].sum().reset_index().astype(dict.fromkeys(columns, "str"))
    cells["n"] = cells["n"].round(9)
    layers = (
        reduce(own, population.attributes, strata, mask_below) for _, own in cells.groupby(_LAYER)
    )
    if not (changed := [layer for layer in layers if layer is not None]):
        return population, None
    kept = cells.assign(left_out=False)
    for layer in changed:
        kept.loc[layer.index] = layer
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


def _layers(contingency: pd.DataFrame, border: date | None) -> NDArray[np.intp]:
    """Every figure may be given for some of these alone, so each must be safe by itself.

    Error rates are of the labelled people, and selection rates less those are of the others.
    """
    layers: NDArray[np.intp] = contingency["actual"].isna().to_numpy(dtype=np.intp, copy=True)
    if border:
        layers += 2 * (np.asarray(contingency["day"], "datetime64[D]") >= np.datetime64(border))
    return layers
