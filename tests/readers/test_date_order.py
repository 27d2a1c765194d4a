from datetime import date, timedelta

import pytest

from evenhand.errors import RefusedError
from evenhand.readers.dates import with_date_orders
from evenhand.readers.parts import bundle, bundled_batches
from evenhand.readers.source import open_source
from evenhand.readers.values import to_days

UK, US = "%d/%m/%Y", "%m/%d/%Y"
MARCH = [date(2026, 3, 1) + timedelta(n) for n in range(31)]


def read_days(folder, files):
    for n, cells in enumerate(files):
        (folder / f"{n:03}.csv").write_text("id,day\n" + "".join(f"{n},{c}\n" for c in cells))
    source = open_source(folder, ["id", "day"])
    options = with_date_orders(source.options, source.parts, ["day"])
    return [
        day
        for files in bundle(source.parts)
        for table, _ in bundled_batches(files)
        for row in range(len(table))  # As if a window had left one row of each batch.
        for day in to_days(
            table["day"][row : row + 1], options=options, column="day"
        ).values.tolist()
    ]


@pytest.mark.parametrize("form", [UK, US, "%d.%m.%y", "%d/%m/%Y 10:30"])
@pytest.mark.parametrize("copies", [1, 3])
def test_the_whole_source_shows_the_order(tmp_path, form, copies):
    days = MARCH * copies
    assert read_days(tmp_path, [[day.strftime(form)] for day in days]) == days


def test_the_whole_file_shows_the_order(tmp_path):
    assert read_days(tmp_path, [[day.strftime(UK) for day in MARCH]]) == MARCH


@pytest.mark.parametrize("files", [2, 31, 32, 70])
@pytest.mark.parametrize("american", ["03/25/2026", "03/09/2026"])
def test_files_that_disagree_are_refused(tmp_path, files, american):
    british = ["25/03/2026", "04/03/2026"]
    with pytest.raises(RefusedError, match=r"day first and some with the month first in .*\.csv"):
        read_days(tmp_path, [[american, "03/04/2026"] if n % 2 else british for n in range(files)])


@pytest.mark.parametrize("files", [1, 31, 70])
def test_an_order_that_nothing_shows_is_refused(tmp_path, files):
    with pytest.raises(RefusedError, match="do not show"):
        read_days(tmp_path, [["03/04/2026"]] * files)


def test_a_batch_never_settles_the_order_for_a_source_that_did_not(tmp_path):
    files = [["2026-03-01"], *[["25/03/2026", "03/09/2026"]] * 40, ["2026-03-31"]]
    with pytest.raises(RefusedError, match="`date_format:`"):
        read_days(tmp_path, files)
