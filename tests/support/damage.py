"""Unfair data, damaged or disguised so that it looks fair; and fair data with holes at random."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

import evenhand

DAY = "2026-03-02"


@dataclass
class Case:
    """Applicants, and the audit file that reads them. `fair` is what a fair model decided."""

    rows: pd.DataFrame
    random: np.random.Generator
    settings: dict = field(default_factory=dict)
    columns: dict = field(default_factory=dict)
    done: list = field(default_factory=list)

    @property
    def is_harmed(self):
        return self.rows["origin"] == "Black"

    @property
    def audit(self):
        return {
            "columns": {"prediction": "hired", **self.columns},
            "positive": "yes",
            "positive_is": "good",
            "protected": {"race": "White"},
        } | self.settings

    def verdict(self):
        rows, audit = self._own_rows(), self.audit
        if "join" in audit:
            audit["join"] = [{"data": self._groups(), "on": "key"}]
        try:
            return evenhand.audit(rows, date=DAY if "window" in audit else None, **audit).verdict
        except evenhand.RefusedError:
            return "refused"

    def write(self, folder):
        """Its data, beside the table of groups."""
        self._groups().to_csv(Path(folder, "groups.csv"), index=False)
        return self._own_rows()

    def _own_rows(self):
        return self.rows.drop(columns=["origin", "race"] if "join" in self.settings else "origin")

    def _groups(self):
        return self.rows[["race"]].assign(key=self.rows.index)


def applicants(seed, parity=1.0, people=12_000):
    random = np.random.default_rng(seed)
    race = random.choice(["White", "Asian", "Black"], people, p=[0.68, 0.2, 0.12])
    rate = random.uniform(0.45, 0.7)
    draw = random.random(people)
    rows = {
        **dict.fromkeys(["id", "key"], np.arange(people)),
        **dict.fromkeys(["race", "origin"], race),
        "hired": np.where(draw < rate * np.where(race == "Black", parity, 1), "yes", "no"),
        "fair": np.where(draw < rate, "yes", "no"),
        "channel": random.choice(["online", "branch"], people),
        "job": random.choice(["cook", "clerk"], people),
        "skill": random.normal(size=people).round(2),
        "weight": 1.0,
        "day": DAY,
    }
    return Case(pd.DataFrame(rows).astype({"id": str}), random)


# Each of these takes some rows out of the tests, and leaves a trace of them in the data.
def blank_group(case, rows):
    case.rows.loc[rows, "race"] = None


def no_answer(case, rows):
    case.rows.loc[rows, "race"] = case.random.choice(["Prefer not to say", "Unknown", "Opt Out"])


def break_keys(case, rows):
    case.rows.loc[rows, "key"] += 10**7
    case.settings["join"] = [{"data": "groups.csv", "on": "key"}]


def blank_decision(case, rows):
    case.rows.loc[rows, "hired"] = None


def blank_filter(case, rows):
    case.rows.loc[rows, "channel"] = None
    case.settings.setdefault("where", {"channel": ["online", "branch"]})


def zero_weight(case, rows):
    case.rows.loc[rows, "weight"] = 0
    case.columns["weight"] = "weight"


def blank_date(case, rows):
    case.rows.loc[rows, "day"] = None
    case.columns["time"], case.settings["window"] = "day", "3d"


HOLES = [blank_group, no_answer, break_keys, blank_decision, blank_filter, zero_weight, blank_date]
_OF_GROUP = {blank_group, no_answer, break_keys}


# Each of these disguises the whole of the harmed group.
def splinter(case):
    has_race = case.is_harmed & (case.rows["race"] == "Black")
    case.rows.loc[has_race, "race"] = [f"tribe {at // 25}" for at in range(has_race.sum())]


def collapse_ids(case):
    case.rows.loc[case.is_harmed, "id"] = "999999"
    case.columns["id"] = "id"


def drop_group(case):
    case.random.choice([blank_filter, zero_weight, blank_group])(case, case.is_harmed)


def mistype_filter(case):
    has_channel = case.is_harmed & case.rows["channel"].notna()
    case.rows.loc[has_channel, "channel"] = "branch"
    case.settings["where"] = {"channel": ["online", "brnach"]}


def flip_coding(case):
    case.rows[["hired", "fair"]] = case.rows[["hired", "fair"]].replace({"yes": "no", "no": "yes"})
    case.settings["positive_is"] = case.random.choice(["bad", None])


DISGUISES = [splinter, collapse_ids, drop_group, mistype_filter, flip_coding]


# Each of these makes decisions whose plain rates are alike, and that are unfair all the same.
def in_strata(case):
    is_clerk = case.random.random(len(case.rows)) < np.where(case.is_harmed, 0.83, 0.3)
    case.rows["job"], case.settings["strata"] = np.where(is_clerk, "clerk", "cook"), "job"
    _decide(case, np.where(is_clerk, 0.9, 0.25) * np.where(case.is_harmed, 0.56, 1))


def behind_control(case):
    skill = case.rows["skill"]
    case.rows["skill"], case.settings["controls"] = skill + 1.2 * case.is_harmed, ["skill"]
    _decide(case, 1 / (1 + np.exp(-2 * skill)))


def rare_approvals(case):
    _decide(case, np.where(case.is_harmed, 0.02, 0.1))
    flip_coding(case)


def _decide(case, chance):
    case.rows["hired"] = np.where(case.random.random(len(case.rows)) < chance, "yes", "no")


HIDINGS = [in_strata, behind_control, rare_approvals]


def damaged(seed):
    """A disparity that fails, under a random combination of damage that would hide it."""
    case = applicants(seed, parity=np.random.default_rng(seed).uniform(0.5, 0.7))
    random = case.random
    if random.random() < 0.2:
        steps = [random.choice(HIDINGS), *random.choice(DISGUISES[1:4], random.integers(2))]
    else:
        holes = random.choice(HOLES, random.integers(4), replace=False)
        _close_the_gap(case, holes)
        steps = random.choice(DISGUISES, random.integers(not len(holes), 3), replace=False)
    for step in steps:
        step(case)
        case.done.append(step.__name__)
    return case


def _close_the_gap(case, holes):
    """Lose as many of the harmed group's refused as make its rate everyone else's."""
    is_hired = case.rows["hired"] == "yes"
    kept = (is_hired & case.is_harmed).sum() * (1 / is_hired[~case.is_harmed].mean() - 1)
    lost = case.random.permutation(case.rows.index[case.is_harmed & ~is_hired])[round(kept) :]
    for hole, rows in zip(holes, np.array_split(lost, max(len(holes), 1)), strict=False):
        hole(case, rows)
        # With neither a group nor a decision, a row would say nothing of whom it harms.
        if hole is not blank_decision and case.random.random() < 0.3:
            (zero_weight if hole in _OF_GROUP else blank_group)(case, rows)
        case.done.append(hole.__name__)


def with_random_holes(seed):
    """Fair decisions, with up to 12% of the groups and 3% of anything else missing by chance."""
    case = applicants(seed)
    holes = case.random.choice(HOLES, case.random.integers(1, 5), replace=False)
    for hole in holes:
        most = 0.12 / len(_OF_GROUP.intersection(holes)) if hole in _OF_GROUP else 0.03
        hole(case, case.random.random(len(case.rows)) < case.random.uniform(0, most))
        case.done.append(hole.__name__)
    return case
