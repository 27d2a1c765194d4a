"""10M rows, reading included: against other libraries' point estimates, and a bare count."""

from functools import partial
from pathlib import Path

import duckdb
import polars as pl

import evenhand
from benchmarks.decisions import decisions_file
from benchmarks.harness import peer, report_ratio, side_by_side

COLUMNS = ["race", "actual", "decision"]
PROTECTED = {"race": "White"}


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
        labels = {"target": "actual", "predictions": "decision"}
        with (
            peer("aequitas", "group_rates.py", path) as aequitas,
            peer("error-parity", "group_rates.py", path) as error_parity,
        ):
            table, audit, *theirs = side_by_side(
                partial(evenhand.parity_table, path, PROTECTED, **labels),
                partial(evenhand.audit, path, protected=PROTECTED, columns=columns, positive=1),
                aequitas,
                error_parity,
                partial(count_in_duckdb, path),
                partial(count_in_polars, path),
            )
        for name, seconds in zip(("aequitas", "error-parity"), theirs[:2], strict=True):
            report_ratio(f"{suffix}, parity_table, {name}", table, seconds, at_most=1 / speed_up)
            report_ratio(f"{suffix}, audit, {name}", audit, seconds, at_most=1 / 2)
        for name, seconds in zip(("DuckDB", "polars"), theirs[2:], strict=True):
            report_ratio(f"{suffix}, audit, a bare count in {name}", audit, seconds)


if __name__ == "__main__":
    main()
