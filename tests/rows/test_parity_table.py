import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fairlearn import metrics
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import evenhand
from evenhand.rows.contingency import contingency_cells
from support.audits import applicants
from support.shared import ROOT

seeds = st.integers(0, 2**32 - 1)


def people(seed, size=300):
    random = np.random.default_rng(seed)
    columns = {"g": list("abc"), "h": ["x", "y", None], "y": [0, 1], "p": [0, 1]}
    return pd.DataFrame({name: random.choice(values, size) for name, values in columns.items()})


def table(data, privileged="a", **more):
    return evenhand.parity_table(
        data,
        {"g": privileged, "h": "x"},
        target="y",
        predictions="p",
        intersections=[["g", "h"]],
        **more,
    )


def hiring(data, privileged="Male", **more):
    given = {"target": "good", "predictions": "hired", "positive": "yes"} | more
    return evenhand.parity_table(data, {"sex": privileged}, **given)


def test_the_published_compas_figures():
    parity = evenhand.parity_table(
        ROOT / "examples/compas/predictions.csv",
        protected={"Gender": "Male"},
        target="TwoYrRecidivism",
        predictions="Predicted",
        count="n",
    )
    female = parity.query("group == 'Female' and metric == 'sp'").iloc[0]
    assert (female.numerator, female.denominator, round(female.parity, 4)) == (656, 762, 1.3203)
    assert parity.attrs["rows"] == {
        "received": 6172,
        "audited": 6172,
        "people": 6172,
        "excluded": {},
    }


@given(seeds)
def test_row_order_and_a_count_column_change_nothing(seed):
    rows = people(seed)
    counted = rows.value_counts(dropna=False).rename("n").reset_index()
    assert_frame_equal(table(rows.sample(frac=1, random_state=seed)), table(rows))
    assert_frame_equal(table(counted, count="n"), table(rows))


@pytest.mark.parametrize("seed", range(5))
def test_splitting_into_files_and_batches_changes_nothing(seed, tmp_path, monkeypatch):
    rows = people(seed).sort_values("g")
    whole = table(rows)
    rows[:90].to_csv(tmp_path / "one.csv", index=False)
    rows[90:].to_parquet(tmp_path / "two.parquet", row_group_size=50)
    monkeypatch.setattr("evenhand.readers.parts.BATCH_ROWS", 17)
    assert_frame_equal(table(tmp_path), whole)
    assert_frame_equal(table(pa.Table.from_pandas(rows)), whole)


@given(seeds)
def test_renaming_groups_changes_only_their_names(seed):
    rows, names = people(seed), {"a": "z", "b": "F", "c": "007"}
    renamed = table(rows.replace({"g": names}), "z").query("attribute == 'g'")
    before = table(rows).query("attribute == 'g'").replace({"group": names})
    figures = ["rate", "parity_lb", "odds_ratio", "p_adjusted", "log_bf10", "verdict"]
    assert_frame_equal(
        *(t.set_index(["group", "metric"]).sort_index()[figures] for t in (renamed, before))
    )


@pytest.mark.parametrize("seed", range(3))
def test_rates_equal_fairlearns(seed):
    rows = people(seed)
    rates = {
        "pp": metrics.selection_rate,
        "tprp": metrics.true_positive_rate,
        "fprp": metrics.false_positive_rate,
        "fnrp": metrics.false_negative_rate,
        "sp": metrics.true_negative_rate,
    }
    theirs = metrics.MetricFrame(
        metrics=rates, y_true=rows.y, y_pred=rows.p, sensitive_features=rows.g
    ).by_group
    ours = (
        table(rows).query("attribute == 'g'").pivot(index="group", columns="metric", values="rate")
    )
    np.testing.assert_allclose(ours[list(rates)], theirs)


def test_many_combinations_are_counted_like_few():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(0, 900, (15_000, 8)), columns=list("abcdefgh"))
    rows = pd.concat([rows, rows[:100]])
    counted, _ = contingency_cells({name: pd.Categorical(rows[name]) for name in rows}, None)
    assert sorted(counted.itertuples(index=False, name=None)) == sorted(
        (*key, n) for key, n in rows.value_counts().items()
    )


def test_spellings_are_merged():
    clean = applicants(0.3)
    untidy = clean.copy()
    untidy.loc[::7, "sex"] = untidy.sex[::7].str.lower() + " "
    untidy.loc[::5, "hired"] = " " + untidy.hired[::5].str.upper()
    assert_frame_equal(hiring(untidy, "MALE"), hiring(clean))


def test_bands_merges_and_unknown_values():
    rows = pd.DataFrame(
        {"age": ["39", "40", "71", "-9"], "sex": ["M", "male", "F", "Declined"], "p": [1, 1, 0, 1]}
    )
    protected = {
        "age": {"privileged": "under 40", "bands": [40], "unknown": -9},
        "sex": {"privileged": "Male", "merge": {"Male": "M", "Female": "F"}, "unknown": "declined"},
    }
    parity = evenhand.parity_table(rows, protected, predictions="p").query("metric == 'pp'")
    sizes = dict(zip(parity.group, parity.denominator, strict=True))
    assert sizes == {"under 40": 1, "40 and over": 2, "Male": 2, "Female": 1}


def test_missing_cells_are_accounted_for():
    rows = applicants(each=100)
    rows.loc[:2, "hired"], rows.loc[10:19, "good"], rows.loc[195:, "sex"] = "NA", None, None
    parity = hiring(rows)
    sizes = parity.set_index(["group", "metric"]).denominator
    assert parity.attrs["rows"] == {
        "received": 200,
        "audited": 197,
        "people": 197,
        "excluded": {"no_prediction": 3},
    }
    assert (sizes["Male", "pp"], sizes["Male", "ap"], sizes["Female", "pp"]) == (97, 87, 95)


@pytest.mark.parametrize(
    ("labels", "positive", "is_refused"),
    [
        (["no"], "yes", False),
        (["0"], 1, False),
        (["rejected"], "hired", False),
        (["not hired"], "hired", False),
        (["low", "medium", "high"], "high", False),
        (["0"], "yes", True),
        (["hired"], "hird", True),
        (["hired", "rejected"], "yes", True),
        (["yes", "no", "maybe"], "yes", True),
        (["0", "1", "99"], 1, True),
        (["1", "2", "3"], 1, True),
    ],
)
def test_labels_in_doubt_are_refused(labels, positive, is_refused):
    rows = applicants(each=9).assign(hired=np.resize(labels, 18))
    if is_refused:
        with pytest.raises(evenhand.RefusedError, match=labels[-1]):
            hiring(rows, target=None, positive=positive)
    else:
        selected = hiring(rows, target=None, positive=positive).query("metric == 'pp'").numerator
        assert selected.sum() == (rows.hired == positive).sum()


@pytest.mark.parametrize(
    ("change", "more", "words"),
    [
        ({"sex": np.arange(2000)}, {}, "more than 1,000 different values"),
        ({"hired": np.linspace(0, 1, 2000)}, {}, "`threshold`"),
        ({"sex": "Female"}, {}, "groups in 'sex' are 'Female'"),
        ({"n": -1}, {"count": "n"}, "whole people"),
        (
            {"s": "high"},
            {"predictions": None, "score": "s", "threshold": 1},
            "holds numbers",
        ),
        ({}, {"polcy": {}}, "Did you mean 'policy'"),
    ],
)
def test_unusable_input_is_refused(change, more, words):
    with pytest.raises(evenhand.RefusedError, match=words):
        hiring(applicants().assign(**change), **more)
