"""What each drift check found, in words that go into reports and alerts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from evenhand.report import wording
from evenhand.statistics.shifts import LEAST_DAYS
from evenhand.statistics.splits import LEAST_PEOPLE

_TOO_SHORT = f"it needs {LEAST_DAYS} earlier days"
_NEEDS = {
    "parity": f"{_TOO_SHORT} with a parity, and {LEAST_PEOPLE} people in each group since",
    "volume": "it needs about two weeks of earlier days",
}
_WORDED: dict[str, Callable[[float], str]] = {"parity": wording.ratio, "volume": "{:,.0f}".format}


@dataclass(frozen=True)
class DriftCheck:
    kind: str
    subject: str
    was_checked: bool
    began: date | None
    ended: date | None
    levels: tuple[float, float] | None
    """Before and after it began."""
    interval: tuple[float, float] | None = None


def sentence(found: DriftCheck) -> str:
    if not found.was_checked:
        needs = _NEEDS.get(found.kind, f"{_TOO_SHORT}, and {LEAST_PEOPLE} people since")
        return f"{found.subject} was not checked: {needs}."
    if not found.began:
        return f"{found.subject} shows no clear shift."
    change = "shifted"
    if found.levels and not any(map(math.isnan, found.levels)):
        before, after = map(_WORDED.get(found.kind, wording.percent), found.levels)
        change = (
            f"{'rose' if found.levels[1] > found.levels[0] else 'fell'} from {before} to {after}"
        )
        change += f" (interval {wording.interval(*found.interval)})" if found.interval else ""
    back = f", and has been back at its old level since {found.ended}" if found.ended else ""
    return f"{found.subject} {change}, probably on {found.began}{back}."


def new_groups_sentence(attribute: str, new: str | int, day: date, earlier_days: int) -> str:
    """`new` is a group's name, or else the number of new groups that are too small to name."""
    if isinstance(new, str):
        return f"{new} ({attribute}) appeared on {day}, after {earlier_days} days without it."
    if new:
        return f"{wording.counted(new, 'rare value')} of {attribute} first appeared by {day}."
    if earlier_days < LEAST_DAYS:
        return f"{attribute} was not checked for new groups: {_TOO_SHORT}."
    return f"{attribute} has no new group."
