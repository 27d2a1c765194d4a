"""Groups that are known only as probabilities."""

import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evenhand
from evenhand.audit_file.yaml_file import read_yaml
from evenhand.cli.main import main
from evenhand.pipeline.verify import verify_run
from evenhand.rows import spill_buffer
from support.audits import write_audit
from support.explaining import report_text
from support.shared import shared

GROUPS = ["White", "Black", "Asian"]
RACE = {"privileged": "White", "probabilities": {g: f"p_{g}" for g in GROUPS}, "area": "zip"}
LOANS = {"columns": {"prediction": "approved"}, "positive": 1, "positive_is": "good"}


def applicants(n=30_000, direct=1.0, by_place=0.0, seed=0, areas=200):
    """Race is drawn from the probabilities. Approval may depend on it, and on the area's mix."""
    random = np.random.default_rng(seed)
    mix, area = random.dirichlet([2, 1, 0.6], areas), random.integers(areas, size=n)
    p = random.gamma(0.7 * mix[area] + 0.02) + 1e-9
    p /= p.sum(axis=1, keepdims=True)
    race = np.array(GROUPS)[(random.random(n)[:, None] > p.cumsum(axis=1)[:, :-1]).sum(axis=1)]
    chance = 0.7 * (1 - by_place * mix[area, 1]) * np.where(race == "Black", direct, 1)
    rows = pd.DataFrame(p, columns=[f"p_{g}" for g in GROUPS]).assign(zip=27000 + area, race=race)
    rows["approved"], rows["repaid"] = (random.random(n) < chance) * 1, (random.random(n) < 0.8) * 1
    return rows.assign(sex=random.choice(["Male", "Female"], n))


def audit(rows, race=RACE, **settings):
    return evenhand.audit(rows, **LOANS | {"protected": {"proxy": race}} | settings)


def black(result, metric="pp", group="Black"):
    return result.table("parity").set_index(["group", "metric"]).loc[group, metric]


def by_the_formula(rows, y, area=True):
    p = rows[[f"p_{g}" for g in GROUPS]].to_numpy()
    places = pd.get_dummies(rows["zip"] if area else rows["zip"] * 0).to_numpy(float)
    d = np.append(0, np.linalg.lstsq(np.hstack([p[:, 1:], places]), y)[0][:2])
    return (p * (y.to_numpy()[:, None] + d - (p @ d)[:, None])).sum(axis=0) / p.sum(axis=0)


def test_the_estimates_follow_the_formula_and_the_usual_ones_stand_beside_them():
    rows = applicants(5000, 0.7, 0.3)
    result = audit(rows, columns={"prediction": "approved", "target": "repaid"})
    rates, linear = (by_the_formula(rows, rows["approved"], area) for area in (True, False))
    weighted = [np.average(rows["approved"], weights=rows[f"p_{g}"]) for g in GROUPS]
    found = black(result)[["rate", "parity", "weighted_parity", "linear_parity", "group_size"]]
    expected = [rates[1], *(each[1] / each[0] for each in (rates, weighted, linear))]
    assert found.tolist() == pytest.approx([*expected, round(rows["p_Black"].sum())], rel=1e-5)
    top, bottom = (
        by_the_formula(rows, y) for y in (rows["approved"] * rows["repaid"], rows["repaid"])
    )
    assert black(result, "tprp")["rate"] == pytest.approx(top[1] / bottom[1], rel=1e-5)
    assert all(word in report_text(result) for word in ("Weighted", "calibrated", "Nobody's proxy"))


def test_certain_probabilities_in_one_area_give_the_plain_rates_and_errors():
    rows = applicants(4000, 0.9).assign(zip=1)
    rows[[f"p_{g}" for g in GROUPS]] = pd.get_dummies(rows["race"])[GROUPS] * 100
    ours, plain = black(audit(rows)), black(audit(rows, protected={"race": "White"}))
    columns = ["rate", "rate_se", "parity", "parity_lb", "parity_ub"]
    assert ours[columns].tolist() == pytest.approx(plain[columns].tolist(), rel=2e-3)


@pytest.mark.parametrize("areas", [40, 1500])
def test_the_interval_holds_the_true_parity_also_with_two_people_an_area(areas):
    found = [
        black(audit(applicants(3000, 0.7, seed=s, areas=areas), mask_below=0)) for s in range(30)
    ]
    errors = [(row.parity - 0.7) / ((row.parity_ub - row.parity_lb) / 3.92) for row in found]
    assert 0.75 < np.std(errors) < 1.25
    assert abs(np.mean(errors)) < 0.5


@pytest.mark.parametrize(("direct", "verdict"), [(0.7, "fail"), (1, "pass")])
def test_direct_discrimination_fails_where_the_weighted_figure_would_pass(direct, verdict):
    result = audit(applicants(direct=direct))
    assert (result.verdict, black(result)["weighted_parity"] > 0.8) == (verdict, True)


@pytest.mark.parametrize(
    ("direct", "verdict"), [(0.4, "fail"), (0.74, "inconclusive"), (1, "inconclusive")]
)
def test_without_an_area_both_usual_estimates_must_fail_and_nothing_passes(direct, verdict):
    result = audit(applicants(direct=direct), RACE | {"area": None})
    assert result.verdict == verdict
    assert "without areas" in report_text(result)
    assert ("but not by the weighted one" in black(result)["reason"]) == (direct == 0.74)


def test_probabilities_that_come_from_the_area_alone_say_nothing():
    rows = applicants(direct=0.6)
    columns = [f"p_{g}" for g in GROUPS]
    rows[columns] = rows.groupby("zip")[columns].transform("mean")
    result = audit(rows)
    assert (result.verdict, np.isnan(black(result)["parity"])) == ("inconclusive", True)
    assert "does not vary" in black(result)["reason"]


def test_a_group_that_the_probabilities_do_not_identify_holds_up_no_pass():
    rows = applicants()
    rows["p_Other"] = np.random.default_rng(1).uniform(0.005, 0.015, len(rows))
    result = audit(rows, RACE | {"probabilities": RACE["probabilities"] | {"Other": "p_Other"}})
    assert result.verdict == "pass"
    assert "probabilities do not identify: selection rate of Other" in report_text(result)


def test_batches_counts_and_repeats_change_nothing(monkeypatch):
    rows = applicants(6000, 0.8).rename_axis("id").reset_index()
    columns = ["rate", "rate_se", "parity", "parity_lb", "group_size"]
    expected = black(audit(rows))[columns].tolist()
    monkeypatch.setattr(spill_buffer, "BATCH_ROWS", 1000)
    in_batches = pa.Table.from_batches(pa.Table.from_pandas(rows).to_batches(50))
    assert black(audit(in_batches))[columns].tolist() == pytest.approx(expected)
    twice = audit(pd.concat([rows] * 2), columns={"prediction": "approved", "id": "id"})
    assert black(twice)[columns].tolist() == pytest.approx(expected, rel=0.02)
    counted = audit(rows.assign(n=2), columns={"prediction": "approved", "count": "n"})
    assert black(counted)[columns].tolist() == pytest.approx(
        black(audit(pd.concat([rows] * 2)))[columns].tolist()
    )


def test_an_intersection_is_estimated_within_each_known_group():
    rows = applicants()
    rows.loc[
        (rows["race"] == "Black") & (rows["sex"] == "Female") & (rows.index % 3 == 0), "approved"
    ] = 0
    result = audit(rows, protected={"proxy": RACE, "sex": "Male"}, intersections=[["proxy", "sex"]])
    women = rows.query("sex == 'Female'")
    found = black(result, group="Black & Female")
    assert (found["rate"], found["verdict"]) == (
        pytest.approx(by_the_formula(women, women["approved"])[1], rel=1e-5),
        "fail",
    )
    assert black(result, group="Female")["numerator"] == women["approved"].sum()
    assert not re.search(r"\b(nan|inf|None)\b", report_text(result))


def test_controls_join_the_least_squares():
    rows, random = applicants(), np.random.default_rng(1)
    rows["income"] = random.normal(size=len(rows)) + (rows["race"] == "Black")
    rows["approved"] = (
        rows["income"] + random.normal(size=len(rows)) > (rows["race"] == "Black")
    ) * 1
    result = audit(rows, controls="income")
    terms = np.hstack([rows[["p_Black", "p_Asian", "income"]], pd.get_dummies(rows["zip"])]).astype(
        float
    )
    found = result.table("adjusted").set_index("group").loc["Black"]
    assert found["rate"] - found["rate_if_privileged"] == pytest.approx(
        np.linalg.lstsq(terms, rows["approved"])[0][0], rel=1e-4
    )
    assert result.table("tests").query("standing == 'failure'")["scope"].tolist() == ["adjusted"]
    assert "With the controls held equal" in report_text(result)


@pytest.mark.parametrize("more", [{}, {"controls": "tier"}, {"log_amount": True}])
def test_a_markup_is_found_in_amounts(more):
    rows, random = applicants(), np.random.default_rng(1)
    rows["tier"] = random.choice(list("abc"), len(rows))
    rows["apr"] = (
        random.normal(6, 0.5, len(rows)) + (rows["tier"] == "c") + 0.4 * (rows["race"] == "Black")
    )
    settings = {
        "columns": {"amount": "apr"},
        "more_is": "bad",
        "policy": {"max_difference": 0.25},
    } | more
    result = evenhand.audit(rows, protected={"proxy": RACE}, **settings)
    means = by_the_formula(rows, rows["apr"])
    assert result.table("amounts")["mean"].tolist() == pytest.approx(means, rel=1e-5)
    assert (result.verdict, black(result, "mean")["difference"]) == (
        "fail",
        pytest.approx(0.4, abs=0.05),
    )
    assert not re.search(r"\b(nan|inf|None)\b", report_text(result))
    rows.loc[rows.query("race == 'Black'").nlargest(1400, "apr").index, "apr"] = None
    assert (
        evenhand.audit(
            rows, protected={"proxy": RACE}, **settings | {"policy": {"max_difference": 0.38}}
        ).verdict
        != "pass"
    )


@pytest.mark.parametrize("lost", [["p_White", "p_Black", "p_Asian"], "approved", "w"])
def test_losing_the_refused_earns_no_pass_and_losing_anyone_costs_none(lost):
    unfair, fair = applicants(direct=0.78).assign(w=1), applicants().assign(w=1)
    refused = unfair.query("race == 'Black' and approved == 0").index[:1400]
    assert audit(unfair.drop(refused)).verdict == "pass"
    unfair.loc[refused, lost] = fair.loc[::22, lost] = 0 if lost == "w" else None
    columns = {"prediction": "approved", "weight": "w"}
    assert [audit(each, columns=columns).verdict for each in (unfair, fair)] == [
        "inconclusive",
        "pass",
    ]


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"strata": "sex"}, "'strata' cannot go with `probabilities`"),
        ({"impact_table": True}, "cannot go with `probabilities`"),
        (
            {"race": RACE | {"probabilities": {"White": "p_White", "Black": "p_Black"}}},
            "adds up to 1",
        ),
        ({"race": RACE | {"privileged": "Nobody"}}, "need a column for `privileged`"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(settings, says):
    with pytest.raises(evenhand.RefusedError, match=says):
        audit(applicants(500), **settings)


def test_a_row_for_each_group_with_weights_is_refused():
    rows = applicants(500).rename_axis("id").reset_index()
    long = pd.concat(rows.assign(race=group, w=rows[f"p_{group}"]) for group in GROUPS)
    with pytest.raises(evenhand.RefusedError, match="`probabilities`"):
        audit(
            long,
            protected={"race": "White"},
            columns={"prediction": "approved", "id": "id", "weight": "w"},
        )


def test_init_drafts_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    applicants(3000, 0.4).drop(columns="race").to_csv("loans.csv", index=False)
    assert main(["init", "loans.csv", "--positive-is", "good"]) == 0
    assert read_yaml(tmp_path / "audit.yaml")["protected"]["race"] == RACE
    main(["run", "audit.yaml", "--no-prefect"])
    assert "loans: FAIL" in capsys.readouterr().out


def test_a_check_blocks_and_verifies(tmp_path):
    rows = applicants().assign(new=applicants(direct=0.6)["approved"])
    columns = {"prediction": "approved", "target": "repaid"}
    path = write_audit(tmp_path, rows, **LOANS | {"columns": columns, "protected": {"proxy": RACE}})
    result = evenhand.check(path, candidate="new", out=tmp_path / "runs")
    test = result.table("tests").query("model == 'candidate' and group == 'Black'").iloc[0]
    assert (result.decision, test["moved"]) == ("block", "further")
    assert verify_run(result.run_dir).problems == []


@pytest.mark.parametrize("window", [None, "2d"])
def test_nights_drift_and_verify(nights, window):
    nights.edit(**LOANS, protected={"proxy": RACE}, window=window)
    runs = [nights.run(at, applicants(8000, 0.6 if at > 17 else 1, seed=at)) for at in range(1, 20)]
    kinds = [{alert["kind"] for alert in run.manifest["alerts"]} for run in runs]
    assert (set().union(*kinds[:17]), set().union(*kinds[17:]) >= {"drift", "failure"}) == (
        set(),
        True,
    )
    assert runs[-1].table("drift").query("kind == 'parity' and drifted")[
        "after"
    ].item() == pytest.approx(0.6, abs=0.06)
    assert verify_run(runs[-1].run_dir).problems == []


def test_a_true_ratio_of_070_fails_on_north_carolinas_voters():
    rows = pd.read_csv(shared("data/nc_bisg.csv"))
    chance = np.where(rows["race"] == "Black", 0.42, 0.6)
    rows["approved"] = (np.random.default_rng(0).random(len(rows)) < chance) * 1
    columns = {name[2:].title(): name for name in rows if name.startswith("p_")}
    result = audit(rows, RACE | {"probabilities": columns})
    assert result.verdict == "fail"
    assert black(result)[["parity", "weighted_parity"]].tolist() == pytest.approx(
        [0.72, 0.89], abs=0.05
    )
