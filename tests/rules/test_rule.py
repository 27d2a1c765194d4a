import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evenhand import RefusedError, fit_rule
from evenhand.labels import label_key
from evenhand.rules.rule import Rule, Steps
from evenhand.statistics.draws import draws, fingerprints, splitmix

STORED = """{"format_version": 1, "method": "equalized_odds", "seed": 7,
    "set_aside": [], "groups": {
    "Female": {"thresholds": [0.25, 0.75], "probabilities": [0, 0.3, 1]},
    "1": {"thresholds": [0.5], "probabilities": [0, 1]}}}"""


def undecided(ids):
    return Rule.from_json(STORED).decide([0.5] * len(ids), ["Female"] * len(ids), ids).tolist()


def fnv1a(text):
    state = 0xCBF29CE484222325
    for byte in text.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state


def test_the_hashes_are_the_published_ones():
    assert fingerprints(["a", "foobar"])[0].tolist() == [0xAF63DC4C8601EC8C, 0x85944171F73967E8]
    assert splitmix(np.zeros(1, np.uint64)).item() == 0xE220A8397B1DCDAF


def test_draws_never_change_between_releases():
    hashes, _ = fingerprints(["1", "007", "Zoë", "A-17", "true", "2.0"])
    assert draws(hashes, 7).round(6).tolist() == [
        0.58305,
        0.770224,
        0.933044,
        0.833779,
        0.58305,
        0.102084,
    ]


@example(["TRUE", "False", "1.0", "-2,00", "1.000", "a@B.org", "\N{KELVIN SIGN}", "a  b"])
@given(st.lists(st.text("019aZtrueÉßİ漢_., -\t\0"), min_size=1))
def test_the_vectorised_hash_is_that_of_the_label_key(ids):
    assert fingerprints(ids)[0].tolist() == [fnv1a(label_key(each)) for each in ids]


def test_a_person_gets_the_same_decision_in_any_order_or_batch():
    ids = np.arange(20_000)
    together = undecided(ids)
    assert undecided(ids[::-1])[::-1] == together
    assert [one for batch in np.array_split(ids, 7) for one in undecided(batch)] == together
    assert np.mean(together) == pytest.approx(0.3, abs=0.01)
    assert abs(np.corrcoef(together[1:], together[:-1])[0, 1]) < 0.02


def test_ids_match_whatever_their_type():
    ids = pd.Series(range(200))
    text = ids.astype(str)
    for same in [ids * 1.0, text, " " + text + ".0", ids.astype("category"), pa.array(ids)]:
        assert undecided(same) == undecided(ids.tolist())
    assert undecided(text[50:]) == undecided(ids)[50:]
    assert undecided("00" + text) != undecided(ids)


def test_groups_match_by_label_and_a_score_must_exceed_its_threshold():
    found = Rule.from_json(STORED).probabilities([0.75, 0.5, 0.6], ["female ", 1.0, "1"])
    assert found.tolist() == [0.3, 0, 1]


def test_an_empty_batch_has_no_decisions():
    assert undecided([]) == []


@pytest.mark.parametrize(
    ("groups", "ids", "cause"),
    [
        (["Female", "Femal"], [1, 2], "group 'Femal'"),
        (["Female", None], [1, 2], "group is missing.*first rows: 2"),
        (None, [1, 2], "pass `groups`"),
        (["1", "1"], None, "Give the ids"),
        (["1", "1"], [np.nan, 2], "id is missing.*first rows: 1"),
        (["1", "1"], ["a", " "], "id is missing.*first rows: 2"),
        (["1", "1"], [1], "`ids` has 1 values"),
    ],
)
def test_people_who_cannot_be_decided_are_refused(groups, ids, cause):
    with pytest.raises(RefusedError, match=cause):
        Rule.from_json(STORED).decide([0.1, 0.9], groups, ids)


def test_infinite_thresholds_survive_strict_json():
    steps = Steps.of((-np.inf, 0.25), (0.1 + 0.2, 0.5), (np.inf, 0.25))
    rule = Rule(method="equalized_odds", seed=0, groups={"é": steps})
    json.loads(rule.to_json(), parse_constant=pytest.fail)
    assert Rule.from_json(rule.to_json()) == rule
    assert rule.probabilities([-1e308, 1e308], ["é", "é"]).tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "block of keys"),
        (STORED.replace('version": 1', 'version": 3'), "Upgrade"),
        (STORED.replace("0.25, 0.75", "0.75, 0.25"), "must rise"),
        (STORED.replace("0, 0.3, 1", "0, 1"), "one more probability"),
        (STORED.replace("0.3", "3"), "less than or equal to 1"),
    ],
)
def test_a_damaged_or_newer_rule_is_refused(text, cause):
    with pytest.raises(RefusedError, match=cause):
        Rule.from_json(text)


def test_applying_a_rule_loads_no_solver():
    script = (
        "import sys; from evenhand.rules.rule import Rule;"
        "Rule.from_json(sys.argv[1]).decide([0.5], ['Female'], [1]);"
        "print({'fairlearn', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, STORED], text=True) == "set()\n"


def test_a_mirrored_rule_decides_alike_on_scores_with_their_signs_turned():
    scores, groups = np.linspace(1, 99, 8), list("abababab")
    rule = fit_rule(scores, [0, 0, 1, 0, 0, 1, 1, 1], groups)
    mirrored = Rule.from_json(rule.mirrored().to_json())
    assert list(mirrored.probabilities(-scores, groups)) == list(rule.probabilities(scores, groups))
    assert mirrored.score_range == (-100, 0)


@pytest.mark.parametrize(
    ("fitted", "same", "other"),
    [
        ((0.02, 0.97), [0, 1, np.nan], [0.5, 0.3, 40]),
        ((1, 99), [0.5], np.linspace(0, 1, 20)),
        ((310, 840), [300, 850, 900], [0.7]),
        ((-3, 3), [-4, 0, 25], [300, 850]),
    ],
)
def test_a_stored_rule_refuses_scores_on_another_scale(fitted, same, other):
    rule = fit_rule(np.linspace(*fitted, 8), [0, 0, 0, 0, 1, 1, 1, 1], list("abababab"))
    stored = Rule.from_json(rule.to_json())
    stored.check_scale(same)
    with pytest.raises(RefusedError, match="same scale"):
        stored.check_scale(other)
    older = json.loads(rule.to_json()) | {"format_version": 1}
    del older["score_range"]
    Rule.from_json(json.dumps(older)).check_scale(other)
