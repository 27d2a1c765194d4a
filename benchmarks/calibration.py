"""Whether the parity interval and the verdicts keep their stated error rates."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import binom

import evenhand
from evenhand.analyses.amounts.regression import Regression
from evenhand.analyses.controls.regressors import Control
from evenhand.policy.attributes import Attribute
from evenhand.policy.comparisons import Comparisons, rates_of
from evenhand.policy.family import judge_family
from evenhand.policy.settings import Policy
from evenhand.rows.rows import Rows
from evenhand.statistics.estimates import Means
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.intervals import parity_interval, rate_interval
from evenhand.statistics.metrics import CELLS, METRICS
from evenhand.statistics.pairs import Pairs, divide
from tests.support import damage

RUNS, RATE = 2_000, 0.3
AMOUNT_RUNS = 4_000
SIZES = [(20, 30), (50, 50), (100, 100), (500, 500), (100, 2_000), (2_000, 100)]
rng = np.random.default_rng(0)
DESIGNS = {
    "30 rows each": lambda people: (np.full(people, 30), None),
    "skewed rows": lambda people: (np.ceil(rng.lognormal(1.5, 1, people)).astype(int), None),
    "weights": lambda people: (np.ones(people, int), rng.lognormal(0, 0.8, people)),
}
AMOUNTS = {
    "normal": lambda people: rng.normal(50, 15, people),
    "log-normal": lambda people: rng.lognormal(3.5, 0.8, people),
}


def exact_coverage(n, n0):
    """The chances that the score and the fixed interval hold a true parity of 1."""
    likely = (np.arange(binom.ppf(1e-9, m, RATE), binom.isf(1e-9, m, RATE) + 1) for m in (n, n0))
    x, x0 = (grid.ravel() for grid in np.meshgrid(*likely))
    pairs, chance = Pairs.of(x, n, x0, n0), binom.pmf(x, n, RATE) * binom.pmf(x0, n0, RATE)
    fixed = divide(rate_interval(pairs.x, pairs.n), x0 / n0)
    return [chance[(lb <= 1) & (ub >= 1)].sum() for lb, ub in (parity_interval(pairs), fixed)]


def design_coverage(design, size):
    """With the design declared and with it left out. Each run is a stratum of one audit."""
    rows_each, weights = DESIGNS[design](RUNS * 2 * size)
    person = np.repeat(np.arange(len(rows_each)), rows_each)
    chance = rng.beta(RATE, 1 - RATE, len(rows_each))  # One person's rows correlate by a half.
    rows = pd.DataFrame({"id": person, "run": person // (2 * size), "group": person % 2})
    rows["selected"] = rng.random(len(person)) < chance[person]
    declared = {"id": "id"} if weights is None else {"weight": "weight"}
    if weights is not None:
        rows["weight"] = weights
    for columns in (declared, {}):
        tests = evenhand.audit(
            rows,
            columns={"prediction": "selected", **columns},
            positive=True,
            protected={"group": 0},
            strata="run",
        ).table("by_stratum")
        tests = tests[tests["group"] == "1"]
        yield ((tests["parity_lb"] <= 1) & (tests["parity_ub"] >= 1)).mean()


def verdicts(x, n, policy):
    """Of one family of tests. `x` has a row for each stratum, the privileged group first."""
    strata, groups = x.shape
    cells = np.zeros((x.size, len(CELLS)))
    cells[:, CELLS.index("tp")], cells[:, CELLS.index("tn")] = x.ravel(), (n - x).ravel()
    names = [str(group) for group in range(groups)] * strata
    block = rates_of(
        Attribute(name="group", columns=("group",), privileged="0"),
        GroupStats(names, cells, np.zeros(len(CELLS))),
        METRICS["pp"],
        np.arange(x.size) // groups * groups,
    )
    rows = Comparisons.joined([block], policy.conf_level)
    return judge_family(rows, policy, cells.sum(), None).found


def shares(size, rates, policy=Policy()):  # noqa: B008
    """The shares of runs that fail as `likely`, that fail as `shown`, and that pass every test."""
    outcomes = []
    for x in rng.binomial(size, rates, (RUNS, 1, len(rates))):
        found = verdicts(x, size, policy)
        evidence, passes = found.evidence, (found.verdict == "pass").all()
        outcomes.append([evidence.astype(bool).any(), (evidence == "shown").any(), passes])
    return np.mean(outcomes, axis=0)


def fails_with_every_family(groups, strata, size=300):
    """Whole audits of equal rates, with strata, a control and twenty small groups."""
    group = np.append(np.repeat(np.arange(groups), size), groups + np.arange(200) // 10)
    fails = 0
    for _ in range(RUNS // 4):
        rows = pd.DataFrame({"group": group, "job": rng.integers(strata, size=len(group))})
        rows["skill"], rows["selected"] = rng.normal(size=len(rows)), rng.random(len(rows)) < RATE
        fails += (
            evenhand.audit(
                rows,
                columns={"prediction": "selected"},
                positive=True,
                positive_is="good",
                protected={"group": 0},
                strata="job",
                controls="skill",
                mask_below=0,
            ).verdict
            == "fail"
        )
    return fails / (RUNS // 4)


def amounts(size, draw):
    """Coverage of a true parity of 1, with each run a stratum; and the share of runs that fail."""
    rows = pd.DataFrame({"run": np.arange(AMOUNT_RUNS * 2 * size) // (2 * size)})
    rows["group"], rows["pay"] = rows.index % 2, draw(len(rows))
    settings = {"columns": {"amount": "pay"}, "more_is": "good", "protected": {"group": 0}}
    tests = evenhand.audit(rows, strata="run", mask_below=0, **settings).table("by_stratum")
    return covers_and_fails(tests[tests["group"] == "1"])


def adjusted_amounts(size, draw):
    """The same after two controls, on which the groups differ. The regression is called alone."""
    attribute, group = Attribute("group", ("group",), "0"), np.arange(2 * size) % 2
    rows, found = Rows(pd.DataFrame({"group": ["0", "1"]}), {"cell": group}), []
    for _ in range(AMOUNT_RUNS):
        job, tenure = rng.binomial(9, 0.4 + 0.2 * group), rng.random(2 * size)
        pay = draw(2 * size) + 3 * job + 5 * tenure
        controls = [Control("job", job), Control("tenure", tenure)]
        fit = Regression(rows, pay, attribute, controls, [each.regressor() for each in controls])
        summary = fit.summary(0)
        value, level = (np.bincount(group, each) / size for each in (pay, fit.level()))
        errors = Means.independent(level, abs(np.ravel(summary["loadings"])), summary["df"])
        gap = replace(errors, value=value).against(np.array([1]), np.array([0]))
        found.append(np.ravel([gap.parity, *gap.interval(0.95), gap.p_value()]))
    columns = ["parity", "parity_lb", "parity_ub", "p_value"]
    return covers_and_fails(pd.DataFrame(found, columns=columns))


def covers_and_fails(tests):
    """A run of two groups has one test, so its p needs no correction."""
    fails = (tests["p_value"] < 0.05) & ~tests["parity"].between(0.95, 1 / 0.95)
    return ((tests["parity_lb"] <= 1) & (tests["parity_ub"] >= 1)).mean(), fails.mean()


def calibrate_amounts():
    for (name, draw), size, measure in product(
        AMOUNTS.items(), (100, 1_000), (amounts, adjusted_amounts)
    ):
        covers, fails = measure(size, draw)
        line = f"{measure.__name__}, {name}, {size} a group: covers {covers:.1%}, {fails:.1%} fail"
        report(line, met=0.93 <= covers <= 0.97 and fails <= 0.05)


def earned_passes():
    unfair = Counter(damage.damaged(seed).verdict() for seed in range(RUNS))
    report(f"unfair and damaged: {dict(unfair)}", met=not unfair["pass"])
    seeds = [seed for seed in range(RUNS // 2) if damage.applicants(seed).verdict() == "pass"]
    passes = np.mean([damage.with_random_holes(seed).verdict() == "pass" for seed in seeds])
    report(
        f"fair, with holes at random: {passes:.1%} of {len(seeds):,} still pass", met=passes >= 0.95
    )


def report(line, *, met):
    print(f"{line} ({'met' if met else 'MISSED'})", flush=True)


def main():
    earned_passes()
    calibrate_amounts()
    for n, n0 in SIZES:
        score, fixed = exact_coverage(n, n0)
        line = f"{n} against {n0}: score covers {score:.1%}, fixed {fixed:.1%}"
        report(line, met=0.93 <= score <= 0.97)
    for design in DESIGNS:
        for size in (20, 60, 200):
            declared, left_out = design_coverage(design, size)
            line = (
                f"{design}, {size} people a group: covers {declared:.1%}; left out {left_out:.1%}"
            )
            report(line, met=0.93 <= declared <= 0.97)
    for groups in (2, 6, 40):
        fails = [shares(size, [RATE] * groups)[0] for size in (100, 300, 1_000)]
        sizes = ", ".join(f"{share:.1%}" for share in fails)
        report(
            f"equal rates, {groups} groups of 100, 300, 1,000: {sizes} fail", met=max(fails) <= 0.05
        )
    for groups, strata in [(2, 5), (2, 20), (6, 5)]:
        fails = fails_with_every_family(groups, strata)
        report(f"equal rates, {groups} groups, {strata} strata: {fails:.1%} fail", met=fails <= 0.1)
    for parity in (0.9, 0.85, 0.7, 0.5):
        for size in (100, 300, 1_000):
            likely, shown, _ = shares(size, [RATE, RATE * parity])
            print(f"parity {parity}, {size} a group: likely fails {likely:.1%}, shown {shown:.1%}")
    for rate in (RATE, 0.02):
        passes = max(
            shares(size, [rate, rate * edge])[2]
            for size in (2_000, 20_000)
            for edge in Policy().band
        )
        report(f"on the band's edge, rate {rate:.0%}: {passes:.1%} pass", met=passes <= 0.05)


if __name__ == "__main__":
    main()
