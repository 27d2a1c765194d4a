"""CSV, TSV and other delimited text. Every cell is read as text.

Arrow reads each block that has one row of the right width on every line. Any other block goes to
Python's csv module, which is slower but can say which line is wrong.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from evenhand.errors import RefusedError
from evenhand.executor import on_threads
from evenhand.limits import MAX_LINE_BYTES
from evenhand.readers import text
from evenhand.readers.files import File
from evenhand.readers.headers import ROWS_SEARCHED, Header, extent, find_header, refuse_totals
from evenhand.readers.number_text import refuse_grouping_points
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import Part, refusing_damage

_SEPARATORS = ",;\t|"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _own_csv_module() -> Any:
    """The limit on a cell's length belongs to the module, and the host's must stay as it is."""
    spec: Any = find_spec("_csv")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2 * MAX_LINE_BYTES)
    return module


csv = _own_csv_module()


@dataclass(frozen=True)
class _Layout:
    file: File
    encoding: str | None
    separator: str
    lines_above: int
    header_width: int
    row_width: int
    """Differs from the header's where only one of them has trailing separators."""
    padded: bool
    """Whether spaces follow separators in a way that Arrow would misread."""
    repetitive: frozenset[int]

    def read(self, places: Sequence[int]) -> Iterator[pa.Table]:
        return (table for table, _ in self._numbered_tables(places))

    def row_numbers(self) -> Iterator[Sequence[int]]:
        return (lines for _, lines in self._numbered_tables([0]))

    def _numbered_tables(self, places: Sequence[int]) -> Iterator[tuple[pa.Table, Any]]:
        """Each block's rows, and the line on which each of them starts."""
        each: Any = map if self.file.size < text.BLOCK_BYTES else on_threads
        lines_done, unfinished, block = self.lines_above, b"", b""
        for block, table in each(lambda b: (b, self._read_quickly(b, places)), self._blocks()):
            if b"\0" in block:
                raise RefusedError(
                    f"{self.file.name} is damaged: it has zero bytes after line {lines_done:,}. "
                    "Save or copy it again."
                )
            if table is not None and not unfinished:
                lines = range(lines_done + 1, lines_done + 1 + table.num_rows)
                lines_done += table.num_rows
                keep = self._filled_rows(table, block)
                yield (
                    (table, lines) if keep is None else (table.filter(keep), np.array(lines)[keep])
                )
            else:
                table, starts, lines_done, unfinished = self._read_carefully(
                    unfinished + block, places, lines_done
                )
                if len(unfinished) > MAX_LINE_BYTES:
                    break
                yield table, starts
        if unfinished:
            raise self._bad_quote(lines_done + 1)
        ending = block[-text.HEAD_BYTES :].decode(errors="ignore").rstrip(f"{self.separator} \r\n")
        for row in _reader(ending.splitlines()[-1:], self.separator):
            refuse_totals(row, ending.count, self.file.name)

    def _blocks(self) -> Iterator[bytes]:
        """The lines below the header."""
        above = self.lines_above
        for block in text.line_blocks(self.file, self.encoding, text.BLOCK_BYTES):
            ends = [end.end() for end in islice(re.finditer(rb"\r\n?|\n", block), above)]
            above -= len(ends)
            yield block[ends[-1] :] if ends else block

    def _read_quickly(self, block: bytes, places: Sequence[int]) -> pa.Table | None:
        if self.padded:
            return None
        surplus = range(self.header_width, self.row_width)
        kinds = {str(place): pa.string() for place in [*places, *surplus]}
        names = [str(place) for place in range(self.row_width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(block) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=kinds,
                    include_columns=list(kinds),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowException:
            return None
        if any(table[str(place)].null_count < table.num_rows for place in surplus):
            return None
        if b'"' in block and not _has_one_row_a_line(block, table.num_rows):
            return None
        columns = {str(place): table[str(place)] for place in places}
        few = {str(n): _encoded(columns[str(n)]) for n in places if n in self.repetitive}
        return pa.table(columns | few)

    def _filled_rows(self, table: pa.Table, block: bytes) -> Any:
        """A row whose wanted cells are empty is still a person, unless its whole line is empty."""
        suspects = _blank(table.column(0))
        for column in table.columns[1:]:
            if not pc.any(suspects).as_py():
                break
            suspects = pc.and_(suspects, _blank(column))
        if not pc.any(suspects).as_py():
            return None
        lines, filler = block.splitlines(), f'{self.separator} \t"'.encode()
        keep = np.ones(table.num_rows, bool)
        for row in np.flatnonzero(suspects):
            keep[row] = bool(lines[row].strip(filler))
        return keep

    def _read_carefully(
        self, block: bytes, places: Sequence[int], lines_above: int
    ) -> tuple[pa.Table, list[int], int, bytes]:
        """A block's rows and their lines, the count of lines read, and a row that runs past it."""
        lines = io.StringIO(block.decode(), newline="").readlines()
        padded = self.padded or f'{self.separator} "'.encode() in block
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=padded, strict=True)
        starts, done = [], 0
        columns: list[list[str | None]] = [[] for _ in places]
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    starts.append(lines_above + done + 1)
                    self._check_width(row, starts[-1])
                    for column, place in zip(columns, places, strict=True):
                        column.append(row[place] or None)
                done = reader.line_num
        except csv.Error:
            if reader.line_num < len(lines):
                raise self._bad_quote(lines_above + done + 1) from None
        arrays = {str(n): pa.array(column, pa.string()) for n, column in enumerate(columns)}
        return pa.table(arrays), starts, lines_above + done, "".join(lines[done:]).encode()

    def _check_width(self, row: list[str], line: int) -> None:
        if len(row) == self.header_width:
            return
        if len(row) != self.row_width or extent(row) > self.header_width:
            cause = (
                "The file may be cut short, or the line may be a note that is not data."
                if len(row) < self.header_width
                else f"A cell that holds {self.separator!r} must be in double quotes."
            )
            raise RefusedError(
                f"Row {line:,} of {self.file.name} has {len(row):,} cells "
                f"where the header has {self.header_width:,}. {cause} Mend or remove it."
            )

    def _bad_quote(self, line: int) -> RefusedError:
        return RefusedError(
            f"Row {line:,} of {self.file.name} opens a double quote that "
            "does not close at the end of a cell. The file may be cut short. Mend or remove it."
        )


def parts(file: File, wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    """The file as one part. Its separator and header are those that give the wanted names."""
    lines = _first_lines(file, options.encoding)
    with refusing_damage(file.name, csv.Error):
        separator, header = _best_reading(file, lines, wanted, options)
    reader = _reader(lines, separator)
    list(islice(reader, header.first_data_row))
    lines_above = reader.line_num
    rows = [row for row in islice(reader, ROWS_SEARCHED) if extent(row)]
    names = header.names[: extent(header.names)]
    widths = sorted(len(row) for row in rows) or [0]
    row_width = widths[len(widths) // 2]
    columns = list(zip(*(row for row in rows if len(row) == row_width), strict=True))
    if options.decimal is None:
        refuse_grouping_points(names, columns, wanted, has_semicolons=separator == ";")
    layout = _Layout(
        file,
        options.encoding,
        separator,
        lines_above,
        header_width=len(header.names),
        row_width=max(row_width, len(names)),
        padded=separator == " " or any(f'{separator} "' in line for line in lines),
        repetitive=frozenset(n for n, c in enumerate(columns) if 2 * len(set(c)) <= len(c)),
    )
    part = header.part(file.name, layout.read, layout.row_numbers)
    return [replace(part, header=header.names[: layout.row_width])]


def _first_lines(file: File, encoding: str | None) -> list[str]:
    lines: list[bytes] = []
    with closing(text.line_blocks(file, encoding, text.HEAD_BYTES)) as blocks:
        for block in blocks:
            lines += block.splitlines(keepends=True)
            if len(lines) > 3 * ROWS_SEARCHED or sum(map(len, lines[5:])) > 2**20:
                break
    if any(b"\0" in line for line in lines):
        raise RefusedError(
            f"{file.name} is damaged, or in a format that evenhand does not read. "
            "Save it as CSV or Parquet."
        )
    return [line.decode() for line in lines]


def _best_reading(
    file: File, lines: list[str], wanted: Sequence[str] | None, options: ReadOptions
) -> tuple[str, Header]:
    readings, sample = [], "".join(lines[:ROWS_SEARCHED])
    separators = [mark for mark in _SEPARATORS if mark in sample] or [","]
    if (given := options.separator) is not None:
        separators = [given := _SEPARATOR_NAMES.get(given.lower(), given)]
        if len(given.encode()) != 1 or given in '"\r\n':
            raise RefusedError('`separator:` must be one character, such as ";", or tab or space.')
    for separator in separators:
        rows = list(islice(_reader(lines, separator), ROWS_SEARCHED))
        if header := find_header(rows, wanted, options.header):
            readings.append((separator, header))
            if wanted and header.fit[0] == len(wanted) > 1:
                break
    if not readings:
        raise RefusedError(f"{file.name} has no header and no rows.")
    return max(readings, key=lambda reading: reading[1].fit)


def _reader(lines: list[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _encoded(column: Any) -> Any:
    """Text as a dictionary. Cells of one character, as outcomes often are, need no hashing."""
    cells = column.combine_chunks() if column.num_chunks != 1 else column.chunk(0)
    _, ends, letters = cells.buffers()
    if (
        not len(cells)
        or cells.null_count
        or np.frombuffer(ends, np.int32)[len(cells)] != len(cells)
    ):
        return cells.dictionary_encode()
    codes = np.frombuffer(letters, np.uint8, len(cells))
    span = range(codes.min(), codes.max() + 1)
    places = (codes - span.start).astype(np.int32)
    return pa.DictionaryArray.from_arrays(places, list(map(chr, span)), safe=False)


def _has_one_row_a_line(block: bytes, rows: int) -> bool:
    last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
    lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    return bool(lines == rows and last_line.count(b'"') % 2 == 0)


def _blank(column: Any) -> Any:
    if not pa.types.is_dictionary(column.type):
        return pc.ascii_is_space(column).fill_null(True)
    chunks = column.chunks
    if any(pc.any(pc.ascii_is_space(chunk.dictionary)).as_py() for chunk in chunks):
        return _blank(column.cast(pa.string()))
    return column.is_null()
