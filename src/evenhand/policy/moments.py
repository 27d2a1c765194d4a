"""The tables that carry weights and repeated units, where the counts alone would overstate."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy.attributes import Attribute
from evenhand.statistics.design_effects import Moments
from evenhand.statistics.metrics import CELLS
from evenhand.statistics.pairs import Floats

JOINT_CELLS = tuple(f"{cell}_{side}" for cell in CELLS for side in ("then_no", "then_yes"))
"""The champion's cell, and then the candidate's decision."""

EVERYONE = Attribute("", (), "everyone")


def cell_codes(counts: pd.DataFrame, cells: Sequence[str] = CELLS) -> NDArray[np.intp]:
    """Each row's place among `CELLS` or `JOINT_CELLS`."""
    actual = counts["actual"].array.to_numpy(dtype=np.intp, na_value=2)
    codes = 2 * actual + counts["predicted"].to_numpy(dtype=np.intp, na_value=0)
    if cells is JOINT_CELLS:
        codes = 2 * codes + counts["candidate_predicted"].to_numpy(dtype=np.intp, na_value=0)
    return np.asarray(codes)


def product_columns(cells: Sequence[str]) -> dict[str, tuple[int, int]]:
    places = combinations_with_replacement(range(len(cells)), 2)
    return {f"{cells[i]}*{cells[j]}": (i, j) for i, j in places}


def moment_columns(cells: Sequence[str], **layers: str) -> dict[str, str]:
    keys = {**dict.fromkeys(["model", "attribute", "group"], "str"), **layers}
    return keys | dict.fromkeys(["people", "units", *cells, *product_columns(cells)], "float64")


def moments_at(
    table: pd.DataFrame, keys: pd.DataFrame, units: float, cells: Sequence[str] = CELLS
) -> tuple[Moments, Floats]:
    """The moments of each row of `keys`, and its people. They are 0 where the table has none."""
    names = product_columns(cells)
    found = keys.astype(table.dtypes[keys.columns]).merge(table, "left", list(keys.columns))
    found = found[["people", *cells, *names]].fillna(0)
    products = np.zeros((len(keys), len(cells), len(cells)))
    for name, (i, j) in names.items():
        products[:, i, j] = products[:, j, i] = found[name]
    return Moments(found[list(cells)].to_numpy(), products, units), found["people"].to_numpy()


def units_in(moments: pd.DataFrame) -> float:
    return float(moments["units"][moments["attribute"] == EVERYONE.name].sum())


def of_model(moments: pd.DataFrame | None, model: str) -> pd.DataFrame | None:
    return None if moments is None else moments[moments["model"] == model]
