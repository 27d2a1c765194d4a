"""A failure of each design opens a problem, which a fair night ends."""

import pytest

from support.designs import FUNNEL, PAIRS, SHORTLIST, funnel, paired, ranked

DESIGNS = {
    "stage": (
        FUNNEL | {"columns": None},
        lambda fair: funnel(0, (1,) * 3 if fair else (1, 0.7, 1.4)),
    ),
    "shortlisted": (SHORTLIST, lambda fair: ranked(0, 0 if fair else 0.6)),
    "flip against": (PAIRS, lambda fair: paired(against=0 if fair else 90)),
}


@pytest.mark.parametrize("words", DESIGNS)
def test_a_failure_opens_and_ends(nights, words):
    settings, rows = DESIGNS[words]
    assert nights.alerts(1, rows(True), **settings) == []
    assert "failure" in nights.alerts(2, rows(False))
    assert any(words in problem.summary for problem in nights.open if problem.kind == "failure")
    nights.run(3, rows(True)[::-1])
    assert [problem for problem in nights.open if problem.kind == "failure"] == []
