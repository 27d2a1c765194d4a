"""What one of Great Expectations' own expectations must be shown of the data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from evenhand.audit_file.contract import Expectation
from evenhand.rows.guards import BETWEEN, ROW_COUNT, Severity

_ON_HEADER = re.compile(r"expect_table_column|expect_column_to_exist")
_ON_ROW_COUNT = (ROW_COUNT, "expect_table_row_count_to_equal")
_ON_ONE_VALUE = re.compile(
    r"expect_column_(value_lengths|values_to_.*(null|between|in_set|regex|strftime|json|dateutil))"
)


@dataclass(frozen=True)
class View:
    """A column whose cells are each judged alone, and what tells two of them apart."""

    column: str
    matters: Literal["value", "presence"] | tuple[float, ...]
    """With bounds, only a number's place among them."""


@dataclass(frozen=True)
class Check:
    expectation: str
    kwargs: Mapping[str, Any]
    severity: Severity
    subject: View | Literal["header", "row count", "whole columns"]
    columns: tuple[str, ...] = ()
    """Those whose cells it reads."""

    @property
    def column(self) -> str | None:
        return self.kwargs.get("column")

    @property
    def rule(self) -> str:
        shown = (f"{k}={v}" for k, v in self.kwargs.items() if v is not None and k != "column")
        return f"{self.expectation}({', '.join(shown)[:200]})"


def check_of(given: Expectation, header: Sequence[str]) -> Check:
    """`header` is needed only to tell which columns a `row_condition` reads."""
    name, severity = given.type, given.severity
    kwargs = {k: v for k, v in given.kwargs.items() if k not in ("batch_id", "result_format")}
    if "column" in kwargs:
        kwargs["column"] = str(kwargs["column"])
    if _ON_HEADER.match(name):
        return Check(name, kwargs, severity, "header")
    if not given.condition and name in _ON_ROW_COUNT:
        return Check(name, kwargs, severity, "row count")
    if not given.condition and "column" in kwargs and _ON_ONE_VALUE.match(name):
        view = View(kwargs["column"], _what_matters(name, kwargs))
        return Check(name, kwargs, severity, view, (view.column,))
    listed = kwargs.get("column_list")
    columns = [
        *(kwargs.get(key) for key in ("column", "column_A", "column_B")),
        *(listed if isinstance(listed, list) else []),
        *(column for column in header if column in str(given.condition or "")),
    ]
    named = tuple(dict.fromkeys(str(column) for column in columns if column))
    return Check(name, kwargs, severity, "whole columns", named)


def _what_matters(name: str, kwargs: Mapping[str, Any]) -> Any:
    bounds = tuple(kwargs[key] for key in ("min_value", "max_value") if kwargs.get(key) is not None)
    if name == BETWEEN and all(type(bound) in (int, float) for bound in bounds):
        return bounds
    return "presence" if name.endswith("_null") else "value"
