"""What each setting adds to a plain audit, from Python and from the command line."""

from functools import partial

import numpy as np
import pandas as pd

import evenhand
from benchmarks.harness import EVENHAND, best_of, measure, report_ratio, workplace, write_json

DECIDED = {"target": "repaid", "prediction": "approved"}
REPEATED = DECIDED | {"id": "person"}
SCORED = {"target": "repaid", "score": "score"}
PLAIN = {"positive": 1, "protected": {"sex": "Male", "race": "A"}, "columns": DECIDED}
STRATA = {"strata": ["state", "channel"], "intersections": [["sex", "race"]]}
SEARCH = {"search": ["income", "debt", "state", "channel"]}
OPTIONS = {
    "none": {},
    "where": {"where": {"channel": ["a", "b"], "income": {"min": 5_000}}},
    "label_delay": {"columns": DECIDED | {"time": "day"}, "label_delay": "14d"},
    "weight": {"columns": DECIDED | {"weight": "weight"}},
    "id": {"columns": REPEATED},
    "strata": STRATA,
    "strata and id": STRATA | {"columns": REPEATED},
    "score": {"columns": SCORED, "threshold": 0.5},
    "search": SEARCH,
    "search and id": SEARCH | {"columns": REPEATED},
    "controls": {"controls": ["income", "debt", "state"]},
}


def applications(rows: int) -> pd.DataFrame:
    """Three rows a person on average, in 50 states."""
    random = np.random.default_rng(0)
    person, merit, debt = random.integers(0, rows // 3, rows), *random.normal(size=(2, rows))
    score = 1 / (1 + np.exp(0.5 * debt + 0.7 * (person % 2) - merit))
    return pd.DataFrame(
        {
            "person": np.char.add("p", person.astype(str)),
            "sex": np.array(["Male", "Female"])[person % 2],
            "race": np.array([*"ABCDEFGH"])[person // 2 % 8],
            "income": np.exp(10 + merit).round(),
            "debt": debt,
            "state": np.char.add("s", random.integers(0, 50, rows).astype(str)),
            "channel": random.choice([*"abc"], rows),
            "day": np.datetime64("2026-01-01") + random.integers(0, 60, rows),
            "weight": random.lognormal(size=rows),
            "score": score,
            "approved": (score > 0.5).astype(int),
            "repaid": (random.random(rows) < score).astype(int),
        }
    )


def main() -> None:
    with workplace() as (folder, environment):
        for size in (3_000, 1_000_000):
            rows, plain = applications(size), {}
            rows.to_parquet(folder / "rows.parquet")
            for number, (name, more) in enumerate(OPTIONS.items()):
                named = {"name": f"audit-{size}-{number}", "data": "rows.parquet"}
                audit = write_json(folder / f"{number}.yaml", PLAIN | more | named)
                command = EVENHAND, "run", audit, "--out", folder / "runs"
                seconds = {
                    "evenhand.audit": best_of(3, partial(evenhand.audit, rows, **PLAIN | more)),
                    "evenhand run": measure(*command, env=environment, tries=2)[0],
                }
                for way, own in seconds.items():
                    report_ratio(f"{way}, {size:,} rows, {name}", own, plain.setdefault(way, own))


if __name__ == "__main__":
    main()
