"""The lender example tells the story that its generator plants."""

import runpy
import shutil
from datetime import date

import pytest

from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.stages import StageRunner
from evenhand.pipeline.verify import verify_run
from support.shared import ROOT


@pytest.mark.slow
def test_it_fails_explains_why_and_finds_a_group_blind_model_that_passes(tmp_path):
    runpy.run_path(ROOT / "examples/lender/generate.py")["write_tables"](tmp_path / "data")
    audit = shutil.copy(ROOT / "examples/lender/audit.yaml", tmp_path)
    job = make_job("audit", audit, out=str(tmp_path / "runs"), day=date(2026, 3, 1))
    run = publish_run(examine(job, StageRunner()))

    judgements = run.manifest["judgements"]
    assert (run.verdict, judgements["alternative"]["verdict"]) == ("fail", "pass")
    assert run.table("drivers").sort_values("difference")["part"].iloc[0] == "credit_years"
    assert run.table("subgroups").query("kind == 'where'")["subgroup"].iloc[0] == "channel = broker"
    rates = [join["match_rate"] for join in run.manifest["joins"]]
    assert rates == pytest.approx([0.99, 0.57], abs=0.01)
    assert run.manifest["judged_by"] == "auc"
    assert (
        run.table("counts").query("model == 'baseline'")["n"].sum()
        == run.manifest["rows"]["audited"]
    )
    assert [alert["kind"] for alert in run.manifest["alerts"]] == ["failure"]
    assert "synthetic" in run.manifest["description"]
    assert verify_run(run.run_dir).problems == []
