"""Which days a scheduled run takes up. Day 5 is a Monday."""

from datetime import UTC, datetime, time, timedelta

import pytest

from evenhand.errors import EvenhandError
from evenhand.flows.nightly import nightly_flow
from evenhand.monitoring.catch_up import awaits_data, days_to_audit, days_to_revisit
from evenhand.pipeline.intake import input_stamp
from evenhand.pipeline.job import make_job
from support.nights import EMPTY, FAIL, PASS, day, hired

NIGHTLY, MONDAYS = {"cron": "0 2 * * *"}, {"cron": "0 2 * * 1"}


def at(number, hour=2):
    return datetime.combine(day(number), time(hour), UTC)


def arrive(nights, *numbers, rows=None):
    for number in numbers:
        written = hired(2000 + 2 * number) if rows is None else rows
        written.to_csv(nights.folder / f"{day(number)}.csv", index=False)


def taken_up(nights, morning):
    """The days that the run on this morning must audit, and those that it tries beside them."""

    def stamp(on):
        return input_stamp(make_job("audit", str(nights.edit()), out=nights.store.root, day=on))

    due = days_to_audit(nights.store, nights.audit, at(morning))
    revisited = days_to_revisit(nights.store, nights.audit, at(morning), due, stamp)
    return [on.day for on in due], [on.day for on in revisited]


def test_a_late_or_changed_day_is_revisited_for_a_week(nights):
    nights.publish(1, PASS, schedule=NIGHTLY)
    nights.publish(2)
    nights.publish(3, EMPTY)
    nights.publish(4, PASS)
    assert taken_up(nights, 6) == ([5], [])
    arrive(nights, 1, 2)
    assert taken_up(nights, 6) == ([5], [1, 2])
    nights.publish(1)
    assert taken_up(nights, 6) == ([5], [2])
    nights.publish(8, PASS)
    assert taken_up(nights, 10) == ([9], [2])
    nights.publish(9, PASS)
    assert taken_up(nights, 11) == ([10], [])


@pytest.mark.parametrize(
    ("window", "skipped"),
    [(None, [5, 6, 7, 9, 10]), ("2d", [5, 7, 9]), ("3d", [7]), ("7d", [])],
)
def test_the_days_that_a_schedule_skips_are_audited_unless_a_window_covers_them(
    nights, window, skipped
):
    nights.publish(4, PASS, schedule=MONDAYS, window=window)
    arrive(nights, 3, 5, 6, 7, 9, 10, 11)
    assert taken_up(nights, 12) == ([11], skipped)


def test_a_weekly_audit_looks_for_a_late_day_between_its_runs(nights):
    nights.publish(11, schedule=MONDAYS, window="7d")
    waits = [awaits_data(nights.store, nights.audit, at(n, 12)) for n in (12, 13, 18, 19)]
    assert waits == [False, True, True, False]
    arrive(nights, 11)
    assert taken_up(nights, 12) == ([], [11])
    nights.publish(4, PASS)
    arrive(nights, 5, 6, 7, 9, 10)
    nights.publish(11)
    assert taken_up(nights, 12) == ([], [])
    assert awaits_data(nights.store, nights.audit, at(14))
    arrive(nights, 8)
    assert taken_up(nights, 12) == ([], [8])
    nights.publish(8)
    assert not awaits_data(nights.store, nights.audit, at(14))


def test_a_damaged_run_is_made_again_but_a_stores_error_is_not_taken_for_nothing(nights):
    for number in (1, 2, 3):
        nights.publish(number, PASS, schedule=NIGHTLY)
    _, second, third = sorted(nights.folder.glob("runs/hiring/*/manifest.json"))
    second.write_text("{")
    assert taken_up(nights, 5) == ([4], [2])
    third.unlink()
    third.symlink_to(third)
    with pytest.raises(EvenhandError):
        taken_up(nights, 5)


def test_the_flow_audits_a_late_day_and_alerts_on_it(workspace, nights, webhook):
    yesterday = (datetime.now(UTC).date() - day(0) - timedelta(1)).days
    nights.publish(yesterday - 2, schedule=NIGHTLY, notify=webhook.url)
    nights.publish(yesterday - 1, PASS)
    arrive(nights, yesterday - 2, rows=FAIL)
    arrive(nights, yesterday)
    nightly_flow(str(nights.edit()), nights.store.root)
    runs = [(run.day, run.manifest.verdict) for run in nights.store.runs("hiring")[2:]]
    assert runs == [(day(yesterday - 2), "fail"), (day(yesterday), "pass")]
    (failure,) = [alert for alert in webhook.alerts if alert["title"].endswith("failure")]
    assert str(day(yesterday - 2)) in failure["message"]
