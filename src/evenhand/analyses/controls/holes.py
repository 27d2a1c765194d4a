"""Missing data that leaves the rates alike, but could hide a gap after the controls."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.analysis import Context
from evenhand.analyses.controls.regressors import Control, blank_controls
from evenhand.analyses.controls.tables import (
    ADJUSTED_COLUMNS,
    Regression,
    adjusted_tests,
    regression_of,
)
from evenhand.policy.attributes import UNKNOWN, Attribute
from evenhand.policy.equivalence import band_of
from evenhand.policy.holes import LEAST_UNKNOWN_GROUP, Hole
from evenhand.policy.judged_groups import JudgedGroups
from evenhand.policy.missing_decisions import leaves_band, unknown_as_a_group
from evenhand.policy.tables import stacked, to_frame
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.statistics.pairs import divide


def hidden_gaps(
    context: Context, attribute: Attribute, regression: Regression, gaps: Sequence[dict[str, Any]]
) -> Iterator[Hole]:
    """A blank control must account for nothing. And a lost row takes its controls with it, so what
    a group loses beyond the privileged one's share may have been decided wrongly either way."""
    summaries, policy = context.summaries[context.key], context.parameters.policy
    groups = JudgedGroups(summaries, attribute, policy, context.parameters.judged_on)
    kept = groups.kept[:, :-1].sum(axis=(2, 3))
    names, size = blank_controls(regression.controls)
    blank = Hole(kind="blank_control", attribute=names, size=size, share=size / summaries.rows)
    moves = [(blank, -regression.blanks())] if size else []
    for reason, cells in groups.lost.items():
        if groups.are_uneven(lost := cells[:, :-1].sum(axis=(2, 3))):
            shares = pd.Series(divide(lost[1], kept[1]), groups.all_groups)
            moves += [(groups.hole(reason), side * (shares - shares.iloc[0])) for side in (1, -1)]
    table = to_frame(gaps, ADJUSTED_COLUMNS).query("n >= @policy.min_group_size")
    rate, like = (table[name].to_numpy() for name in ("rate", "rate_if_privileged"))
    band = band_of(policy, policy.compare == "all")
    for (hole, move), code in product(moves, sorted({"pp", "rrp"} & {*policy.tested_metrics})):
        # An estimated group may bear twice what the likeliest ones show, since those are mixed.
        by = move.reindex(table["group"], fill_value=0).to_numpy() * (
            2 if attribute.estimated else 1
        )
        own, *others = (r if code == "pp" else 1 - r for r in (rate, like, (like + by).clip(0, 1)))
        before, after = divide(own, others)
        for group in table["group"][leaves_band(before, after, band)][:1]:
            among = f"{group} against {attribute.privileged} with the controls held equal"
            detail = f"the {ALL_METRICS[code].rate_name} of {among}"
            yield hole.model_copy(update={"stops_pass": True, "detail": detail})


def unknown_group(
    context: Context, attribute: Attribute, controls: Sequence[Control]
) -> list[Hole]:
    """Blanking a whole group would take its gap out of the regression."""
    stats, rows = context.summaries[context.key].group_stats(attribute), context.population.whole()
    if (
        attribute.is_intersection
        or attribute.estimated
        or stats.unknown_share < LEAST_UNKNOWN_GROUP
    ):
        return []
    codes, policy = rows.groups(attribute).codes, context.parameters.policy
    sides = np.select([codes == 0, codes < 0], [0, 1], -1)
    groups = pd.Categorical.from_codes(sides, [attribute.privileged, UNKNOWN])
    regression = regression_of(rows, groups, attribute, controls)
    adjusted = to_frame(
        regression.adjusted(policy.conf_level) if regression else [], ADJUSTED_COLUMNS
    )
    tests = stacked(adjusted_tests(adjusted, policy))
    return list(unknown_as_a_group(tests, attribute, stats, policy, context.parameters.judged_on))
