"""JSON Lines, and JSON arrays of records. A nested key is a column such as ``person.sex``."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.json

from evenhand.errors import RefusedError
from evenhand.readers import text
from evenhand.readers.files import File
from evenhand.readers.headers import name_key
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import Part, cells_to_array

Record = dict[str, Any]

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def parts(file: File, wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    """The file as one part. It is read only until every wanted key has shown itself."""
    examples: Record = {}
    keys = {name_key(name) for name in wanted or ()}
    with closing(text.line_blocks(file, options.encoding, text.HEAD_BYTES)) as blocks:
        for block, lines_above in _numbered(blocks):
            for record in _records(block, lines_above, file):
                examples |= {k: v for k, v in record.items() if examples.get(k) is None}
            if keys and keys <= set(map(name_key, examples)):
                break
    return [Part(file.name, tuple(examples), partial(_read, file, options, examples))]


def _read(
    file: File, options: ReadOptions, examples: Record, places: Sequence[int]
) -> Iterator[pa.Table]:
    header = list(examples)
    names = [header[place] for place in places]
    kinds = {name: _ARROW_TYPES.get(type(examples[name])) for name in names}
    for block, lines_above in _numbered(text.line_blocks(file, options.encoding, text.BLOCK_BYTES)):
        table = _read_quickly(block, kinds)
        if table is None:
            records = _records(block, lines_above, file)
            cells = {name: _column(records, name) for name in names}
            table = pa.table(
                {n: cells_to_array(c, options.decimal or ".") for n, c in cells.items()}
            )
        yield table


def _read_quickly(block: bytes, kinds: dict[str, Any]) -> pa.Table | None:
    """Arrow reads a block in which every record has each key, with the type first seen."""
    if None in kinds.values():
        return None
    parsing = pyarrow.json.ParseOptions(pa.schema(kinds), unexpected_field_behavior="ignore")
    try:
        table = pyarrow.json.read_json(pa.py_buffer(block), parse_options=parsing)
    except pa.ArrowException:
        return None
    for name in kinds:  # Empty cells may be a key that is nested, or spelt another way.
        if table[name].null_count and block.count(f'"{name}"'.encode()) < table.num_rows:
            return None
    return table


def _column(records: list[Record], name: str) -> list[Any]:
    cells = [record.get(name) for record in records]
    if None not in cells:
        return cells
    for spelling in {key for record in records for key in record} - {name}:
        if name_key(spelling) == name_key(name):
            cells = [
                c if name in r else r.get(spelling, c) for c, r in zip(cells, records, strict=True)
            ]
    return cells


def _numbered(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each block with the count of lines above it. An array cannot be cut, so it is one block."""
    first, lines = next(blocks, b""), 0
    for block in [first + b"".join(blocks)] if _is_array(first) else chain([first], blocks):
        yield block, lines
        lines += block.count(b"\n")


def _is_array(block: bytes) -> bool:
    return block[:256].lstrip().startswith(b"[")


def _records(block: bytes, lines_above: int, file: File) -> list[Record]:
    records, number = [], lines_above
    try:
        if lines_above == 0 and _is_array(block):
            return [_flattened(record) for record in json.loads(block) if record != {}]
        for number, line in enumerate(block.splitlines(), lines_above):  # noqa: B007
            if line.strip() and (record := _flattened(json.loads(line))):
                records.append(record)
    except (ValueError, AttributeError, RecursionError) as error:
        raise RefusedError(
            f"Row {number + getattr(error, 'lineno', 1):,} of {file.name}, counting every line, is "
            "not a whole JSON record. The file may be cut short. Give one {...} on each line."
        ) from None
    return records


def _flattened(record: Record) -> Record:
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": cell for inner, cell in _flattened(value).items()}
        else:
            flat[key] = value
    return flat
