import uuid
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.labels import label_key
from evenhand.readers.keys import to_keys

PIECES = [
    "0",
    "1",
    "7",
    "00",
    "-",
    "+",
    ".",
    ",",
    ".0",
    "e+00",
    "E-",
    "0x",
    "a",
    "B",
    " ",
    "\t",
    "ß",
    "True",
]
IDS = st.lists(st.none() | st.lists(st.sampled_from(PIECES), max_size=4).map("".join), max_size=6)


def as_text(ids, missing=()):
    return to_keys(ids, missing).cast(pa.string()).to_pylist()


@given(IDS)
@settings(max_examples=300, derandomize=True, deadline=None)
def test_keys_are_label_keys(ids):
    expected = [label_key(id_) or None for id_ in ids]
    assert as_text(pa.array(ids, pa.string())) == expected
    assert as_text(pa.array(ids, pa.large_string()).dictionary_encode()) == expected


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([1, None, -5, 2**62]),
        pa.array([2**64 - 1, 3], pa.uint64()),
        pa.array([1.0, float("nan"), None, 2.0**53]),
        pa.array([1.0, 2.5, 1e17]),
        pa.array([True, False]),
        pa.array([Decimal("7.00"), Decimal("7.50")]),
        pa.array([date(2026, 3, 4)]),
        pa.array([str(uuid.UUID(int=2**100)).upper()]),
        pa.array(["99999999999999999999", "1"]),
        pa.nulls(2),
    ],
)
def test_ids_of_any_type(ids):
    assert as_text(ids) == [label_key(id_) or None for id_ in ids.to_pylist()]


def test_whole_numbers_stay_numbers_beside_missing_ids():
    for ids in ["4", "NA", "-99", "5.0"], [4, None, -99, 5]:
        assert to_keys(pa.array(ids), ["na", "-99"]).equals(pa.array([4, None, None, 5]))
