"""How a column becomes the groups of a protected attribute."""

from itertools import pairwise
from typing import Any, Self

from pydantic import model_validator

from evenhand.errors import listing
from evenhand.labels import find_label, label_text
from evenhand.settings import Label, Settings, Several


class Protected(Settings):
    """A protected attribute. A bare value stands for `privileged`."""

    privileged: Label
    """The group that the others are compared with."""
    column: str | None = None
    """The column to read, when it is not named like the attribute."""
    unknown: Several[Label] = ()
    """Values that mean the group is not known."""
    merge: dict[Label, Several[Label]] = {}
    """For a group's name, the other spellings that belong to it."""
    bands: Several[float] = ()
    """Cut points: [40] gives the groups "under 40" and "40 and over"."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_value(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"privileged": given}

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        if any(low >= high for low, high in pairwise(self.bands)):
            raise ValueError("list the cut points of `bands` in rising order")
        names = [*self.band_names, *self.merge]
        if self.bands and not find_label(self.privileged, names):
            raise ValueError(f"`privileged` must be one of the bands: {listing(names)}")
        return self

    def names(self, label: str) -> bool:
        """Whether these settings make a group of the label."""
        return bool(find_label(label, [self.privileged, *self.merge]))

    @property
    def band_names(self) -> list[str]:
        """The names of the bands, lowest first. A cut point belongs to the band above it."""
        cuts = [label_text(cut) for cut in self.bands]
        middle = [f"{low} to under {high}" for low, high in pairwise(cuts)]
        return [f"under {cuts[0]}", *middle, f"{cuts[-1]} and over"] if cuts else []
