"""From the count table to each group's confusion matrix, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.labels import INTERSECTION_JOINER
from evenhand.policy.attributes import Attribute
from evenhand.statistics.metrics import CELLS, Metric
from evenhand.statistics.pairs import Floats, Pairs

BASELINE = "baseline"
ALTERNATIVE = "alternative"
JOINT = "joint"
"""In a check, the model whose counts have both the champion's and the candidate's decision."""


@dataclass(frozen=True)
class ConfusionByGroup:
    """People by group, the privileged one first, and by `CELLS` along the last axis.

    A tally by day or stratum has that axis in between.
    """

    groups: list[str]
    cells: Floats
    unknown: Floats
    """The cells of the people who have no group."""

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.cells.sum(axis=-1))

    def fraction(self, metric: Metric) -> tuple[Floats, Floats]:
        """A metric's numerators and denominators."""
        x, n = (
            self.cells[..., [CELLS.index(cell) for cell in part]].sum(axis=-1)
            for part in (metric.numerator, metric.denominator)
        )
        return x, n

    def pairs(self, metric: Metric) -> Pairs:
        """Every group, the privileged one too, against the privileged one."""
        x, n = self.fraction(metric)
        return Pairs.of(x, n, x[0], n[0])


def confusion_by_group(
    counts: pd.DataFrame, attribute: Attribute, layers: NDArray[np.intp] | None = None
) -> ConfusionByGroup:
    """Add up an attribute's groups; apart for each number in `layers`, which has one per row."""
    codes, groups = group_codes(counts, attribute)
    depth = () if layers is None else (int(layers.max(initial=0)) + 1,)
    shape = (len(groups) + 1, *depth, len(CELLS))
    actual = counts["actual"].array.to_numpy(dtype=np.intp, na_value=2)
    cell = 2 * actual + counts["predicted"].to_numpy(dtype=np.intp)
    places = np.ravel_multi_index((codes, cell) if layers is None else (codes, layers, cell), shape)
    people = np.bincount(places, counts["n"].to_numpy(dtype=float), int(np.prod(shape)))
    cells = people.astype(float).reshape(shape)
    return ConfusionByGroup(groups, cells[:-1], cells[-1])


def by_model(counts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each model's counts, in order of appearance."""
    models = counts["model"].unique()
    return {m: counts if len(models) == 1 else counts[counts["model"] == m] for m in models}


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
    codes, distinct = group_names([counts[name] for name in attribute.columns]).array.factorize()
    found = distinct.tolist()
    groups = [attribute.privileged, *sorted(set(found) - {attribute.privileged})]
    place = {group: index for index, group in enumerate(groups)}
    return np.array([*(place[group] for group in found), len(groups)])[codes], groups
