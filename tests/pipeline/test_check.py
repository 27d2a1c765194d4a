import numpy as np
import pandas as pd
import pytest

from support.audits import scored

COLUMNS = {"target": "good", "score": "skill"}
MODEL = {"features": ["skill"], "estimator": "logistic_regression"}


@pytest.mark.parametrize(
    ("candidate", "decision"),
    [
        (lambda rows: rows.skill + 0.001, "promote"),
        (lambda rows: rows.skill - 1.0 * (rows.sex == "Female"), "block"),
        (lambda rows: np.random.default_rng(0).normal(size=len(rows)), "block"),
    ],
    ids=["as good", "unfair", "fair but useless"],
)
def test_a_candidate_column(workspace, candidate, decision):
    rows = scored(0, 6000)
    rows["new"] = candidate(rows)
    outcome = workspace.run(
        rows, "--candidate", "new", command="check", columns=COLUMNS, threshold=0
    )
    assert (outcome.manifest["decision"], outcome.code) == (decision, int(decision != "promote"))
    counts = outcome.table("counts")
    assert counts.groupby("model").n.sum().to_dict() == dict.fromkeys(
        ["candidate", "champion", "joint"], 6000
    )
    assert counts.query("model == 'candidate' and predicted").n.sum() == (rows.new >= 0).sum()
    assert workspace.cli("verify", outcome.folder).code == 0
    assert workspace.cli("status").code == 2, "a check is no part of an audit's history"


def test_without_labels_a_check_cannot_promote(workspace):
    rows = scored(0, 6000).assign(new=lambda rows: rows.good)
    outcome = workspace.run(
        rows, "--candidate", "new", command="check", columns={"prediction": "good"}
    )
    assert (outcome.manifest["verdict"], outcome.manifest["decision"]) == ("pass", "inconclusive")


def test_a_candidate_of_another_kind_is_refused(workspace):
    outcome = workspace.run(
        scored(0), "--candidate", "skill", command="check", columns={"prediction": "good"}
    )
    assert outcome.code == 2
    assert "does not hold labels" in outcome.err


def retrain(workspace, rows, **columns):
    return workspace.run(rows, command="check", columns={"target": "good", **columns}, model=MODEL)


def test_a_retrained_model_meets_the_last_promoted_one_on_unseen_people(workspace):
    old = scored(0, 8000)
    first = retrain(workspace, old, id="id")
    assert (first.manifest["decision"], first.manifest["champion"]) == ("promote", None)
    blocked = retrain(workspace, scored(1, 8000, shift=1, first_id=10**6), id="id")
    assert blocked.manifest["decision"] == "block"
    second = retrain(workspace, pd.concat([scored(2, 8000, first_id=8000), old]), id="id")
    manifest = second.manifest
    assert (manifest["decision"], manifest["champion"]) == ("promote", first.manifest["run_id"])
    # About half of the old people are held out again, and half of those trained the champion.
    left_out = manifest["rows"]["excluded"]["champion_trained_on"]
    assert 1800 < left_out < 2200
    assert second.table("counts").query("model == 'joint'").n.sum() == 8000 - left_out
    assert workspace.cli("verify", second.folder).code == 0


def test_the_champions_rows_can_be_left_out_by_time(workspace):
    old, new = scored(0, 8000).assign(day="2026-01-01"), scored(1, 8000).assign(day="2026-02-01")
    assert retrain(workspace, old, time="day").code == 0
    assert "Bring newer rows" in retrain(workspace, old, time="day").err
    assert (
        retrain(workspace, pd.concat([old, new]), time="day").manifest["first_day"] == "2026-02-01"
    )


def test_with_neither_id_nor_time_it_says_that_one_is_needed(workspace):
    assert retrain(workspace, scored(0, 8000)).code == 0
    outcome = retrain(workspace, scored(1, 8000))
    assert outcome.code == 2
    assert "`columns.time`" in outcome.err
