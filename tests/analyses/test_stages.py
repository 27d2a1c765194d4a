"""Each stage among those who reached it, and the whole way."""

import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import fisher_exact

import evenhand
from evenhand.pipeline.verify import verify_run
from support import designs
from support.audits import write_audit
from support.designs import FUNNEL, STAGES, as_furthest, funnel, stored_run, verdict

MADE_UP_FOR = (1, 0.7, 1 / 0.7)


def rates(result, group="Black"):
    table = result.table("stages").query("metric == 'pp' and group == @group")
    return table.set_index("stage")


def test_three_stages_that_each_pass_fail_from_first_to_last():
    result = evenhand.audit(funnel(parities=[0.87] * 3, people=100_000), **FUNNEL)
    found = rates(result)
    assert found["verdict"].to_dict() == dict.fromkeys(STAGES, "pass") | {"(all)": "fail"}
    assert found["parity"]["(all)"] == pytest.approx(0.66, abs=0.02)
    assert found["parity"][STAGES].prod() == pytest.approx(found["parity"]["(all)"])
    assert list(result.table("stages")) == ["stage", *result.table("parity")]
    parts = np.log(found["parity"]) / np.log(found["parity"]["(all)"])
    assert f"arises {parts['screened']:.0%} at “screened”" in result.to_html()


def test_passing_overall_excuses_no_stage():
    result = evenhand.audit(funnel(parities=MADE_UP_FOR), **FUNNEL)
    assert (result.verdict, rates(result)["verdict"]["(all)"]) == ("fail", "pass")
    assert re.search(r"At the stage “interviewed”, \S+ of Black people went on", result.to_html())
    assert "Black (fails)" in result.to_html()


def test_an_undecided_stage_holds_up_no_pass():
    rows = funnel().assign(checked=lambda rows: rows["offered"].where(rows["offered"] == "yes"))
    assert verdict(rows, FUNNEL | {"stages": [*STAGES, "checked"]}) == "pass"


def test_the_withdrawn_count_in_the_stages_that_they_passed():
    rows = funnel(withdrawing=0.06)
    rows.loc[rows.index[rows["offered"] == "no"][:20], "offered"] = None
    result = evenhand.audit(rows, **FUNNEL)
    for stage in STAGES:
        table = pd.crosstab(rows["race"], rows[stage])[["yes", "no"]]
        found = rates(result).loc[stage]
        assert found.numerator == table["yes"]["Black"]
        assert found.denominator == table.sum(axis=1)["Black"]
        assert found.p_value == pytest.approx(fisher_exact(table).pvalue)
    withdrawn = (rows == "withdrawn").any(axis=1).sum()
    assert result.manifest["rows"]["excluded"] == {"withdrawn": withdrawn, "no_prediction": 20}
    assert result.verdict == "pass"


def test_both_forms_and_a_table_of_counts_agree():
    rows = funnel(parities=MADE_UP_FOR)
    expected = evenhand.audit(rows, **FUNNEL).table("stages")
    furthest, settings = as_furthest(rows)
    del settings["positive"]
    assert_frame_equal(evenhand.audit(furthest, **settings).table("stages"), expected)
    counts = rows.fillna("no").value_counts().reset_index(name="n")
    found = evenhand.audit(counts, columns={"count": "n"}, **FUNNEL)
    assert_frame_equal(found.table("stages"), expected)


def test_a_stage_has_the_variance_of_an_audit_of_its_rows(tmp_path):
    rows = funnel(people=4000, withdrawing=0.05).sort_values("race")
    rows = rows.assign(id=np.arange(4000) // 2, w=np.resize([1, 2, 5], 4000))
    design = {"id": "id", "weight": "w"}
    run = stored_run(tmp_path, rows, FUNNEL | {"columns": design})
    reached = rows[rows["interviewed"].isin(["yes", "no"])]
    alone = evenhand.audit(
        reached, columns=design | {"prediction": "interviewed"}, **designs.COMMON
    )
    figures = ["rate", "rate_se", "parity_lb", "p_value", "group_size"]
    expected = alone.table("parity").query("metric == 'pp' and group == 'Black'").iloc[0]
    assert list(rates(run).loc["interviewed", figures]) == pytest.approx(list(expected[figures]))
    assert verify_run(run.run_dir).problems == []


@pytest.mark.parametrize("lose", designs.LOSSES)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("parities", [(1, 0.75, 1), (1, 0.85, 1.32)], ids=["whole", "stage"])
def test_losing_a_groups_refused_earns_no_pass(lose, seed, parities):
    rows = funnel(seed, parities)
    assert verdict(rows, FUNNEL) == "fail"
    stage = "interviewed" if parities[2] == 1 else "offered"
    harmed = "Black" if stage == "interviewed" else "White"
    refused = rows.index[(rows["race"] == harmed) & (rows[stage] == "no")]
    shares = pd.crosstab(rows["race"], rows[stage])
    kept = round(shares["yes"][harmed] * (shares["no"] / shares["yes"]).min() * 1.1)
    assert verdict(rows.drop(refused[kept:]), FUNNEL) == "pass"  # Were there no trace.
    damaged, settings = lose(rows, refused[kept:], stage)
    assert verdict(damaged, FUNNEL | settings) != "pass"


def test_a_hole_at_one_stage_stops_a_pass_that_the_whole_way_would_allow():
    rows = funnel(people=60_000, parities=(1.1, 1.08, 0.76))
    assert verdict(rows, FUNNEL) == "fail"
    refused = rows.index[(rows["race"] == "Black") & (rows["offered"] == "no")]
    rows.loc[refused[::7], "offered"] = "withdrawn"
    result = evenhand.audit(rows, **FUNNEL)
    stopping = [hole["detail"] for hole in result.manifest["holes"] if hole["stops_pass"]]
    assert result.verdict == "inconclusive"
    assert stopping == ["the selection rate of Black against White at the stage “offered”"]


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"stages": STAGES[::-1]}, "Check the order of `stages`"),
        ({"offered": "yes"}, {}, "passes no stage after failing one"),
        ({"interviewed": None}, {}, "Fill in each stage that was reached"),
        ({"offered": lambda r: r["offered"].replace("no", "maybe")}, {}, "cannot place 'maybe'"),
        ({}, {"stages": ["screend", "offered"]}, "screened"),
        ({}, {"stages": ["offered", "Offered"]}, "listed twice"),
        ({"pay": 1}, {"columns": {"amount": "pay"}, "more_is": "good"}, "amount"),
        ({}, {"stages": ["offered"]}, "at least 2"),
        ({}, {"columns": {"prediction": "screened"}}, "`stages` give the decision"),
        ({}, {"stages": {"column": "race", "order": ["White", "hired"]}}, "only the stages under"),
        ({"stage": "a"}, {"protected": {"stage": "a"}}, "reserved"),
    ],
)
def test_refusals(change, settings, message):
    with pytest.raises(evenhand.RefusedError, match=message):
        evenhand.audit(funnel(people=500).assign(**change), **FUNNEL | settings)


def test_the_public_summary_has_each_stage():
    rows = funnel(withdrawing=0.03)
    result = evenhand.audit(rows, impact_table={"summary": {}}, **FUNNEL)
    summary = result.table("public_summary").query("column == 'stage' and group == 'Black'")
    assert list(summary["stratum"]) == STAGES
    assert list(summary["n"]) == list(rates(result)["denominator"][STAGES])
    assert "Stage: interviewed, among those who reached it" in result.to_html("summary")


def test_no_page_tells_how_a_few_fared_at_a_stage():
    few = pd.DataFrame({"race": "Inuit", "screened": ["yes"] * 3 + ["no"] * 374})
    few.loc[:2, STAGES[1:]] = [["yes", "yes"], ["no", None], ["no", None]]
    left = pd.DataFrame([["Rarity", "yes", "withdrawn", None]], columns=["race", *STAGES])
    result = evenhand.audit(
        pd.concat([funnel(), few, left]), impact_table={"summary": {}}, **FUNNEL
    )
    for name in "stages", "public_summary":
        shown = result.view.frames[name].query("group == 'Inuit'")
        assert len(shown)
        assert shown["stratum"].isna().all()
    tests = result.table("tests")
    assert tests.query("group == 'Inuit' and scope == 'stage'")["rate"].isna().all()
    assert "Rarity" not in result.to_html() + result.to_html("summary") + tests.to_csv()


def test_a_check_sets_a_candidate_beside_the_whole_way(tmp_path):
    rows = funnel().assign(good=lambda rows: rows["offered"].fillna("no"))
    path = write_audit(tmp_path, rows, **FUNNEL | {"columns": {"target": "good"}})
    assert (
        evenhand.check(
            path, candidate="offered_again", data=rows.assign(offered_again=rows["good"]), out=None
        ).decision
        == "promote"
    )
    unfair = rows["good"].mask((rows["race"] == "Black") & (rows.index % 2 == 0), "no")
    assert evenhand.check(path, candidate=lambda _: unfair, out=None).decision == "block"
