"""The Local Law 144 summary. Its figures are those of the worked examples in 6 RCNY 5-301."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from evenhand.errors import RefusedError

STATED = {
    "tool": "Screener 3",
    "auditor": "Example Audits LLP",
    "distributed_on": "2025-03-01",
    "source": "Our own applications of 2025",
    "left_out_because": "Too few for a stable rate",
}
CROSSED = {"protected": {"team": "White", "sex": "Male"}, "intersections": [["team", "sex"]]}


def hired(selected, people):
    return people - selected, 0, 0, selected


@pytest.fixture
def applicants(counts):
    men = {"White": hired(500, 1000), "Black": hired(157, 360), "Pacific": hired(10, 30)}
    women = {"White": hired(400, 800), "Black": hired(140, 361), "Pacific": hired(15, 20)}
    unknown = counts({None: hired(100, 250)}, sex=None)
    return pd.concat([counts(men, sex="Male"), counts(women, sex="Female"), unknown])


def test_it_gives_the_facts_and_tables_and_no_verdict(made, applicants):
    run = made(applicants, **CROSSED, impact_table={"summary": STATED})
    for said in (
        f"Date of the audit {datetime.now(UTC).date()}",
        "Distribution date 2025-03-01",
        "Source of the data Our own applications of 2025",
        "In an unknown category team: 250; sex: 250; team & sex: 250.",
        "The selected are the applicants who were hired.",
        "Female 1,181 555 47.0% 0.979 Male 1,390 667 48.0% 1.000",
        "Black & Female 361 140 38.8% 0.517",
    ):
        assert said in run.public_summary
    assert run.result.verdict == "fail"
    assert "Fail" not in run.public_summary


def test_the_two_percent_is_of_all_the_data_in_every_jobs_table(made, applicants, counts):
    """Pacific is 1.9% of everyone, 2.1% of those whose race is known, and a third of the cooks."""
    cooks = counts(
        dict.fromkeys(["White", "Black", "Pacific"], hired(3, 6)), sex="Male", job="cook"
    )
    rows = pd.concat([applicants.assign(job="clerk"), cooks])
    run = made(rows, strata="job", impact_table={"leave_out_below": 0.02, "summary": STATED})
    overall, _, cook = run.public_summary.partition("Job: cook")
    assert "Pacific (team), each under 2% of all the data. Reason: Too few for a stable" in overall
    assert "Pacific 56 28 50.0% No ratio" in overall
    assert "Black 6 3 50.0% 1.000 Pacific 6 3 50.0% No ratio" in cook


def test_it_says_when_it_is_incomplete_and_why(made, applicants, counts):
    rows = pd.concat([applicants, counts({"Inuit": hired(2, 3)}, sex="Male")])
    text = made(rows, impact_table={"leave_out_below": 0.02, "summary": {}}).public_summary
    for said in (
        "is incomplete",
        "Withheld, and too small to name: 1 category.",
        "distribution date is not stated",
    ):
        assert said in text
    for said in ("source of the data is not", "No reason is stated", "no intersectional"):
        assert said in text
    assert "Inuit" not in text
    for said in ("No independent auditor", "named as race or ethnicity"):
        assert said in text
    crossed = {"protected": {"race": "White", "sex": "Male"}, "intersections": [["race", "sex"]]}
    named = {"summary": STATED | {"auditor": "An audit firm"}}
    rows = rows.assign(race=rows["team"])
    whole = made(rows, **crossed, impact_table=named, mask_below=0).public_summary
    assert "incomplete" not in whole
    assert "Inuit 3 2 66.7%" in whole


@pytest.mark.parametrize("decides", [{}, {"threshold": 90}])
def test_a_score_gives_scoring_rates_against_the_whole_samples_median(made, decides):
    rows = pd.DataFrame({"score": np.arange(100), "team": ["Low"] * 60 + ["High"] * 40})
    run = made(
        rows, columns={"score": "score"}, impact_table={"summary": STATED}, wording={}, **decides
    )
    selection, _, scoring = run.public_summary.partition("scored above the median, 49.5.")
    assert "High 40 40 100.0% 1.000 Low 60 10 16.7% 0.167" in scoring
    assert ("High 40 10 25.0% 1.000 Low 60 0 0.0% 0.000" in selection) == bool(decides)


def test_it_counts_those_whose_job_is_blank(made, applicants, counts):
    jobless = counts({"White": hired(100, 200)}, sex="Male", job=None)
    rows = pd.concat([applicants.assign(job="clerk"), jobless])
    text = made(rows, strata="job", impact_table={"summary": STATED}).public_summary
    assert "200 assessments are in no table by job" in text


def test_it_is_made_only_when_asked_for(made, applicants):
    run = made(applicants, impact_table=True)
    assert "summary.html" not in run.files
    with pytest.raises(RefusedError, match="no page 'summary'"):
        run.result.to_html("summary")


def test_small_cells_in_jobs_leave_the_overall_tables_exact(made, counts):
    sizes = {"cook": (40, 30, 2), "clerk": (60, 20, 35), "guard": (50, 25, 40)}
    rows = pd.concat(
        counts({team: hired(n // 2, n) for team, n in zip("ABC", own, strict=True)}, job=job)
        for job, own in sizes.items()
    )
    text = made(rows, strata="job", impact_table={"summary": STATED}).public_summary
    assert "C 77 38 49.4%" in text
    assert text.count("C Withheld") == 2, "the small cell, and the smaller of the other two"
    assert "C 40 20 50.0%" in text


def test_a_summary_without_masking_says_how_many_rows_are_small(made):
    groups = {"A": hired(50, 100), "B": hired(1, 1)}
    run = made(groups, impact_table={"summary": STATED}, mask_below=0)
    assert "The public summary has 1 row of under 5 people" in run.opening


def test_where_low_scores_are_good_the_scoring_rate_is_of_the_low_side(made):
    rows = pd.DataFrame({"score": np.arange(100), "team": ["Safe"] * 60 + ["Risky"] * 40})
    settings = {"columns": {"score": "score"}, "positive_is": "bad", "wording": {}}
    text = made(rows, **settings, impact_table={"summary": STATED}).public_summary
    assert "Risky 40 0 0.0% 0.000 Safe 60 50 83.3% 1.000" in text
