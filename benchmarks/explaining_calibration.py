"""Whether the subgroup search and the intervals of scores and controls keep their error rates."""

import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from evenhand.analyses.analysis import Context
from evenhand.analyses.controls import Controls
from evenhand.analyses.scores import Scores
from evenhand.analyses.subgroups import Subgroups
from evenhand.pipeline.loading import parse_audit
from evenhand.rows.intake import take_in
from evenhand.rows.needs import Needs
from evenhand.store.manifest import RunParameters

GROUPS, AUDITS, SEARCHES = 8, 300, 200
DESIGNS = {
    "100 a group": {"people": 100},
    "1,000 a group": {"people": 1_000},
    "100 a group, 10 rows each": {"people": 100, "repeats": lambda rng, n: np.full(n, 10)},
    "200 a group, skewed rows": {"people": 200, "repeats": lambda rng, n: rng.geometric(0.2, n)},
    "300 a group, weighted": {"people": 300, "weighted": True},
}
SLICES = [f"c{at}" for at in range(10)]


def analysed(kinds, rows, **settings):
    """The tables of some analyses, without the rest of an audit."""
    given = {"name": "simulated", "data": "given", "positive": True, **settings}
    audit = parse_audit(given, Path("audit.yaml"), "The benchmark").audit
    analyses = [kind.of(audit) for kind in kinds]
    needs = sum((analysis.needs(audit, "audit") for analysis in analyses), Needs())
    population = take_in(rows, audit, needs).population
    parameters = RunParameters.of(audit, population.attributes, datetime.now(UTC))
    context = Context(audit, parameters, {population.model: population}, {})
    return {name: table for each in analyses for name, table in each.run(context).tables.items()}


def alike_within(person, rng):
    """Standard normal draws, half of whose variance belongs to the person."""
    return (rng.normal(size=person.max() + 1)[person] + rng.normal(size=len(person))) / np.sqrt(2)


def scored(rng, people, repeats=None, weighted=False, groups=GROUPS):
    """Group 0 is privileged. The others score lower, and have fewer outcomes than predicted."""
    person = np.arange(people * (groups + 1))
    person = person.repeat(repeats(rng, len(person))) if repeats else person
    other = person // people > 0
    skill = alike_within(person, rng) - 0.4 * other
    score, outcome, decision = expit(skill), *(ndtr(alike_within(person, rng)) for _ in range(2))
    rows = {
        "id": person,
        "group": person // people,
        "skill": skill,
        "score": score,
        "points": 100 * score,
        "actual": outcome < score * np.where(other, 0.85, 1),
        "decision": decision < expit(skill - 0.5 * other),
        "weight": rng.lognormal(0, 0.7, len(person)),
    }
    columns = {"id": "id"} if repeats else {"weight": "weight"} if weighted else {}
    return pd.DataFrame(rows), {"target": "actual", "prediction": "decision", **columns}


def true_values():
    rows, _ = scored(np.random.default_rng(1), 2_000_000, groups=1)
    first, other = (own for _, own in rows.groupby("group"))
    aucs = [roc_auc_score(own["actual"], own["score"]) for own in (first, other)]
    spread = np.sqrt((first["score"].var() + other["score"].var()) / 2)
    return {
        "mean": other["score"].mean(),
        "smd": (other["score"].mean() - first["score"].mean()) / spread,
        "auc": aucs[1],
        "auc_parity": aucs[1] / aucs[0],
        "observed_expected": 0.85,
        "calibration_parity": 0.85,
        "odds_ratio": np.exp(-0.5),
    }


def intervals(design, seed):
    """Each group's figures for probabilities, and for the same scores as points."""
    rows, columns = scored(np.random.default_rng(seed), **DESIGNS[design])
    settings = {"protected": {"group": 0}, "controls": "skill"}
    both = analysed([Scores, Controls], rows, columns=columns | {"score": "score"}, **settings)
    points = analysed([Scores], rows, columns=columns | {"score": "points"}, **settings)
    return both["score_parity"].merge(both["adjusted"], on="group"), points["score_parity"][1:]


def coverage(pool):
    truth = true_values()
    for name in DESIGNS:
        probabilities, points = zip(*pool.map(partial(intervals, name), range(AUDITS)), strict=True)
        found = {figure: covers(probabilities, figure, true) for figure, true in truth.items()}
        found["at the same score"] = covers(points, "calibration_parity", 0.85)
        met = "met" if all(0.93 <= share <= 0.97 for share in found.values()) else "MISSED"
        shares = ", ".join(f"{figure} {share:.1%}" for figure, share in found.items())
        print(f"{name}: {shares} (93-97%: {met})", flush=True)


def covers(tables, figure, true):
    table = pd.concat(tables)
    return ((table[f"{figure}_lb"] <= true) & (true <= table[f"{figure}_ub"])).mean()


def findings(seed, rate, people=20_000, repeats=1):
    """The search of three attributes and ten columns of five values, given each row's rate."""
    rng = np.random.default_rng(seed)
    sizes = {"sex": 2, "race": 4, "age": 3} | dict.fromkeys(SLICES, 5)
    rows = pd.DataFrame({name: rng.integers(0, size, people) for name, size in sizes.items()})
    rows = rows.loc[rows.index.repeat(repeats)].reset_index(names="id")
    rows["decision"] = ndtr(alike_within(rows["id"].to_numpy(), rng)) < rows.eval(rate)
    return analysed(
        [Subgroups],
        rows,
        columns={"prediction": "decision", "id": "id"},
        positive_is="good",
        protected=dict.fromkeys(["sex", "race", "age"], 0),
        search=SLICES,
    )["subgroups"]


def search(pool):
    for name, design in {
        "no gap, at a rate of 30%": {"rate": "0.3"},
        "no gap, at 3%": {"rate": "0.03"},
        "no gap, at 80%": {"rate": "0.8"},
        "a uniform gap of 0.7": {"rate": "0.3 - 0.09 * sex"},
        "the same, as rates vary by slice": {"rate": "(0.3 - 0.09 * sex) * (1 + c0 / 2)"},
        "no gap, 5 rows a person": {"rate": "0.3", "people": 4_000, "repeats": 5},
    }.items():
        # Where women's rate is lower everywhere, saying just that is no false alarm.
        true = "sex = 1" if "sex" in design["rate"] else None
        runs = pool.map(partial(findings, **design), range(SEARCHES))
        share = np.mean([(found["subgroup"] != true).any() for found in runs])
        met = "met" if share <= 0.05 else "MISSED"
        print(f"{name}: a subgroup in {share:.1%} of data sets (5%: {met})", flush=True)
    for kind, subgroup, rate, people in (
        ("who", "sex = 1 & race = 2", "0.5 - 0.2 * (sex == 1) * (race == 2)", 5_000),
        ("where", "c3 = 1 & c6 = 4", "0.5 - 0.3 * sex * (c3 == 1) * (c6 == 4)", 40_000),
    ):
        runs = pool.map(partial(findings, rate=rate, people=people), range(SEARCHES // 2))
        firsts = (found["subgroup"][found["kind"] == kind][:1].tolist() for found in runs)
        share = np.mean([first == [subgroup] for first in firsts])
        met = "met" if share >= 0.95 else "MISSED"
        print(f"a planted {kind}: first in {share:.0%} of data sets (95%: {met})", flush=True)


if __name__ == "__main__":
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=[1]) as pool:
        for benchmark in (search, coverage):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                benchmark(pool)
