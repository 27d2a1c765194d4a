"""10M rows, reading included: against other libraries' point estimates, and a bare count."""

import subprocess
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

import evenhand
from benchmarks.decisions import decisions_file
from benchmarks.harness import ROOT, TRIES, peer_python, report_ratio, side_by_side

COLUMNS = ["race", "actual", "decision"]
PROTECTED = {"race": "White"}


def peer_seconds(peer: str, path: Path) -> float:
    command = [peer_python(peer), ROOT / "benchmarks/peers/group_rates.py", peer, path, str(TRIES)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def count_in_duckdb(path: Path) -> None:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        read = database.read_csv if path.suffix == ".csv" else database.read_parquet
        read(str(path)).aggregate(", ".join([*COLUMNS, "count(*)"])).fetchall()


def count_in_polars(path: Path) -> None:
    scan = pl.scan_csv if path.suffix == ".csv" else pl.scan_parquet
    scan(path).group_by(COLUMNS).len().collect(engine="streaming")


def main() -> None:
    for suffix, speed_up in ("parquet", 10), ("csv", 3):
        path, columns = decisions_file(10, suffix), {"target": "actual", "prediction": "decision"}
        table, audit, *counts = side_by_side(
            partial(
                evenhand.parity_table, path, PROTECTED, target="actual", predictions="decision"
            ),
            partial(evenhand.audit, path, protected=PROTECTED, columns=columns, positive=1),
            partial(count_in_duckdb, path),
            partial(count_in_polars, path),
        )
        for peer in "aequitas", "error-parity":
            seconds = peer_seconds(peer, path)
            report_ratio(f"{suffix}, parity_table, {peer}", table, seconds, at_most=1 / speed_up)
            report_ratio(f"{suffix}, audit, {peer}", audit, seconds, at_most=1 / 2)
        for peer, seconds in zip(("DuckDB", "polars"), counts, strict=True):
            report_ratio(f"{suffix}, audit, a bare count in {peer}", audit, seconds)


if __name__ == "__main__":
    main()
