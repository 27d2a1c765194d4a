"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from functools import partial
from io import BytesIO
from typing import Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from evenhand.errors import RefusedError, listing, suggestion
from evenhand.labels import label_text
from evenhand.readers.files import File
from evenhand.readers.headers import (
    ROWS_SEARCHED,
    Header,
    extent,
    find_header,
    name_key,
    refuse_totals,
)
from evenhand.readers.number_text import refuse_grouping_points
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import Part, cells_to_array, refusing_damage


def parts(file: File, wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    """The sheet that `sheet:` names, or else the one that has the wanted columns."""
    with file.unpacked() as stream, refusing_damage(file.name, CalamineError):
        workbook = CalamineWorkbook.from_filelike(BytesIO(stream.read()))
        titles = _sheet_names(workbook, options.sheet, file.name)
        sheets = [_load(workbook, title) for title in titles]
        sheet, header = _choose(sheets, wanted, options.header, file.name)
    names = header.names[: extent(header.names)]
    above = (sheet.start or (0, 0))[0] + header.first_data_row
    numbered = {
        number: row
        for number, row in enumerate(_unmerged_rows(sheet)[header.first_data_row :], above + 1)
        if any(cell is not None and str(cell).strip() for cell in row[: len(names)])
    }
    rows = list(numbered.values())
    if rows:
        last_row = ["" if cell is None else str(cell) for cell in rows[-1]]
        refuse_totals(last_row, lambda word: sum(word in row for row in rows), file.name)
    if options.decimal is None:
        columns = zip(*rows[:ROWS_SEARCHED], strict=True)
        texts = [[cell for cell in column if isinstance(cell, str)] for column in columns]
        refuse_grouping_points(names, texts, wanted)
    read = partial(_read, rows, options.decimal or ".")
    return [header.part(file.name, read, partial(list, [list(numbered)]))]


def _sheet_names(workbook: CalamineWorkbook, sheet: str | int | None, name: str) -> list[str]:
    if sheet is None:
        return [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet
            and metadata.visible == SheetVisibleEnum.Visible
        ]
    by_number = {str(number): title for number, title in enumerate(workbook.sheet_names, 1)}
    by_name = {name_key(title): title for title in workbook.sheet_names}
    if found := (by_number | by_name).get(name_key(str(sheet))):
        return [found]
    hint = suggestion(str(sheet), workbook.sheet_names)
    raise RefusedError(f"{name} has no sheet {sheet!r}. {hint}")


def _load(workbook: CalamineWorkbook, title: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(title, load_merged_cells=False)


def _choose(
    sheets: list[CalamineSheet],
    wanted: Sequence[str] | None,
    given: Sequence[str] | None,
    name: str,
) -> tuple[CalamineSheet, Header]:
    tables = []
    for sheet in sheets:
        rows = [[label_text(c) or "" for c in row] for row in sheet.to_python(nrows=ROWS_SEARCHED)]
        if header := find_header(rows, wanted, given):
            tables.append((sheet, header))
    if not tables:
        raise RefusedError(f"{name} has no header and no rows.")
    sheet, header = max(tables, key=lambda t: (t[1].fit[0], t[0].height * t[0].width))
    needed = set(map(name_key, wanted or header.names))
    alike = [other.name for other, its in tables if needed <= set(map(name_key, its.names))]
    if len(alike) > 1:
        raise RefusedError(
            f"Several sheets of {name} have these columns: {listing(alike)}. "
            "Name the one to read with `sheet:`."
        )
    return sheet, header


def _unmerged_rows(sheet: CalamineSheet) -> list[list[Any]]:
    """A cell that is merged down over several rows holds its value for each of them."""
    rows = sheet.to_python(empty_as_none=True)
    try:
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return rows
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in merged:
        if 0 <= first - top < len(rows) and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _read(rows: list[list[Any]], decimal: str, places: Sequence[int]) -> list[pa.Table]:
    columns = {str(n): cells_to_array([row[n] for row in rows], decimal) for n in places}
    return [pa.table(columns)]
