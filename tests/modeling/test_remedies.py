"""The study as its users meet it: through an audit, its report, `apply` and the gate."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from sklearn.metrics import balanced_accuracy_score

import evenhand
from evenhand.disclosure.withholding import Disclosed
from evenhand.modeling.model import load_model
from evenhand.report.blocks import Items, leads_of, tone
from evenhand.report.pages import report_of
from support.advice import advice_of
from support.audits import write_audit
from support.borrowers import borrowers
from support.shared import ROOT, shared

LOANS = {
    "columns": {"target": "repaid", "id": "id"},
    "positive": 1,
    "protected": {"group": "a"},
}
MODEL = {
    "features": ["income", "district", "group"],
    "estimator": "logistic_regression",
    "grid": {"C": 1},
    "cv": 2,
    "balance": False,
}
RULES = {"sensitive": "group", "repeats": 4, "constraints": "demographic_parity"}
SEARCH = LOANS | {
    "model": MODEL,
    "mitigation": RULES | {"alternatives": True},
    "policy": {"max_accuracy_loss": 0.05},
}
SCORED = LOANS | {
    "columns": {"target": "repaid", "id": "id", "score": "income"},
    "threshold": 0,
    "mitigation": RULES,
}


def text_of(result):
    body = result.to_html().partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def study_sections(result):
    titles = ("Mitigation", "Group-blind alternatives", "The model")
    return [section for section in report_of(result.view).sections if section.title in titles]


@pytest.fixture(scope="module")
def searched():
    return evenhand.audit(
        borrowers(), **SEARCH, positive_is="good", wording={"positive": "lent to"}
    )


def test_the_chosen_alternative_is_a_model_like_any_other(searched):
    tried = searched.table("alternatives")
    baseline, chosen = tried.iloc[0], tried[tried["chosen"]].squeeze()
    assert (baseline["method"], chosen["method"]) == ("baseline", "reduction")
    at_share = (tried["selection_rate"] - baseline["selection_rate"]).abs() < 0.01
    assert list(tried["setting"][~at_share]) == ["income"]
    assert tried["reason"].notna().equals(~at_share)
    tests = searched.table("parity").query("group == 'b' and metric == 'pp'").set_index("model")
    for model, row in [("baseline", baseline), ("alternative", chosen)]:
        assert tests["parity"][model] ** np.sign(1 - tests["parity"][model]) == pytest.approx(
            row["parity"]
        )
    assert list(tests["verdict"][["baseline", "alternative"]]) == ["fail", "pass"]
    assert "alternative" in set(searched.table("improvement")["method"])


def test_the_report_recommends_one_course_and_names_the_proxy(searched):
    advice, tried = advice_of(searched.view), searched.table("alternatives")
    cost = 100 * (tried["accuracy"][0] - tried["accuracy"][tried["chosen"]].item())
    moved = searched.table("changes").query("method == 'alternative' and group == 'b'").squeeze()
    gain = 100 * (moved["gained"] - moved["lost"]) / moved["n"]
    assert advice.text.startswith("Use the group-blind alternative")
    assert f"a cost of {cost:.1f} points of accuracy" in advice.text
    assert f"“b”, {gain:.1f} more were lent to" in advice.text
    assert advice.detail.endswith("evenhand apply RUN_DIR FILE --method alternative")
    text = text_of(searched)
    assert "gain comes through proxies for group: district (AUC 0.9" in text
    assert "12 CFR 1002.6(b)(9)" in text
    assert "42 U.S.C. § 2000e-2(l)" in text


def test_a_method_that_helps_but_still_fails_is_not_green(searched):
    manifest = searched.view.manifest
    assert manifest.conclusions["common_threshold"].helped
    listed = next(b for b in study_sections(searched)[0].blocks if isinstance(b, Items)).items
    assert [tone(item.mark) for item in listed] == ["good", "bad", "good"]
    assert listed[1].text.endswith("It still fails the audit.")
    assert ["cut-offs by group" in item.detail for item in listed] == [True, False, False]


def test_a_method_that_fails_one_test_has_no_green_in_the_others():
    policy = {"metrics": ["pp", "ap"], "max_accuracy_loss": 0.05}
    result = evenhand.audit(borrowers(), **SEARCH | {"policy": policy})
    assert result.view.manifest.judgements["common_threshold"].verdict == "fail"
    blocks = study_sections(result)[0].blocks
    table = next(b for b in blocks if getattr(b, "caption", "").startswith("Accuracy parity"))
    marks = dict(zip(table.header[2:], (cell.mark for cell in table.rows[1][2:]), strict=True))
    assert (marks["Common threshold"], marks["Alternative"]) == ("in band", "pass")


def test_a_choice_that_gains_nothing_on_new_rows_is_credited_with_no_gain(searched):
    tried = searched.view.frames["alternatives"].assign(parity=0.5)
    view = replace(
        searched.view, disclosed=Disclosed({**searched.view.frames, "alternatives": tried})
    )
    assert "gain comes" in repr(report_of(searched.view))
    assert "gain comes" not in repr(report_of(view))


def test_where_positive_is_bad_those_who_are_spared_it_gain():
    defaults = borrowers().assign(repaid=lambda rows: 1 - rows["repaid"])
    words = {"positive": "flagged", "negative": "cleared"}
    result = evenhand.audit(defaults, **SEARCH, positive_is="bad", wording=words)
    assert re.search(r"“b”, [\d.]+ more were cleared", advice_of(result.view).text)
    row = result.table("changes").query("method == 'alternative' and group == 'b'").squeeze()
    assert row["lost"] > row["gained"]
    assert f"b {row['n']:,} {row['lost']} {row['gained']}" in text_of(result)


def test_when_nothing_passes_the_report_says_so_and_lists_what_was_tried():
    people = borrowers(4000)
    people["income"] += 3 * (people["group"] == "a")
    people["repaid"] = (people["income"] > 1.5).astype(int)
    result = evenhand.audit(people, **SEARCH | {"model": MODEL | {"features": ["income", "noise"]}})
    tried = len(result.table("alternatives")) - 1
    assert advice_of(result.view).text.startswith(f"None of the {tried} group-blind models")
    assert "Without noise" in text_of(result)


def test_with_no_gap_the_model_is_kept():
    blind = SEARCH | {"model": MODEL | {"features": ["income", "district"]}}
    result = evenhand.audit(borrowers(gap=0), **blind)
    assert list(result.table("alternatives").query("chosen")["method"]) == ["baseline"]
    assert advice_of(result.view).text.startswith("The model trained in this run passes")


def test_two_dozen_rows_give_a_report_that_claims_nothing():
    result = evenhand.audit(borrowers(24), **SEARCH | {"model": MODEL | {"features": "income"}})
    assert "Change nothing on this evidence" in text_of(result)


def test_on_the_pilots_nothing_is_claimed_and_the_papers_figures_are_up_front():
    folder = ROOT / "examples" / "pilots"
    settings = YAML(typ="safe").load(folder / "audit.yaml")
    settings["mitigation"] |= {"alternatives": True, "repeats": 6}
    settings["model"]["grid"] = {"max_depth": 3}
    result = evenhand.audit(folder / settings.pop("data"), **settings)
    assert result.table("alternatives").query("chosen")["method"].item() in ("baseline", "unaware")
    advice, parity, *_ = (item.text for item in leads_of(study_sections(result), "remedy"))
    assert advice.startswith("Take sex out of the model")
    assert parity.startswith("The demographic parity rule is not shown to be a remedy.")
    rows = result.table("improvement").query("measure == 'demographic_parity_difference'")
    held_out, in_sample = rows.query("method == 'demographic_parity'").itertuples()
    assert f"{in_sample.percent_improvement:.1f}% in sample (t = {in_sample.t:.2f}, p " in parity
    assert f"{held_out.percent_improvement:.1f}% on held-out rows" in parity


def test_the_gate_judges_the_alternative_and_keeps_it_as_champion(tmp_path):
    path, out = write_audit(tmp_path, borrowers(), **SEARCH), tmp_path / "runs"
    first = evenhand.check(path, out=out)
    assert first.decision == "promote"
    assert "group" not in load_model(first.folder.read_unchanged("model.skops")).feature_names
    assert len(first.table("trained_on")) == 9000

    newer = borrowers(seed=2).assign(id=lambda rows: rows["id"] + "n")
    plain = write_audit(tmp_path, newer, **SEARCH | {"mitigation": None})
    second = evenhand.check(plain, out=out)
    tests = second.table("parity").query("group == 'b' and metric == 'pp'").set_index("model")
    assert second.decision == "block"
    assert tests["parity"]["candidate"] < 0.6 < 0.8 < tests["parity"]["champion"]


def test_apply_needs_no_group_or_id_and_gives_the_runs_figures(workspace):
    people = borrowers()
    run = workspace.run(people, **SEARCH)
    people[["income", "district"]].to_csv("new.csv", index=False)
    people[["district", "income"]][::-1].to_csv("reversed.csv", index=False)
    for name in ("new", "reversed"):
        flags = "--method", "alternative", "--output", f"{name}_decided.csv"
        assert workspace.cli("apply", run.folder, f"{name}.csv", *flags).code == 0
    decided = pd.read_csv("new_decided.csv")["decision"]
    assert list(decided) == list(pd.read_csv("reversed_decided.csv")["decision"][::-1])

    model, chosen = (
        load_model((run.folder / "alternative.skops").read_bytes()),
        run.table("alternatives").query("chosen").squeeze(),
    )
    rates = decided.groupby(people["group"]).mean()
    assert rates.min() / rates.max() > 0.85
    assert decided.mean() == pytest.approx(chosen["selection_rate"], abs=0.02)
    assert balanced_accuracy_score(people["repaid"], decided) == pytest.approx(
        chosen["balanced_accuracy"], abs=0.02
    )
    assert model.cutoff.value == chosen["threshold"]
    assert workspace.cli("verify", run.folder).code == 0

    plain = workspace.run(people[:2000], **SEARCH | {"mitigation": RULES})
    refused = workspace.cli("apply", plain.folder, "new.csv", "--method", "alternative")
    assert "no group-blind alternative" in refused.err


def test_scores_that_run_downwards_get_the_mirror_image_of_the_rules():
    people = borrowers(3000)
    people["income"] += np.random.default_rng(0).normal(0, 0.01, 3000)
    upwards = evenhand.audit(people, **SCORED)
    turned = people.assign(income=-people["income"])
    downwards = evenhand.audit(turned, **SCORED | {"threshold": {"below": 0}})
    for name in ("improvement", "changes"):
        pd.testing.assert_frame_equal(upwards.table(name), downwards.table(name))
    accuracy = downwards.table("improvement").query("measure == 'accuracy_score'")["after"]
    assert (accuracy > 0.7).all()


def test_no_threshold_passes_while_the_scores_fail():
    people = borrowers()
    people["income"] = people["income"].where(people["group"] == "a", people["noise"] - 0.4)
    verdicts = [
        evenhand.audit(people, **SCORED, policy={"metrics": metrics}).manifest["judgements"][
            "demographic_parity"
        ]["verdict"]
        for metrics in (["pp"], ["pp", "auc"])
    ]
    assert verdicts == ["pass", "fail"]


def test_a_group_with_too_few_held_out_keeps_its_baseline_figure():
    people = borrowers(3000)
    people.loc[:5, "group"] = "c"
    assert re.search(
        r" c 6 Inconclusive [\d. to]+ (too few held out|withheld)",
        text_of(evenhand.audit(people, **SCORED)),
    )


def test_a_cluster_stays_on_one_side_of_every_split():
    people = borrowers(2000).assign(home=np.arange(2000) // 8)
    columns = LOANS["columns"] | {"cluster": "home"}
    result = evenhand.audit(people, **SEARCH | {"columns": columns})
    assert {size % 8 for size in result.manifest["split"].values()} == {0}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            SCORED | SEARCH | {"columns": SCORED["columns"], "policy": {"metrics": ["pp", "auc"]}},
            "cannot test",
        ),
        (SCORED | {"mitigation": SEARCH["mitigation"]}, "Say how under `model`"),
        (SCORED | {"policy": {"metrics": "auc"}}, "tests only the scores"),
    ],
)
def test_what_a_study_cannot_honour_is_refused_by_name(settings, cause):
    with pytest.raises(evenhand.RefusedError, match=cause):
        evenhand.audit(borrowers(100), **settings)


@pytest.mark.parametrize("settings", [SEARCH, SCORED], ids=["trained", "given"])
def test_a_small_group_trains_and_fits_like_anyone_but_is_not_named(settings):
    people = borrowers(3000)
    people.loc[:2, "group"] = "secret"
    masked, whole = (evenhand.audit(people, **settings, mask_below=n) for n in (5, 0))
    assert masked.manifest["split"] == whole.manifest["split"]
    assert sum(masked.manifest["split"].values()) == 3000
    for name in ("repeats", "improvement", "changes", "methods"):
        pd.testing.assert_frame_equal(masked.table(name), whole.table(name))
    assert "secret" in set(masked.table("improvement")["group"])
    assert "secret" not in repr(study_sections(masked)) + str(masked.manifest["conclusions"])


def test_no_figure_over_the_groups_rests_on_a_few_people_with_many_rows():
    people = borrowers(3000, groups="abc")
    few = people["group"] == "c"
    people.loc[few, "id"] = np.resize(list("stuvwxyz"), few.sum())
    masked, whole = (evenhand.audit(people, **SEARCH, mask_below=n) for n in (5, 0))
    for result, groups in [(masked, ["a", "b"]), (whole, ["a", "b", "c"])]:
        counts = result.table("counts").query("model == 'baseline'")
        selected = counts[counts["predicted"]].groupby("group")["n"].sum()
        rates = (selected / counts.groupby("group")["n"].sum())[groups]
        for name in ("methods", "alternatives"):
            assert result.table(name)["parity"][0] == pytest.approx(rates.min() / rates.max())
    assert masked.table("methods")["parity"][0] > whole.table("methods")["parity"][0]
    assert (len(masked.table("proxies")), len(whole.table("proxies"))) == (0, 2)


def test_the_studys_tables_name_groups_as_the_count_table_does():
    protected = {"group": {"privileged": "a", "merge": {"2.0": ["b"]}}}
    result = evenhand.audit(borrowers(2000), **SCORED | {"protected": protected})
    for name in ("changes", "repeats", "improvement"):
        assert set(result.table(name)["group"].dropna()) == set(result.table("counts")["group"])


@pytest.mark.parametrize(
    "settings",
    [
        LOANS | {"model": MODEL},
        SEARCH,
        SCORED,
        SEARCH | {"columns": LOANS["columns"] | {"cluster": "home"}},
    ],
    ids=["trained", "mitigated", "given", "clustered"],
)
def test_a_person_with_many_rows_counts_once_whatever_their_part(settings):
    rows = borrowers(3000).assign(id=np.arange(3000) // 10, home=np.arange(3000) // 20)
    counted = evenhand.audit(rows, **settings).manifest["rows"]
    assert (counted["audited"], counted["people"]) == (3000, 300)


def test_people_whom_a_study_leaves_out_are_not_counted(tmp_path):
    rows = borrowers(4000).assign(id=np.arange(4000) // 10)
    unlabelled = rows.assign(repaid=rows["repaid"].where(rows["id"] < 300).astype("Int64"))
    counted = evenhand.audit(unlabelled, **LOANS, model=MODEL).manifest["rows"]
    assert (counted["audited"], counted["people"]) == (4000, 400)

    blind, out = LOANS | {"model": MODEL | {"features": "income"}}, tmp_path / "runs"
    fair = borrowers(20_000, gap=0).assign(id=np.arange(20_000) // 2)
    assert (
        evenhand.check(write_audit(tmp_path, fair[:10_000], **blind), out=out).decision == "promote"
    )
    counted = evenhand.check(write_audit(tmp_path, fair, **blind), out=out).manifest["rows"]
    assert counted["excluded"]["champion_trained_on"] > 0
    assert counted["people"] == counted["audited"] / 2


def test_a_feature_that_the_data_lacks_is_refused():
    with pytest.raises(evenhand.RefusedError, match="height"):
        evenhand.audit(borrowers(100), **LOANS, model=MODEL | {"features": ["income", "height"]})


def test_a_tree_stops_before_a_question_that_splits_off_too_few_people():
    people = borrowers(400)
    people["repaid"] = ((people["income"] > 0) ^ (people.index < 8)).astype(int)
    people.loc[:7, "district"] = "Lighthouse"
    model = {"features": ["income", "district"], "grid": {"max_depth": 9}, "cv": 2}
    shown, hidden = (evenhand.audit(people, **LOANS, model=model, mask_below=n) for n in (0, 9))
    assert "Lighthouse" in text_of(shown)
    assert "Lighthouse" not in text_of(hidden)
    assert min(map(int, re.findall(r"(\d+) rows?, [\d.]+% positive", text_of(hidden)))) >= 9


def test_a_small_cell_of_an_unlisted_intersection_cannot_be_worked_out():
    people = borrowers(3000).assign(sex=np.resize(["F", "M"], 3000))
    people = people[(people["group"] == "a") | (people["sex"] == "M") | (people.index < 16)]
    both = {
        "protected": {"group": "a", "sex": "M"},
        "mitigation": RULES | {"sensitive": ["group", "sex"]},
    }
    result = evenhand.audit(people, **SCORED | both)
    assert 0 < result.table("changes").query("group == 'b & F'")["people"].max() < 5
    assert " & " not in repr(study_sections(result))


@pytest.mark.slow
def test_adult_gets_inside_the_band_for_two_points_of_accuracy():
    path = shared("data/adult_train.csv.gz")
    features = pd.read_csv(path, nrows=1).columns.drop(["sex", "race", "income-per-year"])
    # The point that the default grid search picks.
    grid = {"max_depth": 6, "min_samples_leaf": 2}
    result = evenhand.audit(
        path,
        columns={"target": "income-per-year"},
        positive=">50K",
        protected={"sex": "Male"},
        model={
            "features": list(features),
            "estimator": "gradient_boosting",
            "balance": False,
            "grid": grid,
            "cv": 2,
        },
        mitigation={"sensitive": "sex", "constraints": [], "alternatives": True, "repeats": 5},
    )
    means = result.table("improvement").query("method == 'alternative'")
    women, men = means.query("measure == 'selection_rate'")["after"]
    accuracy = means.query("measure == 'accuracy_score'").squeeze()
    assert 0.8 <= women / men <= 1.25
    assert accuracy["before"] - accuracy["after"] <= 0.02


def test_the_frontier_is_drawn(searched):
    assert "Accuracy against parity" in repr(study_sections(searched))
