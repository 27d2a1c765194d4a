"""Matched pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evenhand
from evenhand.pipeline.verify import verify_run
from support import designs
from support.audits import write_audit
from support.designs import PAIRS, paired, stored_run, verdict


def flips(rows, **settings):
    return evenhand.audit(rows, **PAIRS | settings).table("flips").set_index("group").loc["Black"]


def test_202_flips_to_none_fail_though_the_ratio_is_inside_the_band(tmp_path):
    run = stored_run(tmp_path, paired(1318, 202, 0, 1480), PAIRS)
    assert run.verdict == "fail"
    assert run.table("tests").set_index("metric")["verdict"].to_dict() == {
        "pp": "pass",
        "flips": "fail",
    }
    assert "Of 3,000 pairs, 202 flip against Black and 0 in favour" in run.to_html()
    assert verify_run(run.run_dir).problems == []


def test_agrestis_approval_ratings():
    found = flips(paired(794, 150, 86, 570))
    assert (found.pairs, found.against, found.in_favour) == (1600, 150, 86)
    interval = found.difference, found.difference_lb, found.difference_ub
    assert interval == pytest.approx((-0.04, -0.059, -0.021), abs=5e-4)


@pytest.mark.parametrize(("against", "in_favour"), [(7, 1), (6, 16), (5, 5), (0, 1), (40, 0)])
def test_mcnemars_p_is_the_exact_binomial(against, in_favour):
    expected = stats.binomtest(against, against + in_favour).pvalue
    assert flips(paired(9, against, in_favour, 12)).p_value == pytest.approx(expected)


def test_against_means_the_worse_outcome():
    found = flips(paired(against=30, in_favour=2), positive_is="bad")
    assert (found.against, found.in_favour) == (2, 30)


def test_no_band_applies_and_the_pairs_that_would_settle_it_do():
    needed = flips(paired(20, 0, 0, 80)).pairs_needed
    assert needed == pytest.approx(1.96**2 / 0.01, rel=0.02)
    result = evenhand.audit(paired(80, 0, 0, needed - 80), **PAIRS)
    assert result.table("parity").query("metric == 'pp'")["verdict"].iloc[1] == "inconclusive"
    assert result.verdict == "pass"
    assert verdict(paired(80, 0, 0, 280), PAIRS) == "inconclusive"
    assert verdict(paired(8, 0, 0, 12), PAIRS) == "inconclusive"


def test_the_policy_decides():
    rows = paired(against=25)
    assert verdict(rows, PAIRS) == "fail"
    assert verdict(rows, PAIRS | {"policy": {"max_flips": 0.02}}) == "pass"
    assert verdict(rows, PAIRS | {"policy": {"fail_when": "shown"}}) == "inconclusive"
    entry = {"attribute": "race", "group": "Black", "metric": "pp", "reason": "Why"}
    assert verdict(rows, PAIRS | {"policy": {"accept": entry | {"until": "2999-01-01"}}}) == "pass"


def test_several_rows_of_a_group_get_students_interval(monkeypatch):
    monkeypatch.setattr("evenhand.readers.parts.BATCH_ROWS", 500)
    monkeypatch.setattr("evenhand.rows.spill_buffer.BATCH_ROWS", 500)
    rows = pd.concat([paired(300, 0, 0, 0)] * 4, ignore_index=True)
    chance = np.where(rows["race"] == "Black", 0.45, 0.5)
    rows["hired"] = np.where(np.random.default_rng(0).random(len(rows)) < chance, "yes", "no")
    means = (rows["hired"] == "yes").groupby([rows["cv"], rows["race"]]).mean().unstack()
    expected, found = stats.ttest_rel(means["Black"], means["White"]), flips(rows)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.difference_lb, found.difference_ub) == pytest.approx(
        expected.confidence_interval()
    )


def test_an_attribute_that_no_pair_varies_is_held_to_the_band():
    rows = paired().assign(sex=lambda rows: np.where(rows["cv"].astype(int) % 2, "F", "M"))
    settings = PAIRS | {"protected": {"race": "White", "sex": "M"}}
    result = evenhand.audit(rows, intersections=[["race", "sex"]], **settings)
    assert (result.verdict, list(result.table("flips")["group"])) == (
        "pass",
        ["Black", "Black & M"],
    )
    rows.loc[(rows["sex"] == "F") & (rows["cv"].astype(int) < 500), "hired"] = "no"
    assert verdict(rows, settings) == "fail"


def test_a_cv_may_have_one_other_name_or_every_one():
    asian = paired(group="Asian")
    apart = pd.concat([paired(), asian.assign(cv="a" + asian["cv"])])
    together = pd.concat([paired(against=60, neither=2040), asian[3000:]], ignore_index=True)
    assert verdict(apart, PAIRS) == "pass"
    together.loc[
        (together["race"] == "Asian") & together["cv"].astype(int).between(900, 959), "hired"
    ] = "yes"
    assert verdict(together, PAIRS) == "fail"
    assert verdict(together.drop(range(3900, 3960)), PAIRS) == "inconclusive"


@pytest.mark.parametrize("lose", [*designs.LOSSES, designs.drop, designs.blank_pair])
@pytest.mark.parametrize("seed", range(4))
def test_losing_the_pairs_that_flip_earns_no_pass(lose, seed):
    """Of each, one row or the other, or both where that leaves a trace. 21 flips just fail."""
    random = np.random.default_rng(seed)
    flipping = [21, 30, 60, 130][seed]
    rows = paired(900, flipping, 0, 2100 - flipping)
    assert verdict(rows, PAIRS) == "fail"
    pairs = 900 + np.arange(flipping)
    lost = pairs + 3000 * random.integers(2, size=flipping)
    both = [] if lose is designs.drop else [np.append(pairs, pairs + 3000)]
    for which in lost, pairs, pairs + 3000, *both:
        damaged, settings = lose(rows, which, "hired")
        assert verdict(damaged, PAIRS | settings) == "inconclusive"


def test_a_few_incomplete_pairs_are_counted_and_stop_no_pass():
    result = evenhand.audit(paired().drop(range(0, 6000, 301)), **PAIRS)
    assert result.table("flips")[["pairs", "incomplete"]].values.tolist() == [[2980, 20]]
    (hole,) = result.manifest["holes"]
    assert (result.verdict, hole["kind"], hole["size"]) == ("pass", "incomplete_pairs", 20)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (paired().assign(cv=range(6000)), {}, "No pair has rows of both"),
        (paired().assign(race="White"), {}, "No pair has rows of both"),
        (paired(1, 0, 0, 2), {}, "only 3 pairs"),
        (paired().assign(w=1), {"weight": "w"}, "cannot go with"),
        (paired(), {"pair": "cvs"}, "no column 'cvs'"),
    ],
)
def test_refusals(rows, columns, message):
    with pytest.raises(evenhand.RefusedError, match=message):
        evenhand.audit(rows, **PAIRS | {"columns": PAIRS["columns"] | columns})


def test_a_check_blocks_a_candidate_that_flips(tmp_path):
    rows = paired().assign(good=lambda rows: rows["hired"], same=lambda rows: rows["hired"])
    rows["new"] = rows["hired"].mask(rows.index.isin(range(3000, 3025)), "no")
    columns = PAIRS["columns"] | {"target": "good"}
    path = write_audit(tmp_path, rows, **PAIRS | {"columns": columns})
    assert evenhand.check(path, candidate="same", out=None).decision == "promote"
    blocked = evenhand.check(path, candidate="new", out=tmp_path / "runs")
    assert blocked.decision == "block"
    assert blocked.table("flips").set_index("model")["against"].to_dict() == {
        "champion": 0,
        "candidate": 25,
    }
    assert verify_run(blocked.run_dir).problems == []
    silent = rows["hired"].mask(rows["new"] != rows["hired"])
    assert evenhand.check(path, candidate=lambda _: silent, out=None).decision == "inconclusive"
