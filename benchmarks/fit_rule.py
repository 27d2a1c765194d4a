"""`fit_rule` on a million distinct scores, against error-parity's time and fairlearn's optimum."""

import tempfile
from pathlib import Path

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

from benchmarks.harness import peer, report_ratio, side_by_side
from evenhand import fit_rule

ROWS = 1_000_000
GROUP_SHARES = [0.45, 0.25, 0.15, 0.09, 0.04, 0.02]
MOST_OBJECTIVE_LOST = 0.001


class GivenScores(BaseEstimator):
    def fit(self, features, y):
        self.fitted_ = True
        return self

    def predict(self, features):
        return features[:, 0]


def scored_rows():
    """Groups that differ in size, in their share of positives, and in how well they are scored."""
    random = np.random.default_rng(0)
    groups = random.choice(len(GROUP_SHARES), ROWS, p=GROUP_SHARES)
    y = (random.random(ROWS) < 0.45 - 0.04 * groups).astype(int)
    scores = 1 / (1 + np.exp(-random.normal(y * (1.6 - 0.1 * groups) - 0.15 * groups)))
    return scores, y, groups


def plain_fairlearn(scores, y, groups, constraint):
    """Its probabilities."""
    optimizer = ThresholdOptimizer(
        estimator=GivenScores(),
        constraints=constraint,
        objective="balanced_accuracy_score",
        predict_method="predict",
    )
    optimizer.fit(scores[:, np.newaxis], y, sensitive_features=groups)
    return optimizer._pmf_predict(scores[:, np.newaxis], sensitive_features=groups)[:, 1]


def objective(probabilities, y, groups, constraint):
    """Balanced accuracy: over all rows for equalized odds, else each group's by its size."""
    parts = groups if constraint == "demographic_parity" else np.zeros_like(groups)
    rates = [
        np.bincount(parts, probabilities * (y == label)) / np.bincount(parts, y == label)
        for label in (0, 1)
    ]
    return np.average((rates[1] + 1 - rates[0]) / 2, weights=np.bincount(parts))


def compare(scores, y, groups, constraint):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "rows.npz"), scores=scores, y=y, groups=groups)
        with peer("error-parity", "thresholds.py", path, constraint) as theirs:
            seconds = side_by_side(lambda: fit_rule(scores, y, groups, constraint), theirs)
    report_ratio(f"fit_rule, {constraint}, against error-parity", *seconds, at_most=1 / 2)
    best = plain_fairlearn(scores, y, groups, constraint)
    found = fit_rule(scores, y, groups, constraint).probabilities(scores, groups)
    gap = abs(objective(best, y, groups, constraint) - objective(found, y, groups, constraint))
    outcome = "met" if gap <= MOST_OBJECTIVE_LOST else "MISSED"
    print(f"  objective within {gap:.1e} of fairlearn's (goal {MOST_OBJECTIVE_LOST}: {outcome})")


def main():
    rows = scored_rows()
    for constraint in ("equalized_odds", "demographic_parity"):
        compare(*rows, constraint)


if __name__ == "__main__":
    main()
