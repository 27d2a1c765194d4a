"""Published results, through the command line."""

import numpy as np
import pandas as pd
import pytest

from support.shared import shared

AEQUITAS = {
    "tprp": "tpr",
    "sp": "tnr",
    "fprp": "fpr",
    "fnrp": "fnr",
    "npvp": "npv",
    "prp": "precision",
    "pp": "pprev",
    "dp": "ppr",
}
BFI_REVERSED = {
    "agree": ["A1"],
    "conscientious": ["C4", "C5"],
    "extraversion": ["E1", "E2"],
    "neuroticism": [],
    "openness": ["O2", "O5"],
}


def test_propublicas_compas_analysis(workspace):
    outcome = workspace.run(
        data=shared("data/compas_two_years.csv"),
        columns={"target": "two_year_recid", "score": "decile_score", "id": "id"},
        positive=1,
        threshold=5,
        protected={"race": "Caucasian", "sex": "Male", "age_cat": "25 - 45"},
    )
    assert outcome.manifest["verdict"] == "fail"
    rates = [outcome.test(group, "fprp").rate for group in ("African-American", "Caucasian")]
    assert np.round(rates, 4).tolist() == [0.4485, 0.2345]
    parity = outcome.table("parity").set_index(["group", "metric"])
    for expected in pd.read_csv(shared("data/compas_aequitas_expected.csv")).itertuples():
        ours = parity.loc[expected.attribute_value]
        cells = ours.numerator[["tprp", "fprp", "sp", "fnrp"]].tolist()
        assert cells == [expected.tp, expected.fp, expected.tn, expected.fn]
        for metric, name in AEQUITAS.items():
            assert ours.parity[metric] == pytest.approx(
                getattr(expected, f"{name}_disparity"), abs=1e-6
            )


def test_bfi_through_every_stage(workspace):
    rows = pd.read_csv(shared("data/bfi.csv"))
    scales = {
        name: {"items": name[0].upper() + "{1..5}", "reverse": reverse, "range": [1, 6]}
        for name, reverse in BFI_REVERSED.items()
    }
    outcome = workspace.run(
        rows.assign(graduate=(rows.education >= 4).where(rows.education.notna())),
        columns={"target": "graduate", "id": "id"},
        positive=1,
        protected={"gender": 1},
        scales=scales,
        model={"features": [*scales, "age", "gender"]},
        mitigation={"sensitive": "gender"},
    )
    assert outcome.manifest["rows"] == {
        "received": 2800,
        "audited": 2800,
        "people": 2800,
        "excluded": {},
    }
    expected, scores = pd.read_csv(shared("data/bfi_expected_scores.csv")), outcome.table("scores")
    assert scores.id.tolist() == expected.id.astype(str).tolist()
    np.testing.assert_allclose(
        scores[list(scales)], expected[[f"{name}_mean" for name in scales]] / 6
    )
    assert outcome.table("repeats").repeat.nunique() == 30


def test_berkeleys_admissions_pooled_and_by_department(workspace):
    outcome = workspace.run(
        data=shared("data/ucb_admissions_counts.csv"),
        columns={"prediction": "Admit", "count": "Freq"},
        positive="Admitted",
        protected={"Gender": "Male"},
        strata="Dept",
    )
    women, stratified = outcome.test("Female", "pp"), outcome.table("strata").iloc[0]
    assert (women.numerator, women.denominator, women.verdict) == (557, 1835, "fail")
    assert (round(stratified.statistic, 4), round(stratified.p_value, 4)) == (1.4269, 0.2323)
    assert workspace.cli("verify", outcome.folder).code == 0


def test_riccis_pass_rates(workspace):
    rows = pd.read_csv(shared("data/ricci.csv"))
    outcome = workspace.run(
        rows.query("Position == 'Lieutenant'"),
        columns={"score": "Combine"},
        threshold=70,
        protected={"Race": "W"},
        impact_table=True,
    )
    impact = outcome.table("impact").set_index("group")[["selected", "n", "below_four_fifths"]]
    assert impact.T.to_dict("list") == {
        "W": [25, 43, False],
        "B": [6, 19, True],
        "H": [3, 15, True],
    }


@pytest.mark.parametrize(("positive", "privileged"), [(1, 1), ("yes", "Males")])
def test_spss_values_can_be_named_by_code_or_by_label(workspace, positive, privileged):
    outcome = workspace.run(
        data=shared("data/pallant_survey.sav"),
        columns={"prediction": "smoke"},
        positive=positive,
        protected={"sex": privileged},
        scales={"PSS": {"instrument": "pss10", "items": "pss{1..10}", "range": [1, 5]}},
    )
    assert outcome.manifest["rows"]["excluded"]["skipped_scale"] == 6
    assert outcome.table("scores").PSS.mean() * 50 == pytest.approx(26.7275, abs=1e-4)
    assert (outcome.manifest["positive"], outcome.test("FEMALES", "pp").privileged) == (
        "YES",
        "MALES",
    )
