"""Each kind of audit beside a plain one of the same file, and the commands that read no data."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import evenhand
from benchmarks.decisions import GROUPS
from benchmarks.harness import EVENHAND, best_of, measure, report_ratio, write_json
from benchmarks.history import TONIGHT, record_night

PLAIN = {"positive": 1, "protected": {"race": "White"}, "columns": {"prediction": "offered"}}
PAY = {"more_is": "good", "protected": {"race": "White"}, "columns": {"amount": "pay"}}
SCORED = PLAIN | {"columns": {"target": "stayed", "score": "score"}, "threshold": 0.5}


def race(key: str, prefix: str, **more: str) -> dict:
    columns = {group: f"{prefix}_{group}" for group in GROUPS}
    return {"protected": {"race": {"privileged": "White", key: columns, **more}}}


DESIGNS = {
    "plain": PLAIN,
    "amounts": PAY,
    "amounts with controls": PAY | {"log_amount": True, "controls": ["job", "site", "years"]},
    "probabilities": PLAIN | race("probabilities", "p", area="tract"),
    "indicators": PLAIN | race("indicators", "is"),
    "stages": PLAIN | {"columns": {}, "stages": ["screened", "interviewed", "offered"]},
    "shortlists": SCORED | {"threshold": {"top": 10, "within": "job"}},
    "pairs": PLAIN | {"columns": {"prediction": "offered", "pair": "cv"}},
    "alternatives": SCORED
    | {"model": {"features": ["years", "test", "site"], "estimator": "logistic_regression"}}
    | {"mitigation": {"sensitive": "race", "alternatives": True, "repeats": 5}},
}


def candidates(rows: int) -> pd.DataFrame:
    """Each CV is sent under six groups' names, for one of up to 2,000 jobs."""
    random = np.random.default_rng(1)
    cv, group = np.divmod(random.permutation(rows), len(GROUPS))
    job, years, test = cv % min(rows // 100, 2_000), cv % 31, random.normal(size=rows)
    score = 1 / (1 + np.exp(1.5 + 0.1 * group - test - years / 10))
    chances = random.dirichlet([0.3] * len(GROUPS), rows).round(4)
    reached = random.binomial(3, score)
    return pd.DataFrame(
        {
            "cv": np.char.add("cv-", cv.astype(str)),
            "race": np.array(GROUPS)[group],
            **{f"p_{name}": chances[:, at] for at, name in enumerate(GROUPS)},
            **{f"is_{name}": np.where(group == at, "yes", "no") for at, name in enumerate(GROUPS)},
            "tract": 37_001_000_000 + 100 * random.integers(0, rows // 50, rows),
            "job": np.char.add("job ", job.astype(str)),
            "site": random.choice([*"abcdefgh"], rows),
            "years": years,
            "test": test.round(3),
            "score": score.round(6),
            "pay": np.exp(10 + job % 7 / 10 + years / 50 + test / 5).round(2),
            "screened": (reached > 0) * 1,
            "interviewed": (reached > 1) * 1,
            "offered": (reached > 2) * 1,
            "stayed": (random.random(rows) < score) * 1,
        }
    )


def audits(folder: Path) -> None:
    for size in 3_000, 1_000_000:
        candidates(size).to_csv(data := folder / "rows.csv", index=False)
        plain: dict[str, float] = {}
        for number, (name, settings) in enumerate(DESIGNS.items()):
            named = {"name": f"audit-{size}-{number}", "data": data}
            audit = write_json(folder / f"{number}.yaml", settings | named)
            command = EVENHAND, "run", audit, "--no-prefect", "--out", folder / "runs"
            tries = 1 if "model" in settings else 2
            seconds = {
                "evenhand.audit": best_of(tries, partial(evenhand.audit, data, **settings)),
                "evenhand run": measure(*command, tries=tries)[0],
            }
            for way, own in seconds.items():
                report_ratio(f"{way}, {size:,} rows, {name}", own, plain.setdefault(way, own))


def upkeep(folder: Path) -> None:
    (fleet := folder / "fleet").mkdir()
    for number in range(300):
        settings = [*DESIGNS.values()][number % len(DESIGNS)]
        write_json(fleet / f"{number}.yaml", settings | {"name": f"a{number}", "data": "rows.csv"})
    many, one = (measure(EVENHAND, "validate", at, tries=2)[0] for at in (fleet, fleet / "0.yaml"))
    report_ratio("validate, 300 audit files against one", many, one)

    nightly = {"data": "night.csv", "name": "nightly"}
    audit, seconds = write_json(folder / "nightly.yaml", PLAIN | nightly), []
    candidates(600).to_csv(folder / "night.csv", index=False)
    for nights in 365, 7:
        for back in range(nights, 0, -1):
            record_night(audit, out := folder / f"runs-{nights}", TONIGHT - timedelta(back))
        seconds.append(measure(EVENHAND, "prune", "--keep", "1d", "--out", out)[0])
    report_ratio("prune, a year of nightly runs against a week", *seconds)


if __name__ == "__main__":
    for benchmark in audits, upkeep:
        with TemporaryDirectory() as name:
            benchmark(Path(name))
