"""Turning a record into a run's folder, and into alerts."""

import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pandas as pd

from evenhand import __version__
from evenhand.errors import RefusedError
from evenhand.monitoring.alerts import AlertState
from evenhand.monitoring.history import history_key
from evenhand.pipeline.record import Record
from evenhand.pipeline.scan import Scan
from evenhand.pipeline.validate import validation_table
from evenhand.policy.confusion import BASELINE, baseline
from evenhand.render.report import render_reports
from evenhand.store.manifest import MANIFEST, Alert, Manifest, Rows, seal, sha256
from evenhand.store.run_folder import RunFolder, new_run_id
from evenhand.store.tables import to_parquet

_LIBRARIES = (
    "prefect",
    "great-expectations",
    "fairlearn",
    "scikit-learn",
    "scipy",
    "numpy",
    "pandas",
    "pyarrow",
)


@dataclass(frozen=True)
class RunResult:
    """A published run. `table("parity")` reads one of its Parquet files."""

    run_dir: str
    status: str
    verdict: str | None
    decision: str | None
    folder: RunFolder = field(repr=False)

    @property
    def manifest(self) -> dict[str, Any]:
        return self.folder.manifest.model_dump(mode="json")

    def table(self, name: str) -> pd.DataFrame:
        return self.folder.table(name)


class RunRefusedError(RefusedError):
    """The data was refused. `result` is the run folder that says why."""

    result: RunResult

    def __reduce__(self) -> tuple[Any, ...]:
        # Prefect writes a failed flow's error to disk, and a file system may hold credentials.
        return RefusedError, self.args


def publish_run(record: Record, refusal: str | None) -> RunResult:
    job = record.job
    store, name = job.store, job.audit.name
    tables = _refusal_tables(record) if refusal else record.tables
    files = {f"{table}.parquet": to_parquet(frame) for table, frame in tables.items()}
    files |= {} if refusal else record.files
    with store.lock(name):
        state = AlertState.load(store, name)
        manifest = _manifest(record, refusal, _raise_alerts(record, refusal, state))
        files |= render_reports(manifest, tables)
        outputs = {file: sha256(content) for file, content in sorted(files.items())}
        files[MANIFEST] = seal(manifest.model_copy(update={"outputs": outputs}))
        folder = store.publish(name, manifest.run_id, files)
        if job.recorded:
            state.save(store, name)
    return RunResult(folder.location, manifest.status, manifest.verdict, manifest.decision, folder)


def _refusal_tables(record: Record) -> dict[str, pd.DataFrame]:
    return {"validation": record.tables.get("validation", validation_table([], Scan()))}


def _raise_alerts(record: Record, refusal: str | None, state: AlertState) -> list[Alert]:
    # A day that has not ended must not make the nights before it look like backfills.
    day = record.day and min(record.day, record.job.last_complete_day)
    if not record.job.recorded or state.is_past(day):
        return []
    if refusal:
        which = f" for {day}" if day else ""
        return state.note_trouble("refusal", f"The run{which} was refused. {refusal}")
    parity, judgement = baseline(record.tables["parity"]), record.results.judgements[BASELINE]
    alerts = state.note_run(day, judgement, parity, record.tables.get("drift"))
    return alerts + state.note_gaps([*judgement.gaps, *filter(None, [record.silence])])


def _manifest(record: Record, refusal: str | None, alerts: list[Alert]) -> Manifest:
    job, now = record.job, datetime.now(UTC)
    audit, schedule = job.audit, job.audit.schedule
    excluded = +record.excluded
    if refusal:
        excluded["refused"] = record.received - excluded.total()
    inputs = [{**found, "path": job.shown_path(found["path"])} for found in record.inputs]
    return Manifest(
        **({} if refusal else vars(record.results)),
        inputs=inputs,
        kind=job.kind,
        name=audit.name,
        run_id=new_run_id(now, job.kind, job.recorded, job.day if refusal else record.day),
        description=audit.description and job.conceal(audit.description),
        status="refused" if refusal else "completed",
        refusal=refusal,
        alerts=alerts,
        rows=Rows(
            received=record.received, audited=record.received - excluded.total(), excluded=+excluded
        ),
        date=job.day,
        warnings=record.warnings,
        notes=record.notes,
        mask_below=audit.mask_below,
        recorded=job.recorded,
        history_key=history_key(audit),
        overdue_after=schedule and schedule.overdue_after(job.started_at),
        audit=job.stored,
        seed=audit.seed,
        versions={
            "evenhand": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in _LIBRARIES},
        },
        started_at=job.started_at,
        finished_at=now,
    )
