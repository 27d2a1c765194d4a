"""Whether the parity interval and the verdicts keep their stated error rates."""

import numpy as np
from scipy.stats import binom

from evenhand.policy.equivalence import equivalence_test
from evenhand.policy.settings import Policy
from evenhand.statistics.exact import fisher_p_value
from evenhand.statistics.intervals import parity_interval, rate_interval
from evenhand.statistics.pairs import Pairs, divide

SIZES = [(20, 30), (50, 50), (100, 100), (500, 500), (100, 2_000), (2_000, 100)]
RUNS = 4_000


def coverage(n, n0, rate=0.3):
    """The exact chances that the score and the fixed interval hold a true parity of 1."""
    likely = (np.arange(binom.ppf(1e-9, m, rate), binom.isf(1e-9, m, rate) + 1) for m in (n, n0))
    x, x0 = (grid.ravel() for grid in np.meshgrid(*likely))
    pairs, chance = Pairs.of(x, n, x0, n0), binom.pmf(x, n, rate) * binom.pmf(x0, n0, rate)
    fixed = divide(rate_interval(pairs.x, pairs.n), x0 / n0)
    return [chance[(lb <= 1) & (ub >= 1)].sum() for lb, ub in (parity_interval(pairs), fixed)]


def verdict_shares(n, n0, rate, parity, groups, rng):
    """How often a run fails, and passes, when every group's true parity is `parity`."""
    x = rng.binomial(n, rate * parity, (RUNS, groups))
    runs = Pairs.of(x, n, rng.binomial(n0, rate, (RUNS, 1)), n0)
    p_values = fisher_p_value(Pairs.of(x.ravel(), n, runs.x0.ravel(), n0)).reshape(x.shape)
    policy, rows = Policy(), groups * n + n0
    verdicts = np.array(
        [equivalence_test(runs[i], p_values[i], policy, rows).verdict for i in range(RUNS)]
    )
    return (verdicts == "fail").any(axis=1).mean(), (verdicts == "pass").all(axis=1).mean()


def main():
    for n, n0 in SIZES:
        score, fixed = coverage(n, n0)
        met = "met" if 0.93 <= score <= 0.97 else "MISSED"
        print(f"{n} against {n0}: score covers {score:.1%} (93-97%: {met}), fixed {fixed:.1%}")
    rng = np.random.default_rng(0)
    for rate in (0.3, 0.02):
        for groups in (1, 5):
            shares = [
                verdict_shares(n, n0, rate, edge, groups, rng)
                for n, n0 in [(20, 30), (500, 500), (2_000, 100), (20_000, 20_000)]
                for edge in Policy().band
            ]
            failed, passed = np.max(shares, axis=0)
            print(
                f"on the band's edge, rate {rate:.0%}, {groups} groups: at worst {failed:.1%} of "
                f"runs fail (5%: {'met' if failed <= 0.05 else 'MISSED'}), {passed:.1%} pass",
                flush=True,
            )


if __name__ == "__main__":
    main()
