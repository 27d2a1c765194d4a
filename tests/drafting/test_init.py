import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest

from evenhand.audit_file.loading import load_audit
from evenhand.cli.main import main
from evenhand.drafting import profile
from support.shared import shared


def applicants(seed=0, rows=200):
    draw = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "applicant_id": [f"PRIVATE-{seed}-{n}" for n in range(rows)],
            "name": [f"Jo PRIVATE{n}" for n in range(rows)],
            "Gender": draw.choice(["Female", "female", "Male", "Prefer not to say"], rows),
            "age": draw.integers(20, 65, rows),
            "applied_on": "2026-03-04",
            "risk_score": draw.random(rows).round(4),
            "stayed": draw.choice(["yes", "no"], rows),
            "hired": draw.choice(["yes", "no"], rows),
        }
    )


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())


def init(frame, *flags):
    frame.to_csv("people.csv", index=False)
    return main(["init", "people.csv", *flags])


def audit():
    return load_audit("audit.yaml").audit


def drafts():
    return Path("audit.yaml").read_text("utf-8") + Path("contract.yaml").read_text("utf-8")


def type_answers(monkeypatch, *answers):
    terminal = io.StringIO("".join(f"{answer}\n" for answer in answers))
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)


def test_a_plain_export_needs_no_flags(capsys):
    assert init(applicants()) == 0
    drafted = audit()
    assert drafted.columns.model_dump(exclude_none=True) == {
        "prediction": "hired",
        "id": "applicant_id",
        "time": "applied_on",
    }
    assert (drafted.name, drafted.data, drafted.positive) == ("people", "people.csv", "yes")
    assert drafted.protected["Gender"].privileged == "Male"
    assert drafted.protected["Gender"].unknown == ("Prefer not to say",)
    assert drafted.protected["age"].band_names == ["under 40", "40 and over"]
    said = capsys.readouterr().out
    assert "columns.prediction: 'hired'" in said
    assert "selection rates alone" in said


def test_flags_overrule_guesses(capsys):
    flags = "--score risk_score --threshold 0.5 --target STAYED --positive no --name May --json"
    assert init(applicants(), *flags.split(), "--time", "", "--protected", "age=50 and over") == 0
    drafted = audit()
    assert (drafted.threshold, drafted.positive, drafted.columns.time) == (0.5, "no", None)
    assert (drafted.columns.target, drafted.columns.prediction) == ("stayed", None)
    assert {name: p.bands for name, p in drafted.protected.items()} == {"age": (50,)}
    assert list(json.loads(capsys.readouterr().out)["guesses"]) == ["columns.id"]


@pytest.mark.parametrize(
    "flags", [[], ["--features", "name,age", "--target", "hired"], ["--protected", "name"]]
)
def test_personal_values_are_never_written(capsys, flags):
    written = drafts() if init(applicants(), *flags) == 0 else ""
    assert "PRIVATE" not in written + "".join(capsys.readouterr())


def test_without_a_terminal_all_open_questions_are_listed(capsys):
    assert init(applicants().drop(columns=["hired", "Gender", "age"])) == 2
    message = capsys.readouterr().err
    assert all(part in message for part in ("--protected", "--target", "--threshold", "'stayed'"))
    assert not Path("audit.yaml").exists()


def test_a_terminal_is_asked_until_the_answer_fits(monkeypatch, capsys):
    type_answers(monkeypatch, "stayd", "stayed", "half", "0.5")
    assert init(applicants().drop(columns="hired")) == 0
    assert (audit().columns.target, audit().threshold) == ("stayed", 0.5)
    assert "Did you mean 'stayed'?" in capsys.readouterr().err


def test_a_terminal_that_closes_is_a_refusal(monkeypatch):
    type_answers(monkeypatch, "")
    assert init(applicants().drop(columns="hired")) == 2


@pytest.mark.parametrize("existing", ["audit.yaml", "contract.yaml"])
def test_nothing_is_replaced_without_force(existing):
    Path(existing).write_text("mine")
    assert init(applicants()) == 2
    assert [path.read_text() for path in Path().glob("*.yaml")] == ["mine"]
    assert init(applicants(), "--force") == 0
    assert audit().name == "people"


def test_the_data_is_named_relative_to_the_audit_file():
    assert init(applicants(), "--out", "audits/hiring") == 0
    assert load_audit("audits/hiring/audit.yaml").audit.data == "../../people.csv"


@pytest.mark.parametrize(
    "text",
    [
        "a: b # c",
        "[x], {y}",
        "'\"\\",
        "007",
        "True",
        "1e3",
        "0x1F",
        "*a",
        "a=b",
        "- x",
        "男\x1b\x7f",
    ],
)
def test_users_text_stays_text(text):
    column = f"{text}\nnotify: x"
    frame = pd.DataFrame({column: [text, text, "other"] * 4, "hired": [0, 1] * 6})
    assert init(frame, f"--protected={column}") == 0
    loaded = load_audit("audit.yaml")
    assert (loaded.audit.protected[column].privileged, loaded.audit.notify) == (text, ())
    assert set(loaded.contracts[0].columns[column][0].allowed) == {text, "other"}


def test_text_that_would_read_the_environment_is_refused():
    assert init(pd.DataFrame({"sex": ["${HOME}", "${HOME}", "F"] * 2, "hired": [0, 1] * 3})) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--positive", "maybe"], "not among"),
        (["--protected", "Gender=Men"], "no group 'Men'"),
        (["--prediction", "risk_score"], "--score"),
        (["--score", "Gender", "--threshold", "1"], "does not hold numbers"),
        (["--target", "Gender"], "same labels"),
        (["--prediction", "hired", "--threshold", "1"], "exactly one"),
        (["--time", "age"], "not dates"),
        (["--decimal", "x"], "decimal"),
    ],
)
def test_choices_that_cannot_work_are_refused(capsys, flags, message):
    assert init(applicants(), *flags) == 2
    assert message in capsys.readouterr().err


def test_a_file_without_a_header_is_refused_unquoted(capsys):
    applicants().to_csv("people.csv", index=False, header=False)
    assert main(["init", "people.csv"]) == 2
    assert "PRIVATE" not in capsys.readouterr().err


def test_labels_come_from_every_row(monkeypatch):
    monkeypatch.setattr(profile, "SAMPLE_ROWS", 10)
    frame = pd.DataFrame({"race": ["Black", "Asian"] * 9 + ["White"], "hired": [0] * 18 + [1]})
    assert init(frame) == 0
    assert (audit().protected["race"].privileged, audit().positive) == ("White", "1")


def test_a_table_of_counts():
    frame = pd.DataFrame({"sex": list("FFMM"), "hired": [0, 1, 0, 1], "n": [400, 100, 300, 200]})
    assert init(frame) == 0
    assert audit().columns.count == "n"


@pytest.mark.parametrize(
    ("items", "low", "found"), [(10, 0, (0, 4)), (10, 1, (1, 5)), (14, 0, None)]
)
def test_an_instrument_is_recognised(items, low, found):
    answers = {f"PSS_{n:02}": np.arange(200) % 5 + low for n in range(1, items + 1)}
    frame = applicants()[["Gender", "stayed"]].assign(**answers)
    assert init(frame, "--target", "stayed") == (0 if found else 2)
    if found:
        scale = audit().scales["PSS"]
        assert (scale.instrument, scale.range, scale.items) == ("pss10", found, tuple(answers))
        assert audit().model.features == ("PSS",)


def test_a_query_is_kept():
    with closing(sqlite3.connect("people.db")) as connection:
        applicants().to_sql("people", connection)
    assert main(["init", "people.db", "--query", "select *\nfrom people"]) == 0
    assert audit().query == "select *\nfrom people"


def test_credentials_are_not_written(capsys):
    url = "memory://ann:PRIVATE@drafts/people.csv"
    fsspec.filesystem("memory").pipe(url, applicants().to_csv().encode())
    assert main(["init", url]) == 0
    fsspec.filesystem("memory").rm(url)
    assert "${EVENHAND_DATA}" in drafts()
    assert "PRIVATE" not in drafts() + capsys.readouterr().out


def run(capsys, *flags):
    capsys.readouterr()
    assert main(["run", "audit.yaml", "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.slow
def test_tomorrows_data_passes_the_drafted_contract(capsys):
    assert init(applicants(), "--score", "risk_score", "--threshold", "0.5") == 0
    applicants(seed=1, rows=60).assign(age=lambda f: f.age + 5).to_csv("tomorrow.csv")
    manifest = run(capsys, "--data", "tomorrow.csv")
    assert pd.read_parquet(Path(manifest["run_dir"], "validation.parquet"))["success"].all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flags", "rows"),
    [
        ("compas_two_years.csv", ["--target", "two_year_recid", "--threshold", "5"], 7_214),
        ("pallant_survey.sav", ["--target", "smoke"], 439),
    ],
)
def test_init_then_run(capsys, name, flags, rows):
    assert main(["init", str(shared(f"data/{name}")), *flags]) == 0
    manifest = run(capsys)
    assert (manifest["status"], manifest["rows"]["received"]) == ("completed", rows)
