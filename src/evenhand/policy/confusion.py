"""From the count table to each group's confusion matrix, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.labels import INTERSECTION_JOINER
from evenhand.policy.attributes import Attribute
from evenhand.policy.moments import cell_codes, moments_at, units_in
from evenhand.statistics.design_effects import Moments
from evenhand.statistics.metrics import CELLS, Metric
from evenhand.statistics.pairs import Floats, Pairs

BASELINE = "baseline"
ALTERNATIVE = "alternative"
JOINT = "joint"
"""In a check, the model whose counts have both the champion's and the candidate's decision."""
MATURED = "matured_"
"""Under `label_delay`, it starts the name of a summary of the days whose labels have come."""


@dataclass(frozen=True)
class ConfusionByGroup:
    """Rows by group, the privileged one first, and by `CELLS` along the last axis.

    Matrices by day have that axis in between.
    """

    groups: list[str]
    cells: Floats
    unknown: Floats
    """The cells of the rows that have no group."""
    moments: Moments | None = None
    """Where rows have weights or share units."""
    persons: Floats | None = None

    @property
    def sizes(self) -> Floats:
        """In rows."""
        return np.asarray(self.cells.sum(axis=-1))

    @property
    def people(self) -> Floats:
        return self.sizes if self.persons is None else self.persons

    def counted(self, metric: Metric) -> tuple[Floats, Floats]:
        """A metric's numerators and denominators, in rows."""
        return self.cells @ _among(metric.numerator), self.cells @ _among(metric.denominator)

    def fraction(self, metric: Metric) -> tuple[Floats, Floats]:
        """The same as effective counts: those of a simple sample that knows the rate as well."""
        x, n = self.counted(metric)
        if self.moments is None or not metric.is_rate:
            return x, n
        top, bottom = _among(metric.numerator), _among(metric.denominator)
        size = self.moments.effective_size(top, bottom, n)
        return np.where(n > 0, self.moments.mean(top, bottom)[0], 0) * size, size

    def standard_error(self, metric: Metric) -> Floats:
        moments = self.moments or Moments.of_counts(
            self.cells, self.sizes.sum() + self.unknown.sum()
        )
        return np.sqrt(moments.mean(_among(metric.numerator), _among(metric.denominator))[1])

    def pairs(self, metric: Metric) -> Pairs:
        """Every group, the privileged one too, against the privileged one."""
        x, n = self.fraction(metric)
        return Pairs.of(x, n, x[0], n[0])


def confusion_by_group(
    counts: pd.DataFrame,
    attribute: Attribute,
    layers: NDArray[np.intp] | None = None,
    *,
    moments: pd.DataFrame | None = None,
) -> ConfusionByGroup:
    """Add up one model's groups; apart for each number in `layers`, which has one per row."""
    codes, groups = group_codes(counts, attribute)
    depth = () if layers is None else (int(layers.max(initial=0)) + 1,)
    shape, cell = (len(groups) + 1, *depth, len(CELLS)), cell_codes(counts)
    places = np.ravel_multi_index((codes, cell) if layers is None else (codes, layers, cell), shape)
    rows = np.bincount(places, counts["n"].to_numpy(dtype=float), int(np.prod(shape)))
    cells = rows.astype(float).reshape(shape)
    if moments is None:
        return ConfusionByGroup(groups, cells[:-1], cells[-1])
    keys = pd.DataFrame({"attribute": attribute.name, "group": groups})
    design = moments_at(moments, keys, units_in(moments))
    return ConfusionByGroup(groups, cells[:-1], cells[-1], *design)


@cache
def _among(cells: tuple[str, ...]) -> Floats:
    return np.isin(CELLS, cells).astype(float)


def by_model(counts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each model's counts, in order of appearance."""
    models = counts["model"].unique()
    return {m: counts if len(models) == 1 else counts[counts["model"] == m] for m in models}


def matured_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Those of the matured days, under their plain names."""
    return {n.removeprefix(MATURED): table for n, table in tables.items() if n.startswith(MATURED)}


def without_joint(counts: pd.DataFrame) -> pd.DataFrame:
    return counts[counts["model"] != JOINT]


def baseline(counts: pd.DataFrame) -> pd.DataFrame:
    """The counts of the model as it is, before any mitigation."""
    return counts[counts["model"] == BASELINE]


def group_names(parts: Sequence[pd.Series]) -> pd.Series:
    """Each row's group in an attribute or intersection; missing if any part is unknown."""
    names = parts[0].astype("str")
    for part in parts[1:]:
        names = names + INTERSECTION_JOINER + part.astype("str")
    return names


def group_codes(counts: pd.DataFrame, attribute: Attribute) -> tuple[NDArray[np.intp], list[str]]:
    """Each row's place among the groups; one past the last where any part is unknown."""
    if not attribute.columns:
        return np.zeros(len(counts), dtype=np.intp), [attribute.privileged]
    codes, distinct = group_names([counts[name] for name in attribute.columns]).array.factorize()
    found = distinct.tolist()
    groups = [attribute.privileged, *sorted(set(found) - {attribute.privileged})]
    place = {group: index for index, group in enumerate(groups)}
    return np.array([*(place[group] for group in found), len(groups)])[codes], groups
