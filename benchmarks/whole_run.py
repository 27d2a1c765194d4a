"""`evenhand run` with ten expectations, on a running server: against a script, and at 100M rows."""

import numpy as np

from benchmarks.decisions import GROUPS, decisions_file
from benchmarks.harness import (
    EVENHAND,
    ROOT,
    measure,
    peer_python,
    report_ratio,
    workplace,
    write_json,
)

EXPECTATIONS = [
    *(("not_be_null", {"column": name}) for name in ("race", "actual", "decision", "score")),
    ("be_in_set", {"column": "race", "value_set": GROUPS}),
    ("be_in_set", {"column": "actual", "value_set": [0, 1]}),
    ("be_in_set", {"column": "decision", "value_set": [0, 1]}),
    ("be_in_set", {"column": "region", "value_set": ["north", "east", "south", "west"]}),
    ("be_between", {"column": "score", "min_value": 0, "max_value": 1}),
    ("be_between", {"column": "age", "min_value": 18, "max_value": 100}),
]
AUDIT = {
    "name": "decisions",
    "data": "given",
    "columns": {"target": "actual", "prediction": "decision"},
    "positive": 1,
    "protected": {"race": "White"},
    "contract": "contract.json",
}


def main() -> None:
    python = peer_python("script")
    with workplace() as (folder, environment):
        options = {"cwd": folder, "env": environment}
        listed = [
            {"type": f"expect_column_values_to_{name}", "kwargs": kw} for name, kw in EXPECTATIONS
        ]
        contract = write_json(folder / "contract.json", {"expectations": listed})
        run = EVENHAND, "run", write_json(folder / "audit.yaml", AUDIT), "--data"
        small, large = decisions_file(10, "parquet"), decisions_file(100, "parquet")
        script = python, ROOT / "benchmarks/peers/audit_script.py", small, contract, "out.parquet"
        rounds = [(measure(*run, small, **options), measure(*script, **options)) for _ in range(3)]
        (seconds, memory), theirs = np.min(rounds, axis=0)
        report_ratio("10M rows, time", seconds, theirs[0], at_most=1 / 3)
        report_ratio("10M rows, memory", memory, theirs[1], at_most=1 / 4, unit="MiB")
        large_seconds, large_memory = measure(*run, large, **options)
        report_ratio("100M rows against 10M, time", large_seconds, seconds, at_most=11)
        report_ratio("100M rows against 1 GiB, memory", large_memory, 1024, at_most=1, unit="MiB")


if __name__ == "__main__":
    main()
