"""Writing audits and running the command line on them."""

import json
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.cli.main import main

HIRING = {
    "name": "hiring",
    "data": "data.csv",
    "columns": {"target": "good", "prediction": "hired"},
    "positive": "yes",
    "protected": {"sex": {"privileged": "Male"}},
}


def applicants(female_rate=0.5, each=1000):
    """`each` men, half of them hired, and as many women. Every other person is a good hire."""
    hired = np.concatenate([np.arange(each) < each * rate for rate in (0.5, female_rate)])
    return pd.DataFrame(
        {
            "id": np.arange(1, 2 * each + 1),
            "sex": np.repeat(["Male", "Female"], each),
            "good": np.resize(["yes", "no"], 2 * each),
            "hired": np.where(hired, "yes", "no"),
        }
    )


def scored(seed, people=2000, shift=0.0, first_id=0):
    """People whose `skill` predicts `good`, and is lower by `shift` among women."""
    random = np.random.default_rng(seed)
    sex = random.choice(["Male", "Female"], people)
    skill = random.normal(size=people) - shift * (sex == "Female")
    good = skill + random.normal(scale=0.3, size=people) > 0
    return pd.DataFrame(
        {
            "id": np.arange(people) + first_id,
            "sex": sex,
            "skill": skill.round(3),
            "good": np.where(good, "yes", "no"),
        }
    )


def daily_counts(female_rates, first_day=date(2026, 1, 1), each=1000):
    """A file with a count column: men are hired at 30% each day, and women at that day's rate."""
    random = np.random.default_rng(0)
    rows = []
    for offset, female_rate in enumerate(female_rates):
        for sex, rate in (("Male", 0.3), ("Female", female_rate)):
            hired, day = random.binomial(each, rate), first_day + timedelta(offset)
            rows += [(day, sex, "yes", hired), (day, sex, "no", each - hired)]
    return pd.DataFrame(rows, columns=["day", "sex", "hired", "n"])


def write_audit(folder, rows=None, file="audit.yaml", **settings):
    if rows is not None:
        rows.to_csv(Path(folder, "data.csv"), index=False)
    given = {key: value for key, value in (HIRING | settings).items() if value is not None}
    Path(folder, file).write_text(json.dumps(given, default=str))
    return Path(folder, file)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def manifest(self):
        return self.records[-1]

    @property
    def folder(self):
        return Path(self.manifest["run_dir"])

    def table(self, name):
        return pd.read_parquet(self.folder / f"{name}.parquet")

    def test(self, group, metric, model="baseline"):
        parity = self.table("parity").set_index(["model", "group", "metric"]).sort_index()
        return parity.loc[model, group, metric]

    @property
    def alerts(self):
        return [alert["kind"] for alert in self.manifest["alerts"]]


@dataclass
class Workspace:
    path: Path
    capsys: object

    def cli(self, *arguments):
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *self.capsys.readouterr())

    def run(self, rows=None, *flags, command="run", contract=None, **settings):
        if contract:
            (self.path / "contract.yaml").write_text(json.dumps(contract))
            settings["contract"] = "contract.yaml"
        return self.cli(command, write_audit(self.path, rows, **settings), "--json", *flags)
