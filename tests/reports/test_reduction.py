"""Whom the reports pool or leave out, held to a search of every small set of people."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from evenhand.disclosure import reduction
from evenhand.disclosure.reduction import reduce
from evenhand.policy.attributes import Attribute
from evenhand.statistics.leverage import leverage


def attributes(*names):
    return [Attribute(name, tuple(name.split(" & ")), "") for name in names]


def cells(columns, *rows):
    return pd.DataFrame(rows, columns=[*columns.split(), "n"])


def drawn(rng, people, unknown=0.0, **labels):
    """Each column's labels are ever rarer."""
    columns = {}
    for name, count in labels.items():
        shares = 1 / np.arange(1, count + 1)
        values = pd.Series(rng.choice(count, people, p=shares / shares.sum())).astype("str")
        columns[name] = values.mask(rng.random(people) < unknown)
    return pd.DataFrame(columns).value_counts(dropna=False).rename("n").reset_index()


def can_single_out(people, shown, strata, mask_below):
    """Whether a combination of the figures is 0 for all but some set of too few people."""
    columns = list(people.columns.drop(["n", "left_out"], errors="ignore"))
    people = people[~people["left_out"]] if "left_out" in people else people
    people = people.groupby(columns, dropna=False)["n"].sum().reset_index()
    sets = [np.ones(len(people))]
    for within in [[], *([name] for name in strata)]:
        for parts in [(), *(each.columns for each in shown)]:
            if by := [*within, *parts]:
                codes = people.groupby(by).ngroup().to_numpy()
                sets += [codes == code for code in np.unique(codes[codes >= 0])]
    design, n = np.array(sets, dtype=float).T, people["n"].to_numpy()
    residual = np.eye(len(n)) - design @ np.linalg.pinv(design, rtol=1e-9)
    return any(
        np.linalg.eigvalsh(residual[np.ix_(few, few)])[0] < 1e-9
        for size in range(1, mask_below)
        for few in combinations(np.flatnonzero(n <= mask_below - size), size)
        if n[list(few)].sum() < mask_below
    )


@pytest.mark.parametrize("widest_block", [1_000, 6])
def test_no_combination_of_figures_rests_on_too_few_people(widest_block, monkeypatch):
    monkeypatch.setattr(reduction, "_WIDEST_BLOCK", widest_block)
    rng = np.random.default_rng(widest_block)
    at_risk = 0
    for _ in range(30):
        strata = ["job", "site"][: rng.integers(3)]
        shown = attributes("sex", "race", *["race & sex"][: rng.integers(2)])
        labels = {"sex": 2, "race": 4, **dict.fromkeys(strata, 2)}
        people = drawn(rng, rng.integers(3, 120), rng.choice([0, 0.05]), **labels)
        mask_below = int(rng.integers(2, 5))
        reduced = reduce(people, shown, strata, mask_below)
        at_risk += can_single_out(people, shown, strata, mask_below)
        assert not can_single_out(people if reduced is None else reduced, shown, strata, mask_below)
    assert at_risk > 15


def test_leverage_is_the_diagonal_of_the_hat_matrix():
    rng = np.random.default_rng(1)
    block = rng.integers(6, size=150)
    factors = [pd.factorize(block * 20 + rng.integers(k + block))[0] for k in (1, 2, 5)]
    weights = rng.integers(1, 50, size=150).astype(float)
    design = np.hstack([np.eye(codes.max() + 1)[codes] for codes in factors])
    design *= np.sqrt(weights)[:, None]
    expected = np.diag(design @ np.linalg.pinv(design, rtol=1e-9)) / weights
    wanted = (block != 2) & (weights < 40)
    assert leverage(factors, weights, wanted, 100) == pytest.approx(expected * wanted)
    assert leverage(factors, weights, wanted, 3) is None


def test_small_cells_that_no_figure_tells_apart_stay():
    people = cells("sex race", ("F", "A", 2), ("M", "A", 40), ("F", "B", 40), ("M", "B", 40))
    assert reduce(people, attributes("sex", "race"), [], 5) is None
    assert reduce(people, attributes("sex", "race", "race & sex"), [], 0) is None
    reduced = reduce(people, attributes("sex", "race", "race & sex"), [], 5)
    assert reduced["left_out"].tolist() == [True, False, False, False]


def test_two_large_groups_that_differ_by_one_person_do_not_give_them_away():
    people = cells("sex race", ("F", "A", 10**7), ("F", "B", 1), ("M", "B", 10**7))
    reduced = reduce(people, attributes("sex", "race"), [], 5)
    assert reduced["left_out"].tolist() == [False, True, False]


def test_people_of_rare_races_still_count_by_sex():
    rare = [("F", "C", 3), ("M", "D", 2), ("M", "E", 1)]
    people = cells("sex race", ("F", "A", 50), ("M", "A", 50), *rare)
    reduced = reduce(people, attributes("sex", "race"), [], 5)
    assert reduced["sex"].equals(people["sex"])
    assert reduced["race"].isna().tolist() == [False, False, True, True, True]
    assert not reduced["left_out"].any()


def test_a_race_too_small_to_split_by_sex_still_counts_by_race():
    people = cells("sex race", *[(s, r, 4 if r == "C" else 50) for r in "ABC" for s in "FM"])
    reduced = reduce(people, attributes("sex", "race", "race & sex"), [], 5)
    assert reduced["race"].equals(people["race"])
    assert reduced["sex"].isna().tolist() == [False] * 4 + [True] * 2


@pytest.mark.parametrize("strata", [[], ["job"], ["job", "site"]])
def test_nearly_everyone_stays_in_the_margins_of_five_attributes(strata):
    labels = {"sex": 2, "race": 7, "age": 3, "faith": 6, "veteran": 2}
    sizes = {name: {"job": 8, "site": 4}[name] for name in strata}
    people = drawn(np.random.default_rng(2), 1_000, 0.01, **labels, **sizes)
    reduced = reduce(people, attributes(*labels, "race & sex"), strata, 5)
    reduced = people if reduced is None else reduced
    for name in labels:
        assert people["n"][reduced[name].isna() & people[name].notna()].sum() <= 50


def test_the_order_of_the_rows_changes_nothing():
    people = drawn(np.random.default_rng(3), 200, 0.02, sex=3, race=9, job=5)
    shown = attributes("sex", "race", "race & sex")
    shuffled = people.sample(frac=1, random_state=0)
    expected = reduce(people, shown, ["job"], 5)
    pd.testing.assert_frame_equal(reduce(shuffled, shown, ["job"], 5).sort_index(), expected)
