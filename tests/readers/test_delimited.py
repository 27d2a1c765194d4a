import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.errors import RefusedError
from evenhand.readers import text
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import open_source
from evenhand.readers.values import to_labels
from support.shared import shared

CLEAN = "id,sex,city\n007,F,Málaga\n008,F,NA\n009,F,Zürich\n"
EXPECTED = {"id": ["007", "008", "009"], "sex": ["F"] * 3, "city": ["Málaga", "NA", "Zürich"]}


@pytest.fixture
def read(tmp_path):
    def read(content, columns=tuple(EXPECTED), **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = open_source(path, columns, ReadOptions(**options)).read()
        return {name: list(to_labels(table[name]).fillna(None)) for name in table.column_names}

    return read


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("export.csv", content)
        archive.writestr("__MACOSX/._export.csv", "x")
    return buffer.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title rows": "Hiring report\nExported,today\n\n" + CLEAN,
    "padded title": "Hiring report,,\n,,\n" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "no last newline": CLEAN.strip(),
    "empty rows": CLEAN.replace("\n008", "\n\n,,\n008") + "\n\n",
    "rows of spaces": CLEAN.replace("\n008", "\n , , \n008"),
    "line of spaces": CLEAN.replace("\n008", "\n  \n008"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas on rows": CLEAN.replace("\n", ",\n").replace("city,", "city"),
    "trailing commas on header": CLEAN.replace("city", "city,,"),
    "spaces and quotes": CLEAN.replace(",", ", ").replace("NA", '"NA"'),
    "rule under header": CLEAN.replace("\n007", "\n---,---,---\n007"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("columns", [tuple(EXPECTED), None])
def test_every_form_reads_like_the_clean_file(read, form, columns):
    assert read(FORMS[form], columns) == EXPECTED


def test_headers_match_in_any_case_and_spacing(read):
    assert read(CLEAN.replace("id,sex", " ID ,Sex")) == EXPECTED
    assert read("a,A\n1,2\n", ["A"]) == {"A": ["2"]}


@pytest.mark.parametrize("columns", [tuple(EXPECTED), None])
@pytest.mark.parametrize("separator", ",;\t")
def test_names_can_be_given_to_a_file_without_a_header(read, columns, separator):
    own, _, rows = CLEAN.replace(",", separator).partition("\n")
    for content in rows, f"\n{rows}", f"{own}\n{rows}", f"Title\n{own.upper()}\n{rows}":
        assert list(read(content, columns, header=tuple(EXPECTED)).values()) == [*EXPECTED.values()]


def test_a_first_row_is_data_though_a_cell_is_its_columns_name(read):
    content = "Female,hired\nMale,rejected\n"
    assert read(content, ["hired"], header=("sex", "hired")) == {"hired": ["hired", "rejected"]}


def test_given_names_that_do_not_fit_are_refused(read):
    for names in ("id", "sex"), ("id", "sex", "city", "age"):
        with pytest.raises(RefusedError, match=f"`header:` has {len(names)} names"):
            read("1,F,Oslo\n2,M,Bern\n", ["sex"], header=names)
    with pytest.raises(RefusedError, match="leave `header:` out"):
        read("gender,result\n" + "F,1\nM,0\n" * 20, ["sex"], header=("sex", "hired"))


def test_a_separator_can_be_named(read):
    assert read(CLEAN.replace(",", "   "), separator="space") == EXPECTED
    with pytest.raises(RefusedError, match="one character"):
        read(CLEAN, separator="::")


@pytest.mark.parametrize("column", ["Q1", "How are you, really?"])
def test_qualtrics_columns_go_by_name_or_wording(read, column):
    content = (
        'StartDate,Q1\nStart Date,"How are you,\nreally?"\n'
        '"{""ImportId"":""startDate""}","{""ImportId"":""QID1""}"\n2026-01-01,fine\n'
    )
    assert read(content, [column]) == {column: ["fine"]}


def test_a_row_is_kept_if_only_its_wanted_cells_are_empty(read):
    assert len(read("id,sex\n1,F\n2,\n,\n3,M\n", ["sex"])["sex"]) == 3


def test_accents_after_many_blocks_of_ascii(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 50_000)
    content = "id,city\n" + "1,Oslo\n" * 40_000 + "2,São Paulo\n"
    for encoding in "utf-8", "cp1252":
        assert read(content.encode(encoding), ["city"])["city"][-1] == "São Paulo"


@pytest.mark.parametrize("label", ["Ü", "™", "Ж", "é", "°"])
def test_utf8_is_never_taken_for_another_encoding(read, label):
    assert read(f"id,g\n1,{label}\n2,{label}\n", ["g"]) == {"g": [label] * 2}


def labelled(labels, encoding):
    rows = (f"{n},{label},yes\n" for n in range(20) for label in labels)
    return "".join(["id,group,hired\n", *rows]).encode(encoding)


WESTERN = (
    "São Paulo,Goiânia|España,Perú|Tromsø,Bodø|Umeå,Malmö|Genève,Besançon|Sì,No|männlich,Türkei|"
    "£12,€5|18\u201324,don\u2019t know|Ísland|Università,Città|Não,Indígena|Århus,Køge|België"
)
OTHERS = {
    "cp1250": "Białoruś,Polska|Mężczyzna,Kobieta|Muž,Žena,Česko|nő,férfi|Bucureşti,Română",
    "cp1254": "Kad\u0131n,Erkek",
    "cp1257": "Vīrietis,Sieviete",
    "cp1253": "Άνδρας,Γυναίκα",
    "shift_jis": "男性,女性",
}


@pytest.mark.parametrize("labels", [group.split(",") for group in WESTERN.split("|")])
def test_western_windows_text_needs_no_setting(read, labels):
    assert read(labelled(labels, "cp1252"), ["group"]) == {"group": labels * 20}


@pytest.mark.parametrize("encoding", OTHERS)
def test_another_code_page_does_not_pass_for_the_western_one(read, encoding):
    for labels in (group.split(",") for group in OTHERS[encoding].split("|")):
        with pytest.raises(RefusedError, match="`encoding:`"):
            read(labelled(labels, encoding), ["group"])
        for saved_in in encoding, "utf-8", "utf-16":
            content = labelled(labels, saved_in)
            assert read(content, ["group"], encoding=encoding) == {"group": labels * 20}


def test_two_encodings_in_one_file_are_refused(read):
    with pytest.raises(RefusedError, match="`encoding:`"):
        read("city\nZürich\n".encode("cp1252") + "Zürich\n".encode(), ["city"])


def test_a_long_cell_leaves_the_hosts_limit_alone(tmp_path):
    (tmp_path / "a.csv").write_text(f'a,b\n"{"x" * 200_000}\n",1\n')
    script = (
        "import csv, sys; csv.field_size_limit(77);"
        "from evenhand.readers.source import open_source;"
        "print(len(open_source(sys.argv[1], None).read()['a'][0].as_py()), csv.field_size_limit())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed.split() == ["200001", "77"]


@pytest.mark.parametrize("start", [b"a,b\n", b'[{"a": "', b'{"a": "'])
def test_a_line_without_end_is_refused_at_the_limit(read, start):
    with pytest.raises(RefusedError, match="more than 32 MiB"):
        read(gzip.compress(start) + gzip.compress(b"x" * 2**20) * 1024, ["a"])


def test_surveymonkey_has_two_rows_of_names(read):
    content = (
        "Respondent ID,Promoted?,Rate these,,And these,,Gender,Why?\n"
        ",Response,Pay,Team,Hours,Team,Response,Open-Ended Response\n"
        "1,Yes,5,4,3,2,Male,\n2,No,1,2,3,4,Female,x\n"
    )
    assert read(content, ["Gender", "Pay"]) == {"Gender": ["Male", "Female"], "Pay": ["5", "1"]}
    assert list(read(content, None)) == [
        *("Respondent ID", "Promoted?", "Pay", "Rate these - Team", "Hours", "And these - Team"),
        *("Gender", "Why?"),
    ]
    answers = "id,kind\n,Response\n2,Response\n"
    assert read(answers, ["kind"]) == {"kind": ["Response"] * 2}


def test_spaces_stay_in_a_cell_whichever_way_its_block_is_read(tmp_path):
    for rest in "", '"two\nlines",3\n':
        (tmp_path / "a.csv").write_text(f"a,b\n1, 2\n{rest}")
        assert open_source(tmp_path, ["b"]).read()["b"][0].as_py() == " 2"


def test_other_encodings_are_named(read):
    content = "id,sex\n1,Мужской\n2,Женский\n".encode("cp1251")
    with pytest.raises(RefusedError, match="`encoding:`"):
        read(content, ["sex"])
    assert read(content, ["sex"], encoding="cp1251") == {"sex": ["Мужской", "Женский"]}
    for wrong in "klingon", "hex":
        with pytest.raises(RefusedError, match="unknown"):
            read(content, ["sex"], encoding=wrong)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "010,SECRET\n", "Row 5 .* has 2 cells"),
        (CLEAN + "010,F,SECRET,Jr\n", "Row 5 .* has 4 cells"),
        (CLEAN + "010,SECRET, Jr,\n", "Row 5 .* has 4 cells"),
        ("Title\n" + CLEAN + '010,F,"SECRET\n011,F,Oslo\n', "Row 6 .* double quote"),
        (CLEAN + '010,F,"SECRET\n011,F,"Oslo"\n012,F,Oslo\n', "Row 5 .* double quote"),
        (CLEAN + '010,F,"SECRET', "Row 5 .* double quote"),
        (CLEAN + "Total,3,\n", "holds totals"),
        (CLEAN + "010,F,SECRET\n" * 9_000 + "\0" * 50, "damaged"),
        (gzip.compress((CLEAN + "010,F,SECRET\n" * 99).encode())[:-20], "cut short"),
        ("id,sex,city,sex\n1,F,SECRET,M\n", "more than one column named 'sex'"),
        ("id,sexe,city\n1,F,SECRET\n", "Did you mean 'sexe'"),
        ("Jane SECRET,F,Oslo\nJo,M,Bern\n", "set `header:`"),
        ("\n \n", "no header"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "encoding|format"),
    ],
    ids=range(14),
)
def test_refusals_name_the_cause_and_no_cell(read, content, message):
    with pytest.raises(RefusedError, match=message) as refusal:
        read(content)
    assert "SECRET" not in str(refusal.value)
    assert refusal.value.__cause__ is None


def test_a_repeated_name_matters_only_if_it_is_wanted(read):
    content = "sex,Response,Response\nF,a,b\n"
    assert read(content, ["sex"]) == {"sex": ["F"]}
    assert read(content, None) == {"sex": ["F"], "Response": ["a"], "Response (2)": ["b"]}


def test_points_between_semicolons_may_set_off_thousands(read):
    content = "sex;pay\nF;52.000\nM;900\n"
    with pytest.raises(RefusedError, match="`decimal:"):
        read(content, ["pay"])
    assert read(content, ["pay"], decimal=",") == {"pay": ["52.000", "900"]}


def test_so_may_points_in_a_file_with_decimal_commas(read):
    with pytest.raises(RefusedError, match=r"'pay'.*`decimal:"):
        read("score\tpay\n0,5\t52.000\n", ["pay"])
    assert read("score\tpay\n0.5\t52.125\n", ["pay"]) == {"pay": ["52.125"]}


def test_too_many_columns_are_refused(read):
    with pytest.raises(RefusedError, match="limit is 20,000"):
        read(",".join(f"c{n}" for n in range(20_001)) + "\n", ["c1"])


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(*[st.text('a,"\n é', max_size=4).map("x{}".format)] * 2), max_size=12),
    size=st.integers(5, 80),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_rows_do_not_depend_on_where_blocks_are_cut(tmp_path_factory, rows, size, ending):
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator=ending).writerows([("p", "q"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", size)
        table = open_source(path, ["p", "q"], ReadOptions(encoding="utf-8")).read()
    assert list(zip(*table.to_pydict().values(), strict=True)) == rows


def test_adult_has_its_published_rows():
    table = open_source(shared("data/adult_train.csv.gz"), ["sex"]).read()
    assert to_labels(table["sex"]).value_counts().to_dict() == {"Male": 21_790, "Female": 10_771}
