"""Finding the header among a file's first rows, and the wanted columns in the header."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice, pairwise, zip_longest
from typing import Any

from evenhand.errors import RefusedError, suggestion
from evenhand.limits import MAX_COLUMNS
from evenhand.readers.parts import Part

ROWS_SEARCHED = 100
_ENOUGH_TO_TELL = 20

_UNIT_OR_RULE = re.compile(r"[-=]*|%|\(\D*\)|\[\D*\]")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale):?")
_NUMBER = re.compile(r"^[-+]?[\d.,/: -]+$")
_LIKE_A_VALUE = re.compile(rf"{_NUMBER.pattern}|@|^\{{")
_SURVEYMONKEY_KINDS = {"Response", "Open-Ended Response"}
_QUALTRICS_NAMES = {
    ("startdate", "start date"),
    ("responseid", "response id"),
    ("v1", "responseid"),
}
_SURVEYMONKEY_NAMES = {"respondent id", "collector id"}


@dataclass(frozen=True)
class Header:
    """A table's column names, and where among the rows they and the data are."""

    names: tuple[str, ...]
    first_data_row: int
    fit: tuple[int, float, int]
    """Larger for the likelier of two separators or sheets."""
    unquotable: frozenset[str] = frozenset()
    """All of the names, unless the other rows show that these are not a person's cells."""
    import_ids: tuple[str, ...] = ()
    """What Qualtrics says of each column, as JSON."""

    def part(self, name: str, read: Any, row_numbers: Any) -> Part:
        if self.first_data_row == 0 and not self.fit[0]:  # Names would be over the wrong columns.
            raise RefusedError(
                f"`header:` has {len(self.names):,} names, but most rows of {name} have another "
                "number of cells. Name every column, in order."
            )
        zones = [re.search(r'"timeZone": ?"([^"]+)"', said) for said in self.import_ids]
        return Part(
            name,
            self.names,
            read,
            has_guessed_header=True,
            unquotable=self.unquotable,
            row_numbers=row_numbers,
            zones={place: zone[1] for place, zone in enumerate(zones) if zone},
            status=self._qualtrics_status,
        )

    @property
    def _qualtrics_status(self) -> int | None:
        said = [name_key(name).replace(" ", "") for name in self.names]
        ids = [n for n, each in enumerate(self.import_ids) if '"status"' in each]
        if "responseid" in said and {"startdate", "recordeddate"} <= {*said}:
            ids += [n for n, name in enumerate(said) if name in ("status", "responsetype")]
        return next(iter(ids), None)


@lru_cache(maxsize=2 * MAX_COLUMNS)
def name_key(name: str) -> str:
    """What all spellings of a column's name share."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


@lru_cache(maxsize=2 * MAX_COLUMNS)
def name_words(name: str) -> str:
    """TwoYrRecidivism, two_yr_recidivism and v12age alike as lower-case words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"\d+|[^\W\d_]+", spaced.casefold()))


def find_header(
    rows: Sequence[Sequence[str]], wanted: Sequence[str] | None, given: Sequence[str] | None
) -> Header | None:
    """The file's own header, or else the `given` one above its first row."""
    own = _own_header(rows, wanted or given)
    if own is None or not given:
        return own
    keys = set(map(name_key, own.names))
    asked = wanted if wanted and len(wanted) > 1 else given
    if keys.issuperset(map(name_key, asked)):
        return own
    filled = [row for row in rows if extent(row)]
    if len(filled) > _ENOUGH_TO_TELL and _stands_out(filled[0], filled[1:]):
        raise RefusedError(
            "`header:` is for files that have none, but the first row of this one is unlike the "
            "others. If it is a header, leave `header:` out; if it is a title, remove it."
        )
    fitting = sum(extent(row) <= len(given) <= len(row) for row in filled) / len(filled)
    return Header(tuple(given), 0, (len(asked) if fitting > 0.5 else 0, fitting, len(given)))


def _own_header(rows: Sequence[Sequence[str]], wanted: Sequence[str] | None) -> Header | None:
    """The row that names most wanted columns, or else the first that spans the table."""
    rows, two_row_header = _with_one_header(rows)
    extents = {place: end for place, row in enumerate(rows) if (end := extent(row))}
    if not extents:
        return None
    usual = max(Counter(extents.values()).items(), key=lambda item: (item[1], item[0]))[0]
    # pandas and R leave the name over their row numbers empty.
    spanning = (n for n in extents if 1 + sum(bool(c.strip()) for c in rows[n][1:]) >= usual)
    place = next(spanning, min(extents))
    keys = {name_key(name) for name in wanted or ()}

    def named_in(place: int) -> int:
        return len(keys.intersection(map(name_key, rows[place] if keys else ())))

    if named_in(place) < len(keys):
        place = max([place, *extents], key=named_in)
    named = named_in(place)
    below = [len(rows[other]) >= extents[place] for other in extents if other >= place]
    share_full = sum(below) / len(below) if extents[place] > 1 else 0
    fit = (named, round(share_full, 1), extents[place])
    names = tuple(rows[place])
    first_data_row = place + 2 if place == two_row_header else _first_data_row(rows, place)
    resembles = named or not keys or any(_nearest(key, names) is not None for key in keys)
    sure = resembles and _stands_out(names, [*rows[:place], *rows[first_data_row:]])
    last = rows[:first_data_row][-1]
    import_ids = tuple(last) if any(cell.startswith('{"ImportId"') for cell in last) else ()
    return Header(names, first_data_row, fit, frozenset(() if sure else names), import_ids)


def extent(row: Sequence[str]) -> int:
    """How many cells a row has, without the empty ones at its end."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return end


def column_names(header: Sequence[str]) -> dict[str, int]:
    """The place of every column that has a name."""
    names = told_apart(map(str.strip, header))
    return {name: place for place, name in enumerate(names) if header[place].strip()}


def told_apart(names: Iterable[str]) -> Iterator[str]:
    """A name's second use is ``name (2)``, unless that is taken too."""
    uses: Counter[str] = Counter()
    for name in names:
        while uses[name]:
            uses[name] += 1
            name = f"{name} ({uses[name]})".strip()
        uses[name] = 1
        yield name


def match_columns(
    header: Sequence[str], wanted: Sequence[str], name: str, nameable: Collection[str] = ()
) -> tuple[dict[str, int], dict[str, str]]:
    """The place of each wanted column that `header` has, and a sentence on each that it lacks.

    The sentence quotes only the `nameable` columns, since the others may be cells.
    """
    by_key = defaultdict(list)
    for place, spelling in enumerate(header):
        by_key[name_key(spelling)].append(place)
    places = {}
    for column in wanted:
        alike = by_key.get(name_key(column), [])
        found = [place for place in alike if header[place].strip() == column.strip()] or alike
        if len(found) > 1:
            raise RefusedError(
                f"{name} has more than one column named {column!r}: columns {found[0] + 1} and "
                f"{found[1] + 1}. Rename or remove all but the one to be read."
            )
        if found:
            places[column] = found[0]
    return places, {
        column: f"{name} has no column {column!r}. {_hint(column, header, nameable)}"
        for column in wanted
        if column not in places
    }


def looks_like_data(header: Sequence[str]) -> bool:
    """Whether a row taken for the header may be a person's, and so must not be quoted."""
    return any(_LIKE_A_VALUE.search(name) for name in column_names(header))


def refuse_totals(last_row: Sequence[str], times_seen: Callable[[str], int], name: str) -> None:
    """A last row headed Total, where no other row is, would be counted as one more person."""
    word = next((cell for cell in last_row if cell.strip()), "")
    if _TOTAL.fullmatch(name_key(word)) and times_seen(word) == 1:
        raise RefusedError(f"The last row of {name} holds totals, which are not data. Remove it.")


def _hint(column: str, header: Sequence[str], nameable: Collection[str]) -> str:
    if nameable:
        return suggestion(column, column_names(list(nameable)))
    if (place := _nearest(column, header)) is not None:
        return f"Its column {place + 1} has a similar name. Check the spelling."
    return (
        f"Its {len(header):,} columns are not listed, as their names may be a person's cells. "
        "Check the name, and that each person has a row or record. For a file without a header, "
        "set `header:`; if its cells were not told apart, `separator:`."
    )


def _nearest(column: str, header: Sequence[str]) -> int | None:
    keys = [name_key(name) for name in header]
    return next((keys.index(key) for key in get_close_matches(name_key(column), keys, 1)), None)


def _stands_out(names: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether a row is unlike the others: words over numbers, or new words over repeated ones."""
    width = extent(names)
    full = [row for row in others if len(row) >= width]
    columns = [
        (name.strip(), list(filter(None, map(str.strip, cells))))
        for name, cells in islice(zip(names, zip(*full, strict=False), strict=False), 50)
    ]
    if looks_like_data(names) or any(name in cells for name, cells in columns):
        return False
    return any(
        name and cells and (2 < 2 * len(set(cells)) <= len(cells) or all(map(_NUMBER.match, cells)))
        for name, cells in columns
    )


def _with_one_header(rows: Sequence[Sequence[str]]) -> tuple[Sequence[Sequence[str]], int | None]:
    """SurveyMonkey's questions and the row of their parts as one row, and its place."""
    for place, (questions, parts) in enumerate(pairwise(rows[:10])):
        kinds = _SURVEYMONKEY_KINDS.intersection(parts) if parts and not parts[0] else set()
        # An export of one matrix has no such word: its parts stand under the usual first names.
        is_matrix = (
            extent(parts)
            and not parts[0]
            and {*map(name_words, questions[:4])} >= _SURVEYMONKEY_NAMES
        )
        if is_matrix or (
            kinds and extent(questions) and all(map(kinds.isdisjoint, rows[place + 2 :]))
        ):
            uses, question, names = Counter([*questions, *parts]), "", []
            for asked, part in zip_longest(questions, parts, fillvalue=""):
                question = asked or question
                if not part or part in _SURVEYMONKEY_KINDS:
                    names.append(asked)
                else:
                    names.append(part if uses[part] == 1 else f"{question} - {part}")
            return [*rows[:place], names, (), *rows[place + 2 :]], place
    return rows, None


def _first_data_row(rows: Sequence[Sequence[str]], header: int) -> int:
    """Skip what Qualtrics puts under the names (wording, import ids), or a row of units."""
    below = rows[header + 1 : header + 3]
    for offset, row in enumerate(below):
        if any(cell.startswith('{"ImportId"') for cell in row):
            return header + offset + 2
    second = below[0] if below else ()
    pairs = zip(rows[header], second, strict=False)
    worded = any((name.lower(), cell.lower()) in _QUALTRICS_NAMES for name, cell in pairs)
    return header + 1 + (worded or all(_UNIT_OR_RULE.fullmatch(cell.strip()) for cell in second))
