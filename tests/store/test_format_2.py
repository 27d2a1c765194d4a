"""Runs as format 2 wrote them, from made-up people. Every later release must open them whole."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand.pipeline.apply import apply_run
from evenhand.pipeline.verify import verify_run
from evenhand.readers.options import DEFAULT_OPTIONS
from support.audits import scored

STORED = Path(__file__).parent / "format-2"
METHODS = ["baseline", "demographic_parity", "equalized_odds", "common_threshold", "alternative"]


def stored_run(name):
    (run,) = (STORED / "runs" / name).iterdir()
    return run


@pytest.mark.parametrize("name", ["study", "gate", "paired", "daily", "refused"])
def test_a_stored_run_verifies(name):
    assert verify_run(str(stored_run(name))).problems == []


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_model_and_rule_decide_as_they_did(method):
    rows = STORED / "decisions.csv"
    decided = apply_run(str(stored_run("study")), str(rows), method, DEFAULT_OPTIONS).table
    assert decided["decision"].to_pylist() == pd.read_csv(rows)[method].tolist()


def test_history_and_open_problems_carry_on(workspace):
    shutil.copytree(STORED / "runs", "runs")
    statuses = workspace.cli("status", "--json").records
    assert {s["name"]: s["problems"] for s in statuses} == {
        "daily": ["failure"],
        "gate": [],
        "paired": [],
        "refused": ["refusal"],
        "study": ["failure"],
    }
    ids = np.arange(1000)
    sex = np.where(ids % 2, "Male", "Female")
    pd.DataFrame({"id": ids, "sex": sex}).to_csv("people.csv", index=False)
    is_selected = ids < np.where(sex == "Male", 400, 20)
    tonight = pd.DataFrame({"id": ids, "day": "2026-01-21", "risk": 0.1 + 0.8 * is_selected})
    outcome = workspace.run(
        tonight.assign(w=1, good=np.where(is_selected, "yes", "no")),
        name="daily",
        join=[{"data": "people.csv", "on": "id"}],
        columns={"target": "good", "id": "id", "score": "risk", "time": "day", "weight": "w"},
        threshold=0.5,
    )
    assert outcome.alerts == ["drift"], "the failure was told, and the shift needs the history"


def test_the_champion_carries_on(workspace):
    shutil.copytree(STORED / "runs", "runs")
    check = workspace.run(
        scored(0, 4000),
        command="check",
        name="gate",
        columns={"target": "good", "id": "id"},
        model={"features": ["skill"], "estimator": "logistic_regression"},
    )
    assert check.manifest["champion"] == stored_run("gate").name
