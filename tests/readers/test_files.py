import gzip
import hashlib
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import fsspec
import pandas as pd
import pytest

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Source, open_source
from evenhand.readers.values import to_labels
from evenhand.urls import without_credentials


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def column(data, name):
    return list(to_labels(open_source(data, [name]).read()[name]))


def test_a_folder_gives_every_data_file_in_order(tmp_path):
    ignored = dict.fromkeys([".hidden", "_SUCCESS", "~$b.xlsx", ".git/x", "README.md"], "x")
    ignored |= dict.fromkeys(["_old/b.csv", "_spark_metadata/0", "a/_checkpoint/x/1.csv"], "x")
    data = {"b.csv": "z,y\n0,3\n", "_a.txt": "Y\n1\n", "a/part-0": "y\n2\n", "part-1": ""}
    write(tmp_path, ignored | data)
    pd.DataFrame({"y": [4.0]}).to_parquet(tmp_path / "c.parquet")
    assert column(tmp_path, "y") == ["1", "2", "3", "4"]
    assert column(tmp_path / "*.csv", "y") == ["3"]
    assert column(tmp_path / "[a]", "y") == ["2"]


@pytest.mark.parametrize("scheme", ["", "memory://"])
@pytest.mark.parametrize("pattern", ["*.csv", "**/*.csv", "[a].csv", "?.csv", "a.csv", ""])
def test_a_folders_brackets_are_not_a_glob(tmp_path, scheme, pattern):
    for folder, cell in ("Audits [2026]", "1"), ("Audits 2", "2"):
        with fsspec.open(f"{scheme}{tmp_path}/{folder}/_in/a.csv", "w") as file:
            file.write(f"y\n{cell}\n")
    assert column(f"{scheme}{tmp_path}/Audits [2026]/_in/{pattern}", "y") == ["1"]


def test_a_linked_folder_is_read(tmp_path):
    write(tmp_path, {"data/a.csv": "y\n1\n", "elsewhere/b.csv": "y\n2\n"})
    (tmp_path / "data" / "more").symlink_to(tmp_path / "elsewhere")
    assert column(tmp_path / "data", "y") == column(tmp_path / "data/*", "y") == ["1", "2"]
    assert column(tmp_path / "data" / "more", "y") == ["2"]


def rows(n):
    return "y\n" + "".join(f"{row}\n" for row in range(n))


@pytest.mark.parametrize(
    ("name", "n", "pack"),
    [
        ("april/export.csv", 10, bytes),
        ("backup.gz", 30_000, gzip.compress),
        ("march.csv.gz", 1, gzip.compress),
        ("march (1).csv", 1, bytes),
        ("march - Copy.csv", 1, bytes),
        ("march.parquet", 3, lambda _: pd.DataFrame({"y": range(3)}).to_parquet()),
    ],
)
def test_the_same_file_twice_is_refused(tmp_path, name, n, pack):
    write(tmp_path, {"march.csv": rows(n), name: "", "may.csv": rows(2)})
    (tmp_path / name).write_bytes(pack(rows(n).encode()))
    with pytest.raises(RefusedError, match="would count twice") as refusal:
        open_source(tmp_path, ["y"])
    assert name in str(refusal.value)
    assert "march.csv" in str(refusal.value)


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": rows(0), "a.txt": rows(0), "a (1).csv": rows(0)},
        {"a.csv": rows(2), "b.csv": rows(2)},
        {"a.csv": rows(30_000), "b.csv": rows(30_001)},
        {"a.csv": rows(20), "a (1).csv": rows(20).replace("1", "7")},
    ],
)
def test_files_that_are_only_alike_are_read(tmp_path, files):
    write(tmp_path, files)
    assert len(column(tmp_path, "y")) == sum(text.count("\n") - 1 for text in files.values())


def test_files_in_different_encodings_never_split_a_group(tmp_path):
    def save(label, encoding):
        (tmp_path / "a.csv").write_bytes(f"y\n{label}\n".encode(encoding))
        (tmp_path / "b.csv").write_bytes(f"y\n{label}\n".encode())

    for label in "Białoruś", "Gdańsk":
        save(label, "cp1250")
        with pytest.raises(RefusedError, match=r"a\.csv .*`encoding:`"):
            open_source(tmp_path, ["y"])
        table = open_source(tmp_path, ["y"], ReadOptions(encoding="cp1250")).read()
        assert table["y"].to_pylist() == [label] * 2
    save("Zürich", "cp1252")
    assert column(tmp_path, "y") == ["Zürich"] * 2


def test_partition_folders_are_columns(tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 3], "site": ["007", "New York/NJ", None]})
    frame.to_parquet(tmp_path / "log", partition_cols=["site"])
    table = open_source(tmp_path / "log", ["site", "y"]).read()
    assert table.to_pydict() == {"site": ["007", "New York/NJ", None], "y": [1, 2, 3]}
    assert open_source(tmp_path / "log", ["site"]).read().num_rows == 3


def test_a_column_that_one_file_lacks(tmp_path):
    write(tmp_path, {"a.csv": "y,sex\n1,F\n", "b.csv": "y,sexe\n0,M\n"})
    with pytest.raises(RefusedError, match=r"b\.csv has no column 'sex'. Did you mean 'sexe'"):
        open_source(tmp_path, ["y", "sex"])
    source = open_source(tmp_path, ["y", "sex"], missing_ok=True)
    assert list(source.missing) == ["sex"]
    assert source.read().to_pydict() == {"y": ["1", "0"]}


def test_rows_are_counted_when_every_column_is_missing(tmp_path):
    write(tmp_path, {"a.csv": "y\n1\n0\n"})
    (part,) = open_source(tmp_path, ["sex"], missing_ok=True).parts
    assert [batch.num_rows for batch in part.batches()] == [2]


@pytest.mark.parametrize("files", [{}, {"a.csv": ""}, {"a.csv": "y\n1\n", "b.csv.part": "y\n"}])
def test_data_that_is_not_there_yet(tmp_path, files):
    write(tmp_path, files)
    for place in tmp_path, tmp_path / "absent.csv", tmp_path / "*.tsv":
        with pytest.raises(DataNotReadyError):
            open_source(place, ["y"])


def test_a_table_with_deleted_rows_is_refused(tmp_path):
    write(tmp_path, {".hoodie/0.commit": "{}"})
    pd.DataFrame({"y": [1]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(RefusedError, match="Hudi"):
        open_source(tmp_path, ["y"])


@pytest.mark.parametrize("change", ["grown", "rewritten", "gone", "added"])
def test_a_change_while_reading_is_noticed(tmp_path, change):
    write(tmp_path, {"a.csv": "y\n1\n", "b.csv": "y\n1\n"})
    os.utime(tmp_path / "a.csv", (0, 0))
    source = open_source(tmp_path, ["y"])
    source.check_unchanged()
    if change == "gone":
        (tmp_path / "a.csv").unlink()
    else:
        name = "c.csv" if change == "added" else "a.csv"
        write(tmp_path, {name: "y\n1\n0\n" if change == "grown" else "y\n0\n"})
    with pytest.raises(DataNotReadyError, match="changed while it was read"):
        source.check_unchanged()


def test_fingerprints(tmp_path):
    write(tmp_path, {"a.csv": "y\n1\n"})
    assert open_source(tmp_path, None).fingerprints() == [
        {
            "path": str(tmp_path / "a.csv"),
            "bytes": 4,
            "sha256": hashlib.sha256(b"y\n1\n").hexdigest(),
        }
    ]


def test_parts_can_be_read_in_another_process(tmp_path):
    frame = pd.DataFrame({"y": ["a"]})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "b.parquet")
    frame.to_excel(tmp_path / "c.xlsx")
    frame.to_json(tmp_path / "d.jsonl", orient="records", lines=True)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        table = pool.submit(Source.read, open_source(tmp_path, ["y"])).result()
    assert table["y"].to_pylist() == ["a"] * 4


def test_a_formats_library_loads_only_when_it_is_used(tmp_path):
    write(tmp_path, {"a.csv": "y\n1\n"})
    script = (
        "import sys; from evenhand.readers.source import open_source;"
        "open_source(sys.argv[1], None).read(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert not {"sqlalchemy", "pyreadstat", "python_calamine", "chardet"} & set(loaded)


def test_a_url(tmp_path):
    url, memory = f"memory://{tmp_path.name}", fsspec.filesystem("memory")
    memory.pipe(f"{url}/day=1/a.csv", b"y\n1\n")
    memory.pipe(f"{url}/day=2/b.parquet", pd.DataFrame({"y": [0]}).to_parquet())
    source = open_source(url, ["y", "day"])
    assert source.read().to_pydict() == {"y": ["1", "0"], "day": ["1", "2"]}
    source.check_unchanged()
    memory.pipe(f"{url}/day=1/a.csv", b"y\n0\n")
    with pytest.raises(DataNotReadyError):
        source.check_unchanged()
    memory.rm(url, recursive=True)


def test_an_unknown_kind_of_url_is_refused_without_its_password():
    with pytest.raises(RefusedError, match="`query:`") as refusal:
        open_source("postgresql://ann:SECRET@127.0.0.1/people", None)
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://ann:p@ss/word@host/a.csv", "sftp://host/a.csv"),
        ("https://host/a.csv?signature=abc/def", "https://host/a.csv"),
        ("s3://bucket/log-??.csv", "s3://bucket/log-??.csv"),
        ("https://host/a.csv?TOKEN", "https://host/a.csv"),
        ("https://host:8443/me@work.csv", "https://host:8443/me@work.csv"),
        ("ftp://ann:two words@host/a?b/c=d", "ftp://host/a"),
        ("abfs://logs@account/a.csv", "abfs://logs@account/a.csv"),
        ("postgresql+psycopg://u:123/abc@h/db?x=a'b", "postgresql+psycopg://h/db"),
        ("ftp://u:p@a/x.csv, from me@work", "ftp://a/x.csv, from me@work"),
        ("exports/me@work.csv", "exports/me@work.csv"),
    ],
)
def test_names_hold_no_credentials(url, shown):
    assert without_credentials(url) == shown
