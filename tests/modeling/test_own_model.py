"""Deployed decisions as the baseline: alternatives to them, their storage, and their gate."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import evenhand
from evenhand.modeling.deployed import Deployed
from evenhand.modeling.thresholds import FittingRows
from evenhand.pipeline.apply import apply_run
from evenhand.pipeline.verify import verify_run
from evenhand.rules.arguments import as_groups
from evenhand.statistics.auc import auc_influences
from support.advice import advice_of
from support.audits import write_audit
from support.borrowers import borrowers
from support.explaining import report_text

DEPLOYED = {
    "columns": {"target": "repaid", "score": "score"},
    "threshold": 0.5,
    "positive": 1,
    "positive_is": "good",
    "protected": {"group": "a"},
    "policy": {"max_accuracy_loss": 0.05},
}
DECISIONS_ONLY = {"columns": {"target": "repaid", "prediction": "approved"}, "threshold": None}
MODEL = {
    "features": ["income", "district"],
    "estimator": "logistic_regression",
    "grid": {},
    "cv": 2,
    "balance": False,
}
SEARCH = {"sensitive": "group", "alternatives": True, "repeats": 3, "constraints": []}


def loans(rows=12_000, seed=0, **kind):
    """The lender's scorecard reads income and district."""
    people = borrowers(rows, seed, **kind)
    people["score"] = expit(1.5 * people.income + 0.8 * (people.district == "hill"))
    return people.assign(approved=(people.score >= 0.5).astype(int))


def approved_only(people):
    return people.assign(repaid=people.repaid.where(people.approved == 1))


def study(people, model=(), **settings):
    given = DEPLOYED | {"model": MODEL | dict(model), "mitigation": SEARCH} | settings
    return evenhand.audit(people, **given)


def gate(folder, people, candidate=None, **settings):
    path = write_audit(folder, people, **DEPLOYED | settings)
    result = evenhand.check(path, candidate=candidate, out=folder / "runs")
    assert verify_run(result.run_dir).problems == []
    return result


def parity(people, decisions):
    selected = pd.Series(decisions * people.get("w", 1)).groupby(people.group).sum()
    rates = selected / people.assign(w=people.get("w", 1)).groupby("group").w.sum()
    return rates["b"] / rates["a"]


def advice(result):
    item = advice_of(result.view)
    return f"{item.text} {item.detail}"


def encoded(classifier, columns=("district",)):
    encoder = make_column_transformer((OneHotEncoder(), list(columns)), remainder=StandardScaler())
    return make_pipeline(encoder, classifier)


@pytest.mark.parametrize("settings", [{}, DECISIONS_ONLY], ids=["scores", "decisions"])
def test_the_baseline_is_the_deployed_decisions_on_every_row(settings, tmp_path):
    people, new = loans(), loans(seed=1)
    result = study(people, out=tmp_path, **settings)
    test = result.table("tests").query("model == 'baseline'").squeeze()
    assert result.verdict == "fail"
    assert test.parity == pytest.approx(parity(people, people.approved))
    assert advice(result).startswith("Use the group-blind alternative")
    text = report_text(result)
    assert "Trained anew, with no remedy" in text
    assert not any(
        words in text for words in ("current model", "among those held out", "No deployed")
    )

    decisions = result.alternative.predict(new)
    assert parity(new, decisions) > 0.8
    assert decisions.mean() == pytest.approx(new.approved.mean(), abs=0.03)
    applied = apply_run(
        result.run_dir, new[["district", "income"]], "alternative", evenhand.ReadOptions()
    )
    assert applied.table["decision"].to_pylist() == decisions.tolist()
    assert "model.skops" not in result.manifest["outputs"]
    assert verify_run(result.run_dir).problems == []


def test_a_refit_that_passes_clears_nothing():
    """The lender cuts at 0.8, and a model trained on its score cuts at a half."""
    people = loans().assign(repaid=lambda rows: (rows.income + rows.noise > -2).astype(int))
    model = MODEL | {"features": ["score", "income"]}
    swapped = study(people, model, columns={"target": "repaid"}, threshold=None)
    assert swapped.verdict == "pass"
    assert "No deployed decisions were audited" in report_text(swapped)
    assert advice(swapped).startswith("The model trained in this run passes. That clears no")
    deployed = study(people, model, threshold=0.8)
    assert deployed.verdict == "fail"
    assert "Keep" not in advice(deployed)


def test_fair_decisions_are_kept_and_model_alone_trains_nothing():
    people = loans(gap=0).assign(score=lambda rows: expit(rows.income))
    result = study(people)
    assert advice(result).startswith("Keep the current model")
    assert result.alternative is None
    assert "grid" not in study(people, {"features": ["absent"]}, mitigation=None).tables


def test_a_passing_model_that_reads_the_group_must_lose_it():
    trained, people = {"columns": {"target": "repaid"}, "threshold": None}, loans(gap=0)
    model = {"features": ["income", "group"]}
    alone = study(people, model, **trained, mitigation=SEARCH | {"alternatives": False})
    assert alone.verdict == "pass"
    assert advice(alone).startswith("Take group out of the model")
    searched = study(people, model, **trained)
    assert advice(searched).startswith("Use the group-blind alternative, trained without group")
    assert searched.alternative.columns == ["income"]


def test_a_significant_gap_is_never_met_with_change_nothing():
    people = loans(3000, gap=0.35).assign(score=lambda rows: expit(rows.income + 0.1))
    people["score"] = people.score.where((people.group == "a") | (people.noise < 1.5), 0)
    result = study(
        people, mitigation=SEARCH | {"alternatives": False}, policy={"max_accuracy_loss": 0}
    )
    assert result.verdict == "inconclusive"
    assert advice(result).startswith("A gap is shown")


def test_the_recommendation_gives_an_error_rate_gap_that_widens():
    people = loans(30_000, gap=0)
    people["repaid"] = (people.income + 0.3 * people.noise > 0.8 * (people.group == "b")).astype(
        int
    )
    people["district"] = people.group.map({"a": "hill", "b": "dale"})
    people["score"] = expit(people.income - 0.8 * (people.group == "b"))
    result = study(people, policy={"max_accuracy_loss": 0.2})
    gaps = result.table("parity").query("group == 'b' and metric == 'tprp'").set_index("model")
    before, after = 100 * gaps.difference[["baseline", "alternative"]].abs()
    assert "widens the gap in true positive rate" in advice(result)
    assert f"from {before:.1f} to {after:.1f} points" in advice(result)
    assert "points of balanced accuracy" in advice(result)
    assert "gap in selection rate" not in advice(result)


def test_the_nearest_is_the_fairest_that_is_no_lottery():
    """Income tells the groups apart, and the outcome far better than anything else."""
    people = loans()
    people["income"] += 1.5 * (people.group == "a")
    people["savings"] = people.income - 0.9 * (people.group == "a") + people.noise / 2
    people["score"] = expit(people.income - 0.8)
    people["repaid"] = (people.income > 0.8).astype(int)
    model = {"features": ["income", "savings"], "estimator": KNeighborsClassifier(25)}
    result = study(people, model, policy={})
    tried = result.table("alternatives").set_index("setting")
    assert not tried.chosen["income"]
    assert advice(result).startswith("None of the 3 group-blind models")
    assert "The nearest is “Without income”" in advice(result)
    assert f"to {tried.parity['income']:.2f} at a cost of" in advice(result)


def test_a_threshold_that_widens_the_gap_in_points_has_not_helped():
    people = loans(gap=2).assign(score=lambda rows: expit(rows.income - 1.6))
    result = study(
        people, mitigation=SEARCH | {"alternatives": False}, policy={"max_accuracy_loss": 0}
    )
    common = result.manifest["conclusions"]["common_threshold"]
    assert not common["helped"]
    assert "is no remedy, because the gap in points rose" in common["sentence"]


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosters_are_trained_stored_and_applied(library, tmp_path, capfd):
    pytest.importorskip(library)
    people = loans(6000)
    result = study(people, {"estimator": library, "grid": {"n_estimators": 15}}, out=tmp_path)
    stored = Deployed.load(result.folder, "alternative")
    assert parity(people, stored.predict(people)) > 0.8
    np.testing.assert_array_equal(
        stored.predict_proba(people), result.alternative.predict_proba(people)
    )
    assert capfd.readouterr().out == ""


def test_a_missing_booster_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(evenhand.RefusedError, match=r"install evenhand\[lightgbm\]"):
        study(loans(200), {"estimator": "lightgbm"})


@pytest.mark.parametrize(
    "classifier",
    [LogisticRegression(), LinearSVC(), CalibratedClassifierCV(LinearSVC(), cv=2)],
    ids=str,
)
def test_a_pipeline_gets_its_columns_by_name_and_never_the_group(classifier, tmp_path):
    people, features = loans(), ["income", "district", "group"]
    pipeline = encoded(classifier, features[1:]).fit(people[features], people.repaid)
    before = pipeline.predict(people)
    result = study(people, {"features": features, "estimator": pipeline}, out=tmp_path)
    np.testing.assert_array_equal(pipeline.predict(people), before)
    decisions = Deployed.load(result.folder, "alternative").predict(people[["income", "district"]])
    assert parity(people, decisions) > 0.8
    assert result.alternative.predict(people.assign(group="a")).tolist() == decisions.tolist()


def test_a_classifier_without_weights_gets_the_candidates_that_need_none():
    result = study(loans(3000), {"estimator": encoded(KNeighborsClassifier(25))})
    assert set(result.table("alternatives").method) == {"baseline", "refit", "without_feature"}
    assert "takes no sample weights" in report_text(result)


def test_a_pipeline_with_code_of_its_own_is_used_but_never_stored(tmp_path):
    people = loans(6000)
    own = make_pipeline(FunctionTransformer(lambda frame: frame), encoded(LogisticRegression()))
    assert parity(people, study(people, {"estimator": own}).alternative.predict(people)) > 0.8
    with pytest.raises(evenhand.RefusedError, match=r"cannot be stored.*<lambda>"):
        study(people, {"estimator": own}, out=tmp_path)
    assert not list(tmp_path.rglob("*.skops"))


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        ("sklearn.svm.SVC", "model.estimator"),
        (LogisticRegression, "model.estimator"),
        (LinearRegression(), "must be a classifier"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "cannot be fitted"),
    ],
)
def test_what_is_no_usable_classifier_is_refused(estimator, cause):
    with pytest.raises(evenhand.RefusedError, match=cause):
        study(loans(200), {"estimator": estimator})


def test_weights_decide_the_share_the_parity_and_the_cost():
    """Group b's better-off were oversampled, so the rows alone hide the gap."""

    def sample(seed):
        people = loans(60_000, seed)
        chance = np.where((people.group == "b") & (people.approved == 0), 0.15, 0.5)
        drawn = np.random.default_rng(seed).random(len(people)) < chance
        return people.assign(w=1 / chance)[drawn].reset_index(drop=True)

    people, population = sample(0), loans(40_000, seed=1)
    assert parity(people.drop(columns="w"), people.approved) > 0.9
    result = study(people, columns=DEPLOYED["columns"] | {"weight": "w"})
    decisions, tried = result.alternative.predict(population), result.table("alternatives")
    assert result.verdict == "fail"
    assert parity(population, decisions) > 0.8
    assert decisions.mean() == pytest.approx(population.approved.mean(), abs=0.02)
    assert tried.accuracy[tried.chosen].item() == pytest.approx(
        accuracy_score(population.repaid, decisions), abs=0.02
    )
    test = result.table("tests").query("model == 'alternative'").squeeze()
    assert min(test.parity, 1 / test.parity) == pytest.approx(tried.parity[tried.chosen].item())


@pytest.mark.parametrize("method", ["demographic_parity", "equalized_odds", "common_threshold"])
def test_a_weight_counts_as_that_many_rows_in_a_rule_and_an_auc(method):
    people = loans(600).assign(w=np.resize([1, 4, 2], 600))

    def fitted(rows, weights):
        scores, actual = rows.score.to_numpy(), rows.repaid.to_numpy() == 1
        fitting = FittingRows(
            scores, actual, as_groups(rows.group, len(rows)), scores > 0.5, weights
        )
        rule = fitting.rule(method, seed=0, max_accuracy_loss=0.02)
        return rule.probabilities(people.score, people.group), auc_influences(
            scores, actual, weights
        )[0]

    weighted, auc = fitted(people, people.w.to_numpy(float))
    np.testing.assert_allclose(
        weighted, fitted(people.loc[people.index.repeat(people.w)], None)[0], atol=1e-6
    )
    assert auc == pytest.approx(roc_auc_score(people.repaid, people.score, sample_weight=people.w))


@pytest.mark.parametrize(
    ("settings", "merit"), [({}, "auc"), (DECISIONS_ONLY, "agreement")], ids=["scores", "decisions"]
)
def test_with_outcomes_for_the_approved_alone_parity_holds_for_all_applicants(settings, merit):
    policy, new = {"max_accuracy_loss": 0.15}, loans(60_000, seed=1)
    result = study(approved_only(loans(24_000)), policy=policy, **settings)
    decisions = result.alternative.predict(new)
    assert result.manifest["judged_by"] == merit
    assert parity(new, decisions) > 0.8
    assert decisions.mean() == pytest.approx(new.approved.mean(), abs=0.03)
    assert accuracy_score(new.repaid, decisions) > accuracy_score(new.repaid, new.approved) - 0.05
    assert advice(result).startswith("Use the group-blind alternative")
    assert "accuracy" not in advice(result)
    assert "Nothing is known of how the others would have fared" in report_text(result)
    assert list(result.manifest["conclusions"]) == ["alternative"]
    assert result.table("alternatives").accuracy.isna().all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", [{}, DECISIONS_ONLY], ids=["scores", "decisions"])
@pytest.mark.parametrize("outcome", ["real", "random"])
def test_a_lottery_is_neither_recommended_nor_promoted(settings, outcome, seed, tmp_path):
    people = loans(6000, seed)
    if outcome == "random":  # The deployed score is then no better than a lottery itself.
        people["repaid"] = (np.random.default_rng(seed + 9).random(6000) < 0.9).astype(int)
    people, model = approved_only(people), MODEL | {"features": ["noise"]}
    lax = settings | {"policy": {"max_accuracy_loss": 0.9, "max_unknown": 0.9}}
    result = study(people, model, **lax)
    assert result.alternative is None
    assert advice(result).startswith("None of the")
    assert "nearest" not in advice(result)
    checked = gate(tmp_path, people, **lax, model=model, mitigation=SEARCH)
    assert checked.verdict != "fail"
    assert checked.decision != "promote"


def test_without_a_model_one_sided_outcomes_move_no_cut_off():
    result = study(approved_only(loans(3000)), mitigation={"sensitive": "group"})
    assert result.manifest["conclusions"] == {}
    assert advice(result).startswith("No remedy was found")


@pytest.mark.parametrize("threshold", [0.5, {"below": 0.5}], ids=["at least", "below"])
@pytest.mark.parametrize("labels", [approved_only, lambda rows: rows], ids=["approved", "all"])
def test_the_gate_promotes_the_alternative_at_its_own_cut_off(labels, threshold, tmp_path):
    def logged(seed):
        people = labels(loans(24_000, seed))
        return people if threshold == 0.5 else people.assign(score=1 - people.score)

    settings = {"threshold": threshold, "policy": {"max_accuracy_loss": 0.08}}
    alternative, new = study(logged(0), **settings).alternative, logged(1)
    checked = gate(tmp_path, new, alternative, **settings)
    test = checked.table("tests").query("model == 'candidate'").squeeze()
    assert checked.decision == "promote"
    assert test.parity == pytest.approx(parity(new, alternative.predict(new)))

    retrained = gate(tmp_path, new, **settings, model=MODEL, mitigation=SEARCH)
    assert retrained.decision == "promote"
    assert parity(new, Deployed.load(retrained.folder).predict(new)) > 0.8
    refit = gate(tmp_path, new, **settings, model=MODEL)
    assert refit.decision == "block"
    assert Deployed.load(refit.folder).predict(new).mean() == pytest.approx(
        new.approved.mean(), abs=0.03
    )


def at_share(scores, share):
    return 0.5 + scores - np.quantile(scores, 1 - share)


@pytest.mark.parametrize(
    ("trick", "reason"),
    [
        ("lottery", "half of the lead over a lottery"),
        ("lottery that ranks the approved", "too unlike the champion's"),
        ("approves more", "Cut it at the same share"),
        ("lost outcomes", "Even the side with outcomes lacks"),
    ],
)
def test_one_sided_outcomes_do_not_let_a_fair_looking_candidate_through(trick, reason, tmp_path):
    people, random = approved_only(loans(20_000)), np.random.default_rng(1)
    share, lots = people.approved.mean(), random.choice(people.score[people.approved == 1], 20_000)
    within = people.groupby("group").income.rank(pct=True)
    people["new"] = {
        "lottery": at_share(lots, share),
        "lottery that ranks the approved": at_share(
            np.where(people.approved, people.score, lots), share
        ),
        "approves more": at_share(within, share + 0.12),
        "lost outcomes": at_share(within, share),
    }[trick]
    if trick == "lost outcomes":
        people.loc[::2, "repaid"] = None
    checked = gate(tmp_path, people, "new", policy={"max_accuracy_loss": 0.9})
    assert checked.verdict == "pass"
    assert checked.decision != "promote"
    assert reason in " ".join(checked.manifest["promotion"]["reasons"])


def test_the_gates_interval_for_auc_is_delongs(tmp_path):
    people = approved_only(loans(1500)).assign(new=lambda rows: expit(rows.income + rows.noise / 2))
    merit, change = gate(tmp_path, people, "new").manifest["basis"]["one_sided"]
    bad, good = (people[people.repaid == side] for side in (0, 1))
    old, new = (
        np.sign(good[c].to_numpy()[:, None] - bad[c].to_numpy()) / 2 + 0.5 for c in ("score", "new")
    )
    gain = new - old
    error = np.sqrt(sum(gain.mean(axis).var(ddof=1) / gain.shape[1 - axis] for axis in (0, 1)))
    assert (merit, change["champion"], change["candidate"]) == (
        "auc",
        *map(pytest.approx, (old.mean(), new.mean())),
    )
    assert change["ub"] - change["change"] == pytest.approx(1.96 * error, rel=0.02)
