"""What became of the rows that were received, and what a reader should know of them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from evenhand.policy.holes import BY_DESIGN, UNACCOUNTED, Hole
from evenhand.policy.summaries import WEIGHT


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
    lost: tuple[pd.DataFrame, ...] = field(default=(), repr=False)
    """The contingency cells of the rows that holes took, each with its `reason`, its `WEIGHT` and
    the means of any amounts."""

    @property
    def audited(self) -> int:
        return self.received - self.excluded.total()

    def excluding(self, reason: str, rows: int, cells: pd.DataFrame | None = None) -> Self:
        """The one way for rows to leave. Unless that is by design, the verdict gets their `cells`,
        and without those it cannot be a pass."""
        lost = self.lost
        if rows and reason not in BY_DESIGN:
            unknown = pd.DataFrame({"n": [rows], "reason": UNACCOUNTED})
            lost += (unknown if cells is None else cells.assign(reason=reason),)
        return replace(self, excluded=self.excluded + Counter({reason: rows}), lost=lost)

    def for_sample(self, share: float) -> Self:
        """Where only a share of the rows is tested, the same share of the lost ones bears on it."""
        lost = (c.assign(**(share * c.filter(["n", WEIGHT]))) for c in self.lost)
        return replace(self, lost=tuple(lost))

    def remarking(self, remarks: Remarks) -> Self:
        return replace(self, remarks=self.remarks + remarks)
