import importlib
import warnings

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator
from sklearn.metrics import balanced_accuracy_score

from evenhand import RefusedError, fit_rule
from evenhand.modeling import solver

CONSTRAINTS = ["demographic_parity", "equalized_odds"]


class GivenScores(BaseEstimator):
    def fit(self, features, y):
        self.fitted_ = True
        return self

    def predict(self, features):
        return features[:, 0]


def scored(rows, seed=0, names="abc"):
    random = np.random.default_rng(seed)
    group = random.integers(len(names), size=rows)
    y = (random.random(rows) < 0.5 - 0.1 * group).astype(int)
    return random.normal(y * (1.5 - 0.3 * group) - 0.3 * group), y, np.array(list(names))[group]


def fairlearns(scores, y, groups, constraint):
    optimizer = ThresholdOptimizer(
        estimator=GivenScores(),
        constraints=constraint,
        objective="balanced_accuracy_score",
        predict_method="predict",
    ).fit(scores[:, None], y, sensitive_features=groups)
    return lambda new, their: optimizer._pmf_predict(new[:, None], sensitive_features=their)[:, 1]


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize(("rows", "digits"), [(60, 9), (600, 0), (600, 1), (4000, 9), (9000, 3)])
def test_probabilities_equal_fairlearns(constraint, rows, digits):
    scores, y, groups = scored(rows, seed=rows)
    scores = scores.round(digits)
    rule, expected = (
        fit_rule(scores, y, groups, constraint),
        fairlearns(scores, y, groups, constraint),
    )
    new, _, their = scored(2000, seed=1)
    for these in [(scores, groups), (new * 3, their)]:
        np.testing.assert_allclose(rule.probabilities(*these), expected(*these), atol=1e-9)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_a_thinned_sample_keeps_the_constraint_and_the_objective(constraint, monkeypatch):
    scores, y, groups = scored(300_000)
    thinned = fit_rule(scores, y, groups, constraint).probabilities(scores, groups)
    monkeypatch.setattr(solver, "_FEW_ROWS", y.size)
    exact = fit_rule(scores, y, groups, constraint).probabilities(scores, groups)
    rates = pd.DataFrame({"thinned": thinned, "exact": exact}).groupby([y, groups]).mean()
    objective = (rates.loc[1] - rates.loc[0]).mean() / 2
    assert objective["thinned"] == pytest.approx(objective["exact"], abs=1e-4)
    for part in [y >= 0] if constraint == "demographic_parity" else [y == 0, y == 1]:
        assert np.ptp(pd.Series(thinned[part]).groupby(groups[part]).mean()) < 5e-4


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_row_order_spellings_and_float32_change_nothing(constraint):
    scores, y, groups = scored(500)
    narrow = scores.astype(np.float32)
    rule = fit_rule(narrow.astype(float), y, groups, constraint)
    spelt = [f" {group.upper()}" if row % 9 == 0 else group for row, group in enumerate(groups)]
    words = pd.Series(np.where(y, "Yes", "no"), dtype="category")
    assert fit_rule(narrow[::-1], words[::-1], spelt[::-1], constraint) == rule


def test_scores_one_float_apart_are_told_apart():
    low = np.nextafter(1.0, 2)
    scores = [low, np.nextafter(low, 2)] * 2
    rule = fit_rule(scores, [0, 1, 0, 1], list("aabb"), "demographic_parity")
    assert rule.decide(scores, list("aabb")).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("constraint", [*CONSTRAINTS, "common_threshold"])
def test_one_score_for_everyone_gives_one_probability(constraint):
    rule = fit_rule([0.5] * 8, [0, 1] * 4, list("aaaabbbb"), constraint)
    assert np.ptp(rule.probabilities([-1e300, 0.5, 1e300], list("aba"))) == 0


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("labels", [[1, 1, 0, 0], [1] * 400])
def test_a_tiny_or_one_label_group_leaves_the_others_alone(constraint, labels):
    scores, y, groups = scored(1000)
    alone = fit_rule(scores, y, groups, constraint)
    scores, y = np.append(scores, np.linspace(-1, 1, len(labels))), np.append(y, labels)
    rule = fit_rule(scores, y, [*groups, *["odd"] * len(labels)], constraint)
    assert rule.set_aside == ("odd",)
    assert {name: rule.groups[name] for name in "abc"} == alone.groups
    best = max((scores[y == 1] > cut).mean() + (scores[y == 0] <= cut).mean() for cut in scores) / 2
    decided = rule.probabilities(scores, ["odd"] * y.size)
    assert balanced_accuracy_score(y, decided) == pytest.approx(best)


def test_every_group_may_be_set_aside():
    rule = fit_rule([0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1], list("aabb"))
    assert rule.set_aside == ("a", "b")
    assert rule.decide([0.4, 0.6], ["b", "a"]).tolist() == [0, 1]


@pytest.mark.parametrize("loss", [0, 0.05])
def test_the_common_threshold_is_the_fairest_affordable_cut_off(loss):
    scores, y, groups = scored(300)
    scores = scores.round(1)
    accuracy = {cut: balanced_accuracy_score(y, scores >= cut) for cut in np.unique(scores)}
    fairest = max(
        demographic_parity_ratio(y, scores >= cut, sensitive_features=groups)
        for cut in accuracy
        if accuracy[cut] >= max(accuracy.values()) - loss
    )
    decided = fit_rule(scores, y, groups, "common_threshold", max_accuracy_loss=loss).decide(scores)
    assert demographic_parity_ratio(y, decided, sensitive_features=groups) == pytest.approx(fairest)
    assert balanced_accuracy_score(y, decided) >= max(accuracy.values()) - loss


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scores": [0.1, np.nan, 0.3, 0.4]}, "score is missing.*first rows: 2"),
        ({"scores": [0.1, 0.2, np.inf, "high"]}, "not a finite number in 2 of 4"),
        ({"scores": np.ones((4, 2))}, "one list or column"),
        ({"scores": [], "y": [], "groups": []}, "both outcomes"),
        ({"y": [0, 1]}, "`y` has 2 values"),
        ({"y": [1, 1, 1, 1]}, "both outcomes"),
        ({"y": [1, 2, 1, 2]}, "y == positive_label"),
        ({"y": [0, 1, None, 1]}, "`y` is missing"),
        ({"groups": list("aaaa")}, "two or more groups"),
        ({"groups": ["a", None, "b", " "]}, "group is missing in 2 of 4"),
        ({"constraint": "equalised_odds"}, "Did you mean 'equalized_odds'"),
        ({"max_accuracy_loss": -1}, "max_accuracy_loss"),
    ],
)
def test_unusable_arguments_are_refused(change, cause):
    usable = {"scores": [0.1, 0.2, 0.3, 0.4], "y": [0, 1, 0, 1], "groups": list("aabb")}
    with pytest.raises(RefusedError, match=cause):
        fit_rule(**usable | change)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize(("rows", "digits"), [(300, 9), (600, 0), (900, 1), (4000, 9)])
def test_the_solution_for_many_groups_is_fairlearns_too(constraint, rows, digits, monkeypatch):
    scores, y, groups = scored(rows, seed=rows)
    scores = scores.round(digits)
    monkeypatch.setattr(solver, "_FEW_GROUPS", 0)
    found = fit_rule(scores, y, groups, constraint).probabilities(scores, groups)
    expected = fairlearns(scores, y, groups, constraint)(scores, groups)
    # Corners in one line give several rules with the same rates.
    rates = pd.DataFrame({"found": found, "expected": expected}).groupby([y, groups]).mean()
    np.testing.assert_allclose(rates["found"], rates["expected"], atol=1e-9)


def test_many_groups_raise_no_warning_and_leave_the_filters_alone():
    random = np.random.default_rng(0)
    y, groups = random.random(24_000) < 0.5, np.arange(24_000) % 120
    scores = random.normal(2 * y + groups / 100)
    with warnings.catch_warnings(action="error"):
        before = list(warnings.filters)
        importlib.reload(solver)
        selected = fit_rule(scores, y, groups).probabilities(scores, groups)
        assert warnings.filters == before
    assert np.ptp(pd.Series(selected[y]).groupby(groups[y]).mean()) < 1e-9
