import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.policy.attributes import Attribute
from evenhand.policy.comparisons import PARITY_COLUMNS
from evenhand.policy.settings import Policy
from support.counts import parity_tables

pytestmark = pytest.mark.filterwarnings("error")

TEAM = [Attribute("team", ("team",), "a")]
EVERYTHING = Policy(metrics=["prp", "pp", "ap", "fnrp", "eo", "npvp", "sp"])
SHOWN = Policy(compare="privileged", fail_when="shown")
cells = st.tuples(*[st.sampled_from([0, 0, 1, 2, 17, 400, 10**9])] * 4).filter(any)
teams = st.dictionaries(st.sampled_from("abcd"), cells, min_size=1)


def measure_parity(*arguments):
    found = parity_tables(*arguments)
    return found["parity"], found["overall"]


def rows_of(counts, policy=None, metric="pp"):
    parity, _ = measure_parity(counts, TEAM, policy or Policy())
    return parity[parity["metric"] == metric].set_index("group")


def test_the_compas_example(confusion):
    counts = confusion({"a": (1696, 905, 768, 1628), "b": (656, 106, 258, 155)})
    parity, overall = measure_parity(counts, TEAM, Policy(metrics="sp"))
    row = parity.set_index(["metric", "group"]).loc["sp", "b"]
    found = row[["parity", "parity_lb", "parity_ub", "odds_ratio"]].tolist()
    assert found == pytest.approx([1.3203, 1.2671, 1.3731, 3.3013], abs=5e-5)
    assert overall.set_index("metric").loc["sp", "statistic"] == pytest.approx(121.26, abs=5e-3)
    assert parity["verdict"].dropna().tolist() == [row["verdict"]] == ["fail"]
    assert parity.dtypes.astype(str).to_dict() == PARITY_COLUMNS


@pytest.mark.parametrize(
    ("group", "privileged", "verdict"),
    [
        ((3000, 10_000), (3000, 10_000), "pass"),
        ((2000, 10_000), (3000, 10_000), "fail"),
        ((4000, 10_000), (3000, 10_000), "fail"),
        ((10, 50), (15, 50), "inconclusive"),
        ((0, 50), (0, 50), "undefined"),
        ((25, 50), (0, 50), "fail"),
        ((1, 50), (0, 50), "inconclusive"),
        ((50, 50), (50, 50), "pass"),
    ],
)
def test_verdicts(selection, group, privileged, verdict):
    assert rows_of(selection({"a": privileged, "b": group})).loc["b", "verdict"] == verdict


def test_the_score_interval_alone_cannot_fail_a_tiny_group(selection):
    row = rows_of(selection({"a": (200, 10_000), "b": (1, 4)})).loc["b"]
    assert row["parity_lb"] > 1.25
    assert row["verdict"] == "inconclusive"


def test_more_tests_ask_for_more_evidence(selection):
    gap = {"a": (300, 1000), "b": (200, 1000)}
    crowd = gap | {f"c{i}": (300, 1000) for i in range(20)}
    alone, among_many = (rows_of(selection(each), SHOWN).loc["b"] for each in (gap, crowd))
    assert (alone.verdict, among_many.verdict) == ("fail", "inconclusive")
    assert (alone.p_adjusted, among_many.p_adjusted) == (alone.p_value, 21 * alone.p_value)


@pytest.mark.parametrize(
    ("group", "settled"), [((28, 100), "pass"), ((22, 100), "fail"), ((0, 2), "fail")]
)
@pytest.mark.parametrize("policy", [Policy(), SHOWN])
def test_rows_needed_would_settle_the_test(selection, group, settled, policy):
    counts = selection({"a": (30, 100), "b": group})
    growth = rows_of(counts, policy).loc["b", "rows_needed"] / counts["n"].sum()
    verdicts = [
        rows_of(counts.assign(n=counts["n"] * int(times)), policy).loc["b", "verdict"]
        for times in (growth / 2, np.ceil(growth))
    ]
    assert verdicts == ["inconclusive", settled]


def test_no_number_of_rows_settles_a_parity_on_the_edge(selection):
    row = rows_of(selection({"a": (20, 100), "b": (16, 100)})).loc["b"]
    assert pd.isna(row["rows_needed"])
    assert "edge" in row["reason"]


def test_opposite_gaps_do_not_cancel(confusion):
    counts = confusion({"a": (800, 200, 200, 800), "b": (500, 500, 500, 500)})
    parity, _ = measure_parity(counts, TEAM, Policy(metrics=["pp", "eo"]))
    verdicts = parity.set_index("metric")["verdict"].dropna().to_dict()
    assert verdicts == {"pp": "pass", "fprp": "fail", "tprp": "fail"}


def test_unlabelled_people_count_for_selection_alone(confusion, selection):
    unlabelled = selection({"a": (5, 10), "b": (5, 10)})
    assert set(measure_parity(unlabelled, TEAM, EVERYTHING)[0]["metric"]) == {"pp", "dp"}
    counts = pd.concat([unlabelled, confusion({"a": (1, 1, 1, 1), "b": (1, 1, 1, 1)})])
    assert [rows_of(counts, metric=m).loc["b", "denominator"] for m in ("pp", "ap")] == [14, 4]


def test_an_intersection_is_unknown_if_a_part_is_and_its_privileged_group_may_be_empty(selection):
    counts = pd.concat(
        [selection({"a": (1, 4)}, sex="F"), selection({"b": (2, 5), None: (3, 9)}, sex="M")]
    )
    parity, _ = measure_parity(counts, [Attribute("both", ("team", "sex"), "a & M")], Policy())
    rows = parity[parity["metric"] == "pp"].set_index("group")
    assert rows["group_size"].to_dict() == {"a & M": 0, "a & F": 4, "b & M": 5}
    assert rows["verdict"].dropna().tolist() == ["undefined"] * 2


@given(teams)
def test_every_undefined_number_has_a_reason(confusion, groups):
    parity, overall = measure_parity(confusion(groups), TEAM, EVERYTHING)
    for table in (parity.drop(columns="p_adjusted"), overall):
        undefined = table.select_dtypes(float).isna().any(axis=1)
        assert table["reason"][undefined].notna().all()
    passed = parity[parity["verdict"] == "pass"]
    assert (passed["parity_lb"].ge(0.8) & passed["parity_ub"].le(1.25)).all()
    failed = parity[parity["verdict"] == "fail"]
    assert not failed["parity"].between(0.8, 1.25).any()
    shown = failed[failed["evidence"] == "shown"]
    assert (shown["parity_ub"].lt(0.8) | shown["parity_lb"].gt(1.25)).all()


@given(teams)
def test_row_order_and_batches_change_nothing(confusion, groups):
    counts = confusion(groups)
    half = counts["n"] // 2
    batches = pd.concat([counts.assign(n=half), counts.assign(n=counts["n"] - half)]).query("n > 0")
    whole, shuffled = (measure_parity(c, TEAM, EVERYTHING)[0] for c in (counts, batches[::-1]))
    pd.testing.assert_frame_equal(whole, shuffled, check_exact=True)


def test_five_hundred_groups_get_what_each_gets_alone(confusion):
    rng = np.random.default_rng(0)
    groups = {"a": (90, 40, 30, 80), **{f"g{i}": rng.integers(1, 60, 4) for i in range(500)}}
    together = rows_of(confusion(groups), metric="sp")
    alone = rows_of(confusion({name: groups[name] for name in ("a", "g99")}), metric="sp")
    pd.testing.assert_series_equal(*(t.loc["g99"].drop("rate_se") for t in (together, alone)))
