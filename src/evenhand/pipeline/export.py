"""Writing rows back out for a user."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from evenhand.errors import RefusedError

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?%?\s*$"


def export(table: pa.Table, suffix: str) -> bytes:
    """The table as the content of a file whose name ends in `suffix`, .csv or .parquet."""
    sink = pa.BufferOutputStream()
    if suffix.lower() == ".parquet":
        pq.write_table(table, sink)
    elif suffix.lower() == ".csv":
        names = _as_text(pa.array(table.column_names)).to_pylist()
        pyarrow.csv.write_csv(pa.table(list(map(_as_text, table.columns)), names=names), sink)
    else:
        raise RefusedError("--output must end in .csv or .parquet.")
    return bytes(sink.getvalue())


def _as_text(column: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if pa.types.is_nested(column.type):
        column = pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    text = column.cast(pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
