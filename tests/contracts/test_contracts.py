import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evenhand
from support.audits import applicants, daily_counts

REPORTS = ["report.html", "report.md"]


def failures(outcome):
    return outcome.table("validation").query("not success")


def test_every_failure_is_listed_at_once_and_no_statistic_is_made(workspace):
    rows = applicants(each=100).assign(age=30)
    rows.loc[[4, 9], "hired"] = "maybe"
    rows.loc[20:26, "age"] = 31337
    rows.loc[199, "id"] = 1
    contract = {
        "columns": {"age": {"range": [18, 99]}, "id": {"unique": True}},
        "rows": {"min": 500},
    }
    outcome = workspace.run(rows, contract=contract, protected={"sex": "Men", "race": "White"})
    found = {
        (f.column, f.rule): (f.unexpected_count, list(f.first_rows))
        for f in failures(outcome).fillna({"column": "", "unexpected_count": 0}).itertuples()
    }
    assert outcome.code == 2
    assert found == {
        ("race", "is present"): (0, []),
        ("age", "is from 18 to 99"): (7, [22, 23, 24, 25, 26]),
        ("id", "has no repeats"): (2, [2, 201]),
        ("", "the number of rows is at least 500"): (0, []),
        ("sex", "holds the privileged group"): (0, []),
        ("hired", "holds known labels"): (2, [6, 11]),
    }
    assert "'Female', 'Male'" in outcome.err
    assert "It is 200." in outcome.err
    assert "7 of 200 rows (first: row 22, row 23" in outcome.err
    assert outcome.manifest["rows"] == {
        "received": 200,
        "audited": 0,
        "people": 0,
        "excluded": {"refused": 200},
    }
    files = {path.name: path.read_bytes() for path in outcome.folder.iterdir()}
    assert files.keys() == {"manifest.json", "validation.parquet", "bad_rows.csv", *REPORTS}
    assert not any(b"31337" in content for content in files.values())


@pytest.mark.parametrize(
    ("rows", "settings", "words"),
    [
        (applicants()[:0], {}, "number of rows is at least 1"),
        (applicants(), {"columns": {"prediction": "hired", "id": "idd"}}, "Did you mean 'id'"),
        (applicants(), {"positive": "hired"}, "the labels are 'no', 'yes'"),
        (applicants().assign(hired=np.resize([0, 1], 2000)), {}, "holds known labels"),
        (applicants().assign(hired=None), {}, "at most 5% empty"),
        (applicants().drop(columns=["sex", "good", "hired"]), {}, "is present"),
        (
            applicants().assign(n=0.5),
            {"columns": {"prediction": "hired", "count": "n"}},
            "counts whole people",
        ),
        (
            applicants().assign(s="high"),
            {"columns": {"score": "s"}, "threshold": 1},
            "holds numbers",
        ),
        (
            applicants().assign(t="soon"),
            {"columns": {"prediction": "hired", "time": "t"}},
            "holds dates",
        ),
        (
            applicants().assign(q1=9),
            {"scales": {"s": {"items": ["q1"], "range": [1, 5]}}},
            "from 1 to 5",
        ),
        (
            applicants().assign(x=None),
            {"contract": {"columns": {"x": {"range": [0, 1]}}}},
            "entirely empty",
        ),
        (
            applicants().assign(x=1.5),
            {"contract": {"columns": {"x": {"type": "integer"}}}},
            "whole numbers",
        ),
        (applicants(), {"contract": {"columns": {"sex": {"allowed": "male"}}}}, "1,000 of 2,000"),
        (applicants(), {"contract": {"columns": {"id": {"matches": "^...$"}}}}, "1,100 of 2,000"),
        (
            applicants(),
            {"contract": {"expectations": [{"type": "expect_colum_to_exist"}]}},
            "Did you mean",
        ),
        (
            applicants(),
            {"contract": {"expectations": [{"type": "expect_column_to_exist"}]}},
            "wrong `kwargs`",
        ),
        (
            applicants(),
            {
                "contract": {
                    "expectations": [
                        {
                            "type": "expect_column_mean_to_be_between",
                            "kwargs": {"column": "sex", "min_value": 1},
                        }
                    ]
                }
            },
            "could not run it",
        ),
    ],
)
def test_a_violation_is_refused(workspace, rows, settings, words):
    outcome = workspace.run(rows, **settings)
    assert (outcome.code, outcome.manifest["status"]) == (2, "refused")
    assert words in outcome.err


@pytest.mark.parametrize(("empty", "code"), [(10, 0), (11, 2)])
def test_five_percent_may_lack_a_prediction(workspace, empty, code):
    rows = applicants(each=100)
    rows.loc[: empty - 1, "hired"] = None
    outcome = workspace.run(rows)
    assert outcome.code == code
    assert outcome.manifest["rows"]["excluded"] == (
        {"refused": 200} if code else {"no_prediction": 10}
    )


def test_an_attributes_unknown_values_are_empty_cells_to_its_rules(workspace):
    rows = applicants().assign(age=np.resize(["30", "50", "Prefer not to say"], 2000))
    age = {"privileged": "under 40", "bands": [40], "unknown": "Prefer not to say"}
    contract = {"columns": {"age": {"type": "integer", "range": [18, 99], "max_missing": 0.3}}}
    outcome = workspace.run(rows, protected={"age": age}, contract=contract)
    assert failures(outcome).rule.tolist() == ["is at most 30% empty"]


def test_a_rare_value_in_a_column_of_labels_is_not_quoted(workspace):
    rows = applicants()
    rows.loc[3, "hired"], rows.loc[4, "sex"] = "no, call 555-0101", "ann@example.org"
    rows.loc[10:19, "hired"] = "pending"
    outcome = workspace.run(rows, protected={"sex": "Men"})
    assert "cannot place 'pending' and 1 rare value" in outcome.err
    everything = outcome.err + outcome.out + (outcome.folder / "report.html").read_text()
    assert "555-0101" not in everything
    assert "ann@" not in everything


@pytest.mark.parametrize(("last", "code"), [("2026-01-03", 0), ("2026-01-02", 2)])
def test_dates_can_be_bounded(workspace, last, code):
    kwargs = {"column": "day", "min_value": "2026-01-01", "max_value": last}
    contract = {"expectations": [{"type": "expect_column_values_to_be_between", "kwargs": kwargs}]}
    columns = {"prediction": "hired", "count": "n"}
    outcome = workspace.run(daily_counts([0.3] * 3), columns=columns, contract=contract)
    assert outcome.code == code
    assert ("first: row 10" in outcome.err) == bool(code)


def test_a_warning_is_reported_and_the_run_goes_on(workspace):
    rules = [{"range": [1, None]}, {"range": [1, 5], "severity": "warning"}]
    outcome = workspace.run(applicants(), contract={"columns": {"id": rules}})
    assert (outcome.code, outcome.manifest["verdict"]) == (0, "pass")
    assert failures(outcome)[["severity", "unexpected_count"]].values.tolist() == [
        ["warning", 1995]
    ]


@pytest.mark.parametrize(("day", "code"), [("2026-01-04", 0), ("2026-01-05", 2)])
def test_freshness(workspace, day, code):
    columns = {"prediction": "hired", "time": "day", "count": "n"}
    contract = {"freshness": {"within": "2d"}}
    outcome = workspace.run(
        daily_counts([0.3] * 3), "--date", day, columns=columns, window="7d", contract=contract
    )
    assert outcome.code == code
    assert ("stale" in outcome.err) == bool(code)


@pytest.mark.parametrize("files", [1, 60])
def test_row_numbers_name_their_file(workspace, files):
    (workspace.path / "days").mkdir()
    rows = applicants(each=50)
    for number in range(files):
        rows.assign(good=f"a{number}").to_csv(f"days/a{number}.csv", index=False)
        rows.assign(good=f"c{number}").to_csv(f"days/c{number}.csv", index=False)
    rows.assign(hired=rows.hired.mask(rows.id == 100, "perhaps")).to_csv("days/b.csv", index=False)
    assert (
        "first: days/b.csv row 101"
        in workspace.run(data="days", columns={"prediction": "hired"}).err
    )


@pytest.mark.parametrize(
    ("cells", "rules", "lines"),
    [
        ({7: "high"}, [{"type": "number"}, {"type": "integer", "range": [0, 9]}], 1),
        ({7: "high", 9: "0.5"}, [{"type": "integer"}], 1),
        ({7: "high", 9: "10"}, [{"range": [0, 9]}], 2),
    ],
)
def test_a_cell_is_reported_once(cells, rules, lines):
    rows = applicants().assign(s=[cells.get(row, "1") for row in range(2000)])
    settings = {"columns": {"score": "s"}, "threshold": 1, "contract": {"columns": {"s": rules}}}
    with pytest.raises(evenhand.RefusedError) as refusal:
        evenhand.audit(rows, positive=1, protected={"sex": "Male"}, **settings)
    assert str(refusal.value).count("row 8") == 1
    assert str(refusal.value).count("\n- ") == lines


@pytest.mark.parametrize(
    ("values", "repeats"),
    [
        (pd.array([2**53, 2**53 + 1, None, None], "Int64"), 0),
        (["a", " a", "", ""], 2),
        (["007", "7", "A", "a"], 0),
        ([uuid.UUID(int=n) for n in (1, 2, 3, 1)], 2),
    ],
)
def test_uniqueness(values, repeats):
    rows = pa.table({"sex": list("FFMM"), "hired": [0, 1, 0, 1], "key": pa.array(values)})
    rules = {"unique": True, "matches": r"^[\w-]+$", "severity": "warning"}
    result = evenhand.audit(
        rows,
        columns={"prediction": "hired"},
        positive=1,
        protected={"sex": "M"},
        contract={"columns": {"key": rules}},
    )
    broken = result.table("validation").query("not success")
    assert broken.unexpected_count.tolist() == ([repeats] if repeats else [])


def test_every_bad_cell_can_be_found_from_a_file(workspace):
    rows = applicants(each=100).assign(age=30)
    rows.loc[50:93, "age"] = 31337
    rows.loc[100:119, "hired"] = "maybe"
    outcome = workspace.run(rows, contract={"columns": {"age": {"range": [18, 99]}}})
    listed = pd.read_csv(outcome.folder / "bad_rows.csv")
    found = listed.groupby("column")["row"].agg(list).to_dict()
    assert found == {"age": list(range(52, 96)), "hired": list(range(102, 122))}
    assert "31337" not in listed.to_string()
