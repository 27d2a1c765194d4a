import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evenhand.statistics.pairs import Pairs
from evenhand.statistics.posterior import (
    log_odds_ratio_density,
    odds_ratio_posterior,
    pair_log_bayes_factor,
    parity_posterior,
    rate_posterior,
)
from support.shared import shared

pytestmark = pytest.mark.filterwarnings("error")


def figures(pairs, prior, level, side):
    return np.concatenate(
        [
            *rate_posterior(pairs.x, pairs.n, prior, level, side)[:3],
            *parity_posterior(pairs, prior, level, side)[1:3],
            *odds_ratio_posterior(pairs, prior, level, side)[:3],
            pair_log_bayes_factor(pairs, prior, side),
        ]
    )


def test_every_reference_pair():
    for row in pd.read_csv(shared("reference/bayesian_pairs.csv")).itertuples(index=False):
        found = figures(Pairs.of(*row[:4]), row.prior, row.conf_level, row.alternative)
        np.testing.assert_allclose(found, np.nan_to_num(row[7:], posinf=np.inf), rtol=1e-6)


def test_the_compas_example():
    expected = [0.85995, 0.83782, 0.87913, 1.27384, 1.36263, 3.21517, 2.72246, 3.93339, 64.30048]
    found = figures(Pairs.of(656, 762, 1696, 2601), 2, 0.9, "two.sided")
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("counts", [(0, 1, 1, 1), (9, 9, 40, 40), (3, 7, 9_000, 10_000)])
@pytest.mark.parametrize("prior", [1, 1.5, 30])
def test_quantiles_and_odds_agree_with_sampling(counts, prior):
    pairs, rng = Pairs.of(*counts), np.random.default_rng(0)
    a, b, a0, b0 = pairs.cells[:, 0] + prior
    rate, rate0 = rng.beta(a, b, 100_000), rng.beta(a0, b0, 100_000)
    for posterior, draws in [
        (parity_posterior, rate / rate0),
        (odds_ratio_posterior, rate * (1 - rate0) / (rate0 * (1 - rate))),
    ]:
        below = [np.mean(draws < q) for q in posterior(pairs, prior, 0.9, "two.sided")[1:]]
        assert below == pytest.approx([0.05, 0.95, 0.5], abs=0.006)
    chance = stats.logistic.cdf(pair_log_bayes_factor(pairs, prior, "greater"))
    assert chance == pytest.approx([np.mean(rate > rate0)], abs=0.006)


def test_a_one_sided_factor_past_any_float_is_althams_hypergeometric_tail():
    n, x, x0 = 20_000, 15_000, 5_000
    tail = stats.hypergeom.logsf(x, 2 * n + 2, x + x0 + 1, n + 1)
    assert tail < -5000
    assert pair_log_bayes_factor(Pairs.of(x, n, x0, n), 1, "less") == pytest.approx([tail])


@pytest.mark.parametrize("counts", [(0, 0, 0, 0), (10, 10, 0, 10), (30, 100, 400, 900)])
def test_the_density_has_an_area_of_one(counts):
    at = np.linspace(-30, 30, 1201)
    assert np.trapezoid(log_odds_ratio_density(Pairs.of(*counts), 1, at), at) == pytest.approx(1)
