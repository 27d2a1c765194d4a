"""What refusals say: no cell, and the row that an editor shows."""

import gzip
import json
import traceback
from io import BytesIO

import openpyxl
import pandas as pd
import pytest

import evenhand
from evenhand.cli.main import main
from evenhand.errors import RefusedError
from evenhand.readers import text
from evenhand.readers.source import open_source

MARK = "QZX"
PEOPLE = [
    [f"Jane {MARK}{n}", sex, outcome, f"{MARK}itis", 30 + n]
    for n, (sex, outcome) in enumerate([("Female", "hired"), ("Male", "rejected")] * 4)
]
NAMED = [["name", "sex", "hired", "illness", "age"], *([*p[:2], "no", *p[3:]] for p in PEOPLE)]
RECORDS = [dict(zip(NAMED[0], person, strict=True)) for person in NAMED[1:]]


def as_csv(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def as_sheet(rows):
    book, saved = openpyxl.Workbook(), BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


BAD_FILES = {
    "no header": as_csv(PEOPLE),
    "no header, only words": as_csv(row[:4] for row in PEOPLE),
    "no header, two rows": as_csv(row[:4] for row in PEOPLE[:2]),
    "no header, one row": as_csv([PEOPLE[0][:4]]),
    "no header, a cell like a name": as_csv([[f"sex{MARK}", "hired"], ["Bern", "hired"]]),
    "no header, an odd first row": as_csv([[MARK] * 5, *PEOPLE[1::2] * 2]),
    "no header in a sheet": as_sheet(PEOPLE),
    "an unknown separator": as_csv(PEOPLE, ":"),
    "on its side": as_csv(zip(*NAMED, strict=True)),
    "a frame of a file without a header": pd.DataFrame(columns=[f"{MARK}@x.org"]).to_parquet(),
    "keyed by address": json.dumps({f"{MARK}{n}@x.org": {"sex": "F"} for n in range(3)}).encode(),
    "keyed by name": as_lines([{r["name"]: {"sex": "F"} for r in RECORDS}]),
    "a name on each line": as_lines({r["name"]: "F", "hired": 1} for r in RECORDS * 2),
    "keyed by column": pd.DataFrame(RECORDS).set_index("name").to_json().encode(),
    "a short row": as_csv([*NAMED, [MARK]]),
    "a long row": as_csv([*NAMED, [MARK] * 6]),
    "an open quote": as_csv([*NAMED, [f'"{MARK}'] * 5]),
    "totals": as_csv([*NAMED, ["Total", *[MARK] * 4]]),
    "zero bytes": as_csv([*NAMED, [f"{MARK}\0"] * 5]),
    "another encoding": as_csv(NAMED) + f"{MARK} Мужской,a,b,c,d\n".encode("cp1251"),
    "a cut line": as_lines(RECORDS)[:-30],
    "a cut array": json.dumps(RECORDS).encode()[:-30],
    "an array of text": json.dumps([*RECORDS, MARK]).encode(),
    "a cut archive": gzip.compress(as_csv(NAMED))[:-12],
    "a cut sheet": as_sheet(NAMED)[:-40],
    "cut Parquet": pd.DataFrame(RECORDS).to_parquet()[:-40],
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_no_cell_reaches_a_refusal(tmp_path, kind):
    (tmp_path / "data").write_bytes(BAD_FILES[kind])
    with pytest.raises(RefusedError) as refusal:
        open_source(tmp_path, ["hired", "sex"]).read()
    assert MARK not in "".join(traceback.format_exception(refusal.value))


# With no names to look for, a first row that is unlike all the others can only be a header.
@pytest.mark.parametrize("kind", [kind for kind in BAD_FILES if "odd first row" not in kind])
def test_no_cell_reaches_a_terminal_or_a_draft(tmp_path, capsys, kind):
    (data := tmp_path / "data").write_bytes(BAD_FILES[kind])
    init = ["init", str(data), "--out", str(tmp_path)]
    for command in init, [*init, "--prediction", "hired", "--protected", "gender"]:
        main(command)
    with pytest.raises(RefusedError) as refusal:
        evenhand.audit(
            data, columns={"prediction": "hired", "id": "who"}, positive=1, protected={"sex": "F"}
        )
    drafts = [path.read_text() for path in tmp_path.glob("*.yaml")]
    assert MARK not in "".join([*capsys.readouterr(), *drafts, str(refusal.value)])


def test_a_first_row_is_not_quoted_as_what_another_file_lacks(tmp_path):
    for n in 0, 1:
        (tmp_path / f"{n}.csv").write_bytes(as_csv(PEOPLE[n::2]))
    with pytest.raises(RefusedError, match="different columns") as refusal:
        open_source(tmp_path, None)
    assert MARK not in str(refusal.value)


@pytest.mark.parametrize(
    "content", [as_csv(NAMED), as_sheet(NAMED), as_lines(RECORDS)], ids=range(3)
)
def test_a_real_header_is_listed(tmp_path, content):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(RefusedError, match="Choose from 'name', 'sex', 'hired'"):
        open_source(tmp_path, ["sex", "outcome"])
    with pytest.raises(RefusedError, match="Did you mean 'illness'"):
        open_source(tmp_path, ["ilness"])


LAID_OUT = [[], ["Title"], [], ["id", "y"], [1, "a"], [], [2, "b"], ["", ""], [3, ""], [4, "d"]]
NUMBERED = {
    "plain": (b"id,y\n1,a\n2,b\n3,\n4,d\n", [2, 3, 4, 5]),
    "title and empty rows": (as_csv(LAID_OUT), [5, 7, 9, 10]),
    "packed": (gzip.compress(as_csv(LAID_OUT).replace(b"\n", b"\r\n")), [5, 7, 9, 10]),
    "a cell of two lines": (b'id,y\n1,"a\na"\n2,b\n3,\n4,d\n', [2, 4, 5, 6]),
    "sheet": (as_sheet(LAID_OUT), [5, 7, 9, 10]),
    "JSON Lines": (b'{"y": 1}\n\n{"y": 2}\n{"y": 3}\n{"y": 4}\n', [1, 3, 4, 5]),
    "Parquet": (pd.DataFrame({"y": range(4)}).to_parquet(), [1, 2, 3, 4]),
}


@pytest.mark.parametrize("kind", NUMBERED)
@pytest.mark.parametrize("block_bytes", [9, 2**20])
def test_rows_have_the_numbers_that_an_editor_shows(tmp_path, monkeypatch, kind, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    content, expected = NUMBERED[kind]
    (tmp_path / "data").write_bytes(content)
    source = open_source(tmp_path, ["y"])
    assert source.read().num_rows == 4
    assert source.parts[0].numbers_shown(range(4)) == expected
    assert source.parts[0].numbers_shown([2, 0]) == [expected[2], expected[0]]
