"""`status` and a nightly run after three years of history, against the same after a week."""

from datetime import date, timedelta
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.decisions import decisions
from benchmarks.harness import EVENHAND, measure, report_ratio, workplace, write_json
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.publish import publish_run
from evenhand.pipeline.stages import StageRunner

TONIGHT = date(2026, 1, 1)
AUDIT = {
    "name": "nightly",
    "data": "{date}.parquet",
    "columns": {"target": "actual", "prediction": "decision"},
    "positive": 1,
    "protected": {"race": "White", "region": "north"},
}


def record_night(audit: Path, out: Path, day: date) -> None:
    """A real run's stages, without the seconds that Prefect would add to each of a thousand."""
    publish_run(examine(make_job("audit", str(audit), out=str(out), day=day), StageRunner()))


def main() -> None:
    with workplace() as (folder, environment):
        audit, times = write_json(folder / "audit.yaml", AUDIT), {}
        for back in range(3 * 365 + 1):
            pq.write_table(decisions(5000, back), folder / f"{TONIGHT - timedelta(back)}.parquet")
        for nights in (7, 3 * 365):
            out = folder / f"runs-{nights}"
            for back in range(nights, 0, -1):
                record_night(audit, out, TONIGHT - timedelta(back))
        for name, command in {
            "status": ["status"],
            "nightly run": ["run", audit, "--date", TONIGHT],
        }.items():
            for nights in (7, 3 * 365):
                out = folder / f"runs-{nights}"
                times[nights], _ = measure(
                    EVENHAND, *command, "--out", out, tries=5, env=environment
                )
            report_ratio(name, times[3 * 365], times[7], at_most=1.5)

        one, fleet = folder / f"runs-{3 * 365}", folder / "fleet"
        for part in (Path(), Path(".evenhand/audits")):
            (fleet / part).mkdir(parents=True, exist_ok=True)
            for number in range(30):
                (fleet / part / f"audit-{number}").symlink_to(one / part / "nightly")
        both = (measure(EVENHAND, "status", "--out", out, tries=3)[0] for out in (fleet, one))
        report_ratio("status of 30 audits, against one", *both, at_most=5)


if __name__ == "__main__":
    main()
