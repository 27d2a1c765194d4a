import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.registry import get_expectation_impl

from support.audits import applicants, daily_counts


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
        ("age", "is from 18 to 99"): (7, [21, 22, 23, 24, 25]),
        ("id", "has no repeats"): (2, [1, 200]),
        ("", "the number of rows is at least 500"): (0, []),
        ("sex", "holds the privileged group"): (0, []),
        ("hired", "holds known labels"): (2, [5, 10]),
    }
    assert "'Female', 'Male'" in outcome.err
    assert "It is 200." in outcome.err
    assert "7 of 200 rows (first: row 21, row 22" in outcome.err
    assert outcome.manifest["rows"] == {
        "received": 200,
        "audited": 0,
        "people": 0,
        "excluded": {"refused": 200},
    }
    files = {path.name: path.read_bytes() for path in outcome.folder.iterdir()}
    assert files.keys() == {"manifest.json", "validation.parquet", "report.html", "report.md"}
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
    assert ("first: row 9" in outcome.err) == bool(code)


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
        rows.to_csv(f"days/a{number}.csv", index=False)
        rows.to_csv(f"days/c{number}.csv", index=False)
    rows.assign(hired=rows.hired.mask(rows.id == 100, "perhaps")).to_csv("days/b.csv", index=False)
    assert "first: days/b.csv row 100" in workspace.run(data="days").err


EXPECTATIONS = [
    ("values_to_be_between", {"column": "x", "min_value": -1, "max_value": 1}),
    ("values_to_be_between", {"column": "x", "min_value": -2, "mostly": 0.9}),
    (
        "values_to_be_between",
        {
            "column": "k",
            "min_value": 0,
            "max_value": 7,
            "strict_min": True,
            "strict_max": True,
            "mostly": 0.7,
        },
    ),
    ("values_to_not_be_null", {"column": "x", "mostly": 0.85}),
    ("values_to_not_be_null", {"column": "x", "mostly": 0.95}),
    ("values_to_be_null", {"column": "word", "mostly": 0.05}),
    ("values_to_be_in_set", {"column": "word", "value_set": ["ant", "bee"], "mostly": 0.6}),
    ("values_to_not_be_in_set", {"column": "k", "value_set": [3]}),
    ("values_to_match_regex", {"column": "word", "regex": "^[ab]"}),
    ("value_lengths_to_equal", {"column": "word", "value": 3, "mostly": 0.99}),
    ("values_to_be_unique", {"column": "code"}),
    ("values_to_be_unique", {"column": "code", "mostly": 0.5}),
    ("values_to_be_increasing", {"column": "id"}),
    ("values_to_be_increasing", {"column": "k"}),
    ("distinct_values_to_be_in_set", {"column": "sex", "value_set": ["Male"]}),
    ("mean_to_be_between", {"column": "x", "min_value": 0}),
    ("unique_value_count_to_be_between", {"column": "word", "max_value": 3}),
    ("pair_values_a_to_be_greater_than_b", {"column_A": "id", "column_B": "k"}),
    (
        "values_to_be_between",
        {
            "column": "k",
            "max_value": 5,
            "row_condition": 'sex=="Male"',
            "condition_parser": "pandas",
        },
    ),
]


@pytest.mark.parametrize(("seed", "suffix"), [(0, "csv"), (1, "parquet"), (2, "csv")])
def test_batches_give_what_a_saved_suite_gives_on_the_whole_frame(
    workspace, monkeypatch, seed, suffix
):
    random = np.random.default_rng(seed)
    rows = applicants().assign(
        x=np.where(random.random(2000) < 0.1, np.nan, random.normal(size=2000).round(2)),
        k=random.integers(0, 8, 2000),
        word=random.choice(
            ["ant", "bee", "cat", "horse", None], 2000, p=[0.3, 0.3, 0.297, 0.003, 0.1]
        ),
        code=random.integers(0, 9000, 2000),
    )
    (workspace.path / "parts").mkdir()
    for name, part in (("a", rows[:1300]), ("b", rows[1300:])):
        getattr(part, f"to_{suffix}")(f"parts/{name}.{suffix}", index=False)
    expectations = [
        get_expectation_impl(f"expect_column_{name}")(**kwargs) for name, kwargs in EXPECTATIONS
    ]
    expectations.append(gx.expectations.ExpectTableRowCountToEqual(value=2000))
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    batch = context.data_sources.pandas_default.read_dataframe(rows)
    whole = [batch.validate(expectation, result_format="COMPLETE") for expectation in expectations]

    monkeypatch.setattr("evenhand.readers.parts.BATCH_ROWS", 700)
    suite = gx.ExpectationSuite("saved", expectations=expectations).to_json_dict()
    ours = workspace.run(data="parts", contract=suite).table("validation")
    ours = ours[ours.rule.str.startswith("expect_")]
    assert {result.success for result in whole} == {True, False}
    for mine, theirs in zip(ours.itertuples(), whole, strict=True):
        is_on_rows = "unexpected_index_list" in theirs.result
        count = None if pd.isna(mine.unexpected_count) else mine.unexpected_count
        first_rows = [row + 1 for row in theirs.result.get("unexpected_index_list", [])[:5]]
        assert (mine.success, count, list(mine.first_rows)) == (
            theirs.success,
            theirs.result["unexpected_count"] if is_on_rows else None,
            first_rows,
        ), mine.rule
