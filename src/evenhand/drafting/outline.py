"""An audit's settings as they are worked out."""

from dataclasses import dataclass, field
from typing import Any

from evenhand.drafting import clues
from evenhand.drafting.profile import Column, Profile
from evenhand.drafting.questions import Question, Threshold
from evenhand.errors import listing
from evenhand.limits import SHARED_BY


@dataclass
class Outline:
    profile: Profile
    name: str
    roles: dict[str, Column] = field(default_factory=dict)
    positive: tuple[str, ...] = ()
    positive_is: str | None = None
    threshold: Threshold | None = None
    protected: dict[str, tuple[Column, dict[str, Any]]] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    scales: dict[str, clues.Scale] = field(default_factory=dict)
    factors: dict[str, list[str]] = field(default_factory=dict)
    suggestions: dict[str, Any] = field(default_factory=dict)
    """Settings that are written behind a #."""
    notes: list[str] = field(default_factory=list)
    guesses: dict[str, str] = field(default_factory=dict)
    """What was guessed and why, by the setting's place in the audit file."""

    @property
    def unused(self) -> list[Column]:
        used = {column.name for column in self.roles.values()}
        used |= {column.name for column, _ in self.protected.values()}
        return [column for column in self.profile.sampled if column.name not in used]

    def ask_for(self, role: str, text: str, *, optional: bool = False) -> Question:
        names = [column.name for column in clues.candidates(role, self.unused)]
        return Question(role, text, tuple(names), optional)

    def shared(self, column: Column) -> list[str]:
        """The labels that may be named, largest first. A rare one may be a person's own text."""
        people = column.people(self.roles.get("count"), self.roles.get("id"))
        return [label for label, number in people.items() if number >= SHARED_BY]

    def listing(self, column: Column) -> str:
        """A column's labels, for a message."""
        named = self.shared(column)
        rare = len(column.labels) - len(named)
        counted = f"{rare:,} rare value{'s' * (rare > 1)}" if rare else ""
        return " and ".join(filter(None, [listing(named) if named else "", counted]))
