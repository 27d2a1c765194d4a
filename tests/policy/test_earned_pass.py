"""A pass must hold for the people who could not be tested, and for every comparison asked for."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

import evenhand
from evenhand.policy.holes import BY_DESIGN
from evenhand.rows import scan
from support import damage
from support.audits import write_audit
from support.explaining import report_text
from support.shared import shared

ACCEPT = {
    "attribute": "race",
    "group": "Black",
    "metric": "pp",
    "reason": "Why",
    "until": "2999-01-01",
}


def people(race, hired, n, **more):
    """`n` rows, of which the share `hired` is."""
    return pd.DataFrame({"race": race, "hired": (np.arange(n) < hired * n) * 1, **more})


def audit(*parts, columns=(), **settings):
    given = {"positive": 1, "positive_is": "good", "protected": {"race": "White"}} | settings
    columns = {"prediction": "hired", **dict(columns)}
    return evenhand.audit(pd.concat(parts, ignore_index=True), columns=columns, **given)


def stopping(result):
    return [hole["kind"] for hole in result.manifest["holes"] if hole["stops_pass"]]


def failures(result):
    found = result.table("tests").query("standing == 'failure'")
    return {(t.scope, t.metric): round(t.parity, 2) for t in found.itertuples()}


WHITE, BLACK = people("White", 0.5, 6000), people("Black", 0.5, 2000)


def test_unfair_data_never_passes_while_its_damage_leaves_a_trace():
    cases = [damage.damaged(seed) for seed in range(120)]
    verdicts = [case.verdict() for case in cases]
    assert [case.done for case, said in zip(cases, verdicts, strict=True) if said == "pass"] == []
    assert Counter(verdicts)["refused"] < 40
    kinds = {each.__name__ for each in [*damage.HOLES, *damage.DISGUISES, *damage.HIDINGS]}
    assert {name for case in cases for name in case.done} == kinds


def test_fair_data_with_holes_at_random_still_passes():
    seeds = [seed for seed in range(40) if damage.applicants(seed).verdict() == "pass"]
    verdicts = Counter(damage.with_random_holes(seed).verdict() for seed in seeds)
    assert verdicts["pass"] >= 0.95 * len(seeds) > 30


def decision_on(case, folder):
    """The candidate decides as the champion does, so that only fairness can stop it."""
    rows = case.write(folder).assign(new=case.rows["hired"])
    settings = case.audit | {"columns": case.audit["columns"] | {"target": "fair"}}
    path, day = write_audit(folder, rows, **settings), settings.get("window") and damage.DAY
    try:
        return evenhand.check(path, candidate="new", date=day, out=None).decision
    except evenhand.RefusedError:
        return "refused"


def test_damage_never_promotes_a_candidate(tmp_path):
    assert decision_on(damage.with_random_holes(0), tmp_path) == "promote"
    decisions = Counter(decision_on(damage.damaged(seed), tmp_path) for seed in range(200, 240))
    assert decisions["inconclusive"] + decisions["block"] > 25
    assert not decisions["promote"]


def test_a_new_way_to_lose_rows_is_a_hole_without_being_named(monkeypatch):
    usual = scan._exclusions

    def with_another(plan, batch):
        yield from usual(plan, batch)
        yield (
            "mislaid",
            lambda rows: rows.labels("race").isin(["Black"]) & (rows.row_numbers > 8000),
        )

    monkeypatch.setattr(scan, "_exclusions", with_another)
    assert "mislaid" not in BY_DESIGN
    assert stopping(audit(WHITE, BLACK, people("Black", 0, 1500))) == ["left_out"]


def test_berkeleys_women_across_departments():
    """The counts of Bickel and others (1975), with Greenland and Robins's error."""
    men = [(512, 825), (353, 560), (120, 325), (138, 417), (53, 191), (22, 373)]
    women = [(89, 108), (17, 25), (202, 593), (131, 375), (94, 393), (24, 341)]
    parts = [
        people(sex, (x - 0.5) / n, n, dept=dept)
        for sex, counts in (("White", men), ("women", women))
        for dept, (x, n) in zip("ABCDEF", counts, strict=True)
    ]
    row = audit(*parts, strata="dept").table("strata").iloc[0]
    assert row["common_parity"] == pytest.approx(1.058307, abs=1e-6)
    error = np.log(row["common_parity_ub"] / row["common_parity"]) / ndtri(0.975)
    assert error == pytest.approx(0.044224, abs=1e-6)


def test_a_gap_in_every_job_fails_though_no_one_job_shows_it():
    shares = np.linspace(0.2, 0.9, 30)
    result = audit(
        *(people("White", s, round(70 - 60 * s), job=f"j{at}") for at, s in enumerate(shares)),
        *(people("Black", 0.65 * s, round(60 * s), job=f"j{at}") for at, s in enumerate(shares)),
        strata="job",
    )
    assert failures(result).keys() == {("across_strata", "pp")}


@pytest.mark.parametrize(
    ("side", "verdict"), [("bad", "fail"), (None, "inconclusive"), ("good", "pass")]
)
def test_the_good_outcome_is_held_to_the_band_however_it_is_coded(side, verdict):
    result = audit(people("White", 0.85, 5000), people("Black", 0.97, 5000), positive_is=side)
    assert result.verdict == verdict
    assert failures(result) == ({("overall", "rrp"): 0.2} if side == "bad" else {})
    assert stopping(result) == ([] if side else ["no_side"])


def qualified(lead, log_odds_ratio, intercept=0.0):
    random = np.random.default_rng(0)
    is_black = np.arange(8000) % 2
    skill = random.normal(size=8000) + lead * is_black
    hired = random.random(8000) < expit(intercept + 1.5 * skill + log_odds_ratio * is_black)
    return pd.DataFrame(
        {"race": np.where(is_black, "Black", "White"), "skill": skill, "hired": hired * 1}
    )


def test_equal_rates_fail_where_the_group_is_better_qualified():
    result = audit(qualified(1, -1.5), controls="skill")
    row = result.table("adjusted").iloc[0]
    assert failures(result) == {("adjusted", "pp"): round(row.rate / row.rate_if_privileged, 2)}


def test_an_adjusted_gap_inside_the_band_is_in_the_opening():
    result = audit(qualified(1, -1.5, intercept=3), controls="skill")
    opening = report_text(result).partition("Parity against the band")[0]
    assert result.verdict == "pass"
    assert "With the controls held equal" in opening
    assert f"{result.table('adjusted')['odds_ratio'].item():.2f} times" in opening


@pytest.mark.parametrize(("cutoff", "verdict"), [(0.7, "fail"), (0, "pass")])
def test_a_cut_off_for_each_group_fails_and_one_for_all_does_not(cutoff, verdict):
    rows = qualified(cutoff, 0)
    rows["hired"] = (rows["skill"] > cutoff * (rows["race"] == "Black")) * 1
    assert audit(rows, controls="skill").verdict == verdict


def test_unknown_people_who_were_all_refused_stop_a_pass_until_that_is_accepted():
    result = audit(WHITE, BLACK, people(None, 0, 1800))
    assert (result.verdict, stopping(result)) == ("inconclusive", ["unlike_unknown"])
    said = report_text(result)
    assert "1,800 rows (18.4%) have no race" in said
    assert "0.0% had a positive decision" in said
    assert "Audit more" not in said
    accept = [ACCEPT | {"group": "(unknown)"}]
    assert audit(WHITE, BLACK, people(None, 0, 1800), policy={"accept": accept}).verdict == "pass"


def test_a_candidates_blanks_are_its_own_and_leave_the_champion_whole(tmp_path):
    rows = pd.concat([people("White", 0.5, 20_000), people("Black", 0.4375, 4000)])
    rows = rows.reset_index(drop=True).assign(good=lambda r: r["hired"], new=lambda r: r["hired"])
    rows.loc[20_000:20_199, "new"] = 0
    rows.loc[len(rows) - 750 :, "new"] = None
    path = write_audit(tmp_path, rows, positive=1, protected={"race": "White"}, positive_is="good")
    result = evenhand.check(path, candidate="new", out=None)
    champion = result.table("parity").query("model == 'champion' and metric == 'pp'")
    assert (result.decision, champion["parity"].iloc[-1]) == ("inconclusive", 0.875)


def test_where_only_the_approved_have_outcomes_precision_can_pass_and_error_rates_cannot():
    rows = pd.concat([WHITE, BLACK], ignore_index=True)
    rows["repaid"] = np.where(rows["hired"], rows.index % 10 > 0, np.nan)
    precision, rates = (
        audit(rows, columns={"target": "repaid"}, policy={"metrics": code})
        for code in ("prp", "tprp")
    )
    assert (precision.verdict, rates.verdict) == ("pass", "inconclusive")
    undefined = rates.table("parity").query("metric in ('tprp', 'fprp', 'ap')")
    assert undefined["rate"].isna().all()
    assert undefined["reason"].str.contains("undefined").all()


@pytest.mark.parametrize("blank", [{"race": None}, {"hired": None}, {"w": 0}])
def test_a_few_blanks_cannot_hide_one_strata_gap(blank):
    others = pd.concat([people(race, 0.5, 28_000, job="a") for race in ("White", "Black")])
    rows = pd.concat(
        [others, people("White", 0.5, 600, job="b"), people("Black", 0.5, 240, job="b")]
    ).assign(w=1)
    refused, anyone = (
        people("Black", rate, 360, job=job, w=1).assign(**blank)
        for rate, job in ((0, "b"), (0.5, "a"))
    )
    results = [
        audit(rows, more, columns={"weight": "w"}, strata="job") for more in (refused, anyone)
    ]
    assert [each.verdict for each in results] == ["inconclusive", "pass"]


def test_small_groups_are_also_tested_together():
    result = audit(WHITE, *(people(f"g{at}", 0.27, 25) for at in range(60)))
    assert failures(result) == {("small_groups", "pp"): 0.56}


def test_an_id_that_is_nobodys_cannot_shrink_a_group_out_of_the_verdict():
    others = pd.concat([WHITE, people("Asian", 0.5, 2000)]).assign(id=np.arange(8000).astype(str))
    result = audit(others, people("Black", 0.25, 2000, id="999999"), columns={"id": "id"})
    assert (result.verdict, stopping(result)) == ("inconclusive", ["shared_id"])


def test_a_group_of_weight_0_is_missed():
    others = pd.concat([WHITE, people("Asian", 0.5, 2000)]).assign(w=1)
    result = audit(others, people("Black", 0.25, 2000, w=0), columns={"weight": "w"})
    assert (result.verdict, stopping(result)) == ("inconclusive", ["no_weight"])


@pytest.mark.parametrize("weights", [[1e300], [1e-300], [1e300, 1, 1, 1]])
def test_weights_of_any_size_give_a_report(weights):
    rows = pd.concat([WHITE, BLACK]).assign(w=np.resize(weights, 8000))
    assert "Every test of a group" in report_text(audit(rows, columns={"weight": "w"}))


@pytest.mark.parametrize(
    ("named", "meant"),
    [
        (["web", "brnach"], "branch"),
        ({"not": "branhc"}, "branch"),
        ("Branc h", "branch"),
        (["web", "webb"], None),
        (["web", "area 12"], None),
        (["branch", "brunch"], None),
    ],
)
def test_a_slip_under_where_is_refused_and_any_other_absent_value_is_said(named, meant):
    rows = pd.concat([WHITE, BLACK]).assign(channel=np.resize(["web", "branch", "area 13"], 8000))
    if meant:
        with pytest.raises(evenhand.RefusedError, match=f"but it has '{meant}'"):
            audit(rows, where={"channel": named})
    else:
        assert f"It lacks {named[-1]!r}" in report_text(audit(rows, where={"channel": named}))


def test_an_absent_id_under_where_is_counted_and_not_named():
    rows = pd.concat([WHITE, BLACK]).assign(who=[f"U{at}" for at in range(8000)])
    said = report_text(audit(rows, where={"who": {"not": ["U17", "Jane Doe"]}}))
    assert "It lacks 1 of them" in said
    assert "Jane" not in said


def scored(slope=1.0, shift=0.0):
    """Honest risks, but for Black people's, whose logit has another slope and is shifted."""
    random = np.random.default_rng(0)
    is_black, risk = np.arange(20_000) % 2 > 0, random.normal(size=20_000) * 1.5
    ill = random.random(20_000) < expit(np.where(is_black, slope, 1) * risk)
    rows = {"race": np.where(is_black, "Black", "White"), "score": expit(risk + shift * is_black)}
    return pd.DataFrame(rows).assign(ill=ill * 1, hired=np.arange(20_000) // 2 % 2)


@pytest.mark.parametrize(
    ("metric", "slope", "failed"), [("calibration", 0.1, "slope"), ("auc", 0.45, "auc")]
)
def test_a_score_that_is_right_on_average_but_says_less_fails(metric, slope, failed):
    columns = {"score": "score", "target": "ill"}
    result = audit(
        scored(slope).eval("hired = score > 0.5"), columns=columns, policy={"metrics": metric}
    )
    assert [code for _, code in failures(result)] == [failed]
    table = result.table("score_parity").set_index("group")
    assert table.loc["Black", "auc_parity"] > 0.8 or metric != "auc"
    gini = 2 * table["auc"] - 1
    assert table.loc["Black", "gini_parity"] == pytest.approx(gini["Black"] / gini["White"])


def test_slope_brier_score_and_net_benefit_are_those_of_the_textbooks():
    rows = scored(0.5).iloc[:3000].drop(columns="hired")
    settings = {"columns": {"score": "score", "target": "ill"}, "threshold": 0.2, "positive": 1}
    result = evenhand.audit(rows, protected={"race": "White"}, **settings)
    found, own = result.table("score_parity").iloc[1], rows.query("race == 'Black'")
    fit = LogisticRegression(C=np.inf, tol=1e-10).fit(logit(own[["score"]]), own["ill"])
    flagged = own["ill"][own["score"] >= 0.2]
    benefit = (flagged.sum() - (1 - flagged).sum() * 0.2 / 0.8) / len(own)
    expected = fit.coef_.item(), brier_score_loss(own["ill"], own["score"]), benefit
    assert found[["slope", "brier", "net_benefit"]].tolist() == pytest.approx(expected, rel=1e-4)


def test_the_slopes_of_compas_are_rs():
    result = evenhand.audit(
        shared("data/compas_two_years.csv"),
        columns={"target": "two_year_recid", "score": "decile_score"},
        threshold=5,
        positive=1,
        protected={"race": "Caucasian", "sex": "Male"},
    )
    expected = pd.read_csv(shared("reference/compas_slopes.csv"), index_col=["attribute", "group"])
    found = result.table("score_parity").set_index(["attribute", "group"])
    pd.testing.assert_frame_equal(found.loc[expected.index, expected.columns], expected, rtol=1e-6)


def test_a_scoring_rate_that_the_public_summary_prints_is_a_test():
    result = audit(scored(shift=-1), columns={"score": "score"}, impact_table={"summary": {}})
    assert failures(result).keys() == {("beside", "scoring")}


@pytest.mark.parametrize(
    ("rate", "bounds", "verdict"),
    [
        (0.3, {}, "pass"),
        (0.01, {}, "fail"),
        (0.01, {"down_to": 0.01}, "pass"),
        (0.9, {"down_to": 0.5}, "fail"),
        (0.3, {"up_to": 2}, "fail"),
    ],
)
def test_an_acceptance_has_limits(rate, bounds, verdict):
    result = audit(WHITE, people("Black", rate, 2000), policy={"accept": [ACCEPT | bounds]})
    assert result.verdict == verdict
    assert ("has no bound" in report_text(result)) != bool(bounds)


def test_an_acceptance_does_not_follow_a_candidate_across_parity(tmp_path):
    rows = pd.concat(
        [
            WHITE.assign(new=WHITE["hired"]),
            people("Black", 0.26, 2000, new=(np.arange(2000) < 1900) * 1),
        ]
    )
    policy = {"accept": [ACCEPT], "max_accuracy_loss": 1}
    settings = {"positive": 1, "protected": {"race": "White"}, "positive_is": "good"}
    path = write_audit(tmp_path, rows.assign(good=rows["hired"]), policy=policy, **settings)
    assert evenhand.check(path, candidate="new", out=None).decision == "block"


@pytest.mark.parametrize(
    ("black", "says"),
    [
        (people("Black", 0.45, 100), "Audit more decisions"),
        (people("Black", 0.4, 2000), "more rows would not settle it"),
        (people("Black", 0.5, 10), "join small groups"),
    ],
)
def test_more_decisions_are_asked_for_only_where_they_would_settle_it(black, says):
    said = report_text(audit(WHITE, black))
    assert says in said
    assert ("Audit more decisions" in said) == (len(black) != 2000)


def test_one_groups_decisions_going_missing_is_a_change_in_the_data(nights):
    def night(blank):
        rows = {"sex": ["Male"] * 2 + ["Female"] * 3, "hired": ["yes", "no"] * 2 + [None]}
        return pd.DataFrame(rows).assign(
            n=[5000, 5000, 1000 - blank // 2, 1000 - blank // 2, blank]
        )

    for number in range(1, 10):
        assert nights.alerts(number, night(0)) == []
    result = nights.run(10, night(190))
    (alert,) = result.manifest["alerts"]
    assert (result.verdict, alert["kind"]) == ("pass", "data_change")
    assert (
        "Female (sex) who are left out for missing data rose from 0.0% to 9.5%" in alert["message"]
    )
