"""If all that is read is the same whatever happened to someone, it does not say what happened."""

import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

from evenhand.report.terminal import print_summary

EVEN = (300, 200, 200, 300)
OUTCOMES = [(4, 0, 0, 0), (0, 0, 3, 1), (1, 1, 1, 1)]
EVERYTHING = {
    "protected": {"team": "A", "sex": "Male"},
    "intersections": [["team", "sex"]],
    "columns": {"target": "good", "prediction": "hired", "score": "score", "time": "day"},
    "positive_is": "good",
    "policy": {"metrics": ["pp", "auc"]},
    "strata": ["job", "site"],
    "impact_table": {"summary": {}},
    "controls": ["tenure"],
    "search": ["site", "tenure"],
}


@pytest.fixture
def read(capsys):
    """The pages, the terminal, the manifest, and the tests that alerts and status are made from."""

    def everything(run):
        print_summary(run.view, "runs")
        tests = run.result.table("tests").round(9).to_csv()
        manifest = re.sub(r"(\.\d{9})\d+", r"\1", json.dumps(run.result.manifest, indent=0))
        text = "\n".join([*run.files.values(), capsys.readouterr().out, manifest, tests])
        return re.sub(
            r"\d{8}T[\d.]+|T\d\d:[\d:.]+|\d\d:\d\d UTC|[0-9a-f]{64}", "", text
        ).splitlines()

    return everything


def cohort():
    """The first person's label is a stray cell. The next two are their team's only women.

    Every cell holds the same people, or all of them lower, so that no verdict is a near thing.
    """
    random, size = np.random.default_rng(0), 150
    people = pd.DataFrame({"score": random.beta(4, 2, size), "luck": random.random(size)})
    people["w"] = random.integers(1, 4, size)
    groups = [("A", "Male"), ("A", "Female"), ("B", "Male"), ("B", "Female"), ("C", "Male")]
    rows = pd.concat(
        (
            people.assign(team=team, sex=sex, job=job, site=site)
            for (team, sex), job, site in product(groups, ["clerk", "cook"], ["north", "south"])
        ),
        ignore_index=True,
    )
    rows["good"] = np.where(rows["luck"] < rows["score"], "yes", "no")
    rows["score"] *= np.where(rows["team"] == "B", 0.55, 1)
    rows = rows.assign(
        hired=np.where(rows["score"] > 0.45, "yes", "no"),
        tenure=random.integers(0, 30, len(rows)),
        day=random.choice(pd.date_range("2026-01-01", periods=12).date, len(rows)),
        id=rows.index,
    )
    rows.loc[0, "team"] = "jane.doe@example.org"
    rows.loc[1:2, ["team", "sex"]] = "C", "Female"
    return rows


def test_a_stray_label_is_named_nowhere(made, read):
    run = made(cohort(), **EVERYTHING)
    assert "jane.doe@example.org" in set(run.result.table("parity")["group"])
    assert "jane.doe" not in str(read(run))


def test_a_small_groups_outcomes_change_nothing_that_is_read_of_a_check(checked, counts, read):
    runs = []
    for few in OUTCOMES[:2]:
        rows = counts({"A": EVEN, "B": EVEN, "few": few})
        runs.append(checked(rows.assign(new=rows["hired"].mask(rows["team"] == "few", "no"))))
    assert runs[0].result.decision == "promote"
    first, second = ([line for line in read(run) if "/check" not in line] for run in runs)
    assert first == second


@pytest.mark.parametrize("metric", ["pp", "eo"])
def test_a_small_group_cannot_be_found_from_a_total_or_the_degrees_of_freedom(made, read, metric):
    runs = [
        made({"A": EVEN, "B": EVEN, "few": few}, policy={"metrics": [metric]}) for few in OUTCOMES
    ]
    assert read(runs[0]) == read(runs[1]) == read(runs[2])
    said = "Every figure is exact. Withheld: 1 cell of under 5 people. A cell is a group"
    assert said in runs[0].opening


def test_an_audit_of_too_few_people_shows_nothing_of_them(made):
    run = made(cohort().iloc[[0, 1, 3, 1300]], **EVERYTHING)
    assert "Withheld" in run.opening
    assert not re.search(r"\d\.\d%", run.text + run.public_summary)


def test_a_small_privileged_group_is_not_given_away_by_the_parities(made, read):
    first, second = (made({"few": few, "B": EVEN}) for few in OUTCOMES[1:])
    assert read(first) == read(second)


def test_the_limit_is_the_audits(made):
    groups = {"A": EVEN, "Quintet": (1, 1, 1, 2)}
    assert "Quintet 5 3 of 5 60.0%" in made(groups).text
    assert "Quintet" not in made(groups, mask_below=6).text
    assert "Solo 1 0 of 1" in made({"A": EVEN, "Solo": (1, 0, 0, 0)}, mask_below=0).text


def test_a_small_groups_failure_shows_with_no_name_and_no_figures(made, read):
    run = made({"A": (9900, 0, 0, 100), "Quartet": (0, 0, 0, 4)})
    assert (
        "Fail The selection rate of applicants in a small group by team lies outside" in run.opening
    )
    assert "Quartet" not in str(read(run))


def test_a_failure_in_a_small_part_of_a_stratum_does_not_name_the_stratum(made, counts):
    groups = {"cook": ((9900, 0, 0, 100), (0, 0, 0, 4)), "clerk": ((9900, 0, 0, 100),) * 2}
    rows = pd.concat(
        counts(dict(zip("AB", own, strict=True)), job=job) for job, own in groups.items()
    )
    run = made(rows, strata="job")
    assert "Fail Within a small part of the data by job" in run.opening
    assert "cook" not in run.opening + str(run.result.manifest["judgements"])


def test_a_ratio_against_a_small_group_is_withheld_and_the_rate_is_not(made):
    groups = {"White": (500, 0, 0, 500), "Black": (520, 0, 0, 480), "NHPI": (0, 0, 0, 3)}
    assert "Black 1,000 480 48.0% Withheld" in made(groups, impact_table=True).text
    left_out = made(groups, impact_table={"leave_out_below": 0.02})
    assert "Black 1,000 480 48.0% 0.960 no" in left_out.text


def test_a_rate_of_one_person_in_a_large_group_is_withheld(made):
    run = made({"A": EVEN, "B": (100, 1, 99, 0)})
    assert "B 200 1 of 200 0.5%" in run.text
    assert "0 of 1 " not in run.text
    assert "0 of 99" not in run.text
    assert "Withheld: B." in run.text


def test_the_few_who_have_a_label_are_not_given_away(made, counts):
    many, few = counts({"B": EVEN}).assign(good=None), counts({"B": (0, 0, 0, 2)})
    shown = made(pd.concat([counts({"A": EVEN}), many, few])).view.frames["parity"]
    assert set(shown["metric"][shown["group"] == "B"]) == {"pp", "dp"}


def test_a_control_with_rare_values_has_one_odds_ratio(made):
    rows = cohort()[3:]
    rows["office"] = np.where(rows.index % 40, "main", rows.index.astype(str))
    run = made(rows, columns={"prediction": "hired"}, controls="office")
    ratio = run.result.table("adjusted").set_index("group").loc["B", "odds_ratio"]
    assert f"their odds of that are {ratio:.2f} times" in run.text


def test_a_control_that_sets_two_people_apart_has_its_part_withheld(made):
    rows = cohort()[3:]
    rows["flag"] = rows.index < 5
    run = made(rows, columns={"prediction": "hired"}, controls=["flag", "tenure"])
    assert len(run.result.table("drivers"))
    assert not len(run.view.frames["drivers"])
    assert "parts are withheld" in run.text


def test_small_strata_do_not_hide_a_large_one(made):
    random, size = np.random.default_rng(0), 3000
    rows = pd.DataFrame(
        {
            "team": random.choice(list("ABCDEF"), size, p=[0.5, 0.2, 0.15, 0.1, 0.04, 0.01]),
            "sex": random.choice(["Male", "Female"], size),
            "job": random.integers(20, size=size),
            "state": random.integers(30, size=size),
        }
    )
    is_hired = random.random(size) < np.where((rows.job == 3) & (rows.sex == "Female"), 0.02, 0.6)
    run = made(
        rows.assign(hired=np.where(is_hired, "yes", "no")),
        **{key: EVERYTHING[key] for key in ("protected", "intersections", "positive_is")},
        columns={"prediction": "hired"},
        strata=["job", "state"],
    )
    women = is_hired[(rows.job == 3) & (rows.sex == "Female")]
    assert f"Where job is “3”, {women.mean():.1%} of Female applicants" in run.opening
