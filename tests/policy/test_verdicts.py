"""Verdicts on published cases, and on data that once misled them."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evenhand
from support.audits import scored
from support.frames import audit_counts, failures, reasons, selected
from support.shared import shared

RICCI = {"White": (41, 68), "Black": (9, 27), "Hispanic": (6, 23)}
CALLBACKS = {"White": (235, 2435), "Black": (157, 2435)}
DENIALS = {"White": (189, 2041), "Black": (96, 339)}
THREE = {"White": (2500, 5000), "Asian": (2950, 5000), "Black": (2150, 5000)}
UNTIL = {"attribute": "race", "metric": "pp", "reason": "known", "until": "2999-01-01"}


@pytest.mark.parametrize("groups", [RICCI, CALLBACKS])
def test_a_significant_gap_below_four_fifths_fails_as_likely(groups):
    result = audit_counts(groups)
    assert (result.verdict, {*failures(result, "evidence")}) == ("fail", {("likely",)})
    assert audit_counts(groups, policy={"fail_when": "shown"}).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("ricci", {"columns": {"score": "Combine"}, "threshold": 70, "protected": {"Race": "W"}}),
        (
            "resume_callbacks",
            {"columns": {"prediction": "call"}, "protected": {"ethnicity": "cauc"}},
        ),
        ("boston_hmda", {"positive_is": "bad"}),
        ("boston_hmda", {"positive_is": "good", "positive": "no"}),
    ],
)
def test_the_public_cases_fail(file, settings):
    boston = {"columns": {"prediction": "deny"}, "protected": {"afam": "no"}, "positive": "yes"}
    result = evenhand.audit(shared(f"data/{file}.csv"), impact_table=True, **boston | settings)
    assert result.verdict == "fail"
    if file == "boston_hmda":
        below = result.table("impact").query("below_four_fifths")
        assert (below.group.item(), round(below.impact_ratio.item(), 3)) == ("yes", 0.79)


def test_a_bad_outcome_is_compared_by_its_absence_and_harms_the_group_that_gets_more():
    result = audit_counts(DENIALS, positive_is="bad", impact_table=True)
    black = result.table("impact").set_index("group").loc["Black"]
    assert (black.selected, round(black.impact_ratio, 3), black.shortfall) == (243, 0.79, 65)
    (test,) = result.table("tests").query("metric == 'pp'").itertuples()
    gap = 96 / 339 - 189 / 2041
    assert (test.evidence, test.difference) == ("shown", pytest.approx(gap))
    assert test.people_affected == pytest.approx(339 * gap)


def test_a_pair_of_unprivileged_groups_can_fail():
    result = audit_counts(THREE)
    assert failures(result) == [("Black", "Asian")]
    pairs = result.table("pairs").set_index("group")
    assert pairs.loc["Black", "parity"] == pytest.approx(2150 / 2950)
    assert pairs.loc["Asian", ["against", "verdict"]].tolist() == ["Black", "fail"]
    for policy in {"compare": "privileged"}, {"accept": [UNTIL | {"group": "Asian"}]}:
        assert audit_counts(THREE, policy=policy).verdict == "pass"
    assert audit_counts(THREE, policy={"accept": [UNTIL | {"group": "White"}]}).verdict == "fail"


def test_holm_counts_every_pair():
    groups = {"White": (50, 100), "b": (30, 100), "c": (62, 100), "d": (45, 100), "few": (1, 9)}
    tested = [*combinations(["White", "b", "c", "d"], 2), ("White", "few")]
    tables = [[[groups[g][0], groups[g][1] - groups[g][0]] for g in pair] for pair in tested]
    p_values = np.sort([stats.fisher_exact(table).pvalue for table in tables])
    holm = np.maximum.accumulate(p_values * np.arange(7, 0, -1))
    result = audit_counts(groups)
    assert result.table("pairs").p_adjusted.min() == pytest.approx(holm[0])
    own = stats.fisher_exact(tables[0]).pvalue
    expected = holm[np.isclose(p_values, own)].item()
    assert result.table("tests").query("group == 'b'").p_adjusted.iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_pruned_pairs_give_the_verdicts_of_all_pairs(seed, monkeypatch):
    random = np.random.default_rng(seed)
    sizes = random.integers(3000, 90_000, 12)
    rates = random.uniform(0.44, 0.55 + 0.01 * seed, 12)
    groups = {
        f"g{i}": (int(n * rate), n) for i, (n, rate) in enumerate(zip(sizes, rates, strict=True))
    }
    policy = {"accept": [UNTIL | {"group": f"g{rates[1:].argmax() + 1}"}]} if seed % 2 else {}
    whole = audit_counts(groups, "g0", policy=policy)
    monkeypatch.setattr("evenhand.policy.family._ALL_PAIRS_UP_TO", 0)
    monkeypatch.setattr("evenhand.policy.family._PAIRS_AT_ONCE", 30)
    pruned = audit_counts(groups, "g0", policy=policy)
    assert (pruned.verdict, failures(pruned)) == (whole.verdict, failures(whole))


@pytest.mark.parametrize(
    ("groups", "settings", "verdict"),
    [
        ({"White": (8500, 10_000), "Black": (9700, 10_000)}, {"positive_is": "bad"}, "fail"),
        ({"White": (8500, 10_000), "Black": (9700, 10_000)}, {"positive_is": "good"}, "pass"),
        (THREE, {"policy": {"band": [0.6, 1.7]}}, "pass"),
    ],
)
def test_only_the_band_lets_a_run_pass_over_a_row_below_four_fifths(groups, settings, verdict):
    assert audit_counts(groups, impact_table=True, **settings).verdict == verdict


def test_a_policy_without_selection_rates_does_not_pass_over_one_either():
    rows = scored(0, 20_000, shift=0.5)
    settings = {"columns": {"target": "good", "score": "skill"}, "threshold": 0, "positive": "yes"}
    settings |= {"protected": {"sex": "Male"}, "policy": {"metrics": ["tprp"]}}
    verdicts = [evenhand.audit(rows, impact_table=on, **settings).verdict for on in (False, True)]
    assert verdicts == ["pass", "inconclusive"]


def test_opposite_gaps_fail_in_each_stratum_of_each_column():
    jobs = {"Eng": (150, 1000), "Admin": (450, 1000)}
    rows = pd.concat(
        selected({"White": (300, 1000), "Black": own}, job=job, site="Oslo")
        for job, own in jobs.items()
    )
    assert audit_counts(rows).verdict == "pass"
    result = audit_counts(rows, strata=["site", "job"])
    assert failures(result, "column", "stratum") == [("job", "Admin"), ("job", "Eng")]
    pooled = result.table("strata").set_index("column").loc["job"]
    assert pooled.homogeneity_p_value < 1e-20
    assert "no more than chance" not in pooled.reason


def test_an_undecided_stratum_does_not_hold_up_a_pass():
    rows = [selected({"White": (n // 2, n), "Black": (n // 2, n)}, job=n) for n in (40, 4000)]
    result = audit_counts(pd.concat(rows), strata="job")
    verdicts = result.table("by_stratum").verdict.dropna().tolist()
    assert (result.verdict, verdicts) == ("pass", ["inconclusive", "pass"])


def test_berkeleys_department_a():
    result = evenhand.audit(
        shared("data/ucb_admissions_counts.csv"),
        columns={"prediction": "Admit", "count": "Freq"},
        positive="Admitted",
        protected={"Gender": "Male"},
        strata="Dept",
    )
    (found,) = result.table("by_stratum").query("verdict == 'fail'").itertuples()
    assert (found.stratum, found.p_value) == ("A", pytest.approx(1.67e-5, rel=1e-2))


@pytest.mark.parametrize(
    "label", ["Unknown", "prefer not to say", "Race Not Available", "NOT_STATED"]
)
def test_a_label_for_no_answer_is_unknown_unless_it_is_named(label):
    groups = {"White": (500, 1000), "Black": (450, 1000), label: (70, 100)}
    result = audit_counts(groups, impact_table=True)
    assert result.table("impact").impact_ratio.tolist() == [1, 0.9]
    assert result.manifest["judgements"]["baseline"]["unknown"] == {"race": 100}
    assert result.manifest["taken_as_unknown"] == {"race": {label: 100}}
    named = audit_counts(groups, {"privileged": "White", "merge": {label: []}})
    assert label in set(named.table("parity").group)


def test_na_stays_a_group_but_is_no_benchmark_and_counts_as_unknown():
    groups = {"White": (500, 1000), "Black": (500, 1000), "NA": (3300, 6000)}
    result = audit_counts(groups, impact_table=True)
    assert result.table("impact").impact_ratio.tolist() == pytest.approx([1, 1, 1.1])
    assert (result.verdict, "75.0%" in reasons(result)) == ("inconclusive", True)
    assert audit_counts(groups, {"privileged": "White", "merge": {"NA": []}}).verdict == "pass"


@pytest.mark.parametrize(
    ("column", "code"), [("age", -99), ("age", 8888), ("years", -9), ("years", 999)]
)
def test_a_code_among_banded_numbers_is_refused(column, code):
    rows = selected({30: (500, 1000), 55: (300, 1000), code: (50, 400)}, column)
    bands = {"privileged": "under 40", "bands": [40]}
    with pytest.raises(evenhand.RefusedError, match="`unknown:`"):
        audit_counts(rows, protected={column: bands})
    assert audit_counts(rows, protected={column: bands | {"unknown": code}}).verdict == "fail"


def test_a_code_that_two_columns_use_must_be_listed_by_column():
    sizes = [700, 50, 100, 150, 130, 10, 30, 30]
    rows = pd.DataFrame({"race": [5] * 4 + [3] * 4, "hired": [1, 2, 3, 4] * 2, "n": sizes})
    settings = {"positive": [1, 2], "negative": 3}
    with pytest.raises(evenhand.RefusedError, match="by column"):
        audit_counts(rows, 3, unknown=[4, 5], **settings)
    result = audit_counts(rows, 5, unknown={"Hired": [4, 5]}, **settings)
    rates = result.table("parity").query("metric == 'pp'")
    assert rates[["numerator", "denominator"]].values.tolist() == [[750, 850], [140, 170]]
    with pytest.raises(evenhand.RefusedError, match="Did you mean 'hired'"):
        audit_counts(rows, 5, unknown={"hird": [4]}, **settings)


def test_a_score_that_runs_backwards_or_decides_everyone_alike_cannot_pass():
    rows = scored(0, 6000).assign(risk=lambda rows: -rows.skill)
    settings = {"columns": {"target": "good", "score": "risk"}, "protected": {"sex": "Male"}}
    found = [
        evenhand.audit(rows, positive="yes", threshold=threshold, **settings)
        for threshold in (0, -99, {"below": 0})
    ]
    assert [result.verdict for result in found] == ["inconclusive", "inconclusive", "pass"]
    assert "against the labels" in reasons(found[0])
    assert found[2].table("counts").query("predicted").n.sum() == (rows.risk < 0).sum()
    assert audit_counts({"White": (900, 900), "Black": (900, 900)}).verdict == "inconclusive"


def test_mitigating_given_scores_leaves_the_baselines_tests_as_they_were():
    settings = {"columns": {"target": "good", "score": "skill"}, "protected": {"sex": "Male"}}
    tables = [
        evenhand.audit(scored(0, shift=0.3), positive="yes", threshold=0, **settings, **more)
        .table("parity")
        .query("model == 'baseline'")
        for more in ({}, {"mitigation": {"sensitive": "sex", "repeats": 2}})
    ]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(("hired", "verdict"), [(3800, "pass"), (3690, "pass"), (3300, "fail")])
def test_an_acceptance_holds_until_parity_is_shown_to_be_past_its_limit(hired, verdict):
    policy = {"accept": [UNTIL | {"group": "Black", "down_to": 0.74}]}
    result = audit_counts({"White": (5000, 10_000), "Black": (hired, 10_000)}, policy=policy)
    assert (result.verdict, "Past the limit" in reasons(result)) == (verdict, verdict == "fail")
