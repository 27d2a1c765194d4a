"""People, decisions and outcomes in an audit's own `wording`, or else by their columns."""

import re
from dataclasses import dataclass
from typing import Any, Self

from evenhand.audit_file.schema import Wording
from evenhand.labels import INTERSECTION_JOINER, label_key
from evenhand.plain_text import counted
from evenhand.policy.results import SMALL_GROUPS
from evenhand.report.wording import amount, percent, ratio
from evenhand.statistics.metrics import ALL_METRICS, IMPACT
from evenhand.store.manifest import Manifest

# Up to three words with no digit, such as "Female". "0 people" and "the no rate" would mislead.
_WORDS = re.compile(r"[^\W\d]{3,}(?:[ /'-][^\W\d]+){0,2}")
_ANSWERS = frozenset({"yes", "1", "0", "none", "other", "others", "all", "some", "many", "few"})
_SEXES = {
    **dict.fromkeys(["female", "woman", "women"], "women"),
    **dict.fromkeys(["male", "man", "men"], "men"),
}
_Side = tuple[float | None, str]


@dataclass(frozen=True)
class Phrases:
    """`positive` to `no_outcome` each complete "12% of applicants ..." and "those who ..."."""

    noun: str
    positive: str
    negative: str
    outcome: str
    no_outcome: str
    amount: str = "amount"
    unit: str = ""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        given = Wording.model_validate(manifest.audit.get("wording", {}))
        positive, negative = _decisions(manifest)
        if given.positive:
            positive, negative = f"were {given.positive}", f"were not {given.positive}"
        target = f"“{manifest.audit['columns']['target']} = {manifest.positive}”"
        no_outcome = f"had not {given.outcome}" if given.outcome else f"did not have {target}"
        return cls(
            given.people,
            positive,
            f"were {given.negative}" if given.negative else negative,
            given.outcome or f"had {target}",
            given.no_outcome or no_outcome,
            given.amount or manifest.audit["columns"].get("amount") or "",
            given.unit or "",
        )

    def people(self, number: int) -> str:
        return counted(number, "person", self.noun)

    def members(self, attribute: str, group: str | None) -> str:
        """The people of a group. None is a group that is too small to name."""
        if group is None:
            return f"{self.noun} in a small group by {attribute}"
        if group == SMALL_GROUPS:
            return f"{self.noun} in the small groups by {attribute}"
        if reads_as_name(group):
            # With the joiner, "Black & Female applicants" would read as two groups.
            parts, noun = group.split(INTERSECTION_JOINER), self.noun
            if noun == "people" and len(sex := [p for p in parts if label_key(p) in _SEXES]) == 1:
                parts.remove(sex[0])
                noun = _SEXES[label_key(sex[0])]
            return " ".join([*parts, noun])
        return f"{self.noun} whose {attribute} is “{group}”"

    def compared(self, metric: str, one: _Side, other: _Side) -> str:
        """Two sides' rates, each with its people, as a clause."""
        if ALL_METRICS[metric].is_of_amounts:
            name = f"mean {self.amount}" if metric == "mean" else ALL_METRICS[metric].rate_name
            first, second = (f"{self.figure(metric, x)} for {who}" for x, who in (one, other))
            return f"the {name} is {first}, against {second}"
        among, event = self.rate(metric) or (None, self.positive)
        first, second = (self.figure(metric, rate) for rate, _ in (one, other))
        clause = f"{first} of {one[1]} {event}, against {second} of {other[1]}"
        return f"among those who {among}, {clause}" if among else clause

    def figure(self, metric: str, value: float | None) -> str:
        if ALL_METRICS[metric].is_of_amounts:
            return ratio(value) if metric == "bias" else self.money(value)
        if not self.is_share(metric):
            return ratio(value)
        # An estimated rate may lie past its limits.
        return percent(value and min(max(value, 0), 1))

    def is_share(self, metric: str) -> bool:
        return metric == IMPACT.code or bool(self.rate(metric))

    def money(self, value: float | None) -> str:
        return amount(value, self.unit)

    def gap(self, test: Any) -> str:
        """Of a row with a `difference` and a `parity`: "$1.88 (19.3%) less"."""
        share = "" if test.parity is None else f" ({percent(abs(test.parity - 1))})"
        return (
            f"{self.money(abs(test.difference))}{share} {'less' if test.difference < 0 else 'more'}"
        )

    def rate(self, metric: str) -> tuple[str | None, str] | None:
        """Whom a metric is among, unless everyone, and what befell them. None if it is no share."""
        return {
            "pp": (None, self.positive),
            "flips": (None, self.positive),
            "rrp": (None, self.negative),
            "scoring": (None, "scored on the good side of the median"),
            "ap": (None, "were predicted correctly"),
            "tprp": (self.outcome, self.positive),
            "fnrp": (self.outcome, self.negative),
            "fprp": (self.no_outcome, self.positive),
            "sp": (self.no_outcome, self.negative),
            "prp": (self.positive, self.outcome),
            "npvp": (self.negative, self.no_outcome),
        }.get(metric)


def group_name(group: str | None) -> str:
    """In quotation marks, unless it reads as a name."""
    return str(group) if group is None or reads_as_name(group) else f"“{group}”"


def reads_as_name(group: str) -> bool:
    """Whether a label makes sense in a sentence without its attribute's name."""
    parts = group.split(INTERSECTION_JOINER)
    return all(_WORDS.fullmatch(part) and label_key(part) not in _ANSWERS for part in parts)


def is_ranked(manifest: Manifest) -> bool:
    return isinstance(threshold := manifest.audit.get("threshold"), dict) and "top" in threshold


def _decisions(manifest: Manifest) -> tuple[str, str]:
    column, cutoff = (
        manifest.audit["columns"]["prediction"],
        manifest.run_parameters and manifest.run_parameters.cutoff,
    )
    if manifest.median_score is not None:
        return "scored above the median", "did not score above the median"
    if is_ranked(manifest):
        return "were shortlisted", "were not shortlisted"
    if manifest.audit.get("stages") and manifest.kind == "audit":
        return "passed every stage", "did not pass every stage"
    if manifest.kind == "check":  # Each model has a column, and perhaps a cut-off, of its own.
        column = cutoff = None
    if cutoff and not column:
        return f"scored {cutoff}", f"did not score {cutoff}"
    label = (
        f"marked “{column} = {manifest.positive}”" if column else f"predicted “{manifest.positive}”"
    )
    return f"were {label}", f"were not {label}"
