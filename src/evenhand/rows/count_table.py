"""From labels as the data spells them to the count table."""

import numpy as np
import pandas as pd

from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError
from evenhand.labels import INTERSECTION_JOINER, find_label, label_key
from evenhand.limits import MAX_INTERSECTION_GROUPS
from evenhand.policy.attributes import Attribute
from evenhand.rows.cells import refuse_many_groups
from evenhand.rows.combinations import add_up, merge_spellings, people_by_label

OUTCOMES = ("actual", "predicted", "candidate_predicted")


def settle_labels(labelled: pd.DataFrame, audit: Audit) -> pd.DataFrame:
    """Give each group one spelling, and make each outcome a nullable "is it positive?"."""
    for name in [*audit.protected, *(["stratum"] if audit.strata else [])]:
        refuse_many_groups(labelled[name].cat.categories, name)
        labelled = merge_spellings(labelled, name)
    positive = label_key(audit.positive)
    outcomes = {}
    for name in labelled.columns.intersection(OUTCOMES):
        labels = labelled[name].array
        # A threshold has given True or False already.
        is_positive = [
            label_key(c) == positive if isinstance(c, str) else c for c in labels.categories
        ]
        values = np.array([*is_positive, False], dtype=bool)[labels.codes]
        outcomes[name] = pd.arrays.BooleanArray(values, labels.isna())
    return labelled.assign(**outcomes)


def count_table(settled: pd.DataFrame, audit: Audit, model: str) -> pd.DataFrame:
    """One model's counts, in a fixed order, from rows that all have a prediction."""
    kinds = {
        **dict.fromkeys([*audit.protected, "stratum"], "str"),
        "day": "datetime64[s]",
        "actual": "boolean",
        "predicted": "bool",
    }
    if "candidate_predicted" in settled:
        kinds["candidate_predicted"] = "boolean"
    counted = add_up([settled[[*settled.columns.intersection(list(kinds)), "n"]]])
    absent = dict.fromkeys(kinds.keys() - set(counted.columns))
    counts = counted.astype(object).assign(**absent)[[*kinds, "n"]].astype({**kinds, "n": "int64"})
    counts = counts.sort_values(list(kinds), ignore_index=True)
    counts["day"] = pd.Series(
        counts["day"].to_numpy().astype("datetime64[D]").astype(object), dtype=object
    )
    counts.insert(0, "model", model)
    return counts


def attributes_of(audit: Audit, settled: pd.DataFrame) -> list[Attribute]:
    """The attributes and intersections, their privileged groups spelt as in the data."""
    privileged = {
        name: find_label(settings.privileged, people_by_label(settled, name)) or settings.privileged
        for name, settings in audit.protected.items()
    }
    for parts in audit.intersections:
        if len(settled[list(parts)].drop_duplicates().dropna()) > MAX_INTERSECTION_GROUPS:
            raise RefusedError(
                f"{INTERSECTION_JOINER.join(parts)} has more than {MAX_INTERSECTION_GROUPS:,} "
                "groups, the limit for an intersection. Merge groups, or cross fewer attributes."
            )
    return [
        Attribute(
            INTERSECTION_JOINER.join(parts),
            parts,
            INTERSECTION_JOINER.join(privileged[p] for p in parts),
        )
        for parts in [*((name,) for name in audit.protected), *audit.intersections]
    ]
