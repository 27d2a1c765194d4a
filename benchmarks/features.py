"""Every other feature, small and large, as a multiple of what pandas takes to read its input."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import evenhand
from benchmarks.decisions import decisions
from benchmarks.harness import EVENHAND, best_of, measure, report_ratio, workplace, write_json

LABELS = {"target": "actual", "predictions": "decision"}
TEST = "--protected", "race", "--target", "actual", "--predictions", "decision"
AUDIT = {"name": "audit", "positive": 1, "protected": {"race": "White"}}
ITEMS = [f"q{number}" for number in range(1, 21)]
READERS = {
    ".csv": "read_csv({})",
    ".parquet": "read_parquet({})",
    ".xlsx": "read_excel({}, engine='calamine')",
}


def write_inputs(folder: Path) -> dict[str, Path]:
    rows = decisions(1_000_000, seed=7).to_pandas().rename_axis("id").reset_index()
    random = np.random.default_rng(7)
    groups = np.array(["White", *(f"group {number}" for number in range(499))])
    filler = pd.DataFrame(random.integers(0, 9, (5000, 3000))).add_prefix("x")
    answers = pd.DataFrame(random.integers(1, 6, (200_000, 20)), columns=ITEMS)
    frames = {
        "small.csv": rows[:300],
        "1M.csv": rows,
        "500 groups.parquet": rows.assign(race=random.choice(groups, len(rows))),
        "3,000 columns.csv": rows[:5000].join(filler),
        "survey of 200k.csv": rows[:200_000].join(answers),
    }
    for name, frame in frames.items():
        getattr(frame, f"to_{name.rpartition('.')[2]}")(folder / name, index=False)
    rows[:50_000].to_excel(folder / "50k.xlsx", index=False)
    (folder / "2,000 files.parquet").mkdir()
    for number in range(2000):
        rows[number * 500 :][:500].to_parquet(folder / "2,000 files.parquet" / f"{number}.parquet")
    return {path.name: path for path in sorted(folder.glob("*.*"))}


def reading(path: Path) -> str:
    return "pd." + READERS[path.suffix].format(repr(str(path)))


def time_python(inputs: dict[str, Path]) -> None:
    for name, path in inputs.items():
        floor = best_of(2, partial(eval, reading(path), {"pd": pd}))
        test = partial(evenhand.model_fairness, path, "race", **LABELS)
        features = {
            "parity_table": partial(evenhand.parity_table, path, {"race": "White"}, **LABELS),
            "model_fairness": test,
            "Bayesian model_fairness": partial(test, prior=True),
        }
        if "survey" in name:
            scales = {"MFI": {"instrument": "mfi20", "items": ITEMS}}
            features = {"score_scales": partial(evenhand.score_scales, pd.read_csv(path), scales)}
        for feature, work in features.items():
            report_ratio(f"{feature}, {name}", best_of(2, work), floor)


def time_commands(inputs: dict[str, Path], folder: Path, environment: dict[str, str]) -> None:
    options = {"cwd": folder, "env": environment}
    for number, (name, path) in enumerate(inputs.items()):
        settings = AUDIT | {
            "data": path,
            "threshold": 0.5,
            "columns": {"target": "actual", "score": "score", "id": "id"},
        }
        if "survey" in name:
            settings["scales"] = {"MFI": {"instrument": "mfi20", "items": ITEMS}}
        if name in ("small.csv", "1M.csv"):
            settings["mitigation"] = {"sensitive": "race"}
        audit, out = write_json(folder / "audit.yaml", settings), folder / f"runs-{number}"
        floor, _ = measure(sys.executable, "-c", f"import pandas as pd; {reading(path)}", tries=2)

        def time(feature: str, *command: object, name: str = name, floor: float = floor) -> None:
            report_ratio(
                f"evenhand {feature}, {name}", measure(EVENHAND, *command, **options)[0], floor
            )

        time("test", "test", path, *TEST)
        time("run" + " with mitigation" * ("mitigation" in settings), "run", audit, "--out", out)
        (run_dir,) = (out / "audit").iterdir()
        time("verify", "verify", run_dir)
        if "mitigation" in settings:
            time(
                "apply", "apply", run_dir, path, "--method", "equalized_odds", "--output", "out.csv"
            )
            time("check", "check", audit, "--candidate", "age", "--out", out)
            time(
                "init",
                "init",
                path,
                "--force",
                "--out",
                "drafts",
                "--target",
                "actual",
                "--prediction",
                "decision",
                "--protected",
                "race=White",
            )
            for kind in ("estimates", "posterior", "robustness", "sequential"):
                time(
                    f"test --plot {kind}",
                    "test",
                    path,
                    *TEST,
                    "--prior",
                    1,
                    "--plot",
                    kind,
                    "plot.png",
                )


def main() -> None:
    with workplace() as (folder, environment):
        (folder / "inputs").mkdir()
        inputs = write_inputs(folder / "inputs")
        time_python(inputs)
        time_commands(inputs, folder, environment)


if __name__ == "__main__":
    main()
