"""A candidate's own threshold, and the tags of a check."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import evenhand
from support.audits import scored, write_audit

ROWS = scored(0, 3000)
ROWS = ROWS.assign(
    hired=pd.cut(ROWS.skill, [-9, 0, 9], right=False, labels=["no", "yes"]).astype(str),
    risk=-ROWS.skill - 0.0005,
    points=600 + 100 * ROWS.skill,
    risk_points=400 - 100 * ROWS.skill - 0.05,
)
SCORES = {"columns": {"target": "good", "score": "skill"}, "threshold": 0}


@pytest.mark.parametrize(
    ("settings", "candidate", "threshold"),
    [
        (SCORES, "points", 600),
        ({}, "points", 600),
        ({}, lambda rows: rows.points, 600),
        (
            {"columns": {"target": "good", "score": "risk"}, "threshold": {"below": 0}},
            "risk_points",
            400,
        ),
    ],
)
def test_a_candidate_on_another_scale_decides_as_the_champion(
    tmp_path, settings, candidate, threshold
):
    audit = write_audit(tmp_path, **settings)
    flags = {"candidate": candidate, "data": ROWS, "out": None}
    result = evenhand.check(audit, candidate_threshold=threshold, tags={"version": 7}, **flags)
    champion, new = (
        result.table("parity").set_index("model").loc[model].reset_index(drop=True)
        for model in ("champion", "candidate")
    )
    assert_frame_equal(champion, new)
    assert result.manifest["tags"] == {"version": "7"}
    assert result.manifest["audit"]["candidate_threshold"] == threshold


def test_the_command_takes_both(workspace):
    flags = "--candidate", "points", "--tag", "from=https://me:secret@ci/7", "--tag", "a=b=c"
    done = workspace.run(ROWS, *flags, "--candidate-threshold", 600, command="check", **SCORES)
    assert (done.code, done.manifest["tags"]) == (0, {"from": "https://ci/7", "a": "b=c"})
    for wrong in ("--tag", "version"), ("--tag", "a=2"), ("--candidate-threshold", "nan"):
        assert workspace.run(ROWS, *flags, *wrong, command="check", **SCORES).code == 2
