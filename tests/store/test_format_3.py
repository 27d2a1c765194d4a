"""Runs as format 3 wrote them, from made-up people. Every later release must open them whole."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from evenhand.pipeline.apply import apply_run
from evenhand.pipeline.verify import verify_run
from evenhand.readers.options import DEFAULT_OPTIONS
from support.audits import HIRING, applicants, scored

STORED = Path(__file__).parent / "format-3"
METHODS = ["baseline", "demographic_parity", "equalized_odds", "common_threshold", "alternative"]
PROBLEMS = {
    **{name: ["failure"] for name in ("study", "daily", "pay", "proxy", "funnel", "pairs")},
    "gate": [],
    "refused": ["refusal"],
}


def stored_run(name):
    (run,) = (STORED / "runs" / name).iterdir()
    return run


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_stored_run_verifies(name):
    assert verify_run(str(stored_run(name))).problems == []


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_model_and_rule_decide_as_they_did(method):
    rows = STORED / "decisions.csv"
    decided = apply_run(str(stored_run("study")), str(rows), method, DEFAULT_OPTIONS).table
    assert decided["decision"].to_pylist() == pd.read_csv(rows)[method].tolist()


def test_open_problems_carry_on(workspace):
    shutil.copytree(STORED / "runs", "runs")
    statuses = workspace.cli("status", "--json").records
    assert {status["name"]: status["problems"] for status in statuses} == PROBLEMS
    settings = {"name": "daily", "columns": HIRING["columns"] | {"time": "day"}}
    nights = {"2026-01-21": 0.3, "2026-01-22": 0.5}
    alerts = [
        workspace.run(applicants(rate).assign(day=day), "--no-prefect", **settings).alerts
        for day, rate in nights.items()
    ]
    assert alerts == [[], ["recovery"]]


def test_the_champion_carries_on(workspace):
    shutil.copytree(STORED / "runs", "runs")
    check = workspace.run(
        scored(0, 4000, first_id=4000),
        "--no-prefect",
        command="check",
        name="gate",
        columns={"target": "good", "id": "id"},
        model={"features": ["skill"], "estimator": "logistic_regression"},
    )
    assert check.manifest["champion"] == stored_run("gate").name
