"""Every entry point gets the same numbers, or the same refusal, from the same dirty data."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import evenhand
from support.audits import HIRING, applicants, write_audit

SETTINGS = {key: HIRING[key] for key in ("columns", "positive", "protected")}


def changed(column, rows, values):
    data = applicants(0.3).astype(object)
    data.loc[rows, column] = np.resize(np.array(values, object), len(data.loc[rows]))
    return data


def women(table, model="baseline"):
    (row,) = table.query("group == 'Female' and metric == 'tprp' and model == @model").itertuples()
    return row.numerator, row.denominator, row.parity_lb, row.p_value


def one_test(path):
    test = evenhand.model_fairness(path, "sex", "good", "hired", "Male", "yes", "tprp")
    counts = test.metric.loc["Female", ["numerator", "denominator"]]
    return *counts, test.parity.lb.item(), test.odds_ratio.p_value.item()


def entry_points(folder, rows):
    audit, path = write_audit(folder, rows), folder / "data.csv"
    table = {"target": "good", "predictions": "hired", "positive": "yes"}
    return {
        "run": lambda: women(evenhand.run(audit).table("parity")),
        "audit": lambda: women(evenhand.audit(path, **SETTINGS).table("parity")),
        "check": lambda: women(
            evenhand.check(audit, candidate="hired").table("parity"), "candidate"
        ),
        "parity_table": lambda: women(evenhand.parity_table(path, {"sex": "Male"}, **table)),
        "model_fairness": lambda: one_test(path),
    }


def test_untidy_data_gives_the_same_numbers(workspace):
    rows = changed(
        "sex", slice(1000, 1500), [" female", "FEMALE.", "Prefer not to say", None, "Female"]
    )
    rows.loc[1200:1230, "hired"], rows.loc[1400:1700:3, "good"] = "N/A", "?"
    rows.loc[::5, "hired"] = rows.hired[::5].str.upper()
    found = {name: call() for name, call in entry_points(workspace.path, rows).items()}
    kept = rows[rows.sex.str.contains("female", case=False, na=False) & (rows.good == "yes")]
    hired = kept.hired.str.lower()
    assert found["run"][:2] == ((hired == "yes").sum(), (hired != "n/a").sum())
    assert set(found.values()) == {found["run"]}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (changed("hired", slice(0, 299), ["maybe"]), "cannot place 'maybe'"),
        (changed("hired", slice(1000, 1399), [None]), "at most 5% empty"),
        (changed("sex", slice(0, 999), ["Man"]), "the groups in 'sex' are 'Female', 'Man'"),
        (changed("hired", slice(None), np.arange(2000) / 7), "does not hold labels"),
        (applicants().drop(columns="good"), "no column 'good'"),
        (applicants()[:0], "number of rows"),
    ],
)
def test_unsound_data_gets_the_same_refusal(workspace, rows, words):
    messages = set()
    for call in entry_points(workspace.path, rows).values():
        with pytest.raises(evenhand.RefusedError, match=words) as refusal:
            call()
        messages.add(str(refusal.value).replace(f"{workspace.path}/", ""))
    assert len(messages) == 1


@pytest.mark.parametrize("key", ["strata", "window", "contract", "mask_below", "impact_table"])
def test_parity_table_refuses_a_setting_that_it_cannot_honour(key):
    with pytest.raises(evenhand.RefusedError, match=f"cannot honour '{key}'"):
        evenhand.parity_table(applicants(), {"sex": "Male"}, predictions="hired", **{key: 1})


def test_audit_refuses_what_only_a_served_audit_can_do():
    with pytest.raises(evenhand.RefusedError, match="cannot honour 'notify'"):
        evenhand.audit(applicants(), notify="json://127.0.0.1", **SETTINGS)


def test_audit_takes_any_frame_writes_nothing_and_shows_its_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = applicants(0.3)
    result = evenhand.audit(rows, **SETTINGS)
    table = pa.table(rows)
    for frame in (table, table.to_reader(), pl.from_pandas(rows), duckdb.from_arrow(table)):
        assert evenhand.audit(frame, **SETTINGS).table("parity").equals(result.table("parity"))
    assert (result.verdict, list(tmp_path.iterdir())) == ("fail", [])
    assert "Female" in result.to_html()
    assert result._repr_html_().startswith("<iframe sandbox")


def test_a_stream_that_gives_its_rows_once_serves_a_contract_that_needs_its_header():
    kwargs = {"column": "hired", "row_condition": 'sex == "Male"', "condition_parser": "pandas"}
    result = evenhand.audit(
        pa.table(applicants()).to_reader(),
        columns={"prediction": "hired"},
        positive="yes",
        protected={"sex": "Male"},
        contract={
            "expectations": [{"type": "expect_column_values_to_not_be_null", "kwargs": kwargs}]
        },
    )
    assert result.manifest["rows"]["audited"] == 2000
