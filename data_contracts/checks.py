"""A check: one expectation, what it looks at, and how its failure is worded."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evenhand.data_contracts import views
from evenhand.data_contracts.views import SOUND, Bounds, Parse, View
from evenhand.labels import label_text
from evenhand.rows.guards import BETWEEN, IN_SET, NOT_NULL, ROW_COUNT, Severity

UNIQUE = "expect_column_values_to_be_unique"


@dataclass(frozen=True)
class WholeColumns:
    """Every row of these columns at once, for an expectation that compares rows or columns."""

    names: tuple[str, ...]
    as_text: bool = False


@dataclass(frozen=True)
class ColumnNames:
    """The names of the columns, and no rows."""


@dataclass(frozen=True)
class People:
    """The number of people in the audited rows."""


@dataclass(frozen=True)
class Check:
    rule: str
    """What must hold, in words that follow the column's name."""
    expectation: str
    subject: View | WholeColumns | ColumnNames | People
    column: str | None = None
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    remedy: str = ""
    severity: Severity = "error"
    means_late: bool = False
    """Whether a failure may only mean that the data has not arrived yet."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns whose cells it reads."""
        if isinstance(self.subject, WholeColumns):
            return self.subject.names
        return (self.subject.column,) if isinstance(self.subject, View) else ()

    def on_all_rows(self) -> "Check":
        assert isinstance(self.subject, View)
        return replace(self, subject=replace(self.subject, before_window=True))


def is_sound(view: View, rule: str, remedy: str = "") -> Check:
    return Check(rule, IN_SET, view, view.column, {"value_set": [SOUND]}, remedy)


def holds_numbers(column: str, missing: Collection[str] = ()) -> Check:
    view = views.readability(column, f"number but for {missing}", views.as_numbers(column, missing))
    return is_sound(view, "holds numbers", "Correct them, or list the value under `unknown`.")


def holds_dates(column: str) -> Check:
    view = views.readability(column, "day", views.as_days(column))
    return is_sound(view, "holds dates", "Correct them, or set `date_format`.")


def lies_within(column: str, kind: str, parse: Parse, bounds: Bounds, remedy: str = "") -> Check:
    limits = {"min_value": bounds[0], "max_value": bounds[1]}
    view = views.values(column, kind, parse, bounds)
    return Check(f"is {describe_bounds(*bounds)}", BETWEEN, view, column, limits, remedy)


def is_filled(column: str, missing: Collection[str], most_empty: float, remedy: str = "") -> Check:
    rule = f"is at most {most_empty * 100:g}% empty" if most_empty else "is never empty"
    # Rounded so that exactly 5% empty meets a limit of 5%.
    mostly = {"mostly": round(1 - most_empty, 12)}
    return Check(rule, NOT_NULL, views.presence(column, missing), column, mostly, remedy)


def has_values(column: str, missing: Collection[str]) -> Check:
    """Range and set expectations pass on an empty column, so this one stands beside them."""
    return Check(
        "is not entirely empty",
        NOT_NULL,
        views.presence(column, missing),
        column,
        {"mostly": 1e-15},
    )


def counts_rows(lowest: int | None, highest: int | None, remedy: str = "") -> Check:
    rule = f"the number of rows is {describe_bounds(lowest, highest)}"
    return Check(
        rule, ROW_COUNT, People(), None, {"min_value": lowest, "max_value": highest}, remedy
    )


def columns_of(checks: Sequence[Check]) -> list[str]:
    return list(dict.fromkeys(column for check in checks for column in check.columns))


def describe_bounds(lowest: float | None, highest: float | None) -> str:
    low, high = label_text(lowest), label_text(highest)
    if low and high:
        return f"from {low} to {high}"
    return f"at least {low}" if low else f"at most {high}"
