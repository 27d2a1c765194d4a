"""From the user's choices and the data's clues to the settings of an audit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from evenhand.audit_file.schema import COUNT_TABLE_COLUMNS
from evenhand.drafting import clues
from evenhand.drafting.profile import Column, Profile
from evenhand.drafting.questions import Choices, Question, UnansweredError
from evenhand.errors import RefusedError, listing
from evenhand.labels import label_key, label_text, opposite_key
from evenhand.readers.headers import name_key
from evenhand.rows.outcomes import affirmative
from evenhand.urls import without_credentials

_ROLES = ("target", "prediction", "score", "id", "time", "count")
_RESERVED = re.compile("|".join(["_.*", *COUNT_TABLE_COLUMNS]), re.IGNORECASE)
_AGE_CUT = 40


@dataclass
class Outline:
    """An audit's settings as they are worked out."""

    name: str = ""
    roles: dict[str, Column] = field(default_factory=dict)
    positive: str = ""
    threshold: float | None = None
    protected: dict[str, tuple[Column, dict[str, Any]]] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    scales: dict[str, clues.Scale] = field(default_factory=dict)
    guesses: dict[str, str] = field(default_factory=dict)
    """What was guessed and why, by the setting's place in the audit file."""


def make_outline(profile: Profile, choices: Choices) -> Outline:
    """Settle everything, or raise UnansweredError with all that only the user can say."""
    if profile.may_lack_header and not (choices.protected or clues.attributes(profile.sampled)):
        raise RefusedError(
            "The first row looks like values, not names. Add a header; or, if that row is one, "
            "name a column of groups with --protected."
        )
    outline = Outline(name=choices.name or _name(profile.data))
    _assign_roles(outline, profile, choices)
    questions = [
        *_settle_groups(outline, profile, choices),
        *_settle_decisions(outline, profile, choices),
        *_settle_positive(outline, choices),
    ]
    if questions:
        raise UnansweredError(questions)
    return outline


def _name(data: str) -> str:
    stem = PurePath(without_credentials(data)).name.split(".")[0]
    return re.sub(r"[^\w -]+", "", stem).strip(" -")[:100] or "audit"


def _assign_roles(outline: Outline, profile: Profile, choices: Choices) -> None:
    given = {role: getattr(choices, role) for role in _ROLES}
    outline.roles = {role: profile.column(name) for role, name in given.items() if name}
    decided = choices.prediction or choices.score or choices.features
    ruled_out = {
        "prediction": decided or choices.threshold is not None,
        "score": decided,
        "id": choices.count,
        "count": choices.features,
    }
    rivals = {"score": "prediction", "count": "id"}
    for role in _ROLES:
        if given[role] is not None or ruled_out.get(role) or rivals.get(role) in outline.roles:
            continue
        column = clues.evident(role, _unused(outline, profile))
        if column and _bears_out(role, profile.column(column.name), profile):
            outline.roles[role] = profile.column(column.name)
            why = "the one column of dates" if role == "time" else "going by its name and contents"
            outline.guesses[f"columns.{role}"] = f"{column.name!r}, {why}"
    if (time := outline.roles.get("time")) and time.cells.days(time.name).unreadable.any():
        raise RefusedError(
            f"Column {time.name!r} has cells that are not dates. Mend them or give --date-format."
        )


def _bears_out(role: str, column: Column, profile: Profile) -> bool:
    """A count must sit in a table of labels, and a guessed time must not get the run refused."""
    if role == "count":
        return all(other.labels for other in profile.sampled if other.name != column.name)
    try:
        return role != "time" or not column.cells.days(column.name).unreadable.any()
    except RefusedError:
        return False


def _unused(outline: Outline, profile: Profile) -> list[Column]:
    used = {column.name for column in outline.roles.values()}
    used |= {column.name for column, _ in outline.protected.values()}
    return [column for column in profile.sampled if column.name not in used]


def _ask(
    role: str, text: str, outline: Outline, profile: Profile, *, optional: bool = False
) -> Question:
    names = [column.name for column in clues.candidates(role, _unused(outline, profile))]
    return Question(role, text, tuple(names), optional)


def _settle_groups(outline: Outline, profile: Profile, choices: Choices) -> Iterator[Question]:
    wanted = [_column_and_group(text, profile) for text in choices.protected]
    if not wanted:
        wanted = [(profile.column(c.name), "") for c in clues.attributes(_unused(outline, profile))]
        names = listing(column.name for column, _ in wanted)
        outline.guesses["protected"] = f"{names}, going by the columns' names"
    if not wanted:
        yield _ask("protected", "Which columns hold protected groups?", outline, profile)
    for column, group in wanted:
        name = (
            f"{column.name.lstrip('_')} group" if _RESERVED.fullmatch(column.name) else column.name
        )
        settings = _bands(column, group) or _groups(column, group)
        if not group:
            reason = "the usual reference" if _is_usual(settings) else "the largest group"
            outline.guesses[f"protected.{name}.privileged"] = (
                f"{settings['privileged']!r}, {reason}"
            )
        if "bands" in settings and not group:
            outline.guesses[f"protected.{name}.bands"] = f"a cut at {_AGE_CUT}, as in US age law"
        if "unknown" in settings:
            outline.guesses[f"protected.{name}.unknown"] = (
                f"{listing(settings['unknown'])} is no group"
            )
        outline.protected[name] = (
            column,
            settings | ({} if name == column.name else {"column": column.name}),
        )


def _is_usual(settings: Mapping[str, Any]) -> bool:
    return "bands" in settings or bool(clues.usual_reference([settings["privileged"]]))


def _column_and_group(text: str, profile: Profile) -> tuple[Column, str]:
    """Split COLUMN=GROUP, where either half may hold an equals sign of its own."""
    names = {name_key(column.name) for column in profile.sampled}
    cuts = [len(text), *(sign.start() for sign in re.finditer("=", text))]
    cut = next((cut for cut in cuts if name_key(text[:cut]) in names), min(cuts))
    return profile.column(text[:cut]), text[cut + 1 :].strip()


def _bands(column: Column, group: str) -> dict[str, Any] | None:
    band = re.fullmatch(r"under (\d+(?:\.\d+)?)|(\d+(?:\.\d+)?) and over", group)
    if band and column.kind == "number" and not column.label(group):
        return {"privileged": group, "bands": [float(band[1] or band[2])]}
    if not group and clues.is_age(column):
        privileged = f"under {_AGE_CUT}" if column.span[0] < _AGE_CUT else f"{_AGE_CUT} and over"
        return {"privileged": privileged, "bands": [_AGE_CUT]}
    return None


def _groups(column: Column, group: str) -> dict[str, Any]:
    unknown = [
        label for label in clues.unknown_groups(column.labels) if label != column.label(group)
    ]
    groups = [label for label in column.labels if label not in unknown]
    if not groups:
        raise RefusedError(
            f"Column {column.name!r} is empty or has too many values to hold groups. "
            "To cut numbers into two bands, write --protected 'COLUMN=under 40'."
        )
    privileged = column.label(group) if group else clues.usual_reference(groups) or groups[0]
    if privileged is None:
        raise RefusedError(
            f"Column {column.name!r} has no group {group!r}, only {listing(groups)}."
        )
    return {"privileged": privileged} | ({"unknown": unknown} if unknown else {})


def _settle_decisions(outline: Outline, profile: Profile, choices: Choices) -> Iterator[Question]:
    """Decisions come from a column of labels, a score and a threshold, or a model to train."""
    outline.threshold, outline.scales = choices.threshold, clues.scales(profile)
    trains = bool(choices.features) or not outline.roles.keys() & {"prediction", "score"}
    if "target" not in outline.roles and (choices.target is None or trains):
        text = "Which column holds what really happened?"
        needed = trains and bool(choices.features or outline.scales)
        question = _ask("target", text, outline, profile, optional=not needed)
        if needed or (choices.target is None and question.candidates):
            yield question
    if trains:
        yield from _settle_model(outline, profile, choices)
    elif score := outline.roles.get("score"):
        if score.kind != "number":
            raise RefusedError(f"Column {score.name!r} does not hold numbers. Try --prediction.")
        if choices.threshold is None and "prediction" not in outline.roles:
            yield Question("threshold", f"From which {score.name!r} up is a decision positive?")


def _settle_model(outline: Outline, profile: Profile, choices: Choices) -> Iterator[Question]:
    scales = {name_key(name): name for name in outline.scales}
    outline.features = [scales.get(name_key(f)) or profile.column(f).name for f in choices.features]
    if not outline.features and outline.scales and choices.threshold is None:
        outline.features = list(outline.scales)
        outline.guesses["model.features"] = (
            f"{listing(outline.scales)}, as there are no predictions"
        )
    for name in outline.scales.keys() & outline.features:
        scale = outline.scales[name]
        outline.guesses[f"scales.{name}"] = (
            f"{scale.instrument}, with answers from {scale.range[0]} to {scale.range[1]} "
            "that are not yet reversed"
        )
    if outline.features:
        return
    if choices.prediction is None and choices.threshold is None:
        yield _ask(
            "prediction", "Which column holds the decisions?", outline, profile, optional=True
        )
    if choices.score is None:
        yield _ask("score", "Or which holds scores to cut?", outline, profile, optional=True)
    names = tuple(column.name for column in _unused(outline, profile))
    yield Question("features", "Or, with neither, which should a model learn from?", names)


def _settle_positive(outline: Outline, choices: Choices) -> Iterator[Question]:
    columns = [outline.roles[role] for role in ("target", "prediction") if role in outline.roles]
    if not columns:
        outline.positive = label_text(choices.positive) or "selected"
        return
    labels = _outcomes(columns)
    if choices.positive:
        outline.positive = _named_positive(choices.positive, columns, labels)
    elif yes := affirmative(labels.values()):
        outline.positive = yes
        outline.guesses["positive"] = f"{yes!r}, the affirmative label"
    else:
        yield Question("positive", "Which label is the positive outcome?", tuple(labels.values()))


def _named_positive(given: str, columns: Sequence[Column], labels: Mapping[str, str]) -> str:
    if found := next(filter(None, (column.label(given) for column in columns)), None):
        return found
    if list(labels) == [opposite_key(given)]:  # Everyone in this file was turned down.
        return given
    raise RefusedError(f"--positive {given!r} is not among {listing(labels.values())}.")


def _outcomes(columns: Sequence[Column]) -> dict[str, str]:
    """The labels of the target and the predictions, by key."""
    first, last = columns[0], columns[-1]
    for column in columns:
        if not column.outcomes:
            raise RefusedError(
                f"Column {column.name!r} is empty or has too many values to hold labels. "
                "If it holds scores, give it as --score with a --threshold."
            )
    actual = {label_key(label): label for label in first.outcomes}
    predicted = [first.label(label) or label for label in last.outcomes]
    if not actual.keys() & set(map(label_key, predicted)) and len(actual) + len(predicted) > 2:
        raise RefusedError(
            f"Column {first.name!r} holds {listing(first.outcomes)} but {last.name!r} holds "
            f"{listing(predicted)}. They need the same labels; or give a --score."
        )
    return {label_key(label): label for label in predicted} | actual
