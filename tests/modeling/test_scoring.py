from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

from evenhand import RefusedError, audit, score_scales
from evenhand.analyses.study.columns import typed
from evenhand.audit_file.study import ScaleSettings
from evenhand.modeling.scales import answer_numbers, score
from evenhand.modeling.scoring_keys import scoring_keys
from evenhand.readers.options import ReadOptions
from evenhand.rows.batch import Batch
from support.shared import shared

# The items' letter, those reversed, and psych's alpha on complete rows with their count.
BFI = {
    "agree": ("A", ["A1"], 0.703756, 2709),
    "conscientious": ("C", ["C4", "C5"], 0.729277, 2707),
    "extraversion": ("E", ["E1", "E2"], 0.760933, 2713),
    "neuroticism": ("N", [], 0.813303, 2694),
    "openness": ("O", ["O2", "O5"], 0.602546, 2726),
}


def scored_by(table, scales):
    scored = score(Batch(table), scales)
    return replace(scored, reliability=typed(scored.reliability, "reliability"))


def keys(**scales):
    return scoring_keys({name: ScaleSettings(**scale) for name, scale in scales.items()})


def survey(*people):
    return pd.DataFrame(people, columns=[f"q{n + 1}" for n in range(len(people[0]))])


def read(cells, options=None, **settings):
    (key,) = keys(scale={"items": "q", "range": (0, 5), **settings})
    return answer_numbers(pa.array(cells), key, options or ReadOptions(), {})


def test_bfi_gives_psychs_scores_and_alphas():
    scales = {
        name: {"items": letter + "{1..5}", "reverse": reverse, "range": (1, 6)}
        for name, (letter, reverse, *_) in BFI.items()
    }
    scored = scored_by(pa.table(pd.read_csv(shared("data/bfi.csv"), dtype=str)), keys(**scales))
    expected = pd.read_csv(shared("data/bfi_expected_scores.csv"))
    for row in scored.reliability.itertuples():
        assert (round(row.alpha, 6), row.n) == BFI[row.scale][2:]
        np.testing.assert_allclose(scored.scores[row.scale] * 6, expected[f"{row.scale}_mean"])
    assert list(scored.reliability["scale"]) == list(BFI)
    assert scored.reliability["suspect_items"].isna().all()


def test_a_forgotten_reversal_in_bfi_is_named():
    table = pa.table(pd.read_csv(shared("data/bfi.csv")))
    scored = scored_by(table, keys(agree={"items": "A{1..5}", "range": (1, 6)}))
    assert scored.reliability["suspect_items"].item() == "A1"


def test_pallants_stored_stress_totals():
    people, _ = pyreadstat.read_sav(shared("data/pallant_survey.sav"))
    scales = {"PSS": {"instrument": "pss10", "items": "pss{1..10}", "range": [1, 5]}}
    totals = score_scales(people, scales)["PSS"] * 50
    np.testing.assert_allclose(totals, people["tpstress"])
    assert totals.count() == 433


def test_alpha_of_shrout_and_fleisss_ratings():
    # Their ICC(3, k) of .91 is Cronbach's alpha.
    ratings = survey(
        [9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]
    )
    scale = {"items": "q{1..4}", "range": (1, 10)}
    right = scored_by(pa.table(ratings), keys(s=scale)).reliability
    wrong = scored_by(pa.table(ratings), keys(s=scale | {"reverse": "q2"})).reliability
    assert round(right["alpha"].item(), 2) == 0.91
    assert wrong["suspect_items"].item() == "q2"


@pytest.mark.parametrize(
    ("people", "reason"),
    [([[1], [2]], "two or more items"), ([[1, 2]], "Fewer than two"), ([[1, 2]] * 3, "same total")],
)
def test_an_undefined_alpha_says_why(people, reason):
    table = pa.table(survey(*people))
    found = scored_by(table, keys(s={"items": table.column_names, "range": (1, 5)})).reliability
    assert np.isnan(found["alpha"].item())
    assert reason in found["reason"].item()


@pytest.mark.parametrize(
    ("instrument", "highest"),
    [
        ("pss10", [4, 4, 4, 0, 0, 4, 0, 0, 4, 4]),
        ("jss", [5, 5, 5, 5]),
        ("mfi20", [5, 1, 5, 5, 1, 5, 5, 5, 1, 1, 5, 5, 1, 1, 5, 1, 1, 1, 1, 5]),
    ],
)
def test_the_most_burdened_answers_score_one(instrument, highest):
    people = survey(highest)
    scores = score_scales(people, {"s": {"instrument": instrument, "items": list(people)}})
    assert (scores == 1).all(axis=None)


def test_each_fatigue_item_feeds_its_own_subscale():
    people = survey(*np.where(np.eye(20), 3, np.nan))
    scores = score_scales(people, {"MFI": {"instrument": "mfi20", "items": "q{1..20}"}})
    fed = scores.drop(columns="MFI").idxmax(axis=1)
    assert " ".join(fed) == "GF PF RA RM GF RA MF PF RM RA MF GF MF PF RM GF RA RM MF PF"


def test_an_instrument_used_twice_prefixes_its_subscales():
    mfi = {"instrument": "mfi20", "items": "q{1..20}"}
    assert [next(iter(key.subscales)) for key in keys(pre=mfi, post=mfi)] == ["pre_GF", "post_GF"]


@pytest.mark.parametrize(("denominator", "expected"), [("answered", 0.8), ("all", 8 / 15)])
def test_partly_answered_and_skipped_scales(denominator, expected):
    people = survey([4, None, 2], [None, None, None]).set_axis(["x", "y"])
    scale = {"items": "q{1..3}", "reverse": "q3", "range": [1, 5], "denominator": denominator}
    scores = score_scales(people, {"s": scale})["s"]
    assert scores.to_dict() == pytest.approx({"x": expected, "y": np.nan}, nan_ok=True)
    assert scored_by(pa.table(people), keys(s=scale)).skipped.tolist() == [False, True]


@pytest.mark.parametrize(
    "answer",
    [4, 4.0, " 4 ", "4.0", "4 - Very often", "4=Often", "4. Oft", "(4) Oft", "4 (oft)", "Oft (4)"],
)
def test_answers_as_surveys_export_them(answer):
    assert read([answer]).values.tolist() == [4]


def test_worded_answers_win_over_numbers_and_missing_words():
    answers = {"None": 0, "1-3 days": 1, "5 - Never": 2}
    parsed = read(["none ", "1-3 Days", "5 - Never", "3"], answers=answers)
    assert parsed.values.tolist() == [0, 1, 2, 3]


def test_codes_for_no_answer():
    cells = ["9", "-99.0", "9 - Don't know", "refused", "Unsure", "", "NA", None]
    parsed = read(cells, missing=[9, -99, "Refused"], answers={"Unsure": 9})
    assert np.isnan(parsed.values).all()
    assert not parsed.unreadable.any()


def test_decimal_commas_apply_to_text_alone():
    options = ReadOptions(decimal=",")
    assert read(["2,5"], options).values == read([2.5], options).values == 2.5


@pytest.mark.parametrize("answer", ["1-3 days", "1 - 3 days", "2 times", "Often", "2,3,4"])
def test_wording_is_never_guessed_at(answer):
    assert read([answer]).unreadable.all()


@pytest.mark.parametrize(("answer", "cause"), [("77", "outside 1 to 5"), ("Ann", "not a number")])
def test_a_bad_answer_is_refused_by_row_and_not_by_value(answer, cause):
    with pytest.raises(RefusedError, match=f"'q1' is {cause}.*first rows: 2") as refusal:
        score_scales(survey(["1"], [answer]), {"s": {"items": "q1", "range": [1, 5]}})
    assert answer not in str(refusal.value)


@pytest.mark.parametrize(
    ("scale", "cause"),
    [
        ({"items": "q1"}, "give the answers' `range`"),
        ({"items": "q1", "range": [5, 1]}, "lowest answer"),
        ({"items": "q{3..1}", "range": [1, 5]}, "count upwards"),
        ({"items": "q{1..999999999}", "range": [1, 5]}, "at most 20,000"),
        ({"items": ["q1", "q1"], "range": [1, 5]}, "more than once"),
        ({"items": "q1", "reverse": "q2", "range": [1, 5]}, "`items` does not list"),
        ({"items": "q1", "range": [1, 5], "answers": {"Never": 0}}, "outside the range"),
        ({"items": "absent", "range": [1, 5]}, "absent"),
        ({"items": "q{1..9}", "instrument": "pss10"}, "has 10 items"),
        ({"items": "q{1..10}", "instrument": "pss10", "range": [1, 7]}, "only shift"),
        ({"items": "q{1..20}", "instrument": "mfi20"}, "also a subscale"),
    ],
)
def test_a_wrong_key_is_refused(scale, cause):
    with pytest.raises(RefusedError, match=cause):
        score_scales(survey([1] * 20), {"GF": scale})


FREQUENCY = {"Never": 1, "Rarely": 2, "Sometimes": 3, "Often": 4, "Always": 5}


def spss_scores(tmp_path, codes, wordings, **scale):
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(pd.DataFrame({"q": codes}), path, variable_value_labels={"q": wordings})
    return score_scales(path, {"s": {"items": "q", "range": [1, 5]} | scale})["s"].tolist()


def test_answers_apply_to_the_wording_of_spss_codes(tmp_path):
    backwards = {6 - number: word for word, number in FREQUENCY.items()} | {9: "Refused"}
    found = spss_scores(
        tmp_path, [1, 2, 3, 4, 5, 9], backwards, answers=FREQUENCY, missing="refused"
    )
    assert found == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, np.nan], nan_ok=True)
    assert spss_scores(tmp_path, [1, 5], backwards) == [0.2, 1]


def test_an_audit_scores_spss_answers_by_their_wording_too(tmp_path):
    path, backwards = tmp_path / "survey.sav", {6 - n: word for word, n in FREQUENCY.items()}
    rows = pd.DataFrame({"q": [1, 2, 4, 9], "sex": list("FMFM"), "hired": [0, 1, 1, 0]})
    pyreadstat.write_sav(rows, path, variable_value_labels={"q": backwards | {9: "Refused"}})
    scale = {"items": "q", "range": [1, 5], "answers": FREQUENCY, "missing": "Refused"}
    result = audit(
        path,
        columns={"prediction": "hired"},
        positive=1,
        protected={"sex": "M"},
        scales={"s": scale},
    )
    assert result.table("scores")["s"].tolist() == [1, 0.8, 0.4]


def test_spss_codes_are_never_mixed_with_answers_that_overrule_them(tmp_path):
    agreeing, backwards = {1: "Never", 5: "Always"}, {1: "Always", 5: "Never"}
    assert spss_scores(tmp_path, [1, 2, 5], agreeing, answers=FREQUENCY) == [0.2, 0.4, 1]
    with pytest.raises(RefusedError, match=r"that `answers` gives.*first rows: 2"):
        spss_scores(tmp_path, [1, 2, 5], backwards, answers=FREQUENCY)


def test_min_answered_withholds_the_score_of_someone_who_answered_too_few():
    answers = pd.DataFrame([[4] * n + [None] * (10 - n) for n in (10, 7, 6, 0)]).add_prefix("q")
    scale = {"items": "q{0..9}", "range": [0, 4]}
    assert score_scales(answers, {"s": scale})["s"].notna().tolist() == [True, True, True, False]
    scored = scored_by(pa.table(answers), keys(s=scale | {"min_answered": 0.7}))
    assert scored.skipped.tolist() == [False, False, True, True]


def test_any_arrow_compatible_frame_is_scored():
    answers = pd.DataFrame({"q1": [5, 2], "q2": [1, 4]})
    scales = {"s": {"items": "q{1..2}", "range": [1, 5], "reverse": "q2"}}
    for frame in (pa.table(answers), pl.from_pandas(answers), duckdb.from_df(answers)):
        assert score_scales(frame, scales)["s"].tolist() == [1, 0.4]
