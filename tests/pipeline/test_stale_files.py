import os

import pytest

from support.nights import PASS, TIMED, Nights, day, hired


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path, allows_copies=True)


def of_day(number, each=2000):
    return hired(each).assign(day=day(number))


def refusal(result):
    return result.manifest["refusal"] or ""


def test_a_file_of_old_rows_is_late_data(nights):
    assert "stale" in refusal(nights.publish(9, of_day(1), columns=TIMED))


def test_a_file_may_be_named_for_the_day_after_its_rows(nights):
    assert nights.publish(2, of_day(1), columns=TIMED).verdict == "pass"
    assert nights.publish(3, of_day(2)).verdict == "pass"


def test_yesterdays_file_again_is_late_data(nights):
    assert nights.publish(1, of_day(1), columns=TIMED).verdict == "pass"
    assert "stale" in refusal(nights.publish(2, of_day(1)))


def test_a_contract_may_allow_older_rows(nights):
    contract = {"freshness": {"within": "4d"}}
    assert nights.publish(4, of_day(1), columns=TIMED, contract=contract).verdict == "pass"


def test_a_copy_in_a_window_is_late_on_its_day_and_then_counted_once(nights):
    nights.publish(1, PASS, window="3d")
    assert "identical to that of 2026-01-01" in refusal(nights.publish(2, PASS))
    manifest = nights.publish(3, hired(1000)).manifest
    assert manifest["rows"]["audited"] == 6000
    assert manifest["rows"]["excluded"] == {"day_in_another_file": 4000}
    assert "2026-01-02" in " ".join(manifest["warnings"])


@pytest.mark.parametrize("each", [2, 100])
def test_small_tables_of_counts_can_be_identical_by_chance(nights, each):
    nights.publish(1, hired(each), window="2d")
    assert nights.publish(2, hired(each)).manifest["rows"]["audited"] == 4 * each


def test_the_last_file_again_is_late_data_without_a_time_column_or_a_window(nights):
    nights.publish(2, PASS)
    assert "identical to that of 2026-01-02" in refusal(nights.publish(5, PASS))
    assert nights.publish(6, hired(2002)).verdict == "pass"
    assert [nights.publish(n, hired(100)).verdict for n in (7, 8)] == ["inconclusive"] * 2


def test_a_scheduled_file_that_stays_the_same_for_a_week_is_a_problem(nights):
    nights.edit(data="d.csv", schedule={"cron": "0 2 * * *"})
    assert [nights.alerts(n, PASS) for n in (1, 7, 8, 9)] == [[], [], ["data_change"], []]
    assert nights.status.problems == ["data_change"]
    assert nights.alerts(10, hired(2002)) == ["recovery"]


@pytest.mark.parametrize(
    ("settings", "is_problem"),
    [
        ({"schedule": {"cron": "0 2 * * *"}}, True),
        ({}, False),
        (
            {
                "schedule": {"cron": "0 2 * * *"},
                "contract": {"freshness": {"column": "day", "within": "30d"}},
            },
            False,
        ),
    ],
)
def test_a_file_from_years_ago_is_a_problem_on_its_first_scheduled_night(
    nights, settings, is_problem
):
    of_day(1).to_csv(nights.folder / "d.csv", index=False)
    os.utime(nights.folder / "d.csv", (0, 1_600_000_000))
    nights.run(1, data="d.csv", **settings)
    assert ["2020-09-13" in problem.summary for problem in nights.open] == [True] * is_problem
