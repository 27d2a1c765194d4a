import copy
import runpy
from dataclasses import dataclass, replace

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fairlearn import metrics
from ruamel.yaml import YAML
from scipy import stats
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from evenhand import RefusedError, score_scales
from evenhand.analyses.study.names import aim_of
from evenhand.audit_file.study import MitigationSettings, ModelSettings
from evenhand.modeling.conclusion import conclude, extreme_selection
from evenhand.modeling.repeats import Experiment, run_study
from evenhand.modeling.sample import Sample
from evenhand.modeling.training import train
from evenhand.policy.settings import Policy
from evenhand.rules.rule import Rule
from support.shared import ROOT, shared

PILOTS = ROOT / "examples" / "pilots"


@dataclass
class Scored:
    score: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray
    groups: np.ndarray
    ids: np.ndarray


def scored(rows=3000, bias=1.0, groups="abc"):
    random = np.random.default_rng(0)
    group, actual = random.choice(list(groups), rows), random.random(rows) < 0.4
    score = random.normal(1.5 * actual - bias * (group == "b")).round(1)
    ids = np.char.add("p", np.arange(rows).astype(str))
    return Scored(score, score >= 0.5, actual, group.astype(object), ids)


def studied(rows, training=None, *, seed=0, executor=None, mask_below=0, **settings):
    mitigation = MitigationSettings(**{"sensitive": "group", "repeats": 4} | settings)
    sample = rows if training else Sample.of(rows.actual, rows.groups, rows.ids)
    sample = sample if training else sample.deployed(rows.predicted, rows.score)
    experiment = Experiment(mitigation, Policy(), seed, mask_below, sample, training)
    return run_study(experiment, executor)


def decided(study):
    return study.first.decide(study.first.split.measured)


def with_model(features, actual, groups, **model):
    sample, settings = (
        Sample.of(np.asarray(actual), groups),
        ModelSettings(features=list(features), **model),
    )
    return sample, train(sample, pa.table(features), settings, seed=0, with_mitigation=True)


def rows_of(table, **wanted):
    return table[(table[list(wanted)] == pd.Series(wanted)).all(axis=1)]


@pytest.fixture(scope="module")
def study():
    return studied(scored(), repeats=10)


@pytest.fixture(scope="module")
def pilots():
    audit = YAML(typ="safe").load(PILOTS / "audit.yaml")
    cohort = pd.read_csv(PILOTS / audit["data"])
    return cohort.join(score_scales(cohort, audit["scales"])), audit


def test_measures_equal_fairlearns(study):
    sample, rows = scored(), study.first.split.measured
    actual, by = sample.actual[rows], {"sensitive_features": sample.groups[rows]}
    first = rows_of(study.repeats, repeat=1, method="equalized_odds")
    assert len(first) == 12
    for row in first.itertuples():
        for model, found in [("baseline", row.before), (row.method, row.after)]:
            predicted = decided(study)[model]
            if pd.notna(row.group):
                own = sample.groups[rows] == row.group
                expected = getattr(metrics, row.measure)(actual[own], predicted[own])
            elif "accuracy" in row.measure:
                measure = balanced_accuracy_score if "balanced" in row.measure else accuracy_score
                expected = measure(actual, predicted)
            else:
                expected = getattr(metrics, row.measure)(actual, predicted, **by)
            assert found == pytest.approx(expected), row.measure


def test_the_improvement_table_follows_from_the_repeats(study):
    wanted = {"method": "demographic_parity", "measure": "demographic_parity_difference"}
    runs, row = rows_of(study.repeats, **wanted), rows_of(study.improvement, **wanted).iloc[0]
    student = stats.ttest_ind(runs["before"], runs["after"])
    corrected = stats.ttest_rel(runs["before"], runs["after"]).statistic / np.sqrt(1 + 10)
    assert (row["t"], row["df"]) == (pytest.approx(student.statistic), 18)
    assert row["p_corrected"] == pytest.approx(2 * stats.t.sf(corrected, 9))
    fall = 1 - runs["after"].mean() / runs["before"].mean()
    assert (row["percent_improvement"], row["improved"]) == (pytest.approx(100 * fall), True)


def test_stored_rules_give_the_studys_decisions(study):
    sample, rows = scored(), study.first.split.measured
    assert not set(rows) & set(study.first.split.fitted)
    assert list(study.first.rules) == ["demographic_parity", "equalized_odds", "common_threshold"]
    for method, rule in study.first.rules.items():
        stored = Rule.from_json(rule.to_json())
        again = stored.decide(sample.score[rows], sample.groups[rows], sample.ids[rows])
        assert np.array_equal(again, decided(study)[method])


def test_a_real_gap_is_helped_and_a_fair_model_is_not(study):
    helped = study.conclusions["equalized_odds"]
    assert helped.helped
    assert "rule helped: on held-out rows" in helped.sentence
    assert "balanced accuracy" in helped.sentence
    fair = studied(scored(bias=0), repeats=10)
    assert not any(conclusion.helped for conclusion in fair.conclusions.values())


@pytest.mark.parametrize(
    ("selected", "words"),
    [
        ([0.97] + [0.5] * 9, "selects almost everyone"),
        ([0.01] * 10, "selects almost no one"),
        ([0.5] * 6 + [0, 0, 1, 1], "in 4 of 10 repeats"),
    ],
)
def test_a_significant_gain_is_no_success_if_all_are_treated_alike(study, selected, words):
    extreme = extreme_selection(np.array(selected), base_rate=0.5)
    table = rows_of(study.improvement, method="equalized_odds")
    helped, sentence = conclude(aim_of("equalized_odds", ()), table, extreme, 0, alpha=0.05)
    assert not helped
    assert words in sentence


def test_scores_that_only_reveal_the_group_have_no_remedy():
    sample = scored(groups="ab")
    score = (sample.groups == "a") * 1.0
    groups = np.where(np.arange(score.size) % 3 == 0, None, sample.groups)
    found = studied(replace(sample, score=score, predicted=score > 0, groups=groups))
    assert "is no remedy" in found.conclusions["equalized_odds"].sentence


@pytest.mark.parametrize("odd_rows", [1, 6])
def test_a_tiny_group_is_shown_but_does_not_drag_the_others_down(odd_rows):
    sample = scored()
    sample.groups[np.flatnonzero(sample.actual)[:odd_rows]] = "tiny"
    found = studied(sample, repeats=10, constraints="demographic_parity")
    conclusion = found.conclusions["demographic_parity"]
    assert conclusion.helped
    assert conclusion.set_aside == found.first.rules["demographic_parity"].set_aside == ("tiny",)
    assert "1 group set aside" in conclusion.sentence
    assert len(rows_of(found.improvement, group="tiny")) == 4


@pytest.mark.parametrize("people", [8, 10])
def test_no_disparity_rests_on_under_mask_below_measured_people(people):
    """The few have so many rows that they are not set aside. Half of them are measured."""
    rows = scored()
    rows.groups[:600], rows.ids[:600] = "few", np.arange(600) % people
    rows.actual[:people] = np.arange(people) % 2
    rows.score[:600], rows.predicted[:600] = -9, False
    found = studied(rows, mask_below=5, repeats=6)
    table = rows_of(found.repeats, method="common_threshold")
    rates = rows_of(table, measure="selection_rate").pivot(index="repeat", columns="group")[
        "before"
    ]
    counted = rates if people == 10 else rates.drop(columns="few")
    ratios = rows_of(table, measure="demographic_parity_ratio")["before"]
    assert list(ratios) == pytest.approx(list(counted.min(axis=1) / counted.max(axis=1)))
    conclusion = found.conclusions["common_threshold"]
    assert ("1 group set aside" in conclusion.sentence) == (people == 8)


def test_a_disparity_with_only_a_small_group_to_compare_is_undefined_and_says_why():
    rows = scored(groups="a")
    rows.groups[:4] = "few"
    found = studied(rows, mask_below=5)
    disparities = found.improvement[found.improvement["measure"].str.contains("ratio|difference")]
    assert disparities[["before", "after"]].isna().all(axis=None)
    assert disparities["reason"].str.contains("under `mask_below`").all()
    for conclusion in found.conclusions.values():
        assert (conclusion.helped, conclusion.set_aside) == (False, ())


def test_a_handful_of_rows_does_not_steer_the_common_threshold():
    """Group b is set aside, which leaves one group; so b is compared after all, but not the few."""
    rows = scored(groups="a" * 30 + "b")
    rows.groups[:4], rows.score[:4] = "few", -9
    found = studied(rows)
    assert list(found.first.compared) == [True, True, False]


def test_rows_with_no_group_are_counted_and_keep_their_decision():
    sample = scored()
    sample.groups[:400] = None
    found = studied(sample)
    unknown = found.first.split.measured < 400
    assert unknown.sum() == 200
    kept = decided(found)["equalized_odds"] == decided(found)["baseline"]
    assert kept[unknown].all()
    assert not kept.all()


def test_the_seed_alone_decides_the_tables(caplog):
    def far_away_and_backwards(function, items):
        function = cloudpickle.loads(cloudpickle.dumps(function))
        return [function(item) for item in copy.deepcopy(items)[::-1]][::-1]

    given = scored()
    features = {"score": given.score, "group": given.groups}
    sample, training = with_model(features, given.actual, given.groups, grid={"max_depth": 4})
    caplog.set_level("INFO", "evenhand.progress")
    here = studied(sample, training, in_sample=True)
    there = studied(sample, training, in_sample=True, executor=far_away_and_backwards)
    pd.testing.assert_frame_equal(here.repeats, there.repeats, check_exact=True)
    pd.testing.assert_frame_equal(here.improvement, there.improvement, check_exact=True)
    assert caplog.messages[-1] == "mitigate 8/8"
    assert here.first.training is training
    assert not studied(given, seed=1).repeats.equals(studied(given, seed=2).repeats)


def test_the_synthetic_cohort_has_the_pilot_studys_shape(pilots):
    cohort, audit = pilots
    kept = cohort.dropna(subset=list(audit["scales"]))
    assert list(cohort.groupby(["pilot", "sex"]).size()) == [22, 7, 15, 25]
    assert list(kept.groupby(["pilot", "sex"]).size()) == [14, 6, 9, 19]
    assert kept.isna().any(axis=None)
    written = runpy.run_path(PILOTS / "generate.py")["cohort_csv"]()
    assert written == (PILOTS / audit["data"]).read_text()


def test_the_papers_protocol_stands_beside_the_held_out_one(pilots):
    cohort, audit = pilots
    kept = cohort.dropna(subset=list(audit["scales"]))
    sample, training = with_model(
        kept[audit["model"]["features"]], kept["pilot"] == "yes", kept["sex"]
    )
    found = studied(sample, training, repeats=10, in_sample=True)
    table = found.improvement
    assert rows_of(table, protocol="in_sample")["p_corrected"].isna().all()
    accuracy = rows_of(found.repeats, measure="accuracy_score").set_index("protocol")["before"]
    assert np.allclose(accuracy["in_sample"] * 40, (accuracy["in_sample"] * 40).round())
    assert accuracy["in_sample"].mean() > accuracy["held_out"].mean()
    for figures in (table, found.repeats):
        undefined = figures.select_dtypes("number").isna().any(axis=1)
        assert undefined.any()
        assert figures["reason"][undefined].notna().all()


def test_each_constraint_holds_for_new_people_in_adult():
    people = pd.read_csv(shared("data/adult_train.csv.gz"))
    actual = people.pop("income-per-year") == ">50K"
    # The point that the default search picks; benchmarks/study.py runs that search.
    grid = {"max_depth": 6, "min_samples_leaf": 2}
    found = studied(*with_model(people, actual, people["sex"], grid=grid), repeats=30)
    for method in ("demographic_parity", "equalized_odds"):
        gap = rows_of(found.improvement, method=method, measure=f"{method}_difference")
        assert gap["after"].item() <= 0.04 < gap["before"].item()
        assert found.conclusions[method].helped


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"groups": np.full(3000, "a")}, "two or more groups"),
        ({"actual": np.arange(3000) == 0}, "each outcome"),
        ({"actual": np.full(3000, -1)}, "No row has an actual label"),
    ],
)
def test_rows_that_cannot_be_studied_are_refused(change, cause):
    with pytest.raises(RefusedError, match=cause):
        studied(replace(scored(), **change))


def test_selecting_few_is_no_fault_where_the_outcome_is_rare():
    assert extreme_selection(np.full(30, 0.03), base_rate=0.02) is None
    assert extreme_selection(np.full(30, 0.03), base_rate=0.3) == "selects almost no one"
