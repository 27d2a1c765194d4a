"""The one place where a score becomes a decision."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from evenhand.statistics.pairs import Flags, Floats


@dataclass(frozen=True)
class Cutoff:
    """A score is positive when it is on this `side` of the `value`."""

    value: float
    side: Literal["at least", "above", "below"] = "at least"

    def decide(self, scores: "Floats") -> "Flags":
        """False for a missing score."""
        if self.side == "below":
            return scores < self.value
        return scores > self.value if self.side == "above" else scores >= self.value

    def __str__(self) -> str:
        return f"{self.side} {self.value:.12g}"


MODEL_CUTOFF = Cutoff(0.5, "above")
"""On the probabilities of a model that evenhand trains."""
