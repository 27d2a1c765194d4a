"""What a run keeps of its rows: tables of sums, under a key of model and period."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.policy.attributes import EVERYONE, UNKNOWN, Attribute, group_codes
from evenhand.policy.tables import Tables
from evenhand.statistics.design_effects import Moments
from evenhand.statistics.estimates import Means
from evenhand.statistics.group_stats import Fit, GroupStats
from evenhand.statistics.metrics import CELLS
from evenhand.statistics.pairs import Codes, Floats, divide

BASELINE, ALTERNATIVE, CHAMPION, CANDIDATE = "baseline", "alternative", "champion", "candidate"
JOINT = "joint"
"""In a check, the model whose counts have both the champion's and the candidate's decision."""
JOINT_CELLS = tuple(f"{cell}_{side}" for cell in CELLS for side in ("then_no", "then_yes"))
"""The champion's cell, and then the candidate's decision."""
OWN, MATURED = "own", "matured"
"""The periods: the run's own days and, under `label_delay`, those whose labels have come."""
AMOUNT_MOMENTS, ADJUSTED_FIT = "amount_moments", "adjusted_fit"
"""The summaries of an amount: its sums by group, and the errors of the gaps after controls."""
ESTIMATES, MEMBERSHIP_MOMENTS = "group_estimates", "membership_moments"
"""The summaries of groups that are given as probabilities."""
EXCLUDED, WEIGHTED = "excluded_counts", "weighted_counts"
"""Count tables with each cell's `WEIGHT`: of the rows that holes took, with their `reason`; and,
where there are weights, of the others."""
WEIGHT = "total_weight"
DOUBTFUL = "doubtful_rows"
"""Of amounts: by `kind` of hole, the audited rows that a `column` puts in doubt."""
_LEAST_CERTAINTY = 0.3  # A group's mean probability among its own members.


class Key(NamedTuple):
    model: str
    period: str = OWN


@dataclass(frozen=True)
class Summaries:
    """One key's tables: `counts`, `moments` where rows have a design, and the analyses' own."""

    key: Key
    tables: Tables = field(repr=False)

    @property
    def counts(self) -> pd.DataFrame:
        return self.tables["counts"]

    @property
    def rows(self) -> int:
        return int(self.counts["n"].sum())

    @cached_property
    def weighted(self) -> pd.DataFrame:
        """The counts, with each cell's `WEIGHT`."""
        return self.tables.get(WEIGHTED, self.counts.assign(**{WEIGHT: self.counts["n"]}))

    @property
    def excluded(self) -> pd.DataFrame:
        return self.tables.get(EXCLUDED, self.weighted[:0].assign(reason=""))

    @cached_property
    def usual_weight(self) -> float:
        return float(self.weighted[WEIGHT].sum() / self.rows)

    def in_usual_rows(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Some cells, with their weight as `n`."""
        return cells.assign(n=cells[WEIGHT] / self.usual_weight)

    def beside(self, more: Tables) -> "Summaries":
        return Summaries(self.key, {**self.tables, **more}) if more else self

    def group_stats(self, attribute: Attribute) -> GroupStats:
        """Each group's decisions."""
        if attribute not in self._group_stats:
            name, cells = moments_of(self.key.model)
            moments = self.tables.get(name)
            stats = group_stats(self.counts, attribute, None, moments, cells)
            if attribute.estimated and ESTIMATES in self.tables:
                stats = self._estimated(attribute, stats.unknown)
            elif AMOUNT_MOMENTS in self.tables:
                keys = pd.DataFrame({"attribute": attribute.name, "group": stats.groups})
                amounts = stats_at(self.tables[AMOUNT_MOMENTS], keys)
                stats = replace(stats, amounts=replace(amounts, fit=self._fit(keys)))
            self._group_stats[attribute] = stats
        return self._group_stats[attribute]

    def _estimated(self, attribute: Attribute, unknown: Floats) -> GroupStats:
        estimates, moments = (
            t[t["attribute"] == attribute.name]
            for t in map(self.tables.__getitem__, (ESTIMATES, MEMBERSHIP_MOMENTS))
        )
        sums, found = moments.groupby("group", sort=False)[["units", *CELLS]].sum(), {}
        for key, own in estimates.groupby(["metric", "method"]):
            value, loadings = own["value"].to_numpy(), np.stack(own["loadings"].tolist())
            se = np.where(np.isnan(value), np.nan, np.linalg.norm(loadings, axis=1))
            people, certainty = own["people"].to_numpy(), own["certainty"].to_numpy()
            means = Means.independent(value, se, np.fmax(people * certainty - 1, 1))
            found[key] = replace(means, loadings=loadings)
        cells = sums[list(CELLS)].to_numpy()
        rows = (
            np.nan_to_num(divide(cells, cells.sum(axis=1, keepdims=True)))
            * sums[["units"]].to_numpy()
        )
        is_weak = ~(certainty >= _LEAST_CERTAINTY)
        return GroupStats(
            list(sums.index), rows, unknown, None, people.round(), estimated=found, is_weak=is_weak
        )

    def _fit(self, keys: pd.DataFrame) -> Fit | None:
        if ADJUSTED_FIT not in self.tables:
            return None
        found = keys.merge(self.tables[ADJUSTED_FIT], "left")
        if not (is_fitted := found["loadings"].notna()).any():
            return None
        loadings = np.full((len(keys), len(found["loadings"][is_fitted].iloc[0])), np.nan)
        loadings[is_fitted] = np.stack(found["loadings"][is_fitted].tolist())
        return Fit(
            loadings,
            found["df"].to_numpy(),
            found["reason"].to_numpy(object, na_value=None).tolist(),
        )

    @cached_property
    def _group_stats(self) -> dict[Attribute, GroupStats]:
        return {}


def moments_of(model: str) -> tuple[str, tuple[str, ...]]:
    """The name of a model's table of moments, and its measures."""
    return ("joint_moments", JOINT_CELLS) if model == JOINT else ("moments", CELLS)


def stored_name(name: str, period: str) -> str:
    """Each period's summaries are tables of their own, in which `model` is a column."""
    return name if period == OWN else f"{period}_{name}"


def stored_summaries(tables: Tables) -> dict[Key, Summaries]:
    """Each key's part of the tables that a run stored."""
    found = {}
    for period in (OWN, MATURED):
        prefix = stored_name("", period)
        own = {
            name.removeprefix(prefix): t for name, t in tables.items() if name.startswith(prefix)
        }
        for model in own["counts"]["model"].unique() if "counts" in own else ():
            parts = {n: t[t["model"] == model] if "model" in t else t for n, t in own.items()}
            found[Key(model, period)] = Summaries(Key(model, period), parts)
    return found


def judged_model(keys: Iterable[Key]) -> str:
    """The model that a run's verdict is about."""
    return CANDIDATE if any(key.model == CANDIDATE for key in keys) else BASELINE


def group_stats(
    counts: pd.DataFrame,
    attribute: Attribute,
    layers: Codes | None = None,
    moments: pd.DataFrame | None = None,
    cells: tuple[str, ...] = CELLS,
) -> GroupStats:
    """Add up one model's decisions by group.

    Args:
        counts: Its count table.
        attribute: Whose groups to add up.
        layers: For each row of `counts` a number, such as its day's. Each is added up apart.
        moments: Its table of moments, where rows have weights or share units.
        cells: The measures of a decision.
    """
    codes, groups = group_codes(counts, attribute)
    depth = () if layers is None else (int(layers.max(initial=0)) + 1,)
    shape, cell = (len(groups) + 1, *depth, len(cells)), cell_codes(counts, cells)
    places = np.ravel_multi_index((codes, cell) if layers is None else (codes, layers, cell), shape)
    rows = np.bincount(places, counts["n"].to_numpy(dtype=float), int(np.prod(shape)))
    sums = rows.astype(float).reshape(shape)
    if moments is None:
        return GroupStats(groups, sums[:-1], sums[-1], measures=cells)
    keys = pd.DataFrame({"attribute": attribute.name, "group": groups})
    design, people = moments_at(moments, keys, units_in(moments), cells)
    return GroupStats(groups, sums[:-1], sums[-1], design, people, cells)


def measured_stats(moments: pd.DataFrame, attribute: Attribute) -> GroupStats:
    """Each group's sums of whichever measures a table of moments has."""
    found = set(moments["group"][moments["attribute"] == attribute.name]) - {UNKNOWN}
    groups = [attribute.privileged, *sorted(found - {attribute.privileged})]
    return stats_at(moments, pd.DataFrame({"attribute": attribute.name, "group": groups}))


def stats_at(moments: pd.DataFrame, keys: pd.DataFrame) -> GroupStats:
    """The same for any of its rows."""
    own = moments[moments["attribute"].isin(keys["attribute"])]
    filled = (own if len(own) else moments).dropna(axis=1, how="all")
    measures = tuple(name for name in filled if f"{name}*{name}" in filled)
    design, people = moments_at(moments, keys, np.inf, measures)
    unknown = np.zeros(len(measures))
    return GroupStats(list(keys["group"]), design.totals, unknown, design, people, measures)


def cell_codes(counts: pd.DataFrame, cells: Sequence[str] = CELLS) -> NDArray[np.intp]:
    """Each row's place among `CELLS` or `JOINT_CELLS`."""
    actual = counts["actual"].array.to_numpy(dtype=np.intp, na_value=2)
    codes = 2 * actual + counts["predicted"].to_numpy(dtype=np.intp, na_value=0)
    if cells is JOINT_CELLS:
        codes = 2 * codes + counts["candidate_predicted"].to_numpy(dtype=np.intp, na_value=0)
    return np.asarray(codes)


def product_columns(measures: Sequence[str], sign: str = "*") -> dict[str, tuple[int, int]]:
    places = combinations_with_replacement(range(len(measures)), 2)
    return {f"{measures[i]}{sign}{measures[j]}": (i, j) for i, j in places}


def sum_columns(measures: Sequence[str]) -> list[str]:
    """`a*b` is a product over units. The rest is empty without design strata: `a~b` is the
    covariance of two totals within them."""
    products, covariances = (product_columns(measures, sign) for sign in "*~")
    return ["people", "units", *measures, *products, "design_df", *covariances]


def moment_columns(measures: Sequence[str], **layers: str) -> dict[str, str]:
    """The columns of a table of moments. `layers` are further keys, with their types."""
    keys = {**dict.fromkeys(["model", "attribute", "group"], "str"), **layers}
    return keys | dict.fromkeys(sum_columns(measures), "float64")


def moments_at(
    table: pd.DataFrame, keys: pd.DataFrame, units: float, measures: Sequence[str] = CELLS
) -> tuple[Moments, Floats]:
    """The moments of each row of `keys`, and its people. They are 0 where the table has none."""
    found = keys.astype(table.dtypes[keys.columns]).merge(table, "left", list(keys.columns))

    def matrices(sign: str) -> Floats:
        stacked = np.zeros((len(keys), len(measures), len(measures)))
        for name, (i, j) in product_columns(measures, sign).items():
            stacked[:, i, j] = stacked[:, j, i] = found[name].fillna(0)
        return stacked

    moments = Moments.unstratified(found[list(measures)].fillna(0).to_numpy(), matrices("*"), units)
    # In a history, only some days may have design strata.
    if (has_strata := np.asarray(pd.notna(found.get("design_df")))).any():
        moments.covariance[has_strata] = matrices("~")[has_strata]
        moments.design_df[has_strata] = found["design_df"][has_strata]
    return moments, found["people"].fillna(0).to_numpy()


def units_in(moments: pd.DataFrame) -> float:
    return float(moments["units"][moments["attribute"] == EVERYONE.name].sum() or np.inf)
