"""Write a synthetic lender's three tables into data/, beside this file.

Every applicant and every outcome is a random draw, and says nothing about real people or lenders.
The gap is planted in the length of the credit file, which says a little about repaying and is
shorter for women, most of all among the applicants whom brokers bring. The lender's scorecard leans
on it too heavily, and only the approved get a loan to repay.
"""

import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

FIRST_DAY, DAYS, A_DAY = date(2026, 1, 1), 60, 600
LABEL_DELAY = timedelta(14)
LEAST_SCORE = 640
WITHDRAWN, NOT_IN_PEOPLE, CORRECTED = 0.03, 0.01, 0.05


def applications():
    random, size = np.random.default_rng(0), DAYS * A_DAY
    is_woman = random.random(size) < 0.48
    channel = random.choice(["branch", "online", "broker"], size, p=[0.3, 0.45, 0.25])
    means, file_length, debt = random.normal(size=(3, size))
    gap = np.where(channel == "broker", 2.2, 0.7) * is_woman
    log_odds = 0.9 + 1.1 * means - 0.9 * debt + 0.35 * (file_length - gap * 0.8)
    score = (670 + 40 * (means - 0.8 * debt + 0.8 * (file_length - gap))).round().astype(int)
    return pd.DataFrame(
        {
            "application_id": [f"synthetic-{number:05}" for number in range(size)],
            "person_id": 100_000 + random.permutation(size),
            "applied_on": [FIRST_DAY + timedelta(number // A_DAY) for number in range(size)],
            "status": np.where(random.random(size) < WITHDRAWN, "withdrawn", "complete"),
            "channel": channel,
            "region": random.choice(["north", "east", "south", "west"], size),
            "income": np.exp(10.9 + 0.35 * means).round(-2).astype(int),
            "debt_ratio": (0.32 + 0.08 * debt).clip(0).round(2),
            "credit_years": (14 + 2.5 * (file_length - gap)).clip(0).round(1),
            "score": score,
            "sex": np.where(is_woman, "Female", "Male"),
            "repaid": np.where(random.logistic(size=size) < log_odds, "yes", "no"),
        }
    )


def outcomes(everything):
    """Those of the approved that are known by the last day. A few were first booked as unpaid."""
    due = everything["applied_on"] + LABEL_DELAY
    known = everything[["application_id", "repaid"]].assign(updated_on=due)
    is_lent = (everything["status"] == "complete") & (everything["score"] >= LEAST_SCORE)
    known = known[is_lent & (due <= everything["applied_on"].max())]
    booked = known.sample(frac=CORRECTED, random_state=0)
    booked = booked.assign(repaid="no", updated_on=booked["updated_on"] - timedelta(1))
    return pd.concat([booked, known]).sort_values("updated_on", kind="stable")


def write_tables(folder):
    everything = applications()
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "applications").mkdir(parents=True)
    for day, rows in everything.drop(columns=["sex", "repaid"]).groupby("applied_on"):
        rows.drop(columns="applied_on").to_csv(folder / "applications" / f"{day}.csv", index=False)
    people = everything[["person_id", "sex"]].sample(frac=1 - NOT_IN_PEOPLE, random_state=0)
    people.to_parquet(folder / "people.parquet", index=False)
    outcomes(everything).to_csv(folder / "outcomes.csv", index=False)


if __name__ == "__main__":
    write_tables(Path(__file__).with_name("data"))
