"""Pay, prices and a regression's errors."""

import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.metrics import mean_absolute_error

import evenhand
from evenhand.cli.main import main
from evenhand.pipeline.verify import verify_run
from evenhand.rows import spill_buffer
from support.audits import write_audit
from support.explaining import by_group, report_text
from support.nights import day
from support.shared import shared

PAY = {"columns": {"amount": "pay"}, "more_is": "good", "protected": {"sex": "Male"}}


def staff(n=8000, gap=0.0, crowding=0.0, seed=0):
    """Women's pay is `gap` less for like work, and they are `crowding` more often in low jobs."""
    random = np.random.default_rng(seed)
    is_woman = random.random(n) < 0.45
    job = random.binomial(11, 0.5 - crowding * is_woman)
    tenure = random.gamma(3, 2, n).round(1)
    pay = (20 + 2 * job + 0.4 * tenure) * (1 - gap * is_woman) * random.lognormal(0, 0.12, n)
    rows = {"sex": np.where(is_woman, "Female", "Male"), "job": [f"job {at}" for at in job]}
    rows |= {"site": random.choice(["north", "south", "east"], n), "tenure": tenure}
    return pd.DataFrame(rows).assign(pay=pay.round(2))


def audit(rows, columns=(), **settings):
    return evenhand.audit(rows, **PAY | {"columns": PAY["columns"] | dict(columns)} | settings)


def least_squares(rows, y, controls, cluster=None, weights=None):
    """The women's coefficient and its robust error, from the whole matrix of indicators."""
    terms = pd.get_dummies(rows[controls], drop_first=True).assign(
        one=1, woman=rows["sex"] == "Female"
    )
    x, w = terms.to_numpy(float), np.ones(len(rows)) if weights is None else np.asarray(weights)
    bread = np.linalg.inv(x.T * w @ x)
    coefficients = bread @ (x.T * w @ y)
    scores = pd.DataFrame(x * (w * (y - x @ coefficients)).to_numpy()[:, None])
    scores = scores if cluster is None else scores.groupby(rows[cluster].to_numpy()).sum()
    (n, k), units = x.shape, len(scores)
    variance = (bread @ (scores.T @ scores).to_numpy() @ bread)[-1, -1]
    return coefficients[-1], np.sqrt(variance * (n - 1) / (n - k) * units / (units - 1))


def test_the_means_of_the_1985_survey_are_rs():
    settings = PAY | {"columns": {"amount": "wage"}, "protected": {"gender": "male"}}
    result = evenhand.audit(shared("data/cps1985.csv"), mask_below=0, **settings)
    expected = pd.read_csv(shared("reference/cps_means.csv"), index_col="group")
    found = by_group(result, "amounts").loc[expected.index, expected.columns]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)
    for row in pd.read_csv(shared("reference/cps_adjusted.csv")).fillna("").itertuples():
        more = {"controls": row.controls.split(), "log_amount": row.scale == "log"}
        more["wording"] = {"amount": "hourly pay", "unit": "$"}
        result = evenhand.audit(shared("data/cps1985.csv"), **settings | more)
        found = result.table("adjusted").iloc[0]
        assert found["coefficient"] == pytest.approx(row.coefficient, rel=1e-6)
        assert found["coefficient_se"] == pytest.approx(row.se, rel=0.01)
        assert result.verdict == "fail"
        if row.controls and row.scale == "linear":
            assert "hourly pay of women is $1.88 (19.3%) less than that of like" in report_text(
                result
            )


def test_students_sleep_data_gives_welchs_published_test():
    """R's t.test(extra ~ group, sleep): p 0.07939, and the interval -3.3654832 to 0.2054832."""
    hours = [
        0.7,
        -1.6,
        -0.2,
        -1.2,
        -0.1,
        3.4,
        3.7,
        0.8,
        0,
        2,
        1.9,
        0.8,
        1.1,
        0.1,
        -0.1,
        4.4,
        5.5,
        1.6,
        4.6,
        3.4,
    ]
    rows = pd.DataFrame({"sex": np.repeat(["Female", "Male"], 10), "pay": hours})
    row = audit(rows, mask_below=0, policy={"max_difference": 1}).table("amounts").iloc[1]
    found = row[["p_value", "difference_lb", "difference_ub", "median"]].tolist()
    assert found == pytest.approx([0.07939, -3.3654832, 0.2054832, 0.35], abs=1e-5)


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"cluster": "team"}])
def test_the_adjusted_gap_is_least_squares_with_robust_errors(is_log, design):
    rows = staff(2000, 0.05, 0.1).assign(
        w=np.resize([1, 2.5, 0.4], 2000), team=np.arange(2000) // 7
    )
    controls = ["site", "job", "tenure"]
    result = audit(rows, design, controls=controls, log_amount=is_log)
    y, weights = np.log(rows["pay"]) if is_log else rows["pay"], rows.get(design.get("weight"))
    gap, error = least_squares(rows, y, controls, design.get("cluster"), weights)
    found, raw = result.table("adjusted").iloc[0], by_group(result, "amounts").loc["Female"]
    assert [found["coefficient"], found["coefficient_se"]] == pytest.approx([gap, error], rel=1e-6)
    assert found["parity"] == pytest.approx(
        np.exp(gap) if is_log else raw["mean"] / (raw["mean"] - gap)
    )
    assert result.table("tests")["parity"].item() == pytest.approx(found["parity"])
    means = [
        np.average(y[own], weights=None if weights is None else weights[own])
        for own in (rows["sex"] == s for s in ("Female", "Male"))
    ]
    parts = result.table("drivers").set_index("part")["difference"]
    assert (parts.sum(), parts["unexplained"]) == pytest.approx((means[0] - means[1], gap))
    assert parts.abs().drop("unexplained").idxmax() == "job"


def test_pairs_are_contrasts_of_one_regression():
    rows = staff(3000).assign(sex=np.resize(["Male", "Female", "Other"], 3000))
    rows["pay"] *= rows["sex"].map({"Male": 1, "Female": 0.96, "Other": 1.04})
    settings = {"controls": ["job", "tenure"], "log_amount": True}
    pair = audit(rows, **settings).table("pairs").query("against == 'Other'").iloc[0]
    direct = by_group(audit(rows, protected={"sex": "Other"}, **settings), "adjusted").loc["Female"]
    bounds = ["parity", "parity_lb", "parity_ub"]
    assert pair[bounds].tolist() == pytest.approx(direct[bounds].tolist(), rel=1e-4)
    assert pair["verdict"] == "fail"


def test_controls_can_account_for_a_gap_and_the_raw_one_stands_beside_it():
    rows = staff(crowding=0.15)
    assert audit(rows).verdict == "fail"
    result = audit(rows, controls=["job", "tenure"], strata="site", search="site")
    assert result.verdict == "pass"
    assert result.table("subgroups").empty
    opening = report_text(result).partition("Parity against the band")[0]
    assert re.search(r"Before the controls, the pay of women is 3\.\d\d \(\d+\.\d%\) less", opening)


def test_a_significant_gap_inside_the_band_is_in_the_opening():
    result = audit(staff(20_000, 0.025))
    assert result.verdict == "pass"
    assert "less than that of men" in report_text(result).partition("Parity against")[0]


def test_a_price_needs_a_limit_and_a_markup_fails_it():
    rows = staff().assign(pay=lambda r: 6 + r["tenure"] / 4 + 0.53 * (r["sex"] == "Female"))
    with pytest.raises(evenhand.RefusedError, match="max_difference"):
        audit(rows, more_is="bad")
    for most, verdict in (0.25, "fail"), (0.7, "pass"):
        result = audit(rows, more_is="bad", policy={"max_difference": most})
        assert result.verdict == verdict
    assert audit(rows, more_is="bad", policy={"band": [0.8, 1.25]}).verdict == "pass"
    assert "fall hardest on women" in report_text(
        audit(rows, more_is="bad", policy={"max_difference": 0.25})
    )


def test_the_markup_that_a_median_split_passed_fails():
    settings = {"columns": {"amount": "apr"}, "more_is": "bad", "policy": {"max_difference": 0.25}}
    data = shared("faults/amounts_median_split_pass/data.csv.gz")
    result = evenhand.audit(data, protected={"race": "White"}, controls="tier", **settings)
    assert (result.verdict, result.table("tests")["difference"].round(2).item()) == ("fail", 0.53)


def test_errors_by_group_are_scikit_learns():
    rows = staff().assign(worth=lambda r: r["pay"])
    rows["pay"] += np.random.default_rng(1).normal(size=len(rows)) * np.where(
        rows["sex"] == "Male", 2, 3
    )
    rows["pay"] *= np.where(rows["sex"] == "Male", 1, 0.9)
    rows.loc[::20, "worth"] = None
    result = audit(rows, {"target": "worth"}, policy={"metrics": ["bias", "mae"]})
    found, women = (
        result.table("parity").query("group == 'Female'").set_index("metric"),
        rows.dropna().query("sex == 'Female'"),
    )
    assert found.loc["mae", "rate"] == pytest.approx(
        mean_absolute_error(women["worth"], women["pay"])
    )
    assert found.loc["bias", "rate"] == pytest.approx(women["pay"].sum() / women["worth"].sum())
    assert found["verdict"].dropna().to_dict() == {"bias": "fail", "mae": "fail"}
    assert "the band of 0.95 to 1.053 for bias and 0.8 to 1.25 for mae" in report_text(result)


@pytest.mark.parametrize("mask_below", [0, 5])
def test_batches_and_counts_give_numpys_quartiles(monkeypatch, mask_below):
    monkeypatch.setattr(spill_buffer, "BATCH_ROWS", 20_000)
    rows = staff(150_001)[["sex", "pay"]].eval("pay = pay + index / 1e9")
    in_batches = pa.Table.from_batches(
        pa.Table.from_pandas(rows.sort_values("pay")).to_batches(1000)
    )
    found = by_group(audit(in_batches, mask_below=mask_below), "amounts")
    for sex, own in rows.groupby("sex"):
        ordered, middle = np.sort(own["pay"]), len(own) // 2
        near = [ordered[at - 2 : at + 3].mean() for at in {middle, len(own) - 1 - middle}]
        assert found.loc[sex, "median"] == pytest.approx(
            np.mean(near) if mask_below else own["pay"].median(), rel=1e-12
        )
    lowest = rows.nsmallest(37_500, "pay")["sex"].value_counts(normalize=True)
    assert found["quartile_1_share"].to_dict() == pytest.approx(lowest.to_dict(), abs=1e-4)
    rounded = rows.round()
    expected, tallied = (
        audit(*each).table("amounts")
        for each in [(rounded,), (rounded.value_counts().reset_index(), {"count": "count"})]
    )
    pd.testing.assert_frame_equal(tallied, expected)


def test_repeating_each_person_makes_nothing_more_certain():
    rows = staff(600).rename_axis("id").reset_index()
    once, thrice = (
        audit(each, {"id": "id"}).table("amounts") for each in (rows, pd.concat([rows] * 3))
    )
    columns = ["n", "mean", "mean_se", "median", "p_value"]
    pd.testing.assert_frame_equal(thrice[columns], once[columns])
    pay = (own["pay"] for _, own in rows.groupby("sex"))
    assert once["p_value"][1] == pytest.approx(stats.ttest_ind(*pay, equal_var=False).pvalue)


def test_a_gap_in_every_job_fails_though_the_means_agree():
    result = audit(staff(gap=0.1, crowding=-0.155), strata="job")
    tests = result.table("tests").set_index("scope")
    assert (tests.loc["overall", "verdict"], tests.loc["across_strata", "verdict"]) == (
        "pass",
        "fail",
    )
    assert tests.loc["across_strata", "parity"] == pytest.approx(0.9, abs=0.01)


def test_the_search_finds_the_site_where_the_gap_lies():
    rows = staff()
    rows.loc[(rows["sex"] == "Female") & (rows["site"] == "east"), "pay"] *= 0.88
    found = (
        audit(rows, search=["site", "tenure"]).table("subgroups").query("kind == 'where'").iloc[0]
    )
    east = rows.query("site == 'east'").groupby("sex")["pay"].mean()
    assert found[["subgroup", "rate", "against_rate"]].tolist() == [
        "site = east",
        *map(pytest.approx, east),
    ]


def test_thousands_of_job_titles_are_absorbed():
    rows = staff(30_000, 0.08).assign(title=lambda r: r["job"] + "/" + (r.index % 900).astype(str))
    found = audit(rows, controls=["title", "tenure"], log_amount=True).table("adjusted").iloc[0]
    assert (found["parity"], rows["title"].nunique() > 5000) == (
        pytest.approx(0.92, abs=0.005),
        True,
    )


@pytest.mark.parametrize("shared_jobs", [0, 40])
def test_groups_that_hardly_share_a_job_have_no_adjusted_gap(shared_jobs):
    rows = staff(gap=0.2).assign(
        job=lambda r: (r["job"] + r["sex"]).mask(r.index < shared_jobs, "both")
    )
    result = audit(rows, controls="job")
    assert result.verdict == "inconclusive"
    assert "too few people like those" in report_text(result)


def lowest_women(rows, share):
    return rows.query("sex == 'Female'").nsmallest(round(share * len(rows)), "pay").index


@pytest.mark.parametrize(
    ("damage", "columns", "settings"),
    [
        ({"sex": None}, {}, {}),
        ({"pay": None}, {}, {}),
        ({"w": 0}, {"weight": "w"}, {}),
        ({"site": None}, {}, {"where": {"site": ["north", "south", "east"]}}),
    ],
)
@pytest.mark.parametrize("controls", [(), "tenure"])
def test_losing_the_lowest_paid_earns_no_pass_and_losing_anyone_costs_none(
    damage, columns, settings, controls
):
    ((name, blank),) = damage.items()
    unfair, fair = staff(20_000, 0.06).assign(w=1), staff(20_000).assign(w=1)
    assert audit(unfair.drop(lowest_women(unfair, 0.045)), controls=controls).verdict == "pass"
    unfair.loc[lowest_women(unfair, 0.045), name] = fair.loc[::23, name] = blank
    verdicts = [
        audit(each, columns, controls=controls, **settings).verdict for each in (unfair, fair)
    ]
    assert verdicts == ["inconclusive", "pass"]


def test_amounts_around_0_ask_for_a_difference():
    rows = staff().assign(pay=lambda r: r["pay"] - r["pay"].mean() - 3 * (r["sex"] == "Female"))
    result = audit(rows)
    assert (result.verdict, "max_difference" in report_text(result)) == ("inconclusive", True)
    result = audit(rows, policy={"max_difference": 1}, strata="site", search="tenure")
    assert (result.verdict, result.table("parity")["parity"].count()) == ("fail", 0)
    assert "less than that of men" in report_text(result)
    with pytest.raises(evenhand.RefusedError, match="is above 0"):
        audit(rows, log_amount=True)


@pytest.mark.parametrize(("women", "verdict"), [(0.1, "inconclusive"), (0, "fail")])
@pytest.mark.parametrize("controls", [(), "job"])
def test_constant_amounts(women, verdict, controls):
    result = audit(
        staff().assign(pay=lambda r: np.where(r["sex"] == "Male", 0.1, women)), controls=controls
    )
    assert result.verdict == verdict
    assert ("Everyone has the same amount" in report_text(result)) == (verdict != "fail")


def test_one_huge_amount_is_withheld_and_a_few_are_said_to_carry_the_gap():
    rows = staff(2000)
    men = rows.index[rows["sex"] == "Male"]
    rows.loc[men[:6], "pay"] = 3000
    assert "A few people carry the gap of women" in report_text(audit(rows))
    rows.loc[men[0], "pay"] = 7e6
    result = audit(rows)
    assert result.verdict == "inconclusive"
    assert f"{by_group(result, 'amounts').loc['Male', 'mean']:,.0f}" not in report_text(result)
    assert "over half its total in one person" in report_text(result)


@pytest.mark.parametrize("seed", range(8))
def test_nothing_that_is_shown_is_one_persons_pay(seed):
    random = np.random.default_rng(seed)
    rows = staff(random.choice([12, 40, 150]), seed=seed).assign(
        pay=lambda r: random.integers(10**6, 10**7, len(r))
    )
    rows.loc[: random.integers(7), "sex"] = "Other"
    said = report_text(audit(rows, strata="site", controls="tenure" if seed % 2 else ()))
    assert {f"{pay:,}" for pay in rows["pay"]}.isdisjoint(re.findall(r"[\d,]+\d", said))
    assert not re.search(r"\b(nan|inf|None)\b", said)


@pytest.mark.parametrize(
    ("written", "is_refused"),
    [(["${}", "{}"], False), (["${}", "{} €"], True), (["{}%", "{}"], True)],
)
def test_amounts_in_two_units_are_refused(written, is_refused):
    rows = staff(500)
    typed = rows.assign(pay=[written[at % 2].format(pay) for at, pay in enumerate(rows["pay"])])
    if is_refused:
        with pytest.raises(evenhand.RefusedError, match="is in one unit"):
            audit(typed)
    else:
        pd.testing.assert_frame_equal(audit(typed).table("amounts"), audit(rows).table("amounts"))


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"mitigation": {"sensitive": "sex"}}, "no threshold mends"),
        ({"more_is": None}, "more_is"),
        ({"policy": {"metrics": "pp"}}, "choose from mean, bias and mae"),
        (
            {
                "policy": {
                    "accept": [
                        {
                            "attribute": "sex",
                            "group": "Female",
                            "metric": "mean",
                            "reason": "r",
                            "until": "2999-01-01",
                        }
                    ]
                }
            },
            "down_to",
        ),
    ],
)
def test_what_cannot_go_with_an_amount_is_refused(settings, says):
    with pytest.raises(evenhand.RefusedError, match=says):
        audit(staff(100), **settings)


@pytest.mark.parametrize(
    ("noise", "cut", "decision"), [(0.8, 1, "promote"), (1.3, 1, "block"), (0.5, 0.9, "block")]
)
def test_a_check_gates_a_regression_by_its_error_and_its_parity(tmp_path, noise, cut, decision):
    rows, random = staff().rename(columns={"pay": "worth"}), np.random.default_rng(1)
    rows["pay"], rows["new"] = (
        rows["worth"] + 4 * s * random.normal(size=len(rows)) for s in (1, noise)
    )
    rows.loc[rows["sex"] == "Female", "new"] *= cut
    settings = PAY | {"columns": {"amount": "pay", "target": "worth"}, "positive": None}
    path = write_audit(tmp_path, rows, strata="site", controls="job", **settings)
    result = evenhand.check(path, candidate="new", out=tmp_path / "runs")
    error = result.manifest["promotion"]["error"]
    assert result.decision == decision
    assert [error["champion"], error["candidate"]] == pytest.approx(
        [mean_absolute_error(rows["worth"], rows[m]) for m in ("pay", "new")]
    )
    assert "Mean absolute error" in report_text(result)
    assert verify_run(result.run_dir).problems == []


def test_nights_drift_fail_recover_and_verify(nights):
    nights.edit(**PAY, positive=None, controls="job", strata="site", wording={"unit": "$"})
    gaps = [0] * 12 + [0.09, 0]
    runs = [nights.run(at, staff(4000, gap, seed=at)) for at, gap in enumerate(gaps, 1)]
    kinds = [[alert["kind"] for alert in run.manifest["alerts"]] for run in runs]
    assert (any(kinds[:12]), sorted(kinds[12]), "recovery" in kinds[13]) == (
        False,
        ["drift", "failure"],
        True,
    )
    assert re.search(r"pay of women is \$\d\.\d\d", runs[12].manifest["alerts"][0]["message"])
    assert runs[12].table("drift").query("drifted")["began"].tolist() == [day(13)]
    assert verify_run(runs[12].run_dir).problems == []


def test_a_stratum_recovers_and_status_draws_it_under_a_limit_on_the_difference(nights):
    nights.edit(**PAY, positive=None, strata="site", policy={"max_difference": 1.5})
    rows = staff(9000)
    rows.loc[(rows["sex"] == "Female") & (rows["site"] == "east"), "pay"] -= 3
    assert nights.alerts(1, rows) == ["failure"]
    assert nights.alerts(2, staff(9000, seed=1)) == ["recovery"]
    assert main(["status", "--out", nights.store.root]) == 0


def test_init_drafts_an_amount_and_asks_which_way_is_good(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    staff(500).to_csv("staff.csv", index=False)
    for flags, asked in ([], "--more-is"), (["--more-is", "bad"], "--max-difference"):
        assert main(["init", "staff.csv", *flags]) != 0
        assert asked in capsys.readouterr().err
    assert main(["init", "staff.csv", "--more-is", "good", "--controls", "job"]) == 0
    assert main(["run", "audit.yaml", "--no-prefect"]) in (0, 1)
    assert "Audited 500 people" in capsys.readouterr().out


def test_errors_wait_for_late_labels(nights):
    rows = pd.concat(staff(3000, seed=at).assign(day=day(at)) for at in (1, 2, 3))
    rows["worth"] = (rows["pay"] * np.where(rows["sex"] == "Male", 1, 1.2)).mask(
        rows["day"] > day(1)
    )
    columns = {"amount": "pay", "target": "worth", "time": "day"}
    settings = PAY | {"columns": columns, "positive": None, "policy": {"metrics": ["mean", "bias"]}}
    run = nights.run(3, rows, data="pay.csv", window="1d", label_delay="2d", **settings)
    assert run.table("tests").set_index("metric")["verdict"].to_dict() == {
        "mean": "pass",
        "bias": "fail",
    }
    assert verify_run(run.run_dir).problems == []
