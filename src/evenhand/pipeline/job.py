"""What one run was asked to do, and the record of what it has found so far."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from evenhand.audit_file.loading import AuditFile, load_audit, locate
from evenhand.audit_file.schedule import last_complete_day
from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import conceal, expand_variables
from evenhand.errors import RefusedError
from evenhand.store.store import Store

Kind = Literal["audit", "check"]


@dataclass(frozen=True)
class Job:
    kind: Kind
    file: AuditFile
    audit: Audit = field(repr=False)
    """The audit file's settings, with this run's data and candidate in place."""
    store: Store
    day: date | None
    """The day that was asked for, or that `window` and {date} need."""
    recorded: bool
    variables: dict[str, str] = field(repr=False)
    stored: dict[str, Any] = field(repr=False)
    """The settings as the manifest may hold them."""
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def window(self) -> tuple[date, date] | None:
        """The first and last day whose rows are audited; None for all rows."""
        audit = self.audit
        if self.day and audit.window:
            return self.day - audit.window + timedelta(days=1), self.day
        if self.day and audit.columns.time and not audit.is_dated:
            return self.day, self.day
        return None

    @property
    def last_complete_day(self) -> date:
        return last_complete_day(self.started_at, self.audit.timezone)

    def conceal(self, text: str) -> str:
        return conceal(text, self.variables)

    def shown_path(self, path: str) -> str:
        """An input's path for the record: from the audit file's folder, if it lies under it."""
        return self.conceal(path).removeprefix(f"{self.file.path.parent}/")


class Record:
    """Stages add the tables, files and manifest entries that will be published."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.tables: dict[str, pd.DataFrame] = {}
        self.files: dict[str, bytes] = {}
        self.facts: dict[str, Any] = {}
        self.notes: list[str] = []
        self.received = 0
        self.excluded: Counter[str] = Counter()

    @property
    def day(self) -> date | None:
        """The day that the run is about. A mistyped year in the data must not set it."""
        newest: date | None = self.facts.get("last_day")
        return self.job.day or (newest and min(newest, self.job.started_at.date()))


def make_job(
    kind: Kind,
    audit_path: str,
    *,
    out: str,
    day: date | None = None,
    data: str | None = None,
    record: bool = False,
    candidate: str | None = None,
) -> Job:
    file = load_audit(audit_path)
    stored: dict[str, Any] = file.stored | ({"data": data} if data else {})
    data, variables = expand_variables(data)
    location = locate(data, Path.cwd()) if data else locate(file.audit.data, file.path.parent)
    columns = file.audit.columns.model_copy(
        update={"candidate": _candidate(file.audit, candidate) if kind == "check" else None}
    )
    audit = file.audit.model_copy(update={"data": location, "columns": columns})
    if audit.window and not (audit.is_dated or columns.time):
        audit = audit.model_copy(update={"window": None})  # --data named one file, without days.
    if day is None and (audit.is_dated or audit.window):
        day = last_complete_day(datetime.now(UTC), audit.timezone)
    if columns.candidate:
        stored["columns"] = stored["columns"] | {"candidate": columns.candidate}
    recorded = kind == "audit" and (record or data is None)
    return Job(kind, file, audit, Store(out), day, recorded, file.variables | variables, stored)


def _candidate(audit: Audit, given: str | None) -> str | None:
    if audit.cuts_at_median:
        raise RefusedError("A check compares decisions. Give the audit a `threshold`.")
    if audit.model and given:
        raise RefusedError("An audit with `model` retrains its own candidate. Drop --candidate.")
    candidate = given or audit.columns.candidate
    if not (audit.model or candidate):
        raise RefusedError("Name the retrained model's column with --candidate.")
    if candidate and candidate == audit.columns.target:
        raise RefusedError("The candidate is the target column. Name the model's own column.")
    return candidate
