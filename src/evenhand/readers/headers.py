"""Finding the header among a file's first rows, and the wanted columns in the header."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from evenhand.errors import RefusedError, listing, suggestion
from evenhand.limits import MAX_COLUMNS

ROWS_SEARCHED = 100

_QUALTRICS_NAMES = {
    ("startdate", "start date"),
    ("responseid", "response id"),
    ("v1", "responseid"),
}


@dataclass(frozen=True)
class Header:
    """A table's column names, and where among the rows they and the data are."""

    names: tuple[str, ...]
    first_data_row: int
    fit: tuple[int, float, int]
    """Larger for the likelier of two separators or sheets."""


@lru_cache(maxsize=2 * MAX_COLUMNS)
def name_key(name: str) -> str:
    """What all spellings of a column's name share."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str] | None) -> Header | None:
    """The row that names most wanted columns, or else the first that spans the table."""
    extents = {place: end for place, row in enumerate(rows) if (end := extent(row))}
    if not extents:
        return None
    usual = max(Counter(extents.values()).items(), key=lambda item: (item[1], item[0]))[0]
    spanning = (
        place for place in extents if _filled(rows[place]) >= usual - _no_corner(rows[place])
    )
    place = next(spanning, min(extents))
    keys = {name_key(name) for name in wanted or ()}
    named = _named(rows[place], keys)
    if named < len(keys):
        place = max([place, *extents], key=lambda other: _named(rows[other], keys))
        named = _named(rows[place], keys)
    below = [len(rows[other]) >= extents[place] for other in extents if other >= place]
    evenness = sum(below) / len(below) if extents[place] > 1 else 0
    fit = (named, round(evenness, 1), extents[place])
    return Header(tuple(rows[place]), _first_data_row(rows, place), fit)


def extent(row: Sequence[str]) -> int:
    """How many cells a row has, without the empty ones at its end."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def column_names(header: Sequence[str]) -> list[str]:
    """A usable name for every column that has one: trimmed, and each name once."""
    return list(dict.fromkeys(name.strip() for name in header if name.strip()))


def match_columns(
    header: Sequence[str], wanted: Sequence[str], name: str
) -> tuple[dict[str, int], dict[str, str]]:
    """The place of each wanted column that `header` has, and a sentence on each that it lacks."""
    if len(header) > MAX_COLUMNS:
        raise RefusedError(
            f"{name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save it with only the columns that the audit needs."
        )
    by_key = defaultdict(list)
    for place, spelling in enumerate(header):
        by_key[name_key(spelling)].append(place)
    places, missing = {}, {}
    for column in wanted:
        alike = by_key.get(name_key(column), [])
        found = [place for place in alike if header[place].strip() == column.strip()] or alike
        if len(found) > 1:
            raise RefusedError(
                f"{name} has {len(found)} columns named {column!r} (columns "
                f"{listing(place + 1 for place in found).replace(chr(39), '')}). "
                "Rename or remove all but the one to be read."
            )
        if found:
            places[column] = found[0]
        else:
            missing[column] = f"{name} has no column {column!r}. {_hint(column, header)}"
    return places, missing


def _hint(column: str, header: Sequence[str]) -> str:
    names = column_names(header)
    # Where the header is absent, the row taken for it is a person's, and must not be quoted.
    if not names or sum(name[0].isdigit() or "@" in name for name in names) * 4 >= len(names):
        return "Its first row does not look like column names: check that it has a header."
    if len(names) == 1 and len(names[0].split()) + names[0].count(",") > 1:
        return "It reads as one column: check its header, or set `separator:`."
    return suggestion(column, names)


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _no_corner(row: Sequence[str]) -> bool:
    """pandas and R leave the name over their row numbers empty."""
    return not row[0].strip()


def _named(row: Sequence[str], keys: set[str]) -> int:
    return len(keys.intersection(map(name_key, row))) if keys else 0


def _first_data_row(rows: Sequence[Sequence[str]], header: int) -> int:
    """Qualtrics puts each question's wording under its name, and then a row of import ids."""
    below = rows[header + 1 : header + 3]
    for offset, row in enumerate(below):
        if any(cell.startswith('{"ImportId"') for cell in row):
            return header + offset + 2
    pairs = zip(rows[header], below[0] if below else (), strict=False)
    worded = any((name.lower(), cell.lower()) in _QUALTRICS_NAMES for name, cell in pairs)
    return header + 1 + worded
