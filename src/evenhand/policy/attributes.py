"""A protected attribute: one column of the count table, or an intersection of several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.labels import INTERSECTION_JOINER
from evenhand.statistics.pairs import Flags


@dataclass(frozen=True)
class Attribute:
    """An intersection's name and groups join their parts with `` & ``."""

    name: str
    columns: tuple[str, ...]
    privileged: str
    doubtful: tuple[str, ...] = ()
    """Labels such as NA, which stay groups but may mean that the group is not known."""

    def doubts(self, groups: Sequence[str]) -> Flags:
        if not self.doubtful:
            return np.zeros(len(groups), dtype=bool)
        parts = (group.split(INTERSECTION_JOINER) for group in groups)
        return np.array([not set(each).isdisjoint(self.doubtful) for each in parts], dtype=bool)
