"""How a column becomes groups, and the values that stand where an answer should be."""

import re
from itertools import chain, pairwise
from typing import Self

import numpy as np
from pydantic import model_validator

from evenhand.errors import listing
from evenhand.labels import find_label, label_key, label_keys, label_text
from evenhand.readers.values import MISSING_WORDS
from evenhand.settings import Label, Settings, Several
from evenhand.statistics.pairs import Flags, Floats

_NO_ANSWER = re.compile(
    r"(\w|\d+|other( ethnic (groups?|background))?):? (not stated|not known|unknown|refused)"
    r"|((race|sex|gender|ethnicity|age|information|data) (is )?)?"
    r"(unknown|unk|unspecified|undisclosed|unreported|unavailable|undeclared|missing|refused|blank"
    r"|unanswered|withheld|opt(ed)? ?out|(please )?(select|choose)( one| an option| an answer)?\.*"
    r"|(not|no) (known|stated|given|specified|provided|available|applicable|reported|disclosed"
    r"|recorded|collected|declared|answered|answer|response|data|selection|self identified)"
    r"( by applicant.*)?"
    r"|(i )?(declined?|declines|refused?)( to .*)?|(i )?(do not|don't) know"
    r"|(i |i'd )?(would )?(prefers? not|rather not|cho?ose not)( .*)?"
    r"|(i )?(do|does|did)( not|n't) ((want|wish|care) .*|answer|disclose|say|respond|specify|state"
    r"|provide|report|self identify))"
)
# HMDA's classes for two applicants who differ, and for an answer in words of one's own.
_MIXED = {"joint", "free form text only"}
# Statistical agencies' codes for no answer: -1, -99, 0, 8, 97, 999 and the like.
_USUAL_CODE = re.compile(r"-\d+|0|([789])\1*|9+[6-8]")
_LARGE_CODES = (777, 888, 997, 998, 999, 7777, 8888, 9997, 9998, 9999, 99999)
_OLDEST = 130


class Protected(Settings):
    """A protected attribute. A bare value stands for `privileged`."""

    bare_key = "privileged"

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
    indicators: dict[Label, str] = {}
    """In place of one column: for each group, the column that says who is in it."""
    probabilities: dict[Label, str] = {}
    """In place of one column: for each group, the column of each person's chance of being in it."""
    area: str | None = None
    """With `probabilities`, the column of the places behind them, such as ZIP codes."""
    multiple: Label | None = None
    """The group of those who give several answers; "Several" by default."""
    override: dict[str, Several[Label]] = {}
    """Values of other columns that are the group, whatever this attribute's own column says."""
    birth_date: str | None = None
    """In place of a column of ages: they are taken at `columns.time`, or on the audited day."""

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        if sum(map(bool, (self.column, self.indicators, self.birth_date))) > 1:
            raise ValueError("give only one of `column`, `indicators` and `birth_date`")
        others = self.model_fields_set - {"privileged", "probabilities", "area"}
        if self.probabilities and any(getattr(self, key) for key in others):
            raise ValueError("`probabilities` take only `privileged` and `area`")
        if self.probabilities and not (self.probabilities.keys() > {self.privileged}):
            raise ValueError(
                "`probabilities` need a column for `privileged`, and for another group"
            )
        if self.area and not self.probabilities:
            raise ValueError("`area` needs `probabilities`")
        if (self.birth_date and not self.bands) or (self.indicators and self.bands):
            raise ValueError("`birth_date` needs `bands`, such as [40], and `indicators` take none")
        if any(low >= high for low, high in pairwise(self.bands)):
            raise ValueError("list the cut points of `bands` in rising order")
        names = [*self.band_names, *self.merge, *chain(*self.override.values())]
        if self.bands and not find_label(self.privileged, names):
            raise ValueError(f"`privileged` must be one of the bands: {listing(names)}")
        return self

    def names(self, label: str) -> bool:
        """Whether these settings make a group of the label."""
        named = [self.privileged, *self.merge, *chain(*self.override.values()), *self.probabilities]
        return bool(find_label(label, named))

    @property
    def several(self) -> str:
        return self.multiple or "Several"

    @property
    def band_names(self) -> list[str]:
        """The names of the bands, lowest first. A cut point belongs to the band above it."""
        cuts = [label_text(cut) for cut in self.bands]
        middle = [f"{low} to under {high}" for low, high in pairwise(cuts)]
        return [f"under {cuts[0]}", *middle, f"{cuts[-1]} and over"] if cuts else []


def is_placeholder(label: str) -> bool:
    """Whether a group's label says that no answer was given, as "Prefer not to say" does."""
    return bool(_NO_ANSWER.fullmatch(re.sub(r"[\s_-]+", " ", label_key(label)).strip("()[]<> ")))


def is_no_answer(label: str, settings: Protected) -> bool:
    return is_placeholder(label) and not settings.names(label)


def is_mixed(label: str) -> bool:
    """Whether it is a class of applications, as "Joint" is, and no group of people."""
    return label_key(label) in _MIXED


def may_be_missing(label: str) -> bool:
    """`NA` and `None` mostly mean an empty cell, but can be North America, or no religion."""
    return label_key(label) in label_keys(MISSING_WORDS)


def is_ordinary_code(value: str) -> bool:
    """Whether it is a number that one column may use for no answer, and another for a real one."""
    return value.isdecimal() and not _USUAL_CODE.fullmatch(value)


def are_codes(numbers: Floats, column: str, cuts: tuple[float, ...]) -> Flags:
    """Which of the numbers that are to be cut into bands are surely codes, and no amounts."""
    if min(cuts) <= 0:
        return np.zeros(len(numbers), dtype=bool)
    codes = np.isin(-numbers, (1, 2, 7, 8, 9, 77, 88, 97, 98, 99, *_LARGE_CODES))
    if max(cuts) < _OLDEST and "age" in re.split(r"[\W_]+", column.casefold()):
        return np.asarray((numbers < 0) | (numbers > _OLDEST))
    return np.asarray(codes | (np.isin(numbers, _LARGE_CODES) & (max(cuts) < _OLDEST)))
