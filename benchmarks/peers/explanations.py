"""A peer's search or regression on a frame in memory. Prints its best seconds, then its answer."""

import sys
import time

import pandas as pd

peer, path = sys.argv[1:]
rows = pd.read_parquet(path)

if peer == "pysubgroup":
    import pysubgroup as ps

    def work():
        selectors = ps.create_selectors(rows, ignore=["refused", "sex"])
        target, quality = ps.BinaryTarget("refused", True), ps.StandardQF(0.5)
        task = ps.SubgroupDiscoveryTask(rows, target, selectors, quality, 10, depth=3)
        return ps.DFS(ps.BitSetRepresentation).execute(task).to_descriptions()[0][1]

elif peer == "pyfixest":
    import pyfixest

    def work():
        formula = "pay ~ race + x0 + x1 + x2 + x3 + x4 | job + state"
        fit = pyfixest.feols(
            formula, rows, vcov="HC1", copy_data=False, store_data=False, lean=True
        )
        return f"{fit.coef().iloc[0]:.8f} ({fit.se().iloc[0]:.8f})"

else:
    import statsmodels.api as sm

    terms = sm.add_constant(pd.get_dummies(rows.drop(columns="approved"), drop_first=True) * 1.0)

    def work():
        fit = sm.GLM(rows["approved"] * 1.0, terms, family=sm.families.Binomial()).fit()
        return f"{fit.params['sex_F']:.8f}"


timings = []
for _ in range(5):
    start = time.perf_counter()
    answer = work()
    timings.append(time.perf_counter() - start)
print(min(timings), answer, sep="\n")
