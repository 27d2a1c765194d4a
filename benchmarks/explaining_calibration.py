"""Whether the subgroup search and the intervals of scores and controls keep their error rates."""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from sklearn.metrics import roc_auc_score

import evenhand

GROUPS, AUDITS, SEARCHES = 8, 400, 200
DESIGNS = {
    "100 a group": {"people": 100},
    "1,000 a group": {"people": 1_000},
    "100 a group, 10 rows each": {"people": 100, "repeats": lambda rng, n: np.full(n, 10)},
    "200 a group, skewed rows": {"people": 200, "repeats": lambda rng, n: rng.geometric(0.2, n)},
    "300 a group, weighted": {"people": 300, "weighted": True},
}
SLICES = [f"c{at}" for at in range(10)]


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


def coverage():
    truth = true_values()
    for name, design in DESIGNS.items():
        rng, probabilities, points = np.random.default_rng(0), [], []
        settings = {"positive": True, "protected": {"group": 0}}
        for _ in range(AUDITS):
            rows, columns = scored(rng, **design)
            result = evenhand.audit(
                rows, columns=columns | {"score": "score"}, controls="skill", **settings
            )
            both = result.table("score_parity").merge(result.table("adjusted"), on="group")
            probabilities.append(both)
            result = evenhand.audit(rows, columns=columns | {"score": "points"}, **settings)
            points.append(result.table("score_parity")[1:])
        found = {figure: covers(probabilities, figure, true) for figure, true in truth.items()}
        found["at the same score"] = covers(points, "calibration_parity", 0.85)
        met = "met" if all(0.93 <= share <= 0.97 for share in found.values()) else "MISSED"
        shares = ", ".join(f"{figure} {share:.1%}" for figure, share in found.items())
        print(f"{name}: {shares} (93-97%: {met})", flush=True)


def covers(tables, figure, true):
    table = pd.concat(tables)
    return ((table[f"{figure}_lb"] <= true) & (true <= table[f"{figure}_ub"])).mean()


def findings(rng, rate, people=20_000, repeats=1):
    """The search of three attributes and ten columns of five values, given each row's rate."""
    sizes = {"sex": 2, "race": 4, "age": 3} | dict.fromkeys(SLICES, 5)
    rows = pd.DataFrame({name: rng.integers(0, size, people) for name, size in sizes.items()})
    rows = rows.loc[rows.index.repeat(repeats)].reset_index(names="id")
    rows["decision"] = ndtr(alike_within(rows["id"].to_numpy(), rng)) < rows.eval(rate)
    return evenhand.audit(
        rows,
        columns={"prediction": "decision", "id": "id"},
        positive=True,
        positive_is="good",
        protected=dict.fromkeys(["sex", "race", "age"], 0),
        search=SLICES,
    ).table("subgroups")


def search():
    rng = np.random.default_rng(0)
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
        runs = (findings(rng, **design) for _ in range(SEARCHES))
        share = np.mean([(found["subgroup"] != true).any() for found in runs])
        met = "met" if share <= 0.05 else "MISSED"
        print(f"{name}: a subgroup in {share:.1%} of data sets (5%: {met})", flush=True)
    for kind, subgroup, rate, people in (
        ("who", "sex = 1 & race = 2", "0.5 - 0.2 * (sex == 1) * (race == 2)", 5_000),
        ("where", "c3 = 1 & c6 = 4", "0.5 - 0.3 * sex * (c3 == 1) * (c6 == 4)", 40_000),
    ):
        runs = (findings(rng, rate, people) for _ in range(SEARCHES // 2))
        firsts = (found["subgroup"][found["kind"] == kind][:1].tolist() for found in runs)
        share = np.mean([first == [subgroup] for first in firsts])
        met = "met" if share >= 0.95 else "MISSED"
        print(f"a planted {kind}: first in {share:.0%} of data sets (95%: {met})", flush=True)


if __name__ == "__main__":
    for benchmark in (search, coverage):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
