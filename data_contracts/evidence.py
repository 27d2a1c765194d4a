"""What is kept of each batch so that Great Expectations can judge all rows from a few.

Rows that an expectation cannot tell apart form a class. The first rows of each class are kept as
witnesses, just as they were read, and the very first stands for all the people in it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evenhand.data_contracts.checks import View
from evenhand.data_contracts.raw_frames import PANDAS_MISSING, is_text
from evenhand.readers.joining import join_tables
from evenhand.rows.batch import NumberedBatch
from evenhand.rows.contingency import first_of_each

Evidence = dict[View | None, NumberedBatch]
"""The witnesses of each view and, under None, the columns that are needed whole."""


def observe(views: Collection[View], whole: Sequence[str], batch: NumberedBatch) -> Evidence:
    if not len(batch.cells):
        return {}
    evidence: Evidence = {view: _witnesses(view, batch) for view in views}
    if whole:
        cells = replace(batch.cells, table=batch.cells.table.select(whole))
        evidence[None] = NumberedBatch(cells, batch.row_numbers, None)
    return evidence


def gather(observations: Sequence[tuple[int, Evidence]]) -> Evidence:
    """The evidence of all batches, each of which comes after the number of rows before it."""
    observed = [(before, evidence) for before, evidence in observations if evidence]
    gathered: Evidence = {}
    for key, first in observed[0][1].items() if observed else ():
        batches = [evidence[key] for _, evidence in observed]
        counts = [batch.count for batch in batches if batch.count is not None]
        gathered[key] = NumberedBatch(
            replace(first.cells, table=join_tables([batch.cells.table for batch in batches])),
            np.concatenate([evidence[key].row_numbers + before for before, evidence in observed]),
            np.concatenate(counts) if counts else None,
        )
    return gathered


def _witnesses(view: View, batch: NumberedBatch) -> NumberedBatch:
    column = batch.cells.table[view.column]
    classes = _classify(column, view, batch.cells.options.of_column(view.column).decimal)
    chosen, sizes = first_of_each(classes)
    totals = sizes if batch.count is None else np.bincount(classes, batch.count).astype(np.int64)
    is_first = np.diff(classes[chosen].astype(np.intp), prepend=-1) != 0
    cells = column.take(chosen)
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    witnesses = replace(batch.cells, table=pa.table({view.column: cells}))
    return NumberedBatch(witnesses, batch.row_numbers[chosen], totals[classes[chosen]] * is_first)


def _classify(column: Any, view: View, decimal: str | None) -> NDArray[Any]:
    """A small number for each row, which is the same only for rows that fare alike."""
    if view.matters == "presence" and not pa.types.is_dictionary(column.type):
        classes = np.asarray(column.is_null(nan_is_null=True)).view(np.int8)
        if is_text(column.type):
            classes = classes + 2 * np.asarray(_may_be_missing(column)).view(np.int8)
        return np.asarray(classes)
    if isinstance(view.matters, tuple) and (numbers := _numbers(column, decimal)) is not None:
        # Missing, and then below, at, between, at and above the bounds.
        classes = (~np.isnan(numbers)).view(np.int8)
        for bound in view.matters:
            classes += (numbers >= bound).view(np.int8)
            classes += (numbers > bound).view(np.int8)
        return np.asarray(classes)
    return value_codes(column)


def value_codes(column: Any) -> NDArray[Any]:
    """A number from 0 up for each different value."""
    if pa.types.is_integer(column.type) and not column.null_count:
        whole = column.to_numpy()
        if whole.min() >= 0 and whole.max() < 128:
            return np.asarray(whole, np.int8)
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return np.arange(len(column))
    codes = pc.dictionary_encode(column).combine_chunks().indices
    return np.asarray(pc.add(codes.cast(pa.int32()), 1).fill_null(0))


def _may_be_missing(text: Any) -> Any:
    return pc.is_in(text, pa.array(PANDAS_MISSING, text.type))


def _numbers(column: Any, decimal: str | None) -> NDArray[Any] | None:
    """The column as floats, unless pandas would not take it for numbers."""
    if is_text(column.type):
        column = pc.ascii_trim_whitespace(pc.if_else(_may_be_missing(column), None, column))
        if decimal == ",":
            column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
    elif not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return None
    try:
        return np.asarray(column.cast(pa.float64(), safe=False))
    except pa.ArrowInvalid:
        return None
