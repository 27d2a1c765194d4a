import io
import json
from pathlib import Path

import pandas as pd
import pytest

from evenhand.readers import delimited
from support.audits import scored
from support.shared import ROOT


@pytest.fixture
def study(workspace):
    """A run that fitted rules to someone else's scores."""
    settings = {"columns": {"target": "good", "score": "skill", "id": "id"}, "threshold": 0}
    return workspace.run(
        scored(0, 6000, shift=1), mitigation={"sensitive": "sex", "repeats": 2}, **settings
    ).folder


def decide(workspace, folder, rows, method):
    rows.to_csv("new.csv", index=False)
    outcome = workspace.cli("apply", folder, "new.csv", "--method", method)
    assert outcome.code == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def test_a_rule_closes_the_gap_for_new_people_in_any_order_or_batch(workspace, study):
    rows = scored(1, 6000, shift=1)
    before, after = (
        decide(workspace, study, rows, method) for method in ("baseline", "demographic_parity")
    )
    assert before.decision.tolist() == (rows.skill >= 0).astype(int).tolist()
    gaps = [
        abs(decided.groupby("sex").decision.mean().diff().iloc[-1]) for decided in (before, after)
    ]
    assert gaps[0] > 0.3 > 0.06 > gaps[1]
    everyone = decide(workspace, study, rows, "equalized_odds").set_index("id").decision
    some = decide(workspace, study, rows.sample(500, random_state=0), "equalized_odds").set_index(
        "id"
    )
    assert some.decision.equals(everyone[some.index])


def test_what_cannot_be_decided_is_refused_or_left_empty(workspace, study):
    rows = scored(1, 10)
    assert (
        decide(
            workspace, study, rows.assign(skill=rows.skill.mask(rows.id < 2)), "common_threshold"
        )
        .decision.isna()
        .sum()
        == 2
    )
    rows.assign(sex="Other").to_csv("new.csv", index=False)
    for flags, words in [
        (["--method", "equalized_odds"], "'Other'"),
        ([], "Choose a --method"),
        (["--method", "baseline", "--output", "new.csv"], "is the input file"),
    ]:
        outcome = workspace.cli("apply", study, "new.csv", *flags)
        assert outcome.code == 2
        assert words in outcome.err
    (study / "rules/common_threshold.json").write_text("{}")
    assert (
        "has changed"
        in workspace.cli("apply", study, "new.csv", "--method", "common_threshold").err
    )


def test_cells_come_back_as_text_and_none_is_lost(workspace, study):
    rows = scored(1, 3).assign(note=["=1+1", "007", "@x"], decision="old", skill=[-1.5, 0.5, 2])
    decided = decide(workspace, study, rows, "baseline")
    assert decided.note.tolist() == ["'=1+1", "007", "'@x"]
    assert decided[["skill", "earlier_decision", "decision"]].values.tolist()[0] == [-1.5, "old", 0]


def test_every_column_of_every_file_is_kept_and_read_once(workspace, study, monkeypatch):
    Path("in").mkdir()
    Path("in/a.csv").write_text("Scores of,the first,week,,\n,skill,note,note,\n7,-1,x,y,\n")
    Path("in/b.csv").write_text("Skill,later,\n1,z,aside\n")
    records = [{"skill": 1}] * 9_000 + [{"skill": -1, "last": "w"}]
    Path("in/c.jsonl").write_text("\n".join(map(json.dumps, records)))
    passes, read = [], delimited._Layout.read
    monkeypatch.setattr(delimited._Layout, "read", lambda *a: passes.append(a) or read(*a))
    outcome = workspace.cli("apply", study, "in", "--method", "baseline")
    lines = outcome.out.replace('"', "").splitlines()
    assert lines[:3] == [
        ",skill,note,note (2),later,last,decision",
        "7,-1,x,y,,,0",
        "aside,1,,,z,,1",
    ]
    assert lines[-1] == ",-1,,,,w,0"
    assert len(passes) == 2


def test_no_input_is_overwritten_and_no_other_scale_is_taken(workspace, study):
    Path("in").mkdir()
    rows = scored(1, 50)
    rows.to_csv("in/a.csv", index=False)
    Path("link.csv").symlink_to("in/a.csv")
    (audited,) = (
        each["path"] for each in json.loads((study / "manifest.json").read_text())["inputs"]
    )
    for data, output in [
        *(("in", "in/a.csv"), ("in/*.csv", "in/a.csv"), ("link.csv", "in/a.csv")),
        *((Path("in/a.csv").absolute().as_uri(), "in/a.csv"), ("in", audited)),
    ]:
        before = Path(output).read_bytes()
        outcome = workspace.cli("apply", study, data, "--method", "baseline", "--output", output)
        assert (outcome.code, Path(output).read_bytes()) == (2, before)
        assert "one of the inputs" in outcome.err
    rows.assign(skill=50 + 10 * rows.skill).to_csv("new.csv", index=False)
    for method in "baseline", "common_threshold", "equalized_odds":
        assert "same scale" in workspace.cli("apply", study, "new.csv", "--method", method).err
    Path("new.csv").write_text("Title\nid,skill\n1,0.5\n\n2,high\n")
    assert "first rows: 5" in workspace.cli("apply", study, "new.csv", "--method", "baseline").err


def test_new_rows_are_read_with_the_runs_own_settings(workspace):
    def save(name, rows):
        rows[["sex", "good", "skill"]].to_csv(
            name,
            sep=":",
            decimal=",",
            float_format="%.3f",
            header=False,
            index=False,
            encoding="koi8-r",
        )

    rows = scored(0, 400).assign(sex=["Ж", "М"] * 200)  # noqa: RUF001
    save("old.csv", rows)
    save("new.csv", rows[:2].assign(skill=[1.125, 2.125]))
    run = workspace.run(
        data="old.csv",
        columns={"target": "good", "score": "skill"},
        protected={"sex": "Ж"},
        threshold=2,
        encoding="koi8-r",
        separator=":",
        decimal=",",
        header=["sex", "good", "skill"],
    )
    decided = pd.read_csv(io.StringIO(workspace.cli("apply", run.folder, "new.csv").out))
    assert decided[["sex", "decision"]].values.tolist() == [["Ж", 0], [rows.sex[1], 1]]


def test_raw_answers_go_through_the_runs_scales_and_model(workspace):
    run = workspace.cli("run", ROOT / "examples/pilots/audit.yaml", "--json")
    cohort = ROOT / "examples/pilots/synthetic_cohort.csv"
    for method in ("baseline", "equalized_odds"):
        assert (
            workspace.cli(
                "apply", run.folder, cohort, "--method", method, "--output", "d.parquet"
            ).code
            == 0
        )
        assert pd.read_parquet("d.parquet").decision.notna().sum() == 48


def test_a_stored_model_decides_as_it_did_in_the_run(workspace):
    rows = scored(0, 400).assign(skill=lambda rows: rows.skill.round(0))
    model = {"features": ["skill"], "grid": {"max_depth": [3]}}
    run = workspace.run(rows, columns={"target": "good"}, model=model)
    decided = decide(workspace, run.folder, rows.assign(skill=[-2, 2] * 200), "baseline")
    assert decided.decision.tolist() == [0, 1] * 200
