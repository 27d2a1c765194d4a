"""What makes data too incomplete, or decisions too strange, for any test to give a pass."""

from collections.abc import Iterator, Sequence

import pandas as pd
from scipy.special import ndtri

from evenhand.policy.attributes import Attribute
from evenhand.policy.confusion import ConfusionByGroup, confusion_by_group
from evenhand.policy.moments import EVERYONE
from evenhand.policy.settings import Policy
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.metrics import ALL_METRICS, METRICS
from evenhand.statistics.pairs import Pairs


def missing_data(
    counts: pd.DataFrame,
    attributes: Sequence[Attribute],
    policy: Policy,
    matured: pd.DataFrame | None = None,
) -> Iterator[str]:
    """Under `label_delay`, the labels are those of the `matured` days."""
    unknown = list(_unknown_groups(counts, attributes, policy))
    yield from unknown
    if matured is not None and not unknown:
        for gap in _unknown_groups(matured, attributes, policy):
            yield f"On the days whose labels have come, {gap}"
    yield from _missing_labels(counts if matured is None else matured, policy)


def _limit(policy: Policy) -> str:
    return f"more than the {policy.max_unknown * 100:g}% that max_unknown allows"


def _unknown_groups(
    counts: pd.DataFrame, attributes: Sequence[Attribute], policy: Policy
) -> Iterator[str]:
    rows, limit = counts["n"].sum(), _limit(policy)
    for attribute in attributes:
        groups = confusion_by_group(counts, attribute)
        doubtful = groups.sizes[attribute.doubts(groups.groups)].sum()
        if (share := (groups.unknown.sum() + doubtful) / rows) > policy.max_unknown:
            like = " or ".join(attribute.doubtful)
            unknown = f"unknown or {like}" if doubtful else "unknown"
            remedy = f" If {like} is a real group, name it under `merge`." if doubtful else ""
            yield f"{attribute.name} is {unknown} for {share:.1%} of the rows, {limit}.{remedy}"


def _missing_labels(counts: pd.DataFrame, policy: Policy) -> Iterator[str]:
    rows, limit = counts["n"].sum(), _limit(policy)
    unlabelled = counts["n"][counts["actual"].isna()].sum()
    if needing := [code for code in policy.all_metrics if ALL_METRICS[code].needs_labels]:
        if unlabelled == rows:
            yield f"Nobody has an actual label, so {', '.join(needing)} cannot be tested."
        elif unlabelled / rows > policy.max_unknown:
            yield f"The actual label is missing for {unlabelled / rows:.1%} of the rows, {limit}."


def strange_decisions(
    counts: pd.DataFrame, moments: pd.DataFrame | None, policy: Policy, remedy: str
) -> Iterator[str]:
    """Treating everyone alike, or the wrong way round, can make any rates equal."""
    everyone = confusion_by_group(counts, EVERYONE, moments=moments)
    selected, rows = everyone.counted(METRICS["pp"])
    if selected[0] in (0, rows[0]):
        who = "everyone" if selected[0] else "no one"
        yield f"The decisions are all on one side: {who} is selected. {remedy}"
    elif _runs_backwards(everyone, policy):
        yield (
            "The decisions run against the labels: their balanced accuracy is below a half, which "
            f"is worse than a coin. {remedy}"
        )


def _runs_backwards(everyone: ConfusionByGroup, policy: Policy) -> bool:
    rates = Pairs(*everyone.fraction(METRICS["tprp"]), *everyone.fraction(METRICS["fprp"]))
    return bool(rates.comparable[0] and parity_score(rates, 1)[0] < ndtri(policy.alpha / 2))
