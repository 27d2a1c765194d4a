"""Sixty nights of an audit of three tables, whose labels come two weeks late."""

import numpy as np
import pandas as pd
import pytest

from evenhand.pipeline.verify import verify_run
from support.nights import day

pytestmark = pytest.mark.slow

A_DAY, NIGHTS, DELAY, RELEASE = 8_000, 60, 14, 40
SETTINGS = {
    "data": "log/{date}.parquet",
    "join": [
        {"data": "people.parquet", "on": "person"},
        {"data": "outcomes", "on": "application", "latest": "updated"},
    ],
    "columns": {"prediction": "approved", "target": "repaid"},
    "positive_is": "good",
    "label_delay": f"{DELAY}d",
    "strata": "model_version",
    "policy": {"metrics": ["pp", "tprp"]},
}


def applications(number, is_woman):
    """From the release on, v2 takes a tenth of the traffic and refuses half of its women."""
    random = np.random.default_rng(number)
    person = random.choice(len(is_woman), A_DAY, replace=False)
    repays = random.random(A_DAY) < 0.6
    is_new = (random.random(A_DAY) < 0.1) & (number >= RELEASE)
    chance = np.where(repays, 0.85, 0.2) * np.where(is_new & is_woman[person], 0.5, 1)
    return pd.DataFrame(
        {
            "application": [f"A{number}-{n}" for n in range(A_DAY)],
            "person": person,
            "model_version": np.where(is_new, "v2", "v1"),
            "approved": np.where(random.random(A_DAY) < chance, "yes", "no"),
            "repaid": np.where(repays, "yes", "no"),
        }
    )


def test_a_harmful_version_alerts_on_its_first_night_and_again_when_its_labels_come(
    workspace, nights, webhook
):
    folder, is_woman = nights.folder, np.random.default_rng(0).random(50_000) < 0.5
    people = pd.DataFrame({"person": np.arange(50_000).astype(str)})
    people.assign(sex=np.where(is_woman, "Female", "Male"))[::-1].to_parquet(
        folder / "people.parquet"
    )
    (folder / "log").mkdir()
    (folder / "outcomes").mkdir()
    audit = nights.edit(**SETTINGS, notify=webhook.url)

    alerts, verdicts = {}, {}
    for night in range(1, NIGHTS + 1):
        log = applications(night, is_woman).drop(columns="repaid")
        log.to_parquet(folder / f"log/{day(night)}.parquet")
        if night > DELAY:  # A loan is first booked as unpaid, and corrected when it is repaid.
            due = applications(night - DELAY, is_woman)[["application", "repaid"]]
            booked = due[:100].assign(repaid="no", updated=day(night - 1))
            rows = pd.concat([due.assign(updated=day(night)), booked])
            rows.to_parquet(folder / f"outcomes/{day(night)}.parquet", index=False)
        if night in (RELEASE, RELEASE + DELAY):
            done = workspace.cli(
                "run", audit, "--date", day(night), "--out", nights.store.root, "--json"
            )
            manifest = done.manifest
            assert verify_run(manifest["run_dir"]).problems == []
        else:
            manifest = nights.run(night).manifest
        verdicts[night] = manifest["verdict"]
        if webhook.alerts:
            alerts[night] = dict(
                zip(webhook.kinds, (a["message"] for a in webhook.alerts), strict=True)
            )
            webhook.alerts.clear()

    expected = ["inconclusive"] * DELAY + ["pass"] * (RELEASE - DELAY - 1)
    assert list(verdicts.values()) == expected + ["fail"] * (NIGHTS - RELEASE + 1)
    failures = {night: sent["failure"] for night, sent in alerts.items() if "failure" in sent}
    assert list(failures) == [RELEASE, RELEASE + DELAY]
    first, later = failures.values()
    assert all(words in first for words in ("selection rate", "Female", "v2", str(day(RELEASE))))
    assert "true positive rate" not in first
    assert all(words in later for words in ("true positive rate", "Female", "v2"))
    assert f"the decisions of {day(RELEASE)}" in later
    assert not [night for night in alerts if DELAY + 1 < night < RELEASE]
    drifts = " ".join(
        sent.get("drift", "") for night, sent in alerts.items() if night >= RELEASE + DELAY
    )
    assert "parity in true positive rate of Female" in drifts
