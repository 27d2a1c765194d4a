import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from evenhand.statistics.linear_model import fit_linear, gelbach
from evenhand.statistics.logistic import fit_logistic
from evenhand.statistics.model_matrix import Factor, ModelMatrix, Numeric


def fitted(regressors, y, weights=None):
    matrix = ModelMatrix(regressors, len(y))
    linear = fit_linear(matrix, y, weights)
    return matrix, linear, fit_logistic(matrix, y, weights, linear)


def applicants(seed, n=3_000):
    rng = np.random.default_rng(seed)
    group, job = rng.integers(0, 2, n), rng.integers(0, 3, n)
    income = rng.normal(size=n) - group / 2
    return group, job, income, rng.logistic(size=n) < income + job / 2 - group / 2


def test_a_two_by_two_table_gives_woolfs_odds_ratio_and_error():
    counts = np.array([189.0, 1_852, 96, 243])
    y = np.array([True, False, True, False])
    fit = fitted([Factor(np.array([0, 0, 1, 1]), 2)], y, counts)[2]
    assert np.exp(fit.coefficients[1]) == pytest.approx(96 * 1_852 / (243 * 189))
    assert fit.covariance[1, 1] == pytest.approx((1 / counts).sum(), rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_is_scikit_learns_at_any_scale(seed):
    group, job, income, y = applicants(seed)
    income[:300] = np.nan
    terms = np.column_stack([np.nan_to_num(income), np.isnan(income), job == 1, job == 2, group])
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(terms, y)
    for scaled in (income, income * 1e200, income + 1e9):
        matrix, _, fit = fitted([Numeric.of(scaled), Factor(job, 3), Factor(group, 2)], y)
        assert matrix.times(fit.coefficients) == pytest.approx(
            theirs.decision_function(terms), abs=1e-5
        )


def test_a_category_with_one_outcome_leaves_the_fit_to_the_other_rows():
    group, job, income, y = applicants(0)
    fit = fitted([Numeric.of(income), Factor(job, 3), Factor(group, 2)], y | (job == 2))[2]
    rest = job < 2
    theirs = fitted(
        [Numeric.of(income[rest]), Factor(job[rest], 2), Factor(group[rest], 2)], y[rest]
    )
    assert fit.determined.tolist() == [True, True, True, False, True]
    assert fit.coefficients[-1] == pytest.approx(theirs[2].coefficients[-1])
    assert fit.covariance[-1, -1] == pytest.approx(theirs[2].covariance[-1, -1], rel=1e-4)


def test_a_wild_value_is_not_taken_for_separation():
    group, _, income, y = applicants(0)
    income[0], y[0] = 1e9, True
    fit = fitted([Numeric.of(income), Factor(group, 2)], y)[2]
    without = fitted([Numeric.of(income[1:]), Factor(group[1:], 2)], y[1:])[2]
    assert fit.determined[-1]
    assert fit.coefficients[-1] == pytest.approx(without.coefficients[-1], rel=1e-4)


@pytest.mark.parametrize("n", [60, 3_000])
def test_a_decision_that_is_a_rule_of_the_controls_determines_nothing(n):
    group, job, income, _ = applicants(0, n)
    fit = fitted([Numeric.of(income), Factor(job, 3), Factor(group, 2)], income + job > 1)[2]
    assert not fit.determined[-1]


def test_collinear_terms_are_named_with_what_determines_them():
    group, job, income, y = applicants(0)
    numbers = [income, job * 1.0, np.ones(len(y)), 2 * income - job, group * 3.0]
    linear = fitted([*map(Numeric.of, numbers), Factor(group, 2)], y)[1]
    assert {term: list(on) for term, on in linear.aliased.items()} == {3: [], 4: [1, 2], 6: [5]}


def test_gelbachs_parts_add_up_to_the_gap_in_any_order():
    group, job, income, y = applicants(1)
    controls = [Numeric.of(income), Factor(job, 3)]
    parts, reverse = (
        gelbach(*fitted([*order, Factor(group, 2)], y)[:2])[0]
        for order in (controls, controls[::-1])
    )
    assert parts.sum() == pytest.approx(y[group == 1].mean() - y[group == 0].mean())
    assert reverse == pytest.approx(parts[[1, 0, 2]])


@pytest.mark.parametrize("levels", [(), (2,), (3, 4, 5), (16, 16, 2, 200)])
def test_counted_factors_give_the_products_of_their_indicators(levels, monkeypatch):
    monkeypatch.setattr("evenhand.statistics.model_matrix._CACHED_ROWS", 700)
    rng, n = np.random.default_rng(0), 3_000
    number = Numeric.of(np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)))
    by, *factors = (Factor(rng.integers(0, k, n).astype(np.uint8), k) for k in (7, *levels))
    y, weights = rng.random((2, n))
    indicators = (np.eye(each.levels)[each.codes, 1:] for each in factors)
    terms = np.column_stack([np.ones(n), *indicators, number.values, number.missing, y])
    gram, sums = ModelMatrix([*factors, number], n).products(y, weights, by)
    np.testing.assert_allclose(gram, terms.T * weights @ terms, atol=1e-9)
    np.testing.assert_allclose(sums, terms.T * weights @ np.eye(7)[by.codes], atol=1e-9)
