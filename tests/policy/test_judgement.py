import subprocess
import sys
from datetime import date

import pandas as pd
import pytest

from evenhand.errors import RefusedError
from evenhand.policy.attributes import Attribute
from evenhand.policy.judgement import Judgement
from evenhand.policy.settings import Policy
from evenhand.settings import parse_settings
from support.counts import judgement_of

TEAM = [Attribute("team", ("team",), "a")]
FAIR = {"a": (3000, 10_000), "b": (3000, 10_000)}
UNFAIR = FAIR | {"c": (1834, 10_000)}
TODAY = date(2026, 6, 30)
KNOWN = {"attribute": "Team", "group": " C", "metric": "pp", "reason": "fix due", "until": TODAY}


def judged(counts, today=TODAY, **settings):
    return judgement_of(counts, TEAM, Policy(**settings), today)


def test_a_failure_is_named_without_its_figures(selection):
    judgement = judged(selection(UNFAIR))
    assert (judgement.verdict, [f.group for f in judgement.failures]) == ("fail", ["c"])
    assert judgement.reasons == ["Outside the band: selection rate of c (team)."]


def test_an_acceptance_holds_through_its_last_day(selection):
    last = judged(selection(UNFAIR), accept=[KNOWN])
    assert (last.verdict, last.failures, last.accepted[0].reason) == ("pass", [], "fix due")
    assert Judgement.model_validate_json(last.model_dump_json()) == last
    after = judged(selection(UNFAIR), date(2026, 7, 1), accept=[KNOWN])
    assert (after.verdict, after.accepted, after.expired[0].until) == ("fail", [], TODAY)


def test_a_misspelt_acceptance_covers_nothing_and_says_so(selection):
    judgement = judged(selection(UNFAIR), accept=[KNOWN | {"group": "cc"}])
    assert judgement.verdict == "fail"
    assert "matches no test" in judgement.reasons[-1]


@pytest.mark.parametrize(
    ("group", "verdict", "not_judged"),
    [((9, 29), "pass", ["c"]), ((9, 30), "inconclusive", []), ((29, 29), "fail", [])],
)
def test_a_small_group_can_fail_but_does_not_hold_up_a_pass(selection, group, verdict, not_judged):
    judgement = judged(selection(FAIR | {"c": group}))
    assert (judgement.verdict, [f.group for f in judgement.not_judged]) == (verdict, not_judged)


@pytest.mark.parametrize(
    "groups", [{"a": (30, 100)}, {"a": (30, 100), "b": (1, 3)}, {"a": (0, 99), "b": (0, 99)}]
)
def test_nothing_passes_without_a_test(selection, groups):
    assert judged(selection(groups)).verdict == "inconclusive"


@pytest.mark.parametrize(("unknown", "verdict"), [(5000, "pass"), (5001, "inconclusive")])
def test_too_many_unknown_groups_prevent_a_pass(selection, unknown, verdict):
    judgement = judged(selection(FAIR | {None: (1500, unknown)}))
    assert (judgement.verdict, judgement.unknown) == (verdict, {"team": unknown})


def test_missing_labels_matter_only_to_metrics_that_need_them(selection, confusion):
    counts = pd.concat([selection(FAIR), confusion(dict.fromkeys("ab", (2000,) * 4))])
    assert judged(counts).verdict == "pass"
    assert judged(counts).unlabelled == 20_000
    assert judged(counts, metrics="ap").verdict == "inconclusive"
    assert judged(counts, metrics="ap", max_unknown=0.7).verdict == "pass"
    assert judged(selection(FAIR), metrics=["pp", "ap"], max_unknown=1).verdict == "inconclusive"


def test_equalized_odds_is_two_tests_each_made_once():
    assert Policy(metrics=["tprp", "EO"]).tested_metrics == ("tprp", "fprp")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"metrics": ["dp"]}, "no verdict"),
        ({"metrics": ["fpr"]}, "Did you mean 'fprp'"),
        ({"metrics": []}, "at least one"),
        ({"band": [1.25, 0.8]}, "band"),
        ({"conf_level": 95}, "conf_level"),
        ({"accept": [{"attribute": "a", "group": "b", "metric": "pp"}]}, "until"),
    ],
)
def test_a_wrong_policy_is_refused(given, message):
    with pytest.raises(RefusedError, match=message):
        parse_settings(Policy, given, "policy")


def test_the_policy_loads_without_numpy():
    code = "import sys, evenhand.policy.settings; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
