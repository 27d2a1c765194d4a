"""What one run was asked to do."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
from pydantic import FiniteFloat

from evenhand.audit_file.schedule import last_complete_day
from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import Tags, conceal, expand_variables
from evenhand.errors import RefusedError
from evenhand.labels import label_key
from evenhand.pipeline.loading import AuditFile, load_audit, locate
from evenhand.readers.databases.query import is_database
from evenhand.readers.joins.table import A_FRAME, Join, on_day
from evenhand.rows.plan import Request
from evenhand.settings import as_list, parse_settings
from evenhand.store.manifest import Kind
from evenhand.store.store import Store

_LONG_AGO = date(1900, 1, 1)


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
    has_other_data: bool = False
    """Whether the data is not the audit file's own. Such data may have a join's columns already."""
    tags: dict[str, str] = field(default_factory=dict)
    labels: Literal["as given", "not yet", "matured"] = "as given"
    """Under `label_delay`, which of a run's passes over the data this is."""
    newest_day: date | None = None
    """Where no day was asked for, the one from which `label_delay` is counted back."""
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def delay(self) -> timedelta | None:
        """`label_delay`, unless other data came for a check, or has no days to tell apart."""
        is_whole = not self.audit.columns.time or (self.kind == "check" and not self.day)
        return None if self.has_other_data and is_whole else self.audit.label_delay

    @property
    def is_read_twice(self) -> bool:
        """A check compares accuracy and a model is trained, so those have only matured days."""
        return bool(self.delay) and self.kind == "audit" and not self.audit.trains_baseline

    @property
    def data_day(self) -> date | None:
        """The last day whose rows are read, where one was asked for."""
        if self.day and self.delay and self.labels == "matured":
            return self.day - self.delay
        return self.day

    @property
    def window(self) -> tuple[date, date] | None:
        """The first and last day whose rows are audited; None for all rows."""
        audit, day = self.audit, self.data_day
        if day and audit.window and (audit.columns.time or audit.is_dated):
            return day - audit.window + timedelta(days=1), day
        is_one_days = audit.is_dated or (self.file.audit.is_dated and self.labels != "matured")
        if day and audit.columns.time and not is_one_days:
            return day, day
        if self.delay and self.labels == "matured" and not day:
            return _LONG_AGO, (self.newest_day or self.last_complete_day) - self.delay
        return None

    @property
    def spec(self) -> Audit:
        """The settings by which rows are read. Labels that are not yet due are left unread."""
        audit, target = self.audit, label_key(self.audit.columns.target)
        if self.labels != "not yet":
            return audit
        by_column = {
            key: {column: each for column, each in given.items() if label_key(column) != target}
            for key, given in (("unknown", audit.unknown), ("where", audit.where))
            if isinstance(given, dict)
        }
        columns = audit.columns.model_copy(update={"target": None})
        return audit.model_copy(update={"columns": columns, **by_column})

    @property
    def last_complete_day(self) -> date:
        return last_complete_day(self.started_at, self.audit.timezone)

    @property
    def request(self) -> Request:
        audit, last = self.audit, self.data_day
        # Data that stands in for one day's is that day's.
        days = [last if audit.is_dated or self.file.audit.is_dated else None]
        if audit.is_dated and audit.window and last:
            days = [last - timedelta(back) for back in reversed(range(audit.window.days))]
        return Request(
            audit.data if self.frame is None else self.frame,
            days,
            last,
            self.window,
            if_needed=self.has_other_data or self.labels == "not yet",
            needs_last_day=last == self.day,
            shown=self.shown_path,
        )

    def data_of(self, day: date | None) -> tuple[Any, str | None]:
        """The data and the query, with {date} filled in."""
        return on_day(self.request.data, day), on_day(self.audit.query, day)

    def settings_to_store(self, shared: Collection[tuple[str, str]]) -> dict[str, Any]:
        """`stored`, without those values under `where` that are not known to be `shared`."""

        def counted(column: str, given: Any) -> Any:
            if isinstance(given, dict):
                return given | {k: counted(column, given[k]) for k in ("in", "not") if given.get(k)}
            values = as_list(given)
            kept = [v for v in values if "${" in str(v) or (column, label_key(v)) in shared]
            return given if kept == values else [*kept, f"({len(values) - len(kept):,} withheld)"]

        return self.stored | {"where": {c: counted(c, v) for c, v in self.stored["where"].items()}}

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
    candidate_threshold: float | None = None,
    tags: Mapping[str, object] | None = None,
) -> Job:
    recorded = kind == "audit" and (record or data is None)
    if isinstance(file, str):
        file = load_audit(file, alerts=recorded, own_data=data is None)
    audit, stored = file.audit, dict(file.stored)
    changes: dict[str, Any] = {"data": locate(audit.data, file.path.parent)}
    other, variables = expand_variables(data)
    if other:
        query = audit.query if is_database(other) else None
        changes = {"data": locate(other, Path.cwd()), "query": query}
        stored |= {"data": data, "query": query and stored["query"]}
    if frame is not None:
        changes = {"data": A_FRAME, "query": None}
        if audit.label_delay or any(contract.has_row_conditions for contract in file.contracts):
            frame = _readable_twice(frame)
        stored |= changes
    if kind == "check" and (other or frame is not None) and day is None:
        changes["window"] = None  # Data that was brought for a check is all meant for it.
    candidate = _candidate(audit, candidate) if kind == "check" else None
    stored["columns"] = stored["columns"] | {"candidate": candidate}
    if candidate_threshold is not None:
        if not candidate:
            raise RefusedError("With `model`, an audit has a cut-off. Drop --candidate-threshold.")
        own: float = parse_settings(FiniteFloat, candidate_threshold, "The candidate's threshold")
        changes["candidate_threshold"] = stored["candidate_threshold"] = own
    is_searched = kind == "audit" and audit.mitigation and audit.mitigation.alternatives
    if not (audit.trains_baseline or is_searched or (kind == "check" and not candidate)):
        changes["model"] = None  # Nothing is to be trained, so its features need not be read.
    columns = audit.columns.model_copy(update={"candidate": candidate})
    joins = tuple(_located(join, file.path.parent, audit) for join in audit.join)
    audit = audit.model_copy(update={**changes, "columns": columns, "join": joins})
    if day is None and (audit.has_dated_source or (audit.window and columns.time)):
        day = last_complete_day(datetime.now(UTC), audit.timezone)
    variables = file.variables | variables
    is_other = bool(other) or (frame is not None and file.audit.data != A_FRAME)
    notes = parse_settings(Tags, tags or {}, "The tags")
    return Job(
        kind, file, audit, Store(out), day, recorded, variables, stored, frame, is_other, notes
    )


def _readable_twice(frame: Any) -> Any:
    """A stream gives its rows only once."""
    return frame if hasattr(frame, "__len__") else pa.table(frame)


def _located(join: Join, folder: Path, audit: Audit) -> Join:
    if join.data != A_FRAME:
        return join.reading(None, data=locate(join.data, folder)).for_one_run(audit.columns.target)
    return join.reading(_readable_twice(join.source)) if audit.label_delay else join


def _candidate(audit: Audit, given: str | None) -> str | None:
    if audit.cuts_at_median:
        raise RefusedError("A check compares decisions. Give the audit a `threshold`.")
    if audit.trains_baseline and given:
        raise RefusedError("An audit with `model` retrains its own candidate. Drop --candidate.")
    candidate = given or audit.columns.candidate
    if not (audit.model or candidate):
        raise RefusedError("Name the retrained model's column with --candidate.")
    if candidate and candidate == audit.columns.target:
        raise RefusedError("The candidate is the target column. Name the model's own column.")
    return candidate
