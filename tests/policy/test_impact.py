import pandas as pd
import pytest
from scipy import stats

from evenhand.analyses.impact.tables import GoodOutcomes, impact_table
from evenhand.policy.attributes import Attribute
from evenhand.policy.summaries import group_stats
from support.shared import shared

TEAM = [Attribute("team", ("team",), "a")]


def impact(counts, **options):
    return impact_table([GoodOutcomes.of(group_stats(counts, *TEAM), *TEAM)], **options).set_index(
        "group"
    )


def test_the_worked_examples_of_local_law_144(selection):
    examples = pd.read_csv(shared("data/ll144_examples.csv"), dtype={"printed_ratio": str})
    assert len(examples) == 46
    for _, rows in examples.groupby(["example", "table"]):
        table = impact(selection({row.category: (row.k, row.n) for row in rows.itertuples()}))
        for row in rows.itertuples():
            digits = max(len(row.printed_ratio.partition(".")[2]), 2)
            expected = pytest.approx(float(row.printed_ratio), abs=0.5001 * 10**-digits)
            assert table.loc[row.category, "impact_ratio"] == expected


def test_the_pass_rates_in_ricci():
    exams = pd.read_csv(shared("data/ricci.csv"))
    counts = exams.assign(model="baseline", predicted=exams["Combine"] >= 70, n=1)
    counts["actual"] = pd.array([None] * len(exams), dtype="boolean")
    both = Attribute("both", ("Position", "Race"), "Captain & W")
    table = impact_table([GoodOutcomes.of(group_stats(counts, both), both)])
    assert {row.group: (row.selected, row.n) for row in table.itertuples()} == {
        "Captain & W": (16, 25),
        "Captain & B": (3, 8),
        "Captain & H": (3, 8),
        "Lieutenant & W": (25, 43),
        "Lieutenant & B": (6, 19),
        "Lieutenant & H": (3, 15),
    }


def test_ratios_are_to_the_highest_rate_whoever_is_privileged(selection):
    table = impact(selection({"a": (6, 19), "b": (25, 43)}))
    chi_squared = stats.chi2_contingency([[6, 13], [25, 18]], correction=False).statistic
    assert table["impact_ratio"].tolist() == pytest.approx([0.5432, 1], abs=1e-4)
    assert table["z"].tolist() == pytest.approx([-(chi_squared**0.5), 0])
    assert table["shortfall"].tolist() == [6, 0]


@pytest.mark.parametrize("scale", [1, 4 * 10**9])
def test_exactly_four_fifths_is_not_below_it(selection, scale):
    n = 100 * scale
    counts = selection({"a": (20 * scale, n), "b": (16 * scale, n), "c": (16 * scale - 1, n)})
    assert impact(counts)["below_four_fifths"].tolist() == [False, False, True]


def test_a_small_group_is_left_out_on_request_and_still_shown(selection):
    counts = selection({"a": (50, 100), "b": (45, 100), "c": (2, 2)})
    assert impact(counts).loc["a", "impact_ratio"] == 0.5
    table = impact(counts, leave_out_below=0.02)
    assert (table.loc["a", "impact_ratio"], table.loc["c", "rate"]) == (1, 1)
    assert pd.isna(table.loc["c", "impact_ratio"])
    assert "under 2%" in table.loc["c", "reason"]


def test_with_nobody_selected_there_is_no_ratio(selection):
    counts = selection({"a": (0, 9)})
    row = impact(counts).loc["a"]
    assert row[["impact_ratio", "below_four_fifths", "z"]].isna().all()
    assert "undefined" in row["reason"]
