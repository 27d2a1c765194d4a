import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand.analyses.drift.history import read_history
from evenhand.monitoring.history_key import history_key, shares_history
from evenhand.pipeline.loading import load_audit
from evenhand.store.migrations import parse_manifest
from evenhand.store.store import Store
from support.audits import applicants, daily_counts, write_audit
from support.nights import PASS, TIMED, day, hired

FORMAT_1 = Path(__file__).parents[1] / "store" / "format-1" / "runs"
SCALE = {"items": ["q1", "q2"], "range": [1, 5]}
TRAINED = {
    "columns": {"target": "good"},
    "negative": ["no"],
    "unknown": ["?"],
    "scales": {"mood": SCALE},
    "model": {"features": ["mood"]},
    "mitigation": {"sensitive": "sex"},
}
SCORED = {"score": "score", "count": "n", "time": "day"}


def key_of(folder, **settings):
    return history_key(load_audit(write_audit(folder, **TRAINED | settings)).audit)


def rows_by_day(nights, tonight):
    counts = tonight.table("counts")
    history = read_history(nights.store, nights.audit, counts, tonight.folder.day)
    return history.counts.groupby("day").n.sum().tolist()


@pytest.mark.parametrize(
    "edit",
    [
        {"model": {"features": ["mood"], "estimator": "logistic_regression"}},
        {"scales": {"mood": SCALE | {"reverse": ["q2"]}}},
        {"unknown": ["?", "maybe"]},
        {"unknown": {"good": ["?"]}},
        {"negative": ["no", "maybe"]},
        {"positive": "hired"},
        {"where": {"site": ["north"]}},
        {"protected": {"sex": {"privileged": "Male", "merge": {"Female": "F"}}}},
    ],
    ids=str,
)
def test_a_setting_that_defines_the_counts_is_in_the_key(tmp_path, edit):
    assert key_of(tmp_path, **edit) != key_of(tmp_path)


def test_a_weight_is_in_the_key(tmp_path):
    given = {"model": None, "mitigation": None}
    keys = {
        key_of(tmp_path, columns={"prediction": "p", "weight": w}, **given) for w in (None, "w")
    }
    assert len(keys) == 2


def test_the_key_is_that_of_format_1_and_ignores_how_counts_are_judged(tmp_path):
    edit = {"policy": {"band": [0.9, 1.1]}, "protected": {"sex": "Female"}, "positive": "YES"}
    assert key_of(tmp_path) == key_of(tmp_path, **edit) == "a56e51f856342df3"


def test_each_day_comes_from_its_latest_run_with_the_same_settings(nights):
    nights.run(None, daily_counts([0.3] * 3), data="d.csv", columns=TIMED)
    nights.run(None, daily_counts([0.3] * 2, day(2), each=10).replace({"Male": "MALE"}))
    nights.run(None, daily_counts([0.3] * 3, each=7), positive="no")
    tonight = nights.run(None, daily_counts([0.3], day(3), each=50), positive="yes")
    assert rows_by_day(nights, tonight) == [2000, 20, 100]
    assert "rare" not in "".join(tonight.table("drift").reason)
    assert set(tonight.table("drift").group.dropna()) == {"Male", "Female"}


@pytest.mark.parametrize("own", [1000, 12, 5])
def test_late_rows_in_a_days_file_never_replace_an_earlier_day(nights, own):
    nights.run(1, daily_counts([0.3], day(1)), columns=TIMED)
    late = daily_counts([0.3], day(1), each=10)
    second = nights.run(2, pd.concat([late, daily_counts([0.3], day(2), each=own)]))
    third = nights.run(3, daily_counts([0.3], day(3)))
    assert rows_by_day(nights, second)[0] == 2000
    assert rows_by_day(nights, third) == [2000, 2 * own, 2000]


def test_a_file_that_holds_all_of_an_earlier_day_does_replace_it(nights):
    nights.run(1, daily_counts([0.3], each=900), columns=TIMED)
    nights.run(2, daily_counts([0.3, 0.3]))
    assert rows_by_day(nights, nights.run(3, daily_counts([0.3], day(3)))) == [2000] * 3


def test_a_damaged_run_is_left_out_and_named(nights):
    first = nights.run(1, PASS)
    Path(first.run_dir, "counts.parquet").write_text("damaged")
    assert first.folder.run_id in nights.run(2, PASS).manifest["notes"][0]


def test_drift_is_found_across_runs_dated_told_once_and_seen_to_end(nights):
    rows = daily_counts([0.3] * 40 + [0.12] * 3 + [0.3] * 3)
    assert nights.alerts(40, rows, data="d.csv", columns=TIMED, window="40d") == []
    assert [nights.alerts(number) for number in (41, 42, 43)] == [["drift"], [], []]
    assert [(one.kind, one.began) for one in nights.open] == [("drift", day(41))]
    assert (nights.alerts(46), nights.open) == ([], [])


def scores(days):
    """A fifth of the women selected at 0.60 lie just above it, and none of the men."""
    rows = [("Male", 0.9, 5000), ("Male", 0.1, 5000), ("Female", 0.1, 5000)]
    rows += [("Female", 0.9, 4400), ("Female", 0.605, 600)]
    table = pd.DataFrame(rows, columns=["sex", "score", "n"])
    return pd.concat(table.assign(day=day(number)) for number in range(1, days + 1))


@pytest.mark.parametrize("window", [None, "30d"])
def test_an_edited_threshold_keeps_its_history_and_drift_notes_the_edit(nights, window):
    nights.run(None, scores(20), data="d.csv", columns=SCORED, threshold=0.6)
    tonight = nights.run(21, scores(21), threshold=0.61, window=window)
    (alert,) = tonight.manifest["alerts"]
    assert (alert["kind"], tonight.verdict) == ("drift", "pass")
    assert "fell from 1.00 to 0.88 (interval 0.85 to 0.91)" in alert["message"]
    assert "The threshold was changed from 0.6 to 0.61 on 2026-01-21." in alert["message"]


def test_an_edit_that_must_restart_the_history_says_so(nights):
    first = nights.run(1, PASS)
    (warning,) = nights.run(2, PASS, unknown="?").manifest["warnings"]
    assert warning.startswith("The history starts anew")
    assert first.folder.run_id in warning


@pytest.mark.parametrize(
    ("people", "words"),
    [(1, "1 rare value of sex first appeared"), (5, "a@b.example (sex) appeared")],
)
def test_a_new_label_is_named_only_if_enough_people_share_it(nights, people, words):
    nights.run(None, daily_counts([0.5] * 10), data="d.csv", columns=TIMED)
    stray = pd.DataFrame({"day": day(11), "sex": ["a@b.example"], "hired": "yes", "n": people})
    tonight = nights.run(None, pd.concat([daily_counts([0.5], day(11)), stray]))
    assert any(words in alert["message"] for alert in tonight.manifest["alerts"])
    later = nights.run(None, daily_counts([0.5], day(12)))
    read = f"{later.to_html()}{later.manifest}{nights.open}"
    assert ("a@b.example" in read) == (people == 5)


@pytest.mark.parametrize(("mask_below", "words"), [(5, "fell from"), (1001, "shifted, probably")])
def test_a_drift_alert_gives_no_figure_of_too_few_people(nights, mask_below, words):
    rows = daily_counts([0.3] * 40 + [0.1])
    run = nights.run(None, rows, data="d.csv", columns=TIMED, mask_below=mask_below)
    assert words in run.manifest["alerts"][0]["message"]


def test_an_alert_gives_no_figure_of_drift_that_tonights_report_withholds(nights):
    days = pd.concat(hired(200).assign(day=day(number)) for number in range(1, 21))
    nights.run(None, days, data="d.csv", columns=TIMED)
    tonight = hired(200, Male=0.05, Female=0.05)
    few = pd.DataFrame({"sex": ["X"], "hired": "yes", "n": 2})
    run = nights.run(None, pd.concat([tonight, few]).assign(day=day(21)))
    assert "Everyone's selection rate shifted, probably on" in str(run.manifest["alerts"])
    assert "fell from 50.0% to 5.5%" in " ".join(run.table("drift")["reason"])


@pytest.fixture
def upgraded(nights, webhook):
    shutil.copytree(FORMAT_1, nights.folder / "runs")
    nights.edit(name="daily", data="d.csv", columns=TIMED, notify=webhook.url)
    return nights


def test_format_1_carries_on_with_no_repeated_alert_and_no_false_drift(upgraded, webhook):
    (old,) = (FORMAT_1 / "daily").iterdir()
    counts = pd.read_parquet(old / "counts.parquet").groupby(["sex", "predicted"]).n.sum() // 20
    usual = counts.reset_index().assign(hired=lambda rows: np.where(rows.predicted, "yes", "no"))
    tonight = upgraded.run(None, usual.assign(day=day(21)))
    assert (tonight.verdict, webhook.kinds) == ("fail", [])
    assert tonight.table("drift").query("kind == 'parity'").p_value.notna().all()
    assert [(one.kind, one.began) for one in upgraded.status.open] == [("failure", day(20))]
    upgraded.run(None, hired(1000, Male=0.3, Female=0.3).assign(day=day(22)))
    assert "recovery" in webhook.kinds


@pytest.mark.parametrize(("threshold", "shared"), [(0.6, True), (0.7, True), ({"below": 1}, False)])
def test_a_format_1_run_with_a_threshold_is_still_recognised(nights, threshold, shared):
    (folder,) = Store(str(FORMAT_1)).runs("daily")
    stored = folder.manifest.audit | {"threshold": 0.6}
    written = json.loads(folder.read("manifest.json"))
    edited = written | {"audit": stored, "history_key": "1d3d72714e5084fe"}
    old = parse_manifest(json.dumps(edited).encode(), "the run")
    nights.edit(columns=SCORED, threshold=threshold)
    assert shares_history(old, nights.audit) == shared


def test_a_join_that_stops_matching_is_a_change_in_the_data(nights):
    people = applicants()
    join = [{"data": "people-{date}.csv", "on": "id"}]
    nights.edit(join=join, columns={"target": "good", "prediction": "hired"})
    for number in range(1, 10):
        known = people[["id", "good"]][:: 2 if number == 9 else 1]
        known.to_csv(nights.folder / f"people-{day(number)}.csv", index=False)
        alerts = nights.run(number, people.drop(columns="good")).manifest["alerts"]
        assert len(alerts) == (number == 9)
    assert alerts[0]["kind"] == "data_change"
    assert ".csv fell from 100.0% to 50.0%, probably on 2026-01-09." in alerts[0]["message"]
