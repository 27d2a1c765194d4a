from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.errors import RefusedError
from evenhand.labels import label_text
from evenhand.readers.options import ReadOptions
from evenhand.readers.values import MISSING_WORDS, looks_numeric, to_days, to_labels, to_numbers


def labels(array, **choices):
    return [label if isinstance(label, str) else None for label in to_labels(array, **choices)]


def numbers(cells, **options):
    return to_numbers(pa.array(cells), options=ReadOptions(**options), column="pay").values.tolist()


def days(cells, **options):
    return to_days(pa.array(cells), options=ReadOptions(**options), column="day").values.tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["NA", "None", "007", " F ", "", None], ["NA", "None", "007", "F", None, None]),
        (["1", "1.0", "1,0"], ["1", "1", "1"]),
        ([1.0, float("nan"), 0.5], ["1", None, "0.5"]),
        ([5, 0, 5], ["5", "0", "5"]),
        ([-1, None, 10**15], ["-1", None, "1000000000000000"]),
        ([True, False], ["True", "False"]),
        ([b"a", b"b"], ["a", "b"]),
        ([b"\xf0", b"\xf1"], ["\\xf0", "\\xf1"]),
        ([Decimal("1.000")], ["1"]),
        ([Decimal("0E-10"), Decimal("100"), Decimal("0.50")], ["0", "100", "0.5"]),
        (["0E-10", "10E-1"], ["0", "10E-1"]),
        ([None, None], [None, None]),
        ([], []),
    ],
)
def test_labels(cells, expected):
    assert labels(pa.array(cells)) == expected
    assert labels(pa.chunked_array([pa.array(cells)[:1], pa.array(cells)[1:]])) == expected


def test_missing_labels_match_in_any_case():
    assert labels(pa.array(["n/a", "yes", "NULL"]), missing=MISSING_WORDS) == [None, "yes", None]


def test_categories_keep_their_order_and_only_those_in_use():
    array = pa.DictionaryArray.from_arrays([2, 0, None], ["low", "middle", "high"])
    assert list(to_labels(array).categories) == ["low", "high"]


def test_a_label_first_used_late_is_kept():
    assert to_labels(pa.array([0] * 20_000 + [3]))[-1] == "3"


@pytest.mark.parametrize("odd", ["x", " x ", "1.0", "NA"])
def test_many_ids_follow_the_same_rules_as_few(odd):
    ids = [f"{n:05}" for n in range(2_000)]
    last = None if odd == "NA" else label_text(odd)
    assert labels(pa.array([*ids, odd]), missing=["na"]) == [*ids, last]


def test_lists_are_refused():
    with pytest.raises(RefusedError, match="lists or records"):
        to_labels(pa.array([[1], [2]]))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0,5", "1,234", "12"], [0.5, 1.234, 12]),
        (["1,234.5", "1,234", "1.234"], [1234.5, 1234, 1.234]),
        (["1.234,5", "1.234.567"], [1234.5, 1234567]),
        (["1 234,5", "1'234.5", "1\N{NO-BREAK SPACE}234"], [1234.5, 1234.5, 1234]),
        (["12,34,567"], [1234567]),
        (["70%", "7,5 %", "57%"], [0.7, 0.075, 0.57]),
        (["$12", "12,5 €", "(3)", "\N{MINUS SIGN}4", "+5", "1e-3"], [12, 12.5, -3, -4, 5, 0.001]),
        (["0,125"], [0.125]),
        (["TRUE", "false"], [1, 0]),
        ([True, False], [1, 0]),
        ([Decimal("1.250")], [1.25]),
    ],
)
def test_numbers(cells, expected):
    assert numbers(cells) == expected


@pytest.mark.parametrize("cells", [["1,234", "7"], ["1.234", "0,5"], ["1,234", "0,5", "0.5"]])
def test_a_number_that_reads_two_ways_is_refused(cells):
    with pytest.raises(RefusedError, match=r"'pay'.*`decimal:"):
        numbers(cells)


def test_the_decimal_setting_settles_text_and_leaves_stored_numbers():
    assert numbers(["1,234", "1.234"], decimal=",") == [1.234, 1234]
    assert numbers(["1,234", "1.234"], decimal=".") == [1234, 1.234]
    stored = pa.array([1.234, 0.5]).dictionary_encode()
    assert to_numbers(stored, options=ReadOptions(decimal=",")).values.tolist() == [1.234, 0.5]


def test_unreadable_differs_from_empty():
    parsed = to_numbers(
        pa.array(["1", "", None, "n/a", "-99.0", "about 3", "inf"]), missing=["-99"]
    )
    assert np.isnan(parsed.values).tolist() == [False, *[True] * 6]
    assert parsed.unreadable.tolist() == [*[False] * 5, True, True]


def test_declared_codes_are_missing_among_stored_numbers():
    parsed = to_numbers(pa.chunked_array([[1.0, 9.0]]), missing=["9", "refused"])
    assert np.isnan(parsed.values).tolist() == [False, True]


def test_float32_meets_the_threshold_that_it_prints_as():
    scores = np.array([0.7, 0.43217865, np.nextafter(np.float32(0.7), np.float32(0))], np.float32)
    values = to_numbers(pa.array(scores)).values
    assert values[:2].tolist() == [0.7, 0.43217865]
    assert values[2] < 0.7


@settings(max_examples=100)
@given(st.lists(st.sampled_from(["1,234", "1.234", "0,5", "0.5", "7", "x"]), max_size=6), st.data())
def test_numbers_do_not_depend_on_where_batches_are_cut(cells, data):
    cut, array = data.draw(st.integers(0, len(cells))), pa.array(cells, pa.string())
    try:
        whole, *halves = (to_numbers(a).values for a in (array, array[:cut], array[cut:]))
    except RefusedError:
        return
    np.testing.assert_array_equal(np.concatenate(halves), whole)


def test_looks_numeric():
    assert looks_numeric(pa.array(["1,234", "NA", None]))
    assert looks_numeric(pa.array(["1", "refused"]), missing=["Refused"])
    assert not looks_numeric(pa.array(["1", "F"]))
    assert not looks_numeric(pa.array(["NA", ""]))


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-25", "2026-03-25 23:59:59.5", "2026/3/25", "20260325", 20260325, "25.03.2026"),
        *("3/25/26 5:00 PM", "25 Mar 2026", "March 25, 2026", "25-MAR-26", "25MAR2026"),
        *("2026-03-25 10:00:00 UTC", "Wed, 25 Mar 2026 10:00:00 +0000", 1774432800, "46106"),
        *("1774432800000", date(2026, 3, 25), datetime.fromisoformat("2026-03-25T23:00")),
    ],
)
def test_days(cell):
    assert days([cell, None]) == [date(2026, 3, 25), None]


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-26T02:00:00Z",
        "2026-03-26 04:00:00 +0200",
        "26 Mar 2026 04:00 GMT+2",
        "26/03/2026 02:00 UTC",
        "2026/03/25 9:00:12 PM EST",
        "2026/03/25 7:00:12 PM PDT",
        "25/03/2026 18:00 PST",
        "Thu Mar 26 03:00:00 CET 2026",
        datetime(2026, 3, 26, 2, tzinfo=UTC),
    ],
)
def test_a_zoned_time_counts_on_the_local_day(cell):
    assert days([cell]) == [date(2026, 3, 26)]
    assert days([cell], timezone="America/New_York") == [date(2026, 3, 25)]


def test_day_and_month_are_never_guessed():
    with pytest.raises(RefusedError, match=r"'day'.*`date_format:`"):
        days(["03/04/2026", "01/01/2026"])
    assert days(["03/04/2026"], date_format="%d/%m/%Y") == [date(2026, 4, 3)]
    assert days(["03/04/2026 10:30"], date_format="%m/%d/%Y") == [date(2026, 3, 4)]
    assert days(["03/04/2026", "25/04/2026"])[0] == date(2026, 4, 3)
    assert days(["03/04/2026", "04/25/2026"])[0] == date(2026, 3, 4)


@pytest.mark.parametrize(
    "cell",
    [
        "March 2026",
        "2026",
        "7",
        "0.5",
        "May",
        "31/02/2026",
        "4 Mar 2026 10:00 XYZ",
        "0026-03-04",
        "10:30",
    ],
)
def test_what_names_no_one_day_is_unreadable(cell):
    assert to_days(pa.array([cell, "NA"])).unreadable.tolist() == [True, False]


def test_a_name_of_several_zones_means_the_audits_own():
    with pytest.raises(RefusedError, match="CST, which is the name of several time zones"):
        days(["2026/01/04 11:30:00 PM CST"])
    for timezone in "America/Chicago", "Asia/Shanghai":
        assert days(["2026/01/04 11:30:00 PM CST"], timezone=timezone) == [date(2026, 1, 4)]


@pytest.mark.parametrize("spell", [str, lambda day: day, lambda day: f"{day}T00:00:00.0000000"])
def test_the_first_and_last_years_mean_no_date(spell):
    parsed = to_days(pa.array(map(spell, [date.min, date(1900, 1, 1), date.max])))
    assert parsed.values.tolist() == [None, date(1900, 1, 1), None]
    assert not parsed.unreadable.any()


def test_a_year_of_two_digits_may_come_first():
    for cells in ["26-03-04"], ["26/03/04", "26/03/25", "26/04/01", "26/04/02", "26/04/03"]:
        with pytest.raises(RefusedError, match="`date_format:`"):
            days(cells)
    assert days(["26-03-04"], date_format="%y-%m-%d") == [date(2026, 3, 4)]
    assert days(["99-03-04"]) == [date(1999, 3, 4)]
    assert days([f"{day}/03/26" for day in range(11, 15)])[0] == date(2026, 3, 11)
