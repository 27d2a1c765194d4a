import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fairlearn import metrics as fairlearn
from sklearn.metrics import accuracy_score, f1_score, precision_score

from evenhand import RefusedError, model_fairness
from evenhand.fairness_test.result import bayes_factor
from evenhand.statistics.metrics import METRICS
from support.shared import shared

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    choices = {"group": list("abc"), "y": [0, 1], "guess": [0, 1]}
    return pd.DataFrame({name: rng.choice(values, 400) for name, values in choices.items()})


def test_every_figure_of_jfa_on_compas():
    data = pd.read_csv(shared("data/compas_jfa.csv"))
    reference = pd.read_csv(shared("reference/compas_jfa.csv"))
    for (column, privileged, metric), rows in reference.groupby(
        ["protected", "privileged", "metric"]
    ):
        test = model_fairness(
            data, column, "TwoYrRecidivism", "Predicted", privileged, "yes", metric
        )
        rows = rows.set_index("group")
        for table, ours, theirs, tolerance in [
            (test.metric, ["estimate", "lb", "ub"], ["rate", "rate_lb", "rate_ub"], 1e-6),
            (test.metric, ["numerator", "denominator"], ["numerator", "denominator"], 0),
            (test.parity, ["estimate"], ["parity"], 1e-6),
            (test.parity, ["fixed_lb", "fixed_ub"], ["parity_fixed_lb", "parity_fixed_ub"], 1e-6),
            (test.odds_ratio, ["p_value"], ["p_value"], 1e-6),
            (test.odds_ratio, ["estimate", "lb", "ub"], rows.filter(like="odds").columns, 1e-3),
        ]:
            np.testing.assert_allclose(table[ours], rows.loc[table.index, theirs], rtol=tolerance)
        overall = rows.iloc[0][["overall_statistic", "overall_p_value"]].tolist()
        assert [test.statistic, test.p_value] == pytest.approx(overall, rel=1e-6, abs=0)


def test_the_published_example_prints(compas):
    test = model_fairness(**compas, metric="sp")
    assert "n = 6172, X-squared = 121.26, df = 1, p-value < 2.2e-16" in str(test)
    assert "Female: 1.3203, score [1.2671, 1.3731], fixed [1.2794, 1.3568]" in str(test)
    assert "Male (Gender), positive class: yes" in str(test)
    for name in ("Yates", "Clopper-Pearson", "Miettinen-Nurminen", "Fisher", "Confusion", "recall"):
        assert name in test.summary()


def test_a_bayesian_test_has_factors_in_place_of_p_values(compas):
    test = model_fairness(**compas, metric="sp", prior=2, conf_level=0.9)
    assert test.odds_ratio.loc["Female", "log_bf10"] == pytest.approx(64.300478)
    assert (test.log_bf10, test.bf10) == pytest.approx((64.300478, np.exp(64.3004783)))
    assert test.p_value is None
    assert "Gunel-Dickey" in test.summary()


@pytest.mark.parametrize(
    ("log", "text"), [(0, "1"), (5000, "2.9676e+2171"), (-5000, "3.3697e-2172")]
)
def test_any_bayes_factor_prints(log, text):
    assert bayes_factor(log) == text


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        ("prp", precision_score),
        ("pp", fairlearn.selection_rate),
        ("ap", accuracy_score),
        ("fnrp", fairlearn.false_negative_rate),
        ("fprp", fairlearn.false_positive_rate),
        ("tprp", fairlearn.true_positive_rate),
        ("npvp", lambda y, guess: precision_score(y, guess, pos_label=0)),
        ("sp", fairlearn.true_negative_rate),
        ("dp", lambda y, guess: guess.sum()),
    ],
)
def test_rates_are_fairlearns(people, metric, oracle):
    test = model_fairness(people, "group", "y", "guess", metric=metric)
    expected = {group: oracle(own["y"], own["guess"]) for group, own in people.groupby("group")}
    assert test.metric["estimate"].to_dict() == pytest.approx(expected)
    assert test.parity.loc["b", "estimate"] == pytest.approx(expected["b"] / expected["a"])


@pytest.mark.parametrize("prior", [False, True])
def test_the_form_of_the_data_changes_nothing(people, prior, tmp_path):
    def odds(data, **options):
        return model_fairness(data, "group", "y", "guess", prior=prior, **options).odds_ratio

    expected = odds(people)
    people[:150].to_csv(tmp_path / "1.csv", index=False)
    people[150:].to_csv(tmp_path / "2.csv", index=False)
    names = {"a": "z", "b": "y", "c": "x"}
    renamed = odds(people.replace({"group": names}), privileged="z")
    for found in [
        odds(people[::-1]),
        odds(pa.table(people)),
        odds(tmp_path),
        odds(people.value_counts().reset_index(), count="count"),
        renamed.rename({new: old for old, new in names.items()}).sort_index(),
    ]:
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_several_classes_are_tested_as_one_against_the_rest():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.choice(["low", "mid", "top"], (300, 2)), columns=["y", "guess"])
    test = model_fairness(data.assign(g=["a", "b"] * 150), "g", "y", "guess", positive="top")
    own = data[1::2]
    assert test.negative == ["low", "mid"]
    assert test.confusion_matrix["b"].stack().to_dict() == own.value_counts().to_dict()
    assert test.performance.loc["b", "f1"] == f1_score(own["y"] == "top", own["guess"] == "top")


def test_people_who_lack_something_are_counted_out(people):
    data = people.astype({"y": float, "guess": float})
    data.loc[:1, "group"], data.loc[1:4, "guess"], data.loc[4:9, "y"] = None, None, None
    test = model_fairness(data, "group", "y", "guess")
    assert test.excluded == {"no group": 2, "no prediction": 3, "no true label": 5}
    assert test.n == test.performance["support"].sum() == 390
    selection = model_fairness(data, "group", "y", "guess", metric="pp")
    assert selection.n == selection.metric["denominator"].sum() == 395
    unlabelled = model_fairness(data, "group", predictions="guess", metric="pp")
    pd.testing.assert_frame_equal(unlabelled.parity, selection.parity)
    assert "Confusion" not in unlabelled.summary()


def test_the_first_category_in_use_is_privileged(people):
    data = people.assign(group=pd.Categorical(people["group"], ["unused", "c", "b", "a"]))
    test = model_fairness(data, "group", "y", "guess")
    assert (test.privileged, test.unprivileged, test.positive) == ("c", ["a", "b"], "1")


@pytest.mark.parametrize("prior", [False, True])
@pytest.mark.parametrize(
    "counts",
    [
        {"a": (5, 5, 5, 5), "no positives": (5, 5, 0, 0), "one": (0, 0, 0, 1)},
        {"a": (5, 0, 5, 0), "b": (5, 5, 5, 5)},
        {"a": (5, 0, 5, 0), "b": (9, 0, 1, 0)},
        {"a": (5, 5, 5, 5)},
    ],
)
def test_awkward_counts_get_reasons(groups, counts, prior):
    for metric in METRICS:
        test = model_fairness(**groups(counts), metric=metric, prior=prior)
        for table in (test.metric, test.parity, test.odds_ratio, test.performance):
            undefined = table.select_dtypes(float).isna().any(axis=1)
            assert table["reason"][undefined].notna().all()
        assert (test.reason is None) == ((test.log_bf10 if prior else test.p_value) is not None)
        assert "nan" not in f"{test} {test.summary()}".lower()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"metric": "fpr"}, "`metric`.*'fprp'"),
        ({"metric": "eo"}, "two tests"),
        ({"metric": ["pp"]}, "`metric`"),
        ({"alternative": "two-sided"}, "`alternative`.*'two.sided'"),
        ({"conf_level": 95}, "`conf_level`"),
        ({"conf_level": 0.4, "alternative": "less"}, "`conf_level`"),
        ({"prior": 0.5}, "`prior`"),
        ({"prior": float("nan")}, "`prior`"),
        ({"target": None}, "needs `target`"),
        ({"protected": ["Gender"]}, "`protected`"),
        ({"predictions": None}, "`predictions`"),
        ({"privileged": "men"}, "Female"),
        ({"positive": "high"}, "yes"),
    ],
)
def test_a_wrong_argument_is_named(compas, wrong, message):
    with pytest.raises(RefusedError, match=message):
        model_fairness(**compas | wrong)


def test_a_column_of_ids_is_refused():
    data = pd.DataFrame({"id": range(2000), "y": 1, "guess": 1})
    with pytest.raises(RefusedError, match="1,000"):
        model_fairness(data, "id", "y", "guess")


def test_names_stay_text_in_a_notebook_and_a_terminal(groups):
    test = model_fairness(**groups({"<b>a": (5, 0, 5, 0), "<script>\x1b[2J": (5, 5, 5, 5)}))
    for html in (test._repr_html_(), test.summary()._repr_html_()):
        assert "&lt;script&gt;" in html
        assert "<script>" not in html
        assert "<b>" not in html
    assert "\x1b" not in f"{test}{test.summary()}"
