import io
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.audit_file.yaml_file import read_yaml
from evenhand.cli.main import main
from evenhand.drafting import profile
from evenhand.drafting.texts import yaml_text
from evenhand.pipeline.loading import load_audit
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
    assert drafted.columns.model_dump(exclude_defaults=True) == {
        "prediction": "hired",
        "id": "applicant_id",
        "time": "applied_on",
    }
    assert (drafted.name, drafted.data, drafted.positive) == ("people", "people.csv", ("yes",))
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
    assert (drafted.threshold, drafted.positive, drafted.columns.time) == (0.5, ("no",), None)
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
    frame = pd.DataFrame({column: [text, text, "other"] * 6, "hired": [0, 1] * 9})
    assert init(frame, f"--protected={column}") == 0
    loaded = load_audit("audit.yaml")
    assert (loaded.audit.protected[column].privileged, loaded.audit.notify) == (text, ())
    assert set(loaded.contracts[0].columns[column][0].allowed) == {text, "other"}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(min_size=1), st.text(" -.0179_aenoxNT~?:#\n", min_size=1, max_size=5))
def test_any_text_is_read_back_as_it_was_written(tmp_path_factory, first, second):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    written = {first: {second: [first, second], "flow": {second: first}}}
    path.write_text(yaml_text(written, {first: "a", f"{first}.{second}": "b"}, 2), "utf-8")
    as_text = json.loads(json.dumps(read_yaml(path)), parse_int=str)
    assert as_text == written


def test_a_draft_explains_its_settings():
    assert init(applicants()) == 0
    assert "\n  prediction: hired                     # the decision; guessed\n" in drafts()
    assert "\n    - {allowed: [no, yes], max_missing: 0.1, severity: warning}\n" in drafts()


def test_text_that_would_read_the_environment_is_refused():
    assert init(pd.DataFrame({"sex": ["${HOME}", "${HOME}", "F"] * 6, "hired": [0, 1] * 9})) == 2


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


@pytest.mark.parametrize("row", ["Jo PRIVATE,Female,hired", "Jo PRIVATE,Race Not Available,hired"])
def test_a_first_row_of_words_is_not_taken_for_a_header(capsys, row):
    Path("people.csv").write_text(f"{row}\n" + "Al,Male,hired\nDi,Female,rejected\n" * 9)
    assert main(["init", "people.csv"]) == 2
    message = capsys.readouterr().err
    assert "give --header" in message
    assert "PRIVATE" not in message


@pytest.mark.parametrize("column", ["Gender", "hired", "stayed"])
@pytest.mark.parametrize(
    "flags",
    [[], ["--positive", "maybe"], ["--protected", "Gender=Men"], ["--target", "Gender"]],
)
def test_a_label_is_named_only_if_five_people_share_it(capsys, column, flags):
    frame = applicants()
    frame.loc[:3, column] = "declined to PRIVATE"
    frame.loc[10:29, [column, "applicant_id"]] = "PRIVATE@example.org", "one person"
    written = drafts() if init(frame, "--target", "stayed", *flags) == 0 else ""
    said = "".join(capsys.readouterr())
    assert "PRIVATE" not in written + said
    assert bool(written) == (not flags) == (f"{column!r} has values that fewer than five" in said)


def protected():
    return {
        name: (each.privileged, each.bands, each.unknown)
        for name, each in audit().protected.items()
    }


@pytest.mark.parametrize(
    ("name", "values", "drafted"),
    [
        ("race1", ["black", "black", "white"], ("white", (), ())),
        ("q7", ["Black or African American", "White", "Asian", "Other"], ("White", (), ())),
        ("q8", ["F", "M", "F"], ("M", (), ())),
        ("colour", ["red", "white", "black", "blue", "grey"], None),
        ("charge_degree", ["F", "M"], None),
        ("size", ["S", "M", "L"], None),
        (
            "derived_ethnicity",
            ["Ethnicity Not Available"] * 3 + ["Not Hispanic or Latino"] * 2 + ["Hispanic"],
            ("Not Hispanic or Latino", (), ("Ethnicity Not Available",)),
        ),
        ("v12age", range(20, 70), ("under 40", (40,), ())),
        ("age", [*range(40, 70), -99, 999], ("40 and over", (40,), ("-99", "999"))),
        ("age", [*range(20, 60), "Refused"], ("under 40", (40,), ("Refused",))),
        ("age_in_days", range(9000, 9200), None),
    ],
)
def test_attributes_are_found_by_name_or_by_their_groups(name, values, drafted):
    frame = pd.DataFrame({name: np.resize(list(values), 300), "hired": [0, 1] * 150})
    assert init(frame) == (0 if drafted else 2)
    assert not drafted or protected() == {name: drafted}


def test_an_attribute_that_is_left_out_is_named(capsys):
    frame = applicants().astype({"age": object})
    frame.loc[3, "age"] = "thirty"
    assert init(frame) == 0
    assert "Column 'age' is not audited" in capsys.readouterr().out


def test_years_are_cut_and_not_made_a_group_each():
    assert init(applicants().rename(columns={"age": "q3"}), "--protected", "q3") == 0
    assert protected() == {"q3": ("under 40", (40,), ())}


def test_attributes_are_found_by_spss_labels():
    frame = pd.DataFrame({"v1": np.resize(range(20, 70), 100), "v2": [1, 2] * 50, "hired": 1})
    words = {"v2": {1: "Black", 2: "White"}}
    titles = {"v1": "Age of applicant"}
    pyreadstat.write_sav(frame, "d.sav", column_labels=titles, variable_value_labels=words)
    assert main(["init", "d.sav"]) == 0
    assert protected() == {"v2": ("White", (), ()), "v1": ("under 40", (40,), ())}


@pytest.mark.parametrize(
    "features",
    [["Pay, gross", "age"], ["Pay, gross,age"], ["pay,gross, age"], ['"Pay, gross",age']],
)
def test_a_features_name_may_hold_a_comma(features):
    frame = applicants().assign(**{"Pay, gross": 1.5, "Pay": 2})
    assert init(frame, "--target", "stayed", "--features", *features) == 0
    assert audit().model.features == ("Pay, gross", "age")


@pytest.mark.parametrize(("name", "guess"), [("PersonID", "PersonID"), ("job_id", "visit_id")])
def test_a_persons_id_is_found_though_it_repeats(name, guess):
    frame = applicants().rename(columns={"applicant_id": "visit_id"})
    assert init(frame.assign(**{name: np.arange(200) // 4})) == 0
    assert audit().columns.id == guess


def test_whether_positive_is_good_is_never_assumed(capsys):
    assert init(applicants()) == 0
    assert audit().positive_is is None
    assert "# Is that good or bad for the person?" in drafts()
    assert "Is 'yes' good or bad for the person?" in capsys.readouterr().out


def test_a_flag_says_that_positive_is_bad(capsys):
    assert init(applicants(), "--positive-is", "bad") == 0
    assert audit().positive_is == "bad"
    assert "good or bad" not in capsys.readouterr().out


@pytest.mark.parametrize(("answers", "side"), [(["fine", "Bad"], "bad"), ([""], None)])
def test_a_terminal_is_asked_whether_positive_is_good(monkeypatch, capsys, answers, side):
    type_answers(monkeypatch, *answers)
    assert init(applicants(), "--target", "") == 0
    assert audit().positive_is == side
    assert "Is a decision of 'yes' good or bad" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [["--positive", "made,bought, in part"], ["--positive=MADE", "--positive=bought, in part"]],
)
def test_several_labels_can_be_positive(flags):
    frame = applicants().assign(hired=np.resize(["made", "bought, in part", "denied"], 200))
    assert init(frame, *flags) == 0
    assert 'positive: [made, "bought, in part"]' in drafts()


def test_weights_and_clusters():
    frame = applicants().assign(w=1.5, home=[f"PRIVATE{n % 9}" for n in range(200)])
    assert init(frame, "--weight", "w", "--cluster", "home") == 0
    assert (audit().columns.weight, audit().columns.cluster) == ("w", ("home",))
    assert "PRIVATE" not in drafts()


@pytest.mark.parametrize(("name", "guess"), [("survey_weight", "survey_weight"), ("weight", None)])
def test_only_a_plain_name_is_taken_for_a_sampling_weight(name, guess):
    assert init(applicants().assign(**{name: np.linspace(50, 90, 200)})) == 0
    assert audit().columns.weight == guess


@pytest.mark.parametrize(
    ("threshold", "positive", "written", "advice"),
    [
        ("0.5", "yes", "0.5", "If low scores mean 'yes', give --threshold 'below 0.5'"),
        ("below 0.5", "yes", "{below: 0.5}", None),
        ("<0.5", "no", "{below: 0.5}", "If high scores mean 'no', give --threshold '0.5'"),
        ("0.5", "no", "0.5", None),
    ],
)
def test_a_score_that_runs_backwards_is_pointed_out(capsys, threshold, positive, written, advice):
    frame = pd.DataFrame(
        {
            "sex": ["F", "M"] * 100,
            "risk": np.repeat([0.1, 0.9], 100),
            "repaid": np.repeat(["yes", "no", "yes", "no"], [80, 20, 20, 80]),
        }
    )
    assert init(frame, "--target=repaid", "--threshold", threshold, "--positive", positive) == 0
    assert f"\nthreshold: {written}" in drafts()
    said = capsys.readouterr().out
    assert f"is 20%, so no run can pass. {advice}" in said if advice else "against" not in said


@pytest.mark.parametrize("flags", [[], ["--prediction", "hired"]])
def test_the_score_that_the_decisions_follow_is_audited_beside_them(flags):
    frame = applicants().assign(model_score=lambda f: f.risk_score + (f.hired == "yes"))
    assert init(frame, *flags) == 0
    assert (audit().columns.prediction, audit().columns.score) == ("hired", "model_score")


def with_factors():
    return applicants().assign(
        income=np.arange(200) % 70 * 1000.5,
        region=["north", "south"] * 100,
        age_band=["young", "old"] * 100,
        branch_id=np.arange(200) % 50,
        constant=1,
    )


def test_factors_are_suggested_and_the_suggestions_load():
    assert init(with_factors(), "--target", "stayed") == 0
    assert not audit().controls
    text = Path("audit.yaml").read_text()
    settings, _, further = text.partition("remove the # before a line.\n")
    Path("audit.yaml").write_text(f"{settings}\n" + re.sub(r"(?m)^# ", "", further))
    assert audit().controls == audit().search == ("risk_score", "income", "region")


def test_factors_can_be_given():
    assert init(with_factors(), "--controls", "INCOME", "--search", "region,branch_id") == 0
    assert (audit().controls, audit().search) == (("income",), ("region", "branch_id"))


def test_labels_come_from_every_row(monkeypatch):
    monkeypatch.setattr(profile, "SAMPLE_ROWS", 10)
    frame = pd.DataFrame({"race": ["Black", "Asian"] * 9 + ["White"] * 5, "hired": [0] * 22 + [1]})
    assert init(frame) == 0
    assert (audit().protected["race"].privileged, audit().positive) == ("White", ("1",))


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


def test_a_survey_with_a_second_header():
    rows = [f"{1000 + n},{'Yes' if n % 3 else 'No'},4,5,{'MF'[n % 2]}\n" for n in range(40)]
    header = "RespondentID,Were you promoted?,Rate these,,Gender\n,Response,Pay,Hours,Response\n"
    Path("matrix.csv").write_text(header + "".join(rows))
    assert main(["init", "matrix.csv"]) == 0
    assert (audit().columns.prediction, protected()) == (
        "Were you promoted?",
        {"Gender": ("M", (), ())},
    )
    assert "Response" not in drafts()


def test_a_header_can_be_given():
    applicants()[["Gender", "hired"]].to_csv("people.csv", index=False, header=False)
    assert main(["init", "people.csv", "--header", "sex,hired"]) == 0
    assert "\nheader: [sex, hired]\n" in drafts()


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
