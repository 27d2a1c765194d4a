"""`evenhand.check`, and the gate's rules on parity."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import evenhand
from support.audits import scored, write_audit

ACCEPTED = {
    "attribute": "sex",
    "group": "Female",
    "metric": "pp",
    "reason": "x",
    "until": "2999-01-01",
}


@pytest.fixture
def check(tmp_path):
    def run(rows, candidate="new", columns=None, **settings):
        columns = {"target": "good", "score": "skill", **(columns or {})}
        audit = write_audit(
            tmp_path, columns=columns, threshold=settings.pop("threshold", 0), **settings
        )
        return evenhand.check(audit, candidate=candidate, data=rows, out=None)

    return run


def handicapped(champion, candidate, people=40_000):
    """Two models that take so much off women's scores."""
    rows = scored(0, people)
    women = rows.sex == "Female"
    return rows.assign(skill=rows.skill - champion * women, new=rows.skill - candidate * women)


def why(result):
    return " ".join(result.manifest["promotion"]["reasons"])


@pytest.mark.parametrize(
    ("champion", "candidate", "policy", "decision"),
    [
        (0.3, 0.3, {"accept": [ACCEPTED]}, "promote"),
        (0.3, 0.27, {"accept": [ACCEPTED]}, "promote"),
        (0.3, 0.33, {"accept": [ACCEPTED]}, "block"),
        (0.3, 1.65, {"accept": [ACCEPTED]}, "block"),
        (0.3, -1.0, {"accept": [ACCEPTED]}, "block"),
        (0.0, 0.15, {}, "promote"),
        (0.0, 0.15, {"max_parity_loss": 0.05}, "block"),
        (0.0, 0.03, {"max_parity_loss": 0.05}, "promote"),
        (0.6, 0.4, {}, "block"),
        (0.6, 0.4, {"promote_if_fairer": True}, "promote"),
        (0.6, 0.6, {"promote_if_fairer": True}, "block"),
    ],
)
def test_the_gate_weighs_the_move_in_parity(check, champion, candidate, policy, decision):
    rows = handicapped(champion, candidate)
    result = check(rows, policy=policy | {"max_accuracy_loss": 1})
    assert result.decision == decision
    rates = (rows[["skill", "new"]] >= 0).groupby(rows.sex).mean()
    before, after = rates.loc["Female"] / rates.loc["Male"]
    assert f"champion {before:.2f}, candidate {after:.2f}" in why(result)


def test_a_fairer_candidate_is_not_promoted_if_it_is_worse_elsewhere_or_less_accurate(check):
    rows = handicapped(0.6, 0.4).assign(age=lambda rows: np.where(rows.id % 2, "old", "young"))
    policy = {"promote_if_fairer": True}
    ageist = rows.assign(new=rows.new - 0.1 * (rows.age == "old"))
    protected = {"sex": "Male", "age": "young"}
    assert "further from parity" in why(check(ageist, policy=policy, protected=protected))
    noisy = rows.assign(new=rows.new + np.random.default_rng(0).normal(0, 1, len(rows)))
    assert why(check(noisy, policy=policy)).startswith("Accuracy changes by -")


def test_copies_of_the_same_people_do_not_narrow_the_change_in_accuracy(check):
    once = handicapped(0, 0.2, 600)
    widths = [
        (change := check(rows, columns=columns).manifest["promotion"]["accuracy"])["ub"]
        - change["lb"]
        for rows, columns in [(once, {}), (pd.concat([once] * 9), {"id": "id"})]
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.03)


def test_a_holdout_is_used_whole_whatever_the_window(check):
    rows = handicapped(0, 0, 4000).assign(day=np.resize(["2020-01-01", "2020-06-01"], 4000))
    result = check(rows, columns={"time": "day"}, window="7d")
    assert result.manifest["rows"]["audited"] == 4000


@pytest.mark.parametrize("form", ["pandas", "polars", "file"])
def test_the_candidate_may_be_an_estimator_or_a_function(check, tmp_path, form):
    rows = scored(0, 6000).assign(skill=lambda rows: 1 / (1 + np.exp(-rows.skill)))
    model = LogisticRegression().fit(rows[["skill"]], rows.good)
    expected = check(rows.assign(new=model.predict_proba(rows[["skill"]])[:, 1]), threshold=0.5)
    rows.to_csv(tmp_path / "holdout.csv", index=False)
    data = {"pandas": rows, "polars": pl.from_pandas(rows), "file": tmp_path / "holdout.csv"}[form]
    assert check(data, model, threshold=0.5).table("counts").equals(expected.table("counts"))
    assert check(data, lambda frame: frame["skill"], threshold=0.5).decision == "promote"
    with pytest.raises(evenhand.RefusedError, match="one value for each of the 6,000 rows"):
        check(data, lambda frame: [1, 2], threshold=0.5)


def test_a_check_is_kept_and_verifies(tmp_path):
    from evenhand.pipeline.verify import verify_run

    columns = {"target": "good", "score": "skill", "cluster": "home"}
    audit = write_audit(tmp_path, columns=columns, threshold=0, strata="site")
    rows = handicapped(0, 0.1, 4000).assign(home=lambda rows: rows.id // 2, site="Oslo")
    result = evenhand.check(audit, candidate="new", data=rows, out=tmp_path / "runs")
    assert verify_run(result.run_dir).problems == []


def moved(groups, **constant):
    """Of 20,000 people a group, the shares that the champion and the candidate select."""
    place = np.arange(20_000) / 20_000
    return pd.concat(
        pd.DataFrame(
            {
                "sex": group,
                "good": np.resize(["yes", "no"], len(place)),
                "skill": before - place - 1e-9,
                "new": after - place - 1e-9,
                **constant,
            }
        )
        for group, (before, after) in groups.items()
    )


@pytest.mark.parametrize(
    ("rule", "groups"),
    [
        ({"max_parity_loss": 0.12}, {"Female": (0.5, 0.46), "Other": (0.5, 0.55)}),
        ({"promote_if_fairer": True}, {"Female": (0.2, 0.21), "Other": (0.2, 0.35)}),
        (
            {"accept": [ACCEPTED | {"group": g} for g in ("Female", "Other")]},
            {"Female": (0.2, 0.21), "Other": (0.2, 0.35)},
        ),
    ],
)
def test_the_gate_sees_two_other_groups_move_apart(check, rule, groups):
    result = check(moved({"Male": (0.5, 0.5)} | groups), policy=rule | {"max_accuracy_loss": 1})
    assert result.decision == "block"
    pair = result.table("tests").query("model == 'candidate' and against == 'Other'")
    assert pair[["group", "champion_parity", "moved"]].values.tolist() == [["Female", 1, "further"]]


@pytest.mark.parametrize(
    ("north", "south", "decision"), [(0.35, 0.35, "promote"), (0.2, 0.5, "block")]
)
def test_an_acceptance_does_not_cover_a_candidate_that_is_worse_in_one_stratum(
    check, north, south, decision
):
    sites = {"north": north, "south": south}
    rows = pd.concat(
        moved({"Male": (0.5, 0.5), "Female": (0.35, r)}, site=s) for s, r in sites.items()
    )
    policy = {"accept": [ACCEPTED], "max_accuracy_loss": 1}
    assert check(rows, strata="site", policy=policy).decision == decision


def test_a_check_holds_the_good_outcome_to_the_band_however_it_is_coded(check):
    rows = moved({"Male": (0.85, 0.85), "Female": (0.85, 0.92)})
    result = check(rows, positive_is="bad", policy={"max_accuracy_loss": 1})
    failed = result.table("tests").query("standing == 'failure'")
    assert failed[["model", "metric", "group"]].values.tolist() == [["candidate", "rrp", "Female"]]
    assert result.decision == "block"
    assert failed["parity"].item() == pytest.approx(8 / 15)
    assert "Female" in result.to_html()
