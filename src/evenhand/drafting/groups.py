"""The protected attributes, and the group of each that the others are compared with."""

import re
from collections.abc import Iterator
from typing import Any

from evenhand.drafting import clues
from evenhand.drafting.outline import Choices, Outline, Question
from evenhand.drafting.profile import Column, Profile
from evenhand.errors import RefusedError, listing
from evenhand.limits import SHARED_BY
from evenhand.readers.headers import name_key
from evenhand.rows.protected import is_placeholder
from evenhand.rows.spec import COUNT_TABLE_COLUMNS

_RESERVED = re.compile("|".join(["_.*", *COUNT_TABLE_COLUMNS]), re.IGNORECASE)
_AGE_CUT = 40

Guesses = dict[str, tuple[Any, str]]
"""An attribute's settings, each with the reason for it if it is a guess."""
_HISPANIC = "Hispanic or Latino"


def draft_groups(outline: Outline, choices: Choices) -> Iterator[Question]:
    profile = outline.profile
    wanted = [_column_and_group(text, profile) for text in choices.protected]
    if not wanted:
        wanted = [(profile.column(c.name), "") for c in clues.attributes(outline.unused)]
        outline.notes += [
            f"Column {column.name!r} is not audited, as its cells do not all look like groups or "
            "ages. If it holds them, mend it or name it with --protected."
            for column in clues.overlooked(outline.unused)
        ]
        if not any(clues.is_race(column) for column, _ in wanted):
            _indicators(outline)
            _probabilities(outline)
        names = listing([*outline.protected, *(column.name for column, _ in wanted)])
        outline.guesses["protected"] = f"{names}, going by their names and contents"
    if not (wanted or outline.protected):
        yield outline.ask_for("protected", "Which columns hold protected groups?")
    for column, group in wanted:
        name = "age" if clues.is_birth_date(column) else column.name
        guesses = _bands(column, group, outline) or _groups(column, group, outline)
        if _RESERVED.fullmatch(name):
            name, guesses["column"] = f"{name.lstrip('_')} group", (name, "")
        _add(name, column, guesses, outline)


def _add(name: str, column: Column, guesses: Guesses, outline: Outline) -> None:
    is_race = "indicators" in guesses or clues.is_race(column)
    if "indicators" in guesses or {*column.labels} - {*column.groups}:
        several = "Two or more races" if is_race else "Several"
        guesses["multiple"] = several, f"{several!r}, for those who give several answers"
    if is_race and (origin := clues.hispanic_origin(outline.profile.sampled)):
        other, answers = outline.profile.column(origin[0].name), origin[1]
        if answers := [answer for answer in answers if answer in outline.shared(other)]:
            why = f"{_HISPANIC} in {other.name!r} stands in place of race, as on US forms"
            guesses["override"] = {other.name: answers}, why
            if answers != [_HISPANIC]:
                guesses["merge"] = {_HISPANIC: answers}, ""
    outline.protected[name] = column, {key: value for key, (value, _) in guesses.items()}
    outline.guesses |= {f"protected.{name}.{k}": why for k, (_, why) in guesses.items() if why}


def _indicators(outline: Outline) -> None:
    if boxes := {race: column.name for race, column in clues.indicators(outline.unused).items()}:
        usual = clues.usual_reference(list(boxes)) or next(iter(boxes))
        guesses: Guesses = {
            "privileged": (usual, f"{usual!r}, the usual reference"),
            "indicators": (boxes, f"{listing(boxes.values())}, one for each race"),
        }
        _add("race", outline.profile.column(boxes[usual]), guesses, outline)


def _probabilities(outline: Outline) -> None:
    if "race" in outline.protected or not (found := clues.probabilities(outline.unused)):
        return
    usual, names = (
        clues.usual_reference(list(found)) or next(iter(found)),
        {race: c.name for race, c in found.items()},
    )
    guesses: Guesses = {
        "privileged": (usual, f"{usual!r}, the usual reference"),
        "probabilities": (names, f"{listing(names.values())}, which add up"),
    }
    if area := clues.area(outline.unused):
        guesses["area"] = area.name, f"{area.name!r}, as the places behind the probabilities"
    outline.protected["race"] = found[usual], {key: value for key, (value, _) in guesses.items()}
    outline.guesses |= {f"protected.race.{key}": why for key, (_, why) in guesses.items()}


def _column_and_group(text: str, profile: Profile) -> tuple[Column, str]:
    """Split COLUMN=GROUP, where either half may hold an equals sign of its own."""
    names = set(map(name_key, profile.names))
    cuts = [len(text), *(sign.start() for sign in re.finditer("=", text))]
    cut = next((cut for cut in cuts if name_key(text[:cut]) in names), min(cuts))
    return profile.column(text[:cut]), text[cut + 1 :].strip()


def _bands(column: Column, group: str, outline: Outline) -> Guesses:
    band = re.fullmatch(r"under (\d+(?:\.\d+)?)|(\d+(?:\.\d+)?) and over", group)
    guesses: Guesses
    if clues.is_birth_date(column):
        cut = float(band[1] or band[2]) if band else _AGE_CUT
        return {
            "birth_date": (column.name, f"{column.name!r}, for the age at each decision"),
            "bands": ([cut], "" if band else f"a cut at {_AGE_CUT}, as in US age law"),
            "privileged": (group or f"under {_AGE_CUT}", ""),
        }
    if band and column.holds_amounts and not column.label(group):
        guesses = {"privileged": (group, ""), "bands": ([float(band[1] or band[2])], "")}
    elif not group and (clues.is_age(column) or clues.spreads_like_ages(column)):
        has_young = ((column.numbers >= 0) & (column.numbers < _AGE_CUT)).any()
        privileged = f"under {_AGE_CUT}" if has_young else f"{_AGE_CUT} and over"
        guesses = {
            "privileged": (privileged, f"{privileged!r}, the usual reference"),
            "bands": ([_AGE_CUT], f"a cut at {_AGE_CUT}, as in US age law"),
        }
    else:
        return {}
    shared = outline.shared(column)
    codes = [label for label in shared if is_placeholder(label)]
    codes += clues.impossible_ages(shared) if clues.is_age(column) else []
    return guesses | ({"unknown": (codes, f"{listing(codes)} is no amount")} if codes else {})


def _groups(column: Column, group: str, outline: Outline) -> Guesses:
    shared = outline.shared(column)
    unknown = [label for label in clues.unknown_groups(shared) if label != column.label(group)]
    groups = [label for label in shared if label not in unknown and label in column.groups]
    if not column.labels:
        raise RefusedError(
            f"Column {column.name!r} is empty or has too many values to hold groups. "
            "To cut numbers into two bands, write --protected 'COLUMN=under 40'."
        )
    privileged: tuple[str | None, str]
    if group:
        privileged = column.label(group), ""
    elif usual := clues.usual_reference(groups or column.labels):  # A word of ours, and no one's.
        privileged = usual, f"{usual!r}, the usual reference"
    elif groups:
        privileged = groups[0], f"{groups[0]!r}, the largest group"
    else:
        raise RefusedError(
            f"No group in column {column.name!r} has {SHARED_BY} people. "
            "Name the one to compare with, as --protected COLUMN=GROUP."
        )
    if privileged[0] is None:
        raise RefusedError(
            f"Column {column.name!r} has no group {group!r}, only {outline.listing(column)}."
        )
    guesses: Guesses = {"privileged": privileged}
    return guesses | ({"unknown": (unknown, f"{listing(unknown)} is no group")} if unknown else {})
