"""`init` drafts stages, shortlists and pairs where it can tell, and only there."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest

import evenhand
from evenhand.cli.main import main
from evenhand.pipeline.loading import load_audit
from support.designs import STAGES, as_furthest, funnel, paired, ranked


@pytest.fixture
def drafted(tmp_path, monkeypatch):
    def draft(rows, *flags):
        rows.to_csv("people.csv", index=False)
        assert main(["init", "people.csv", "--force", *flags]) == 0
        return load_audit("audit.yaml").audit

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    return draft


def test_stages_in_columns(drafted):
    rows = funnel(people=600, withdrawing=0.1)
    audit = drafted(rows[rows.columns[::-1]])
    assert (audit.stages.order, audit.positive) == (tuple(STAGES), ("yes",))
    assert audit.unknown == ("withdrawn",)
    assert drafted(funnel(people=600), "--prediction", "screened").stages is None


def test_columns_that_are_not_nested_are_no_stages(drafted):
    rows = funnel(people=600).assign(hired=np.resize(["yes", "no"], 600))
    assert drafted(rows).stages is None


def test_the_furthest_stage(drafted):
    stages = drafted(as_furthest(funnel(people=600))[0]).stages
    assert (stages.column, stages.order) == ("furthest", ("applied", *STAGES))


def test_cases_without_a_decision_are_no_refusals(drafted):
    # Of those who got a decision, half of each sex were hired.
    women = ["Hired", "Rejected", "Candidate withdrew", "Pending"] * 500
    rows = pd.DataFrame({"decision": women + women[:2] * 1000, "sex": np.repeat(["F", "M"], 2000)})
    settings = {"columns": {"prediction": "decision"}, "positive": "Hired"}
    audit = partial(evenhand.audit, rows, protected={"sex": "M"}, **settings)
    with pytest.raises(evenhand.RefusedError, match="place 'Candidate withdrew', 'Pending'"):
        audit()
    with pytest.raises(evenhand.RefusedError, match="list it by column"):
        audit(unknown=["Candidate withdrew", "Pending"])
    unknown = drafted(rows, "--positive", "Hired").unknown
    assert unknown == {"decision": ("Candidate withdrew", "Pending")}
    assert audit(unknown=unknown).verdict == "inconclusive"
    assert audit(negative=["Rejected", *unknown["decision"]]).verdict == "fail"


def test_neither_the_score_that_was_cut_nor_the_outcome_is_offered_as_a_control(drafted, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": ["F", "M"] * 500, "score": random.random(1000)})
    rows["credit_score"] = rows["score"] + random.normal(0, 0.2, 1000)
    rows = rows.assign(approved=(rows["score"] > 0.5) * 1, repaid=random.integers(0, 2, 1000))
    assert drafted(rows).columns.score == "score"
    assert "# controls: [credit_score] " in (tmp_path / "audit.yaml").read_text()


def test_a_hire_date_is_not_when_pay_was_decided(drafted):
    rows = pd.DataFrame({"sex": ["F", "M"] * 50, "salary": range(50_000, 50_100)})
    rows["Hire Date"] = pd.date_range("2020-01-01", periods=100)
    assert drafted(rows, "--more-is", "good").columns.time is None


def test_a_shortlist(drafted):
    rows = ranked(people=300)
    assert drafted(rows, "--threshold", "top 3").shortlist.model_dump() == {
        "top": 3,
        "within": "job",
    }
    rows = rows.rename(columns={"job": "Which Team"})
    assert drafted(rows, "--threshold", "top 3").shortlist.within is None
    assert drafted(rows, "--threshold", "top 3 within which team").shortlist.within == "Which Team"


def test_pairs(drafted):
    rows = paired(6000, 0, 0, 15_000)  # The first rows are all of one group.
    assert drafted(rows, "--protected", "race").columns.pair == "cv"
    rows = paired(60, 0, 0, 140)
    assert drafted(rows, "--pair", "").columns.pair is None
    assert drafted(rows.assign(cv=np.arange(400) // 2)).columns.pair is None
    homes = rows.rename(columns={"cv": "household"})
    assert drafted(homes).columns.pair is None
    assert drafted(homes, "--pair", "household").columns.pair == "household"
