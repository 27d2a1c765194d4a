"""What Spark, lakehouses, SAS, Stata and survey tools really write."""

import json
import shutil
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from deltalake import write_deltalake
from pyarrow import orc
from pyiceberg.catalog.sql import SqlCatalog

import evenhand
from evenhand import ReadOptions, RefusedError
from evenhand.readers.source import open_source
from evenhand.readers.values import to_days

SETTINGS = {"columns": {"prediction": "hired"}, "positive": 1, "protected": {"sex": "M"}}
ENDS = [datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
HISTORY = pa.table({"k": [1, 1], "sex": ["F", "M"], "valid_to": ENDS})


def as_spark(table, path):
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)


def edit_log(folder, **changes):
    log = folder / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    for action in actions:
        action.get("add", {}).update(changes)
    log.write_text("\n".join(map(json.dumps, actions)))


def as_spark_delta(table, folder):
    write_deltalake(folder, table)
    (file,) = folder.glob("*.parquet")
    as_spark(table, file)
    edit_log(folder, size=file.stat().st_size)


def as_shallow_clone(table, folder):
    as_spark_delta(table, original := folder.with_name("original"))
    shutil.copytree(original / "_delta_log", folder / "_delta_log")
    edit_log(folder, path=next(original.glob("*.parquet")).as_uri())


def days(path, column, **options):
    source = open_source(path, [column], ReadOptions(**options))
    return to_days(source.read()[column], options=source.options).values.tolist()


@pytest.mark.parametrize("write", [as_spark, as_spark_delta, as_shallow_clone, orc.write_table])
def test_the_row_that_ends_in_9999_is_the_newest(write, tmp_path):
    write(HISTORY, tmp_path / "people")
    join = {"data": tmp_path / "people", "on": "k", "latest": "valid_to"}
    result = evenhand.audit(pd.DataFrame({"k": [1], "hired": 1}), join=join, **SETTINGS)
    assert result.table("counts")["sex"].tolist() == ["M"]
    assert open_source(tmp_path / "people", ["sex", "k"]).read().to_pydict() == {
        "sex": ["F", "M"],
        "k": [1, 1],
    }


def test_sparks_times_are_instants(tmp_path):
    as_spark(HISTORY, tmp_path / "a.parquet")
    assert days(tmp_path, "valid_to", timezone="America/New_York") == [date(2019, 12, 31), None]


def catalog_in(folder):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("hr")
    return catalog


def test_an_iceberg_table_that_was_dropped_and_made_again(tmp_path):
    catalog = catalog_in(tmp_path)
    dropped = catalog.create_table("hr.log", HISTORY.schema)
    for _ in range(4):
        dropped.append(HISTORY)
    for old in (tmp_path / "hr/log/metadata").glob("0000[01]-*.json"):
        old.unlink()
    catalog.drop_table("hr.log")
    catalog.create_table("hr.log", HISTORY.schema).append(HISTORY[1:])
    assert open_source(tmp_path / "hr/log", ["sex"]).read()["sex"].to_pylist() == ["M"]


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
@pytest.mark.parametrize("empty", [10, 100])
def test_empty_dates_are_a_share_of_the_whole_table(kind, empty, tmp_path):
    day = [date(2026, 3, 1 + n % 10) for n in range(1_000 - empty)] + [None] * empty
    rows = pa.table({"day": day, "sex": ["M"] * 1_000, "hired": [1] * 1_000})
    if kind == "delta":
        write_deltalake(tmp_path / "hr/log", rows, partition_by="day")
    else:
        table = catalog_in(tmp_path).create_table("hr.log", rows.schema)
        table.update_spec().add_identity("day").commit()
        table.append(rows)
    settings = SETTINGS | {"columns": {"prediction": "hired", "time": "day"}, "date": "2026-03-02"}
    if empty == 10:
        assert evenhand.audit(tmp_path / "hr/log", **settings).manifest["rows"]["audited"] == 99
    else:
        with pytest.raises(RefusedError, match="100 of 1,000 rows"):
            evenhand.audit(tmp_path / "hr/log", **settings)


@pytest.mark.parametrize(
    ("write", "form", "per_day"),
    [
        (pyreadstat.write_xport, "NLDATM19.", 86_400),
        (pyreadstat.write_xport, "NLDATE20.", 1),
        (pyreadstat.write_xport, "DDMMYYS10.", 1),
        (pyreadstat.write_dta, "%tdnn/dd/CCYY", 1),
        (pyreadstat.write_dta, "%tcDDmonCCYY_HH:MM", 86_400_000),
    ],
)
def test_a_number_that_its_format_makes_a_date(write, form, per_day, tmp_path):
    day = date(2022, 3, 4)
    rows = pd.DataFrame({"day": [float((day - date(1960, 1, 1)).days * per_day)]})
    write(rows, tmp_path / "a", variable_format={"day": form})
    assert days(tmp_path / "a", "day") == [day]


@pytest.mark.parametrize("statuses", [("IP Address", "Survey Preview"), (0, 1)])
@pytest.mark.parametrize("is_joined", [False, True])
def test_qualtrics_has_a_time_zone_and_previews(statuses, is_joined, tmp_path):
    ids = [{"ImportId": "recordedDate", "timeZone": "America/Denver"}, {"ImportId": "status"}]
    ids += [{"ImportId": "QID1"}, {"ImportId": "QID2"}]
    rows = [
        ["Recorded Date", "Response Type", "Your sex?", "An offer?"],
        list(map(json.dumps, ids)),
    ]
    rows += [["2026-03-01 20:00:00", status, "M", 1] for status in np.repeat(statuses, [7, 2])]
    pd.DataFrame(rows, columns=["RecordedDate", "Status", "sex", "hired"]).to_csv(
        tmp_path / "a.csv", index=False
    )
    join = [{"data": pd.DataFrame({"sex": ["M"]}), "on": "sex"}] if is_joined else []
    columns = {"prediction": "hired", "time": "RecordedDate"}
    result = evenhand.audit(tmp_path / "a.csv", join=join, **SETTINGS | {"columns": columns})
    assert result.manifest["rows"]["excluded"] == {"preview": 2}
    assert result.table("counts")[["day", "n"]].to_numpy().tolist() == [[date(2026, 3, 2), 7]]


def test_a_surveymonkey_export_of_one_matrix(tmp_path):
    lines = [
        "Respondent ID,Collector ID,Start Date,About you,",
        ",,,sex,hired",
        "11,4,3/25/2026,M,1",
    ]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    table = open_source(tmp_path, ["Respondent ID", "sex", "hired"]).read()
    assert table.to_pylist() == [{"Respondent ID": "11", "sex": "M", "hired": "1"}]


@pytest.mark.parametrize(
    ("name", "people", "has_ids", "is_refused"),
    [
        ("a (1).csv", 200, False, True),
        ("a - Copy.parquet", 200, False, True),
        ("b.csv", 200, True, True),
        ("b.csv", 20_000, True, True),
        ("b.csv", 200, False, False),
    ],
)
def test_a_copy_in_another_order(name, people, has_ids, is_refused, tmp_path):
    rows = pd.DataFrame({"sex": ["M", "F"] * (people // 2), "id": range(people) if has_ids else 1})
    rows.to_csv(tmp_path / "a.csv", index=False)
    (rows[::-1].to_csv if name.endswith("csv") else rows[::-1].to_parquet)(
        tmp_path / name, index=False
    )
    if is_refused:
        with pytest.raises(RefusedError, match="hold the same rows"):
            open_source(tmp_path, ["sex"])
    else:
        assert len(open_source(tmp_path, ["sex"]).read()) == 2 * people
