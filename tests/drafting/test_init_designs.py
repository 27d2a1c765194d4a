"""`init` drafts stages, shortlists and pairs where it can tell, and only there."""

import io

import numpy as np
import pytest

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
