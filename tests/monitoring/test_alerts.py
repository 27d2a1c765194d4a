from datetime import UTC, datetime, timedelta

import pytest

from evenhand.errors import RefusedError
from evenhand.flows.monitor import monitor_flow
from evenhand.flows.nightly import nightly_flow
from evenhand.flows.triggered import triggered_check_flow
from evenhand.monitoring.alerts import AlertState
from evenhand.monitoring.catch_up import days_to_audit, note_if_missed
from evenhand.monitoring.saved_state import save_state
from evenhand.pipeline.loading import load_audit
from evenhand.status.audits import audit_statuses
from evenhand.store.store import Store
from support.audits import applicants, daily_counts, write_audit

DAILY = {"prediction": "hired", "time": "day", "count": "n"}
NIGHTLY = {"cron": "0 2 * * *"}
FAIL, PASS = applicants(0.3), applicants(0.5)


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


def test_a_trial_is_no_news_unless_it_is_recorded(workspace):
    FAIL.to_csv("2026-01-01.csv", index=False)
    PASS.to_csv("2026-01-02.csv", index=False)
    assert workspace.run(None, "--date", "2026-01-02", data="{date}.csv").alerts == []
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
    state = AlertState(watched_since=datetime.now(UTC) - timedelta(days=2))
    save_state(Store("runs"), "hiring", state)
    for _ in range(2):
        monitor_flow([str(audit)])
    assert webhook.kinds == ["missed"]
    assert "hiring" in (workspace.path / "runs/status.html").read_text()
    assert workspace.run(PASS, notify=webhook.url).alerts == ["recovery"]


def test_a_second_audit_of_the_same_name_is_refused_and_alerts_nobody(workspace, webhook):
    workspace.run(FAIL, notify=webhook.url)
    (workspace.path / "other").mkdir()
    outcome = workspace.cli("run", write_audit("other", PASS, notify=webhook.url))
    assert (outcome.code, webhook.kinds) == (2, ["failure"])
    assert "another `name`" in outcome.err
    assert workspace.cli("status", "--json").manifest["problems"] == ["failure"]


def test_a_triggered_check_that_is_refused_names_its_candidate_and_run(workspace, webhook):
    audit = write_audit(workspace.path, PASS, notify=webhook.url)
    payload = '{"candidate": "absent", "tags": {"version": "7"}}'
    with pytest.raises(RefusedError):
        triggered_check_flow([str(audit)], "evenhand.audit.hiring", payload)
    message = webhook.alerts[0]["message"]
    assert message.startswith("A retraining check of the column absent (version=7) could not be")
    assert message.endswith(f"Run: {Store('runs').runs('hiring')[0].run_id}")
