"""Fit error-parity's thresholds, once for each line of input."""

import sys

import numpy as np
from error_parity import RelaxedThresholdOptimizer

_, path, constraint = sys.argv[1:]
rows = np.load(path)
scores, y, groups = rows["scores"], rows["y"], rows["groups"]

for _ in sys.stdin:
    # Costs that are inverse to the labels' shares make its objective balanced accuracy too.
    RelaxedThresholdOptimizer(
        predictor=lambda features: features,
        constraint=constraint,
        tolerance=0.0,
        false_pos_cost=1 / (1 - y.mean()),
        false_neg_cost=1 / y.mean(),
    ).fit(X=scores, y=y, group=groups)
    print("done", flush=True)
