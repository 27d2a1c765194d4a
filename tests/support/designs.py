"""Funnels, shortlists and matched pairs; and the damage that would hide a disparity in each."""

import numpy as np
import pandas as pd

import evenhand
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.stages import StageRunner
from support.audits import write_audit

STAGES = ["screened", "interviewed", "offered"]
COMMON = {"positive": "yes", "positive_is": "good", "protected": {"race": "White"}}
FUNNEL = COMMON | {"stages": STAGES, "unknown": ["withdrawn"]}
SHORTLIST = COMMON | {"columns": {"score": "score"}, "threshold": {"top": 300, "within": "job"}}
PAIRS = COMMON | {"columns": {"prediction": "hired", "pair": "cv"}}


def verdict(rows, settings):
    try:
        return evenhand.audit(rows, **settings).verdict
    except evenhand.RefusedError:
        return "refused"


def stored_run(folder, rows, settings):
    audit = write_audit(folder, rows, **{"columns": None} | settings)
    return publish_run(
        examine(make_job("audit", str(audit), out=str(folder / "runs")), StageRunner())
    )


def funnel(seed=0, parities=(1, 1, 1), people=30_000, withdrawing=0.0):
    """Stages that pass 70%, 60% and 50%, and Black people at their `parities` of that."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"race": random.choice(["White", "Black"], people, p=[0.7, 0.3])})
    is_in = np.ones(people, bool)
    for stage, rate, parity in zip(STAGES, (0.7, 0.6, 0.5), parities, strict=True):
        passes = random.random(people) < rate * np.where(rows["race"] == "Black", parity, 1)
        cells = np.where(passes, "yes", "no").astype(object)
        cells[random.random(people) < withdrawing] = "withdrawn"
        rows[stage] = np.where(is_in, cells, None)
        is_in &= cells == "yes"
    return rows


def as_furthest(rows):
    order = np.array(["applied", *STAGES])
    furthest = order[(rows[STAGES] == "yes").sum(axis=1)]
    settings = {"stages": {"column": "furthest", "order": list(order)}, "unknown": ["withdrawn"]}
    return rows.drop(columns=STAGES).assign(furthest=furthest), COMMON | settings


def ranked(seed=0, shift=0.0, people=6000, jobs=10):
    random = np.random.default_rng(seed)
    race = random.choice(["White", "Black"], people, p=[0.8, 0.2])
    score = random.normal(size=people) - shift * (race == "Black")
    job = [f"job {at}" for at in random.integers(jobs, size=people)]
    return pd.DataFrame({"race": race, "job": job, "score": score.round(4)})


def paired(both=900, against=0, in_favour=0, neither=2100, group="Black"):
    """So many CVs on which the two names fare in each way."""
    sizes = both, against, in_favour, neither
    sides = {"White": ["yes", "yes", "no", "no"], group: ["yes", "no", "yes", "no"]}
    parts = (
        pd.DataFrame({"cv": range(sum(sizes)), "race": race, "hired": np.repeat(hired, sizes)})
        for race, hired in sides.items()
    )
    return pd.concat(parts, ignore_index=True).astype({"cv": str})


# Each of these takes some rows out of the tests, given the column of their decisions.
def drop(rows, which, column):
    return rows.drop(which), {}


def withdraw(rows, which, column):
    return _overwritten(rows, which, column, "withdrawn"), {"unknown": {column: ["withdrawn"]}}


def blank_decision(rows, which, column):
    return _overwritten(rows, which, column), {}


def blank_group(rows, which, column):
    return _overwritten(rows, which, "race"), {}


def blank_filter(rows, which, column):
    return _overwritten(rows.assign(via="web"), which, "via"), {"where": {"via": ["web"]}}


def blank_pair(rows, which, column):
    return _overwritten(rows, which, "cv"), {}


def blank_list(rows, which, column):
    return _overwritten(rows, which, "job", "tbd"), {"unknown": {"job": ["tbd"]}}


LOSSES = [withdraw, blank_decision, blank_group, blank_filter]


def _overwritten(rows, which, column, value=None):
    rows = rows.astype({column: object})
    rows.loc[which, column] = value
    return rows.astype({column: "str"})
