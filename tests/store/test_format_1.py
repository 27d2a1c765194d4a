"""Runs as format 1 wrote them, from made-up people. Every later release must open them whole."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from evenhand.pipeline.apply import apply_run
from evenhand.pipeline.verify import verify_run
from evenhand.readers.options import DEFAULT_OPTIONS
from support.audits import scored

STORED = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("name", ["study", "gate", "daily", "refused"])
def test_a_stored_run_verifies(name):
    (run,) = (STORED / "runs" / name).iterdir()
    assert verify_run(str(run)).problems == []


@pytest.mark.parametrize(
    "method", ["baseline", "demographic_parity", "equalized_odds", "common_threshold"]
)
def test_a_stored_model_and_rule_decide_as_they_did(method):
    (run,) = (STORED / "runs" / "study").iterdir()
    decided = apply_run(str(run), str(STORED / "decisions.csv"), method, DEFAULT_OPTIONS).table
    assert decided["decision"].to_pylist() == pd.read_csv(STORED / "decisions.csv")[method].tolist()


def test_history_alerts_and_the_champion_carry_on(workspace):
    shutil.copytree(STORED / "runs", "runs")
    statuses = workspace.cli("status", "--json").records
    assert {s["name"]: s["problems"] for s in statuses} == {
        "daily": ["failure"],
        "gate": [],
        "refused": ["refusal"],
        "study": ["failure"],
    }

    tonight = pd.DataFrame(
        {
            "day": "2026-01-21",
            "sex": ["Male", "Female"] * 2,
            "hired": ["yes", "yes", "no", "no"],
            "n": [300, 20, 700, 980],
        }
    )
    outcome = workspace.run(
        tonight, name="daily", columns={"prediction": "hired", "time": "day", "count": "n"}
    )
    assert outcome.alerts == ["drift"], (
        "the failure was told before, and the shift needs the history"
    )

    model = {"features": ["skill"], "estimator": "logistic_regression"}
    check = workspace.run(
        scored(0, 4000),
        command="check",
        name="gate",
        columns={"target": "good", "id": "id"},
        model=model,
    )
    assert check.manifest["champion"] == next((STORED / "runs" / "gate").iterdir()).name
