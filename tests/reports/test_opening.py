"""What a report's first screen tells its reader."""

import re

import pandas as pd
import pytest

EVEN, LOW = (3000, 2000, 2000, 3000), (4500, 500, 4500, 500)


def hired(selected, people):
    return people - selected, 0, 0, selected


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def test_it_says_who_is_harmed_how_much_and_what_to_do(propublica):
    """ProPublica's false positive rates are 44.85% of 1,795 and 23.45%."""
    finding = (
        "Among those who had not reoffended, 44.8% of African-American defendants were flagged, "
        "against 23.5% of Caucasian defendants. That is 1.91 times the rate and 21.4 points "
        "higher, a gap of about 384 defendants."
    )
    headline = "Fail The decisions fall hardest on African-American defendants."
    assert in_order(propublica.opening, headline, finding, "Shown,", "What to do", "“controls”")
    assert finding in propublica.markdown


@pytest.mark.parametrize(
    ("positive_is", "headline", "finding"),
    [
        ("good", "fall hardest on Women", "10.0% of Women applicants were hired, against 50.0%"),
        ("bad", "fall hardest on Men", "50.0% of Men applicants were hired, against 10.0%"),
        (None, "differ by team", "10.0% of Women applicants were hired, against 50.0%"),
    ],
)
def test_positive_is_decides_whose_side_is_taken(made, positive_is, headline, finding):
    run = made({"Men": hired(500, 1000), "Women": hired(20, 200)}, positive_is=positive_is)
    assert in_order(run.opening, headline, finding)
    assert f"a gap of about {400 if positive_is == 'bad' else 80} applicants" in run.opening
    assert ("takes no side" in run.opening) == (positive_is is None)
    assert not (positive_is is None and re.search("hardest|worse off|better off|harm", run.text))


def test_the_worst_of_forty_groups_comes_first_though_it_is_small(made):
    groups = {"A": hired(5000, 10_000)} | {f"g{n}": hired(1400 + n, 4000) for n in range(38)}
    run = made(groups | {"Smallest": hired(3, 60)}, positive_is="good")
    answer, _, detail = run.opening.partition("In detail")
    assert in_order(answer, "widest for Smallest", "most people affected, about 600, are", "“g0”")
    assert in_order(detail, "5.0% of Smallest", "“g0”", "“g1”", "Further findings")
    assert "the worst 20 of 39. Not drawn: 19 fail Smallest 0.10 Fail g0 0.70" in run.text
    assert in_order(run.text.partition("All metrics Small")[2], "Smallest 60", "g0 4,000")


def test_a_likely_failure_says_so(made):
    opening = made({"White": hired(235, 2435), "Black": hired(157, 2435)}).opening
    assert in_order(opening, "Fail", "0.67 times the rate", "Likely: the gap is more than chance")


def test_a_pair_that_leaves_out_the_privileged_group_is_a_finding(made):
    groups = {"White": hired(2500, 5000), "Black": hired(2150, 5000), "Asian": hired(2950, 5000)}
    run = made(groups)
    assert "43.0% of Black applicants were hired, against 59.0% of Asian applicants" in run.opening
    assert "between other groups Black against Asian 0.73 Fail" in run.text


def test_a_pass_says_what_was_tested_and_who_was_not_judged(made):
    opening = made({"A": EVEN, "B": EVEN, "C": (3, 2, 2, 3)}).opening
    assert in_order(opening, "Pass Every test", "Not judged", "Tested: selection rate, by team.")
    assert "What to do" not in opening


def test_a_pass_on_approvals_says_that_refusals_are_five_times_as_common(made):
    run = made({"Men": hired(4850, 5000), "Women": hired(4250, 5000)}, positive_is="good")
    said = "15.0% of Women applicants were not hired, against 3.0% of Men applicants: 5.0 times as"
    assert in_order(run.opening, "Pass", said)
    assert "as common" not in made({"A": hired(2500, 5000), "B": hired(2300, 5000)}).opening


@pytest.mark.parametrize(
    ("policy", "size", "why"),
    [
        ({"band": [0.6, 1.67]}, 100, "the policy's band of 0.6 to 1.67 allows it"),
        (
            {
                "accept": [
                    {
                        "attribute": "team",
                        "group": "Women",
                        "metric": "pp",
                        "reason": "Under review",
                        "until": "2999-01-01",
                    }
                ]
            },
            100,
            "that gap is accepted until 2999-01-01",
        ),
        ({}, 1, "one of the two groups has under 30 people"),
    ],
)
def test_a_pass_over_a_row_below_four_fifths_is_explained(made, policy, size, why):
    groups = {
        "Men": hired(5000, 10_000),
        "Others": hired(5000, 10_000),
        "Women": hired(7 * size, 20 * size),
    }
    opening = made(groups, impact_table=True, policy=policy).opening
    assert in_order(opening, "Pass", "Women applicants are selected at 0.700", f"because {why}")


def test_accepted_and_expired_findings(made):
    known = {"attribute": "team", "metric": "pp", "down_to": 0.1}
    accept = [
        known | {"group": "Blue", "reason": "Under review", "until": "2999-01-01"},
        known | {"group": "Red", "reason": "Being replaced", "until": "2020-02-28"},
    ]
    opening = made({"A": EVEN, "Blue": LOW, "Red": LOW}, policy={"accept": accept}).opening
    parts = "Fail 10.0% of Red", "expired on 2020-02-28", "Accepted 10.0% of Blue"
    assert in_order(opening, *parts, "until 2999-01-01: Under review")


def test_the_rows_needed_are_rounded_and_never_absurd(made):
    run = made({"A": hired(50, 100), "B": hired(45, 100)})
    needed = run.result.table("parity")["rows_needed"].dropna().item()
    said = re.search(r"About ([\d,]+00) rows in all would settle it", run.opening)[1]
    assert needed <= int(said.replace(",", "")) < needed + 100
    edge = made({"A": hired(5000, 10_000), "B": hired(4001, 10_000)})
    assert edge.result.table("parity")["rows_needed"].max() > 10**8
    assert "Even 100 times the rows would not settle it" in edge.opening
    assert not re.search(r"\d,\d{3},\d{3} ", edge.text)


def test_a_failure_never_rounds_into_the_band(made):
    run = made({"A": hired(5 * 10**8, 10**9), "B": hired(3998 * 10**5, 10**9)})
    assert "0.7996 times the rate" in run.opening


@pytest.mark.parametrize(("privileged", "group"), [("1", "0"), ("no", "yes"), ("M", "F")])
def test_a_code_is_never_used_as_a_word(made, privileged, group):
    opening = made({privileged: EVEN, group: LOW}, wording={}).opening
    assert f"10.0% of people whose team is “{group}” were marked “hired = yes”" in opening
    assert f"against 50.0% of people whose team is “{privileged}”" in opening


def test_berkeley_shows_department_a_and_that_the_departments_differ(made, counts):
    """Bickel, Hammel and O'Connell's six departments: admitted and applied, men and then women."""
    departments = {
        "A": (512, 825, 89, 108),
        "B": (353, 560, 17, 25),
        "C": (120, 325, 202, 593),
        "D": (138, 417, 131, 375),
        "E": (53, 191, 94, 393),
        "F": (22, 373, 24, 341),
    }
    rows = pd.concat(
        counts({"Men": hired(*n[:2]), "Women": hired(*n[2:])}, dept=name)
        for name, n in departments.items()
    )
    run = made(rows, strata="dept", positive_is="good")
    assert "Where dept is “A”, 62.1% of Men applicants were hired, against 82.4%" in run.opening
    assert in_order(run.opening, "What drives it", "differs by dept", "p = 0.00207")
    assert "points the other way" not in run.text
    assert "Parity in each stratum: selection rate dept A: Women against Men 1.33 Fail" in run.text


def test_a_reversal_within_strata_is_on_the_first_screen(made, counts):
    easy = counts({"A": hired(800, 1000), "B": hired(90, 100)}, job="easy")
    hard = counts({"A": hired(10, 100), "B": hired(200, 1000)}, job="hard")
    run = made(pd.concat([easy, hard]), strata="job")
    assert "points the other way from the pooled gap" in run.opening
    assert "B 1,100 0.13 2.25" in run.text


def test_a_check_blocked_for_accuracy_reads_as_one_decision(checked, counts):
    kept, flipped = (
        counts({"A": EVEN, "B": EVEN}),
        counts({"A": (500, 0, 0, 500), "B": (500, 0, 0, 500)}),
    )
    other = flipped["hired"].map({"yes": "no", "no": "yes"})
    run = checked(pd.concat([kept.assign(new=kept["hired"]), flipped.assign(new=other)]))
    assert in_order(
        run.opening,
        "Block The candidate model should not go into use. Accuracy changes by -9.09 points",
        "a loss of more than 1 point.",
        "Parity of B against A Selection rate by team 1.00 1.00",
        "Accuracy 63.6% 54.5% -9.09 points",
        "not enough to change the decision: The candidate meets the fairness policy.",
    )
    assert "badge good" not in run.html.partition("<nav")[0].partition("<body>")[2]
    assert "B, candidate 1.00 In band" in run.text


def test_a_check_sets_both_models_side_by_side(checked, counts):
    same = counts({"A": EVEN, "B": (3000, 500, 2000, 500)})
    gained = counts({"B": (1500, 0, 2500, 0)}, new="yes")
    run = checked(pd.concat([same.assign(new=same["hired"]), gained]))
    assert re.search("Promote .* Parity of B against A [^.]* 0.20 1.00 .* Fairer", run.opening)
    assert "B, champion 0.20 In use B, candidate 1.00 Pass" in run.text
    assert "joint" not in run.text.casefold()
    assert "hired = yes" not in run.text, "the candidate's figures are not the champion's column"


def test_a_backtick_inside_a_name_is_no_quotation_mark(made):
    run = made({"O`Brien": hired(500, 1000), "O`Neil": hired(200, 1000)})
    assert "“O`Neil” were hired, against 50.0% of applicants whose team is “O`Brien”" in run.opening


def test_an_intersection_reads_as_one_group(made, counts):
    cells = [
        counts({"White": hired(500, 1000), "Black": hired(n, 1000)}, sex=sex)
        for sex, n in [("Male", 500), ("Female", 200)]
    ]
    run = made(
        pd.concat(cells),
        protected={"team": "White", "sex": "Male"},
        intersections=[["team", "sex"]],
    )
    assert "20.0% of Black Female applicants were hired" in run.opening


def test_a_candidates_own_cut_off_is_the_one_that_is_stated(checked, counts):
    rows = counts({"A": EVEN, "B": EVEN})
    scores = rows["hired"].map({"yes": 0.9, "no": 0.1})
    run = checked(rows.assign(new=scores), candidate_threshold=0.7)
    assert "new is at least 0.7 (for the champion, that hired is “yes”)" in run.opening


def test_a_lower_rate_that_is_unproven_is_named_as_that(made):
    groups = {"British": hired(6000, 10_000), "Mexican": hired(1200, 3000), "Somali": hired(3, 9)}
    opening = made(groups, positive_is="good").opening
    assert in_order(opening, "hardest on Mexican", "Somali applicants seem worse off still")


def test_against_a_rate_of_zero_the_group_with_the_worst_rate_is_named(made):
    groups = {"Middle": hired(270, 1000), "Worst": hired(470, 1000), "Spared": hired(0, 60)}
    answer = made(groups, positive_is="bad").opening.partition("Next step")[0]
    assert "47.0% of Worst applicants" in answer


def test_the_harmed_groups_row_agrees_with_the_finding(made):
    groups = {"White": hired(3475, 5000), "Black": hired(952, 1400), "Asian": hired(990, 1000)}
    text = made(groups, positive_is="good").text
    assert "Fail against Asian: 0.69" in text
    assert "Fail The privileged group against Asian: 0.70" in text


def test_a_likely_failure_gives_the_interval_that_reaches_the_band(made):
    groups = {f"g{n}": hired(300, 500) for n in range(12)} | {"Low": hired(14, 50)}
    opening = made(groups, positive_is="good", policy={"compare": "privileged"}).opening
    usual, strict = re.findall(r"interval is [\d.]+ to (\d\.\d+)", opening)[:2]
    assert float(usual) < 0.8 <= float(strict)
    assert "may be inside the band" in opening


def test_a_label_is_spelled_as_people_write_it(made):
    run = made({"White": hired(500, 1000), "African_American": hired(200, 1000)})
    for page in (run.html, run.markdown, run.result.to_html()):
        assert "African American applicants" in page


def test_a_check_names_its_model_and_the_acceptance_that_it_rests_on(checked, counts):
    rows = counts({"A": hired(500, 1000), "B": hired(350, 1000)})
    accept = "{attribute: team, group: B, metric: pp, down_to: 0.6, until: 2999-01-01, reason: x}"
    run = checked(rows.assign(new=rows["hired"]), f"{{accept: [{accept}]}}", tags={"version": 7})
    assert in_order(run.opening, "Candidate: the column new (version=7)", "only by an acceptance")


def test_a_small_lucky_group_makes_no_large_one_the_most_affected_or_the_worst_off(made):
    groups = {"White": hired(5000, 10_000), "Black": hired(300, 1000), "Lucky": hired(45, 60)}
    answer = made(groups, positive_is="good").opening.partition("Next step")[0]
    assert "hardest on Black applicants" in answer
    assert "White applicants seem" not in answer
