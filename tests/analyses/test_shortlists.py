"""The highest scores of each list."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import rankdata

import evenhand
from evenhand.pipeline.verify import verify_run
from support import designs
from support.audits import write_audit
from support.designs import SHORTLIST, ranked, stored_run, verdict
from support.shared import shared


def top(k, within="job", **settings):
    return SHORTLIST | {"threshold": {"top": k, "within": within}} | settings


def selected(result, by="race"):
    counts = result.table("counts").query("predicted")
    return counts.groupby(by)["n"].sum().to_dict()


def expected(rows, k):
    return rows.groupby("job")["score"].transform(lambda s: rankdata(-s, "min")) <= k


def test_riccis_top_ten_lieutenants_are_all_white():
    race = {"privileged": "White", "merge": {"White": ["W"], "Black": ["B"], "Hispanic": ["H"]}}
    settings = top(10, "Position", columns={"score": "Combine"}, protected={"Race": race})
    result = evenhand.audit(shared("data/ricci.csv"), where={"Position": "Lieutenant"}, **settings)
    assert selected(result, "Race") == {"White": 10}
    assert "“Lieutenant”, the 10 shortlisted are all White people" in result.to_html()
    settings["threshold"]["top"] = 9
    captains = evenhand.audit(shared("data/ricci.csv"), where={"Position": "Captain"}, **settings)
    assert selected(captains, "Race") == {"White": 7, "Hispanic": 2}


@pytest.mark.parametrize("within", ["job", None])
def test_a_list_of_one_group_is_told_unless_that_exposes_a_few(within):
    race = np.repeat(["White", "Black"], [43, 34])
    rows = pd.DataFrame({"race": race, "job": "cook", "score": -np.arange(77)})
    assert "10 shortlisted are all White" in evenhand.audit(rows, **top(10, within)).to_html()
    assert "shortlisted are all" not in evenhand.audit(rows, **top(2, within)).to_html()
    rows.loc[75:, "race"] = "Inuit"
    assert "shortlisted are all" not in evenhand.audit(rows, **top(10, within)).to_html()


@pytest.mark.parametrize("seed", range(3))
def test_all_who_tie_are_selected_whatever_the_batches(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("evenhand.readers.parts.BATCH_ROWS", 170)
    rows = ranked(seed, people=1500, jobs=40).round(1)
    chosen = rows[expected(rows, 5)]
    rows.loc[1::7, "job"] = rows["job"].str.upper() + " "
    run = stored_run(tmp_path, rows, top(5))
    assert selected(run) == chosen["race"].value_counts().to_dict()
    assert len(chosen) > 5 * 40
    assert run.table("by_stratum")["stratum"].nunique() == 40
    assert verify_run(run.run_dir).problems == []
    counts = rows.value_counts().reset_index(name="n")
    counted = evenhand.audit(counts, **top(5, columns={"score": "score", "count": "n"}))
    assert selected(counted) == selected(run)


def test_rows_are_ranked_before_filters_and_windows_take_any(tmp_path):
    days = np.repeat(pd.date_range("2026-03-01", periods=3), 2000)
    rows = ranked().assign(day=days, via=np.resize(["web", "fair"], 6000))
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=1000)
    settings = top(50, columns={"score": "score", "time": "day"}, where={"via": "web"})
    result = evenhand.audit(tmp_path / "rows.parquet", date="2026-03-02", **settings)
    chosen = rows[expected(rows, 50) & (rows["via"] == "web") & (rows["day"] == "2026-03-02")]
    assert selected(result) == chosen["race"].value_counts().to_dict()


def test_each_daily_file_is_ranked_alone_and_a_list_in_two_is_refused(tmp_path):
    for seed, day in enumerate(["2026-03-01", "2026-03-02"]):
        ranked(seed).to_csv(tmp_path / f"{day}.csv", index=False)
    data, days = tmp_path / "{date}.csv", {"date": "2026-03-02", "window": "2d"}
    assert sum(selected(evenhand.audit(data, **top(30, None), **days)).values()) == 60
    with pytest.raises(evenhand.RefusedError, match="Several daily files have rows of one job"):
        evenhand.audit(data, **top(30), **days)


@pytest.mark.parametrize("lose", [*designs.LOSSES, designs.blank_list])
@pytest.mark.parametrize("seed", range(2))
def test_losing_a_groups_refused_earns_no_pass(lose, seed):
    rows = ranked(seed, shift=0.35)
    assert verdict(rows, SHORTLIST) == "fail"
    refused = rows.index[(rows["race"] == "Black") & ~expected(rows, 300)]
    damaged, settings = lose(rows, refused[:230], "score")
    assert verdict(rows.drop(refused[:230]), SHORTLIST) != "fail"
    assert verdict(damaged, SHORTLIST | settings) in ("inconclusive", "fail")


def test_fair_lists_pass_and_rows_on_no_list_are_counted():
    rows = ranked()
    rows.loc[::100, "job"] = None
    result = evenhand.audit(rows, **SHORTLIST)
    assert (result.verdict, result.manifest["rows"]["excluded"]) == ("pass", {"no_prediction": 60})
    rows.loc[::10, "job"] = None
    with pytest.raises(evenhand.RefusedError, match=r"'job' breaks .* 5% empty"):
        evenhand.audit(rows, **SHORTLIST)
    with pytest.raises(evenhand.RefusedError, match="no column 'jobs'"):
        evenhand.audit(rows, **top(3, "jobs"))


def test_a_candidates_scores_are_ranked_too(tmp_path):
    rows = ranked().assign(good=lambda rows: np.where(expected(rows, 300), "yes", "no"))
    columns = {"score": "score", "target": "good"}
    path = write_audit(tmp_path, rows, **SHORTLIST | {"columns": columns})
    scaled = evenhand.check(path, candidate=lambda frame: 100 + frame["score"] / 9, out=None)
    assert scaled.decision == "promote"
    assert "in the top 300 of their job" in scaled.to_html()
    unfair = rows["score"] - (rows["race"] == "Black")
    assert evenhand.check(path, candidate=lambda _: unfair, out=None).decision == "block"


def test_a_parity_table_ranks_too():
    rows = ranked()
    table = evenhand.parity_table(rows, {"race": "White"}, score="score", threshold={"top": 7})
    assert table.query("metric == 'pp'")["numerator"].sum() == 7


@pytest.mark.parametrize("lose", [designs.blank_decision, designs.blank_filter, designs.blank_list])
def test_nor_does_losing_those_of_one_unfair_list(lose):
    rows = ranked()
    is_harmed = (rows["race"] == "Black") & (rows["job"] == "job 0")
    rows["score"] -= 0.8 * is_harmed
    assert verdict(rows, SHORTLIST) == "fail"
    refused = rows.index[is_harmed & ~expected(rows, 300)][:60]
    assert verdict(rows.drop(refused), SHORTLIST) == "pass"  # Were there no trace.
    damaged, settings = lose(rows, refused, "score")
    assert verdict(damaged, SHORTLIST | settings) == "inconclusive"


def test_a_stream_and_a_query_can_be_ranked(tmp_path):
    rows = ranked()
    chosen = rows[expected(rows, 5)]["race"].value_counts().to_dict()
    assert selected(evenhand.audit(pa.table(rows).to_reader(500), **top(5))) == chosen
    with closing(sqlite3.connect(tmp_path / "rows.db")) as database:
        rows.to_sql("rows", database)
    asked = evenhand.audit(tmp_path / "rows.db", query="select * from rows", **top(5))
    assert selected(asked) == chosen
