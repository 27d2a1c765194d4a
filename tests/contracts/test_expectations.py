"""Great Expectations' own expectations, held to what it says of the same files by itself."""

import subprocess
import sys
import uuid
from datetime import date, datetime, timedelta

import great_expectations as gx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.expectations.row_conditions import Column

import evenhand
from evenhand.data_contracts.evidence import ColumnView, representatives
from evenhand.rows.batch import Batch

ROWS = 900
SETTINGS = {"columns": {"prediction": "hired"}, "positive": 1, "protected": {"sex": "M"}}
NOON = datetime.fromisoformat("2026-01-03T12:00")


def dirty_rows(seed):
    random = np.random.default_rng(seed)

    def draw(*values):
        return random.choice(np.array(values, object), ROWS)

    return pd.DataFrame(
        {
            "sex": draw("M", "F"),
            "hired": random.integers(0, 2, ROWS),
            "x": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS).round(1)),
            "narrow": draw(0.1, 0.7, 0.9).astype("float32"),
            "word": draw("ant", "ant", " ant", "ant ", "Ant", "NA", "None", "-", "?", " ", None),
            "digits": draw("007", "7", "10001", "10001", "02134"),
            "amount": draw("1", " 2", "3.5 ", "NA", "1e3", "null"),
            "stray": draw(*["1", "2", "3"] * 30, "?"),
            "flag": draw("True", "False", "true"),
            "long_id": 2**53 + np.arange(ROWS),
            "long_text": (2**53 + np.arange(ROWS)).astype(str),
            "code": random.integers(0, 4000, ROWS),
            "at": [NOON + timedelta(hours=int(h)) for h in random.integers(-30, 8, ROWS)],
            "day": [date(2026, 1, int(day)) for day in random.integers(1, 9, ROWS)],
        }
    )


def where(condition):
    return {"row_condition": condition, "condition_parser": "pandas"}


EXPECTATIONS = [
    ("values_to_be_between", "x", {"min_value": -1, "max_value": 1, "strict_max": True}),
    ("values_to_be_between", "x", {"min_value": -2, "mostly": 0.9}),
    ("values_to_be_between", "narrow", {"min_value": 0.7}),
    ("values_to_be_between", "amount", {"min_value": 2, "max_value": 100, "mostly": 0.4}),
    ("values_to_be_between", "stray", {"max_value": 100}),
    ("values_to_be_between", "long_id", {"max_value": 2**53 + 10}),
    ("values_to_not_be_null", "x", {"mostly": 0.85}),
    ("values_to_not_be_null", "word", {"mostly": 0.8}),
    ("values_to_not_be_null", "amount", {}),
    ("values_to_be_null", "word", {"mostly": 0.2}),
    ("values_to_be_in_set", "word", {"value_set": ["ant", "NA"], "mostly": 0.25}),
    ("values_to_be_in_set", "digits", {"value_set": ["007", "10001"]}),
    ("values_to_be_in_set", "digits", {"value_set": [7, 10001, 2134]}),
    ("values_to_be_in_set", "flag", {"value_set": [True, False]}),
    ("values_to_be_in_set", "hired", {"value_set": ["0", "1"]}),
    ("values_to_not_be_in_set", "long_id", {"value_set": [2**53 + 1]}),
    ("values_to_match_regex", "word", {"regex": r"^\S+$"}),
    ("values_to_match_regex", "digits", {"regex": r"^\d{5}$"}),
    ("value_lengths_to_equal", "word", {"value": 3, "mostly": 0.99}),
    ("values_to_be_of_type", "digits", {"type_": "int64"}),
    ("values_to_be_unique", "long_id", {}),
    ("values_to_be_unique", "long_text", {}),
    ("values_to_be_unique", "code", {"mostly": 0.5}),
    ("values_to_be_increasing", "long_text", {"strictly": True}),
    ("values_to_be_increasing", "code", {}),
    ("distinct_values_to_be_in_set", "sex", {"value_set": ["M"]}),
    ("mean_to_be_between", "amount", {"min_value": 0}),
    ("unique_value_count_to_be_between", "word", {"max_value": 7}),
    ("max_to_be_between", "day", {"max_value": "2026-01-08"}),
    ("values_to_match_regex", "word", {"regex": "^a", **where("hired==1")}),
    ("values_to_be_between", "x", {"max_value": 0, **where('sex=="M" and code>100')}),
    ("values_to_not_be_null", "x", {"row_condition": Column("word") == " ant"}),
    ("pair_values_a_to_be_greater_than_b", None, {"column_A": "code", "column_B": "x"}),
]
ONLY_PARQUET = [
    ("values_to_be_between", "at", {"max_value": NOON}),
    ("values_to_be_between", "day", {"max_value": "2026-01-07"}),
    ("values_to_be_between", "x", {"max_value": 0, **where('digits=="10001"')}),
]


def judged(data, *expectations, **settings):
    """Each expectation's row of the validation table. As warnings, they refuse nothing."""
    listed = [{"severity": "warning", **expectation} for expectation in expectations]
    result = evenhand.audit(data, contract={"expectations": listed}, **SETTINGS | settings)
    return list(result.table("validation").query("origin == 'contract'").itertuples())


def expect(name, **kwargs):
    return {"type": f"expect_column_{name}", "kwargs": kwargs}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("seed", "suffix"), [(0, "csv"), (1, "parquet")])
def test_batches_give_what_great_expectations_gives(tmp_path, monkeypatch, seed, suffix):
    path = tmp_path / f"rows.{suffix}"
    getattr(dirty_rows(seed), f"to_{suffix}")(path, index=False)
    expectations = [
        get_expectation_impl(f"expect_column_{name}")(**kwargs, **{"column": c} if c else {})
        for name, c, kwargs in EXPECTATIONS + (ONLY_PARQUET if suffix == "parquet" else [])
    ]
    expectations.append(gx.expectations.ExpectTableRowCountToEqual(value=ROWS))
    expectations.append(gx.expectations.ExpectTableRowCountToBeBetween(max_value=ROWS - 1))
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    batch = getattr(context.data_sources.pandas_default, f"read_{suffix}")(path)
    theirs = [batch.validate(each, result_format="COMPLETE") for each in expectations]

    monkeypatch.setattr("evenhand.readers.parts.BATCH_ROWS", 400)
    saved = gx.ExpectationSuite("saved", expectations=expectations).to_json_dict()
    ours = judged(path, *({**each, "severity": "warning"} for each in saved["expectations"]))
    assert {result.success for result in theirs} == {True, False}
    for mine, their in zip(ours, theirs, strict=True):
        assert mine.success == their.success, (mine.column, mine.rule)
        if "unexpected_index_list" in their.result:
            first = 2 if suffix == "csv" else 1
            first_rows = [row + first for row in their.result["unexpected_index_list"][:5]]
            assert (mine.unexpected_count, list(mine.first_rows)) == (
                their.result["unexpected_count"],
                first_rows,
            ), (mine.column, mine.rule)


def few_rows(**columns):
    return pd.DataFrame({"sex": ["M", "F"] * 4, "hired": [1, 1, 0, 0] * 2, **columns})


@pytest.mark.parametrize("form", ["text", "zoned text", "stored", "zoned"])
def test_times_are_bounded_however_they_are_kept(form):
    times = pd.Series([NOON + timedelta(hours=hours) for hours in (-24, -1, 0, 1, 2, 3, 13, 24)])
    if "zoned" in form:
        times = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    rows = few_rows(at=times.astype(str) if "text" in form else times)
    bounds = ["2026-01-03T12:00:00", "2026-01-03T14:00:00+01:00", "2026-01-03"]
    found = judged(
        rows, *(expect("values_to_be_between", column="at", max_value=b) for b in bounds)
    )
    assert [each.unexpected_count for each in found] == [5, 4, 2]


@pytest.mark.parametrize(
    ("expectation", "cause"),
    [
        (
            expect("values_to_be_between", column="x", max_value=1, **where("hired==7")),
            "no row meets",
        ),
        (expect("values_to_not_be_null", column="x", **where("hired=='1'")), "no row meets"),
        (expect("sum_to_be_between", column="x", max_value=1, **where("hired==7")), "no row meets"),
        (expect("values_to_be_in_set", column="empty", value_set=[1]), "all its cells are empty"),
        (expect("values_to_be_unique", column="empty"), "all its cells are empty"),
    ],
)
def test_a_rule_that_judged_no_row_is_a_warning(expectation, cause):
    rows = few_rows(x=5, empty=np.nan)
    result = evenhand.audit(rows, contract={"expectations": [expectation]}, **SETTINGS)
    (broken,) = result.table("validation").query("not success").itertuples()
    assert broken.severity == "warning"
    assert f"It judged no row: {cause}" in result.to_html()


def test_a_mean_of_no_rows_is_refused_with_its_cause():
    mean = expect("mean_to_be_between", column="x", max_value=9, **where("hired==7"))
    with pytest.raises(evenhand.RefusedError, match="no row meets its `row_condition`"):
        evenhand.audit(few_rows(x=5), contract={"expectations": [mean]}, **SETTINGS)


def test_a_summary_of_a_few_rows_is_not_quoted():
    mean = {"column": "x", "max_value": 9}
    means = [expect("mean_to_be_between", **mean, **given) for given in ({}, where("hired==1"))]
    found = judged(few_rows(x=31337), *means)
    assert ["31,337" in each.message for each in found] == [True, False]


def test_a_word_among_numbers_is_pointed_out(tmp_path):
    few_rows(x=[1, 2, "PRIVATE", 4] * 2).to_csv(tmp_path / "rows.csv", index=False)
    (found,) = judged(
        tmp_path / "rows.csv", expect("values_to_be_between", column="x", max_value=9)
    )
    assert list(found.first_rows) == [4, 8]
    assert "reads as text" in found.message
    assert "PRIVATE" not in found.message


def test_a_decimal_comma_is_read_when_it_is_set(tmp_path):
    few_rows(x=[0.5, 1.5] * 4).to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    below_one = expect("values_to_be_between", column="x", max_value=1)
    assert judged(tmp_path / "rows.csv", below_one, decimal=",")[0].unexpected_count == 4


def test_a_row_counts_for_the_people_that_it_stands_for():
    rows = few_rows(n=[97, 0, 0, 0, 0, 1, 1, 1], x=[1, 9, 9, 9, 9, 9, 9, 9])
    small = expect("values_to_be_between", column="x", max_value=1, mostly=0.97)
    (found,) = judged(rows, small, columns={"prediction": "hired", "count": "n"})
    assert (found.success, found.unexpected_count, found.element_count) == (True, 3, 100)


def test_uuids_are_judged_as_their_text(tmp_path):
    ids = pa.array([uuid.UUID(int=n % 7).bytes for n in range(8)], pa.uuid())
    pq.write_table(pa.table(few_rows()).append_column("key", ids), tmp_path / "rows.parquet")
    found = judged(
        tmp_path / "rows.parquet",
        expect("values_to_not_be_null", column="key"),
        expect("values_to_match_regex", column="key", regex="-0{11}[0-5]$"),
        expect("values_to_be_unique", column="key"),
    )
    assert [each.unexpected_count for each in found] == [0, 1, 2]


@pytest.mark.parametrize("matters", ["presence", (0, 1)])
@pytest.mark.parametrize("as_text", [False, True])
def test_few_rows_are_kept_of_many_different_values(matters, as_text):
    values = pa.array(np.random.default_rng(0).normal(size=10_000))
    if as_text:
        values = pa.array([*(f" {value}" for value in values.to_pylist()[1:]), "NA"])
    batch = Batch(pa.table({"x": values}), row_numbers=np.arange(10_000))
    kept = representatives(ColumnView("x", matters), batch)
    assert len(kept) <= 16
    assert kept.size() == 10_000


HOST = """
import logging, sys, warnings
import pandas as pd
import evenhand

def state():
    gx = logging.getLogger("great_expectations")
    return [*warnings.filters], warnings.showwarning, gx.level, [*gx.handlers], gx.propagate

def audit(contract):
    rows = pd.DataFrame({"sex": ["M", "F"], "hired": [1, 0], "x": ["PRIVATE", "1"]})
    try:
        evenhand.audit(rows, contract=contract, **%r)
    except evenhand.RefusedError as refusal:
        assert "breaks its contract" in str(refusal)

logging.basicConfig(level=logging.DEBUG)
audit({"columns": {"x": {"unique": True, "matches": "."}}, "rows": {"min": 1}})
assert "great_expectations" not in sys.modules
before = state()
mean = {"type": "expect_column_mean_to_be_between", "kwargs": {"column": "x", "max_value": 1}}
audit({"expectations": [mean]})
assert state() == before
logging.captureWarnings(True)
assert warnings.showwarning is not before[1]
"""


@pytest.mark.slow
def test_the_hosts_loggers_and_warnings_are_left_alone():
    host = subprocess.run([sys.executable, "-c", HOST % SETTINGS], capture_output=True, text=True)
    assert host.returncode == 0, host.stderr
    assert "PRIVATE" not in host.stderr
    assert "great_expectations" not in host.stderr


def test_the_hosts_context_stays_current():
    context = gx.get_context(mode="ephemeral")
    suite = context.suites.add(gx.ExpectationSuite("the host's"))
    judged(few_rows(), expect("values_to_not_be_null", column="sex"))
    suite.notes = "saved later"
    suite.save()
    assert context.suites.get("the host's").notes == "saved later"
