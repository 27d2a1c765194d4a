"""Who counts as one person, and which values are shared by enough people to be named."""

import json

import numpy as np
import pandas as pd
import pytest

import evenhand
from evenhand.cli.main import main
from support.audits import applicants

ADDRESS = "12 Elm Street"
SETTINGS = {"columns": {"prediction": "hired"}, "positive": "yes", "protected": {"sex": "Male"}}


def with_groups_joined(keys, **columns):
    """400 keys with eight rows each, of which one key has a group to itself."""
    people = pd.DataFrame({"sex": ["Male", "Female"] * 199 + ["Male", "Intersex"]})
    people[keys] = np.repeat(np.arange(400)[:, None], len(keys), axis=1)
    people["hired"] = np.resize(["yes", "yes", "no"], 400)
    log = people.drop(columns="sex").loc[people.index.repeat(8)].assign(row=range(3_200))
    join = {"data": people.drop(columns="hired"), "on": keys}
    settings = SETTINGS | {"columns": {"prediction": "hired", **columns}}
    return evenhand.audit(log, join=join, **settings)


@pytest.mark.parametrize("keys", [["who"], ["office", "staff_no"], ["who", "year"]])
def test_rows_that_share_a_row_of_the_table_of_groups_are_one_person(keys):
    result, declared = with_groups_joined(keys), with_groups_joined(["who"], id="who")
    assert result.manifest["rows"]["people"] == 400
    assert result.table("parity").equals(declared.table("parity"))
    assert "Intersex" not in result.to_html()
    assert any("count as one person" in note for note in result.manifest["notes"])


@pytest.mark.parametrize(
    ("keys", "columns"),
    [
        (["zip_code"], {}),
        (["state", "county", "year"], {}),
        (["LastName"], {}),
        (["unit"], {"cluster": "unit"}),
        (["who"], {"id": "row"}),
    ],
)
def test_rows_that_share_a_place_or_a_name_are_not(keys, columns):
    assert with_groups_joined(keys, **columns).manifest["rows"]["people"] == 3_200


def test_a_label_of_many_people_in_few_clusters_is_named():
    rows = applicants().assign(psu=[1, 2] * 1_000)
    rows.loc[:489, "hired"] = "pending"
    with pytest.raises(evenhand.RefusedError, match="cannot place 'pending'"):
        evenhand.parity_table(
            rows, {"sex": "Male"}, predictions="hired", positive="yes", cluster="psu"
        )


@pytest.mark.parametrize("id_column", ["email", None])
def test_a_filter_stores_only_values_that_people_share(id_column):
    rows = applicants().assign(status=["open", "withdrawn", "open", "open"] * 500)
    rows["id"] = [f"U{n // 8}" for n in range(len(rows))]
    rows["email"] = [f"{n // 8 if id_column else n}@example.org" for n in range(len(rows))]
    rows.loc[5, "status"] = ADDRESS
    where = {"id": {"not": ["U17"]}, "email": {"not": "3@example.org"}, "status": ["OPEN", ADDRESS]}
    settings = SETTINGS | {"columns": {"prediction": "hired", "id": id_column}}
    manifest = evenhand.audit(rows, where=where, **settings).manifest
    stored = manifest["audit"]["where"]
    assert (stored["id"]["not"], stored["status"]) == (["(1 withheld)"], ["OPEN", "(1 withheld)"])
    assert not any(secret in json.dumps(manifest, default=str) for secret in ("U17", "@", ADDRESS))


@pytest.mark.parametrize("column", ["sex", "good"])
@pytest.mark.parametrize("flag", ["--json", "--summary", "--prior"])
def test_one_test_does_not_print_a_stray_value(column, flag, tmp_path, capsys):
    rows = applicants().replace({"yes": "kept", "no": "let go"})
    rows.loc[:7, [column, "id"]] = ADDRESS, 1
    rows.to_csv(tmp_path / "rows.csv")
    flags = [
        "--protected=sex",
        "--target=good",
        "--predictions=hired",
        "--positive=kept",
        "--id=id",
    ]
    plot = ["--plot", "estimates", str(tmp_path / "plot.svg")]
    assert main(["test", str(tmp_path / "rows.csv"), *flags, flag, *plot]) == 0
    printed = capsys.readouterr().out + (tmp_path / "plot.svg").read_text()
    assert "Male" in printed
    assert ADDRESS not in printed
