"""A population as the count table that a run stores."""

import pandas as pd

from evenhand.policy.summaries import CANDIDATE, EXCLUDED, WEIGHT, WEIGHTED
from evenhand.policy.tables import Tables, stacked
from evenhand.rows.contingency import add_up
from evenhand.rows.funnel import LAST_STAGE, WITHDRAWN
from evenhand.rows.population import Population
from evenhand.rows.reading import FILE_DAY

_KINDS = {
    "day": "datetime64[s]",
    "actual": "boolean",
    "predicted": "bool",
    "candidate_predicted": "boolean",
}


def count_table(population: Population) -> pd.DataFrame:
    """One model's counts, in a fixed order."""
    found = population.contingency.drop(columns=[FILE_DAY, WITHDRAWN], errors="ignore")
    kinds = {name: "str" for name in found.columns.drop("n") if name not in _KINDS}
    kinds |= {name: kind for name, kind in _KINDS.items() if name in found}
    counts = add_up([found])[[*kinds, "n"]].astype(object).astype({**kinds, "n": "int64"})
    counts = counts.sort_values(list(kinds), ignore_index=True)
    counts["day"] = pd.Series(
        counts["day"].to_numpy().astype("datetime64[D]").astype(object), dtype=object
    )
    counts.insert(0, "model", population.model)
    return counts


def weighted_counts(rows: Population) -> Tables:
    """`WEIGHTED` where there are weights, and `EXCLUDED` where holes took any rows."""
    if not (rows.is_weighted or rows.account.lost):
        return {}
    groups = [each.name for each in (*rows.attributes, *rows.estimated) if not each.is_intersection]
    layers = [name for name, column in rows.counted_by.items() if column]
    layers += [LAST_STAGE] if LAST_STAGE in rows.contingency else []
    keys = {**dict.fromkeys(["reason", *groups, *layers], "str"), "day": "datetime64[s]"}
    keys |= dict.fromkeys(["actual", "predicted"], "boolean")
    means = ["mean_amount", "mean_truth", "mean_error"] if rows.has_amounts else []
    types = keys | dict.fromkeys([*means, WEIGHT, "n"], "float64")

    def typed(cells: pd.DataFrame) -> pd.DataFrame:
        if rows.model == CANDIDATE:  # Its own columns take the place of the champion's.
            theirs = cells.filter(regex="^(mean_)?candidate_(predicted|amount|error)$")
            cells = cells.assign(
                **{name.replace("candidate_", ""): theirs[name] for name in theirs}
            )
        return cells.reindex(columns=list(types)).astype(object).astype(types)

    def added_up(cells: pd.DataFrame) -> pd.DataFrame:
        totals = {name.replace("mean", "total"): cells.pop(name) * cells[WEIGHT] for name in means}
        cells = cells.assign(**totals).groupby(list(keys), dropna=False, as_index=False).sum()
        cells.insert(0, "model", rows.model)
        return cells.assign(
            day=cells["day"].dt.date.astype(object).where(cells["day"].notna(), None)
        )

    tables, usual = {}, 1
    lost = stacked(map(typed, rows.account.lost))
    if rows.is_weighted:
        kept = typed(rows.contingency.assign(**{WEIGHT: rows.weights()})).query("n > 0")
        if len(lost):  # A row whose weight is not known has the usual one of its groups.
            sums = kept.groupby(groups, as_index=False)[[WEIGHT, "n"]].sum()
            sums = lost[groups].merge(sums, "left").fillna(kept[[WEIGHT, "n"]].sum())
            usual = sums[WEIGHT] / sums["n"]
        tables[WEIGHTED] = added_up(kept).drop(columns="reason")
    if len(lost):
        lost[WEIGHT] = lost[WEIGHT].where(lost[WEIGHT] > 0, usual * lost["n"])
        tables[EXCLUDED] = added_up(lost)
    return tables
