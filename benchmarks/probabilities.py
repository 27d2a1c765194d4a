"""Groups as probabilities: calibration on North Carolina's voters, then speed and memory."""

import sys
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import evenhand
from benchmarks.calibration import report
from benchmarks.harness import SHARED_DATA, WORK, measure, report_ratio, side_by_side

RUNS = 400
GROUPS = ["White", "Black", "Hispanic", "Asian", "Other"]
COLUMNS = [f"p_{group.lower()}" for group in GROUPS]
RACE = {
    "privileged": "White",
    "probabilities": dict(zip(GROUPS, COLUMNS, strict=True)),
    "area": "zip",
}
SETTINGS = {"columns": {"prediction": "approved"}, "positive": 1, "positive_is": "good"}
SETTINGS["protected"] = {"race": RACE}
# Approval falls by a factor for Black people, and with their share of the ZIP code.
MECHANISMS = {
    "nothing": (1, 0),
    "race itself": (0.7, 0),
    "the ZIP code": (1, 0.85),
    "both": (0.78, 0.45),
}
rng = np.random.default_rng(0)


def planted(voters, people, direct, by_place, draws_race=True):
    """Some voters with decisions, and the true parity among them."""
    rows = voters.sample(people, replace=people > len(voters), random_state=rng)
    p = rows[COLUMNS].to_numpy() / rows[COLUMNS].to_numpy().sum(axis=1, keepdims=True)
    drawn = (rng.random(people)[:, None] > p.cumsum(axis=1)[:, :-1]).sum(axis=1)
    race = np.array(GROUPS)[drawn] if draws_race else rows["race"].to_numpy()
    chance = 0.7 * (1 - by_place * rows["zip_black_share"]) * np.where(race == "Black", direct, 1)
    truth = chance[race == "Black"].mean() / chance[race == "White"].mean()
    return rows.assign(approved=(rng.random(people) < chance) * 1).drop(columns="race"), truth


def calibration():
    voters = pd.read_csv(SHARED_DATA / "nc_bisg.csv").fillna({"zip_black_share": 0.2})
    cases = {name: (*each, True) for name, each in MECHANISMS.items()}
    for name, case in (cases | {"race itself, as the voters gave it": (0.7, 0, False)}).items():
        found, verdicts = [], Counter()
        for _ in range(RUNS):
            rows, truth = planted(voters, 20_000, *case)
            result = evenhand.audit(rows, **SETTINGS)
            row = result.table("parity").query("group == 'Black'").iloc[0]
            covers = row.parity_lb <= truth <= row.parity_ub
            found.append([truth, row.weighted_parity, row.linear_parity, row.parity, covers])
            verdicts[result.verdict] += 1
        truth, weighted, linear, ours, covers = np.mean(found, axis=0)
        line = f"{name}: true {truth:.2f}, weighted {weighted:.2f}, linear {linear:.2f}"
        is_right = abs(ours - truth) <= 0.02 and 0.93 <= covers <= 0.98
        is_safe = truth > 0.75 or not verdicts["pass"]
        report(
            f"{line}, ours {ours:.2f}, covers {covers:.1%}; {dict(verdicts)}",
            met=is_safe and (is_right or not case[2]),
        )
    fair = [
        evenhand.audit(planted(voters, 100_000, 1, 0)[0], **SETTINGS).verdict for _ in range(50)
    ]
    report(f"fair, 100,000 people: {dict(Counter(fair))}", met=fair.count("pass") > 25)


def people_file(millions):
    if not (path := WORK / f"probabilities-{millions}.parquet").exists():
        WORK.mkdir(exist_ok=True)
        p = rng.dirichlet([0.6, 0.3, 0.2, 0.1, 0.1], 1_000_000).round(4)
        rows = {**dict(zip(COLUMNS, p.T, strict=True)), "zip": rng.integers(10_000, 40_000, len(p))}
        table = pa.table(rows | {"approved": rng.integers(0, 2, len(p))})
        with pq.ParquetWriter(path, table.schema) as writer:
            for _ in range(millions):
                writer.write_table(table.take(rng.permutation(len(p))))
    return path


def speed():
    path = people_file(10)
    ours, theirs = side_by_side(
        partial(evenhand.audit, path, **SETTINGS), partial(pq.read_table, path)
    )
    report_ratio("10M rows of five probabilities, pyarrow's reading", ours, theirs, at_most=3)


def memory():
    program = f"import evenhand, sys; evenhand.audit(sys.argv[1], **{SETTINGS})"
    small, large = (measure(sys.executable, "-c", program, people_file(n))[1] for n in (10, 40))
    report_ratio("40M rows of them against 10M", large, small, at_most=1.5, unit="MiB")


if __name__ == "__main__":
    for benchmark in (calibration, speed, memory):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
