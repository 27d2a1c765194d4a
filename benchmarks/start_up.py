"""What a small job costs, against what its libraries cost to start."""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import EVENHAND, ROOT, measure, report_ratio
from evenhand.tasks import NO_TELEMETRY

COMPAS = ROOT / "examples" / "compas"
EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"


def main() -> None:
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
