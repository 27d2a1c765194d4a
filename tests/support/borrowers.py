"""Made-up borrowers, whose district stands in for their group."""

import numpy as np
import pandas as pd

SMALL_GRIDS = {
    "decision_tree": {"max_depth": 6, "min_samples_leaf": 20},
    "logistic_regression": {"C": 1.0},
    "random_forest": {"n_estimators": 8, "max_depth": 5},
    "gradient_boosting": {"max_iter": 15, "max_depth": 3, "learning_rate": 0.3},
}


def borrowers(rows=12_000, seed=0, gap=1.0, groups="ab"):
    """The last group earns and repays less, by `gap`."""
    random = np.random.default_rng(seed)
    code = random.integers(len(groups), size=rows)
    behind = gap * code / (len(groups) - 1)
    district = np.where(random.random(rows) < 0.85, code, random.integers(len(groups), size=rows))
    income = random.normal(-0.4 * behind)
    return pd.DataFrame(
        {
            "id": np.char.add("b", np.arange(rows).astype(str)),
            "group": np.array(list(groups))[code],
            "district": np.array(["hill", "dale", "port"])[district],
            "income": income.round(3),
            "noise": random.normal(size=rows).round(3),
            "repaid": (random.normal(1.5 * income - 0.6 * behind) > 0).astype(int),
        }
    )
