"""Files as people save them, through the calls and commands that people use."""

import pandas as pd
import pytest

import evenhand
from evenhand.cli.main import main
from evenhand.errors import RefusedError

HIRING = {"columns": {"prediction": "hired"}, "positive": 1, "protected": {"sex": "M"}}
ROWS = ["F,1", "F,0", "M,1", "M,1"] * 10


def save(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def test_the_header_key_and_flag(tmp_path, capsys):
    path = save(tmp_path / "data.csv", ROWS)
    parity = evenhand.audit(path, header=["sex", "hired"], **HIRING).table("parity")
    assert parity.query("metric == 'pp' and group == 'F'")["parity"].tolist() == [0.5]
    assert main(["init", str(path), "--header", "sex, hired", "--out", str(tmp_path)]) == 0
    assert "header: [sex, hired]" in (tmp_path / "audit.yaml").read_text()


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_refusal_names_the_row_that_an_editor_shows(tmp_path, suffix):
    lines = ["Hiring in March,", ",", "sex,hired", *ROWS, ",", "F,maybe"]
    path = save(tmp_path / f"data.{suffix}", lines)
    if suffix == "xlsx":
        pd.DataFrame(line.split(",") for line in lines).to_excel(path, header=False, index=False)
    with pytest.raises(RefusedError, match=rf"first: row {len(lines)}\)"):
        evenhand.audit(path, **HIRING)


def test_each_file_of_a_folder_has_its_own_rows(tmp_path):
    for n in range(40):
        save(tmp_path / f"in/{n:02}.csv", ["n,sex,hired", *(f"{n},{row}" for row in ROWS)])
    save(tmp_path / "in/33.csv", ["n,sex,hired", "", "33,F,1", "33,F,maybe"])
    with pytest.raises(RefusedError, match=r"first: in/33.csv row 4\)"):
        evenhand.audit(tmp_path / "in", **HIRING)


def test_a_features_refusal_counts_the_rows_that_were_left_out_too(tmp_path):
    people = [f"{row},{n}" for n, row in enumerate(ROWS * 10)]
    lines = ["Survey", "sex,hired,pay", "F,,1", *people, "F,1,12k"]
    settings = HIRING | {"columns": {"target": "hired"}, "model": {"features": ["pay"]}}
    with pytest.raises(RefusedError, match=rf"'pay' is a number.*first rows: {len(lines)}\)"):
        evenhand.audit(save(tmp_path / "data.csv", lines), **settings)


def test_a_contracts_dates_take_their_order_from_all_the_files(tmp_path):
    for n, day in enumerate(["03/04/2026", "25/04/2026"]):
        save(tmp_path / f"{n}.csv", ["seen,sex,hired", *(f"{day},{row}" for row in ROWS)])
    contract = {"columns": {"seen": {"type": "date"}}}
    assert evenhand.audit(tmp_path, contract=contract, **HIRING).table("validation").success.all()
