"""One exact odds ratio with its interval, beside SciPy's; and counts that SciPy cannot reach."""

import numpy as np
from scipy.stats import contingency

from benchmarks.harness import best_of, report_ratio
from evenhand.statistics.exact import odds_ratio
from evenhand.statistics.pairs import Pairs

TABLE = [[45_000, 105_000], [46_000, 104_000]]


def ours(scale=1):
    (x, rest), (x0, rest0) = scale * np.array(TABLE)
    estimate, interval = odds_ratio(Pairs.of(x, x + rest, x0, x0 + rest0))
    return np.concatenate([estimate, *interval])


def main():
    theirs = []

    def scipy_odds_ratio():
        result = contingency.odds_ratio(TABLE)
        theirs.extend([result.statistic, *result.confidence_interval()])

    scipy_time = best_of(1, scipy_odds_ratio)
    np.testing.assert_allclose(ours(), theirs, rtol=1e-6)
    our_time = best_of(1, ours)
    report_ratio("odds ratio of 300,000 rows, against SciPy", our_time, scipy_time, at_most=0.001)
    report_ratio("3 billion rows, against 300,000", best_of(1, lambda: ours(10_000)), our_time)


if __name__ == "__main__":
    main()
