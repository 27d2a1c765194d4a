"""`fit_rule` on a million distinct scores, against error-parity and plain fairlearn."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

from benchmarks.harness import best_of, peer_python, report_ratio
from evenhand import fit_rule

ROWS = 1_000_000
GROUP_SHARES = [0.45, 0.25, 0.15, 0.09, 0.04, 0.02]
MOST_OBJECTIVE_LOST = 0.001

# Costs that are inverse to the labels' shares make its objective balanced accuracy too.
ERROR_PARITY = """
import sys, timeit
import numpy as np
from error_parity import RelaxedThresholdOptimizer

rows = np.load(sys.argv[1])
scores, y, groups = rows["scores"], rows["y"], rows["groups"]

def fit():
    RelaxedThresholdOptimizer(
        predictor=lambda features: features, constraint=sys.argv[2], tolerance=0.0,
        false_pos_cost=1 / (1 - y.mean()), false_neg_cost=1 / y.mean(),
    ).fit(X=scores, y=y, group=groups)

print(min(timeit.repeat(fit, number=1, repeat=3)))
"""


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


def error_parity_seconds(scores, y, groups, constraint):
    python = peer_python("error-parity")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npz")
        np.savez(path, scores=scores, y=y, groups=groups)
        command = [python, "-c", ERROR_PARITY, path, constraint]
        return float(subprocess.check_output(command, text=True).split()[-1])


def plain_fairlearn(scores, y, groups, constraint):
    """The seconds that it takes to fit, and its probabilities."""
    optimizer = ThresholdOptimizer(
        estimator=GivenScores(),
        constraints=constraint,
        objective="balanced_accuracy_score",
        predict_method="predict",
    )
    start = time.perf_counter()
    optimizer.fit(scores[:, np.newaxis], y, sensitive_features=groups)
    seconds = time.perf_counter() - start
    return seconds, optimizer._pmf_predict(scores[:, np.newaxis], sensitive_features=groups)[:, 1]


def objective(probabilities, y, groups, constraint):
    """Balanced accuracy: over all rows for equalized odds, else each group's by its size."""
    parts = groups if constraint == "demographic_parity" else np.zeros_like(groups)
    rates = [
        np.bincount(parts, probabilities * (y == label)) / np.bincount(parts, y == label)
        for label in (0, 1)
    ]
    return np.average((rates[1] + 1 - rates[0]) / 2, weights=np.bincount(parts))


def compare(scores, y, groups, constraint):
    ours = best_of(5, lambda: fit_rule(scores, y, groups, constraint))
    peer = error_parity_seconds(scores, y, groups, constraint)
    report_ratio(f"fit_rule, {constraint}, against error-parity", ours, peer, at_most=1 / 2)
    plain, best = plain_fairlearn(scores, y, groups, constraint)
    report_ratio(f"fit_rule, {constraint}, against fairlearn", ours, plain, at_most=1 / 30)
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
