import io
import warnings
from dataclasses import dataclass, replace
from fractions import Fraction
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import skops.io
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from evenhand import RefusedError
from evenhand.audit_file.study import ModelSettings
from evenhand.modeling.estimators import grid_points
from evenhand.modeling.model import dump_model, load_model
from evenhand.modeling.sample import Sample
from evenhand.modeling.training import train
from evenhand.modeling.tree import tree_nodes
from evenhand.settings import parse_settings

SMALL_GRIDS = {
    "decision_tree": {"max_depth": [3]},
    "logistic_regression": {"C": [0.1, 1]},
    "random_forest": {"n_estimators": [5], "max_depth": [3, None]},
    "gradient_boosting": {"max_iter": [10]},
}


@dataclass
class Applicants:
    features: pa.Table
    actual: np.ndarray
    groups: np.ndarray
    ids: np.ndarray | None = None


def applicants(rows=400, seed=0, **extra):
    """As a text file gives them: all text, with gaps."""
    random = np.random.default_rng(seed)
    age, job = random.integers(20, 60, rows), random.choice(["cook", "nurse", "pilot"], rows)
    actual = random.normal((age - 45) / 6 + 2 * (job == "pilot")) > 0
    sex = random.choice(["F", "M"], rows)
    features = {
        "age": np.where(random.random(rows) < 0.05, "NA", age.astype(str)),
        "job": np.where(random.random(rows) < 0.05, "", job),
        "sex": sex,
    }
    return Applicants(pa.table(features | extra), actual, sex)


def trained(sample, *, with_mitigation=True, **settings):
    defaults = {"features": sample.features.column_names, "grid": {"max_depth": [3]}, "cv": 3}
    model = parse_settings(ModelSettings, defaults | settings, "model")
    rows = Sample.of(sample.actual, sample.groups, sample.ids)
    return train(rows, sample.features, model, seed=3, with_mitigation=with_mitigation)


def nodes_of(training):
    return tree_nodes(training, np.arange(len(training.examples.actual)))


def test_the_default_is_the_papers_grid():
    model = ModelSettings(features="age")
    assert (len(grid_points(model)), model.cv, model.balance) == (416, 7, True)


@pytest.mark.parametrize(
    ("rows", "grid"),
    [
        (
            150,
            {
                "criterion": ["gini", "entropy"],
                "max_depth": [3, 5, 6, 15],
                "min_samples_leaf": [2, 3],
                "min_samples_split": [2, 4, 5],
            },
        ),
        (300, {"max_depth": [None, 2, 7, 9], "min_samples_split": [9, 2, 3], "max_features": [2]}),
        (300, {"max_depth": [3, 9], "ccp_alpha": [0.0, 0.02], "min_samples_leaf": [1, 0.1]}),
        (7000, {"max_depth": [2, 30, 40], "min_samples_split": [2, 50]}),
    ],
)
def test_the_search_gives_gridsearchcvs_scores_and_choice(rows, grid):
    sample = applicants(rows, seed=rows)
    training = trained(sample, grid=grid, cv=7)
    expected = GridSearchCV(DecisionTreeClassifier(random_state=3), grid, cv=7)
    expected.fit(training.examples.matrix[training.learned], sample.actual[training.learned])
    assert list(training.grid["mean_accuracy"]) == list(expected.cv_results_["mean_test_score"])
    assert training.recipe.parameters == expected.best_params_
    assert list(np.flatnonzero(training.grid["chosen"])) == [expected.best_index_]
    training.grid.to_parquet(io.BytesIO())


@pytest.mark.parametrize("estimator", SMALL_GRIDS)
def test_every_estimator_learns_from_text_with_gaps_and_survives_storage(estimator):
    sample = applicants()
    training = trained(sample, estimator=estimator, grid=SMALL_GRIDS[estimator])
    measured = training.split.measured
    _, predicted = training.examples.take(measured).scored(training.model)
    assert np.mean(predicted == sample.actual[measured]) > 0.7

    stored = dump_model(training.model)
    assert not any("evenhand" in name for name in skops.io.get_untrusted_types(data=stored))
    model, rows = load_model(stored), sample.features.take(measured)
    assert model.features == training.model.features
    assert np.array_equal(model.cutoff.decide(model.scores(rows)), predicted)
    assert model.scores(rows[:1]) == pytest.approx(training.model.scores(rows)[:1], rel=1e-12)
    assert model.scores(rows[:0]).size == 0
    assert (nodes_of(training) is None) == (estimator != "decision_tree")


@pytest.mark.parametrize("estimator", SMALL_GRIDS)
def test_default_grids_are_valid_and_a_nearly_empty_feature_trains(estimator):
    assert len(grid_points(ModelSettings(features="age", estimator=estimator))) > 1
    sample = applicants(bonus=[1.5, *[None] * 399])
    training = trained(sample, estimator=estimator, grid=SMALL_GRIDS[estimator])
    assert training.examples.take(training.split.measured).scored(training.model)[1].any()


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        *(
            ("gradient_boosting", {"early_stopping": True, "max_iter": 5} | more)
            for more in [
                {"scoring": "accuracy"},
                {"scoring": "roc_auc", "validation_fraction": None},
                {"scoring": None},
                {"class_weight": "balanced", "interaction_cst": "pairwise", "max_features": 0.5},
            ]
        ),
        ("random_forest", {"n_estimators": 30, "oob_score": True, "class_weight": "balanced"}),
        ("decision_tree", {"max_leaf_nodes": 5, "splitter": "random", "ccp_alpha": 0.001}),
        ("logistic_regression", {"solver": "liblinear", "class_weight": "balanced"}),
    ],
)
def test_what_fitting_leaves_in_a_model_does_not_keep_it_from_being_stored(estimator, grid):
    sample = applicants()
    model = trained(sample, estimator=estimator, grid=grid).model
    stored = load_model(dump_model(model))
    assert np.array_equal(stored.scores(sample.features), model.scores(sample.features))


def test_the_model_remembers_which_columns_are_numbers():
    model = trained(applicants(children=["0", "1", "2", "3+"] * 100)).model
    assert [feature.categories is None for feature in model.features] == [True, False, False, False]
    text = {"age": ["30", "58"], "job": ["pilot", "vet"], "sex": ["F", "M"], "children": ["1", "2"]}
    typed = text | {"age": [30.0, 58.0], "job": [" PILOT", "judge"], "children": [1, 2]}
    assert list(model.scores(pa.table(typed))) == list(model.scores(pa.table(text)))
    with pytest.raises(RefusedError, match=r"'age' is a number.*first rows: 2"):
        model.scores(pa.table(text | {"age": ["30", "old"]}))


def test_a_rare_value_is_kept_out_of_the_model():
    model = trained(applicants(note=["Ann Lee", *["none", "some", "many"] * 133])).model
    assert model.features[-1].categories == ("many", "none", "some")


def test_only_training_rows_are_balanced_and_every_row_has_one_part():
    sample = applicants()
    training = trained(sample)
    parts = [training.split.trained, training.split.fitted, training.split.measured]
    assert [part.size for part in parts] == [200, 100, 100]
    assert sorted(np.concatenate(parts)) == list(range(400))
    assert set(training.learned) < set(parts[0])
    assert sample.actual[training.learned].mean() == 0.5
    cells = pd.Series(sample.groups) + sample.actual.astype(str)
    assert (cells[parts[2]].value_counts() - cells.value_counts() / 4).abs().max() < 1
    assert trained(sample, balance=False).learned.size == 200
    assert trained(sample, with_mitigation=False).split.measured.size == 200


def test_rows_that_share_an_id_stay_on_one_side():
    ids = np.array([None if row > 380 else f"p{row % 120}" for row in range(400)])
    split = trained(replace(applicants(), ids=ids)).split
    people = [set(ids[part]) for part in (split.trained, split.fitted, split.measured)]
    assert sum(len(part - {None}) for part in people) == 120
    assert all(None in part for part in people)


def test_the_trees_questions_lead_to_the_models_scores():
    sample = applicants()
    training = trained(sample, grid={"max_depth": [5]})
    model, nodes = training.model, nodes_of(training)
    assert nodes["people"].equals(nodes["n"])
    children = nodes.dropna(subset="parent").set_index(["parent", "side"])["node"]

    def answer(question, person):
        name, verb, value, *or_missing = question.split()
        missing = person[name] in ("", "NA")
        if verb == "≤":
            return bool(or_missing) if missing else float(person[name]) <= float(value)
        return {"given": not missing, "missing": missing}.get(value, person[name] == value)

    rows = sample.features[:150]
    for person, score in zip(rows.to_pylist(), model.scores(rows), strict=True):
        node = 0
        while pd.notna(question := nodes["question"][node]):
            node = children[node, "yes" if answer(question, person) else "no"]
        assert nodes["share_positive"][node] == pytest.approx(score)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"grid": {"max_dept": [3]}}, "Did you mean 'max_depth'"),
        ({"grid": {"max_depth": [3, -1]}}, "'max_depth' parameter"),
        ({"grid": {"max_depth": [10**30]}}, "cannot be fitted"),
        ({"grid": {"max_depth": []}}, "at least one value"),
        ({"grid": {"random_state": [1]}}, "no parameter 'random_state'"),
        ({"grid": dict.fromkeys("abcd", tuple(range(10)))}, "over 5,000 points"),
        ({"estimator": "logistic_regression", "grid": {"dual": True}}, "cannot be fitted"),
        ({"cv": 100}, "Lower model.cv"),
    ],
)
def test_unusable_settings_are_refused(settings, cause):
    with pytest.raises(RefusedError, match=cause):
        trained(applicants(), **settings)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.where(applicants().actual, "hired", "rejected"), "is the target"),
        (np.where(applicants().actual, 1, 2), "is the target"),
        ([f"person {row}" for row in range(400)], "is not a number, and none of its values"),
        ([*map(str, range(399)), "12k"], "is a number, but .*first rows: 400"),
        ([""] * 400, "is empty"),
    ],
)
def test_unusable_features_are_refused(column, cause):
    with pytest.raises(RefusedError, match=f"'extra' {cause}"):
        trained(applicants(extra=column))


def test_one_outcome_is_refused():
    with pytest.raises(RefusedError, match="each outcome"):
        trained(replace(applicants(), actual=np.zeros(400, bool)))


def test_a_foreign_damaged_or_newer_model_file_is_refused():
    for content, cause in [
        (skops.io.dumps({"estimator": Fraction}), "fractions.Fraction"),
        (skops.io.dumps({"format_version": 4}), "Upgrade"),
        (skops.io.dumps([1]), "not written by evenhand"),
        (b"not a model", "damaged"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            load_model(content)


def stored_by_another_scikit_learn(model, change):
    stored = skops.io.loads(dump_model(model), trusted=["sklearn.tree._tree.Tree"])
    change(stored)
    with mock.patch("sklearn.base.__version__", "1.2.3"):
        return skops.io.dumps(stored)


def test_a_model_of_another_scikit_learn_is_used_only_if_it_scores_as_it_did():
    model = trained(applicants()).model
    with warnings.catch_warnings(action="error"):
        assert load_model(stored_by_another_scikit_learn(model, len)).features == model.features
    for change in [
        lambda stored: delattr(stored["estimator"], "n_outputs_"),
        lambda stored: stored.update(loss=Fraction),
        lambda stored: stored.update(probe_scores=1 - stored["probe_scores"]),
    ]:
        with pytest.raises(RefusedError, match=r"Install scikit-learn==1\.2\.3"):
            load_model(stored_by_another_scikit_learn(model, change))
