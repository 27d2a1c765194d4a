"""Missing data and strange decisions, which keep any test from giving a pass."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ConfigDict
from scipy.special import ndtri

from evenhand.policy.attributes import EVERYONE, Attribute, having
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import OWN, Summaries
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.intervals import parity_score
from evenhand.statistics.metrics import ALL_METRICS, METRICS
from evenhand.statistics.pairs import Pairs

_TOO_MANY = "more than the {limit} that max_unknown allows."
_SENTENCES = {
    "unknown_group": f"{{attribute}} is unknown for {{share}} of the rows, {_TOO_MANY}",
    "doubtful_group": "{attribute} is unknown or {detail} for {share} of the rows, "
    + _TOO_MANY
    + " If {detail} is a real group, name it under `merge`.",
    "unknown_people": f"{{attribute}} is unknown for {{share}} of people, {_TOO_MANY}",
    "unmatched": "{share} of the rows have no match in {attribute}, so “where” leaves them out: "
    + _TOO_MANY,
    "no_prediction": f"{{share}} of {{group}} ({{attribute}}) have no prediction, {_TOO_MANY}",
    "no_label": f"{{share}} of {{group}} ({{attribute}}) have no actual label, {_TOO_MANY}",
    "few_labels": f"The actual label is missing for {{share}} of the rows, {_TOO_MANY}",
    "no_labels": "Nobody has an actual label, so {detail} cannot be tested.",
    "no_scores": "{detail} cannot be tested: the candidate gives labels, not scores.",
    "all_selected": "The decisions are all on one side: everyone is selected. {detail}",
    "none_selected": "The decisions are all on one side: no one is selected. {detail}",
    "backwards": "The decisions run against the labels: their balanced accuracy is below a half, "
    "which is worse than a coin. {detail}",
    "recorded": "{detail}",
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Hole(Frozen):
    """One kind of missing data, and whom it is missing for. It is worded last."""

    kind: str
    attribute: str | None = None
    """Or the column or table that the data is missing from."""
    group: str | None = None
    period: str = OWN
    share: float = 0
    detail: str = ""

    @property
    def key(self) -> tuple[str, str | None, str | None, str]:
        """What stays the same from night to night."""
        return self.kind, self.attribute, self.group, self.period

    def sentence(self, policy: Policy) -> str:
        figures = {
            "share": f"{self.share:.{0 if self.group else 1}%}",
            "limit": f"{policy.max_unknown * 100:g}%",
        }
        text = _SENTENCES[self.kind].format(**vars(self) | figures)
        return text if self.period == OWN else f"On the days whose labels have come: {text}"


def holes_in(
    periods: Sequence[Summaries], attributes: Sequence[Attribute], policy: Policy, remedy: str
) -> list[Hole]:
    """What one model's counts show.

    Args:
        periods: Its summaries. The labels are those of the last.
        attributes: Those that are tested.
        policy: Its limits.
        remedy: What to check where the decisions are strange.
    """
    found: dict[tuple[str, str | None], Hole] = {}
    for summaries in periods:
        holes = [
            *_unknown_groups(summaries, attributes, policy),
            *_strange_decisions(summaries.group_stats(EVERYONE), policy, remedy),
            *(_missing_labels(summaries, policy) if summaries is periods[-1] else ()),
        ]
        for hole in holes:
            dated = hole.model_copy(update={"period": summaries.key.period})
            found.setdefault((hole.kind, hole.attribute), dated)
    return list(found.values())


def _unknown_groups(
    summaries: Summaries, attributes: Sequence[Attribute], policy: Policy
) -> Iterator[Hole]:
    for attribute in attributes:
        stats = summaries.group_stats(attribute)
        doubtful = stats.sizes[having(stats.groups, attribute.doubtful)].sum()
        if (share := (stats.unknown.sum() + doubtful) / summaries.rows) > policy.max_unknown:
            kind, like = "doubtful_group" if doubtful else "unknown_group", attribute.doubtful
            yield Hole(kind=kind, attribute=attribute.name, share=share, detail=" or ".join(like))


def _missing_labels(summaries: Summaries, policy: Policy) -> Iterator[Hole]:
    share = summaries.counts["n"][summaries.counts["actual"].isna()].sum() / summaries.rows
    if needing := [code for code in policy.all_metrics if ALL_METRICS[code].needs_labels]:
        if share == 1:
            yield Hole(kind="no_labels", share=share, detail=", ".join(needing))
        elif share > policy.max_unknown:
            yield Hole(kind="few_labels", share=share)


def _strange_decisions(everyone: GroupStats, policy: Policy, remedy: str) -> Iterator[Hole]:
    """Treating everyone alike, or the wrong way round, can make any rates equal."""
    (selected,), (rows,) = everyone.counted(METRICS["pp"])
    rates = Pairs(*everyone.fraction(METRICS["tprp"]), *everyone.fraction(METRICS["fprp"]))
    if selected in (0, rows):
        yield Hole(kind="all_selected" if selected else "none_selected", detail=remedy)
    elif rates.comparable[0] and parity_score(rates, 1)[0] < ndtri(policy.alpha / 2):
        yield Hole(kind="backwards", detail=remedy)
