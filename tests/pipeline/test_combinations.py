"""Any mix of settings on dirty rows ends in a report, and in a run that verifies."""

import numpy as np
import pandas as pd
import pytest

import evenhand
from evenhand.pipeline.verify import verify_run
from support.audits import write_audit

EXTRAS = [
    {"columns": {"id": "id"}},
    {"columns": {"cluster": "home"}},
    {"columns": {"weight": "weight"}},
    {"columns": {"time": "day"}, "label_delay": "3d"},
    {"protected": {"race": "A"}, "intersections": [["sex", "race"]]},
    {"strata": ["job", "grade"]},
    {"controls": ["skill", "job"]},
    {"search": ["skill", "grade"]},
    {"impact_table": {"leave_out_below": 0.02, "summary": {}}},
    {"where": {"grade": {"not": [1]}}},
    {"positive_is": "bad"},
    {"mitigation": {"sensitive": "sex", "repeats": 2}},
    {"policy": {"metrics": ["pp", "eo", "auc", "calibration"]}},
    {"policy": {"max_parity_loss": 0.05, "promote_if_fairer": True}},
    {"contract": {"columns": {"skill": {"range": [-2, 2], "severity": "warning"}}}},
]


def dirty_rows(random):
    size = random.choice([40, 300, 2000])

    def labels(*names):
        shares = np.sort(random.dirichlet(np.ones(len(names))))[::-1]
        return pd.Series(random.choice(names, size, p=shares)).mask(random.random(size) < 0.03)

    def personal(*names):
        return labels(*names)[np.arange(size) // 2].reset_index(drop=True)

    skill = pd.Series(random.normal(size=size))
    score = 1 / (1 + np.exp(-skill))
    return pd.DataFrame(
        {
            "id": np.arange(size) // 2,
            "home": np.arange(size) // 4,
            "weight": random.integers(0, 9, size),
            "day": random.choice(pd.date_range("2026-01-01", periods=10).date, size),
            "sex": personal("Male", "Female", "Other"),
            "race": personal(*"ABCDEFG"),
            "job": labels("cook", "clerk", "pilot"),
            "grade": random.integers(0, 4, size),
            "skill": skill.mask(random.random(size) < 0.1),
            "score": score.mask(np.arange(size) % 100 == 7),
            "new": score + random.normal(0, 0.1, size),
            "good": (random.random(size) < score).astype(float).mask(random.random(size) < 0.05),
        }
    )


def mixed_settings(random):
    settings = {
        "columns": {"target": "good", "score": "score"},
        "threshold": 0.5,
        "positive": 1,
        "protected": {"sex": "Male"},
    }
    for extra in random.choice(EXTRAS, 5, replace=False):
        for key, value in extra.items():
            settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    if "mitigation" in settings:
        settings["columns"].pop("weight", None)
    return settings


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(25))
def test_an_audit_and_a_check_give_a_report(seed, tmp_path):
    random = np.random.default_rng(seed)
    rows, settings = dirty_rows(random), mixed_settings(random)
    audited = evenhand.audit(rows, **settings)
    settings.pop("mitigation", None)
    audit = write_audit(tmp_path, **settings)
    checked = evenhand.check(audit, candidate="new", data=rows, out=tmp_path / "runs")
    assert verify_run(checked.run_dir).problems == []
    for result in (audited, checked):
        counted = result.manifest["rows"]
        assert counted["received"] == counted["audited"] + sum(counted["excluded"].values())
        assert not {"nan", "None", "<NA>"} & set(result.to_html().split())
