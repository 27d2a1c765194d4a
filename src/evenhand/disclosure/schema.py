"""How a table says which people each of its rows rests on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from evenhand.policy.results import STAGE
from evenhand.policy.tables import Types
from evenhand.rows.rows import Rows
from evenhand.statistics.pairs import Flags


class Cell(NamedTuple):
    """The people who share some labels. Without a `group`, each group of the attribute.

    A `column` is one of strata, or the name of a slice, whose strata are `INSIDE` and `OUTSIDE`.
    """

    attribute: str = ""
    group: str | None = None
    column: str | None = None
    stratum: str | None = None


INSIDE, OUTSIDE = "inside", "outside"

RestsOn: TypeAlias = Callable[[Any], Iterable[Cell]]
"""Gives the cells behind a row, from the columns that say what the row is about."""
Slice: TypeAlias = Callable[[Rows], Flags]


@dataclass(frozen=True)
class Schema:
    """A table of a run.

    Beside its stored columns, a table may carry three for `disclosure`: `is_private`, for a row
    that the analysis itself withholds; `is_finding`, for one that matters most and is stated even
    if it is withheld; and `is_named`, to say itself whether the row's group may be named.

    Args:
        columns: Those that are stored, with their types. Empty where the audit decides them.
        rests_on: The people behind each row. A table that does not say is not shown.
        needs_labels: Whether its figures use the true labels. A row's `metric` says so too.
        stated: The columns that are no figures, beside those that say what a row is about. A
            `statement` among them stands in for the `reason` of a row that is withheld.
        partly: The columns that rest on further people, and those people. A row can be shown
            without them.
        optional: Further columns that are stored where the table has them.
    """

    columns: Types = field(default_factory=dict)
    rests_on: RestsOn | None = None
    needs_labels: bool = False
    stated: tuple[str, ...] = ()
    partly: tuple[tuple[str, ...], RestsOn] | None = None
    optional: tuple[str, ...] = ()


def groups(*sides: str) -> RestsOn:
    """The groups that these columns name, within the row's `stratum` if it has one."""

    def cells(row: Any) -> Iterator[Cell]:
        parts = [(row.column, row.stratum) if getattr(row, "stratum", None) else ()]
        if getattr(row, "scope", None) == STAGE:
            # If few went on, their number and the whole way would give away how they fared later.
            parts = [(f"{who} {row.stratum}", INSIDE) for who in ("reached", "went on from")]
        names = filter(None, (getattr(row, side) for side in sides))
        return (Cell(row.attribute, name, *within) for name in names for within in parts)

    return cells


def every_group(row: Any) -> list[Cell]:
    return [Cell(row.attribute)]


def everyone(row: Any) -> list[Cell]:
    return [Cell()]


def nobody(row: Any) -> list[Cell]:
    """For a table that gives the outcome of no set of people that a reader could point to."""
    return []
