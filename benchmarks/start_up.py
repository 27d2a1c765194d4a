"""What a small job costs, against what its libraries cost to start."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import EVENHAND, ROOT, TRIES, measure, report_ratio, workplace, write_json
from evenhand.tasks import NO_TELEMETRY

COMPAS = ROOT / "examples" / "compas"
EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"
AUDIT = {
    "name": "small",
    "data": "rows.csv",
    "columns": {"target": "good", "prediction": "hired"},
    "positive": 1,
    "protected": {"sex": "Male", "race": "A"},
}
MEAN = {"type": "expect_column_mean_to_be_between", "kwargs": {"column": "good", "max_value": 1}}
CONTRACTS = {
    "no contract": None,
    "a contract with `expectations`": {"expectations": [MEAN]},
}


def small_runs() -> None:
    """A recorded run of 5,000 rows, without Prefect and on a running server."""
    with workplace() as (folder, environment):
        small_log(0).to_csv(folder / "rows.csv", index=False)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        for name, contract in CONTRACTS.items():
            named = {"contract": write_json(folder / "contract.yaml", contract)} if contract else {}
            audit = write_json(folder / "small.yaml", AUDIT | named)
            run = partial(
                measure, EVENHAND, "run", audit, "--out", folder / "runs", env=environment
            )
            rounds = [(run("--no-prefect")[0], run()[0]) for _ in range(TRIES)]
            name = f"A small run with {name} and --no-prefect, against one on a server"
            report_ratio(name, *np.min(rounds, axis=0), at_most=None if contract else 0.5)


def small_log(seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    columns = {"sex": ["Male", "Female"], "race": [*"ABCDEF"], "good": [0, 1], "hired": [0, 1]}
    return pd.DataFrame({name: random.choice(pool, 5_000) for name, pool in columns.items()})


def main() -> None:
    small_runs()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        counts = pd.read_csv(COMPAS / "predictions.csv")
        counts.loc[counts.index.repeat(counts.n)].to_csv(folder / "rows.csv", index=False)
        imports, _ = measure(sys.executable, "-c", "import pandas, scipy.stats", tries=7)
        report_ratio("--help", measure(EVENHAND, "--help", tries=7)[0], imports, at_most=0.25)
        flags = "--protected Gender --target TwoYrRecidivism --predictions Predicted --metric sp"
        seconds, _ = measure(EVENHAND, "test", folder / "rows.csv", *flags.split(), tries=7)
        report_ratio("test on 6,172 rows", seconds, imports, at_most=1)

        environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
        environment |= NO_TELEMETRY | {
            "PREFECT_HOME": name,
            "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        }
        options = {"cwd": folder, "env": environment, "tries": 4}
        empty, _ = measure(sys.executable, "-c", EMPTY_FLOW, **options)
        ours, _ = measure(EVENHAND, "run", COMPAS / "audit.yaml", **options)
        report_ratio(
            "COMPAS on a temporary server, against an empty flow", ours, empty, at_most=1.25
        )


if __name__ == "__main__":
    main()
