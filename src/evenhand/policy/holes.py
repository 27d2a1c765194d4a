"""The record of missing data, and its words. `missing_data` finds it."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from evenhand.plain_text import counted
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import OWN
from evenhand.statistics.pairs import Floats

BY_DESIGN = frozenset(
    ["outside_window", "filtered", "day_in_another_file", "preview", "champion_trained_on"]
)
UNACCOUNTED = "unaccounted"
LEAST_UNKNOWN_GROUP = 0.02
"""From this share of everyone, the people of unknown group must themselves not fail."""

_TOO_MANY = "more than the {limit} that max_unknown allows."
_IF_COUNTED = "Counted, they could put {detail} outside the band."
_FIND_GROUPS = (
    "Find their {attribute}. If its absence is known to be harmless, record why in "
    "`policy.accept`, for the group (unknown)."
)
_FILL_IN = "Fill in the {attribute} of more of them."
_FIND_LABELS = "Supply their outcomes, or test only what needs none of them."
_CHECK_SIDE = "{detail}"


class _Words(NamedTuple):
    missing: str
    remedy: str


_WORDS = {
    "unknown_group": _Words(
        f"{{attribute}} is unknown for {{share}} of the rows, {_TOO_MANY}", _FILL_IN
    ),
    "doubtful_group": _Words(
        f"{{attribute}} is unknown or {{detail}} for {{share}} of the rows, {_TOO_MANY}",
        "If {detail} is a real group, name it under `merge`.",
    ),
    "unknown_people": _Words(
        f"{{attribute}} is unknown for {{share}} of people, {_TOO_MANY}", _FILL_IN
    ),
    "unlike_unknown": _Words(
        "{rows} ({share}) have no {attribute}, and fared unlike the others{fared}. "
        "That could hide a gap in {detail}.",
        _FIND_GROUPS,
    ),
    "unlike_stratum": _Words(
        "{rows} ({share}) have no {attribute}, and the groups differ in how many and in how they "
        "fared. That could hide a gap in one {attribute}.",
        _FILL_IN,
    ),
    "unmatched": _Words(
        "{share} of the rows have no match in {attribute}, so “where” leaves them out: "
        + _TOO_MANY,
        "Check the join's key, and that its table is complete.",
    ),
    "unclaimed": _Words(
        "{share} of the decisions in {attribute} belong to no row of the data, and their people "
        "may have been given its “otherwise”: " + _TOO_MANY,
        "Mend the join's keys, or keep only the audited people's decisions in that table.",
    ),
    "no_prediction": _Words(
        f"{{share}} of {{group}} ({{attribute}}) have no prediction, {_TOO_MANY}",
        "Supply their decisions.",
    ),
    "no_decision": _Words(
        "{rows} ({share}{whose}) have no decision, some groups more often than others. "
        + _IF_COUNTED,
        "Supply their decisions.",
    ),
    "empty_filter": _Words(
        "{rows} ({share}{whose}) are left out only because a column under “where” is empty. "
        + _IF_COUNTED,
        "Fill that column in, or leave those rows out of the export if they do not belong.",
    ),
    "no_weight": _Words(
        f"{{rows}} ({{share}}{{whose}}) have a weight of 0. {_IF_COUNTED}",
        "Give them weights, or leave them out with `where` if they do not belong.",
    ),
    "no_time": _Words(
        f"{{rows}} ({{share}}{{whose}}) have no date. {_IF_COUNTED}", "Supply their dates."
    ),
    "left_out": _Words(
        f"{{rows}} ({{share}}{{whose}}) are left out for want of data. {_IF_COUNTED}",
        "Supply what they lack: see “Rows”.",
    ),
    "incomplete_pairs": _Words(
        "Pairs that lack a row, its decision, its {attribute} or an id of their own: {size:,} "
        "({share}). They could hide more flips than max_flips allows.",
        "Supply what those pairs lack.",
    ),
    "unaccounted": _Words("Nothing is known of {rows} that were left out.", "Please report this."),
    "shared_id": _Words(
        "The {rows} of {group} ({attribute}) have so few ids that the group is too small to judge.",
        "If an id stands for a missing one, list it under `unknown`.",
    ),
    "few_labels": _Words(
        f"The actual label is missing for {{share}} of those {{detail}}, {_TOO_MANY}", _FIND_LABELS
    ),
    "no_label": _Words(
        "{share} of {group} ({attribute}) who were {detail} have no actual label, " + _TOO_MANY,
        _FIND_LABELS,
    ),
    "unlike_labels": _Words(
        "{rows} ({share}) have no actual label, some groups more often than others. " + _IF_COUNTED,
        _FIND_LABELS,
    ),
    "no_labels": _Words("Nobody has an actual label, so {detail} cannot be tested.", _FIND_LABELS),
    "not_matured": _Words(
        "{group} ({attribute}) has too few people to be judged, though it has enough now.",
        "Check those days' data, or wait until more of that group's labels have come.",
    ),
    "no_scores": _Words(
        "{detail} cannot be tested: the candidate gives labels, not scores.", "Give its scores."
    ),
    "no_side": _Words(
        "By the share with a negative decision, {detail} would fail.",
        "Say with `positive_is` whether a positive decision is good or bad for the person.",
    ),
    "all_selected": _Words("The decisions are all on one side: everyone is selected.", _CHECK_SIDE),
    "none_selected": _Words("The decisions are all on one side: no one is selected.", _CHECK_SIDE),
    "backwards": _Words(
        "The decisions run against the labels: their balanced accuracy is below a half, which is "
        "worse than a coin.",
        _CHECK_SIDE,
    ),
    "blank_control": _Words(
        "{rows} ({share}) have no {attribute}, and being blank accounts for part of the gap. "
        "If it did not, {detail} could lie outside the band.",
        "Fill that in, with a value such as “none” where that is what a blank means.",
    ),
    "zero_amount": _Words(
        "{rows} ({share}) have a {attribute} of 0, some groups more often than others. Without "
        "them, {detail} could lie outside the band.",
        "If 0 stands for a missing amount, list it under `unknown`. If it is real, list "
        "{attribute} under `numeric`.",
    ),
    "copied_amount": _Words(
        "The control {attribute} all but copies the amount, so it would account for any gap.",
        "Remove it from `controls`.",
    ),
    "no_area": _Words(
        "{attribute} is estimated without areas, so a gap by place could hide a gap by group.",
        "Name the places behind the probabilities, such as ZIP codes, as its `area`.",
    ),
    "one_area": _Words(
        "One area of {attribute} dwarfs any other, so a gap by place could hide a gap by group.",
        "Name finer places as its `area`, and list a value that stands for none under `unknown`.",
    ),
    "tied_scores": _Words(
        "Ties for the last place add {rows} to the shortlists, {share} of those on them. The "
        "scores do not say who got the places.",
        "Give finer scores, or the decisions that were made as `columns.prediction`.",
    ),
    "constant": _Words("Everyone has the same amount.", "Check that it is the right column."),
    "recorded": _Words("{detail}", ""),
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Hole(Frozen):
    """One kind of missing data, and whom it is missing for. It is worded last."""

    kind: str
    attribute: str | None = None
    """Or the column or table that the data is missing from."""
    has_area: bool = False
    """Whether the attribute is estimated within areas, and so is unknown without one."""
    group: str | None = None
    period: str = OWN
    model: str | None = None
    """The one model that it concerns, if not all."""
    size: int = 0
    """In rows."""
    share: float = 0
    rate: float | None = None
    """The share of them with a positive decision, where that is known and may be shown."""
    detail: str = ""
    stops_pass: bool = True

    @property
    def key(self) -> tuple[str, str | None, str | None, str]:
        """What stays the same from night to night."""
        return self.kind, self.attribute, self.group, self.period

    def sentence(self, policy: Policy) -> str:
        """What is missing, and what would settle it."""
        return f"{self.missing(policy)} {self.remedy(policy)}".rstrip()

    def missing(self, policy: Policy) -> str:
        text = self._filled(0, policy)
        return text if self.period == OWN else f"On the days whose labels have come: {text}"

    def remedy(self, policy: Policy) -> str:
        return self._filled(1, policy)

    def _filled(self, part: int, policy: Policy) -> str:
        figures = {
            "rows": counted(self.size, "row"),
            "attribute": f"{self.attribute}{' or area' if self.has_area else ''}",
            "share": f"{self.share:.{0 if self.group else 1}%}",
            "whose": f" of {self.group}" if self.group else "",
            "limit": f"{policy.max_unknown * 100:g}%",
            "fared": "" if self.rate is None else f": {self.rate:.1%} had a positive decision",
        }
        return _WORDS[self.kind][part].format(**vars(self) | figures)


class Restored(NamedTuple):
    """What a hole may hide, were its people all on the low side, and all on the high."""

    hole: Hole
    added: Floats
    """By side, and last by group: the rows of a rate's two parts, or the move of a mean."""
    is_anyones: bool = False
    """Whether each group's figures are what it would get, were it alone to get them all."""
