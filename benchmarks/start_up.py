"""What a small job costs, against what its libraries cost to start."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import EVENHAND, ROOT, measure, report_ratio, workplace, write_json
from evenhand.tasks import NO_TELEMETRY

COMPAS = ROOT / "examples" / "compas"
EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"
FIRST_RELEASE = "301774a"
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
    "a contract": {"rows": {"min": 100}, "columns": {"sex": {"allowed": ["Male", "Female"]}}},
    "a contract with `expectations`": {"expectations": [MEAN]},
}


def against_the_first_release(tries: int = 5) -> None:
    """A run of 5,000 rows on a running server. The release is taken from git's history."""
    with workplace() as (folder, environment):
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        small_log(0).to_csv(folder / "rows.csv", index=False)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        for name, contract in CONTRACTS.items():
            named = {"contract": write_json(folder / "contract.yaml", contract)} if contract else {}
            audit = write_json(folder / "small.yaml", AUDIT | named)
            (now, _), (then, _) = (
                measure(
                    *(sys.executable, "-m", "evenhand", "run", audit, "--out", folder / out),
                    env=environment | {"PYTHONPATH": str(source / "src")},
                    tries=tries,
                )
                for source, out in ((ROOT, "now"), (folder, "then"))
            )
            report_ratio(f"A small run with {name}, against 0.1.0", now, then, at_most=0.5)
        audit, run = (
            write_json(folder / "small.yaml", AUDIT),
            (EVENHAND, "run", "--out", folder / "now"),
        )
        alone, served = (
            measure(*run, audit, *flags, env=environment, tries=tries)[0]
            for flags in (["--no-prefect"], [])
        )
        report_ratio(
            "A small run with --no-prefect, against one with it", alone, served, at_most=0.5
        )
        quiet = environment | NO_TELEMETRY | {"GX_ANALYTICS_ENABLED": "false"}
        for modules in ("prefect.main, pandas, scipy.special", "great_expectations"):
            code = f"import gc, os; gc.disable(); import {modules}; os._exit(0)"
            seconds, _ = measure(sys.executable, "-c", code, env=quiet, tries=tries)
            report_ratio(f"Only importing {modules}, against 0.1.0's last run", seconds, then)


def small_log(seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    columns = {"sex": ["Male", "Female"], "race": [*"ABCD"], "good": [0, 1], "hired": [0, 1]}
    return pd.DataFrame({name: random.choice(pool, 5_000) for name, pool in columns.items()})


def main() -> None:
    against_the_first_release()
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
