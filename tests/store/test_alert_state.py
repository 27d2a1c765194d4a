"""Alert states of earlier formats carry on, with nothing told twice and nothing lost."""

import json
import shutil
from pathlib import Path

import pandas as pd

from support.nights import FAIL, PASS, TIMED, day, hired, lacking

FORMAT_1 = {
    "day": "2026-01-01",
    "failing": [],
    "shifts": {},
    "troubles": [],
    "has_gaps": False,
    "owes_recovery": True,
    "watched_since": None,
    "outbox": [],
}


def leave(nights, webhook, state):
    nights.store.write_state("hiring", json.dumps(state).encode())
    nights.edit(notify=webhook.url)


def failing(*groups):
    return [{"attribute": "sex", "group": group, "metric": "pp"} for group in groups]


def test_format_1_tells_only_of_the_failures_that_it_had_not(nights, webhook):
    rows = hired(Female=0.3, Other=0.3)
    nights.run(1, rows)
    leave(nights, webhook, FORMAT_1 | {"failing": failing("Female"), "troubles": ["crash"]})
    assert nights.status.problems == ["failure", "crash"]
    nights.run(2, rows)
    (alert,) = webhook.alerts
    assert ("Other" in alert["message"], "Female" in alert["message"]) == (True, False)


def test_a_failure_that_only_format_1_remembers_stays_open(nights, webhook):
    leave(nights, webhook, FORMAT_1 | {"failing": failing("Female")})
    assert [nights.alerts(2, FAIL), nights.alerts(3, PASS)] == [[], ["recovery"]]
    assert webhook.kinds == ["recovery"]


def test_a_small_group_that_format_1_named_loses_its_name(nights, webhook):
    rows = pd.concat([PASS, hired(40, Male=None, Female=None, Marked=0)])
    nights.run(1, rows, mask_below=50)
    leave(nights, webhook, FORMAT_1 | {"failing": failing("Marked")})
    assert [problem.subject.group for problem in nights.open] == [None]
    nights.run(2, rows)
    assert webhook.kinds == []


def test_a_shift_that_format_1_had_told_of_is_no_news(nights, webhook):
    steady = pd.concat(hired(90_000).assign(day=day(number)) for number in range(1, 21))
    nights.run(None, steady, data="d.csv", columns=TIMED)
    shifted = hired(90_000, Female=0.44)
    nights.run(None, shifted.assign(day=day(21)))
    told = {"shifts": {"parity/sex/Female/pp": "2026-01-21"}, "owes_recovery": False}
    leave(nights, webhook, FORMAT_1 | told)
    nights.run(None, shifted.assign(day=day(22)))
    assert (webhook.kinds, nights.status.problems) == ([], ["drift"])


def test_the_holes_that_format_2_had_told_of_carry_on_each_as_its_own_problem(nights, webhook):
    """The stored runs had two groups without predictions, under one key, and unknown groups."""
    shutil.copytree(Path(__file__).parent / "format-2-holes", nights.folder / "runs")
    before = {(one.subject.detail, one.subject.group): one.began for one in nights.open}
    kinds = [("no_prediction", "18-24"), ("no_prediction", "25-34"), ("unknown_group", None)]
    assert before == dict.fromkeys(kinds, day(1))
    unknown = pd.DataFrame({"sex": None, "hired": ["yes", "no"], "n": 25_000})
    assert nights.alerts(2, pd.concat([lacking("18-24", "25-34", n=2500), unknown])) == []
    assert {(one.subject.detail, one.subject.group): one.began for one in nights.open} == before
