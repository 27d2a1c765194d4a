"""Holes that leave the plain rates alike: behind controls, weights, strata, stages and pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import evenhand
from evenhand.pipeline.verify import verify_run
from support.audits import write_audit
from support.designs import PAIRS, paired, stored_run

PAY = {"columns": {"amount": "pay"}, "more_is": "good", "protected": {"sex": "M"}}
HIRING = {"columns": {"prediction": "hired"}, "positive": 1, "positive_is": "good"}
HIRING |= {"protected": {"sex": "M"}}
ACTIVE, CONTROLS = {"where": {"state": "active"}}, {"controls": ["job", "tenure"]}
ESTIMATED = {"privileged": "M", "probabilities": {"M": "p_m", "F": "p_f"}, "area": "zip"}


def staff(seed=0, n=8000):
    """Fairly paid and hired. `luck` picks some of them."""
    random = np.random.default_rng(seed)
    p_f, job, tenure = random.beta(0.1, 0.1, n), random.integers(10, size=n), random.random(n)
    return pd.DataFrame(
        {
            "sex": np.where(random.random(n) < p_f, "F", "M"),
            "p_f": p_f,
            "p_m": 1 - p_f,
            "zip": random.integers(40, size=n),
            "job": [f"job {at}" for at in job],
            "tenure": tenure,
            "state": "active",
            "site": random.choice(list("ABCDEFGHIJ"), n),
            "pay": (20 + 4 * job + 6 * tenure) * random.lognormal(0, 0.05, n),
            "hired": (random.random(n) < 0.5) * 1.0,
            "weight": np.where(random.random(n) < 0.03, 30.0, 1),
            "luck": random.random(n),
        }
    )


def underpaid(which, by=0.75, n=8000):
    rows = staff(n=n)
    is_harmed = rows.eval(f"sex == 'F' and {which}")
    return rows.assign(pay=rows["pay"].mask(is_harmed, by * rows["pay"])), is_harmed


def blank(rows, column, which):
    return rows.assign(**{column: rows[column].mask(which)})


def outcome(rows, settings):
    """The verdict, and the holes that stop a pass."""
    result = evenhand.audit(rows, **settings)
    return result.verdict, *(h["kind"] for h in result.manifest["holes"] if h["stops_pass"])


def assert_hidden(rows, damaged, settings, kind):
    assert outcome(rows, settings)[0] == "fail"
    assert outcome(damaged, settings) == ("inconclusive", kind)


@pytest.mark.parametrize("column", ["job", "tenure"])
@pytest.mark.parametrize("more", [{}, {"log_amount": True}, {"protected": {"sex": ESTIMATED}}])
def test_a_blank_control_accounts_for_no_gap_in_pay(column, more):
    rows, is_harmed = underpaid("luck < 0.15", 0.5)
    settings = PAY | CONTROLS | more
    verdict, *holes = outcome(blank(rows, column, is_harmed), settings)
    assert (outcome(rows, settings), verdict, holes) == (
        ("fail",),
        "inconclusive",
        ["blank_control"],
    )


def test_a_blank_control_neither_promotes_nor_breaks_verify(tmp_path):
    rows, is_harmed = underpaid("luck < 0.3")
    rows = blank(rows, "tenure", is_harmed).assign(old=staff()["pay"], worth=rows["pay"] + 1)
    settings = PAY | CONTROLS | {"columns": {"amount": "old", "target": "worth"}}
    path = write_audit(tmp_path, rows, **settings | {"positive": None, "positive_is": None})
    checked = evenhand.check(path, candidate="pay", out=tmp_path / "runs")
    assert (checked.decision, verify_run(checked.run_dir).problems) == ("inconclusive", [])


def skilled():
    """Women are more skilled, so the rates are alike once some of them are refused."""
    rows = staff(n=20_000)
    rows["skill"] = np.random.default_rng(1).normal(size=len(rows)) + 0.5 * (rows["sex"] == "F")
    earned = rows["tenure"] < expit(1.5 * rows["skill"] - 1)
    is_harmed = rows.eval("sex == 'F' and luck < 0.27") & earned
    return rows.assign(hired=(earned & ~is_harmed) * 1.0), is_harmed


@pytest.mark.parametrize(
    ("column", "kind"), [("skill", "blank_control"), ("state", "empty_filter")]
)
def test_controls_hide_no_gap_in_decisions(column, kind):
    rows, is_harmed = skilled()
    settings = HIRING | ACTIVE | {"controls": "skill"}
    assert_hidden(rows, blank(rows, column, is_harmed), settings, kind)


@pytest.mark.parametrize("copy", ["pay", "annual", "log"])
def test_a_control_that_copies_the_amount_earns_no_pass(copy):
    rows, _ = underpaid("luck < 1")
    rows = rows.assign(annual=(2080 * rows["pay"]).round(), log=np.log(rows["pay"]))
    assert "copied_amount" in outcome(rows, PAY | {"controls": ["job", copy]})


def test_a_pay_scale_is_no_copy():
    rows = staff().assign(grade=lambda rows: (10 * rows["tenure"]).round())
    scale = PAY | {"controls": "grade", "numeric": "grade"}
    assert outcome(rows.assign(pay=20 + 3 * rows["grade"]), scale) == ("pass",)


KINDS = {"hired": "no_decision", "sex": "unlike_unknown", "state": "empty_filter"}


@pytest.mark.parametrize("column", KINDS)
@pytest.mark.parametrize("unit", [1, 1e-40])
def test_a_hole_counts_by_its_weight(column, unit):
    rows = staff(n=20_000)
    is_heavy = rows.eval("sex == 'F' and weight > 1 and luck < 0.7")
    rows = rows.assign(hired=rows["hired"].mask(is_heavy, 0), weight=unit * rows["weight"])
    # As many men of little weight go too, so that the groups lose the same share of rows.
    lost = is_heavy | rows.eval("sex == 'M' and luck < 0.021") & (rows["weight"] == unit)
    lost = is_heavy if column == "sex" else lost
    settings = HIRING | ACTIVE | {"columns": {"prediction": "hired", "weight": "weight"}}
    assert_hidden(rows, blank(rows, column, lost), settings, KINDS[column])


@pytest.mark.parametrize("share", [0.4, 1])
@pytest.mark.parametrize("column", ["pay", "sex", "state"])
def test_holes_hide_no_gap_in_one_stratums_pay(column, share):
    rows, is_harmed = underpaid(f"site == 'A' and zip < 36 and luck < {share}", 0.7, 20_000)
    rows["site"] = rows["site"].mask(rows["zip"] >= 36, "K")
    rows["pay"] *= np.where(rows["sex"] == "F", 1.02, 1)
    kind = "unlike_unknown" if column == "sex" else "left_out"
    settings = PAY | ACTIVE | {"strata": "site"}
    assert outcome(rows, settings) == ("fail",)
    assert kind in outcome(blank(rows, column, is_harmed), settings)


def test_a_blank_control_hides_no_gap_in_one_stratum():
    rows, is_harmed = underpaid("site == 'A' and luck < 0.4")
    settings = PAY | CONTROLS | {"strata": "site"}
    assert_hidden(rows, blank(rows, "tenure", is_harmed), settings, "blank_control")


def test_lost_rows_are_not_put_back_against_the_raw_mean():
    rows, is_harmed = underpaid("job >= 'job 5' and job < 'job 9' and luck < 0.75", 0.78)
    assert_hidden(rows, blank(rows, "state", is_harmed), PAY | CONTROLS | ACTIVE, "empty_filter")


@pytest.mark.parametrize("metric", ["mae", "bias"])
def test_lost_rows_are_put_back_with_their_errors(metric):
    rows = staff()
    is_harmed = rows.eval("sex == 'F' and luck < 0.04")
    rows["worth"] = rows["pay"] + 6 * rows["tenure"] - 3 + 90 * is_harmed
    settings = {"columns": {"amount": "pay", "target": "worth"}, "policy": {"metrics": metric}}
    assert_hidden(rows, blank(rows, "state", is_harmed), PAY | ACTIVE | settings, "empty_filter")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", [PAY, HIRING])
def test_holes_at_random_stop_no_pass_in_these_designs(settings, seed):
    rows, random = staff(seed), np.random.default_rng(seed)
    rows["weight"] = 0.5 + rows["luck"]
    for column, share in {"sex": 0.1, "job": 0.1, "tenure": 0.1, "state": 0.03}.items():
        rows = blank(rows, column, random.random(len(rows)) < share)
    for column in ("pay", "hired"):
        rows = blank(rows, column, random.random(len(rows)) < 0.03)
    more = {"strata": "site", "columns": settings["columns"] | {"weight": "weight"}}
    assert outcome(rows, settings | CONTROLS | ACTIVE | more) == ("pass",)


@pytest.mark.parametrize(("code", "sex"), [(-99, "M"), (9999, "F")])
def test_a_code_among_amounts_is_refused_until_it_is_declared(code, sex):
    rows, _ = underpaid("luck < 1", 0.9)
    rows.loc[rows.eval("sex == @sex and luck < 0.015"), "pay"] = code
    with pytest.raises(evenhand.RefusedError, match="no code for a missing amount"):
        outcome(rows, PAY)
    assert outcome(rows, PAY | {"unknown": {"pay": code}})[0] == "fail"
    assert evenhand.audit(rows, **PAY, numeric="pay").manifest["rows"]["audited"] == len(rows)


def test_real_negative_amounts_are_no_codes():
    rows = staff().assign(pay=lambda rows: (10 * (rows["pay"] - 40)).round())
    assert outcome(rows, PAY | {"policy": {"max_difference": 20}}) == ("pass",)


def test_zeros_hide_no_gap_unless_they_are_declared_real():
    rows, _ = underpaid("luck < 1", 0.92)
    zeros = rows.assign(pay=rows["pay"].mask(rows.eval("sex == 'M' and luck < 0.07"), 0))
    assert_hidden(rows, zeros, PAY, "zero_amount")
    assert outcome(zeros, PAY | {"numeric": "pay"}) == ("pass",)


def test_areas_must_be_real():
    rows, settings = staff(), HIRING | {"protected": {"sex": ESTIMATED}}
    assert outcome(blank(rows, "zip", rows["luck"] < 0.1), settings) == ("pass",)
    result = evenhand.audit(blank(rows, "zip", rows["luck"] < 0.5), **settings)
    assert "sex or area is unknown for" in result.manifest["judgements"]["baseline"]["reasons"][0]
    for share in (0.5, 1):
        placeholder = rows["zip"].mask(rows["luck"] < share, 99999)
        assert outcome(rows.assign(zip=placeholder), settings) == ("inconclusive", "one_area")
    with pytest.raises(evenhand.RefusedError, match=r"'zip'.*is not entirely empty"):
        outcome(rows.assign(zip=None), settings)


def test_whoever_left_without_a_decision_is_a_hole_in_later_stages():
    rows = staff(n=40_000)
    is_woman = rows["sex"] == "F"
    screened = rows["luck"] < np.where(is_woman, 0.12, 0.1)
    offered = rows["tenure"] < np.where(is_woman, 0.52, 0.7)
    rows = rows.assign(screened=screened * 1.0, offered=(offered * 1.0).where(screened))
    rows["furthest"] = np.select([~screened, offered], ["applied", "offered"], "screened")
    lost = is_woman & screened & (rows["tenure"] > 0.87)
    settings = HIRING | {"columns": {}, "stages": ["screened", "offered"]}
    assert_hidden(rows, blank(rows, "screened", lost), settings, "no_decision")
    order = {"column": "furthest", "order": ["applied", "screened", "offered"]}
    withdrawn = rows.assign(furthest=rows["furthest"].mask(lost, "withdrawn"))
    settings |= {"stages": order, "unknown": "withdrawn"}
    assert_hidden(rows, withdrawn, settings, "no_decision")


SHORTLIST = HIRING | {"columns": {"score": "score"}, "threshold": {"top": 80, "within": "site"}}


def test_ties_that_multiply_a_shortlists_places_earn_no_pass():
    rows = staff().eval("score = luck - 0.05 * (sex == 'F')")
    assert_hidden(rows, rows.assign(score=rows["score"].clip(None, 0.3)), SHORTLIST, "tied_scores")
    assert "tied_scores" not in outcome(rows.assign(score=rows["score"].round(2)), SHORTLIST)


def test_lists_are_strata_and_so_need_known_groups():
    with pytest.raises(evenhand.RefusedError, match=r"threshold\.within.*own group"):
        outcome(staff().eval("score = luck"), SHORTLIST | {"protected": {"sex": ESTIMATED}})


def test_flips_do_not_cancel_across_strata(tmp_path):
    rows = paired(1400, 100, 100, 4400)
    cv = rows["cv"].astype(int)
    rows["job"] = np.where(cv.between(1400, 1599), cv // 100 % 2, cv % 2)
    assert outcome(rows, PAIRS) == ("pass",)
    run = stored_run(tmp_path, rows, PAIRS | {"strata": "job"})
    failed = run.table("tests").query("standing == 'failure'")
    assert failed[["metric", "stratum"]].to_numpy().tolist() == [["flips", "0"], ["flips", "1"]]
    assert verify_run(run.run_dir).problems == []


def test_few_flips_excuse_no_rate_outside_the_band():
    assert outcome(paired(10, 10, 0, 1980), PAIRS) == ("inconclusive",)


@pytest.mark.parametrize("change", [{"cv": "-1"}, {"race": "White"}, {"race": "Black"}])
def test_pairs_that_flip_cannot_be_unpaired(change):
    rows = paired(900, 60, 0, 2040)
    damaged = rows.copy()
    damaged.loc[rows["cv"].astype(int).between(900, 959), [*change]] = [*change.values()]
    assert_hidden(rows, damaged, PAIRS, "incomplete_pairs")


@pytest.mark.parametrize(("down_to", "verdict"), [(0.95, "fail"), (0.8, "pass")])
def test_an_acceptance_covers_flips_down_to_its_bound(down_to, verdict):
    entry = {"attribute": "race", "group": "Black", "metric": "pp", "reason": "Why"}
    policy = {"accept": entry | {"until": "2999-01-01", "down_to": down_to}}
    assert outcome(paired(840, 160, 0, 2000), PAIRS | {"policy": policy}) == (verdict,)


def test_a_mean_has_one_interval_under_controls():
    result = evenhand.audit(staff(n=300), **PAY | CONTROLS)
    bounds = result.table("amounts")["mean_lb"], result.table("parity")["rate_lb"]
    assert list(bounds[0]) == pytest.approx(list(bounds[1]), rel=1e-12)


def test_more_people_are_not_asked_for_where_labels_are_lacking():
    settings = {"columns": {"amount": "pay", "target": "worth"}, "policy": {"metrics": "mae"}}
    result = evenhand.audit(staff(n=300).assign(worth=np.nan), **PAY | settings)
    (reason,) = result.manifest["judgements"]["baseline"]["reasons"]
    assert reason.startswith("Nobody has an actual label")


def test_the_few_who_carry_a_gap_are_told_of_without_a_figure():
    rows = staff(n=120).assign(pay=lambda rows: 50_000 + 3_000 * rows["luck"])
    rows.loc[rows["sex"].eq("M").idxmax(), "pay"] = 480_000
    result = evenhand.audit(rows, **PAY)
    assert "Over half of it goes when the highest and lowest" in result.to_html()
    assert not result.table("amounts").filter(like="clipped").size


@pytest.mark.parametrize("left", [0, 0.005])
def test_a_group_that_the_matured_days_lack_earns_no_pass(left):
    rows = staff(n=16_000)
    rows["good"] = rows["hired"].mask(rows.eval("sex == 'F' and zip < 30"), 1)
    rows["day"] = np.where(rows["tenure"] < 0.5, "2026-03-01", "2026-03-08")
    settings = HIRING | {"columns": {"prediction": "hired", "target": "good", "time": "day"}}
    settings |= {"label_delay": "7d", "window": "1d", "date": "2026-03-08"}
    settings |= {"policy": {"metrics": ["pp", "tprp"]}}
    fewer = rows.query("sex == 'M' or tenure >= 0.5 or luck < @left")
    assert outcome(rows, settings) == ("fail",)
    verdict, *holes = outcome(fewer, settings)
    assert (verdict != "pass", holes) == (True, ["not_matured"])


def test_rows_with_no_area_are_estimated_but_have_no_say_in_the_gap():
    """Women live where more are hired, which as one area would look like a gap in their favour."""
    rows, settings = staff(n=40_000), HIRING | {"protected": {"sex": ESTIMATED}}
    random, is_good = np.random.default_rng(1), rows["zip"] < 20
    rows["p_f"] = np.where(is_good, 0.7, 0.1) + 0.2 * random.integers(2, size=len(rows))
    is_woman = random.random(len(rows)) < rows["p_f"]
    rows = rows.assign(p_m=1 - rows["p_f"], hired=(rows["tenure"] < 0.1 + 0.8 * is_good) * 1)
    rates = rows.groupby(is_woman)["hired"].mean()
    found = evenhand.audit(blank(rows, "zip", rows["luck"] < 0.15), **settings).table("parity")
    assert found["group_size"].sum() == len(rows) * found["metric"].nunique()
    pp = found.query("metric == 'pp'")["rate"]
    assert list(pp) == pytest.approx(list(rates), abs=0.04)


@pytest.mark.parametrize(("broken", "verdict"), [(0, "fail"), (1, "inconclusive")])
def test_refusals_with_broken_keys_are_not_taken_for_approvals(broken, verdict):
    people = pd.DataFrame({"id": range(8000), "race": np.repeat(["White", "Black"], 4000)})
    ids = [*range(1000), *range(4000, 5000), *np.arange(5000, 6000) + broken * 10**6]
    refusals = pd.DataFrame({"id": ids * 2, "hired": "no"})
    result = evenhand.audit(
        people,
        join=[{"data": refusals, "on": "id", "otherwise": {"hired": "yes"}}],
        columns={"prediction": "hired"},
        positive="yes",
        protected={"race": "White"},
    )
    assert result.verdict == verdict
    assert ("33.3% of the decisions in" in result.to_html()) == bool(broken)
