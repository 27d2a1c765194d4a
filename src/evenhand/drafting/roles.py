"""Which column plays which part."""

from evenhand.drafting import clues
from evenhand.drafting.outline import Outline
from evenhand.drafting.profile import Column, Profile
from evenhand.drafting.questions import Choices
from evenhand.errors import RefusedError

_ROLES = ("target", "prediction", "score", "id", "time", "count", "weight", "cluster")
_RIVALS = {"score": "prediction", "count": "id", "weight": "count"}


def assign_roles(outline: Outline, choices: Choices) -> None:
    profile, roles = outline.profile, outline.roles
    given = {role: getattr(choices, role) for role in _ROLES}
    roles |= {role: profile.column(name) for role, name in given.items() if name}
    decided = choices.prediction or choices.score or choices.features
    ruled_out = {
        "prediction": decided or choices.threshold is not None,
        "score": decided,
        "id": choices.count,
        "count": choices.features or choices.weight or choices.cluster,
    }
    for role in _ROLES:
        if given[role] is not None or ruled_out.get(role) or _RIVALS.get(role) in roles:
            continue
        column = clues.evident(role, outline.unused)
        if column and _bears_out(role, profile.column(column.name), profile):
            roles[role] = profile.column(column.name)
            why = "the one column of dates" if role == "time" else "going by its name and contents"
            outline.guesses[f"columns.{role}"] = f"{column.name!r}, {why}"
    if (count := roles.get("count")) and count.cells.bad_counts(count.name).any():
        raise RefusedError(
            f"Column {count.name!r} has cells that count no whole people. Mend them."
        )
    if (time := roles.get("time")) and time.cells.days(time.name).unreadable.any():
        raise RefusedError(
            f"Column {time.name!r} has cells that are not dates. Mend them or give --date-format."
        )


def _bears_out(role: str, column: Column, profile: Profile) -> bool:
    """A count must sit in a table of labels, and no guess may get the run refused."""
    if role == "count":
        return all(other.labels for other in profile.sampled if other.name != column.name)
    if role == "weight":
        return bool((column.numbers > 0).all())
    try:
        return role != "time" or not column.cells.days(column.name).unreadable.any()
    except RefusedError:
        return False
