"""Each method and candidate beside the baseline, on the held-out rows.

The stages leave what is needed with the rows, so these tables are made again from the rows that a
reader may see, like those of any analysis.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from evenhand.analyses.study.columns import FIGURES, TABLES
from evenhand.audit_file.schema import Audit
from evenhand.modeling.alternatives.disparities import Disparities, confusion_matrices, is_near
from evenhand.modeling.from_rows import people_in, sensitive_groups
from evenhand.modeling.thresholds.roc import roc_curve
from evenhand.policy.confusion import BASELINE
from evenhand.rows.cutoff import MODEL_CUTOFF
from evenhand.rows.population import Population
from evenhand.rows.rows import Rows
from evenhand.rules.arguments import Groups
from evenhand.statistics.pairs import Flags, Floats, divide

_NO_PARITY = "Fewer than two groups have enough held-out people with the rate that is tested."
_OTHER_SHARE = "Its scores tie too often, or the rows are too few, to match the share selected."
_ONE_OUTCOME = "The held-out rows have one outcome only."


def with_baseline(audit: Audit, rows: Rows, decisions: Flags, everyone: Rows) -> Rows:
    """The rows, with the baseline's decisions and their group's size among `everyone`."""
    sizes = pd.Series(sensitive_groups(audit, everyone)).value_counts(dropna=False)
    group_size = sizes.reindex(sensitive_groups(audit, rows)).to_numpy()
    return rows.with_values(baseline=decisions, group_size=group_size)


def with_compared(audit: Audit, rows: Rows, groups: Groups, compared: Flags) -> Rows:
    """The rows, with whether their group is among those between which gaps are taken."""
    names = list(compress(groups.names, compared))
    return rows.with_values(compared=np.asarray(sensitive_groups(audit, rows).isin(names)))


def with_candidates(rows: Rows, scores: Iterable[Floats]) -> Rows:
    return rows.with_values(**{f"candidate {n}": each for n, each in enumerate(scores)})


def changes_table(audit: Audit, models: Mapping[str, Population]) -> pd.DataFrame:
    """How many held-out rows gain or lose a positive decision. The unknown group is null."""
    tables = []
    for method in [name for name in models if name != BASELINE]:
        rows = models[method].whole()
        before, groups = rows.values["baseline"], sensitive_groups(audit, rows)
        moved = {"n": 1, "gained": rows.y_pred & ~before, "lost": before & ~rows.y_pred}
        table = pd.DataFrame(moved).groupby(groups, dropna=False).sum()
        sizes = pd.Series(rows.values["group_size"]).groupby(groups, dropna=False).max()
        table = table.assign(method=method, group_size=sizes, people=people_in(groups, rows))
        tables.append(table.rename_axis("group").reset_index())
    return _typed(pd.concat(tables, ignore_index=True), "changes")


def methods_table(audit: Audit, models: Mapping[str, Population]) -> pd.DataFrame:
    """Each delivered method's parity and accuracy, and first the baseline's on the same rows."""
    held = {name: each.whole() for name, each in models.items() if name != BASELINE}
    rows = next(iter(held.values()))
    decisions = {BASELINE: rows.values["baseline"]} | {name: r.y_pred for name, r in held.items()}
    return _typed(
        _figures(audit, rows, decisions.values()).assign(method=list(decisions)), "methods"
    )


def alternatives_table(audit: Audit, rows: Rows, candidates: pd.DataFrame) -> pd.DataFrame:
    """The candidates, which have `method`, `setting`, `threshold` and `chosen`, with figures."""
    scores = [rows.values[f"candidate {n}"] for n in range(len(candidates))]
    cutoffs = [replace(MODEL_CUTOFF, value=value) for value in candidates["threshold"]]
    decisions = [cutoff.decide(each) for cutoff, each in zip(cutoffs, scores, strict=True)]
    table = candidates.join(_figures(audit, rows, decisions))
    known = rows.y_true >= 0
    table["auc"] = [roc_curve(each[known], rows.y_true[known] > 0).auc() for each in scores]
    table["reason"] = None
    table.loc[~is_near(table["selection_rate"], table["selection_rate"][0]), "reason"] = (
        _OTHER_SHARE
    )
    table.loc[table["parity"].isna(), "reason"] = _NO_PARITY
    table.loc[table["auc"].isna(), "reason"] = _ONE_OUTCOME
    return _typed(table, "alternatives")


def _figures(audit: Audit, rows: Rows, decisions: Iterable[Flags]) -> pd.DataFrame:
    names = sensitive_groups(audit, rows)
    people = people_in(names, rows)
    compared = rows.values["compared"] & names.isin(people.index[people >= audit.mask_below])
    codes, distinct = pd.factorize(pd.Series(names).where(compared))
    groups, known = Groups(tuple(distinct), codes), rows.y_true >= 0
    figures = []
    for predicted in decisions:
        labelled, unlabelled = (
            confusion_matrices(groups.take(own), rows.y_true[own] > 0, predicted[own])
            for own in map(np.flatnonzero, (known, ~known))
        )
        cells = np.hstack([labelled.reshape(-1, 4), unlabelled[:, 0]])
        pooled = labelled.sum(axis=0)
        figures.append(
            (
                Disparities.of(cells[1:], audit.policy.tested_metrics).parity,
                divide(predicted.sum(), len(predicted)),
                divide(pooled.trace(), pooled.sum()),
                divide(pooled.diagonal(), pooled.sum(axis=1)).mean(),
            )
        )
    return pd.DataFrame(figures, columns=list(FIGURES)).astype(FIGURES)


def _typed(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[list(TABLES[name])].astype(TABLES[name])
