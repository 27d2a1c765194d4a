from functools import reduce

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from evenhand.statistics.auc import auc_edges, auc_of_categories, auc_of_numbers, delong
from evenhand.statistics.sketch import Sample, round_thresholds


def test_hanley_and_mcneils_ratings_of_ct_images():
    """Their AUC is .893, with a standard error of .032 that counts ties a little differently."""
    normal, abnormal = np.array([33.0, 6, 6, 11, 2]), np.array([3.0, 2, 2, 11, 33])
    found = delong(normal, abnormal)
    assert round(found.auc, 3) == 0.893
    scores = np.arange(5)
    pairs = np.sign(
        scores.repeat(abnormal.astype(int))[:, None] - scores.repeat(normal.astype(int))
    )
    pairs = (pairs + 1) / 2
    variance = pairs.mean(axis=0).var(ddof=1) / 58 + pairs.mean(axis=1).var(ddof=1) / 51
    assert found.se == pytest.approx(variance**0.5)
    assert found.se == pytest.approx(0.032, abs=0.002)


SHAPES = {
    "piled up at both ends": lambda z: 100 / (1 + np.exp(-12 * z)),
    "a narrow cluster among outliers": lambda z: np.where(np.abs(z) > 2, 1e9 * z, 700 + z / 1e6),
    "mostly zero": lambda z: np.maximum(z - 0.5, 0),
    "over 100 powers of ten": lambda z: 10 ** (12 * z),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rate", [0.5, 0.0005])
def test_the_histogram_keeps_the_auc_whatever_the_scores_shape(shape, rate):
    rng = np.random.default_rng(0)
    y = rng.random(120_000) < rate
    scores = SHAPES[shape](rng.normal(size=len(y)) + y / 2)
    in_sorted_batches = [np.array_split(np.sort(scores[y == label]), 7) for label in (False, True)]
    sketches = [reduce(Sample.pooled, map(Sample.of, batches)) for batches in in_sorted_batches]
    edges = auc_edges(*sketches)
    found = delong(*(Sample.of(scores[y == label]).histogram(edges) for label in (False, True)))
    assert len(edges) <= 4_096
    assert found.auc == pytest.approx(roc_auc_score(y, scores), abs=2e-5)


def test_a_number_is_a_proxy_in_either_direction_and_by_being_missing():
    low, high = Sample.of(np.array([1.0, 2, 3, 4])), Sample.of(np.array([3.0, 4, 5, 6]))
    assert auc_of_numbers(low, high, (0, 0)) == auc_of_numbers(high, low, (0, 0)) == 0.875
    assert auc_of_numbers(low, low, (0, 4)) == 0.75


def test_many_small_categories_are_no_proxy_by_chance():
    rng = np.random.default_rng(0)
    found = [
        auc_of_categories(*(rng.multinomial(n, [0.01] * 100).astype(float) for n in (500, 40)))
        for _ in range(50)
    ]
    assert np.mean(found) < 0.55
    assert auc_of_categories(np.array([80.0, 20]), np.array([10.0, 40])) == pytest.approx(0.8)


def test_thresholds_are_round_and_part_tied_scores():
    scores = np.random.default_rng(0).random(50_000)
    assert round_thresholds(Sample.of(scores).sketch(), 10).tolist() == [
        tenth / 10 for tenth in range(1, 10)
    ]
    mostly_zero = np.where(scores < 0.9, 0, scores)
    assert round_thresholds(Sample.of(mostly_zero).sketch(), 10).tolist() == [0.5]
