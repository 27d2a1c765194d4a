"""Whether a column is an id, a code or a quantity, wherever it is read."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import evenhand
from evenhand import RefusedError
from evenhand.audit_file.yaml_file import read_yaml

SETTINGS = {"columns": {"prediction": "hired"}, "positive": 1, "protected": {"sex": "M"}}


def offices(codes=(2101, 2102, 2103, 2104, 2105), rates=(0.8, 0.2, 0.8, 0.2, 0.8), size=6_000):
    """Women apply where few are hired, and fare there as men do."""
    random = np.random.default_rng(0)
    office = random.integers(0, len(codes), size)
    rate = np.take(rates, office)
    sex = np.where(random.random(size) < rate, "M", "F")
    return pd.DataFrame(
        {"sex": sex, "x": np.take(codes, office), "hired": 1 * (random.random(size) < rate)}
    )


def adjusted(data, control="x", **settings):
    result = evenhand.audit(data, controls=control, **SETTINGS, **settings)
    return result.table("adjusted").query("group == 'F'")["odds_ratio"].item(), result.to_html()


def test_codes_are_categories_by_their_type_name_zeros_or_key(tmp_path):
    rows = offices()
    expected, _ = adjusted(rows.assign(x="office " + rows["x"].astype(str)))
    rows.assign(x="0" + rows["x"].astype(str)).to_csv(tmp_path / "zeros.csv")
    rows.astype({"x": "category"}).to_parquet(tmp_path / "category.parquet")
    readings = [
        adjusted(tmp_path / "zeros.csv"),
        adjusted(tmp_path / "category.parquet"),
        adjusted(rows.astype({"x": "category"})),
        adjusted(rows.astype({"x": str})),
        adjusted(rows.rename(columns={"x": "BranchNo"}), "BranchNo"),
        adjusted(rows, categorical="X"),
    ]
    assert expected == pytest.approx(1, abs=0.15)
    for odds_ratio, report in readings:
        assert odds_ratio == pytest.approx(expected)
        assert "Read as categories: " in report
    slope, report = adjusted(rows, numeric="x")
    assert slope < 0.3
    assert "Read as numbers: x." in report


@pytest.mark.parametrize(
    ("use", "rates"),
    [
        ({"controls": "x"}, (0.8, 0.2, 0.8, 0.2, 0.8)),
        ({"controls": "x"}, (0.1, 0.9, 0.9, 0.9, 0.9)),
        ({"search": "x"}, (0.8, 0.2, 0.8, 0.2, 0.8)),
        ({"model": {"features": "x"}, "columns": {"target": "hired"}}, (0.8, 0.2, 0.8, 0.2, 0.8)),
    ],
)
def test_where_the_readings_differ_the_keys_are_named(use, rates):
    with pytest.raises(RefusedError, match=r"`categorical: \[x\]` or `numeric: \[x\]`"):
        evenhand.audit(offices(rates=rates), **SETTINGS | use)


@pytest.mark.parametrize("values", [3, 6, 40, 150])
def test_whole_quantities_are_not_refused(values):
    rates = 1 / (1 + np.exp(np.linspace(-2, 2, values)))
    for size in 300, 3_000, 100_000:
        assert "Read as numbers: x." in adjusted(offices(range(values), rates, size), search="x")[1]


def test_a_searched_branch_is_a_slice_of_its_own():
    rows = offices(range(101, 131), [0.5] * 30, 30_000).rename(columns={"x": "branch"})
    rows.loc[(rows["branch"] == 117) & (rows["sex"] == "F"), "hired"] = 0
    found = evenhand.audit(rows, search="branch", **SETTINGS).table("subgroups")
    assert "branch = 117" in set(found["subgroup"])


def test_a_model_takes_codes_as_categories_with_or_without_their_zeros(workspace):
    rows = offices(size=1_000).assign(office=lambda rows: "0" + rows["x"].astype(str))
    model = {"features": "office", "estimator": "logistic_regression", "cv": 2}
    run = workspace.run(rows, **SETTINGS | {"columns": {"target": "hired"}, "model": model})
    (workspace.path / "new.csv").write_text("office\n2101\n02102\n2103\n2104\n")
    output = workspace.path / "decided.csv"
    workspace.cli("apply", run.folder, workspace.path / "new.csv", "--output", output)
    assert pd.read_csv(output)["decision"].tolist() == [1, 0, 1, 0]


def people(ids, sex="MF"):
    return pd.DataFrame({"k": ids, "sex": np.resize(list(sex), len(ids)), "hired": 1})


def counted(rows, **settings):
    return evenhand.parity_table(rows, {"sex": "M"}, predictions="hired", **settings).attrs["rows"]


def joined(log, table, **settings):
    join = {"data": people(table).drop(columns="hired"), "on": "k"}
    result = evenhand.audit(people(log).drop(columns="sex"), join=join, **SETTINGS, **settings)
    return result.table("counts").dropna(subset="sex").set_index("sex")["n"].to_dict()


@pytest.mark.parametrize(
    ("log", "table", "id_case", "expected"),
    [
        (["007", "008", "008"], [7, 8], None, {"M": 1, "F": 2}),
        ([7, 8, 8], ["007", "08"], "exact", {"M": 1, "F": 2}),
        (["AB", "CD"], ["ab", "cd"], None, {"M": 1, "F": 1}),
        (["007", "7", "7"], ["007", "7"], None, {"M": 1, "F": 2}),
        (["aB", "Ab", "Ab"], ["aB", "Ab"], None, {"M": 1, "F": 2}),
        (["aB", "AB", "cd"], ["aB", "Ab"], "exact", {"M": 1}),
        (["aB", "AB", "cd"], ["ab", "CD"], "ignore", {"M": 2, "F": 1}),
        ([7, 8], ["007", "7"], None, None),
        (["007", "7"], [7, 8], "ignore", None),
        (["aB", "cd"], ["aB", "Ab"], None, None),
        (["aB", "Ab"], ["aB", "cd"], None, None),
    ],
)
def test_keys_match_unless_two_would_collide(log, table, id_case, expected):
    if expected:
        assert joined(log, table, id_case=id_case) == expected
    else:
        with pytest.raises(RefusedError, match="`id_case: exact`"):
            joined(log, table, id_case=id_case)


def test_spellings_meet_in_any_bucket_and_in_a_key_of_two_columns(monkeypatch):
    monkeypatch.setattr("evenhand.readers.joins.lookup.BUCKET_ROWS", 20)
    table = people(range(300)).assign(site=["ab", "cd", None] * 100).drop(columns="hired")
    log = pd.DataFrame(
        {"k": table["k"].map("{:05}".format), "site": table["site"].str.upper(), "hired": 1}
    )
    result = evenhand.audit(log, join={"data": table, "on": ["site", "k"]}, **SETTINGS)
    assert result.manifest["joins"][0]["matched"] == 200


def test_ids_that_differ_by_case_are_one_person_unless_their_groups_differ():
    ids = [f"{case}{n}" for n in range(50) for case in ("aB", "AB")]
    assert counted(people(ids, "MMFF"), id="k")["people"] == 50
    with pytest.raises(RefusedError, match="`id_case: exact`"):
        counted(people(ids), id="k")
    assert counted(people(ids), id="k", id_case="exact")["people"] == 100
    assert counted(people(ids), id="k", id_case="ignore")["people"] == 50
    assert (
        counted(people(ids), id="k", id_case="exact", where={"k": {"not": "AB3"}})["audited"] == 99
    )


@pytest.mark.parametrize("ids", [["7.31014E+11", "7.31015E+11"], [1.23456789012345e18, 2.0]])
def test_ids_that_a_spreadsheet_has_cut(ids):
    for role in "id", "cluster":
        with pytest.raises(RefusedError, match="a spreadsheet has cut"):
            counted(people(ids), **{role: "k"})
    with pytest.raises(RefusedError, match="a spreadsheet has cut"):
        joined(ids, [1, 2])
    assert counted(people(["1e+05", "731014000001", "731014000001"]), id="k")["people"] == 2


def test_a_filter_finds_codes_with_or_without_their_zeros():
    assert counted(people(["06085", "06085", "06001"]), where={"k": [6085]})["audited"] == 2
    assert counted(people([6085, 6085, 6001]), where={"k": {"not": ["06001"]}})["audited"] == 2
    both = people(["06085", "6085", "06001"])
    with pytest.raises(RefusedError, match="leading zeros"):
        counted(both, where={"k": ["06085"]})
    assert counted(both, where={"k": ["06085"]}, id_case="exact")["audited"] == 1


@pytest.mark.parametrize(("yes", "no"), [(1, 0), (True, False), ("yes", "no"), (1.0, "no")])
def test_a_table_that_lists_only_the_events(yes, no):
    log = people([*range(99), None]).assign(hired=yes)
    events = pd.DataFrame({"k": range(0, 99, 3), "repaid": yes})
    twin = log.assign(repaid=[yes if k % 3 == 0 else no for k in range(99)] + [None])
    join = {"data": events, "on": "k", "otherwise": {"repaid": no}}
    table = {"protected": {"sex": "M"}, "target": "repaid", "predictions": "hired", "positive": yes}
    assert_frame_equal(
        evenhand.parity_table(log, join=join, **table), evenhand.parity_table(twin, **table)
    )
    with pytest.raises(RefusedError, match="no column 'repayed'"):
        evenhand.parity_table(log, join=join | {"otherwise": {"repayed": no}}, **table)


@pytest.mark.parametrize("first", ["rownames", "id"])
def test_init_finds_the_count_beside_row_numbers(first, workspace):
    rows = pd.MultiIndex.from_product([["M", "F"], ["yes", "no"], list("abc")]).to_frame(
        index=False
    )
    rows = rows.set_axis(["sex", "hired", "team"], axis=1).assign(Freq=range(100, 112))
    rows.to_csv(workspace.path / "counts.csv", index_label=first)
    workspace.cli("init", workspace.path / "counts.csv", "--out", workspace.path)
    assert read_yaml(workspace.path / "audit.yaml")["columns"] == {
        "prediction": "hired",
        "count": "Freq",
    }
