"""`parity_table` on 10M rows against other libraries' point estimates, reading included."""

import subprocess
from functools import partial
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq

import evenhand
from benchmarks.decisions import decisions_file
from benchmarks.harness import ROOT, best_of, peer_python, report_ratio

COLUMNS = ["race", "actual", "decision"]
TRIES = {"aequitas": 3, "error-parity": 3, "fairlearn": 1}


def peer_seconds(peer: str, path: Path) -> float:
    python = peer_python(peer)
    command = [python, ROOT / "benchmarks/peers/group_rates.py", peer, path, str(TRIES[peer])]
    return float(subprocess.check_output(command, text=True).split()[-1])


def read_and_count(path: Path) -> None:
    if path.suffix == ".csv":
        only = pyarrow.csv.ConvertOptions(include_columns=COLUMNS, auto_dict_encode=True)
        table = pyarrow.csv.read_csv(path, convert_options=only)
    else:
        table = pq.read_table(path, columns=COLUMNS, read_dictionary=["race"])
    table.unify_dictionaries().group_by(COLUMNS).aggregate([([], "count_all")])


def main() -> None:
    for suffix, speed_up in ("parquet", 5), ("csv", 3):
        path = decisions_file(10, suffix)
        table = partial(
            evenhand.parity_table, path, {"race": "White"}, target="actual", predictions="decision"
        )
        ours = best_of(5, table)
        report_ratio(
            f"{suffix}, pyarrow's read and count", ours, best_of(5, partial(read_and_count, path))
        )
        for peer in list(TRIES)[: None if suffix == "parquet" else -1]:
            report_ratio(f"{suffix}, {peer}", ours, peer_seconds(peer, path), at_most=1 / speed_up)


if __name__ == "__main__":
    main()
