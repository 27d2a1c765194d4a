"""`join` and `where`, through the functions that users call."""

import json
import sqlite3
from contextlib import closing
from datetime import date
from functools import partial

import pandas as pd
import polars as pl
import pyreadstat
import pytest
from deltalake import write_deltalake
from sklearn.tree import DecisionTreeClassifier

import evenhand
from evenhand import RefusedError
from evenhand.errors import DataAbsentError
from evenhand.monitoring.history_key import history_key
from evenhand.pipeline.examine import examine
from evenhand.pipeline.intake import input_stamp
from evenhand.pipeline.job import make_job
from evenhand.pipeline.loading import load_audit
from evenhand.pipeline.result import result_of
from evenhand.pipeline.stages import StageRunner

# The last 20 people are unknown. 90 of 190 women and 150 of 190 men are hired.
LOG = pd.DataFrame({"id": range(400), "hired": [1] * 90 + [0] * 100 + [1] * 150 + [0] * 60})
PEOPLE = pd.DataFrame({"id": range(380), "sex": ["F"] * 190 + ["M"] * 190}).sample(
    frac=1, random_state=0
)
SETTINGS = {"columns": {"prediction": "hired"}, "positive": 1, "protected": {"sex": "M"}}


def selected(parity):
    rows = parity[parity["metric"] == "pp"]
    return {row.group: (row.numerator, row.denominator) for row in rows.itertuples()}


def write_audit(folder, **settings):
    LOG.to_csv(folder / "log.csv", index=False)
    PEOPLE.to_parquet(folder / "people.parquet", index=False)
    join = [{"data": "people.parquet", "on": "id"}]
    written = {"name": "hiring", "data": "log.csv", "join": join, **SETTINGS, **settings}
    (folder / "audit.yaml").write_text(json.dumps(written))
    return folder / "audit.yaml"


def test_frames_are_joined_and_unmatched_rows_stay_as_unknown():
    join = [{"data": pl.from_pandas(PEOPLE), "on": "id"}]
    result = evenhand.audit(LOG, join=join, **SETTINGS)
    expected = {"M": (150, 190), "F": (90, 190)}
    assert selected(result.table("parity")) == expected
    manifest = result.manifest
    assert manifest["rows"]["audited"] == 400
    assert manifest["judgements"]["baseline"]["unknown"] == {"sex": 20}
    assert manifest["joins"] == [
        {"data": "a frame", "on": ["id"], "rows": 400, "matched": 380, "match_rate": 0.95}
    ]
    assert manifest["audit"]["join"] == [{"data": "a frame", "on": "id"}]
    assert "Match rate" in result.to_html()
    table = evenhand.parity_table(LOG, {"sex": "M"}, predictions="hired", join=join[0])
    assert selected(table) == expected


def test_a_check_joins_hashes_every_input_and_stores_no_secret(tmp_path, monkeypatch):
    database = tmp_path / "SECRET-folder" / "scores.db"
    database.parent.mkdir()
    with closing(sqlite3.connect(database)) as connection:
        LOG.rename(columns={"id": "who", "hired": "new"}).to_sql("scores", connection)
    monkeypatch.setenv("SCORES", f"sqlite:///{database}")
    scores = {"data": "${SCORES}", "query": "select * from scores", "on": {"id": "who"}}
    audit = write_audit(tmp_path, join=[{"data": "people.parquet", "on": "id"}, scores])
    result = evenhand.check(audit, candidate="new", out=tmp_path / "runs")
    assert result.decision == "block"
    names = ["people.parquet", "${SCORES}"]
    assert [join["data"] for join in result.manifest["joins"]] == names
    assert [each["path"] for each in result.manifest["inputs"]] == ["log.csv", *names]
    assert all(each["sha256"] for each in result.manifest["inputs"])
    stored = [file for file in (tmp_path / "runs").rglob("*") if file.is_file()]
    assert not [file.name for file in stored if b"SECRET" in file.read_bytes()]


def test_other_data_is_joined_only_for_the_columns_that_it_lacks(tmp_path):
    audit, holdout = write_audit(tmp_path), LOG.assign(new=LOG["hired"])
    joined = evenhand.check(audit, candidate="new", data=holdout, out=None)
    (tmp_path / "people.parquet").unlink()
    flat = holdout.merge(PEOPLE, "left").drop(columns="id")
    alone = evenhand.check(audit, candidate="new", data=flat, out=None)
    assert (len(joined.manifest["joins"]), alone.manifest["joins"]) == (1, [])
    assert joined.table("parity").equals(alone.table("parity"))
    with pytest.raises(RefusedError, match=r"no data file at .*people\.parquet"):
        evenhand.check(audit, candidate="new", data=holdout, out=None)


def test_a_candidate_estimator_gets_the_joined_columns_that_it_was_fitted_on(tmp_path):
    features = pd.DataFrame({"id": range(400), "even": [1, 0] * 200})
    features[::-1].to_csv(tmp_path / "features.csv", index=False)
    joins = [{"data": name, "on": "id"} for name in ("people.parquet", "features.csv")]
    model = DecisionTreeClassifier().fit(features[["even"]], features["even"])
    result = evenhand.check(write_audit(tmp_path, join=joins), candidate=model, out=None)
    assert selected(result.table("parity").query("model == 'candidate'"))["F"] == (95, 190)


def test_a_refusal_names_the_row_of_the_data(tmp_path):
    ages = PEOPLE.assign(age=PEOPLE["id"].astype(str).replace("7", "old"))
    settings = SETTINGS | {"protected": {"age": {"bands": [40], "privileged": "under 40"}}}
    with pytest.raises(RefusedError, match=r"1 of 400 rows \(first: row 8\)"):
        evenhand.audit(LOG, join={"data": ages, "on": "id"}, **settings)


def test_a_window_of_a_delta_table_is_joined_and_its_snapshot_is_recorded(tmp_path):
    days = [date(2026, 3, 1), date(2026, 3, 2)]
    for mode in "error", "overwrite":
        write_deltalake(tmp_path, LOG.assign(day=days * 200), mode=mode, partition_by="day")
    settings = SETTINGS | {"columns": {"prediction": "hired", "time": "day"}}
    result = evenhand.audit(tmp_path, date=days[1], join={"data": PEOPLE, "on": "id"}, **settings)
    manifest = result.manifest
    assert (manifest["rows"]["received"], manifest["joins"][0]["matched"]) == (200, 190)
    assert manifest["inputs"][0]["snapshot"] == "1"


def test_withdrawn_applications_are_filtered_and_counted():
    loans = pd.DataFrame(
        {
            "race": ["White"] * 4 + ["Black"] * 4,
            "action": [1, 2, 3, 4] * 2,
            "n": [800, 100, 100, 30, 700, 100, 200, 130],
        }
    )
    settings = {"columns": {"prediction": "action", "count": "n"}, "protected": {"race": "White"}}
    for where in [1, 2, 3], {"not": 4}, {"max": 3}:
        result = evenhand.audit(
            loans, positive=3, negative=[1, 2], unknown=[4], where={"action": where}, **settings
        )
        assert selected(result.table("parity")) == {"White": (100, 1000), "Black": (200, 1000)}
        assert result.manifest["rows"]["excluded"] == {"filtered": 160}


@pytest.mark.parametrize(
    ("cells", "condition", "kept"),
    [
        (["North", " north.", "South", None], "NORTH", 2),
        (["North", " north.", "South", None], {"not": ["north"]}, 2),
        (["7", "70", "7.0", ""], [7], 2),
        ([True, False, True, None], True, 2),
        (["$1,000.00", "999.99", "2000", "NA"], {"min": 1000}, 2),
        ([1, 2, 3, 4], {"min": 2, "max": 4, "not": 3}, 2),
        (["01/03/2026", "25/03/2026", "02/04/2026", ""], {"max": date(2026, 3, 25)}, 2),
        (["2026-03-01", "2026-03-25", "2026-04-02", ""], {"min": "2026-04-01"}, 1),
    ],
)
def test_conditions(cells, condition, kept):
    rows = pd.DataFrame({"x": cells * 2, "sex": list("FFFFMMMM"), "hired": 1})
    table = evenhand.parity_table(rows, {"sex": "M"}, predictions="hired", where={"X": condition})
    assert table.attrs["rows"]["excluded"] == {"filtered": 2 * (4 - kept)}


def test_where_takes_a_joined_column_by_its_value_label(tmp_path):
    sites = PEOPLE.assign(site=PEOPLE["id"] % 2)
    pyreadstat.write_sav(sites, tmp_path / "a.sav", variable_value_labels={"site": {1: "Oslo"}})
    join = {"data": tmp_path / "a.sav", "on": "id"}
    result = evenhand.audit(LOG, join=join, where={"site": "Oslo"}, **SETTINGS)
    assert result.manifest["rows"]["excluded"] == {"filtered": 210}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"sex": "X"}, "`where` leaves out all 380 rows"),
        ({"sx": "F"}, "no column 'sx'. Did you mean 'sex'"),
        ({"sex": {"min": 1}}, "'sex' breaks the rule \"holds numbers\""),
        ({"id": {"min": 2, "max": 1}}, "the smaller first"),
        ({"id": {"min": "soon"}}, "give a number, or a day"),
        ({"id": {"nott": 1}}, "Did you mean 'not'"),
        ({"id": []}, "where.id"),
        ({"id": {}}, "give values"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(where, message):
    with pytest.raises(RefusedError, match=message):
        evenhand.audit(LOG.merge(PEOPLE), where=where, **SETTINGS)


def test_the_stamp_follows_the_days_data_and_its_joins(tmp_path):
    audit = write_audit(tmp_path, data="{date}.csv")

    def job(day):
        return make_job("audit", str(audit), out=str(tmp_path / "runs"), day=date(2026, 3, day))

    LOG.to_csv(tmp_path / "2026-03-01.csv")
    stamps = [result_of(examine(job(1), StageRunner())).manifest["input_stamp"]]
    with pytest.raises(DataAbsentError):
        input_stamp(job(2))
    LOG.to_csv(tmp_path / "2026-03-02.csv")
    assert input_stamp(job(1)) == stamps[0]
    for change in (
        partial(LOG[1:].to_csv, tmp_path / "2026-03-01.csv"),
        partial(PEOPLE[1:].to_parquet, tmp_path / "people.parquet"),
        (tmp_path / "people.parquet").unlink,
    ):
        change()
        stamps.append(input_stamp(job(1)))
    assert len(set(stamps)) == 4
    refused = result_of(examine(job(1), StageRunner()))
    assert (refused.status, refused.manifest["input_stamp"]) == ("refused", stamps[-1])


def test_history_restarts_with_a_joins_key_or_a_filter_but_not_when_a_table_moves(tmp_path):
    def key(**settings):
        return history_key(load_audit(write_audit(tmp_path, **settings)).audit)

    join = {"data": "people.parquet", "on": "id"}
    assert key() == key(join=join | {"data": "moved.csv", "encoding": "cp1252"})
    edits = [
        {},
        {"join": []},
        {"join": join | {"on": "case"}},
        {"join": join | {"latest": "at"}},
        {"where": {"sex": "F"}},
        {"where": {"sex": {"not": "F"}}},
    ]
    assert len({key(**edit) for edit in edits}) == len(edits)


FAIR = pd.DataFrame({"id": range(8000), "hired": [1, 1, 0, 0] * 2000})
KNOWN = pd.DataFrame({"id": range(8000), "sex": ["F", "M"] * 4000, "region": "north"})


@pytest.mark.parametrize(("known", "verdict"), [(6400, "pass"), (2000, "inconclusive")])
def test_a_filter_does_not_hide_that_most_people_are_missing_from_a_table(known, verdict):
    join = [{"data": KNOWN[:known], "on": "id"}]
    result = evenhand.audit(FAIR, join=join, where={"region": "north"}, **SETTINGS)
    assert result.verdict == verdict
    holes = result.manifest["judgements"]["baseline"]["holes"]
    assert [(h["kind"], h["share"]) for h in holes] == [("unmatched", 0.75)] * (known == 2000)


def test_a_table_may_list_who_is_audited():
    pilot = KNOWN[["id"]][:2000].assign(cohort="pilot")
    join = [{"data": KNOWN, "on": "id"}, {"data": pilot, "on": "id"}]
    result = evenhand.audit(FAIR, join=join, where={"cohort": "pilot"}, **SETTINGS)
    assert (result.verdict, result.manifest["rows"]["audited"]) == ("pass", 2000)
    assert "75.0% of the rows have no match" in result.manifest["warnings"][0]


@pytest.mark.parametrize("people", [KNOWN[:0], KNOWN.assign(id=KNOWN["id"].map("P{}".format))])
def test_a_table_of_groups_that_matches_nobody_is_named(people):
    with pytest.raises(RefusedError, match=r"No row .* a match in a frame.*'id' holds the same"):
        evenhand.audit(FAIR, join=[{"data": people, "on": "id"}], **SETTINGS)


def test_a_table_without_its_key_is_named_under_label_delay(tmp_path):
    KNOWN.to_csv(tmp_path / "people.csv", index=False, header=False)
    settings = SETTINGS | {"columns": {"prediction": "hired", "target": "good", "time": "day"}}
    rows, join = FAIR.assign(good=1, day="2026-01-01"), {"data": str(tmp_path / "people.csv")}
    with pytest.raises(RefusedError, match=r"people.csv cannot be joined.*`header"):
        evenhand.audit(rows, join=[join | {"on": "id"}], label_delay="7d", **settings)
