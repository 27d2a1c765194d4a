"""The groups in which holes are weighed, and the rows that each has lost."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand.policy.attributes import EVERYONE, UNKNOWN, Attribute, group_codes, having
from evenhand.policy.holes import UNACCOUNTED, Hole
from evenhand.policy.results import SMALL_GROUPS
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import WEIGHT, Summaries
from evenhand.statistics.contingency import is_uneven
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import CELLS
from evenhand.statistics.pairs import Codes, Flags, Floats

_KINDS = ("empty_filter", "no_weight", "no_time")
_MOST_GROUPS = 2_000


@dataclass(frozen=True)
class JudgedGroups:
    """One attribute's groups. Those that are judged are the privileged one, each that is large
    enough to hold up a pass, and last the others together."""

    summaries: Summaries
    attribute: Attribute
    policy: Policy
    today: date

    @cached_property
    def stats(self) -> GroupStats:
        return self.summaries.group_stats(self.attribute)

    @cached_property
    def large(self) -> Codes:
        people = self.stats.people
        people = np.where(
            having(self.stats.groups, self.attribute.mixed) | self.stats.is_weak, 0, people
        )
        order = np.argsort(-people[1:], kind="stable")[:_MOST_GROUPS] + 1
        return np.append(0, order[people[order] >= self.policy.min_group_size])

    def judged(self, by_group: Floats) -> Floats:
        others = np.delete(by_group, self.large, axis=0).sum(axis=0, keepdims=True)
        others = 0 * others if self.attribute.estimated else others
        return np.concatenate([by_group[self.large], others])

    @cached_property
    def names(self) -> list[str]:
        return [*(self.stats.groups[at] for at in self.large), SMALL_GROUPS]

    @cached_property
    def is_tested(self) -> Flags:
        """Which of the groups is tested against which."""
        is_tested = ~np.eye(len(self.names), dtype=bool)
        if self.policy.compare != "all":
            is_tested[:, 1:] = False
        is_tested[1:, self.attribute.doubts(self.names)] = False
        is_tested[:, -1] = False
        return is_tested

    @cached_property
    def all_groups(self) -> list[str]:
        """With any that are wholly gone last."""
        lost = group_codes(self.summaries.excluded, self.attribute)[1]
        return list(dict.fromkeys([*self.stats.groups, *lost]))

    @cached_property
    def kept(self) -> Floats:
        """The audited rows, as `_cells` has them. An estimated group is each row's likeliest."""
        return self._cells(self.summaries.weighted)

    @cached_property
    def lost(self) -> dict[str, Floats]:
        """The same of the excluded ones, by reason."""
        reasons = self.summaries.excluded.groupby("reason")
        return {reason: self._cells(own) for reason, own in reasons if reason != UNACCOUNTED}

    @cached_property
    def undecided(self) -> Floats:
        """Of those, the ones that should have a decision and have none."""
        own = (cells[..., 2] for reason, cells in self.lost.items() if reason != "empty_filter")
        return sum(own, np.zeros((2, len(self.all_groups) + 1, 3)))

    def _cells(self, table: pd.DataFrame) -> Floats:
        """The rows, and then their weight in usual rows; each by group, label and decision. The
        last of those three is that of the rows that have none."""
        sides = [table[n].to_numpy(dtype=np.intp, na_value=2) for n in ("actual", "predicted")]
        cells = np.zeros((len(self.all_groups) + 1, 3, 3, 2))
        sizes = np.column_stack([table["n"], table[WEIGHT] / self.summaries.usual_weight])
        np.add.at(cells, (self.places(table), *sides), sizes)
        return np.moveaxis(cells, -1, 0)

    def places(self, table: pd.DataFrame) -> Codes:
        """Each cell's among `all_groups`, and one past the last if it has no group."""
        codes, own = group_codes(table, self.attribute)
        return np.append(pd.Index(self.all_groups).get_indexer(own), len(self.all_groups))[codes]

    def differ(self, lost: Floats, kept: Floats) -> bool:
        """Whether some groups lose unlike shares, of their rows or of their weight."""
        everyone = self.summaries.group_stats(EVERYONE)
        worth = everyone.design.kish_size(np.ones(len(CELLS)))[0] / self.summaries.rows
        (rows, weight), (all_rows, all_weight) = lost, lost + kept
        return is_uneven(rows, all_rows) or is_uneven(worth * weight, worth * all_weight)

    def are_uneven(self, lost: Floats) -> bool:
        """The same for the judged groups, given the rows and the weight that each group lost."""
        both = lost, self.kept[:, :-1].sum(axis=(2, 3))
        return self.differ(*(self.judged(each[:, : len(self.all_groups)].T).T for each in both))

    def kind(self, reason: str) -> str:
        is_undecided = self.lost[reason][..., 2].any()
        return reason if reason in _KINDS else "no_decision" if is_undecided else "left_out"

    def hole(self, reason: str) -> Hole:
        size = self.lost[reason][0].sum()
        share = size / (size + self.summaries.rows)
        return Hole(kind=self.kind(reason), size=round(size), share=share, stops_pass=False)


def is_accepted(attribute: Attribute, metric: str, policy: Policy, today: date) -> bool:
    names, entries = [attribute.name, *attribute.columns], policy.accept
    return any(e.names(n, UNKNOWN, metric) and today <= e.until for e in entries for n in names)
