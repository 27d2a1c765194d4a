import gzip
import json
import pickle  # noqa: TID251
import uuid
from datetime import date

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyreadstat
import pytest

from evenhand.errors import RefusedError
from evenhand.readers import columnar, text
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import open_source
from evenhand.readers.values import to_days, to_labels, to_numbers
from support.shared import shared

FRAME = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "region": ["NA", "None", "Zürich"],
        "hired": [1, 0, 1],
        "score": [0.7, 0.25, 1.0],
        "day": [date(2026, 3, 4)] * 3,
    }
)
WRITERS = {
    "csv": lambda path: FRAME.to_csv(path),
    "parquet": lambda path: FRAME.astype({"score": "float32"}).to_parquet(path),
    "xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1, index=False),
    "jsonl": lambda path: FRAME.astype({"day": str}).to_json(path, orient="records", lines=True),
    "json": lambda path: FRAME.astype({"day": str}).to_json(path, orient="records", indent=2),
    "dta": lambda path: FRAME.astype({"score": "float32", "day": "datetime64[s]"}).to_stata(
        path, version=118, convert_dates={"day": "td"}
    ),
    "old.dta": lambda path: FRAME.astype({"day": str}).to_stata(path, version=114),
    "feather": lambda path: FRAME.to_feather(path),
    "orc": lambda path: FRAME.to_orc(path),
    "sav": lambda path: pyreadstat.write_sav(FRAME, path),
}


def read(data, columns, **options):
    return open_source(data, columns, ReadOptions(**options)).read()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_values_whatever_its_name(tmp_path, kind):
    WRITERS[kind](tmp_path / f"data.{kind}")
    path = (tmp_path / f"data.{kind}").rename(tmp_path / "export [1].dat")
    table = read(path, ["Day", "score", "hired", "region", "id"])
    assert list(to_labels(table["id"])) == ["007", "008", "009"]
    assert list(to_labels(table["region"])) == ["NA", "None", "Zürich"]
    assert list(to_labels(table["hired"])) == ["1", "0", "1"]
    assert to_numbers(table["score"]).values.tolist() == [0.7, 0.25, 1.0]
    assert to_days(table["Day"]).values.tolist() == [date(2026, 3, 4)] * 3


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("kept", [0.1, 0.6, 0.9])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind, kept):
    path = tmp_path / f"data.{kind}"
    WRITERS[kind](path)
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(RefusedError):
        read(path, list(FRAME))


@pytest.mark.parametrize("kind", ["parquet", "feather", "orc"])
def test_a_format_that_packs_itself_is_not_unpacked(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "data")
    path.write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(RefusedError, match="Unpack it"):
        read(path, ["id"])


def test_a_sas_transport_file_and_an_arrow_stream(tmp_path):
    pyreadstat.write_xport(FRAME, tmp_path / "a.xpt", column_labels={"hired": "Was hired"})
    with pa.ipc.new_stream(tmp_path / "b.arrows", TABLE.schema) as stream:
        stream.write_table(TABLE)
    source = open_source(tmp_path, ["hired", "region"])
    assert list(to_labels(source.read()["hired"])) == ["1", "0", "1"] * 2
    assert source.parts[0].column_labels == {"hired": "Was hired"}


def test_stata_value_labels(tmp_path):
    pd.DataFrame({"sex": pd.Categorical(["M", None, "F"])}).to_stata(tmp_path / "a.dta")
    source = open_source(tmp_path, ["sex"])
    assert source.value_labels == {"sex": {"0": "F", "1": "M"}}
    assert source.read()["sex"].to_pylist() == [1, None, 0]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (gzip.compress(b"X\n\0\0\0\x03\0\x04\x03\x01"), "an R data file"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\x03"), "an R data file"),
        (b"Obj\x01\x04\x14avro.codec", "an Avro file"),
        (pickle.dumps(FRAME), "a Python pickle"),
    ],
    ids=range(4),
)
def test_a_format_that_is_not_read_is_named(tmp_path, content, name):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(RefusedError, match=f"is {name}.*CSV or Parquet"):
        read(tmp_path, ["sex"])


@pytest.mark.parametrize("start", ["ORC", "ORCID,x", "X", "B", "Obj", "PAR1,x", "HEADER"])
def test_text_that_starts_like_another_format_is_text(tmp_path, start):
    name = start.split(",")[0]
    (tmp_path / "a.csv").write_text(f"{start}\n{start.lower()}s\n")
    assert read(tmp_path, [name]).num_rows == 1


def test_uuids_are_text(tmp_path):
    ids = [uuid.UUID(int=7**40 + n) for n in range(3)]
    table = pa.table({"id": pa.array([None, *(each.bytes for each in ids)], pa.uuid())})
    pq.write_table(table, tmp_path / "a.parquet")
    expected = [None, *map(str, ids)]
    for data in tmp_path, table, pd.DataFrame({"id": [None, *ids]}):
        assert read(data, ["id"])["id"].to_pylist() == expected
    assert read(table[2:], ["id"])["id"].to_pylist() == expected[2:]
    assert read(table[:0], ["id"]).num_rows == 0


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_json_array_is_read_in_batches(tmp_path, monkeypatch, indent):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1)
    records = [{"n": n, "who": {"note": "é},{\n]" * 9}} for n in range(20_000)]
    content = json.dumps(records, indent=indent, ensure_ascii=False)
    (tmp_path / "a.json").write_text(content, encoding="utf-8")
    source = open_source(tmp_path, ["n", "who.note"])
    assert len(list(source.parts[0].batches())) > 1
    assert source.read().to_pylist() == [
        {"n": record["n"], "who.note": record["who"]["note"]} for record in records
    ]


def test_a_json_key_with_a_full_stop_is_the_same_as_a_nested_one(tmp_path):
    (tmp_path / "a.json").write_text('{"a.b": 1}\n{"a": {"b": 2}}\n{"a.b": 3, "b": 9}\n')
    assert read(tmp_path, ["a.b"])["a.b"].to_pylist() == [1, 2, 3]
    (tmp_path / "a.json").write_text('{"a.b": 1, "b": 8}\n{"a.b": 3, "b": 9}\n')
    assert read(tmp_path, ["a.b"])["a.b"].to_pylist() == [1, 3]


def test_a_big_parquet_file_is_several_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "PART_ROWS", 20)
    table = pa.table({"n": range(50), "sex": ["F", "M"] * 25})
    pq.write_table(table, tmp_path / "big.parquet", row_group_size=10)
    source = open_source(tmp_path / "big.parquet", ["sex", "n"])
    assert [sum(map(len, part.batches())) for part in source.parts] == [20, 20, 10]
    assert source.read().to_pydict() == table.to_pydict()


def test_a_sheet_is_chosen_by_its_columns_or_by_name(tmp_path):
    path = tmp_path / "book.xlsx"
    workbook(
        path, Notes=[["About"], ["x"], ["y"]], May=[["sex"], ["F"]], June=[["sex", "n"], ["M", 1]]
    )
    assert read(path, ["sex", "n"])["sex"].to_pylist() == ["M"]
    assert read(path, ["sex"], sheet="may")["sex"].to_pylist() == ["F"]
    with pytest.raises(RefusedError, match=r"'May', 'June'.*`sheet:`"):
        read(path, ["sex"])
    with pytest.raises(RefusedError, match="Did you mean 'June'"):
        read(path, ["sex"], sheet="Juen")


def test_a_sheet_as_people_lay_it_out(tmp_path):
    path = tmp_path / "book.xlsx"
    rows = [["Survey"], ["ResponseId", "sex", "pay"], ["Response ID", "Your sex?", "Your pay?"]]
    book = workbook(path, Data=[*rows, [1, "F", 1.234], [2, None, "0,5"], [], [3, "M", 7]])
    book["Data"].merge_cells("B4:B5")
    book.save(path)
    options = ReadOptions(decimal=",")
    table = open_source(path, ["sex", "pay"], options).read()
    assert table["sex"].to_pylist() == ["F", "F", "M"]
    assert to_numbers(table["pay"], options=options).values.tolist() == [1.234, 0.5, 7]


def test_a_sheet_without_a_header(tmp_path):
    workbook(tmp_path / "book.xlsx", Data=[["F", 2], ["M", 3]])
    assert read(tmp_path, ["n"], header=("sex", "n"))["n"].to_pylist() == [2, 3]


def test_points_in_a_sheets_text_may_set_off_thousands(tmp_path):
    workbook(tmp_path / "book.xlsx", Data=[["score", "pay", "rate"], ["0,5", "52.000", 1.234]])
    assert read(tmp_path, ["rate"])["rate"].to_pylist() == [1.234]
    with pytest.raises(RefusedError, match="`decimal:"):
        read(tmp_path, ["pay"])


def test_a_sheet_with_totals_is_refused(tmp_path):
    workbook(tmp_path / "book.xlsx", Data=[["sex", "n"], ["F", 2], ["M", 3], ["Total", 5]])
    with pytest.raises(RefusedError, match="totals"):
        read(tmp_path / "book.xlsx", ["sex", "n"])


@pytest.mark.parametrize("size", [30, 10_000])
def test_json_records_that_differ(tmp_path, monkeypatch, size):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    monkeypatch.setattr(text, "HEAD_BYTES", size)
    records = [
        {"y": 1},
        {"y": "1", "who": {"sex": "F"}},
        {"Y": 1.0, "at": "2026-03-04T23:00:00-05:00"},
    ]
    path = tmp_path / "log.jsonl"
    path.write_text("\n\n".join(map(json.dumps, records)))
    table = read(path, ["y", "who.sex", "at"])
    assert list(to_labels(table["y"])) == ["1"] * 3
    assert table["who.sex"].to_pylist() == [None, "F", None]
    assert to_days(table["at"]).values.tolist() == [None, None, date(2026, 3, 5)]


@pytest.mark.parametrize("line", ['{"name": "SECRET', '"SECRET"', "[1]"])
def test_a_bad_json_line_is_named_and_not_quoted(tmp_path, line):
    path = tmp_path / "log.jsonl"
    path.write_text('{"name": "a"}\n' * 9_000 + line)
    with pytest.raises(RefusedError, match="Row 9,001") as refusal:
        read(path, ["name"])
    assert "SECRET" not in str(refusal.value)


def test_spss_codes_labels_and_user_missing(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"sex": [1, 2, 9], "q1": [3, 98, 99]}),
        tmp_path / "survey.sav",
        variable_value_labels={"sex": {1: "Male", 2: "Female", 9: "Refused"}},
        missing_ranges={"sex": [9], "q1": [{"lo": 97, "hi": 99}]},
    )
    source = open_source(tmp_path / "survey.sav", ["SEX", "q1"])
    assert source.value_labels == {"SEX": {"1": "Male", "2": "Female"}}
    assert source.read().to_pydict() == {"SEX": [1, 2, None], "q1": [3, None, None]}


def test_a_real_spss_file():
    source = open_source(shared("data/pallant_survey.sav"), ["sex", "tpstress"])
    table = source.read()
    assert (table.num_rows, table["tpstress"].null_count) == (439, 6)
    assert source.value_labels["sex"] == {"1": "MALES", "2": "FEMALES"}


def test_frames_of_any_types():
    frame = pd.DataFrame(
        {
            "mixed": [1, "1", 1.0, None],
            "level": pd.Categorical(["b", "a", None, "b"], ["b", "unused", "a"]),
            "nullable": pd.array([1, None, 0, 1], "Int64"),
            "band": pd.cut([1, 2, 3, 4], [0, 2, 4]),
            7: [True, False, True, True],
        },
        index=pd.Index(list("wxyz"), name="id"),
    )
    table = read(frame, None)
    assert {name: list(to_labels(table[name]).categories) for name in table.column_names} == {
        "id": ["w", "x", "y", "z"],
        "mixed": ["1"],
        "level": ["b", "a"],
        "nullable": ["1", "0"],
        "band": ["(0, 2]", "(2, 4]"],
        "7": ["True", "False"],
    }


TABLE = pa.Table.from_pandas(FRAME)
FRAMES = {
    "polars": lambda: pl.from_arrow(TABLE),
    "polars categories": lambda: pl.from_arrow(TABLE).cast(
        {"region": pl.Categorical, "id": pl.Enum(["009", "008", "007"])}
    ),
    "duckdb": lambda: duckdb.connect().from_arrow(TABLE),
    "record batch": lambda: TABLE.to_batches()[0],
    "one-shot stream": lambda: TABLE.to_reader(max_chunksize=2),
    "views": lambda: TABLE.set_column(1, "region", TABLE["region"].cast(pa.string_view())),
    "runs": lambda: TABLE.set_column(1, "region", pc.run_end_encode(TABLE["region"])),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_values_as_often_as_asked(kind):
    source = open_source(FRAMES[kind](), ["Day", "score", "region", "id"])
    assert source.header == tuple(FRAME)
    for table in source.read(), source.read().filter([True] * 3):
        assert list(to_labels(table["id"])) == ["007", "008", "009"]
        assert list(to_labels(table["region"])) == ["NA", "None", "Zürich"]
        assert to_numbers(table["score"]).values.tolist() == [0.7, 0.25, 1.0]
        assert to_days(table["Day"]).values.tolist() == [date(2026, 3, 4)] * 3


def test_a_stream_that_breaks_is_refused_without_its_message():
    def batches():
        yield TABLE.to_batches()[0]
        raise ValueError("SECRET")

    for broken in pa.RecordBatchReader.from_batches(TABLE.schema, batches()), TABLE["id"]:
        with pytest.raises(RefusedError, match="did not give its rows") as refusal:
            open_source(broken, ["id"])
        assert "SECRET" not in str(refusal.value)


def test_what_is_no_data_is_refused():
    with pytest.raises(RefusedError, match="not list"):
        open_source([1, 2], None)
