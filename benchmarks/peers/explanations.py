"""A peer's search or regression on a frame in memory, once for each line of input."""

import sys

import pandas as pd

peer, path = sys.argv[1:]
rows = pd.read_parquet(path)

if peer == "pysubgroup":
    import pysubgroup as ps

    def work():
        selectors = ps.create_selectors(rows, ignore=["refused", "race"])
        target, quality = ps.BinaryTarget("refused", True), ps.StandardQF(0.5)
        task = ps.SubgroupDiscoveryTask(rows, target, selectors, quality, 10, depth=3)
        return ps.DFS(ps.BitSetRepresentation).execute(task).to_descriptions()[0][1]

else:
    import pyfixest

    def work():
        formula = "pay ~ race + x0 + x1 + x2 + x3 + x4 | job + state"
        fit = pyfixest.feols(
            formula, rows, vcov="HC1", copy_data=False, store_data=False, lean=True
        )
        return f"{fit.coef().iloc[0]:.8f} ({fit.se().iloc[0]:.8f})"


for _ in sys.stdin:
    print("done", work(), flush=True)
