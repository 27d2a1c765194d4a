import pytest

from support.nights import PASS, TIMED, day, hired


def of_day(number, each=2000):
    return hired(each).assign(day=day(number))


def refusal(result):
    return result.manifest["refusal"] or ""


def test_a_file_of_old_rows_is_late_data(nights):
    assert "stale" in refusal(nights.publish(9, of_day(1), columns=TIMED))


def test_a_file_may_be_named_for_the_day_after_its_rows(nights):
    assert nights.publish(2, of_day(1), columns=TIMED).verdict == "pass"
    assert nights.publish(3, of_day(2)).verdict == "pass"


def test_yesterdays_file_again_is_late_data(nights):
    assert nights.publish(1, of_day(1), columns=TIMED).verdict == "pass"
    assert "stale" in refusal(nights.publish(2, of_day(1)))


def test_a_contract_may_allow_older_rows(nights):
    contract = {"freshness": {"within": "4d"}}
    assert nights.publish(4, of_day(1), columns=TIMED, contract=contract).verdict == "pass"


def test_a_copy_in_a_window_is_late_on_its_day_and_then_counted_once(nights):
    nights.publish(1, PASS, window="3d")
    assert "identical to that of 2026-01-01" in refusal(nights.publish(2, PASS))
    manifest = nights.publish(3, hired(1000)).manifest
    assert manifest["rows"]["audited"] == 6000
    assert manifest["rows"]["excluded"] == {"day_in_another_file": 4000}
    assert "2026-01-02" in " ".join(manifest["warnings"])


@pytest.mark.parametrize("each", [2, 100])
def test_small_tables_of_counts_can_be_identical_by_chance(nights, each):
    nights.publish(1, hired(each), window="2d")
    assert nights.publish(2, hired(each)).manifest["rows"]["audited"] == 4 * each
