"""Each group's confusion matrix, and the usual scores of a classifier."""

import numpy as np
import pandas as pd

from evenhand.policy import reasons
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.metrics import METRICS
from evenhand.statistics.pairs import divide

_SCORES = {"accuracy": METRICS["ap"], "precision": METRICS["prp"], "recall": METRICS["tprp"]}


def confusion_matrices(
    rows: pd.DataFrame, groups: list[str], classes: list[str]
) -> dict[str, pd.DataFrame]:
    """People by actual class (down) and predicted class (across), with every class apart."""
    rows = rows.dropna()
    rows = rows[rows["group"].isin(groups)].astype({"n": "int64"})
    axes = (
        pd.Index(groups, name="group"),
        pd.Index(classes, name="actual"),
        pd.Index(classes, name="predicted"),
    )
    people = np.zeros([len(axis) for axis in axes], dtype=np.int64)
    np.add.at(people, tuple(axis.get_indexer(rows[axis.name]) for axis in axes), rows["n"])
    return {group: pd.DataFrame(own, *axes[1:]) for group, own in zip(groups, people, strict=True)}


def performance_table(groups: GroupStats) -> pd.DataFrame:
    """Scores of the positive class against the rest. `support` counts the labelled people."""
    fractions = {name: groups.fraction(metric) for name, metric in _SCORES.items()}
    (_, support), (_, predicted), (_, actual) = map(groups.counted, _SCORES.values())
    _, false_positives, misses, hits = (groups.moments.totals if groups.moments else groups.sums).T[
        :4
    ]
    why = [
        reasons.join(*map(reasons.of_rate, _SCORES.values(), denominators)) or None
        for denominators in zip(support, predicted, actual, strict=True)
    ]
    columns = {
        "support": support.astype(int),
        **{name: divide(*fraction) for name, fraction in fractions.items()},
        "f1": divide(2 * hits, 2 * hits + false_positives + misses),
        "reason": pd.array(why, dtype="str"),
    }
    return pd.DataFrame(columns, index=pd.Index(groups.groups, name="group"))
