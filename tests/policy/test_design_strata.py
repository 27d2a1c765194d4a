"""Surveys: design strata, clusters within them, and the population that weights stand for."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import evenhand
from evenhand.pipeline.verify import verify_run
from evenhand.policy.summaries import measured_stats
from evenhand.rows.intake import take_in
from evenhand.rows.moments import moments_table
from evenhand.rows.needs import Needs
from evenhand.rows.spec import Spec
from evenhand.statistics.metrics import Metric
from support.explaining import report_text
from support.shared import shared

DESIGN = {"weight": "w", "cluster": "psu", "design_stratum": "region"}


def survey(seed, strata=12, people=3000, gap=0.0):
    """Each region has a level of its own, and numbers its one to four clusters from 0."""
    random = np.random.default_rng(seed)
    region = random.integers(strata, size=people)
    psu = random.integers(1 + region % 4)
    level = (
        random.uniform(0.3, 0.9, strata)[region] + random.normal(0, 0.03, (strata, 4))[region, psu]
    )
    is_female = random.random(people) < 0.4
    return pd.DataFrame(
        {
            "region": region,
            "psu": psu,
            "sex": np.where(is_female, "F", "M"),
            "w": random.uniform(100, 900, people).round(),
            "insured": (random.random(people) < level * (1 - gap * is_female)).astype(int),
            "income": random.gamma(4, 10 * level),
        }
    )


def rates(rows, **design):
    table = evenhand.parity_table(rows, {"sex": "M"}, predictions="insured", **design)
    return table.query("metric == 'pp'").set_index("group")


def by_hand(rows, column, group, unit="psu"):
    """Wolter's ultimate-cluster variance of a domain's mean, stratum by stratum."""
    weight = rows.w * (rows.sex == group)
    influence = weight * (rows[column] - np.average(rows[column], weights=weight)) / weight.sum()
    totals = influence.groupby([rows.region, rows[unit]]).sum()
    return np.sqrt(
        sum(len(t) * t.var() if len(t) > 1 else t.item() ** 2 for _, t in totals.groupby(level=0))
    )


def test_the_rates_and_errors_of_rs_survey_package():
    rows = pd.read_csv(shared("data/nhanes.csv")).dropna(subset="HI_CHOL")
    design = {"weight": "WTMEC2YR", "cluster": "SDMVPSU", "design_stratum": "SDMVSTRA"}
    ours = evenhand.parity_table(rows, {"race": 1}, predictions="HI_CHOL", **design)
    theirs = pd.read_csv(shared("reference/design_strata.csv"))
    np.testing.assert_allclose(
        ours.query("metric == 'pp'")[["rate", "rate_se"]], theirs[["rate", "se"]], rtol=1e-6
    )


def test_a_stratified_random_sample_has_the_textbook_variance():
    """The sum of W² p q / (n - 1), for strata with 20%, 30% and 50% of the population."""
    share, n, x = np.array([0.2, 0.3, 0.5]), np.array([40, 60, 50]), np.array([4, 30, 45])
    rows = pd.DataFrame(
        {"region": [*"abc"] * 2, "insured": np.repeat([1, 0], 3), "n": [*x, *(n - x)]}
    ).assign(sex="M", w=np.tile(share / n, 2))
    found = rates(rows, count="n", weight="w", design_stratum="region").loc["M"]
    assert found.rate == pytest.approx(0.62)
    assert found.rate_se**2 == pytest.approx(sum(share**2 * x / n * (1 - x / n) / (n - 1)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("unit", ["psu", "person", "row"])
def test_each_groups_variance_is_summed_within_strata(seed, unit):
    rows = survey(seed, people=400).assign(row=range(400))
    rows["person"] = rows.groupby(["region", "sex", rows.row % 5]).ngroup()
    roles = {"psu": {"cluster": "psu"}, "person": {"id": "person"}, "row": {}}
    found = rates(rows, weight="w", design_stratum="region", **roles[unit])
    assert found.rate_se.tolist() == pytest.approx(
        [by_hand(rows, "insured", g, unit) for g in "MF"]
    )


def test_any_measure_and_any_rows_own_influence_get_the_strata():
    rows = survey(0)
    columns = {"prediction": "insured", "score": "income", **DESIGN}
    spec = Spec(columns=columns, positive=1, protected={"sex": "M"})
    population = take_in(rows, spec, Needs(score=True)).population
    sums = moments_table(population, measures=lambda r: {"paid": r.y_score, "all": np.ones(len(r))})
    mean = Metric("mean_pay", "", "", ("paid",), ("all",))
    found = measured_stats(sums, population.attributes[0]).estimate(mean)
    assert found.se == pytest.approx([by_hand(rows, "income", group) for group in "MF"])

    women = np.flatnonzero(rows.sex == "F")
    influence = (rows.income.to_numpy()[women] - found.value[1]) / rows.w[women].sum()
    assert population.whole().units.take(women).variance(influence) == pytest.approx(
        found.se[1] ** 2
    )


def test_intervals_hold_their_level_with_two_clusters_a_stratum():
    """Three strata leave three degrees of freedom, and not the five of six clusters."""
    random, covered = np.random.default_rng(0), []
    region, psu = np.divmod(np.arange(6), 2)
    for _ in range(8):
        level = (0.3 + 0.2 * region)[:, None] + random.normal(0, 0.08, (6, 50))
        x = random.binomial(400, level.clip(0, 1))
        cells = {"region": np.repeat(region, 50), "psu": np.repeat(psu, 50)}
        cells = pd.DataFrame(cells).assign(sex=np.tile(["M", *range(49)], 6))
        rows = pd.concat(
            [cells.assign(insured=1, n=x.ravel()), cells.assign(insured=0, n=400 - x.ravel())]
        )
        found = rates(rows, count="n", cluster="psu", design_stratum="region")
        covered += list((found.rate_lb < 0.5) & (found.rate_ub > 0.5))
    assert 0.93 < np.mean(covered) < 0.99


def test_several_columns_make_one_cluster():
    rows = survey(1)
    rows["key"] = 10 * rows.region + rows.psu
    assert_frame_equal(rates(rows, cluster=["region", "psu"]), rates(rows, cluster="key"))
    assert_frame_equal(rates(rows, **DESIGN), rates(rows, **DESIGN | {"cluster": "key"}))


def test_strata_that_span_batches_give_the_same(tmp_path, monkeypatch):
    rows = survey(2)
    whole = rates(rows, **DESIGN)
    for start in range(0, len(rows), 500):
        rows[start : start + 500].to_parquet(tmp_path / f"{start}.parquet")
    monkeypatch.setattr("evenhand.rows.spill_buffer.BATCH_ROWS", 400)
    monkeypatch.setattr("evenhand.rows.scan._WAITING_BATCHES", 1)
    monkeypatch.setattr("evenhand.readers.parts.BATCH_ROWS", 500)
    assert_frame_equal(rates(tmp_path, **DESIGN), whole)


def test_clusters_numbered_anew_in_each_stratum_are_refused_and_then_fail():
    rows, settings = survey(3, gap=0.4), {"positive": 1, "protected": {"sex": "M"}}
    columns = {"prediction": "insured", **DESIGN}
    with pytest.raises(
        evenhand.RefusedError, match=r"at least 5 clusters.*gives 4.*design_stratum"
    ):
        evenhand.audit(rows, columns=columns | {"design_stratum": None}, **settings)
    result = evenhand.audit(rows, columns=columns, **settings)
    assert result.verdict == "fail"
    text = report_text(result)
    assert "30 clusters in 12 design strata" in text
    assert "centred at the grand mean: 3." in text
    women = result.table("tests").iloc[0]
    population = abs(women.difference) * rows.w[rows.sex == "F"].sum()
    assert women.population_affected == pytest.approx(population)
    assert f"about {round(population, -3):,.0f} in the population" in text


def test_weights_with_a_mean_of_one_are_not_said_to_stand_for_a_population():
    rows = survey(3, gap=0.4).assign(w=lambda rows: rows.w / rows.w.mean())
    columns = {"prediction": "insured", **DESIGN}
    result = evenhand.audit(rows, columns=columns, positive=1, protected={"sex": "M"})
    assert "a gap of about" in report_text(result)
    assert "in the population" not in report_text(result)
    assert rates(rows).population_affected.isna().all()


@pytest.mark.parametrize("blank", [None, "", "unknown"])
def test_every_row_needs_its_stratum(blank):
    rows = survey(0).astype({"region": str})
    rows.loc[5, "region"] = blank
    with pytest.raises(evenhand.RefusedError, match=r"'region'.*never empty"):
        rates(rows, **DESIGN)


@pytest.mark.parametrize("absent", ["region", "psu"])
def test_an_absent_column_of_the_design_is_named(absent):
    with pytest.raises(evenhand.RefusedError, match=absent):
        rates(survey(0).drop(columns=absent), **DESIGN)


def test_nightly_runs_are_verified_and_watched_after_strata_are_added(nights):
    columns = {"prediction": "insured", "weight": "w", "cluster": ["region", "psu"]}
    nights.edit(columns=columns, positive=1, protected={"sex": "M"}, strata="band")
    for night in range(1, 10):
        if night == 5:
            nights.edit(columns=columns | DESIGN)
        rows = survey(0, gap=0.6 * (night == 9)).assign(band=lambda rows: rows.index % 2)
        result = nights.run(night, rows)
    assert verify_run(result.run_dir).problems == []
    assert result.table("drift").query("group == 'F'").drifted.any()
    found = result.table("by_stratum").query("stratum == '0' and group == 'F'")
    rows["sex"] = rows.sex.where(rows.band == 0, "elsewhere")
    assert found.rate_se.iloc[0] == pytest.approx(by_hand(rows, "insured", "F"))
