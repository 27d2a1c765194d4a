import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.metrics import recall_score, roc_auc_score

import evenhand
from evenhand import RefusedError
from evenhand.analyses.scores import Scores
from evenhand.report.opening import Opening
from evenhand.report.pages import sections_of
from support.explaining import audited, by_group, report_text
from support.shared import shared

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS = {"target": "y", "score": "score"}
FIGURES = ["n", "mean", "smd", "auc", "auc_se", "observed_expected", "calibration_parity_lb"]


def risks(n=4_000, seed=0, overstated=1.0):
    """Honest probabilities, except that women's are `overstated` times too high."""
    rng = np.random.default_rng(seed)
    sex, score = rng.choice(["Male", "Female"], n), rng.beta(2, 3, n)
    y = rng.random(n) < score / np.where(sex == "Female", overstated, 1)
    return pd.DataFrame({"sex": sex, "score": score, "y": y.astype(int)})


def scores_audit(rows, columns=(), **settings):
    return audited(rows, COLUMNS | dict(columns), **{"threshold": 0.5, **settings})


def test_procs_figures_for_compas():
    result = evenhand.audit(
        shared("data/compas_two_years.csv"),
        columns={"target": "two_year_recid", "score": "decile_score"},
        threshold=5,
        positive=1,
        protected={"race": "Caucasian", "sex": "Male"},
    )
    expected = pd.read_csv(shared("reference/compas_scores.csv"), index_col=["attribute", "group"])
    found = result.table("score_parity").set_index(["attribute", "group"])
    pd.testing.assert_frame_equal(found.loc[expected.index, expected.columns], expected, rtol=1e-6)
    at_eight = result.table("sweep").query("threshold == 8 and metric == 'fprp'")
    assert at_eight.set_index("group")["rate"]["African-American"] == pytest.approx(284 / 1_795)
    assert "miscalibrated for women" in report_text(result)


def test_the_figures_are_scipys_and_scikit_learns():
    rows = risks()
    result, (women, men) = scores_audit(rows), (own for _, own in rows.groupby("sex"))
    found = by_group(result, "score_parity").loc["Female"]
    t = stats.ttest_ind(women["score"], men["score"]).statistic
    assert found["smd"] == pytest.approx(t * np.sqrt(1 / len(women) + 1 / len(men)))
    assert (found["mean_lb"], found["mean_ub"]) == pytest.approx(
        stats.ttest_1samp(women["score"], 0).confidence_interval()
    )
    assert found["auc"] == pytest.approx(roc_auc_score(women["y"], women["score"]), abs=1e-5)
    assert found["observed_expected"] == pytest.approx(women["y"].sum() / women["score"].sum())
    for row in (
        result.table("sweep").query("group == 'Female' and metric == 'tprp'")[::9].itertuples()
    ):
        assert row.rate == pytest.approx(recall_score(women["y"], women["score"] >= row.threshold))
    for row in result.table("calibration").query("group == 'Male'").itertuples():
        own = men[men["score"].between(row.score_from, row.score_to, "left")]
        assert (row.n, row.predicted, row.observed) == pytest.approx(
            (len(own), own["score"].mean(), own["y"].mean())
        )


@pytest.mark.parametrize("scale", [1, 100])
def test_a_score_that_passes_on_true_positives_is_still_seen_to_be_miscalibrated(scale):
    rows = risks(20_000, overstated=1.6).eval(f"score = score * {scale}")
    passing = scores_audit(rows, threshold=scale / 2, policy={"metrics": "tprp"})
    assert passing.verdict == "pass"
    assert "miscalibrated for women" in report_text(passing)
    judged = scores_audit(rows, threshold=scale / 2, policy={"metrics": ["auc", "calibration"]})
    tests = judged.table("tests").set_index("metric")
    assert (judged.verdict, tests["verdict"].to_dict()) == (
        "fail",
        {"auc": "inconclusive", "calibration": "fail", "slope": "fail"},
    )
    assert tests.loc["calibration", "parity"] == pytest.approx(1 / 1.6, abs=0.03)
    assert "Female" in report_text(judged)


def test_an_honest_score_is_not_called_miscalibrated():
    assert "miscalibrated" not in report_text(scores_audit(risks()))


def test_batches_counts_and_huge_offsets_change_nothing():
    rows = risks().round(2)
    expected = scores_audit(rows).table("score_parity")[FIGURES]
    ordered = pa.Table.from_pandas(rows.sort_values("score"))
    in_batches = pa.Table.from_batches(ordered.to_batches(300))
    tallied = rows.value_counts().reset_index()
    for result in scores_audit(in_batches), scores_audit(tallied, {"count": "count"}):
        pd.testing.assert_frame_equal(result.table("score_parity")[FIGURES], expected)
    far = scores_audit(rows.eval("score = score + 1e9"), threshold=1e9 + 0.5)
    assert far.table("score_parity")["smd"][1] == pytest.approx(expected["smd"][1], rel=1e-4)


def test_a_score_that_runs_the_other_way_is_read_so():
    rows = risks()
    expected = scores_audit(rows).table("score_parity")
    mirrored = rows.assign(score=1 - rows["score"], flag=(rows["score"] >= 0.5).astype(int))
    below = scores_audit(mirrored, threshold={"below": 0.5})
    for result in below, audited(mirrored, COLUMNS | {"prediction": "flag"}):
        found = result.table("score_parity")
        for name in ("auc", "observed_expected", "auc_se"):
            assert found[name].tolist() == pytest.approx(expected[name].tolist(), rel=1e-4)
    today = (
        below.table("sweep")
        .query("is_current")
        .merge(below.table("parity"), on=["group", "metric"])
    )
    assert len(today) == 6
    assert today["rate_x"].tolist() == pytest.approx(today["rate_y"].tolist())


def test_the_cutoffs_that_would_pass_do_pass():
    rng = np.random.default_rng(0)
    race = rng.choice(["White", "Black", "Asian"], 9_000)
    shift = pd.Series(race).map({"White": 0, "Black": -0.15, "Asian": 0.15})
    rows = pd.DataFrame({"race": race, "score": rng.normal(size=len(race)) + shift})
    settings = {"columns": {"score": "score"}, "protected": {"race": "White"}}
    assert not audited(rows, threshold=0.0, **settings).table("sweep")["would_pass"].any()
    settings["positive_is"] = "good"
    result = audited(rows, threshold=0.0, **settings)
    passes = result.table("sweep").groupby("threshold")["would_pass"].first()
    last = passes.index.get_loc(passes[passes].index.max())
    for threshold, would_pass in passes.iloc[[5, last, last + 1, -5]].items():
        assert (audited(rows, threshold=threshold, **settings).verdict == "pass") == would_pass
    assert f"to {passes.index[last]:g} (" in report_text(result)


def test_repeating_each_person_makes_nothing_more_certain():
    rows = risks(1_000).rename_axis("id").reset_index()
    once = scores_audit(rows)
    repeated = scores_audit(rows.loc[rows.index.repeat(10)], {"id": "id"})
    columns = [*FIGURES, "smd_lb", "auc_lb", "auc_parity_ub", "observed_expected_ub"]
    pd.testing.assert_frame_equal(
        *(each.table("score_parity")[columns] for each in (repeated, once)), rtol=3e-3, atol=1e-3
    )
    passes = [each.table("sweep")["would_pass"].mean() for each in (once, repeated)]
    assert 0.1 < passes[0] == pytest.approx(passes[1], abs=0.03)


def test_weights_weigh_every_figure():
    rows = risks().assign(w=lambda rows: 1_000 * (1 + 3 * rows["y"]))
    women = rows[rows["sex"] == "Female"]
    found = by_group(scores_audit(rows, {"weight": "w"}), "score_parity").loc["Female"]
    assert found["n"] == len(women)
    assert found["mean"] == pytest.approx(np.average(women["score"], weights=women["w"]))
    assert found["auc_se"] == pytest.approx(
        scores_audit(rows).table("score_parity")["auc_se"][1], 0.01
    )


AWKWARD = {
    "has the same score": lambda rows, women: rows.assign(score=0.7),
    "has the same outcome": lambda rows, women: rows.assign(y=rows["y"].mask(women, 0)),
    "known outcome": lambda rows, women: rows.assign(y=rows["y"].astype("Int64").mask(women)),
    "Nobody in the group has a score": lambda rows, women: rows.assign(
        score=rows["score"].mask(women)
    ),
    "privileged group has a score": lambda rows, women: rows.assign(
        score=rows["score"].where(women)
    ),
    "scores like its own": lambda rows, women: rows.assign(
        score=10 * women + (rows["score"] > 0.4)
    ),
}


@pytest.mark.parametrize("reason", AWKWARD)
@pytest.mark.parametrize("design", [{}, {"weight": "w"}])
def test_what_cannot_be_measured_says_why_and_does_not_pass(reason, design):
    rows = risks(600).assign(flag=lambda rows: rows["y"], w=2.5)
    rows = AWKWARD[reason](rows, rows["sex"] == "Female")
    policy = {"metrics": ["auc", "calibration"]}
    result = audited(rows, COLUMNS | {"prediction": "flag"} | design, policy=policy)
    assert reason in by_group(result, "score_parity").loc["Female", "reason"]
    assert "undefined" in set(result.table("tests")["verdict"])
    assert result.verdict != "pass"
    assert " nan" not in report_text(result)


def test_score_metrics_need_scores_and_outcomes():
    for columns, missing in (
        ({"target": "y", "prediction": "p"}, "score"),
        ({"score": "s"}, "target"),
    ):
        with pytest.raises(RefusedError, match=f"without `columns.{missing}`"):
            audited(risks(10), columns, policy={"metrics": "auc"})


def test_a_check_judges_the_candidates_own_scores(tmp_path):
    rows = risks(20_000)
    rows["stretched"] = rows["score"].where(rows["sex"] == "Male", rows["score"] * 0.6)
    path = tmp_path / "audit.yaml"
    path.write_text(
        "{name: a, data: d.csv, columns: {target: y, score: score}, threshold: 0.05, positive: 1,"
        " protected: {sex: Male}, policy: {metrics: calibration}}"
    )
    same, worse = (
        evenhand.check(path, candidate=name, data=rows.eval("same = score"), out=None)
        for name in ("same", "stretched")
    )
    assert (same.decision, worse.decision) == ("promote", "block")
    assert "miscalibrated for women" in report_text(worse)
    entry = "{attribute: sex, group: Female, metric: calibration, reason: known, until: 2999-01-01}"
    path.write_text(path.read_text().replace("calibration}", f"calibration, accept: [{entry}]}}"))
    assert evenhand.check(path, candidate="stretched", data=rows, out=None).decision == "block"
    as_bad = rows.assign(score=rows["stretched"])
    assert evenhand.check(path, candidate="stretched", data=as_bad, out=None).decision == "promote"


def test_a_check_sees_the_calibration_of_two_other_groups_move_apart(tmp_path):
    rows = risks(90_000).assign(sex=np.resize(["Male", "Female", "Other"], 90_000))
    rows["new"] = rows["score"] * rows["sex"].map({"Male": 0.9, "Female": 0.97, "Other": 0.83})
    path = tmp_path / "audit.yaml"
    path.write_text(
        "{name: a, data: d.csv, columns: {target: y, score: score}, threshold: 0.001, positive: 1,"
        " protected: {sex: Male}, policy: {metrics: calibration, max_parity_loss: 0.11}}"
    )
    result = evenhand.check(path, candidate="new", data=rows, out=None)
    assert result.decision == "block"
    assert "Female against Other" in " ".join(result.manifest["promotion"]["reasons"])


def test_two_groups_without_a_positive_outcome_have_a_reason_for_their_calibration():
    rows = risks(3_000).assign(sex=np.resize(["Male", "Female", "Other"], 3_000))
    rows.loc[rows["sex"] != "Other", "y"] = 0
    result = scores_audit(rows, policy={"metrics": "calibration"})
    assert "the rate is 0 in both groups" in report_text(result)


def test_two_groups_on_either_side_of_the_privileged_one_are_compared():
    rows = risks(30_000).assign(sex=np.resize(["Male", "Female", "Other"], 30_000))
    rows["score"] *= rows["sex"].map({"Male": 0.8, "Female": 0.95, "Other": 0.68})
    tests = scores_audit(rows, policy={"metrics": "calibration"}).table("tests")
    failed = tests[tests["verdict"] == "fail"]
    assert failed[["group", "against"]].to_numpy().tolist() == [["Female", "Other"]]


def test_no_point_of_a_chart_rests_on_a_few_people():
    rows = risks(2_000).round(1)
    few = pd.DataFrame({"sex": "Female", "score": [7.0, 7.0], "y": [1, 1]})
    page = scores_audit(pd.concat([rows, few])).view
    charts = [
        chart
        for section in Scores().sections(page)
        for block in section.blocks
        for chart in getattr(block, "charts", ())
    ]
    assert len(charts) == 2
    assert max(x for chart in charts for line in chart.lines for x, _ in line.points) < 2


def test_a_group_with_two_scores_does_not_show_them():
    rows, pages = risks(300).assign(flag=lambda rows: rows["y"]), set()
    women = rows.index[rows["sex"] == "Female"]
    for score in (0.123, 0.789):
        rows.loc[women, "score"] = [score, score] + [np.nan] * (len(women) - 2)
        text = report_text(audited(rows, COLUMNS | {"prediction": "flag"}))
        pages.add(text[text.rindex("The scores") : text.rindex("Withheld: Female")])
    assert len(pages) == 1


def test_a_study_leaves_no_second_course_in_the_opening():
    rng = np.random.default_rng(0)
    sex = rng.choice(["Male", "Female"], 8_000)
    score = rng.normal(size=len(sex)) - 0.35 * (sex == "Female")
    rows = pd.DataFrame({"sex": sex, "score": score, "y": rng.normal(score, 0.3) > 0})
    settings = {"columns": {"score": "score", "target": "y"}, "threshold": 0.0, "positive": True}
    settings["positive_is"] = "good"
    study = {"sensitive": "sex", "repeats": 2, "constraints": []}
    assert "for everyone would put" in report_text(audited(rows, **settings))
    assert "for everyone would put" not in report_text(audited(rows, **settings, mitigation=study))


@pytest.mark.parametrize(("unscored", "verdict"), [(0.1, "pass"), (0.3, "undefined")])
def test_a_score_test_cannot_pass_when_too_many_lack_a_score(unscored, verdict):
    rows = risks(40_000).assign(flag=lambda rows: rows["y"])
    is_blank = (rows["sex"] == "Female") & (rows.index % 100 < 100 * unscored)
    rows["score"] = rows["score"].mask(is_blank)
    result = audited(rows, COLUMNS | {"prediction": "flag"}, policy={"metrics": "auc"})
    assert result.table("tests")["verdict"].tolist() == [verdict]
    assert (result.verdict == "pass") == (verdict == "pass")


def said_of_the_score(result):
    return [item.text for item in Opening.of(result.view, sections_of(result.view)).scores]


def test_the_opening_says_for_each_attribute_what_the_score_means_and_what_would_pass():
    rows = risks(20_000, overstated=1.5).assign(site=np.resize(["north", "south"], 20_000))
    # The south's scores are lower, which matters only where few are selected.
    rows = rows[(rows.site == "north") | (rows.score < 0.6)]
    result = scores_audit(rows, protected={"sex": "Male", "site": "north"}, positive_is="good")
    sex, site = said_of_the_score(result)
    assert sex == (
        "By sex, the score does not mean the same for women as for men; "
        "today's cut-off is inside the band."
    )
    assert site.startswith("By site, the score means much the same for each group that is judged; ")
    cut = result.table("cutoffs").query("would_pass").threshold.max()
    assert f"would pass, with {(rows.score >= cut).mean():.0%} predicted positive, not " in site
    brier, text = by_group(result, "score_parity").brier["Female"], report_text(result)
    assert all(
        each in text for each in (sex, site, "Calibration slope", "Net benefit", f"{brier:.3f}")
    )


def test_a_score_that_is_right_on_average_but_flat_does_not_mean_the_same():
    rows = risks(8000)
    women = rows.sex == "Female"
    rows.loc[women, "y"] = np.random.default_rng(1).permutation(rows.y[women])
    assert "does not mean the same for women" in said_of_the_score(scores_audit(rows))[0]


def test_few_rows_do_not_show_that_the_score_means_the_same():
    (sentence,) = said_of_the_score(scores_audit(risks(150)))
    assert "may or may not mean the same" in sentence


def test_a_group_keeps_its_colour_where_another_has_no_line():
    rows = risks(9000).assign(sex=np.resize(["Male", "Male", "Female", "Female", "Other"], 9000))
    rows.loc[rows["sex"] == "Female", "score"] = 0.4
    legend = re.findall(r'class="line (line-\d)"[^>]*></svg>(\w+)', scores_audit(rows).to_html())
    drawn = Counter(legend)
    assert drawn["line-2", "Other"] > drawn["line-1", "Female"] > 0
    assert len(drawn) == 3
