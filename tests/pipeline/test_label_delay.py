"""Selection rates of the audited days, and error rates of the days whose labels have come."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import fisher_exact

import evenhand
from evenhand.analyses.drift.history import read_history
from evenhand.pipeline.verify import verify_run
from support.nights import day

SETTINGS = {
    "positive": "yes",
    "protected": {"sex": "Male"},
    "policy": {"metrics": ["pp", "tprp"]},
    "label_delay": "7d",
}
COLUMNS = {"prediction": "hired", "target": "good", "count": "n"}
TIMED = SETTINGS | {"columns": COLUMNS | {"time": "day"}}


def decisions(number, women=(800, 200, 200, 800), labelled=True):
    """Each group's true positives, false negatives, false positives and true negatives."""
    return pd.DataFrame(
        {
            "day": day(number),
            "sex": ["Male"] * 4 + ["Female"] * 4,
            "hired": ["yes", "no"] * 4,
            "good": ["yes", "yes", "no", "no"] * 2 if labelled else None,
            "n": [800, 200, 200, 800, *women],
        }
    )


MISSED = 500, 500, 500, 500  # As many women are hired, but the wrong ones.
FEWER = 480, 520, 120, 880


def women(parity, metric):
    (row,) = parity.query(f"group == 'Female' and metric == '{metric}'").itertuples()
    return row.numerator, row.denominator, row.verdict, row.first_day, row.last_day


@pytest.mark.parametrize(
    ("then", "now", "verdict", "failed"),
    [
        ((800, 200, 200, 800), (800, 200, 200, 800), "pass", []),
        (MISSED, (800, 200, 200, 800), "fail", ["tprp"]),
        ((800, 200, 200, 800), FEWER, "fail", ["pp"]),
        ((800, 200, 0, 3000), MISSED, "pass", []),
    ],
)
def test_one_verdict_covers_both_days(then, now, verdict, failed):
    rows = pd.concat([decisions(1, then), decisions(2, FEWER), decisions(8, now)])
    result = evenhand.audit(rows, date=day(8), **TIMED)
    assert result.verdict == verdict
    assert [
        each["metric"] for each in result.manifest["judgements"]["baseline"]["failures"]
    ] == failed
    parity = result.table("parity")
    assert women(parity, "pp")[:2] == (now[0] + now[2], 2000)
    assert women(parity, "pp")[3:] == (day(8), day(8))
    assert women(parity, "tprp")[:2] == (then[0], 1000)
    assert women(parity, "tprp")[3:] == (day(1), day(1))


def test_a_finding_says_which_days_it_is_of():
    rows = pd.concat([decisions(1, MISSED), decisions(8, FEWER)])
    report = evenhand.audit(rows, date=day(8), **TIMED).to_html()
    assert "True positive rate by sex, in the decisions of 2026-01-01:" in report
    assert "Selection rate by sex, in the decisions of 2026-01-08:" in report


def test_both_days_tests_share_one_correction():
    rows = pd.concat([decisions(1, (760, 240, 200, 800)), decisions(8, (740, 260, 190, 810))])
    parity = evenhand.audit(rows, date=day(8), **TIMED).table("parity").dropna(subset="p_adjusted")
    tables = [[930, 1070], [1000, 1000]], [[760, 240], [800, 200]]
    assert list(parity["p_adjusted"]) == pytest.approx([2 * fisher_exact(t).pvalue for t in tables])


def test_windows_may_overlap_and_a_stream_is_read_twice():
    rows = pd.concat([decisions(number, labelled=number < 6) for number in range(1, 13)])
    stream = pa.Table.from_pandas(rows, preserve_index=False).to_reader()
    result = evenhand.audit(stream, date=day(12), window="10d", **TIMED)
    assert women(result.table("parity"), "pp") == (10_000, 20_000, "pass", day(3), day(12))
    assert women(result.table("parity"), "tprp") == (4_000, 5_000, "pass", day(1), day(5))
    assert result.manifest["matured"]["rows"]["audited"] == 20_000
    whole = evenhand.audit(rows, **TIMED)
    assert women(whole.table("parity"), "pp")[3:] == (day(1), day(12))
    assert women(whole.table("parity"), "tprp")[3:] == (day(1), day(5))


@pytest.mark.parametrize(
    ("then", "reason"),
    [
        (decisions(2), "Nobody has an actual label"),
        (decisions(1, labelled=False), "Nobody has an actual label"),
        (pd.concat([decisions(1), decisions(1, labelled=False)]), "label is missing for 50.0%"),
        (pd.concat([decisions(1), decisions(1).assign(sex=None)]), "sex is unknown for 50.0%"),
        (
            decisions(1).assign(good=["no", "no", "yes", "yes"] * 2, n=[900, 100, 100, 900] * 2),
            "against the labels",
        ),
    ],
)
def test_matured_days_that_cannot_be_judged_withhold_a_pass(then, reason):
    result = evenhand.audit(pd.concat([then, decisions(8)]), date=day(8), **TIMED)
    assert result.verdict == "inconclusive"
    assert reason in " ".join(result.manifest["judgements"]["baseline"]["reasons"])


def test_a_contract_judges_labels_only_once_they_are_due():
    contract = {"columns": {"good": {"max_missing": 0}}}
    late = decisions(8, labelled=False)
    result = evenhand.audit(
        pd.concat([decisions(1), late]), date=day(8), contract=contract, **TIMED
    )
    assert result.verdict == "pass"
    assert "good" in set(result.table("validation")["column"])
    rows = pd.concat([decisions(1, labelled=False), late])
    with pytest.raises(evenhand.RefusedError, match="labels of 2026-01-01: The data breaks"):
        evenhand.audit(rows, date=day(8), contract=contract, **TIMED)


def test_the_two_days_spell_a_group_alike():
    then = decisions(1).assign(sex=["MALE"] * 4 + ["female"] * 4)
    result = evenhand.audit(pd.concat([then, decisions(8)]), date=day(8), **TIMED)
    assert result.verdict == "pass"
    assert set(result.table("parity")["group"]) == {"Male", "Female"}


def scored_people(number, size=1500):
    random = np.random.default_rng(number)
    skill = random.normal(size=size)
    return pd.DataFrame(
        {
            "day": day(number),
            "who": np.arange(size) % (size // number),
            "site": random.choice(["north", "south"], size),
            "skill": skill,
            "score": 1 / (1 + np.exp(-skill)),
            "good": np.where(skill + random.normal(size=size) > 0, "yes", "no"),
        }
    ).assign(
        sex=lambda rows: np.where(
            rows["who"] == 0, f"Rare{number}", np.where(rows["who"] % 2, "Male", "Female")
        )
    )


@pytest.mark.parametrize("study", [{}, {"mitigation": {"sensitive": "sex", "repeats": 2}}])
def test_every_analysis_gets_its_days_and_the_run_verifies(nights, study):
    for number in 1, 8:
        scored_people(number).to_csv(nights.folder / f"{day(number)}.csv")
    settings = (
        SETTINGS
        | study
        | {
            "columns": {"score": "score", "target": "good", "id": "who"},
            "threshold": 0.5,
            "policy": {"metrics": ["pp", "eo", "auc"]},
            "strata": "site",
            "controls": ["skill"],
            "impact_table": True,
        }
    )
    run = nights.publish(8, **settings)
    assert verify_run(run.run_dir).problems == []
    by_stratum = run.table("by_stratum")
    assert by_stratum.groupby("metric")["last_day"].max()[["pp", "tprp"]].tolist() == [
        day(8),
        day(1),
    ]
    assert set(run.table("impact")["group"].dropna()) == {"Male", "Female", "Rare8"}
    assert "Rare8" not in set(run.table("score_parity")["group"])
    assert run.table("score_parity")["auc"].dropna().between(0.7, 1).all()
    assert ("improvement" in run.tables) == bool(study)
    report = run.folder.read("report.md").decode()
    assert "Rare" not in report
    assert (
        "Selection is of the decisions of 2026-01-08. Rates that need outcomes are of 2026-01-01"
        in report
    )
    assert "Every figure is exact. Withheld" in report


def test_a_model_is_trained_and_a_candidate_checked_on_matured_days(nights):
    rows = pd.concat([scored_people(1), scored_people(8).assign(good=None)])
    settings = SETTINGS | {"columns": {"target": "good", "time": "day"}}
    model = {"features": ["skill"], "estimator": "logistic_regression"}
    trained = evenhand.audit(rows, date=day(8), model=model, **settings).manifest
    assert (trained["last_day"], trained["rows"]["excluded"]["outside_window"]) == (
        "2026-01-01",
        1500,
    )
    holdout = decisions(8).assign(new=lambda rows: rows["hired"])
    pd.concat([holdout.assign(day=day(1)), holdout.assign(good=None)]).to_csv(
        nights.folder / "a.csv"
    )
    audit = nights.edit(data="a.csv", **TIMED)
    for given in {"date": day(8)}, {"data": holdout}:
        assert evenhand.check(audit, candidate="new", out=None, **given).decision == "promote"


def test_history_keeps_a_days_labels_when_that_day_is_run_again(nights):
    settings = SETTINGS | {"columns": COLUMNS, "label_delay": "2d"}
    for number in 1, 2, 3, 4, 1:
        size = 1 if number == 2 else 5  # A quiet day is no stray.
        nights.publish(
            number, decisions(number).assign(n=lambda rows, k=size: rows["n"] * k), **settings
        )
    tonight = nights.publish(5, decisions(5)).table("counts")
    history = read_history(nights.store, nights.audit, tonight, day(5)).counts
    assert history.groupby("day")["actual"].count().tolist() == [8, 8, 8, 0, 0]
    assert history.groupby("day")["n"].sum().tolist() == [20_000, 4_000, 20_000, 20_000, 4_000]


def test_label_delay_needs_labels_and_days():
    with pytest.raises(evenhand.RefusedError, match="`label_delay` needs"):
        evenhand.audit(decisions(1), columns=COLUMNS, **SETTINGS)


@pytest.mark.parametrize("metric", ["pp", "tprp"])
def test_strata_are_tested_when_all_metrics_are_of_one_of_the_days(metric):
    rows = pd.concat([decisions(1, FEWER), decisions(8, FEWER)]).assign(job="cook")
    settings = TIMED | {"policy": {"metrics": metric}, "strata": "job"}
    by_stratum = evenhand.audit(rows, date=day(8), **settings).table("by_stratum")
    assert by_stratum.query("verdict == 'fail'")["metric"].tolist() == [metric]


def test_a_filter_on_the_target_waits_for_the_labels():
    """The first outcomes to come are no fair sample of the day's decisions."""
    early, late = decisions(8), decisions(8, (160, 840, 40, 960), labelled=False)
    rows = pd.concat([decisions(1), decisions(1).assign(good="open"), early, late])
    result = evenhand.audit(rows, date=day(8), where={"good": ["yes", "no"]}, **TIMED)
    assert women(result.table("parity"), "pp")[:3] == (1200, 4000, "fail")
    assert women(result.table("parity"), "tprp")[:3] == (800, 1000, "pass")


def test_the_level_before_a_failure_is_dated_by_its_decisions(nights):
    nights.edit(**SETTINGS | {"columns": COLUMNS, "label_delay": "2d"})
    for number in 1, 2, 3:
        nights.run(number, decisions(number, MISSED) if number == 2 else decisions(number))
    (alert,) = nights.run(4, decisions(4)).manifest["alerts"]
    assert "in the decisions of 2026-01-02:" in alert["message"]
    assert "It was 1.00 in the decisions of 2026-01-01." in alert["message"]


def test_the_rows_that_break_a_rule_are_named_in_both_periods():
    rows = pd.concat([decisions(1), decisions(8)], ignore_index=True).assign(age=30)
    rows.loc[[4, len(rows) - 1], "age"] = 3
    contract = {"columns": {"age": {"range": [18, 70], "severity": "warning"}}}
    validation = evenhand.audit(rows, date=day(8), contract=contract, **TIMED).table("validation")
    assert validation.query("not success")["first_rows"].tolist() == [[len(rows)], [5]]
