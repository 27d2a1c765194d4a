"""A peer's group rates from a file, read included and imports not. Prints its best seconds."""

import sys
import time

import pandas as pd

peer, path, tries = sys.argv[1:]

if peer == "aequitas":
    from aequitas.bias import Bias
    from aequitas.group import Group

    def measure(rows):
        rows = rows.rename(columns={"decision": "score", "actual": "label_value"})
        table, _ = Group().get_crosstabs(rows.astype({"race": object}))
        Bias().get_disparity_predefined_groups(table, rows, {"race": "White"})

else:
    from error_parity.evaluation import evaluate_fairness

    def measure(rows):
        groups = rows.race.factorize()[0]
        evaluate_fairness(rows.actual.to_numpy(), rows.decision.to_numpy(), groups)


def once():
    start, columns = time.perf_counter(), ["race", "actual", "decision"]
    if path.endswith(".csv"):
        measure(pd.read_csv(path, usecols=columns, engine="pyarrow"))
    else:
        measure(pd.read_parquet(path, columns=columns))
    return time.perf_counter() - start


print(min(once() for _ in range(int(tries))))
