"""What is kept of each batch so that Great Expectations can judge all rows from a few.

Rows that an expectation cannot tell apart form a class. The first rows of each class are kept as
representatives, just as they were read, and the very first stands for all the people in it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from evenhand.audit_file.contract import Expectation
from evenhand.readers.parts import concatenate, is_number, is_text, value_type
from evenhand.readers.values import encode
from evenhand.rows.batch import Batch
from evenhand.rows.contingency import first_of_each
from evenhand.rows.guards import BETWEEN, ROW_COUNT, Severity

_ON_HEADER = re.compile(r"expect_table_column|expect_column_to_exist")
_ON_ROW_COUNT = (ROW_COUNT, "expect_table_row_count_to_equal")
_ON_ONE_VALUE = re.compile(
    r"expect_column_(value_lengths|values_to_.*(null|between|in_set|regex|strftime|json|dateutil))"
)

Evidence = dict["ColumnView | None", Batch]
"""The representative rows of each view and, under None, the columns that are needed whole."""
PANDAS_MISSING = (*pyarrow.csv.ConvertOptions().null_values, "None", "<NA>")
_PANDAS_MISSING = pa.array(PANDAS_MISSING)


@dataclass(frozen=True)
class ColumnView:
    """A column whose cells are each judged alone, and what tells two of them apart."""

    column: str
    matters: Literal["value", "presence"] | tuple[float, ...]
    """With bounds, only a number's place among them."""


@dataclass(frozen=True)
class Check:
    expectation: str
    kwargs: Mapping[str, Any]
    severity: Severity
    subject: ColumnView | Literal["header", "row count", "whole columns"]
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
        view = ColumnView(kwargs["column"], _what_matters(name, kwargs))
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


def representatives(view: ColumnView, batch: Batch) -> Batch:
    column = batch.table[view.column]
    classes = _classify(column, view, batch.options.of_column(view.column).decimal)
    chosen, sizes = first_of_each(classes)
    totals = sizes if batch.count is None else np.bincount(classes, batch.count).astype(np.int64)
    is_first = np.diff(classes[chosen].astype(np.intp), prepend=-1) != 0
    return replace(
        batch,
        table=pa.table({view.column: column.take(chosen).cast(value_type(column))}),
        row_numbers=batch.row_numbers[chosen],
        count=np.where(is_first, totals[classes[chosen]], 0),
    )


def gather(observations: Sequence[tuple[int, Evidence]]) -> Evidence:
    """The evidence of all batches, each of which comes after the number of rows before it."""
    gathered: Evidence = {}
    for key, first in observations[0][1].items() if observations else ():
        batches = [evidence[key] for _, evidence in observations]
        gathered[key] = replace(
            first,
            table=concatenate([batch.table for batch in batches]),
            row_numbers=np.concatenate([each[key].row_numbers + n for n, each in observations]),
            count=np.concatenate([batch.count for batch in batches]) if key else None,
        )
    return gathered


def _classify(column: Any, view: ColumnView, decimal: str | None) -> NDArray[Any]:
    """A small number for each row, which is the same only for rows that fare alike."""
    if view.matters == "presence" and not pa.types.is_dictionary(column.type):
        classes = np.asarray(column.is_null(nan_is_null=True)).view(np.int8)
        if is_text(column.type):
            classes = classes + 2 * np.asarray(pc.is_in(column, _PANDAS_MISSING)).view(np.int8)
        return np.asarray(classes)
    if isinstance(view.matters, tuple) and (numbers := _numbers(column, decimal)) is not None:
        # Missing, and then below, at, between, at and above the bounds.
        classes = (~np.isnan(numbers)).view(np.int8)
        for bound in view.matters:
            classes += (numbers >= bound).view(np.int8)
            classes += (numbers > bound).view(np.int8)
        return np.asarray(classes)
    return np.arange(len(column)) if pa.types.is_nested(column.type) else encode(column)[1] + 1


def _numbers(column: Any, decimal: str | None) -> NDArray[Any] | None:
    """The column as floats, unless pandas would not take it for numbers."""
    if is_text(column.type):
        column = pc.ascii_trim_whitespace(
            pc.if_else(pc.is_in(column, _PANDAS_MISSING), None, column)
        )
        if decimal == ",":
            column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
    elif not is_number(column.type):
        return None
    try:
        return np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        return None
