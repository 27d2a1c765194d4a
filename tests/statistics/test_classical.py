import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evenhand.statistics.contingency import chi_squared, holm, log_bayes_factor
from evenhand.statistics.exact import fisher_p_value, odds_ratio
from evenhand.statistics.intervals import parity_interval, rate_interval
from evenhand.statistics.paired import mean_change
from evenhand.statistics.pairs import Pairs
from evenhand.statistics.roots import find_roots
from support.shared import shared

pytestmark = pytest.mark.filterwarnings("error")

alternatives = st.sampled_from(["two.sided", "less", "greater"])


def tables(most):
    row = st.integers(1, most).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
    return st.tuples(row, row).map(lambda rows: Pairs.of(*rows[0], *rows[1]))


def test_every_reference_pair():
    reference = pd.read_csv(shared("reference/classical_pairs.csv"))
    for (side, level), rows in reference.groupby(["alternative", "conf_level"]):
        pairs = Pairs.of(*rows.iloc[:, :4].to_numpy().T)
        estimate, interval = odds_ratio(pairs, level, side)
        figures = [
            *rate_interval(pairs.x, pairs.n, level, side),
            *parity_interval(pairs, level, side),
            *(estimate, *interval, fisher_p_value(pairs, side)),
        ]
        np.testing.assert_allclose(np.transpose(figures), rows.loc[:, "rate_lb":], rtol=1e-6)


def test_every_reference_overall_test():
    for row in pd.read_csv(shared("reference/overall.csv")).itertuples():
        x, n = (np.array(text.split(), dtype=float) for text in (row.x, row.n))
        figures = [*chi_squared(x, n), log_bayes_factor(x, n, row.prior)]
        assert figures == pytest.approx([row.statistic, row.df, row.p_value, row.log_bf10], 1e-6)


def test_the_lady_tasting_tea():
    tea = Pairs.of(3, 4, 1, 4)
    estimate, interval = odds_ratio(tea, alternative="greater")
    assert fisher_p_value(tea, "greater") == pytest.approx([17 / 70])
    assert [*estimate, *interval.lb] == pytest.approx([6.408309, 0.3135693], rel=1e-4)


@given(tables(100_000), alternatives)
def test_fishers_p_value_is_scipys(pairs, side):
    table = pairs.cells.reshape(2, 2).astype(int)
    expected = stats.fisher_exact(table, side.replace(".", "-")).pvalue
    assert fisher_p_value(pairs, side)[0] == pytest.approx(expected, rel=1e-6, abs=1e-250)


@given(tables(300), st.sampled_from([0.8, 0.95, 0.9999]))
def test_the_odds_ratio_is_scipys(pairs, level):
    expected = stats.contingency.odds_ratio(pairs.cells.reshape(2, 2).astype(int))
    estimate, interval = odds_ratio(pairs, level)
    np.testing.assert_allclose(
        np.concatenate([estimate, *interval]),
        [expected.statistic, *expected.confidence_interval(level)],
        rtol=1e-6,
    )


@pytest.mark.parametrize("n", [1e9, 5e11])
def test_vast_counts_meet_the_normal_limit(n):
    pairs = Pairs.of(0.3 * n + round(n**0.5), n, 0.3 * n, n)
    a, b, c, d = pairs.cells[:, 0]
    log_ratio, error = np.log(a * d / (b * c)), np.sqrt((1 / pairs.cells).sum())
    estimate, interval = odds_ratio(pairs)
    distances = (np.log(np.concatenate([estimate, *interval])) - log_ratio) / error
    assert distances == pytest.approx([0, -1.96, 1.96], abs=1e-3)
    assert fisher_p_value(pairs) == pytest.approx([2 * stats.norm.sf(log_ratio / error)], rel=1e-3)


@given(tables(5 * 10**11))
def test_intervals_hold_their_estimates_at_any_size(pairs):
    for estimate, (lb, ub) in [(pairs.parity, parity_interval(pairs)), odds_ratio(pairs)]:
        assert 0 <= lb[0] < ub[0]
        assert np.isnan(estimate[0]) or lb[0] <= estimate[0] <= ub[0]
    assert 0 <= fisher_p_value(pairs)[0] <= 1


def test_the_score_interval_of_the_compas_example():
    interval = parity_interval(Pairs.of(656, 762, 1696, 2601))
    assert np.concatenate(interval) == pytest.approx([1.267107, 1.373133], rel=1e-6)


@pytest.mark.parametrize(("x", "n"), [([3, 9], [10, 14]), ([3, 9, 40], [10, 14, 90])])
def test_chi_squared_is_scipys_and_ignores_an_empty_group(x, n):
    expected = stats.chi2_contingency([x, np.subtract(n, x)])
    found = chi_squared(np.array([*x, 0.0]), np.array([*n, 0.0]))
    assert list(found) == pytest.approx([expected.statistic, expected.dof, expected.pvalue])


def test_holm_steps_down_and_never_falls():
    adjusted = holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9]))
    assert adjusted == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_tangos_interval_for_agrestis_approval_ratings():
    change = mean_change(np.array([86.0]), np.array([150.0]), np.array([1600.0]))
    assert change == pytest.approx((-0.04, -0.059, -0.021), abs=5e-4)


@pytest.mark.parametrize("n", [1, 50, 10**9])
def test_models_that_never_disagree_keep_an_interval(n):
    half = 1.959964**2 / (n + 1.959964**2)
    found = mean_change(np.zeros(1), np.zeros(1), np.array([float(n)]))
    assert found == pytest.approx((0, -half, half), rel=1e-5)


def test_roots_far_from_the_guess_are_found():
    cubes = np.array([-1e9, 0, 8])
    assert find_roots(lambda x: x**3 - cubes, np.ones(3), np.ones(3)) == pytest.approx(
        [-1000, 0, 2], abs=1e-8
    )
