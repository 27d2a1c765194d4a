"""Scores, subgroups, controls and pay through `evenhand.audit`, against the fastest peer for each.

There are six groups. Both sides start from a pandas frame in memory, with its labels as categories,
but for scores, where both read a Parquet file.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import evenhand
from benchmarks.decisions import GROUPS, decisions_file
from benchmarks.harness import measure, peer, report_ratio, side_by_side

LETTERS = list("abcde")
BY_RACE = {"positive": 1, "protected": {"race": "White"}}
SCORED = BY_RACE | {"columns": {"target": "actual", "score": "score"}, "threshold": 0.5}


def categories(codes, labels):
    return pd.Categorical.from_codes(codes.astype(int), labels)


def against(name, ours, rows):
    """Our best time, a peer's on the same rows, and its answer."""
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(path := Path(folder) / "rows.parquet")
        with peer(name, "explanations.py", path) as theirs:
            return *side_by_side(ours, theirs), theirs()


def scores():
    path, aucs = decisions_file(10, "parquet"), {}
    ours = partial(evenhand.audit, path, **SCORED)

    def theirs():
        rows = pd.read_parquet(path, columns=["race", "actual", "score"], read_dictionary=["race"])
        for group, own in rows.groupby("race"):
            aucs[group] = roc_auc_score(own["actual"], own["score"])

    name = "the score audit of 10M rows, scikit-learn's AUC by group"
    report_ratio(name, *side_by_side(ours, theirs), at_most=1 / 6)
    found = ours().table("score_parity").set_index("group")["auc"]
    print(f"  the AUCs differ by at most {(found - pd.Series(aucs)).abs().max():.1e}")


def memory():
    """Scores and amounts stream, so ten times the rows take about the same memory."""
    amounts = {"columns": {"amount": "score"}, "more_is": "good", "protected": {"race": "White"}}
    for name, settings in {"score": SCORED, "amount": amounts}.items():
        program = f"import evenhand, sys; evenhand.audit(sys.argv[1], **{settings})"
        small, large = (
            measure(sys.executable, "-c", program, decisions_file(millions, "parquet"))[1]
            for millions in (10, 100)
        )
        name = f"the {name} audit of 100M rows against 10M"
        report_ratio(name, large, small, at_most=2, unit="MiB")


def subgroups():
    random, size = np.random.default_rng(0), 1_000_000
    slices = {f"c{at}": categories(random.integers(0, 5, size), LETTERS) for at in range(10)}
    rows = pd.DataFrame(slices | {"race": categories(random.integers(0, 6, size), GROUPS)})
    planted = rows.eval("race == 'Black' and c2 == 'a' and c5 == 'b' and c7 == 'c'")
    rows["refused"] = random.random(size) < np.where(planted, 0.8, 0.3)
    settings = BY_RACE | {"columns": {"prediction": "refused"}}
    ours = partial(evenhand.audit, rows, search=list(slices), **settings)
    *seconds, answer = against("pysubgroup", ours, rows)
    name = "ten columns of 1M rows to depth three, pysubgroup"
    report_ratio(name, *seconds, at_most=1 / 10)
    print(f"  first: {ours().table('subgroups')['subgroup'][0]}; theirs: {answer}")


def controls():
    random, size = np.random.default_rng(0), 2_000_000
    group, numbers = random.integers(0, 6, size), random.normal(size=(8, size))
    numbers[:3] -= 0.1 * group
    kinds = random.integers(0, 4, (2, size))
    logit = 0.3 * numbers.sum(axis=0) + 0.2 * kinds.sum(axis=0) - 0.1 * group - 1
    factors = {f"x{at}": values for at, values in enumerate(numbers)}
    factors |= {f"k{at}": categories(codes, LETTERS[:4]) for at, codes in enumerate(kinds)}
    rows = pd.DataFrame(factors | {"race": categories(group, GROUPS)})
    rows["approved"] = random.logistic(size=size) < logit
    settings = BY_RACE | {"columns": {"prediction": "approved"}}
    ours = partial(evenhand.audit, rows, controls=list(factors), **settings)
    model = LogisticRegression(C=np.inf, solver="newton-cholesky")

    def terms():
        return pd.get_dummies(rows.drop(columns="approved"), drop_first=True).to_numpy(float)

    ready = terms()
    seconds, whole, fit = side_by_side(
        ours,
        lambda: model.fit(terms(), rows["approved"]),
        lambda: model.fit(ready, rows["approved"]),
    )
    name = "ten controls on 2M rows, scikit-learn's newton-cholesky"
    report_ratio(name, seconds, whole, at_most=1 / 2)
    report_ratio("  its fit alone, of a matrix that is ready", seconds, fit)
    found = ours().table("adjusted").set_index("group")["log_odds_ratio"][GROUPS[-1]]
    print(f"  log odds ratio: {found:.8f}; theirs: {model.coef_[0, -1]:.8f}")


def pay(groups=6):
    random, size = np.random.default_rng(0), 2_000_000
    group, job, state = (random.integers(0, levels, size) for levels in (groups, 3_000, 50))
    numbers = random.normal(size=(5, size)) - 0.1 * group
    factors = {f"x{at}": values for at, values in enumerate(numbers)}
    for name, codes in {"job": job, "state": state, "race": group}.items():
        factors[name] = categories(codes, [f"{name} {at}" for at in range(codes.max() + 1)])
    rows = pd.DataFrame(factors)
    rows["pay"] = random.normal(50, 5, 3_000)[job] + state / 9 + numbers.sum(axis=0) - group / 2
    rows["pay"] += random.normal(0, 5, size)
    settings = {"columns": {"amount": "pay"}, "more_is": "good", "protected": {"race": "race 0"}}
    ours = partial(evenhand.audit, rows, controls=list(factors)[:-1], **settings)
    *seconds, answer = against("pyfixest", ours, rows)
    name = f"pay of 2M rows in {groups} groups, 3,000 jobs and 50 states, pyfixest"
    report_ratio(name, *seconds, at_most=1 / 3)
    found = ours().table("adjusted").iloc[0]
    print(f"  gap: {found['coefficient']:.8f} ({found['coefficient_se']:.8f}); theirs: {answer}")


if __name__ == "__main__":
    for benchmark in (scores, subgroups, controls, pay, memory):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
