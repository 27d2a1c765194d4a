"""Groups that are each too small to hold up a pass, tested together as one."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from evenhand.policy.attributes import Attribute, group_codes
from evenhand.policy.further_tests import further_tests
from evenhand.policy.results import POOLED, SMALL_GROUPS
from evenhand.policy.settings import Policy
from evenhand.rows.rows import Rows
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.pairs import Flags


def pool_of(stats: GroupStats, policy: Policy) -> Flags:
    """The small groups, where there are several and together they are large enough."""
    is_small = (stats.people < policy.min_group_size) & (stats.people > 0)
    is_small[0] = False
    is_enough = is_small.sum() > 1 and stats.people[is_small].sum() >= policy.min_group_size
    return np.asarray(is_small & is_enough)


def pooled_tests(attribute: Attribute, stats: GroupStats, policy: Policy) -> Iterator[pd.DataFrame]:
    """The pool against the privileged group, and against each other large one."""
    if not (pool := pool_of(stats, policy)).any():
        return
    is_partner = (stats.people >= policy.min_group_size) & (policy.compare == "all")
    other = np.union1d(0, np.flatnonzero(is_partner & ~attribute.doubts(stats.groups)))
    both = stats.beside_pool(pool, SMALL_GROUPS)
    for code in policy.tested_metrics:
        estimate = both.estimate(policy.metric(code))
        yield further_tests(
            estimate.against(np.full_like(other, -1), other),
            policy,
            POOLED,
            attribute=attribute.name,
            group=SMALL_GROUPS,
            against=[stats.groups[at] for at in other],
            privileged=attribute.privileged,
            metric=code,
            rate=estimate.value[-1],
            against_rate=estimate.value[other],
            group_size=both.people[-1],
            against_size=both.people[other],
        )


def in_pool(attribute: Attribute, pool: Collection[str], rows: Rows) -> Flags:
    codes, groups = group_codes(rows.contingency, attribute)
    return np.array([*(group in pool for group in groups), False])[codes][rows.cell]
