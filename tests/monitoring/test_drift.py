from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from evenhand.analyses.drift.history import History
from evenhand.analyses.drift.tables import DRIFT_COLUMNS, PARITY_ALPHA, detect_drift
from evenhand.policy.attributes import Attribute
from evenhand.policy.settings import Policy
from evenhand.statistics.pairs import Pairs
from evenhand.statistics.shifts import find_shifts
from evenhand.statistics.splits import parity_split

pytestmark = pytest.mark.filterwarnings("error")

MONDAY = date(2026, 1, 5)
SEX = [Attribute("sex", ("sex",), "M")]


def day(offset):
    return MONDAY + timedelta(int(offset))


def history(days, rates=None, rows=None, seed=0):
    """Men and women at 1,000 rows and 30% a day, unless `rates` and `rows` say otherwise."""
    rng = np.random.default_rng(seed)
    table = []
    for group, mean in ({"M": 1000, "F": 1000} | (rows or {})).items():
        n = rng.poisson(np.broadcast_to(mean, days))
        x = rng.binomial(n, (rates or {}).get(group, 0.3))
        table += [(group, day(d), True, x[d]) for d in range(days)]
        table += [(group, day(d), False, n[d] - x[d]) for d in range(days)]
    counts = pd.DataFrame(table, columns=["sex", "day", "predicted", "n"]).query("n > 0")
    return counts.assign(model="baseline", actual=pd.array([None] * len(counts), dtype="boolean"))


def step(days, first, before, after):
    return np.where(np.arange(days) < first, before, after)


def alarms(counts):
    return detect_drift(counts, SEX, Policy()).query("drifted")


def test_a_steady_audit_has_every_check_and_no_alarm():
    checks = detect_drift(history(60), SEX, Policy())
    assert list(checks)[: len(DRIFT_COLUMNS)] == list(DRIFT_COLUMNS)
    assert set(checks["kind"]) == {
        "parity",
        "selection_rate",
        "volume",
        "group_mix",
        "missing",
        "new_group",
    }
    assert not checks["drifted"].any()
    assert checks.query("kind != 'new_group'")["p_value"].notna().all()


def test_a_fall_in_parity_is_found_with_the_day_that_it_began():
    (alarm,) = alarms(history(66, {"F": step(66, 60, 0.3, 0.2)})).itertuples()
    assert (alarm.kind, alarm.group, alarm.metric, alarm.began) == ("parity", "F", "pp", day(60))
    assert (alarm.before, alarm.after) == pytest.approx((1, 2 / 3), abs=0.05)
    assert "fell" in alarm.reason


@pytest.mark.parametrize("group", ["F", "M"])
def test_a_group_that_is_suddenly_never_selected_is_found_that_night(group):
    (alarm,) = alarms(history(31, {group: step(31, 30, 0.3, 0)})).itertuples()
    assert (alarm.kind, alarm.began) == ("parity", day(30))


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (0.5, 0.2, "fell from 50"),
        (0.5, 0, "to 0.0%"),
        (0.5, 1, "to 100.0%"),
        (0.009, 0, "to 0.0%"),
    ],
)
def test_a_shift_that_all_groups_share_is_a_change_of_rate_and_no_drift(before, after, words):
    rates = step(62, 60, before, after)
    (alarm,) = alarms(history(62, {"F": rates, "M": rates}, {"F": 9000, "M": 9000})).itertuples()
    assert (alarm.kind, alarm.began) == ("selection_rate", day(60))
    assert words in alarm.reason


def test_a_change_of_rate_is_not_hidden_by_a_drift_beside_it():
    rates = {"F": step(62, 60, 0.5, 0.1), "M": step(62, 60, 0.5, 0.25)}
    assert alarms(history(62, rates))["kind"].tolist() == ["parity", "selection_rate"]


def test_a_shift_under_five_percent_is_let_be_however_sure():
    counts = history(70, {"F": step(70, 60, 0.3, 0.29)}, {"F": 10**9, "M": 10**9})
    parity = detect_drift(counts, SEX, Policy()).iloc[0]
    assert parity["p_value"] < 1e-20
    assert not parity["drifted"]


def test_days_that_always_vary_raise_no_alarm():
    rates = expit(logit(0.3) + np.random.default_rng(1).normal(0, 0.3, 90))
    rates[-1] = 0.21
    assert alarms(history(90, {"F": rates})).empty
    assert len(alarms(history(90, {"F": step(90, 89, 0.3, 0.21)}, {"F": 5000, "M": 5000}))) == 1


def test_quiet_weekends_raise_no_alarm_from_the_first_week_on():
    rows = np.where(np.arange(29) % 7 >= 5, 50, 1000)
    counts = history(29, rows={"F": rows, "M": rows})
    assert all(alarms(counts[counts["day"] <= day(night)]).empty for night in range(29))


def test_a_weekday_as_quiet_as_a_weekend_is_a_change_in_volume():
    rows = np.where(np.arange(44) % 7 >= 5, 100, 1000)
    rows[-1] = 100
    (alarm,) = alarms(history(44, rows={"F": rows, "M": rows})).itertuples()
    assert (alarm.kind, alarm.began) == ("volume", day(43))
    assert (alarm.before, alarm.after) == pytest.approx((2000, 200), rel=0.15)


def test_days_of_which_format_1_counted_a_half_are_no_change_in_volume():
    rows = step(31, 30, 1000, 2000)
    counts = history(31, rows={"F": rows, "M": rows})
    assert alarms(counts)["kind"].tolist() == ["volume"]
    assert alarms(History(counts, counts, sampled_days=frozenset(map(day, range(30))))).empty


def test_group_mix_and_unknown_groups_are_watched():
    rows = {"F": step(42, 40, 1000, 600), None: step(42, 40, 0, 400)}
    found = alarms(history(42, rows=rows)).set_index("kind")
    assert sorted(found.index) == ["group_mix", "group_mix", "missing"]
    assert found.loc["missing", "after"] == pytest.approx(0.2, abs=0.02)
    assert set(found["began"]) == {day(40)}


def test_a_new_group_is_named_without_its_outcomes():
    counts = history(20, rows={"X": step(20, 19, 0, 2)}, seed=3)
    checks = detect_drift(counts, SEX, Policy()).query("group == 'X'").set_index("kind")
    assert checks.loc["new_group", ["drifted", "began"]].tolist() == [True, day(19)]
    assert checks.loc["parity", ["before", "after", "p_value"]].isna().all()


@pytest.mark.parametrize("days", [1, 2, 7])
def test_a_short_history_says_what_it_needs(days):
    checks = detect_drift(history(days), SEX, Policy())
    assert not checks["drifted"].any()
    assert checks["reason"].str.contains("not checked").all()


def test_gaps_and_row_order_change_nothing_but_the_days_used():
    counts = history(127, {"F": step(127, 126, 0.3, 0.1)})
    weekly = counts[counts["day"].map(date.weekday) == 0]
    assert alarms(weekly)["began"].tolist() == [day(126)]
    pd.testing.assert_frame_equal(alarms(weekly.sample(frac=1, random_state=0)), alarms(weekly))


def test_what_cannot_be_compared_says_so():
    absent = [Attribute("sex", ("sex",), "nobody")]
    for checks in (
        detect_drift(history(30), absent, Policy()),
        detect_drift(history(30), SEX, Policy(metrics=["eo"])),
        detect_drift(history(30, {"F": 0, "M": 0}), SEX, Policy()),
    ):
        assert checks.query("kind == 'parity'")["reason"].str.contains("not checked").all()
        assert not checks["drifted"].any()
    assert detect_drift(history(3).assign(day=None), SEX, Policy()).empty
    assert not detect_drift(history(30).assign(sex=None), SEX, Policy())["drifted"].any()
    assert alarms(history(30).query("sex == 'M'")).empty


def test_most_falls_to_three_quarters_are_caught_within_two_nights():
    rng = np.random.default_rng(0)
    x = rng.binomial(1000, step(62, 60, 0.3, 0.225), (500, 62))
    days = Pairs.of(x, 1000, rng.binomial(1000, 0.3, x.shape), 1000)
    nights = [
        find_shifts(days[:, :end], parity_split, np.arange(end)[::-1], PARITY_ALPHA / 5).drifted
        for end in (61, 62)
    ]
    assert np.any(nights, axis=0).mean() > 0.55


@pytest.mark.parametrize(("low_days", "days_back"), [(1, 1), (4, 2), (20, 6)])
def test_a_parity_that_has_come_back_is_no_drift_and_says_so(low_days, days_back):
    rates = np.repeat([0.3, 0.1, 0.3], [60, low_days, days_back])
    parity = detect_drift(history(len(rates), {"F": rates}), SEX, Policy()).iloc[0]
    assert not parity["drifted"]
    assert parity["after"] == pytest.approx(1 / 3, abs=0.05)
    assert parity["reason"].endswith(
        f"on {day(60)}, and has been back at its old level since {day(60 + low_days)}."
    )


def test_a_parity_that_has_come_part_of_the_way_back_still_drifts():
    rates = np.repeat([0.3, 0.1, 0.21], [60, 4, 3])
    assert alarms(history(67, {"F": rates}))["began"].tolist() == [day(60)]


def test_a_lucky_day_seldom_ends_a_lasting_shift():
    rng = np.random.default_rng(0)
    x = rng.binomial(1000, step(70, 60, 0.3, 0.2), (300, 70))
    days = Pairs.of(x, 1000, rng.binomial(1000, 0.3, x.shape), 1000)
    shifts = find_shifts(days, parity_split, np.arange(70)[::-1], PARITY_ALPHA)
    assert shifts.drifted.mean() > 0.99
