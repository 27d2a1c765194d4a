"""Three shuffled tables, joined and audited: against DuckDB and polars, and at 100M rows."""

import sys
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import evenhand
from benchmarks.decisions import decisions
from benchmarks.harness import ROOT, WORK, measure, report_ratio, side_by_side

_CHUNK = 1_000_000
_TABLES = {
    "log": (["person_id", "application_id"], "decision"),
    "people": (["person_id"], "race"),
    "outcomes": (["application_id"], "actual"),
}
_QUERY = """
    SELECT race, actual, decision, count(*)
    FROM log LEFT JOIN people USING (person_id) LEFT JOIN outcomes USING (application_id)
    GROUP BY ALL
"""


def tables(millions: int, keys: str) -> Path:
    """A folder of three Parquet files with whole numbers or text for keys, written on first use."""
    folder = WORK / f"join-{millions}M-{keys}"
    if not folder.exists():
        _write(folder.with_suffix(".draft"), millions, keys).rename(folder)
    return folder


def _write(folder: Path, millions: int, keys: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    random, values = np.random.default_rng(0), decisions(_CHUNK)

    def chunk(name: str, rows: np.ndarray) -> pa.Table:
        key_columns, value = _TABLES[name]
        ids = pa.array(rows)
        if keys == "text":
            ids = pc.binary_join_element_wise("ID", ids.cast(pa.string()), "-")
        return pa.table(
            {**dict.fromkeys(key_columns, ids), value: values[value].take(rows % _CHUNK)}
        )

    for name in _TABLES:
        order = random.permutation(millions * _CHUNK)
        with pq.ParquetWriter(folder / f"{name}.parquet", chunk(name, order[:1]).schema) as file:
            for rows in np.split(order, millions):
                file.write_table(chunk(name, rows))
    return folder


def audit(folder: Path) -> int:
    result = evenhand.audit(
        folder / "log.parquet",
        join=[
            {"data": folder / "people.parquet", "on": "person_id"},
            {"data": folder / "outcomes.parquet", "on": "application_id"},
        ],
        columns={"target": "actual", "prediction": "decision"},
        positive=1,
        protected={"race": "White"},
    )
    return int(result.table("counts").query("actual & predicted")["n"].sum())


def in_duckdb(folder: Path) -> int:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        for name in _TABLES:
            database.read_parquet(str(folder / f"{name}.parquet")).create_view(name)
        counts = database.sql(_QUERY).fetchall()
    return sum(n for _, actual, decision, n in counts if actual and decision)


def in_polars(folder: Path) -> int:
    log, people, outcomes = (pl.scan_parquet(folder / f"{name}.parquet") for name in _TABLES)
    joined = log.join(people, "person_id", "left").join(outcomes, "application_id", "left")
    counts = joined.group_by("race", "actual", "decision").len().collect(engine="streaming")
    return counts.filter(actual=1, decision=1)["len"].sum()


def main() -> None:
    for keys in "numbers", "text":
        works = [partial(work, tables(10, keys)) for work in (audit, in_duckdb, in_polars)]
        assert len({work() for work in works}) == 1
        ours, *theirs = side_by_side(*works)
        for peer, seconds in zip(("DuckDB", "polars"), theirs, strict=True):
            report_ratio(f"10M rows, {keys} for keys, {peer}", ours, seconds, at_most=1)


def large() -> None:
    script = f"from benchmarks.join import *; audit(Path({str(tables(100, 'numbers'))!r}))"
    seconds, memory = measure(sys.executable, "-c", script, cwd=ROOT)
    print(f"100M rows: {seconds:.3g} s")
    report_ratio("100M rows against 2 GiB, memory", memory, 2048, at_most=1, unit="MiB")


if __name__ == "__main__":
    large()  # First, while this process is small.
    main()
