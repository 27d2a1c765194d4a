import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evenhand import RefusedError, improvement
from evenhand.statistics.improvement import corrected_p_value
from support.shared import shared


def pilot_study(constraint, measure):
    runs = pd.read_csv(shared(f"data/pilot_paper_runs_{constraint}.csv"))
    name = f"{constraint} {measure}".replace("_", " ").title()
    return improvement(runs[f"{name} Before"], runs[f"{name} After"])


@pytest.mark.parametrize(
    ("constraint", "percent", "t", "p_value", "ratio_percent"),
    [
        ("demographic_parity", 88.31, 30.59, "1.79e-37", 87.34),
        ("equalized_odds", 54.26, 6.43, "2.66e-08", 52.51),
    ],
)
def test_the_pilot_studys_published_figures(constraint, percent, t, p_value, ratio_percent):
    gap, ratio = pilot_study(constraint, "difference"), pilot_study(constraint, "ratio")
    assert (round(gap.percent, 2), round(gap.t, 2), gap.df) == (percent, t, 58)
    assert f"{gap.p_value:.2e}" == p_value
    assert round(ratio.percent, 2) == ratio_percent
    assert (gap.direction, ratio.direction) == ("fell", "rose")


def test_students_sleep_data():
    first = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
    second = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    change = improvement(first, second)
    assert (round(change.t, 4), change.df, round(change.p_value, 5)) == (-1.8608, 18, 0.07919)
    paired = corrected_p_value(np.subtract(second, first), measured_per_other=0)
    assert round(paired, 6) == 0.002833


@pytest.mark.parametrize("seed", range(5))
def test_unequal_numbers_of_runs_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    before, after = random.random(7), random.random(19)
    expected, change = stats.ttest_ind(before, after), improvement(before, after)
    assert (change.t, change.p_value) == pytest.approx((expected.statistic, expected.pvalue))


def test_the_correction_widens_the_paired_test():
    changes = np.random.default_rng(0).normal(0.1, 0.1, 30)
    t = stats.ttest_1samp(changes, 0).statistic / math.sqrt(1 + 30 / 3)
    assert corrected_p_value(changes, 1 / 3) == pytest.approx(2 * stats.t.sf(t, 29))


def test_undefined_figures_say_why():
    from_zero, constant = improvement([0, 0], [0.1, 0.2]), improvement([0.1] * 3, [0.3] * 3)
    assert math.isnan(from_zero.percent)
    assert "mean before is 0" in from_zero.reason
    assert math.isnan(constant.p_value)
    assert "do not vary" in constant.reason


@pytest.mark.parametrize("before", [[], [1], 3, ["a", "b"], [1, math.nan], [[1, 2], [3, 4]]])
def test_unusable_runs_are_refused(before):
    with pytest.raises(RefusedError, match="`before` must be"):
        improvement(before, [1, 2])
