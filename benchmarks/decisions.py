"""A made-up log of decisions, in files of any size."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import WORK

GROUPS = ["White", "Black", "Hispanic", "Asian", "Native", "Other"]
_CHUNK = 1_000_000


def decisions(rows: int, seed: int = 0) -> pa.Table:
    random = np.random.default_rng(seed)
    group = random.choice(6, rows, p=[0.5, 0.2, 0.15, 0.1, 0.02, 0.03])
    score = random.beta(2, 3 + group / 10).round(6)
    return pa.table(
        {
            "race": pa.array(GROUPS).take(group),
            "actual": (random.random(rows) < score).astype(np.int64),
            "decision": (score > 0.5).astype(np.int64),
            "score": score,
            "age": random.integers(18, 80, rows),
            "region": pa.array(["north", "east", "south", "west"]).take(
                random.integers(0, 4, rows)
            ),
        }
    )


def decisions_file(millions: int, suffix: str) -> Path:
    """A Parquet or CSV file, written on first use."""
    path = WORK / f"decisions-{millions}M.{suffix}"
    if not path.exists():
        WORK.mkdir(exist_ok=True)
        draft = path.with_suffix(".draft")
        writer = pq.ParquetWriter if suffix == "parquet" else pyarrow.csv.CSVWriter
        with writer(draft, decisions(1).schema) as file:
            for seed in range(millions):
                file.write_table(decisions(_CHUNK, seed))
        draft.rename(path)
    return path
