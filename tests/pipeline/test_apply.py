import io

import pandas as pd
import pytest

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
