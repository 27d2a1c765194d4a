"""An audit's settings as they are worked out, from what the user has chosen and the data shows."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import pandas as pd

from evenhand.drafting import clues
from evenhand.drafting.profile import Column, Profile
from evenhand.errors import RefusedError, listing
from evenhand.limits import SHARED_BY
from evenhand.readers.headers import name_key
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.outcomes import label_listing
from evenhand.rows.shortlist import Shortlist

_ROLES = ("target", "prediction", "score", "amount", "count", "id", "time", "weight", "cluster")
_RIVALS = {"score": "prediction", "id": "count", "weight": "count"}

_MOST_SUGGESTED = 10


@dataclass(frozen=True)
class Choices:
    """The flags of `evenhand init`. None leaves a column to be guessed; "" says there is none."""

    name: str | None = None
    target: str | None = None
    prediction: str | None = None
    score: str | None = None
    amount: str | None = None
    id: str | None = None
    time: str | None = None
    count: str | None = None
    weight: str | None = None
    cluster: str | None = None
    pair: str | None = None
    positive: Sequence[str] = ()
    positive_is: str | None = None
    more_is: str | None = None
    max_difference: str | None = None
    threshold: Cutoff | Shortlist | None = None
    protected: Sequence[str] = ()
    features: Sequence[str] = ()
    controls: Sequence[str] = ()
    search: Sequence[str] = ()

    def answered(self, flag: str, answer: str, columns: Sequence[str] = ()) -> Self:
        """These choices with one more, as it was typed."""
        value: Any = answer
        if flag == "threshold":
            value = _threshold(answer)
        elif flag == "positive":
            value = (answer,)
        elif flag in ("positive-is", "more-is"):
            value = answer.casefold()
            if value not in ("good", "bad", ""):
                raise RefusedError("Answer good or bad, or press Enter to leave it open.")
        elif flag in ("protected", "features"):
            value = split_names([answer], columns)
        return replace(self, **{flag.replace("-", "_"): value})


@dataclass(frozen=True)
class Question:
    flag: str
    text: str
    candidates: tuple[str, ...] = ()
    optional: bool = False

    def __str__(self) -> str:
        return self.text + (f" Candidates: {listing(self.candidates)}." if self.candidates else "")


def split_names(texts: Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    """Names between commas. A comma within a `known` name, or in double quotes, is part of it."""
    with_comma = {tuple(map(name_key, name.split(","))): name for name in known if "," in name}
    lengths = sorted(set(map(len, with_comma)), reverse=True)
    names = []
    for text in texts:
        parts = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
        while parts:
            runs = (tuple(map(name_key, parts[:length])) for length in lengths)
            run = next((run for run in runs if run in with_comma), ())
            names.append(with_comma.get(run, parts[0].strip()))
            del parts[: len(run) or 1]
    return tuple(filter(None, names))


def _threshold(text: str) -> Cutoff | Shortlist:
    if top := re.fullmatch(r"\s*top +([1-9]\d*)(?: +within +(.+?))?\s*", text, re.IGNORECASE):
        return Shortlist(top=int(top[1]), within=top[2])
    digits, is_below = re.subn(r"^\s*(below|under|<)", "", text, flags=re.IGNORECASE)
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise RefusedError("The threshold must be a number, such as 0.5, 'below 0.5' or 'top 3'.")
    return Cutoff(number, "below" if is_below else "at least")


@dataclass
class Outline:
    profile: Profile
    name: str
    roles: dict[str, Column] = field(default_factory=dict)
    positive: tuple[str, ...] = ()
    positive_is: str | None = None
    more_is: str | None = None
    policy: dict[str, Any] = field(default_factory=lambda: {"metrics": ["pp"], "band": [0.8, 1.25]})
    threshold: Cutoff | Shortlist | None = None
    stages: Sequence[str] | dict[str, Any] = field(default_factory=list)
    unknown: list[str] | dict[str, list[str]] = field(default_factory=list)
    protected: dict[str, tuple[Column, dict[str, Any]]] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    scales: dict[str, dict[str, Any]] = field(default_factory=dict)
    factors: dict[str, list[str]] = field(default_factory=dict)
    suggestions: dict[str, Any] = field(default_factory=dict)
    """Settings that are written behind a #."""
    notes: list[str] = field(default_factory=list)
    guesses: dict[str, str] = field(default_factory=dict)
    """What was guessed and why, by the setting's place in the audit file."""

    @property
    def unused(self) -> list[Column]:
        used = {column.name for column in self.roles.values()}
        used.update(self.stages)
        for column, given in self.protected.values():
            used |= {column.name, *given.get("indicators", {}).values(), *given.get("override", ())}
            used |= {*given.get("probabilities", {}).values(), given.get("area", "")}
        return [column for column in self.profile.sampled if column.name not in used]

    def ask_for(self, role: str, text: str, *, optional: bool = False) -> Question:
        names = [column.name for column in clues.candidates(role, self.unused)]
        return Question(role, text, tuple(names), optional)

    def people(self, column: Column) -> dict[str, int]:
        return column.people(self.roles.get("count"), self.roles.get("id"))

    def shared(self, column: Column) -> list[str]:
        """The labels that may be named, largest first. A rare one may be a person's own text."""
        return [label for label, number in self.people(column).items() if number >= SHARED_BY]

    def listing(self, column: Column) -> str:
        return label_listing(self.people(column))


def assign_roles(outline: Outline, choices: Choices) -> None:
    profile, roles = outline.profile, outline.roles
    given = {role: getattr(choices, role) for role in (*_ROLES, "pair")}
    roles |= {role: profile.column(name) for role, name in given.items() if name}
    decided = choices.prediction or choices.score or choices.features or choices.amount
    ruled_out = {
        "prediction": decided or choices.threshold is not None,
        "score": decided,
        "target": choices.amount,
        "amount": decided or choices.target or choices.positive or choices.threshold is not None,
        "id": choices.count,
        "count": choices.features or choices.weight or choices.cluster or choices.id,
    }
    for role in _ROLES:
        if given[role] is not None or ruled_out.get(role) or _RIVALS.get(role) in roles:
            continue
        if role == "amount" and roles.keys() & {"target", "prediction", "score"}:
            continue
        column = clues.evident(role, outline.unused)
        if column and _bears_out(role, profile.column(column.name), profile):
            roles[role] = profile.column(column.name)
            why = "the one column of dates" if role == "time" else "going by its name and contents"
            outline.guesses[f"columns.{role}"] = f"{column.name!r}, {why}"
    if (count := roles.get("count")) and count.batch.bad_counts(count.name).any():
        raise RefusedError(
            f"Column {count.name!r} has cells that count no whole people. Mend them."
        )
    if (time := roles.get("time")) and time.batch.days(time.name).unreadable.any():
        raise RefusedError(
            f"Column {time.name!r} has cells that are not dates. Mend them or give --date-format."
        )


def _bears_out(role: str, column: Column, profile: Profile) -> bool:
    """A count must sit in a table of labels, and no guess may get the run refused."""
    if role == "count":
        others = [other for other in profile.sampled if other.name != column.name]
        labels = pd.DataFrame({o.name: o.batch.labels(o.name) for o in others if o.labels})
        # Row numbers or percentages may stand beside the labels, if those never repeat.
        return labels.shape[1] == len(others) or (
            labels.shape[1] > 1 and not labels.duplicated().any()
        )
    if role == "weight":
        return bool((column.numbers > 0).all())
    try:
        return role != "time" or not column.batch.days(column.name).unreadable.any()
    except RefusedError:
        return False


def draft_factors(outline: Outline, choices: Choices) -> None:
    """Only the user knows which factors are legitimate, so without a flag they are suggestions."""
    profile = outline.profile
    items = {item for scale in outline.scales.values() for item in scale["items"]}
    factors = clues.factors([column for column in outline.unused if column.name not in items])
    numbers_first = sorted(
        factors, key=lambda column: column.kind != "number" or column.reading == "code"
    )
    for key, suited in ("controls", numbers_first), ("search", numbers_first[::-1]):
        if given := split_names(getattr(choices, key), profile.names):
            outline.factors[key] = [profile.column(name).name for name in given]
        elif suited:
            first = suited[:_MOST_SUGGESTED]
            outline.suggestions[key] = [column.name for column in factors if column in first]
    used = dict.fromkeys(chain(*outline.factors.values(), outline.features))
    columns = [profile.column(name) for name in used if name not in outline.scales]
    for column in (column for column in columns if column.kind == "number"):
        if column.reading is None:
            outline.suggestions.setdefault("categorical", []).append(column.name)
        elif column.reading == "code":
            outline.factors.setdefault("categorical", []).append(column.name)
            outline.guesses["categorical"] = f"{listing(outline.factors['categorical'])}, as codes"
