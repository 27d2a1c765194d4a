"""Which sides of a decision lack the labels that a metric needs."""

import numpy as np

from evenhand.policy.attributes import EVERYONE, Attribute
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import Summaries
from evenhand.statistics.metrics import CELLS, Metric
from evenhand.statistics.pairs import Flags, Floats, divide

SIDES = {"predicted negative": (0, 2, 4), "predicted positive": (1, 3, 5)}
"""Each side of the decision: its places among `CELLS`, the unlabelled last."""


def lacks_labels(
    summaries: Summaries, attribute: Attribute, metric: Metric, policy: Policy
) -> Flags:
    """The groups in which a side of the decision that the metric needs has too few labels.

    A small group's own lack does not count, since that would only keep it from failing.
    """
    stats, everyone = summaries.group_stats(attribute), summaries.group_stats(EVERYONE)
    is_large = stats.people >= policy.min_group_size
    return has_too_few_labels(everyone.sums, metric, policy) | (
        is_large & has_too_few_labels(stats.sums, metric, policy)
    )


def has_too_few_labels(sums: Floats, metric: Metric, policy: Policy) -> Flags:
    shares = [share for share, _ in unlabelled_sides(sums, metric).values()]
    return np.asarray(np.any(np.round(shares, 12) > policy.max_unknown, axis=0))


def unlabelled_sides(sums: Floats, metric: Metric) -> dict[str, tuple[Floats, Floats]]:
    """The share and the number of rows that have no label, on each side that a metric needs."""
    return {
        side if not metric.is_of_amounts else "given an amount": (
            divide(sums[..., cells[-1]], sums[..., cells].sum(axis=-1)),
            sums[..., cells[-1]],
        )
        for side, cells in SIDES.items()
        if metric.needs_labels
        and {CELLS[cell] for cell in cells}
        & {*(metric.denominator if metric.is_of_decisions else CELLS)}
    }
