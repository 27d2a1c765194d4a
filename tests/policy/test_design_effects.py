"""Repeated people, clusters and weights."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import evenhand
from support.shared import shared


def visits(seed, people=300, most_rows=6):
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), random.integers(1, most_rows + 1, people))
    leaning = random.beta(1, 1, people)[person]
    return pd.DataFrame(
        {
            "id": person,
            "home": person // 3,
            "sex": np.where(person % 2, "F", "M"),
            "good": (random.random(len(person)) < leaning).astype(int),
            "hired": (random.random(len(person)) < leaning).astype(int),
            "w": random.uniform(0.5, 4, len(person)).round(2),
        }
    )


def table(rows, **design):
    return evenhand.parity_table(rows, {"sex": "M"}, target="good", predictions="hired", **design)


@pytest.mark.parametrize("design", ["weight", "cluster", "weight_and_cluster"])
def test_the_rates_and_errors_of_rs_survey_package(design):
    rows = pd.read_csv(shared("data/nhanes.csv")).dropna(subset="HI_CHOL")
    rows["psu"] = 10 * rows.SDMVSTRA + rows.SDMVPSU
    columns = {k: v for k, v in {"weight": "WTMEC2YR", "cluster": "psu"}.items() if k in design}
    ours = evenhand.parity_table(rows, {"race": 1}, predictions="HI_CHOL", **columns)
    theirs = pd.read_csv(shared("reference/design_effects.csv")).query("design == @design")
    ours = ours.query("metric == 'pp'")
    np.testing.assert_allclose(ours[["rate", "rate_se"]], theirs[["rate", "se"]], rtol=1e-6)
    assert (ours.effective_n.to_numpy() <= theirs.effective_n.to_numpy()).all()


def test_cochrans_households():
    """Sampling Techniques (1977), table 3.5: 30 of 104 people in 30 homes had seen a doctor."""
    sizes = "5 6 3 3 2 3 3 3 4 4 3 2 7 4 3 5 4 4 3 3 4 3 3 1 2 4 3 4 2 4"
    seen = "5 0 2 3 0 0 0 0 0 0 0 0 0 4 1 2 0 0 1 3 2 0 0 0 2 2 0 2 0 1"
    homes = enumerate(zip(map(int, sizes.split()), map(int, seen.split()), strict=True))
    rows = pd.DataFrame(
        [(home, "all", int(person < x)) for home, (n, x) in homes for person in range(n)],
        columns=["home", "group", "seen"],
    )
    found = evenhand.parity_table(rows, {"group": "all"}, predictions="seen", cluster="home").iloc[
        0
    ]
    assert (found.numerator, found.denominator) == (30, 104)
    assert found.rate_se**2 == pytest.approx(0.00520, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("unit", [None, "id", "home"])
def test_the_error_is_that_of_a_ratio_of_totals_over_units(seed, unit):
    rows = visits(seed)
    design = {"id": "id"} if unit else {}
    found = table(rows, weight="w", **design, **{"cluster": unit} if unit == "home" else {})
    found = found.set_index(["group", "metric"]).loc["F", "tprp"]
    among = rows.w * (rows.sex == "F") * rows.good
    totals = pd.DataFrame({"x": among * rows.hired, "n": among})
    totals = totals.groupby(rows[unit] if unit else rows.index).sum()
    rate, m = totals.x.sum() / totals.n.sum(), len(totals)
    variance = m / (m - 1) * ((totals.x - rate * totals.n) ** 2).sum() / totals.n.sum() ** 2
    assert (found.rate, found.rate_se) == pytest.approx((rate, variance**0.5))
    assert found.group_size == (150 if unit else (rows.sex == "F").sum())
    assert found.effective_n <= min(rate * (1 - rate) / variance, found.denominator)


def test_copies_of_each_row_add_no_evidence():
    once = visits(0, 100, most_rows=1)
    thrice = pd.concat([once, once.assign(id=once.id.astype(float)), once])
    alone, copied = table(once), table(thrice.astype({"id": str}), id="id")
    assert copied.attrs["rows"] == {"received": 300, "audited": 300, "people": 100, "excluded": {}}
    assert copied.group_size.tolist() == alone.group_size.tolist()
    rates = [t.query("metric == 'pp' and group == 'F'").iloc[0] for t in (alone, copied)]
    shrinkage = (stats.t.ppf(0.975, 149) / stats.t.ppf(0.975, 49)) ** 2
    assert rates[1].effective_n == pytest.approx(50 * 0.99 * shrinkage)
    assert rates[1].parity_ub == pytest.approx(rates[0].parity_ub, rel=0.02)


def test_ids_that_never_repeat_or_are_missing_change_nothing():
    rows = visits(0, most_rows=1).astype({"id": "str"})
    rows.loc[::7, "id"], rows.loc[1::7, "id"] = None, "NA"
    assert_frame_equal(table(rows, id="id"), table(rows), check_exact=True)


def test_a_count_with_a_weight_is_so_many_weighted_rows():
    rows = visits(1).assign(w=lambda rows: rows.w.round())
    counted = rows[["sex", "good", "hired", "w"]].value_counts().reset_index()
    assert_frame_equal(table(counted, weight="w", count="count"), table(rows, weight="w"))


def test_rows_that_wait_on_disk_give_the_same_table(monkeypatch, tmp_path):
    rows = visits(2, 2000).sample(frac=1, random_state=0)
    rows["id"] = "a long identifier, " + rows.id.astype(str)
    design = {"id": "id", "weight": "w", "cluster": "home"}
    whole = table(rows, **design)
    rows[:3000].to_csv(tmp_path / "a.csv", index=False)
    rows[3000:].assign(id=rows.id.str.upper()[3000:]).to_parquet(tmp_path / "b.parquet")
    monkeypatch.setattr("evenhand.readers.spill.MEMORY_BYTES", 40_000)
    monkeypatch.setattr("evenhand.readers.spill.SEGMENT_ROWS", 900)
    monkeypatch.setattr("evenhand.rows.spill_buffer.BATCH_ROWS", 900)
    monkeypatch.setattr("evenhand.readers.parts.BATCH_ROWS", 500)
    spilled = table(tmp_path, **design)
    assert_frame_equal(spilled, whole)
    assert spilled.attrs["rows"]["people"] == 2000


@pytest.mark.parametrize("weight", [-1, None, "heavy"])
def test_a_weight_must_be_a_number_of_0_or_more(weight):
    rows = visits(0).astype({"w": object})
    rows.loc[3, "w"] = weight
    with pytest.raises(evenhand.RefusedError, match="holds weights"):
        table(rows, weight="w")


def test_one_parity_test_and_the_strata_allow_for_the_same_design():
    rows, design = visits(3).assign(job="only"), {"id": "id", "weight": "w"}
    expected = table(rows, **design).set_index(["group", "metric"]).loc["F", "pp"]
    test = evenhand.model_fairness(rows, "sex", "good", "hired", "M", metric="pp", **design)
    assert test.parity.loc["F", ["lb", "ub"]].tolist() == [expected.parity_lb, expected.parity_ub]
    assert (test.odds_ratio.p_value.item(), test.people) == (expected.p_value, 300)
    columns = {"prediction": "hired", **design}
    result = evenhand.audit(rows, columns=columns, positive=1, protected={"sex": "M"}, strata="job")
    assert result.table("by_stratum").parity_ub.iloc[1] == pytest.approx(expected.parity_ub)


def test_intervals_keep_their_level_with_thirty_rows_a_person():
    random, groups, people = np.random.default_rng(0), 400, 60
    person = np.repeat(np.arange(groups * people), 30)
    hired = random.random(len(person)) < random.beta(0.6, 1.4, groups * people)[person]
    rows = pd.DataFrame({"id": person, "group": person // people, "hired": hired})
    policy = {"compare": "privileged"}
    found = evenhand.parity_table(rows, {"group": 0}, predictions="hired", id="id", policy=policy)
    assert 0.92 < found.query("metric == 'pp'").eval("rate_lb < 0.3 < rate_ub").mean() < 0.995
