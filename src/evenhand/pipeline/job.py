"""What one run was asked to do."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from evenhand.audit_file.schedule import last_complete_day
from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import conceal, expand_variables
from evenhand.errors import RefusedError
from evenhand.pipeline.loading import AuditFile, load_audit, locate
from evenhand.store.manifest import Kind
from evenhand.store.store import Store

_DATABASE = re.compile(r"^(postgres|sqlite)[\w+]*://|\.(db|sqlite3?)$")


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
    frame: Any = field(default=None, repr=False)
    """Data in memory, in place of the audit's."""
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def window(self) -> tuple[date, date] | None:
        """The first and last day whose rows are audited; None for all rows."""
        audit = self.audit
        if self.day and audit.window and (audit.columns.time or audit.is_dated):
            return self.day - audit.window + timedelta(days=1), self.day
        if self.day and audit.columns.time and not (audit.is_dated or self.file.audit.is_dated):
            return self.day, self.day
        return None

    @property
    def last_complete_day(self) -> date:
        return last_complete_day(self.started_at, self.audit.timezone)

    def unrecorded(self) -> "Job":
        return replace(self, recorded=False)

    def conceal(self, text: str) -> str:
        return conceal(text, self.variables)

    def shown_path(self, path: str) -> str:
        """An input's path for the record: from the audit file's folder, if it lies under it."""
        return self.conceal(path).removeprefix(f"{self.file.path.parent}/")


def make_job(
    kind: Kind,
    file: str | AuditFile,
    *,
    out: str,
    day: date | None = None,
    data: str | None = None,
    frame: Any = None,
    record: bool = False,
    candidate: str | None = None,
) -> Job:
    recorded = kind == "audit" and (record or data is None)
    if isinstance(file, str):
        file = load_audit(file, alerts=recorded, own_data=data is None)
    audit, stored = file.audit, dict(file.stored)
    changes: dict[str, Any] = {"data": locate(audit.data, file.path.parent)}
    other, variables = expand_variables(data)
    if other:
        query = audit.query if _DATABASE.search(other) else None
        changes = {"data": locate(other, Path.cwd()), "query": query}
        stored |= {"data": data, "query": query and stored["query"]}
    if frame is not None:
        changes = {"data": "a frame", "query": None}
        stored |= changes
    if kind == "check" and (other or frame is not None) and day is None:
        changes["window"] = None  # Data that was brought for a check is all meant for it.
    candidate = _candidate(audit, candidate) if kind == "check" else None
    stored["columns"] = stored["columns"] | {"candidate": candidate}
    columns = audit.columns.model_copy(update={"candidate": candidate})
    audit = audit.model_copy(update={**changes, "columns": columns})
    if day is None and (audit.is_dated or (audit.window and columns.time)):
        day = last_complete_day(datetime.now(UTC), audit.timezone)
    return Job(
        kind, file, audit, Store(out), day, recorded, file.variables | variables, stored, frame
    )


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
