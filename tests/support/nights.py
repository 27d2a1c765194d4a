"""Recording runs and sending their alerts as the flows do, but without Prefect."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pandas as pd

from evenhand.monitoring.delivery import send_alerts
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.loading import load_audit
from evenhand.pipeline.ownership import claim_name
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.stages import StageRunner
from evenhand.status.audits import audit_statuses
from evenhand.store.store import Store
from support.audits import write_audit

DAILY = {"data": "{date}.csv", "columns": {"prediction": "hired", "count": "n"}}
TIMED = {"prediction": "hired", "count": "n", "time": "day"}


def day(number):
    return date(2026, 1, 1) + timedelta(number - 1)


def hired(each=2000, **rates):
    """Counts of `each` people in each group. Half of the men are hired unless told otherwise."""
    rows = [
        (group, outcome, round(each * share))
        for group, rate in ({"Male": 0.5, "Female": 0.5} | rates).items()
        if rate is not None
        for outcome, share in (("yes", rate), ("no", 1 - rate))
    ]
    return pd.DataFrame(rows, columns=["sex", "hired", "n"]).query("n > 0")


def lacking(*groups, n=2000):
    """Two age bands beside the others. In those that are named, `n` more have no decision."""
    blanks = pd.DataFrame({"sex": groups, "hired": None, "n": n})
    return pd.concat(
        [hired(50_000), hired(Male=None, Female=None, **{"18-24": 0.5, "25-34": 0.5}), blanks]
    )


PASS, FAIL, UNSURE, EMPTY = hired(), hired(Female=0.3), hired(Female=0.41), hired()[:0]


@dataclass
class Nights:
    """An audit with a file a day. Settings hold until they are changed."""

    folder: Path
    settings: dict = field(default_factory=dict)
    out: Path | None = None
    allows_copies: bool = False

    @property
    def store(self):
        return Store(str(self.out or self.folder / "runs"))

    @property
    def audit(self):
        return load_audit(self.edit()).audit

    def edit(self, **settings):
        self.settings |= settings
        self.folder.mkdir(exist_ok=True)
        return write_audit(self.folder, **DAILY | self.settings)

    def publish(self, number, rows=None, kind="audit", **settings):
        """Day `number`; or with None, the whole of the audit's data."""
        path = self.edit(**settings)
        on = number and day(number)
        if rows is not None:
            name = (DAILY | self.settings)["data"].format(date=on)
            # No two exports are alike, unless the test is about that.
            rows = rows if self.allows_copies else rows.assign(export=number)
            rows.to_csv(self.folder / name, index=False)
        job = make_job(kind, str(path), out=self.store.root, day=on)
        claim_name(job.store, job.file)
        return publish_run(examine(job, StageRunner()))

    def run(self, number, rows=None, **settings):
        result = self.publish(number, rows, **settings)
        send_alerts(self.store, self.audit)
        return result

    def alerts(self, number, rows=None, **settings):
        return [alert["kind"] for alert in self.run(number, rows, **settings).manifest["alerts"]]

    @property
    def status(self):
        statuses = audit_statuses(self.store, datetime.now(UTC))
        return next(status for status in statuses if status.name == self.audit.name)

    @property
    def open(self):
        statuses = audit_statuses(self.store, datetime.now(UTC), nights=1)
        return [problem for status in statuses for problem in status.open]
