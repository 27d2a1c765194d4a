"""Three shuffled tables, joined and audited: against pandas' merges, and at 100M rows."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import evenhand
from benchmarks.decisions import decisions
from benchmarks.harness import ROOT, WORK, best_of, measure, report_ratio

_CHUNK = 1_000_000
_TABLES = {
    "log": (["person_id", "application_id"], "decision"),
    "people": (["person_id"], "race"),
    "outcomes": (["application_id"], "actual"),
}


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


def merge_and_count(folder: Path) -> int:
    log, people, outcomes = (pd.read_parquet(folder / f"{name}.parquet") for name in _TABLES)
    merged = log.merge(people, "left", "person_id").merge(outcomes, "left", "application_id")
    return int(merged.groupby(["race", "actual", "decision"]).size()[:, 1, 1].sum())


def main() -> None:
    for keys in "numbers", "text":
        folder = tables(10, keys)
        assert audit(folder) == merge_and_count(folder)
        ours, theirs = (best_of(2, partial(work, folder)) for work in (audit, merge_and_count))
        report_ratio(f"10M rows, {keys} for keys", ours, theirs, at_most=1 / 2)


def large() -> None:
    script = f"from benchmarks.join import *; audit(Path({str(tables(100, 'numbers'))!r}))"
    seconds, memory = measure(sys.executable, "-c", script, cwd=ROOT)
    print(f"100M rows: {seconds:.3g} s")
    report_ratio("100M rows against 2 GiB, memory", memory, 2048, at_most=1, unit="MiB")


if __name__ == "__main__":
    large()  # First, while this process is small.
    main()
