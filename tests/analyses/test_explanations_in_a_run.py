import re

import numpy as np
import pandas as pd
import pytest

from evenhand.pipeline.verify import verify_run
from support.explaining import audited, report_text

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def night(seed, web_factor, n=6_000):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "id": np.arange(n) // 2,
            "sex": np.repeat(rng.choice(["Male", "Female"], n // 2), 2),
            "channel": rng.choice(["web", "branch"], n),
            "income": rng.normal(size=n),
            "score": rng.random(n),
        }
    )
    rows["score"] *= np.where(rows.eval("sex == 'Female' and channel == 'web'"), web_factor, 1)
    return rows.assign(good=np.where(rng.random(n) < rows["score"], "yes", "no"))


SCORED = {"columns": {"score": "score", "target": "good"}, "threshold": 0.4}


def test_a_failure_alert_names_the_top_finding(nights):
    (alert,) = nights.run(1, night(0, 0.5), search="channel", **SCORED).manifest["alerts"]
    assert alert["kind"] == "failure"
    assert "concentrates where channel = web" in alert["message"]


def test_a_drift_alert_names_the_top_finding(nights):
    settings = {"search": "channel", "policy": {"band": [0.7, 1.4]}, "threshold": 0.4}
    days = [
        night(day, 1 if day < 20 else 0.56).assign(day=f"2026-01-{day:02}") for day in range(1, 21)
    ]
    columns = {"score": "score", "time": "day"}
    nights.run(None, pd.concat(days[:-1]), data="all.csv", columns=columns, **settings)
    alerts = nights.run(20, pd.concat(days), data="all.csv").manifest["alerts"]
    (drift,) = (alert["message"] for alert in alerts if alert["kind"] == "drift")
    assert "concentrates where channel = web" in drift


@pytest.mark.parametrize(
    ("settings", "unchecked"),
    [
        ({"strata": "channel"}, []),
        ({"search": "channel", "controls": "income"}, ["drivers", "subgroups"]),
        ({"columns": {**SCORED["columns"], "id": "id"}}, ["subgroups"]),
    ],
)
def test_verify_recomputes_what_it_can_and_names_the_rest(nights, settings, unchecked):
    policy = {"metrics": ["pp", "auc", "calibration"]}
    run = nights.run(1, night(0, 0.5), **SCORED | {"policy": policy} | settings)
    assert len(run.table("subgroups"))
    found = verify_run(run.run_dir)
    assert found.problems == []
    ours = ["adjusted", "calibration", "drivers", "score_parity", "subgroups", "sweep"]
    assert [name for name in ours if name in " ".join(found.notes)] == unchecked


def sparse(seed):
    """A few rows, with few values and many holes."""
    rng = np.random.default_rng(seed)
    n = rng.choice([3, 12, 60, 300])

    def some(*values):
        return rng.choice(np.array(values, dtype=object), n, p=rng.dirichlet([0.4] * len(values)))

    rows = {
        "sex": ["Male", *some("Male", "Female", "Other", None)[1:]],
        "race": ["White", *some("White", "Black", None)[1:]],
        "y": [1, *some(0, 1, None)[1:]],
        "flag": [1, *some(0, 1)[1:]],
        "score": some(0, 0.5, 1, None).astype(float) * rng.choice([1, 1e200, -1e-200]),
        "x": some(0, 1, 1e9, None).astype(float) + rng.choice([0, 1]) * rng.normal(size=n),
        "job": some("a", "b", "c", None),
        "unit": rng.integers(0, rng.choice([1, 3, n]), n),
        "w": rng.lognormal(0, 3, n),
    }
    rows["home"] = np.where(np.arange(n) < 4, -1 - np.arange(n), rows["unit"])  # Five at least.
    design = [{}, {"id": "unit"}, {"cluster": "home", "weight": "w"}][seed % 3]
    return pd.DataFrame(rows), {"target": "y", "score": "score", "prediction": "flag", **design}


@pytest.mark.parametrize("seed", [0, 1, 5, 10, 32, 33])
def test_on_sparse_rows_every_missing_figure_has_a_reason(seed):
    rows, columns = sparse(seed)
    result = audited(
        rows,
        columns,
        protected={"sex": "Male", "race": "White"},
        intersections=[["sex", "race"]],
        controls=["x", "job"],
        search=["x", "job"],
        mask_below=5 * (seed % 2),
        policy={"metrics": ["eo", "auc", "calibration"], "min_group_size": 2},
    )
    for name, figures in {
        "score_parity": ["mean", "smd", "auc", "auc_se", "auc_parity", "calibration_parity"],
        "sweep": ["rate", "parity"],
        "adjusted": ["odds_ratio", "odds_ratio_lb", "rate_if_privileged"],
        "drivers": ["difference"],
    }.items():
        table = result.table(name)
        assert table["reason"][table[figures].isna().any(axis=1)].notna().all(), name
    assert not (result.table("adjusted")["odds_ratio_ub"] == np.inf).any()
    assert not re.search(r"\b(nan|inf|None)\b", report_text(result))
