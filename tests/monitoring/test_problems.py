"""A problem is open from the day it began until it is seen to end."""

import shutil
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from evenhand.cli.main import main
from evenhand.errors import RefusedError
from evenhand.monitoring.delivery import report_crash
from support.nights import EMPTY, FAIL, PASS, TIMED, UNSURE, Nights, day, hired, lacking

ACCEPTED = {"attribute": "sex", "group": "Female", "metric": "pp", "reason": "Known."}


def exit_status(nights):
    return main(["status", "--out", nights.store.root])


@pytest.mark.parametrize(
    ("rows", "kinds", "left_open"),
    [
        ([PASS, FAIL, FAIL, FAIL], ["failure"], ["failure"]),
        ([FAIL, UNSURE], ["failure"], ["failure"]),
        ([FAIL, UNSURE, FAIL, PASS, FAIL], ["failure", "recovery", "failure"], ["failure"]),
        ([UNSURE, EMPTY, EMPTY, UNSURE], ["refusal", "recovery"], []),
        ([FAIL, EMPTY], ["failure", "refusal"], ["failure", "refusal"]),
        ([FAIL, EMPTY, FAIL], ["failure", "refusal"], ["failure"]),
        ([FAIL, hired(Female=None)], ["failure"], ["failure"]),
    ],
)
def test_one_alert_per_change(nights, rows, kinds, left_open):
    raised = [kind for n, one in enumerate(rows, 1) for kind in nights.alerts(n, one)]
    assert (raised, nights.status.problems) == (kinds, left_open)
    assert exit_status(nights) == bool(left_open)


def test_a_gap_is_one_problem_whichever_group_it_is_widest_against(nights):
    rows = [hired(Female=0.43, A=a, B=b) for a, b in ((0.59, 0.5), (0.5, 0.59), (0.5, 0.5))]
    assert [nights.alerts(n, one) for n, one in enumerate(rows, 1)] == [
        ["failure"],
        [],
        ["recovery"],
    ]


def test_a_late_day_that_fails_alerts_and_stays_open_until_the_test_next_passes(nights):
    for number in (1, 3, 4):
        nights.run(number, PASS)
    (alert,) = nights.run(2, FAIL).manifest["alerts"]
    assert alert["message"].startswith("hiring fails on the data of 2026-01-02.")
    assert nights.alerts(1) == []
    assert [(one.kind, one.began) for one in nights.status.open] == [("failure", day(2))]
    assert nights.status.latest.verdict == "pass"
    assert nights.alerts(5, PASS) == ["recovery"]
    assert nights.alerts(2) == []
    assert exit_status(nights) == 0


def test_a_mistyped_year_does_not_make_the_next_week_look_late(nights):
    stray = PASS[:1].assign(day="2062-01-03", n=1)
    first = pd.concat([PASS.assign(day=day(3)), stray])
    assert nights.run(None, first, data="d.csv", columns=TIMED).folder.day == day(3)
    assert nights.alerts(None, FAIL.assign(day=day(10))) == ["failure"]
    assert (nights.status.latest.verdict, exit_status(nights)) == ("fail", 1)


def test_a_failure_on_a_day_still_to_come_can_be_ended_tomorrow(nights):
    yesterday = (datetime.now(UTC).date() - date(2026, 1, 1)).days
    assert nights.alerts(yesterday + 300, FAIL) == ["failure"]
    assert nights.alerts(yesterday, PASS) == ["recovery"]


def test_a_dead_feed_stays_open_while_its_window_still_passes(nights):
    rows = pd.concat(PASS.assign(day=day(number)) for number in range(1, 6))
    assert nights.alerts(5, rows, data="d.csv", columns=TIMED, window="30d") == []
    assert [nights.alerts(number) for number in (6, 7, 26)] == [["data_change"], [], []]
    assert (nights.status.latest.verdict, exit_status(nights)) == ("pass", 1)
    assert nights.status.open[0].began == day(6)
    assert nights.alerts(27, pd.concat([rows, PASS.assign(day=day(27))])) == ["recovery"]


@pytest.mark.parametrize(
    "lose", [lambda run: (run / "manifest.json").unlink(), shutil.rmtree], ids=["manifest", "run"]
)
@pytest.mark.parametrize(("rows", "problems"), [(PASS, []), (FAIL, ["failure"])])
def test_a_latest_run_that_is_gone_is_damage_and_hides_no_problem(nights, lose, rows, problems):
    nights.run(1, PASS)
    lose(nights.folder / nights.run(2, rows).run_dir)
    assert (nights.status.problems, exit_status(nights)) == ([*problems, "damaged"], 1)
    nights.run(3, PASS)
    assert exit_status(nights) == 0


@pytest.mark.parametrize("content", [None, "{", "[]", '{"format_version": 2, "open": 1}'])
def test_a_lost_state_is_rebuilt_from_the_runs(nights, webhook, content):
    for number, rows in enumerate([PASS, FAIL, UNSURE], 1):
        nights.run(number, rows, notify=webhook.url)
    state = nights.folder / "runs/.evenhand/audits/hiring/state.json"
    state.write_text(content) if content else state.unlink()
    assert [(one.kind, one.began) for one in nights.status.open] == [("failure", day(2))]
    nights.run(4, FAIL)
    nights.run(5, PASS)
    assert webhook.kinds == ["failure", "failure", "recovery"]


def test_a_crash_is_not_ended_by_an_earlier_day(nights):
    report_crash(nights.store, nights.audit, "The disk is full.", day(5))
    nights.run(2, PASS)
    assert nights.status.problems == ["crash"]
    assert nights.alerts(5, PASS) == ["recovery"]


@pytest.mark.parametrize(
    "edit",
    [
        {"policy": {"accept": [ACCEPTED | {"until": date.today() + timedelta(9)}]}},  # noqa: DTZ011
        {"protected": {"sex": {"privileged": "Male", "merge": {"Women": "Female"}}}},
    ],
)
def test_an_edit_can_close_a_failure_of_an_audit_that_never_passes(nights, edit):
    assert nights.alerts(1, hired(Female=0.3, Other=0.41)) == ["failure"]
    rate = 0.3 if "policy" in edit else 0.5
    assert nights.alerts(2, hired(Female=rate, Other=0.41), **edit) == ["edit"]
    assert nights.status.latest.verdict == "inconclusive"


def test_a_failure_of_a_group_too_small_to_name_alerts_without_its_name(nights, webhook, capsys):
    rows = pd.concat([PASS, hired(40, Male=None, Female=None, Marked=0)])
    assert nights.alerts(1, rows, mask_below=50, notify=webhook.url) == ["failure"]
    assert nights.alerts(2, rows) == []
    assert "selection rate of a small group (sex) fails" in webhook.alerts[0]["message"]
    assert exit_status(nights) == 1
    main(["status", "--out", nights.store.root, "--prometheus"])
    page = (nights.folder / "runs/status.html").read_text()
    assert "Marked" not in f"{webhook.alerts}{capsys.readouterr().out}{page}"
    assert nights.alerts(3, PASS) == []
    accept = ACCEPTED | {"group": "Marked", "until": "2999-01-01"}
    assert nights.alerts(4, rows, policy={"accept": [accept | {"down_to": 1e-9}]}) == ["edit"]
    assert "Marked" not in str(webhook.alerts)


@pytest.fixture
def twins(tmp_path):
    return [Nights(tmp_path / name, out=tmp_path / "runs") for name in ("hiring", "lending")]


def test_a_second_audit_of_the_same_name_is_refused(twins):
    twins[0].run(1, FAIL)
    with pytest.raises(RefusedError, match=r"belongs to .*hiring/audit.yaml"):
        twins[1].run(1, PASS)
    assert (len(twins[0].store.runs("hiring")), twins[0].status.problems) == (1, ["failure"])


def test_an_audit_file_can_be_moved_and_edited(twins):
    twins[0].run(1, FAIL)
    twins[0].folder.rename(twins[1].folder)
    assert twins[1].alerts(2, FAIL, description="Moved.") == []
    assert twins[1].alerts(3, PASS, policy={"band": [0.7, 1.4]}) == ["recovery"]


def test_a_name_is_free_once_its_file_has_another(twins):
    twins[0].run(1, PASS)
    twins[0].edit(name="screening")
    assert twins[1].run(1, PASS).verdict == "pass"


def test_a_copy_that_reads_the_same_data_is_the_same_audit(twins):
    data = str(twins[0].folder / "{date}.csv")
    assert [twin.alerts(1, FAIL, data=data) for twin in twins] == [["failure"], []]


def by_version(**rates):
    """Those who did well, and as many who did not and were not hired."""
    good = pd.concat(
        hired(each=4000 if version == "v1" else 400, Female=rate).assign(version=version)
        for version, rate in rates.items()
    )
    others = good.groupby(["sex", "version"], as_index=False)["n"].sum().assign(hired="no")
    return pd.concat([good.assign(good="yes"), others.assign(good="no")])


@pytest.mark.parametrize(
    ("then", "is_over"),
    [
        (by_version(v1=0.5, v2=0.2).assign(good=None), False),
        (by_version(v1=0.5, v2=0.2).query("sex == 'Male'"), False),
        (by_version(v1=0.41), False),
        (by_version(v1=0.41, v2=0.5), True),
    ],
    ids=["no labels", "no women", "withdrawn", "mended"],
)
def test_a_stratums_failure_ends_only_on_a_night_that_could_have_shown_it(nights, then, is_over):
    columns = {"prediction": "hired", "target": "good", "count": "n"}
    nights.edit(columns=columns, strata="version", policy={"metrics": ["tprp"]})
    assert nights.alerts(1, by_version(v1=0.5, v2=0.2)) == ["failure"]
    assert ("recovery" in nights.alerts(2, then)) == is_over
    assert nights.status.latest.verdict == "inconclusive"
    assert ("failure" in nights.status.problems) != is_over


def test_a_stratums_failure_stays_open_while_its_late_labels_are_absent(nights):
    columns = {"prediction": "hired", "target": "good", "count": "n"}
    nights.edit(columns=columns, strata="version", policy={"metrics": ["tprp"]}, label_delay="2d")
    nights.run(1, by_version(v1=0.5, v2=0.2))
    assert nights.alerts(3, by_version(v1=0.5)) == ["failure"]
    assert nights.alerts(4, by_version(v1=0.5)) == ["data_change"]
    assert "failure" in nights.status.problems


def test_a_quiet_night_on_which_a_stratum_looks_as_bad_is_no_recovery(nights):
    def night(each, women):
        new = hired(each, Female=women).assign(version="v2")
        return pd.concat([hired(9000).assign(version="v1"), new])

    assert nights.alerts(1, night(400, 0.3), strata="version") == ["failure"]
    assert nights.alerts(2, night(30, 0.3)) == []
    assert (nights.status.latest.verdict, nights.status.problems) == ("pass", ["failure"])
    assert nights.alerts(3, night(30, 0.5)) == []
    assert nights.alerts(4, night(100, 0.5)) == ["recovery"]


def test_a_drift_that_can_no_longer_be_checked_ends_after_a_week(nights):
    steady = pd.concat(hired(90_000, Other=0.5).assign(day=day(number)) for number in range(1, 21))
    nights.run(None, steady, data="d.csv", columns=TIMED)
    assert nights.alerts(None, hired(90_000, Other=0.44).assign(day=day(21))) == ["drift"]
    nights.edit(unknown="?")  # The history starts anew, so nothing can be compared.
    for number, problems in ((22, ["drift"]), (27, ["drift"]), (28, [])):
        nights.run(None, hired(90_000, Other=0.44).assign(day=day(number)))
        assert nights.status.problems == problems


@pytest.mark.parametrize(("rate", "kinds"), [(0.72, []), (0.85, ["failure"])])
def test_an_acceptance_ends_at_its_upper_limit(nights, rate, kinds):
    accept = ACCEPTED | {"until": "2999-01-01", "up_to": 1.5}
    assert nights.alerts(1, hired(Female=rate), policy={"accept": [accept]}) == kinds
    assert all("past the limit of its acceptance" in one.summary for one in nights.open)


def test_each_group_that_lacks_predictions_is_a_problem_of_its_own(nights):
    assert nights.alerts(1, lacking("18-24")) == ["data_change"]
    assert nights.alerts(2, lacking("18-24", "25-34")) == ["data_change"]
    assert {one.subject.group: one.began for one in nights.open} == {
        "18-24": day(1),
        "25-34": day(2),
    }
    assert nights.alerts(3, lacking("25-34", n=3000)) == []
    assert [one.subject.group for one in nights.open] == ["25-34"]
