import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import evenhand
from evenhand import RefusedError
from evenhand.rows import needs
from support.explaining import audited, by_group, report_text
from support.shared import shared

pytestmark = pytest.mark.filterwarnings("error")


def loans(n=3_000, seed=0):
    """Women earn less, which accounts for part of their lower rate."""
    rng = np.random.default_rng(seed)
    woman, job = rng.random(n) < 0.5, rng.integers(0, 3, n)
    income = rng.normal(50, 10, n) - 10 * woman
    approved = rng.logistic(size=n) < (income - 45) / 10 + job / 3 - woman / 2
    return pd.DataFrame(
        {
            "sex": np.where(woman, "Female", "Male"),
            "income": income,
            "job": np.array(["clerk", "nurse", "pilot"])[job],
            "approved": approved.astype(int),
        }
    )


def controlled(rows, controls=("income", "job"), columns=(), **settings):
    return audited(rows, {"prediction": "approved", **dict(columns)}, controls=controls, **settings)


def test_rs_regressions_of_the_boston_mortgages():
    for expected in pd.read_csv(shared("reference/boston_controls.csv"))[1:].itertuples():
        result = evenhand.audit(
            shared("data/boston_hmda.csv"),
            columns={"prediction": "deny"},
            positive="yes",
            protected={"afam": "no"},
            controls=expected.controls.split(),
        )
        names = ["odds_ratio", "odds_ratio_lb", "odds_ratio_ub", "rate", "rate_if_privileged"]
        found = result.table("adjusted").iloc[0]
        assert found[names].tolist() == pytest.approx([*expected[2:5], *expected[6:]], rel=1e-5)
        assert found["p_value"] == pytest.approx(expected.p_value, rel=1e-3, abs=0)
        assert found["raw_odds_ratio"] == pytest.approx(3.87118688)
    parts = result.table("drivers").set_index("part")["difference"]
    expected = pd.read_csv(shared("reference/boston_decomposition.csv"), index_col="part")
    assert {**parts, "total": parts.sum()} == pytest.approx(dict(expected["difference"]), rel=1e-5)


def test_propublicas_regression():
    result = evenhand.audit(
        pd.read_csv(shared("data/compas_two_years.csv")).query(
            "-30 <= days_b_screening_arrest <= 30"
        ),
        columns={"score": "decile_score"},
        threshold=5,
        positive=1,
        protected={"race": "Caucasian"},
        controls=["sex", "age_cat", "priors_count", "c_charge_degree", "two_year_recid"],
    )
    found = by_group(result, "adjusted").loc["African-American"]
    assert found[["log_odds_ratio", "log_odds_ratio_se"]].tolist() == pytest.approx(
        [0.47721, 0.06935], abs=5e-6
    )


def test_the_figures_are_scikit_learns_with_missing_values_and_unknown_groups():
    rows = loans()
    rows.loc[::7, "income"], rows.loc[::11, "job"], rows.loc[::13, "sex"] = None, None, None
    result, rows = controlled(rows), rows.dropna(subset="sex")
    woman, y = rows["sex"] == "Female", rows["approved"]
    jobs = pd.get_dummies(rows["job"])
    terms = np.column_stack([rows["income"].fillna(0), rows["income"].isna(), jobs, woman]) * 1.0
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(terms, y)
    found = result.table("adjusted").iloc[0]
    assert found["odds_ratio"] == pytest.approx(np.exp(model.coef_[0, -1]))
    switched = terms[woman] * [1, 1, 1, 1, 1, 0]
    assert found["rate_if_privileged"] == pytest.approx(model.predict_proba(switched)[:, 1].mean())
    parts = LinearRegression().fit(terms, y).coef_ * (terms[woman].mean(0) - terms[~woman].mean(0))
    assert result.table("drivers")["difference"].tolist() == pytest.approx(
        [parts[:2].sum(), parts[2:5].sum(), parts[5]]
    )


def test_the_report_names_the_driver_and_the_proxy_and_keeps_the_verdict():
    rows = loans()
    result = controlled(rows)
    proxy = result.table("drivers").set_index("part")["proxy_auc"]
    assert proxy["income"] == pytest.approx(roc_auc_score(rows["sex"] == "Male", rows["income"]))
    text = report_text(result)
    assert "income most of all" in text
    assert "income is a proxy for sex" in text
    assert "job is a proxy" not in text
    assert "can itself carry discrimination" in text
    assert result.verdict == audited(rows, {"prediction": "approved"}).verdict == "fail"


def test_a_gap_that_the_controls_turn_around_is_said_to():
    rows = loans()
    favoured = rows["income"] + 5 * (rows["sex"] == "Female")
    rows["approved"] = (np.random.default_rng(1).logistic(45, 5, len(rows)) < favoured) * 1
    assert "the gap runs the other way" in report_text(controlled(rows))


def test_counts_repeats_and_the_scale_of_weights_change_nothing():
    rows = loans().round(-1).rename_axis("id").reset_index()
    rows["approved"] = loans()["approved"]
    columns = ["n", "odds_ratio", "odds_ratio_lb", "rate_if_privileged"]
    expected = controlled(rows).table("adjusted")[columns]
    tallied = controlled(
        rows.drop(columns="id").value_counts().reset_index(), columns={"count": "count"}
    )
    pd.testing.assert_frame_equal(tallied.table("adjusted")[columns], expected)
    repeated = controlled(rows.loc[rows.index.repeat(8)], columns={"id": "id"})
    for result in repeated, controlled(rows.assign(w=1e-6), columns={"weight": "w"}):
        pd.testing.assert_frame_equal(result.table("adjusted")[columns], expected, rtol=0.01)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            lambda r: r.assign(job=r["approved"].map({0: "no", 1: "yes"})),
            "job alone gives the decision",
        ),
        (lambda r: r.assign(approved=(r["income"] > 45) * 1), "fixed rule"),
        (lambda r: r.assign(job=r["sex"].str[0]), "can be read off job"),
        (
            lambda r: r.assign(approved=r["approved"] * (r["sex"] == "Male")),
            "got the same decision",
        ),
        (lambda r: r.assign(approved=1), "every decision is the same"),
        (
            lambda r: r.assign(approved=(r["income"] + 9 * (r["job"] == "pilot") > 48) * 1),
            "fixed rule",
        ),
    ],
)
def test_what_has_no_odds_ratio_says_why(change, reason):
    result = controlled(change(loans(600)))
    found = result.table("adjusted").iloc[0]
    assert reason in found["reason"]
    assert found[["odds_ratio", "odds_ratio_ub"]].isna().all()
    assert found[["p_value", "parity"]].isna().all() != ("penalised" in found["reason"])
    assert reason in report_text(result)


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (lambda rows: 12 * rows["income"], "extra is collinear with income"),
        (lambda rows: "same", "extra does not vary"),
        (lambda rows: np.nan, "extra is empty"),
    ],
)
def test_a_control_that_adds_nothing_says_so_and_moves_no_figure(extra, reason):
    rows = loans(600)
    result = controlled(rows.assign(extra=extra), ["income", "job", "extra"])
    assert reason in result.table("drivers")["reason"][2]
    pd.testing.assert_frame_equal(result.table("adjusted"), controlled(rows).table("adjusted"))


def test_a_mostly_missing_control_is_flagged():
    rows = loans(600)
    result = controlled(rows.assign(income=rows["income"].where(rows.index < 120)))
    assert "income is missing for 80% of rows" in report_text(result)


def test_a_control_that_copies_one_group_leaves_the_others_figures():
    rows = loans().assign(race=np.resize(["White", "Black", "Asian"], 3_000))
    rows["visa"] = rows["race"] == "Asian"
    found = by_group(controlled(rows, ["income", "visa"], protected={"race": "White"}), "adjusted")
    assert found["odds_ratio"].isna().to_dict() == {"Asian": True, "Black": False}


def test_limits_are_refused_without_quoting_a_cell(monkeypatch):
    rows = loans(600).assign(email=lambda rows: [f"secret{at}@example.org" for at in rows.index])
    with pytest.raises(RefusedError, match="'email' has more than 200 different") as refusal:
        controlled(rows, ["email"])
    assert "secret" not in str(refusal.value)
    with pytest.raises(RefusedError, match="controls: give at most 50 values"):
        controlled(rows, [f"c{at}" for at in range(51)])
    monkeypatch.setattr(needs, "MAX_HELD_CELLS", 5_000)
    with pytest.raises(RefusedError, match="limit for 2 of them is 500 rows"):
        controlled(rows)


@pytest.mark.parametrize(("usual", "own"), [("no", "yes"), (0.0, 1.0), (0.0, np.nan)])
def test_a_control_that_singles_someone_out_does_not_give_their_decision_away(usual, own):
    rows = loans(120).assign(appealed=usual)
    women = rows[rows["sex"] == "Female"]
    approved, refused = (women.index[women["approved"] == side][0] for side in (1, 0))
    shown = []
    for person in approved, refused:
        marked = rows.assign(appealed=rows["appealed"].mask(rows.index == person, own))
        result = controlled(marked, ["income", "appealed"])
        assert abs(result.table("drivers")["difference"][1]) > 1e-4
        shown.append(result.view.frames["drivers"])
    pd.testing.assert_frame_equal(*shown)


def test_the_opening_does_not_let_a_proxy_acquit_the_gap():
    opening = report_text(controlled(loans())).partition("What to do")[0]
    assert "But income is itself a proxy for sex." in opening
    assert "controls: income and job. A control can itself carry discrimination" in opening


def test_the_gap_is_told_from_the_side_that_is_worse_off_whichever_is_privileged():
    told = [
        report_text(controlled(loans(), protected={"sex": first}, positive_is="good"))
        .rpartition("What drives the gap")[2]
        .partition("Warning")[0]
        for first in ("Male", "Female")
    ]
    assert told[0] == told[1]
    assert "The share of women" in told[0]


def test_an_attribute_is_never_its_own_control():
    result = controlled(loans(), ["sex"])
    assert result.table("adjusted").empty
    assert "a control other than itself" in report_text(result)


def test_few_clusters_widen_the_interval_as_students_t_does():
    random, size = np.random.default_rng(0), 1200
    rows = pd.DataFrame({"office": np.arange(size) % 12, "x": random.normal(size=size)})
    rows["sex"] = np.where(rows["office"] % 2, "Male", "Female")
    rows["hired"] = random.random(size) < 0.5
    columns = {"prediction": "hired", "cluster": "office"}
    result = evenhand.audit(
        rows, columns=columns, positive=True, protected={"sex": "Male"}, controls="x"
    )
    (row,) = result.table("adjusted").itertuples()
    reach = np.log(row.odds_ratio_ub) - row.log_odds_ratio
    assert reach / row.log_odds_ratio_se == pytest.approx(2.5706, abs=1e-4), "t on 5 degrees"
    # The sandwich, by hand, with the factor of 6 / 5 for six clusters a side.
    terms = np.column_stack([np.ones(size), rows["x"], rows["sex"] == "Female"])
    fitted = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-10).fit(terms, rows["hired"])
    chance = fitted.predict_proba(terms)[:, 1]
    bread = np.linalg.inv(terms.T * chance * (1 - chance) @ terms)
    scores = pd.Series(terms @ bread[2] * (rows["hired"] - chance)).groupby(rows["office"]).sum()
    assert row.log_odds_ratio_se == pytest.approx(np.sqrt(6 / 5 * (scores**2).sum()), rel=1e-4)
