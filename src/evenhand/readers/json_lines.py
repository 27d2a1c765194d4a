"""JSON Lines, and JSON arrays of records. A nested key is a column such as ``person.sex``.

Arrow's `open_json` alone refuses a key whose type varies, and drops a time's zone.
"""

import json
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.json

from evenhand.errors import RefusedError
from evenhand.readers import text
from evenhand.readers.files import File
from evenhand.readers.headers import looks_like_data, name_key
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import Part, cells_to_array

Record = dict[str, Any]

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_BETWEEN_RECORDS = re.compile(r"[\s,[]*")
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


@dataclass(frozen=True)
class _Block:
    """Whole lines of a file. Those of an array are its records."""

    lines: bytes
    lines_above: int
    file: File

    def records(self) -> dict[int, Record]:
        """Each record that has a key, by its line's number."""
        records = {}
        for number, line in enumerate(self.lines.splitlines(), self.lines_above + 1):
            try:
                if line.strip() and (record := _flattened(json.loads(line))):
                    records[number] = record
            except (ValueError, AttributeError, RecursionError):
                raise _not_a_record(f"Row {number:,}", self.file) from None
        return records


def parts(file: File, wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    """The file as one part. It is read only until every wanted key has shown itself."""
    examples: Record = {}
    uses: Counter[str] = Counter()
    keys, records = {name_key(name) for name in wanted or ()}, 0
    with closing(_blocks(file, options, text.HEAD_BYTES)) as blocks:
        for block in blocks:
            for record in block.records().values():
                examples |= {k: v for k, v in record.items() if examples.get(k) is None}
                uses.update(record.keys())
                records += 1
            if keys and keys <= set(map(name_key, examples)):
                break
    # A key that few records have may be a person's name.
    usual = [key for key, n in uses.items() if n > max(1, records / 2)]
    return [
        Part(
            file.name,
            tuple(examples),
            partial(_read, file, options, examples),
            unquotable=frozenset(examples) - {key for key in usual if not looks_like_data([key])},
            row_numbers=partial(_row_numbers, file, options),
        )
    ]


def _read(
    file: File, options: ReadOptions, examples: Record, places: Sequence[int]
) -> Iterator[pa.Table]:
    header = list(examples)
    kinds = {header[place]: _ARROW_TYPES.get(type(examples[header[place]])) for place in places}
    for block in _blocks(file, options, text.BLOCK_BYTES):
        if (table := _read_quickly(block.lines, kinds)) is None:
            records, decimal = list(block.records().values()), options.decimal or "."
            table = pa.table({n: cells_to_array(_column(records, n), decimal) for n in kinds})
        yield table


def _row_numbers(file: File, options: ReadOptions) -> Iterator[Sequence[int]]:
    return (list(block.records()) for block in _blocks(file, options, text.HEAD_BYTES))


def _read_quickly(lines: bytes, kinds: dict[str, Any]) -> pa.Table | None:
    """Arrow reads a block in which every record has each key, with the type first seen."""
    if None in kinds.values():
        return None
    try:
        nested = pa.unify_schemas([pa.schema([_field(*column)]) for column in kinds.items()])
        parsing = pyarrow.json.ParseOptions(nested, unexpected_field_behavior="ignore")
        table = pyarrow.json.read_json(pa.py_buffer(lines), parse_options=parsing)
    except pa.ArrowException:
        return None
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    # Empty cells may be a key that is written another way, or holds a full stop.
    for name in kinds:
        if table[name].null_count and (
            "." in name or lines.count(f'"{name}"'.encode()) < table.num_rows
        ):
            return None
    return table.select(list(kinds))


def _field(name: str, kind: Any) -> Any:
    outer, nests, inner = name.partition(".")
    return pa.field(outer, pa.struct([_field(inner, kind)]) if nests else kind)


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


def _blocks(file: File, options: ReadOptions, size: int) -> Generator[_Block]:
    start = next(text.utf8_chunks(file, options.encoding, 256), b"")
    split = _array_lines if start.lstrip().startswith(b"[") else text.line_blocks
    lines_above = 0
    for lines in split(file, options.encoding, size):
        yield _Block(lines, lines_above, file)
        lines_above += lines.count(b"\n")


def _array_lines(file: File, encoding: str | None, size: int) -> Generator[bytes]:
    """An array's records, one to a line."""
    rest, done, decode = "", 0, json.JSONDecoder().raw_decode
    for chunk in text.utf8_chunks(file, encoding, max(size, 2**20)):
        rest, lines, end = rest + chunk.translate(_ONE_LINE).decode(), [], 0
        with suppress(ValueError, RecursionError):  # The last record goes on in the next chunk.
            while gap := _BETWEEN_RECORDS.match(rest, end):
                end = decode(rest, gap.end())[1]
                lines.append(rest[gap.end() : end] + "\n")
        rest, done = rest[end:], done + len(lines)
        text.refuse_long_line(len(rest), file)
        if lines:
            yield "".join(lines).encode()
    if rest.strip() != "]":
        raise _not_a_record(f"Item {done + 1:,}", file)


def _not_a_record(place: str, file: File) -> RefusedError:
    return RefusedError(
        f"{place} of {file.name} is not a whole JSON record. The file may be cut short. "
        "Give one {...} on each line, or an array of them."
    )


def _flattened(record: Record) -> Record:
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": cell for inner, cell in _flattened(value).items()}
        else:
            flat[key] = value
    return flat
