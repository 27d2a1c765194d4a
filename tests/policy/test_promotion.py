from types import SimpleNamespace

import pandas as pd
import pytest

from evenhand.policy import promotion
from evenhand.policy.attributes import EVERYONE
from evenhand.policy.settings import Policy
from evenhand.policy.summaries import JOINT_CELLS, group_stats

pytestmark = pytest.mark.filterwarnings("error")


def decide_promotion(counts, verdict, policy):
    everyone = None if counts is None else group_stats(counts, EVERYONE, cells=JOINT_CELLS)
    judgement = SimpleNamespace(verdict=verdict, accepted=[])
    return promotion.decide_promotion(everyone, judgement, {}, policy)


def joint(positives, negatives, unlabelled=0):
    """Each class's people whom both models, the champion, the candidate and neither get right."""
    right = [(True, True), (True, False), (False, True), (False, False)]
    rows = [
        (actual, actual == champion, actual == candidate, n)
        for actual, people in ((True, positives), (False, negatives))
        for (champion, candidate), n in zip(right, people, strict=True)
    ]
    columns = ["actual", "predicted", "candidate_predicted", "n"]
    table = pd.DataFrame([*rows, (None, True, True, unlabelled)], columns=columns)
    return table.astype({"actual": "boolean"}).query("n > 0")


BETTER, SAME, NOBODY = (700, 20, 80, 200), (800, 0, 0, 200), (0, 0, 0, 0)


@pytest.mark.parametrize(
    ("counts", "verdict", "decision"),
    [
        (joint(BETTER, BETTER), "pass", "promote"),
        (joint(BETTER, BETTER), "fail", "block"),
        (joint(BETTER, BETTER), "inconclusive", "inconclusive"),
        (joint(SAME, SAME), "pass", "promote"),
        (joint((20, 0, 0, 5), (20, 0, 0, 5)), "pass", "inconclusive"),
        (joint((700, 80, 20, 200), SAME), "inconclusive", "block"),
        (joint((0, 50, 0, 0), (0, 50, 0, 0)), "pass", "block"),
        (joint((0, 0, 50, 0), (0, 0, 50, 0)), "pass", "promote"),
        (joint(BETTER, NOBODY), "pass", "inconclusive"),
        (joint(NOBODY, NOBODY, unlabelled=500), "pass", "inconclusive"),
        (joint(NOBODY, NOBODY, unlabelled=500), "fail", "block"),
        (joint(BETTER, BETTER, unlabelled=2000), "pass", "inconclusive"),
        (None, "pass", "promote"),
        (None, "inconclusive", "inconclusive"),
        (None, "fail", "block"),
    ],
)
def test_decisions(counts, verdict, decision):
    assert decide_promotion(counts, verdict, Policy()).decision == decision


def test_a_model_that_gives_up_on_the_rare_class_is_blocked():
    promotion = decide_promotion(joint((0, 80, 0, 20), (9000, 0, 900, 0)), "pass", Policy())
    assert (promotion.accuracy.champion, promotion.accuracy.candidate) == (0.908, 0.99)
    assert promotion.balanced_accuracy.champion == pytest.approx((0.8 + 9000 / 9900) / 2)
    assert promotion.balanced_accuracy.candidate == 0.5
    assert promotion.decision == "block"
    assert promotion.reasons[0].startswith("Balanced accuracy")


def test_with_many_rows_the_balanced_interval_is_walds():
    people = (70_000, 2_000, 8_000, 20_000)
    change = decide_promotion(joint(people, people), "pass", Policy()).balanced_accuracy
    half = 1.96 * ((0.1 - 0.06**2) / 100_000 / 2) ** 0.5
    assert (change.lb, change.ub) == pytest.approx((0.06 - half, 0.06 + half), abs=3e-5)
