"""Where every audit stands, from its latest runs."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenhand.errors import RefusedError
from evenhand.monitoring.alerts import AlertState
from evenhand.policy.confusion import BASELINE
from evenhand.store.manifest import Manifest, NewerFormatError
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store
from evenhand.store.tables import from_parquet

RUNS_SHOWN = 60
_TREND = [
    "attribute",
    "group",
    "privileged",
    "metric",
    "parity",
    "parity_lb",
    "parity_ub",
    "verdict",
    "group_size",
]


@dataclass(frozen=True)
class AuditStatus:
    name: str
    latest: Manifest | None
    """The run about the latest day; None if no run has ever been recorded."""
    run_dir: str | None
    age: timedelta | None
    problems: list[str]
    """Of failure, refusal, crash, overdue, drift and damaged, those that need someone now."""
    shifts: list[str]
    """A sentence on each drift and change in the data that the latest run found."""
    unsent_alerts: int
    recent: list[Manifest]
    """The latest runs, one for each day, oldest first."""
    trend: pd.DataFrame
    """The policy's tests in those runs, with `run_id`."""


def _latest_runs(store: Store, name: str, most: int) -> list[RunFolder]:
    """Recorded runs, newest first. A rerun replaces its day's run; a backfill goes to its day."""
    runs = [run for run in store.runs(name) if run.is_recorded]
    dated = iter(sorted((run for run in runs if run.day), key=_place))
    ordered = [next(dated) if run.day else run for run in runs]
    chosen: dict[str, RunFolder] = {}
    for run in reversed(ordered):
        about = run.tag if run.day else run.run_id
        if len(chosen) < most and about not in chosen and run.is_whole:
            chosen[about] = run
    return list(chosen.values())


def _place(run: RunFolder) -> tuple[date, str]:
    """A run about a day still to come must not stay the latest until then."""
    made = date.fromisoformat(run.run_id[:8])
    return run.day if run.day and run.day <= made else made - timedelta(1), run.run_id


def _is_overdue(store: Store, name: str, now: datetime) -> bool:
    newest = store.newest_recorded(name)
    deadline = newest and newest.manifest.overdue_after
    return bool(deadline and now > deadline)


def audit_statuses(store: Store, now: datetime) -> list[AuditStatus]:
    statuses = [_status_or_damage(store, name, now) for name in store.audit_names()]
    if found := [status for status in statuses if status.latest or status.problems]:
        return found
    raise RefusedError(f"{store.root} holds no recorded audit. Check --out, or run one first.")


def _status_or_damage(store: Store, name: str, now: datetime) -> AuditStatus:
    """One audit's damaged run must not hide how the others stand."""
    try:
        return _status(store, name, now)
    except NewerFormatError:
        raise
    except RefusedError:
        run_dir = _latest_runs(store, name, 1)[0].location
        return AuditStatus(name, None, run_dir, None, ["damaged"], [], 0, *_recent([]))


def _status(store: Store, name: str, now: datetime) -> AuditStatus:
    runs, state = _latest_runs(store, name, RUNS_SHOWN), AlertState.load(store, name)
    latest = runs[0].manifest if runs else None
    shifts = pd.DataFrame({"kind": [], "reason": []})
    if latest and "drift.parquet" in latest.outputs:
        shifts = runs[0].table("drift").query("drifted")
    problems = {
        "failure": latest and latest.verdict == "fail",
        "refusal": (latest and latest.status == "refused") or "refusal" in state.troubles,
        "crash": "crash" in state.troubles,
        "overdue": "missed" in state.troubles or _is_overdue(store, name, now),
        "drift": (shifts["kind"] == "parity").any(),
    }
    recent, trend = _recent(runs)
    return AuditStatus(
        name=name,
        latest=latest,
        run_dir=runs[0].location if runs else None,
        age=now - latest.finished_at if latest else None,
        problems=[problem for problem, is_there in problems.items() if is_there],
        shifts=list(shifts["reason"]),
        unsent_alerts=len(state.outbox),
        recent=recent,
        trend=trend,
    )


def _recent(runs: list[RunFolder]) -> tuple[list[Manifest], pd.DataFrame]:
    manifests, tables = [], []
    for run in reversed(runs):
        try:
            manifest = run.manifest
            content = run.read_unchanged("parity.parquet") if manifest.basis else None
        except RefusedError:  # One damaged run leaves a gap in the chart; `verify` says why.
            continue
        manifests.append(manifest)
        if content:
            table = from_parquet(content, ["model", *_TREND])
            tables.append(table.append_column("run_id", pa.repeat(run.run_id, len(table))))
    if not tables:
        return manifests, pd.DataFrame(columns=[*_TREND, "run_id"])
    is_test = (pc.field("model") == BASELINE) & pc.field("verdict").is_valid()
    return manifests, pa.concat_tables(tables).filter(is_test).drop_columns("model").to_pandas()
