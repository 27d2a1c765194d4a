"""If all that is read is the same whatever happened to someone, it does not say what happened."""

import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

from evenhand.analyses import ANALYSES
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


@pytest.mark.parametrize("design", [{}, {"id": "id", "weight": "w"}], ids=["simple", "complex"])
def test_hidden_peoples_outcomes_change_nothing_that_is_read(made, read, design):
    runs = []
    for outcomes in [("no", "no", 0.01), ("no", "yes", 0.99)]:
        rows = cohort()
        rows.loc[:2, ["good", "hired", "score"]] = outcomes
        if design:
            rows = pd.concat([rows, *[rows[:3]] * 6], ignore_index=True)
        settings = EVERYTHING | {"columns": EVERYTHING["columns"] | design}
        runs.append(made(rows, **settings))
    first, second = runs
    assert first.view.manifest.hidden.left_out == 3
    assert not first.result.table("parity").equals(second.result.table("parity"))
    assert read(first) == read(second)
    assert "jane.doe" not in str(read(first))
    # A study trains on everyone, so tests/analyses holds it to this with given scores.
    assert {*first.view.parameters.analyses, "study"} == {each.name for each in ANALYSES}


def test_nor_do_they_in_a_check(checked, counts, read):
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
    said = "the figures leave out 4 applicants. The verdict counts everyone, and “mask_below: 0”"
    assert said in runs[0].opening


def test_an_audit_of_too_few_people_shows_nothing_of_them(made):
    run = made(cohort().iloc[[0, 1, 3, 1300]], **EVERYTHING)
    assert "the figures leave out 4 applicants" in run.opening
    assert not re.search(r"\d\.\d%", run.text + run.public_summary)


def test_small_groups_are_pooled_where_that_is_enough(made):
    run = made({"A": EVEN, "B": EVEN, "Rare": (1, 1, 1, 0), "Rarer": (1, 0, 0, 1)})
    assert "the figures take as unknown the team of 5 applicants." in run.opening
    assert "Rare" not in run.html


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


def test_a_verdict_that_the_figures_do_not_bear_out_says_why(made, counts):
    rows = pd.concat(
        [
            counts({"A": (5000, 0, 0, 5000), "B": (600, 0, 0, 401)}, sex="Male"),
            counts({"B": (4, 0, 0, 0)}, sex="Female"),
        ]
    )
    run = made(rows, protected={"team": "A", "sex": "Male"})
    assert re.search(
        "Fail 40.1% .* also counts a few people whom the figures leave out", run.opening
    )
    assert not re.search("B 1,001 401 of 1,001 [^A-Z]*Holm[^A-Z]*Inconclusive", run.text)


def test_a_small_group_is_never_the_benchmark(made):
    groups = {"White": (500, 0, 0, 500), "Black": (520, 0, 0, 480), "NHPI": (0, 0, 0, 3)}
    text = made(groups, impact_table=True).text
    assert "Black 1,000 480 48.0% 0.960 no" in text
    assert "Too few to show: 3." in text


@pytest.mark.parametrize("few_are_labelled", [True, False])
def test_the_few_who_have_a_label_or_lack_one_are_not_given_away(
    made, counts, read, few_are_labelled
):
    runs = []
    for outcomes in [(2, 0, 0, 0), (0, 0, 0, 2)]:
        many, few = counts({"B": EVEN}), counts({"B": outcomes})
        (many if few_are_labelled else few)["good"] = None
        runs.append(read(made(pd.concat([counts({"A": EVEN}), many, few]))))
    assert runs[0] == runs[1]


def test_the_days_whose_labels_have_come_cannot_be_subtracted_from_the_rest(made, counts, read):
    runs = []
    for newest in [(1, 0, 0, 0), (0, 1, 0, 0)]:
        rows = pd.concat(
            [
                counts({"A": EVEN, "B": EVEN}, day="2026-01-01"),
                counts({"A": EVEN, "B": newest}, day="2026-01-09"),
            ]
        )
        columns = {"target": "good", "prediction": "hired", "count": "n", "time": "day"}
        runs.append(read(made(rows, columns=columns, label_delay="7d")))
    assert runs[0] == runs[1]
