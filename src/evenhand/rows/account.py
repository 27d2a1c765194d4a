"""What became of the rows that were received, and what a reader should know of them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

from evenhand.policy.holes import Hole


@dataclass(frozen=True)
class Remarks:
    warnings: tuple[str, ...] = ()
    """What puts the verdict in another light."""
    notes: tuple[str, ...] = ()
    """What was not done, and why."""
    holes: tuple[Hole, ...] = ()
    """Missing data that the counts cannot show."""

    def __add__(self, other: "Remarks") -> "Remarks":
        return Remarks(
            self.warnings + other.warnings,
            self.notes + other.notes,
            self.holes + other.holes,
        )

    def apart_from(self, other: "Remarks") -> "Remarks":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Remarks(*(tuple(text for text in own if text not in said) for own, said in pairs))


@dataclass(frozen=True)
class Account:
    """In rows, with `count` multiplied out: received = audited + excluded."""

    received: int = 0
    excluded: Counter[str] = field(default_factory=Counter)
    remarks: Remarks = Remarks()

    @property
    def audited(self) -> int:
        return self.received - self.excluded.total()

    def excluding(self, reason: str, rows: int) -> Self:
        return replace(self, excluded=self.excluded + Counter({reason: rows}))

    def remarking(self, remarks: Remarks) -> Self:
        return replace(self, remarks=self.remarks + remarks)
