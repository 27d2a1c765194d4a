import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fairlearn import metrics
from fairlearn.reductions import DemographicParity, ErrorRate
from hypothesis import given
from hypothesis import strategies as st

from evenhand import RefusedError
from evenhand.audit_file.study import ModelSettings
from evenhand.modeling.alternatives.candidates import reweighing_gains
from evenhand.modeling.alternatives.choice import Disparities
from evenhand.modeling.alternatives.reduction import Lagrangian
from evenhand.modeling.alternatives.search import prepare_search
from evenhand.modeling.sample import Sample
from evenhand.modeling.training import Examples, cutoff_selecting, train
from evenhand.policy.settings import Policy
from evenhand.rules.arguments import as_groups
from support.borrowers import SMALL_GRIDS, borrowers


def searched(people, estimator="logistic_regression", features=None, ids=None, **policy):
    policy = {"max_accuracy_loss": 0.05} | policy
    features = features or ["income", "district", "noise"]
    actual, groups = people["repaid"].to_numpy() == 1, people["group"].to_numpy()
    sample = Sample.of(actual, groups, ids)
    settings = ModelSettings(
        features=features, estimator=estimator, grid=SMALL_GRIDS[estimator], cv=2, balance=False
    )
    training = train(sample, pa.table(people[features]), settings, seed=0, with_mitigation=True)
    return prepare_search(sample, training, Policy(**policy), protected=["group"]).run()


def on_new_people(tried, **kind):
    people = borrowers(40_000, seed=1, **kind)
    predicted = tried.model.cutoff.decide(tried.model.scores(pa.table(people)))
    return people["repaid"], predicted, people["group"]


def ratio(metric, actual, predicted, groups):
    among = {"selection": actual >= 0, "true positive": actual == 1, "false positive": actual == 0}
    rates = pd.Series(predicted)[among[metric]].groupby(groups).mean()
    return rates.min() / rates.max()


@pytest.mark.parametrize("estimator", SMALL_GRIDS)
def test_every_estimator_gets_inside_the_band_for_new_people_at_the_same_share(estimator):
    found = searched(borrowers(), estimator)
    before, after = on_new_people(found.candidates[0]), on_new_people(found.choice.chosen)
    assert ratio("selection", *before) < 0.6
    assert ratio("selection", *after) > 0.8
    assert after[1].mean() == pytest.approx(before[1].mean(), abs=0.04)
    assert np.mean(after[0] == after[1]) > np.mean(before[0] == before[1]) - 0.06


def test_three_groups_get_inside_the_band():
    found = searched(borrowers(24_000, groups="abc"))
    before, after = (
        on_new_people(f, groups="abc") for f in (found.candidates[0], found.choice.chosen)
    )
    assert ratio("selection", *before) < 0.6 < 0.8 < ratio("selection", *after)


def test_equalized_odds_gets_both_error_rates_inside_the_band():
    found = searched(borrowers(40_000), metrics="eo")
    before, after = on_new_people(found.candidates[0]), on_new_people(found.choice.chosen)
    assert ratio("false positive", *before) < 0.6
    assert ratio("false positive", *after) > 0.8
    assert ratio("true positive", *after) > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_with_no_gap_the_baseline_is_kept(seed):
    found = searched(borrowers(4000, seed=seed, gap=0))
    assert found.choice.chosen is found.candidates[0]


def test_every_kind_of_candidate_is_tried_and_none_reads_the_group():
    found = searched(borrowers(), features=["income", "district", "group"])
    _, *others = (tried.candidate for tried in found.candidates)
    assert {c.approach for c in others} == {"unaware", "without_feature", "reweighing", "reduction"}
    assert {c.setting for c in others if c.approach == "without_feature"} == {"income", "district"}
    assert not any("group" in tried.model.feature_names for tried in found.candidates[1:])
    assert next(iter(found.proxies)) == "district"
    with pytest.raises(RefusedError, match="every feature is a protected column"):
        searched(borrowers(), features=["group"])


def test_a_lottery_is_no_remedy():
    people = borrowers()
    people["income"] += 3 * (people["group"] == "a")
    people["repaid"] = (people["income"] > 1.5).astype(int)
    found = searched(people, features=["income", "noise"])
    assert "income" in [tried.candidate.setting for tried in found.candidates]
    assert "income" in found.choice.chosen.model.feature_names
    assert not found.choice.is_safe


def test_copies_of_a_few_people_are_no_evidence_of_a_gap():
    people = borrowers(120, gap=0.3).loc[np.arange(120).repeat(50)]
    found = searched(people, ids=people.index.to_numpy())
    assert found.choice.chosen is found.candidates[0]


def test_reweighing_gives_each_cell_its_expected_over_its_observed_size():
    # Four of five men and two of five women are positive, where three of each are expected.
    groups = as_groups(list("mmmmmfffff"), 10)
    actual = np.array([1, 1, 1, 1, 0, 0, 0, 1, 0, 1], dtype=bool)
    gains = reweighing_gains(Examples((), np.empty((10, 0)), actual, groups))
    np.testing.assert_allclose(gains[1:], [[-0.67, 1.5], [-2, 0.75]], atol=0.005)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")
def test_the_gains_are_fairlearns_costs_on_the_whole_rows():
    sizes = np.array([[0, 0], [30, 10], [25, 35]])
    cells = np.repeat(np.arange(4), sizes[1:].ravel())
    error, parity = ErrorRate(), DemographicParity()
    for moment in error, parity:
        moment.load_data(cells[:, None], cells % 2, sensitive_features=cells // 2)
    multipliers = pd.Series(0.0, index=parity.index)
    multipliers["-", "all", 0] = 0.5 * 0.4
    expected = error.signed_weights() + parity.signed_weights(multipliers)
    gains = Lagrangian(sizes, np.ones(2, bool), ("pp",)).gains(np.array([[0.5, 0]]))
    np.testing.assert_allclose(gains[1:].ravel()[cells], expected)


def test_parity_is_fairlearns_ratio():
    random = np.random.default_rng(0)
    groups, actual, predicted = random.integers([3, 2, 2], size=(500, 3)).T
    confusion = np.bincount(6 * groups + 2 * actual + predicted, minlength=18).reshape(3, 3, 2)
    for codes, theirs in [
        (("pp",), metrics.demographic_parity_ratio),
        (("tprp", "fprp"), metrics.equalized_odds_ratio),
    ]:
        expected = theirs(actual, predicted, sensitive_features=groups)
        assert Disparities.of(confusion, codes).parity == pytest.approx(expected)


@given(st.lists(st.integers(0, 10), min_size=1, max_size=30), st.floats(0, 1))
def test_no_cut_off_comes_nearer_to_the_share(tenths, share):
    scores = np.array(tenths) / 10
    nearest = min(abs(np.mean(scores > cut) - share) for cut in [-1, *scores])
    found = np.mean(cutoff_selecting(scores, share).decide(scores))
    assert abs(found - share) == pytest.approx(nearest)
