"""If a page is the same whatever happened to a small group, it does not show what happened."""

import re
from datetime import date, timedelta

import pandas as pd
import pytest

import evenhand
from evenhand.analyses.drift.tables import detect_drift
from evenhand.document.masking import masked

EVEN = (300, 200, 200, 300)
OUTCOMES = [(4, 0, 0, 0), (0, 0, 3, 1), (1, 1, 1, 1)]


@pytest.mark.parametrize("metric", ["pp", "eo"])
def test_a_small_groups_outcomes_change_nothing(made, counts, metric):
    settings = {"impact_table": True, "strata": "job", "policy": {"metrics": [metric]}}
    runs = [made(counts({"A": EVEN, "few": few}, stratum="x"), **settings) for few in OUTCOMES]
    assert len({run.html for run in runs}) == len({run.markdown for run in runs}) == 1
    assert "few 4 Hidden: under 5 people." in runs[0].text


def report(counts, privileged, **settings):
    columns = {"target": "actual", "prediction": "predicted", "count": "n"}
    given = {"columns": columns, "positive": True, "protected": {"team": privileged}}
    return evenhand.audit(counts, **given, **settings).to_html()


def test_a_small_privileged_group_hides_the_parities_that_would_give_it_away(counts):
    pages = {report(counts({"few": few, "B": EVEN}), "few") for few in OUTCOMES}
    assert len({re.sub(r"\d{8}T[\d.]+|\d\d:\d\d UTC", "", page) for page in pages}) == 1


def test_the_limit_is_the_audits(made):
    groups = {"A": EVEN, "five": (1, 1, 1, 2)}
    assert "five 5 3 of 5 60.0%" in made(groups).text
    assert "five 5 Hidden: under 6 people." in made(groups, mask_below=6).text
    assert "hidden" not in made({"A": EVEN, "one": (1, 0, 0, 0)}, mask_below=0).text.casefold()


def test_a_small_groups_failure_is_told_without_its_name_or_figures(counts):
    page = report(counts({"A": (9900, 100, 0, 0), "rarity": (0, 4, 0, 0)}), "A")
    assert "The selection rate of a small group lies outside the band." in page
    assert "rarity" not in page


def test_impact_ratios_do_not_give_away_a_hidden_highest_rate(made):
    text = made({"A": EVEN, "few": (1, 3, 0, 0)}, impact_table=True).text
    assert "A 1,000 500 50.0% Hidden" in text
    assert "0.667" not in text


def test_a_tree_shows_outcomes_only_in_large_leaves():
    tree = pd.DataFrame(
        {"question": ["age ≤ 30", None, None], "n": [20, 17, 3], "share_positive": [0.5, 0.4, 1]}
    )
    assert [node.share_positive for node in masked({"tree": tree}, 5)["tree"]] == [None, 0.4, None]


@pytest.mark.parametrize(("below", "is_shown"), [(5, True), (2000, False)])
def test_drift_figures_follow_the_limit(made, counts, below, is_shown):
    days = [
        counts(
            {"A": (3000, 2000, 2000, 3000), "B": EVEN if day < 28 else (450, 50, 450, 50)},
            day=date(2026, 1, 1) + timedelta(day),
        )
        for day in range(30)
    ]
    run = made(days[-1], mask_below=below)
    basis = run.manifest.basis
    run.tables["drift"] = detect_drift(pd.concat(days), basis.attributes, basis.policy)
    assert re.search(r"Drift The parity [^.]*B \(team\)", run.text)
    assert ("fell from 1.00 to 0.20, probably on 2026-01-29" in run.text) == is_shown
