import pandas as pd
import pytest

from evenhand.analyses.strata.tables import layers_of, stratified_tests
from evenhand.policy.attributes import Attribute
from evenhand.policy.settings import Policy
from support.counts import summaries

pytestmark = pytest.mark.filterwarnings("error")

# Berkeley's 1973 admissions: men admitted and applying, then women, by department.
BERKELEY = {
    "A": ((512, 825), (89, 108)),
    "B": ((353, 560), (17, 25)),
    "C": ((120, 325), (202, 593)),
    "D": ((138, 417), (131, 375)),
    "E": ((53, 191), (94, 393)),
    "F": ((22, 373), (24, 341)),
}


@pytest.fixture
def stratified(selection):
    def run(strata):
        counts = pd.concat(
            selection({"men": men, "women": women}, stratum=name)
            for name, (men, women) in strata.items()
        )
        layers = layers_of(
            summaries(counts), {"stratum": "job"}, [Attribute("sex", ("team",), "women")]
        )
        return pd.Series(next(stratified_tests(list(layers), Policy())))

    return run


def test_berkeleys_pooled_gap_turns_around_by_department(stratified):
    row = stratified(BERKELEY)
    assert [row["statistic"], row["p_value"]] == pytest.approx([1.4269, 0.2323], abs=5e-5)
    common = row[["odds_ratio", "odds_ratio_lb", "odds_ratio_ub"]].tolist()
    assert common == pytest.approx([0.9046968, 0.7719074, 1.0603298])
    assert row["pooled_odds_ratio"] == pytest.approx(1.841, abs=5e-4)
    assert row["reversed"]
    assert row["homogeneity_p_value"] == pytest.approx(0.00207, abs=5e-6)
    assert "strata differ" in row["reason"]


def test_strata_that_compare_nobody_add_nothing(stratified):
    row = stratified(BERKELEY | {"G": ((1, 1), (0, 0)), None: ((900, 900), (0, 900))})
    assert row["statistic"] == pytest.approx(1.4269, abs=5e-5)


@pytest.mark.parametrize(
    "strata", [{"A": ((5, 9), (0, 0)), "B": ((0, 0), (2, 9))}, {None: ((5, 9), (2, 9))}]
)
def test_groups_that_share_no_stratum_have_no_test(stratified, strata):
    row = stratified(strata)
    assert pd.isna(row["p_value"])
    assert "undefined" in row["reason"]


def test_an_infinite_odds_ratio_says_why_it_has_no_interval(stratified):
    row = stratified({"A": ((9, 20), (0, 20)), "B": ((7, 20), (0, 20))})
    assert (row["odds_ratio"], row["reversed"]) == (float("inf"), False)
    assert "no interval" in row["reason"]
