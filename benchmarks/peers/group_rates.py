"""A peer's group rates from a file, reading included, once for each line of input."""

import sys

import pandas as pd

peer, path = sys.argv[1:]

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


columns = ["race", "actual", "decision"]
for _ in sys.stdin:
    if path.endswith(".csv"):
        measure(pd.read_csv(path, usecols=columns, engine="pyarrow"))
    else:
        measure(pd.read_parquet(path, columns=columns))
    print("done", flush=True)
