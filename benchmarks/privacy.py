"""What it costs to keep small groups out of a report, in time and in cells."""

import numpy as np
import pandas as pd

import evenhand
from benchmarks.harness import best_of, report_ratio

FIVE = {"sex": 2, "race": 7, "age": 3, "faith": 6, "veteran": 2}
CASES = {
    "1,000 people, five attributes": (1_000, FIVE, {"intersections": [["race", "sex"]]}),
    "1M people, two attributes": (1_000_000, {"sex": 2, "race": 7}, {}),
    "200,000 people, 60 by 60 groups": (
        200_000,
        {"a": 60, "b": 60},
        {"intersections": [["a", "b"]]},
    ),
    "200,000 people, 10,000 strata": (200_000, {"sex": 2, "job": 10_000}, {"strata": "job"}),
}


def decisions(size: int, labels: dict[str, int]) -> pd.DataFrame:
    """Each column's labels are ever rarer, and one in a hundred is unknown."""
    random = np.random.default_rng(0)
    columns = {"hired": random.integers(2, size=size)}
    for name, count in labels.items():
        shares = 1 / np.arange(1, count + 1)
        codes = random.choice(count, size, p=shares / shares.sum())
        codes[random.random(size) < 0.01] = -1
        columns[name] = pd.Categorical.from_codes(codes, [f"g{n}" for n in range(count)])
    return pd.DataFrame(columns)


def measure(name: str, size: int, labels: dict[str, int], more: dict[str, object]) -> None:
    rows, hidden = decisions(size, labels), {}
    protected = {column: "g0" for column in labels if column != more.get("strata")}

    def report(mask_below: int) -> None:
        settings = {"protected": protected, "positive": 1, "mask_below": mask_below, **more}
        result = evenhand.audit(rows, columns={"prediction": "hired"}, **settings)
        result.to_html()
        hidden[mask_below] = result.manifest["withheld"]

    everyone = best_of(2, lambda: report(0))
    report_ratio(
        f"{name}, against mask_below: 0", best_of(2, lambda: report(5)), everyone, at_most=2.5
    )
    print(f"  cells withheld: {hidden[5]}")


if __name__ == "__main__":
    for case, arguments in CASES.items():
        measure(case, *arguments)
