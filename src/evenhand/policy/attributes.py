"""A protected attribute: one column of the count table, or an intersection of several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.labels import INTERSECTION_JOINER
from evenhand.statistics.pairs import Flags

UNKNOWN = "(unknown)"
"""The group or stratum of those who have none."""


@dataclass(frozen=True)
class Attribute:
    """An intersection's name and groups join their parts with `` & ``."""

    name: str
    columns: tuple[str, ...]
    privileged: str
    doubtful: tuple[str, ...] = ()
    """Labels such as NA, which stay groups but may mean that the group is not known."""
    mixed: tuple[str, ...] = ()
    """Labels such as HMDA's Joint, which are shown and not judged."""
    estimated: str | None = None
    """The one of its columns, if any, of which each row has only a probability for each group."""
    probabilities: tuple[str, ...] = ()
    """That column's groups, the privileged one first."""
    has_area: bool = False

    @property
    def is_intersection(self) -> bool:
        return len(self.columns) > 1

    def doubts(self, groups: Sequence[str]) -> Flags:
        """Which of the groups no other is compared with."""
        return having(groups, self.doubtful + self.mixed)


EVERYONE = Attribute("", (), "everyone")


def having(groups: Sequence[str], labels: Sequence[str]) -> Flags:
    """Which groups are one of the labels, or an intersection with one."""
    if not labels:
        return np.zeros(len(groups), dtype=bool)
    parts = (group.split(INTERSECTION_JOINER) for group in groups)
    return np.array([not set(each).isdisjoint(labels) for each in parts], dtype=bool)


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
