"""The tables of an amount: each group's figures, its gap after controls, and their parts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evenhand.analyses.amounts.distribution import BANDS, QUARTILES
from evenhand.analyses.controls.tables import UNEXPLAINED
from evenhand.policy import reasons
from evenhand.policy.attributes import Attribute
from evenhand.policy.comparisons import Comparisons, rates_of
from evenhand.policy.summaries import ADJUSTED_FIT, Summaries
from evenhand.policy.tables import Columns, rows_of
from evenhand.statistics.estimates import Means
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.pairs import divide
from evenhand.store.manifest import RunParameters

GROUPS = "amount_groups"
_SHARES = tuple(f"{band}_share" for band in BANDS)
_GAPS = [f"{name}{end}" for name in ("parity", "difference") for end in ("", "_lb", "_ub")]
_WHO = {**dict.fromkeys(["attribute", "group", "privileged"], "str"), "n": "int64"}
AMOUNT_COLUMNS = {
    **_WHO,
    **dict.fromkeys(["mean", "mean_lb", "mean_ub", "mean_se", *QUARTILES], "float64"),
    **dict.fromkeys([*_GAPS, "p_value", *_SHARES], "float64"),
    "is_carried_by_few": "boolean",
    "reason": "str",
}
ADJUSTED_COLUMNS = {
    **_WHO,
    **dict.fromkeys(["coefficient", "coefficient_se", *_GAPS, "p_value"], "float64"),
    "reason": "str",
}
_ESTIMATED = "An estimated group has no quartiles."
_FEW = "Its quartiles are withheld, since it has too few people."


def amounts(
    summaries: Summaries, attribute: Attribute, parameters: RunParameters
) -> dict[str, Any]:
    """Before any controls."""
    stats = summaries.group_stats(attribute)
    rows = _compared(stats.before_controls(), attribute, parameters).rows
    keys = pd.DataFrame({"attribute": attribute.name, "group": stats.groups})
    found = keys.merge(summaries.tables[GROUPS], "left")
    in_bands, people = (
        found[[f"{band}{end}" for band in BANDS]].fillna(0).to_numpy() for end in ("", "_people")
    )
    is_few, why_not = (
        found[list(QUARTILES)].isna().any(axis=1),
        _ESTIMATED if stats.estimated else _FEW,
    )
    clipped = found["clipped_mean"].to_numpy()
    return rows | {
        **{f"mean{end}": rows[f"rate{end}"] for end in ("", "_lb", "_ub", "_se")},
        **{name: found[name].to_numpy() for name in QUARTILES},
        **dict(zip(_SHARES, divide(in_bands, in_bands.sum(axis=0)).T, strict=True)),
        # The clipped gap itself would tell what the few are paid.
        "is_carried_by_few": divide(clipped - clipped[0], rows["difference"]) < 0.5,
        "shows_bands": _shows_bands(people, parameters.mask_below) & (not stats.estimated),
        "reason": [
            reasons.join(why, why_not if few else None) or None
            for why, few in zip(rows["reason"], is_few, strict=True)
        ],
    }


def adjusted(summaries: Summaries, attribute: Attribute, parameters: RunParameters) -> Columns:
    compared = _compared(summaries.group_stats(attribute), attribute, parameters)
    means, rows = compared.estimate, compared.rows
    assert isinstance(means, Means)
    covariance = means.loadings @ means.loadings[0]
    variance = means.level_se**2 + means.level_se[0] ** 2 - 2 * covariance
    rows |= {
        "coefficient": means.level - means.level[0],
        "coefficient_se": np.sqrt(variance.clip(0)),
    }
    return {name: values[1:] for name, values in rows.items()}


def drivers(summaries: Summaries, attribute: Attribute) -> Iterator[dict[str, Any]]:
    fits = summaries.tables.get(ADJUSTED_FIT, pd.DataFrame())
    for fit in rows_of(
        fits[fits["attribute"] == attribute.name] if "parts" in fits else pd.DataFrame()
    ):
        if fit.parts is not None and len(fit.parts):
            yield {
                "attribute": attribute.name,
                "group": fit.group,
                "privileged": attribute.privileged,
                "is_private": bool(fit.is_private),
                "part": [*fit.controls, UNEXPLAINED],
                "difference": np.nan if fit.reason else np.array(fit.parts),
                "proxy_auc": np.append(fit.proxy_aucs, np.nan),
                "reason": fit.reason,
            }


def _compared(stats: GroupStats, attribute: Attribute, parameters: RunParameters) -> Comparisons:
    part = rates_of(attribute, stats, parameters.policy.metric("mean"), n=stats.people.round())
    return Comparisons.joined([part], parameters.policy.conf_level)


def _shows_bands(people: Any, mask_below: int) -> Any:
    """A group's people in a band are a cell, and so are those of the hidden groups together."""

    def is_thin(counts: Any) -> Any:
        return ((counts > 0) & (counts < mask_below - 1e-6)).any(axis=-1)

    return ~is_thin(people) & ~is_thin(people[is_thin(people)].sum(axis=0))
