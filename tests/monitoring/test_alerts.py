from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from evenhand.errors import RefusedError
from evenhand.flows.monitor import monitor_flow
from evenhand.flows.nightly import nightly_flow
from evenhand.monitoring.alerts import AlertState
from evenhand.monitoring.catch_up import days_to_audit, note_if_missed
from evenhand.monitoring.history import read_history
from evenhand.monitoring.status import audit_statuses
from evenhand.pipeline.loading import load_audit
from evenhand.store.store import Store
from support.audits import applicants, daily_counts, write_audit

DAILY = {"prediction": "hired", "time": "day", "count": "n"}
NIGHTLY = {"cron": "0 2 * * *"}
FAIL, PASS, UNSURE, EMPTY = applicants(0.3), applicants(0.5), applicants(0.4), applicants()[:0]


@pytest.mark.parametrize(
    ("nights", "kinds"),
    [
        ([PASS, FAIL, FAIL, FAIL], ["failure"]),
        ([FAIL, UNSURE, FAIL, PASS, PASS, FAIL], ["failure", "recovery", "failure"]),
        ([FAIL, FAIL.assign(hired="no"), FAIL], ["failure"]),
        ([EMPTY, EMPTY, UNSURE, PASS], ["refusal", "recovery"]),
        ([FAIL, EMPTY, FAIL], ["failure", "refusal"]),
    ],
)
def test_one_alert_per_change(workspace, webhook, nights, kinds):
    raised = [kind for rows in nights for kind in workspace.run(rows, notify=webhook.url).alerts]
    assert raised == webhook.kinds == kinds


def test_an_alert_that_cannot_be_sent_is_sent_next_time(workspace, webhook):
    webhook.is_down = True
    outcome = workspace.run(FAIL, notify=webhook.url)
    assert (outcome.code, outcome.alerts, webhook.kinds) == (0, ["failure"], [])
    assert "could not be sent" in outcome.err
    assert workspace.cli("status", "--json").manifest["unsent_alerts"] == 1
    webhook.is_down = False
    for _ in range(2):
        workspace.run(FAIL, notify=webhook.url)
    assert webhook.kinds == ["failure"]


def test_a_groups_name_cannot_mention_or_link(workspace, webhook):
    workspace.run(FAIL.replace({"Female": "<!channel> [x](y) @here"}), notify=webhook.url)
    message = webhook.alerts[0]["message"]
    assert "channel" in message
    assert not any(markup in message for markup in ("<!", "](", "@here"))


def test_a_trial_and_a_backfill_are_not_news(workspace):
    FAIL.to_csv("2026-01-01.csv", index=False)
    PASS.to_csv("2026-01-02.csv", index=False)
    assert workspace.run(None, "--date", "2026-01-02", data="{date}.csv").alerts == []
    assert workspace.cli("run", "audit.yaml", "--json", "--date", "2026-01-01").alerts == []
    assert workspace.cli("run", "audit.yaml", "--json", "--data", "2026-01-01.csv").alerts == []
    status = workspace.cli("status", "--json")
    assert (status.code, status.manifest["verdict"]) == (0, "pass")
    assert workspace.cli(
        "run", "audit.yaml", "--json", "--data", "2026-01-01.csv", "--record"
    ).alerts == ["failure"]
    assert workspace.cli("status").code == 1


def test_a_day_that_has_not_ended_does_not_mute_the_nights_before_it(workspace):
    today = datetime.now(UTC).date()
    workspace.run(PASS, "--date", today + timedelta(days=300))
    workspace.run(daily_counts([0.3, 0.3], today - timedelta(1)), columns=DAILY)
    assert workspace.run(FAIL, "--date", today - timedelta(1)).alerts == ["failure"]
    assert workspace.cli("status", "--json").manifest["verdict"] == "fail"


def test_a_damaged_run_does_not_hide_other_audits(workspace):
    (workspace.run(PASS, name="broken").folder / "manifest.json").write_text("{")
    workspace.run(FAIL)
    assert [line["problems"] for line in workspace.cli("status", "--json").records] == [
        ["damaged"],
        ["failure"],
    ]
    assert "evenhand verify" in workspace.cli("status").out


def test_late_rows_do_not_replace_a_day_of_history(workspace):
    for day in (date(2026, 1, number) for number in (2, 3, 4)):
        late = daily_counts([0.3], day - timedelta(1), each=10)
        pd.concat([late, daily_counts([0.3], day)]).to_csv(f"{day}.csv", index=False)
    outcome = workspace.run(
        None, "--date", "2026-01-02..2026-01-04", data="{date}.csv", columns=DAILY
    )
    history, _ = read_history(
        Store("runs"), load_audit("audit.yaml").audit, outcome.table("counts"), day
    )
    assert history.groupby("day").n.sum().tolist() == [2000] * 3


def test_drift_is_found_across_runs_dated_and_told_once(workspace):
    rows = daily_counts([0.3] * 40 + [0.2] * 4)
    steady = workspace.run(rows, "--date", "2026-02-09", columns=DAILY, window="40d")
    assert steady.alerts == []
    nights = workspace.run(None, "--date", "2026-02-10..2026-02-13", columns=DAILY, window="30d")
    assert [alert["kind"] for night in nights.records for alert in night["alerts"]] == ["drift"]
    assert nights.table("drift").query("drifted").began.tolist() == [date(2026, 2, 10)]
    status = workspace.cli("status", "--json")
    assert (status.code, status.manifest["problems"]) == (1, ["drift"])


@pytest.mark.parametrize(("mask_below", "words"), [(5, "fell from"), (1001, "shifted, probably")])
def test_a_drift_alert_gives_no_figure_of_a_masked_group(workspace, mask_below, words):
    outcome = workspace.run(daily_counts([0.3] * 40 + [0.1]), columns=DAILY, mask_below=mask_below)
    assert words in outcome.manifest["alerts"][0]["message"]


def test_history_counts_each_day_once_from_its_latest_run_with_the_same_settings(workspace):
    workspace.run(daily_counts([0.3] * 3), columns=DAILY)
    workspace.run(
        daily_counts([0.3] * 2, date(2026, 1, 2), each=10).replace({"Male": "MALE"}), columns=DAILY
    )
    workspace.run(daily_counts([0.3] * 3, each=7), columns=DAILY, positive="no")
    tonight = workspace.run(daily_counts([0.3], date(2026, 1, 3), each=50), columns=DAILY).table(
        "counts"
    )
    history, damaged = read_history(
        Store("runs"), load_audit("audit.yaml").audit, tonight, date(2026, 1, 3)
    )
    assert history.groupby("day").n.sum().tolist() == [2000, 20, 100]
    assert (set(history.sex), damaged) == ({"Female", "Male"}, [])


def test_a_damaged_run_is_left_out_of_the_history_and_named(workspace):
    first = workspace.run(daily_counts([0.3]), columns=DAILY)
    (first.folder / "counts.parquet").write_text("damaged")
    second = workspace.run(daily_counts([0.3], date(2026, 1, 2)), columns=DAILY)
    assert first.manifest["run_id"] in second.manifest["notes"][0]


def test_without_days_the_run_says_why_drift_is_not_tested(workspace):
    assert "no days" in workspace.run(PASS).manifest["notes"][0]


def test_missed_nights_are_caught_up_in_order_and_once(workspace):
    workspace.run(daily_counts([0.3] * 5), "--date", "2026-01-01", columns=DAILY, schedule=NIGHTLY)
    store, audit = Store("runs"), load_audit("audit.yaml").audit
    assert [
        day.day for day in days_to_audit(store, audit, datetime(2026, 1, 5, 2, tzinfo=UTC))
    ] == [2, 3, 4]
    assert days_to_audit(store, audit, datetime(2026, 1, 2, 2, tzinfo=UTC)) == []


def test_a_run_is_overdue_after_its_grace(workspace):
    started = datetime.fromisoformat(workspace.run(PASS, schedule=NIGHTLY).manifest["started_at"])
    store, audit = Store("runs"), load_audit("audit.yaml").audit
    due, state = next(audit.schedule.times_after(started)), AlertState()
    for hours, problems in ((2, []), (4, ["overdue"]), (40, ["overdue"])):
        now = due + timedelta(hours=hours)
        note_if_missed(store, audit, now, state)
        assert audit_statuses(store, now)[0].problems == problems
        assert len(state.outbox) == len(problems)


def test_a_served_audit_file_that_was_broken_by_an_edit_alerts_once(workspace, webhook):
    audit = write_audit(workspace.path, schedule=NIGHTLY, notify=webhook.url, polcy={})
    for _ in range(2):
        with pytest.raises(RefusedError):
            nightly_flow(str(audit))
    assert webhook.kinds == ["refusal"]
    assert "Did you mean 'policy'" in webhook.alerts[0]["message"]


def test_the_monitor_notices_an_audit_that_never_ran(workspace, webhook):
    audit = write_audit(workspace.path, schedule=NIGHTLY, notify=webhook.url)
    AlertState(watched_since=datetime.now(UTC) - timedelta(days=2)).save(Store("runs"), "hiring")
    for _ in range(2):
        monitor_flow([str(audit)])
    assert webhook.kinds == ["missed"]
    assert "hiring" in (workspace.path / "runs/status.html").read_text()
    assert workspace.run(PASS, notify=webhook.url).alerts == ["recovery"]
