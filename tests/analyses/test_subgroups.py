import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evenhand import RefusedError
from support.explaining import audited, report_text

pytestmark = pytest.mark.filterwarnings("error")

SEARCH = ["channel", "region", "product"]
PROTECTED = {"sex": "Male", "race": "White", "age": "young"}


def applications(factor, n=20_000, seed=0):
    """Approved at 50%, times `factor` of the rows."""
    rng = np.random.default_rng(seed)
    values = {
        "sex": ["Male", "Female"],
        "race": ["White", "Black", "Asian"],
        "age": ["young", "old"],
        "channel": ["web", "branch", "broker"],
        "region": ["north", "south", "east", "west"],
        "product": ["car", "home"],
    }
    rows = pd.DataFrame({name: rng.choice(labels, n) for name, labels in values.items()})
    rows["amount"] = rng.uniform(0, 50_000, n)
    return rows.assign(approved=(rng.random(n) < 0.5 * factor(rows)).astype(int))


def times(factor, query):
    return lambda rows: np.where(rows.eval(query), factor, 1)


def searched(rows, columns=(), **settings):
    return audited(rows, {"prediction": "approved", **dict(columns)}, **settings)


def found(result, kind):
    return result.table("subgroups").query("kind == @kind")


def test_the_worst_treated_combination_is_found_unasked_and_alone():
    query = "sex == 'Female' and race == 'Black' and age == 'old'"
    rows = applications(times(0.5, query))
    result = searched(rows, protected=PROTECTED, positive_is="good")
    (finding,) = found(result, "who").itertuples()
    inside, rest = rows["approved"][rows.eval(query)], rows["approved"][~rows.eval(query)]
    assert (finding.subgroup, finding.n) == ("sex = Female & race = Black & age = old", len(inside))
    assert finding.parity == pytest.approx(inside.mean() / rest.mean())
    assert finding.people_affected == pytest.approx(rest.mean() * len(inside) - inside.sum())
    table = pd.crosstab(rows.eval(query), rows["approved"])
    p_value = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
    assert finding.p_adjusted == pytest.approx(p_value * (3 * 4 * 3 - 1), rel=1e-6, abs=0)
    assert "fare worst are those with sex = Female & race = Black" in report_text(result)


def test_who_is_worst_treated_depends_on_whether_a_positive_is_good():
    rows = applications(times(1.6, "sex == 'Female' and race == 'Asian'"))
    bad, good = (searched(rows, protected=PROTECTED, positive_is=side) for side in ("bad", "good"))
    assert found(bad, "who")["subgroup"].tolist() == ["sex = Female & race = Asian"]
    assert (found(good, "who")["parity"] < 0.8).all()


def test_each_planted_slice_is_found_once():
    def factor(rows):
        first = times(0.3, "sex == 'Female' and channel == 'broker' and region == 'east'")
        return first(rows) * times(
            0.5, "sex == 'Female' and channel == 'web' and product == 'car'"
        )(rows)

    rows = applications(factor, 60_000)
    findings = found(searched(rows, search=SEARCH), "where").set_index("subgroup")
    assert set(findings.index) == {
        "channel = broker & region = east",
        "channel = web & product = car",
    }
    assert findings["rank"].tolist() == [1, 2]
    rates = rows.query("channel == 'web' and product == 'car'").groupby("sex")["approved"].mean()
    assert (
        findings.loc["channel = web & product = car", "parity"] == rates["Female"] / rates["Male"]
    )


@pytest.mark.parametrize("gap", [1, 0.6])
def test_no_gap_and_a_uniform_gap_have_no_slice(gap):
    def factor(rows):
        return times(gap, "sex == 'Female'")(rows) * times(0.4, "channel == 'web'")(rows)

    results = [searched(applications(factor, 4_000, seed), search=SEARCH) for seed in range(8)]
    quiet = [result for result in results if found(result, "where").empty]
    assert len(quiet) >= 7
    assert "No slice of channel, region and product has a wider gap" in report_text(quiet[0])


def test_numbers_are_cut_at_round_quintiles_and_strata_are_searched():
    rows = applications(times(0.4, "sex == 'Female' and amount >= 40_000 and product == 'car'"))
    (subgroup,) = found(searched(rows, search="amount", strata="product"), "where")["subgroup"]
    assert subgroup.startswith("product = car & amount = ")
    assert int(subgroup.split()[-3]) == pytest.approx(40_000, abs=400)


def test_whole_numbers_are_cut_at_whole_numbers():
    rows = applications(times(0.3, "sex == 'Female' and amount < 10_000"), 4_000)
    rows["years"] = 20 + rows["amount"] // 2_000
    assert found(searched(rows, search="years"), "where")["subgroup"].tolist() == [
        "years = under 25"
    ]


def test_columns_that_cannot_be_searched_are_named_and_no_cell_is():
    rows = applications(times(0.4, "sex == 'Female' and channel == 'web'"), 3_000)
    rows = rows.assign(email=[f"secret{at}" for at in rows.index], number=rows.index, same="x")
    result = searched(rows, search=["email", "number", "same", "channel"])
    assert found(result, "where")["subgroup"].tolist() == ["channel = web"]
    text = report_text(result)
    assert all(f"{name} was not searched" in text for name in ("email", "number", "same"))
    assert "secret" not in text
    with pytest.raises(RefusedError, match="'approved' is an outcome"):
        searched(rows, search="approved")


def test_repeating_people_invents_no_finding_and_keeps_a_real_one():
    settings = {"columns": {"id": "index"}, "search": SEARCH, "protected": PROTECTED}
    noise = applications(lambda rows: 1, 1_500).reset_index()
    repeated = noise.loc[noise.index.repeat(15)]
    assert searched(repeated, **settings).table("subgroups").empty
    assert not searched(repeated, **settings | {"columns": {}}).table("subgroups").empty
    real = applications(times(0.3, "sex == 'Female' and channel == 'web'"), 4_000).reset_index()
    once, thrice = (
        found(searched(real.loc[real.index.repeat(n)], **settings), "where").iloc[0] for n in (1, 3)
    )
    assert (thrice["subgroup"], thrice["n"]) == ("channel = web", once["n"])
    assert thrice["z"] == pytest.approx(once["z"], rel=0.05)


def test_a_slice_never_rests_on_fewer_than_mask_below():
    rows = applications(lambda rows: 1.9, 2_000)
    few = rows[:40].assign(sex=["Male", "Female"] * 20, approved=[1, 0] * 20, channel="secret")
    rows, settings = pd.concat([rows, few]), {"search": "channel", "policy": {"min_group_size": 1}}
    assert "channel = secret" in report_text(searched(rows, mask_below=20, **settings))
    assert "secret" not in report_text(searched(rows, mask_below=21, **settings))


def test_attributes_with_too_many_values_are_combined_less_deeply():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.integers(0, 150, 9_000) for name in "abc"})
    result = searched(
        rows.assign(approved=rows["a"] % 2), protected=dict.fromkeys("abc", 0), mask_below=0
    )
    assert any("combined at most 2 of its columns" in note for note in result.manifest["notes"])


def counted(*cells):
    """From each cell's sex, race, channel, people and approvals."""
    rows = [
        (*labels, approved, n)
        for *labels, people, yes in cells
        for approved, n in [(1, yes), (0, people - yes)]
    ]
    return pd.DataFrame(rows, columns=["sex", "race", "channel", "approved", "n"]).query("n > 0")


def by_sex_and_race(rows, **settings):
    both = {"protected": {"sex": "Male", "race": "White"}, "positive_is": "good"}
    return searched(rows, {"count": "n"}, **both | settings)


WHITE = [(sex, "White", "web", 9_000, 4_500) for sex in ("Male", "Female")]


def test_a_combination_that_is_a_shown_group_less_two_people_is_not_shown():
    rows = counted(*WHITE, ("Female", "Black", "web", 300, 60), ("Male", "Black", "web", 2, 2))
    result = by_sex_and_race(rows)
    assert found(result, "who")["subgroup"].tolist() == ["sex = Female & race = Black"]
    assert "figures that are withheld: sex = Female & race = Black" in report_text(result)
    assert "20.0%" not in report_text(result)
    assert "20.0% of them" in report_text(by_sex_and_race(rows, mask_below=2))


def test_a_slice_that_is_a_shown_one_less_two_people_is_not_shown():
    rows = counted(
        *WHITE,
        ("Male", "White", "broker", 400, 200),
        ("Female", "Black", "web", 2_000, 1_000),
        ("Female", "Black", "broker", 400, 20),
        ("Female", "White", "broker", 2, 2),
    )
    result = by_sex_and_race(rows, search="channel")
    assert set(found(result, "where")["group"]) == {"Female", "Black"}
    assert (result.view.frames["subgroups"]["kind"] == "where").sum() == 1


def test_a_pass_opens_with_the_combination_that_its_tests_miss():
    rows = counted(
        *WHITE, ("Female", "Black", "web", 2_000, 600), ("Male", "Black", "web", 2_000, 1_240)
    )
    result = by_sex_and_race(rows, wording={"positive": "approved"})
    assert result.verdict == "pass"
    assert (
        "Worth a look The people who fare worst are those with sex = Female & race = Black: "
        "30.0% of them were approved, against 51.2% of everyone else."
    ) in report_text(result)


def test_a_slice_is_told_from_the_side_that_is_worse_off():
    rows = applications(times(0.5, "sex == 'Male' and channel == 'web'"))
    text = report_text(searched(rows, search="channel", positive_is="good"))
    assert "for men concentrates where channel = web: the ratio is 0." in text


def test_a_gap_in_another_attribute_is_not_given_as_the_cause_of_a_failure():
    def factor(rows):
        slice_ = times(0.5, "age == 'old' and channel == 'web' and product == 'car'")
        return times(0.6, "sex == 'Female'")(rows) * slice_(rows)

    protected = {"sex": "Male", "age": "young"}
    text = report_text(searched(applications(factor), search=SEARCH, protected=protected))
    assert "old people concentrates" in text.partition("Parity against the band")[2]
    assert "old people concentrates" not in text.partition("Parity against the band")[0]


def test_a_column_that_was_not_searched_gets_no_all_clear():
    rows = applications(lambda rows: 1, 2_000).reset_index()
    assert "No slice of channel has" in report_text(searched(rows, search=["index", "channel"]))


def test_a_small_subgroup_with_the_lowest_rate_is_found_beside_a_large_gap():
    query = "race == 'White' and sex == 'Female' and age == 'young'"
    rows = applications(lambda r: times(0.3, query)(r) * times(0.7, "race == 'Black'")(r))
    text = report_text(searched(rows, protected=PROTECTED, positive_is="good"))
    assert "fare worst are those with sex = Female & race = White & age = young" in text
