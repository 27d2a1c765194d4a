import pickle  # noqa: TID251
import sqlite3
from contextlib import closing
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from evenhand.errors import DataAbsentError, DataNotReadyError, RefusedError
from evenhand.readers import parts, spill
from evenhand.readers.joins import lookup
from evenhand.readers.joins.joined import columns_to_open, join_sources
from evenhand.readers.joins.table import Join
from evenhand.readers.source import open_source
from evenhand.readers.values import Window, to_days, to_numbers


def table(data, on="id", **settings):
    data = pa.table(data) if isinstance(data, dict) else data
    return Join(data="people", on=on, **settings).reading(data)


def join(data, tables, wanted, **settings):
    data = pa.table(data) if isinstance(data, dict) else data
    source = open_source(data, columns_to_open(wanted, tables), missing_ok=True)
    joined, matches = join_sources({None: source}, tables, wanted, lambda _: ["NA"], **settings)
    return joined[None], matches


def values(data, *tables, column="v"):
    return join(data, tables, [column])[0].read()[column].to_pylist()


@pytest.fixture
def in_small_pieces(monkeypatch):
    monkeypatch.setattr(parts, "BATCH_ROWS", 70)
    monkeypatch.setattr(spill, "SEGMENT_ROWS", 200)
    monkeypatch.setattr(spill, "MEMORY_BYTES", 5_000)
    monkeypatch.setattr(lookup, "BUCKET_ROWS", 90)


@pytest.mark.parametrize("written", [int, float, str, "user-{}@example.org".format])
def test_three_tables_join_as_pandas_merges_them(in_small_pieces, written):
    random = np.random.default_rng(0)

    def ids(count):
        return pd.Series(random.integers(0, 900, count)).map(written)

    log = pd.DataFrame({"id": ids(1_000), "case": ids(1_000), "row": range(1_000)})
    people = pd.DataFrame({"id": ids(700).unique()})
    people["sex"] = pd.Categorical(random.choice(["F", "M"], len(people)))
    outcomes = pd.DataFrame({"case": ids(1_500), "at": random.permutation(1_500)})
    outcomes["y"] = random.random(1_500)
    tables = [table(people), table(outcomes, "case", latest="at")]
    source, matches = join(log, tables, ["row", "sex", "y"])

    newest = outcomes.sort_values("at").drop_duplicates("case", keep="last")
    expected = log.merge(people, how="left").merge(newest, how="left")[["row", "sex", "y"]]
    copies = pickle.loads(pickle.dumps(source.parts))
    found = pd.concat(batch.to_pandas() for part in copies for batch in part.batches())[[*expected]]
    assert len(copies) > 1
    assert found.astype(str).equals(expected.astype(str).set_axis(found.index))
    assert [(m.rows, m.matched) for m in matches] == [(1_000, n) for n in expected.count()[1:]]


def test_keys_match_as_ids_do():
    people = table({"id": ["1", "2.0", " Ann ", "007", "NA", None], "v": list("abcdef")})
    assert values({"id": [1, 2, 7, None]}, people) == ["a", "b", "d", None]
    assert values({"id": [1.0, float("nan")]}, people) == ["a", None]
    assert values({"id": ["ANN", "007", "70", "NA", ""]}, people) == ["c", "d", None, None, None]
    assert values({"id": [2**53 + 1]}, table({"id": [str(2**53)], "v": ["a"]})) == [None]


def test_a_key_of_several_columns_under_other_names():
    people = table(
        {"who": [1, 1, 11], "on": ["2026-03-01", "2026-03-02", None], "v": list("abc")},
        {"id": "who", "day": "on"},
    )
    log = {"id": ["1", "1", "11"], "day": [date(2026, 3, 2), date(2026, 3, 3), None]}
    assert values(log, people) == ["b", None, None]


@pytest.mark.parametrize(("one", "other"), [((1, 11), (11, 1)), (("ab", "c"), ("a", "bc"))])
def test_the_columns_of_a_key_do_not_run_together(one, other):
    people = table({"a": [one[0]], "b": [one[1]], "v": ["theirs"]}, ["a", "b"])
    assert values({"a": [one[0], other[0]], "b": [one[1], other[1]]}, people) == ["theirs", None]


def test_a_key_may_come_from_an_earlier_join():
    cases = table({"case": [10, 11], "id": [2, 1]}, "case")
    people = table({"id": [1, 2], "v": ["a", "b"]})
    assert values({"case": [10, 11, 12]}, cases, people) == ["b", "a", None]
    with pytest.raises(RefusedError, match="nor an earlier join has a column 'id'"):
        values({"case": [10]}, people, cases)


def test_empty_sides(tmp_path):
    (tmp_path / "empty.csv").write_text("id,v\n")
    assert values({"id": ["a", "b"]}, table(tmp_path / "empty.csv")) == [None, None]
    assert values(tmp_path / "empty.csv", table({"id": ["a"], "w": [1]}), column="w") == []


def test_conflicting_keys_are_counted_and_placed_but_not_quoted(tmp_path, in_small_pieces):
    rows = [f"id{n},F" for n in range(500)] + ["id3,M", "id4, f", "id5,", "id3,X", "id499,M"]
    (tmp_path / "people.csv").write_text("\n".join(["id,v", *rows]))
    log = {"id": [f"id{n % 400}" for n in range(800)]}
    with pytest.raises(RefusedError, match=r"2 keys have conflicting rows.*`latest`") as refusal:
        values(log, table(tmp_path / "people.csv"))
    assert "row 5 and row 502; row 7 and row 504" in str(refusal.value)
    assert "id3" not in str(refusal.value)
    assert values({"id": ["id4"]}, table(tmp_path / "people.csv")) == ["F"]


@pytest.mark.parametrize(
    "times",
    [
        [9, 10, None],
        ["9", "10", ""],
        ["1.9", "2.0", "1.2"],
        [datetime.fromisoformat(f"2026-03-04 10:00:00.00000{n}") for n in (1, 2, 0)],
        [date(2026, 3, 4), date(2026, 3, 5), None],
        ["2026-03-04T12:00+05:00", "2026-03-04 09:00:00 UTC", "2026-03-04"],
        ["3/25/2026 11:30 AM", "3/25/2026 1:05 PM", "3/25/2026 12:45 AM"],
        ["28.02.2026", "01.03.2026", "NA"],
        ["25.10.2026 02:30 +02:00", "25.10.2026 02:10 +01:00", "25.10.2026 00:00 UTC"],
        ["3/25/2026 9:00 PM -0400", "3/25/2026 7:00 PM GMT-07:00", "3/26/2026 7:00 AM +5:30"],
        ["1/25/2026", "12/31/9999", "1/26/2026"],
    ],
)
def test_latest_picks_a_row(times):
    assert values(
        {"id": [1]}, table({"id": [1] * 3, "at": times, "v": list("abc")}, latest="at")
    ) == ["b"]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([5, 5], "equally late"),
        (["1.9", "1.10"], "as versions"),
        (["soon", "2026-03-04"], "neither times nor"),
    ],
)
def test_latest_does_not_guess(times, message):
    with pytest.raises(RefusedError, match=message):
        values({"id": [1]}, table({"id": [1, 1], "at": times, "v": ["a", "b"]}, latest="at"))


@pytest.mark.parametrize("day", [date(2026, 3, 2), "2026-03-02", "2026-03-02T00:00:00"])
def test_a_day_matches_its_midnight(day):
    times = pd.to_datetime(["2026-03-02 09:00", "2026-03-02 00:00"])
    assert values({"id": [day]}, table({"id": times, "v": ["a", "b"]})) == ["b"]


def test_a_column_in_two_tables_is_refused_until_one_is_chosen():
    log, people = {"id": [1], "v": ["log"]}, {"id": [1], "V": ["people"]}
    with pytest.raises(RefusedError, match="Both the data and people have a column 'v'"):
        values(log, table(people))
    assert values(log, table(people, columns=["v"])) == ["people"]
    assert values(log, table(people, columns=[])) == ["log"]


def test_absent_columns_are_named():
    source, _ = join({"id": [1]}, [table({"id": [1], "gender": ["F"]})], ["gendre"])
    assert "Did you mean 'gender'?" in source.missing["gendre"]
    assert sum(len(batch) for batch in source.parts[0].batches()) == 1
    with pytest.raises(RefusedError, match=r"people cannot be joined.*no column 'id'"):
        values({"id": [1]}, table({"who": [1], "v": [1]}))


def test_only_the_windows_rows_are_matched():
    log = {"id": [1, 2, 3], "day": ["2026-03-01", "2026-03-02", "2026-03-02"]}
    people = table({"id": [1, 1, 2], "v": list("abc")})
    window = Window("day", date(2026, 3, 2), date(2026, 3, 2))
    source, (match,) = join(log, [people], ["day", "v"], window=window)
    assert source.read()["v"].to_pylist() == [None, "c", None]
    assert (match.rows, match.matched) == (2, 1)


def test_each_day_meets_its_own_table(tmp_path):
    days = [date(2026, 3, day) for day in (1, 2, 3)]
    for day in days[0], days[2]:
        (tmp_path / f"{day}.csv").write_text(f"id,v\n1,{day.day}\n")
    sources = dict.fromkeys(days, open_source(pa.table({"id": [1]}), ["id"]))
    tables = [table(f"{tmp_path}/{{date}}.csv")]
    joined, (match,) = join_sources(sources, tables, ["v"], lambda _: ())
    assert [source.read()["v"].to_pylist() for source in joined.values()] == [["1"], [None], ["3"]]
    assert (match.rows, match.matched) == (3, 2)
    sources.popitem()
    with pytest.raises(DataAbsentError):
        join_sources(sources, tables, ["v"], lambda _: ())


def test_tables_keep_their_own_settings_and_are_all_hashed(tmp_path):
    (tmp_path / "log.csv").write_text('id,a\n1,"1,234"\n2,5.5\n')
    (tmp_path / "b.csv").write_text("id;b;day\n1;1,234;03/04/2026\n")
    sex = pd.DataFrame({"id": [2.0], "sex": [1.0]})
    pyreadstat.write_sav(sex, tmp_path / "sex.sav", variable_value_labels={"sex": {1: "Female"}})
    with closing(sqlite3.connect(tmp_path / "y.db")) as connection:
        connection.executescript("create table t (id, y); insert into t values (2, 'yes');")
    tables = [
        table(tmp_path / "b.csv", decimal=",", date_format="%d/%m/%Y"),
        table(tmp_path / "sex.sav"),
        table(tmp_path / "y.db", query="select * from t"),
    ]
    source, _ = join(tmp_path / "log.csv", tables, ["a", "b", "day", "sex", "y"])
    rows, options = source.read(), source.options
    assert [to_numbers(rows[c], options=options, column=c).values[0] for c in "ab"] == [1234, 1.234]
    assert to_days(rows["day"], options=options, column="day").values[0] == date(2026, 4, 3)
    assert source.value_labels == {"sex": {"1": "Female"}}
    assert rows["y"].to_pylist() == [None, "yes"]
    assert source.parts[0].numbers_shown([1]) == [3]
    hashed = [found["path"].rpartition("/")[2] for found in source.fingerprints()]
    assert hashed == ["log.csv", "b.csv", "sex.sav", "y.db"]
    (tmp_path / "b.csv").write_text("id;b;day\n")
    with pytest.raises(DataNotReadyError, match=r"b\.csv"):
        source.check_unchanged()
