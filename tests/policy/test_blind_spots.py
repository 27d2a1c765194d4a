"""Data that lacks too much, of one group or of its people, cannot pass."""

import numpy as np
import pandas as pd
import pytest

import evenhand
from support.audits import applicants
from support.frames import reasons


def audit(rows, columns=None, **settings):
    columns = {"target": "good", "prediction": "hired", **(columns or {})}
    return evenhand.audit(
        rows, columns=columns, positive="yes", protected={"sex": "Male"}, **settings
    )


def test_a_group_that_lacks_most_of_its_labels_cannot_pass():
    rows = applicants(each=40_000).query("sex == 'Male' or id % 10 < 2").reset_index(drop=True)
    assert audit(rows, policy={"metrics": "tprp"}).verdict == "pass"
    rows.loc[(rows.sex == "Female") & (rows.id % 40 >= 10), "good"] = None
    result = audit(rows, policy={"metrics": "tprp"})
    assert result.verdict == "inconclusive"
    assert "75% of Female (sex) who were predicted negative have no actual label" in reasons(result)
    assert audit(rows).verdict == "pass", "selection rates need no labels"


def test_the_many_rows_of_known_people_do_not_make_up_for_unknown_ones():
    known = applicants()
    rows = pd.concat([*[known] * 10, known.assign(id=-known.id, sex=None)])
    result = audit(rows, {"id": "id"})
    assert result.verdict == "inconclusive"
    assert "sex is unknown for 50.0% of people" in reasons(result)


@pytest.mark.parametrize(
    ("known", "verdict"), [(0, "inconclusive"), (1, "inconclusive"), (17, "pass")]
)
def test_strata_that_are_mostly_unknown_cannot_pass(known, verdict):
    rows = applicants().assign(job=lambda rows: np.where(rows.id % 20 < known, "cook", None))
    result = audit(rows, strata="job")
    assert result.verdict == verdict
    assert ("job is unknown for" in reasons(result)) == (verdict != "pass")


@pytest.mark.parametrize("columns", [{}, {"id": "person"}])
def test_harm_in_the_rows_without_a_stratum_is_found(columns):
    rows = applicants(each=10_000).assign(version="v1", person=lambda rows: rows.id // 2)
    rows.loc[rows.id % 1000 < 100, "version"] = None
    rows.loc[rows.version.isna() & (rows.sex == "Female"), "hired"] = "no"
    assert audit(rows, columns).verdict == "pass"
    result = audit(rows, columns, strata="version")
    failed = result.table("by_stratum").query("verdict == 'fail'")
    assert (result.verdict, failed["stratum"].tolist()) == ("fail", ["(unknown)"])
    assert result.table("strata")["odds_ratio"].item() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("text", ["declined to say, ask Jane Doe", "Jane Doe"])
def test_one_persons_many_rows_do_not_get_their_text_named(text):
    jane = pd.DataFrame({"id": -1, "sex": text, "good": "no", "hired": ["no", None] * 20})
    result = audit(pd.concat([applicants(), jane]), {"id": "id"})
    assert "Jane" not in result.to_html() + str(result.manifest["judgements"])
    assert "Jane" not in str(result.manifest["taken_as_unknown"])


def test_clusters_must_hold_whole_people_but_a_few_may_move():
    rows = pd.concat(applicants().assign(visit=visit) for visit in range(10))
    columns = {"id": "id", "cluster": "clinic"}
    with pytest.raises(evenhand.RefusedError, match="one id have rows in several values of clinic"):
        audit(rows.assign(clinic=(rows.id + rows.visit) % 500), columns)
    has_moved = (rows.id % 100 == 0) & (rows.visit > 4)
    result = audit(rows.assign(clinic=(rows.id + has_moved) % 500), columns)
    assert result.manifest["rows"]["people"] == 2000


def test_a_date_that_could_pick_no_rows_is_refused():
    with pytest.raises(evenhand.RefusedError, match=r"columns\.time"):
        audit(applicants(), date="2026-01-01")
