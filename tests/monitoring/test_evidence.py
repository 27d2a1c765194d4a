"""A failure ends only on evidence, or by an edit that its alert names."""

import random

import pandas as pd
import pytest

from evenhand.pipeline import publish
from support.nights import FAIL, PASS, day, hired

ACCEPTED = {"attribute": "sex", "group": "Other", "metric": "pp", "reason": "Known."}
ACCEPT = {"accept": [ACCEPTED | {"until": "2999-01-01", "down_to": 0.1}]}
UNFAIR = hired(Other=0.3)


def messages(run):
    return {alert["kind"]: alert["message"] for alert in run.manifest["alerts"]}


@pytest.mark.parametrize(
    ("then", "doubt"),
    [
        (PASS, "Its group is gone"),
        (pd.concat([PASS, hired(4, Male=None, Female=None, Other=0.5)]), "Its group is gone"),
        (pd.concat([PASS, hired(20, Male=None, Female=None, Other=0.5)]), "too few people"),
        (hired(Other=0.41), "It is now 0.82"),
    ],
)
def test_a_failure_that_a_run_cannot_end_says_why(nights, then, doubt):
    nights.run(1, UNFAIR)
    assert nights.alerts(2, then) == []
    assert doubt in nights.open[0].doubt
    assert nights.alerts(3, hired(Other=0.5)) == ["recovery"]


def test_a_failure_against_a_group_that_is_gone_stays_open(nights):
    assert nights.alerts(1, hired(9000, Female=0.43, Favoured=0.59)) == ["failure"]
    assert nights.alerts(2, hired(9000, Female=0.43)) == []
    assert nights.status.problems == ["failure"]


@pytest.mark.parametrize(
    ("edit", "rows", "words"),
    [
        ({"policy": ACCEPT}, UNFAIR, "It has been accepted. The selection rate of Other (sex) was"),
        ({"policy": {"band": [0.5, 2]}}, UNFAIR, "`policy.band` was changed from [0.8, 1.25] to"),
        ({"policy": ACCEPT}, PASS, "and is not tested."),
        ({"where": {"sex": {"not": "Other"}}}, UNFAIR, "`where` was changed."),
    ],
)
def test_an_edit_that_closes_a_failure_is_named_and_is_no_recovery(
    nights, webhook, edit, rows, words
):
    nights.run(1, UNFAIR, notify={"url": webhook.url, "on": ["failure", "recovery"]})
    told = messages(nights.run(2, rows, **edit))["edit"]
    assert words in told
    assert "was 0.60 (0.55 to 0.65)" in told
    assert ("is 0.60" in told) == (rows is UNFAIR and "policy" in edit)
    assert (nights.alerts(3, rows), nights.open, webhook.kinds) == ([], [], ["failure", "edit"])


@pytest.mark.parametrize(
    "edit", [{"policy": {"band": [0.5, 2]}}, {"policy": ACCEPT}, {"description": "New."}]
)
def test_a_real_recovery_is_one_whatever_else_was_edited(nights, edit):
    nights.run(1, UNFAIR)
    assert nights.alerts(2, hired(Other=0.5), **edit) == ["recovery"]


def test_a_metric_that_leaves_the_policy_closes_its_failure(nights):
    columns = {"prediction": "hired", "target": "good", "count": "n"}
    rows = pd.concat([FAIL.assign(good="yes"), FAIL.assign(good="no", hired="no")])
    nights.run(1, rows, columns=columns)
    told = messages(nights.run(2, rows, policy={"metrics": ["prp"]}))
    assert "`policy.metrics` was changed" in told["edit"]


@pytest.mark.parametrize("rate", [0.8, 0.0])
def test_a_change_of_the_harmed_side_is_a_new_problem(nights, rate):
    nights.run(1, FAIL, positive_is="good")
    flipped = hired(Female=rate) if rate else hired(Male=0.0)
    assert "Worse off: men." in messages(nights.run(2, flipped))["failure"]
    assert [(one.began, one.worse_off) for one in nights.open] == [(day(2), "Male")]
    assert (nights.alerts(3, flipped), nights.alerts(4, FAIL)) == ([], ["failure"])


def test_the_first_nights_under_label_delay_raise_no_alert(nights):
    columns = {"prediction": "hired", "target": "good", "count": "n"}
    rows = pd.concat([PASS.assign(good="yes"), PASS.assign(good="no")])
    nights.edit(columns=columns, policy={"metrics": ["pp", "tprp"]}, label_delay="2d")
    assert [nights.alerts(number, rows) for number in (1, 2, 3)] == [[], [], []]
    assert nights.status.latest.verdict == "pass"


def jobs(harmed):
    """`Other` is hired less, everywhere or in job b alone."""
    a, b = hired(9000, Other=0.3 if harmed == "everywhere" else 0.5), hired(600, Other=0.2)
    return pd.concat([a.assign(job="a"), b.assign(job="b")], ignore_index=True)


def is_harmed(rows, harmed):
    return (rows["sex"] == "Other") & ((rows["job"] == "b") | (harmed == "everywhere"))


def splinter(rows, chosen, column):
    """Into pieces of four people, each with a label of its own."""
    pieces = rows[chosen].loc[lambda some: some.index.repeat(some["n"].clip(upper=200) // 4)]
    pieces = pieces.assign(n=4, **{column: [f"part {n}" for n in range(len(pieces))]})
    return pd.concat([rows[~chosen], pieces], ignore_index=True)


def even_out(rows, chosen, **blank):
    """Blank a cell of as many of the refused as makes the rest look fair."""
    kept = rows["n"].where(chosen & (rows["hired"] == "yes")).groupby(rows["job"]).transform("max")
    surplus = (rows["n"] - kept).where(chosen & (rows["hired"] == "no"), 0).fillna(0).clip(lower=0)
    blanked = rows.assign(n=surplus.astype(int), **blank)
    return pd.concat([rows.assign(n=rows["n"] - blanked["n"]), blanked]).query("n > 0")


DAMAGE = {
    "drop the group": lambda rows, hit: rows[rows["sex"] != "Other"],
    "drop the harmed": lambda rows, hit: rows[~hit],
    "drop the stratum": lambda rows, hit: rows[rows["job"] != "b"],
    "leave one person": lambda rows, hit: pd.concat([rows[~hit], rows[hit][:1].assign(n=1)]),
    "leave a few who fare well": lambda rows, hit: rows.assign(n=rows["n"].mask(hit, 6)),
    "splinter the group": lambda rows, hit: splinter(rows, hit, "sex"),
    "splinter the stratum": lambda rows, hit: splinter(rows, rows["job"] == "b", "job"),
    "respell the group": lambda rows, hit: rows.replace({"Other": "Another"}),
    "blank the group": lambda rows, hit: rows.assign(sex=rows["sex"].mask(hit)),
    "blank the stratum": lambda rows, hit: rows.assign(job=rows["job"].mask(rows["job"] == "b")),
    "blank the decisions": lambda rows, hit: rows.assign(hired=rows["hired"].mask(hit)),
    "blank the group of the refused": lambda rows, hit: even_out(rows, hit, sex=None),
    "blank the decisions of the refused": lambda rows, hit: even_out(rows, hit, hired=None),
    "blank the stratum of the refused": lambda rows, hit: even_out(rows, hit, job=None),
    "drop the privileged": lambda rows, hit: rows[rows["sex"] != "Male"],
    "hire everyone": lambda rows, hit: rows.assign(hired="yes"),
}
POLICIES = [
    {},
    {"band": [0.75, 1.33]},
    {"compare": "privileged"},
    {"min_group_size": 5},
    {"max_unknown": 0.9},
    {"fail_when": "shown"},
    {"accept": [ACCEPTED | {"group": "Female", "until": "2999-01-01"}]},
]


@pytest.mark.parametrize("harmed", ["everywhere", "in one job"])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 8))]
)
def test_no_sequence_of_damage_and_edits_ends_a_failure(nights, monkeypatch, harmed, seed):
    monkeypatch.setattr(publish, "render_reports", lambda view: {})
    chance, done = random.Random(seed), []
    nights.run(1, jobs(harmed), strata="job", positive_is="good")
    (failure,) = nights.open
    for number, first in enumerate(chance.sample(list(DAMAGE), len(DAMAGE)), 2):
        rows, policy = jobs(harmed), chance.choice(POLICIES)
        done.append((kinds := [first, *chance.sample(list(DAMAGE), chance.randrange(3))], policy))
        for kind in kinds:
            rows = DAMAGE[kind](rows, is_harmed(rows, harmed)).reset_index(drop=True)
        told = messages(
            nights.run(max(number - chance.choice([0, 0, 0, 2]), 2), rows, policy=policy)
        )
        assert "recovery" not in told, done
        assert (failure.key, day(1)) in [(one.key, one.began) for one in nights.open], done


def test_a_test_that_passes_for_want_of_data_is_no_evidence(nights):
    nights.run(1, jobs("everywhere"))
    rows = jobs("everywhere")
    run = nights.run(2, even_out(rows, is_harmed(rows, "everywhere"), sex=None))
    assert set(run.table("tests").query("group == 'Other'")["verdict"]) == {"pass"}
    assert "Too much data is missing" in nights.open[0].doubt


def test_a_gap_across_strata_is_not_ended_by_the_raw_test_that_always_passed(nights):
    def simpson(easy, hard):
        """Women apply to the easy job more often, and are hired less in both."""
        men = [hired(n, Male=rate, Female=None) for n, rate in ((30, 0.8), (70, 0.3))]
        women = [hired(n, Male=None, Female=rate) for n, rate in ((70, easy), (30, hard))]
        jobs = enumerate(zip(men * 40, women * 40, strict=True))
        return pd.concat(pd.concat(both).assign(job=f"job {n}") for n, both in jobs)

    nights.run(1, simpson(0.55, 0.2), strata="job", positive_is="good")
    assert [problem.test.scope for problem in nights.open] == ["across_strata"]
    assert "recovery" not in nights.alerts(2, simpson(0.55, 0.2).assign(job=None))
    assert "failure" in nights.status.problems
    assert "edit" in nights.alerts(3, simpson(0.55, 0.2), strata=None)
