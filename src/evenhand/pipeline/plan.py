"""Finding the data, and deciding what one pass over it must gather."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import pyarrow as pa

from evenhand.audit_file.schema import Audit
from evenhand.data_contracts.checks import Check, WholeColumns, columns_of, counts_rows, has_column
from evenhand.data_contracts.declared import declared_checks, has_row_conditions
from evenhand.data_contracts.implied import implied_checks, outcome_views
from evenhand.data_contracts.views import View
from evenhand.errors import DataAbsentError, listing
from evenhand.pipeline.job import Job
from evenhand.pipeline.record import Record
from evenhand.readers.headers import match_columns
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import Source, open_source
from evenhand.rows.cells import Cells, ValueLabels
from evenhand.rows.rows import audit_in_words, counted_columns, outcome_words, read_options_of
from evenhand.scales.of_audit import keys_of, raw_features


@dataclass(frozen=True)
class Gathering:
    """What to take from each batch. It is sent to workers, so it holds no secrets."""

    audit: Audit
    options: ReadOptions
    value_labels: ValueLabels
    window: tuple[date, date] | None
    views: tuple[View, ...]
    whole_columns: list[str]
    """For the expectations that need all rows at once."""
    kept_columns: list[str]
    """For scales, training and mitigation. Without any, rows are only counted."""

    def cells(self, table: pa.Table) -> Cells:
        return Cells(table, self.options, self.audit.unknown, self.value_labels)


@dataclass(frozen=True)
class Plan:
    sources: dict[date | None, Source] = field(repr=False)
    """By the day that filled in {date}."""
    checks: list[Check]
    gathering: Gathering


def make_plan(record: Record, also_keep: Sequence[str] = ()) -> Plan:
    job = record.job
    audit = job.audit
    conditional = any(map(has_row_conditions, job.file.contracts))
    header = _open(audit, job.day, None).header if conditional else ()
    kept = _kept_columns(audit, also_keep)
    wanted = list(
        dict.fromkeys(
            [*counted_columns(audit), *kept, *columns_of(_checks(job, audit, header, {}))]
        )
    )
    sources = _open_days(record, wanted)
    named = list(dict.fromkeys([*wanted, *filter(None, [audit.columns.id, audit.columns.score])]))
    missing = _missing_columns(list(sources.values()), unread=named[len(wanted) :])
    words = outcome_words(audit, next(iter(sources.values())).value_labels)
    audit = audit_in_words(audit, words)
    checks = _checks(job, audit, header, words)
    checks = [check for check in checks if not missing.keys() & check.columns]
    found = tuple(name for name in named if name not in missing)
    audit = _without(audit, set(missing))
    subjects = [check.subject for check in checks]
    views = [*(s for s in subjects if isinstance(s, View)), *outcome_views(audit).values()]
    return Plan(
        sources,
        [
            *(has_column(name, found, missing.get(name, "")) for name in named),
            _has_rows(job),
            *checks,
        ],
        Gathering(
            audit=audit.model_copy(update={"data": "", "query": None, "notify": ()}),
            options=replace(read_options_of(audit), query=None),
            value_labels=words,
            window=job.window if audit.columns.time else None,
            views=tuple(dict.fromkeys(views)),
            whole_columns=columns_of([c for c in checks if isinstance(c.subject, WholeColumns)]),
            kept_columns=[] if missing else kept,
        ),
    )


def _missing_columns(sources: Sequence[Source], unread: Sequence[str]) -> dict[str, str]:
    """A sentence on each absent column, among them those that are named but need not be read."""
    absent = {name: why for source in sources for name, why in source.missing.items()}
    return absent | match_columns(sources[-1].header, unread, "The data", is_header=not absent)[1]


def _checks(job: Job, audit: Audit, header: Sequence[str], words: ValueLabels) -> list[Check]:
    checks = list(implied_checks(audit, windowed=bool(job.window)))
    for contract in job.file.contracts:
        checks += declared_checks(contract, audit, job.day or job.last_complete_day, header, words)
    return checks


def _has_rows(job: Job) -> Check:
    remedy = "Check that the export has finished."
    if job.window and job.audit.columns.time:
        days = " to ".join(map(str, dict.fromkeys(job.window)))
        remedy = f"Only rows of {days} count: choose others with --date and `window`."
    return replace(counts_rows(1, None, remedy), means_late=True)


def _kept_columns(audit: Audit, also: Sequence[str]) -> list[str]:
    names = [*(item for key in keys_of(audit) for item in key.items), *raw_features(audit), *also]
    if audit.mitigation and audit.columns.score:
        names.append(audit.columns.score)
    if names and audit.columns.id:
        names.append(audit.columns.id)
    return list(dict.fromkeys(names))


def _open_days(record: Record, columns: list[str]) -> dict[date | None, Source]:
    """The audited day's data must be there. Earlier days of a window may be absent."""
    job = record.job
    if not (job.audit.is_dated and job.day):
        # Data that stands in for one day's is that day's.
        return {job.day if job.file.audit.is_dated else None: _open(job.audit, None, columns)}
    sources: dict[date | None, Source] = {job.day: _open(job.audit, job.day, columns)}
    absent = []
    for back in range(1, job.audit.window.days if job.audit.window else 1):
        day = job.day - timedelta(days=back)
        try:
            sources[day] = _open(job.audit, day, columns)
        except DataAbsentError:
            absent.append(day)
    if absent:
        record.warnings.append(f"The window has no data for {listing(reversed(absent))}.")
    return dict(reversed(sources.items()))


def _open(audit: Audit, day: date | None, columns: list[str] | None) -> Source:
    query = audit.query and audit.query.replace("{date}", str(day))
    options = replace(read_options_of(audit), query=query)
    return open_source(audit.data.replace("{date}", str(day)), columns, options, missing_ok=True)


def _without(audit: Audit, missing: set[str]) -> Audit:
    """The audit of the columns that exist, so that their faults are listed with the absences."""
    if not missing:
        return audit
    gone = {role: None for role, column in audit.columns if column in missing}
    if "prediction" in gone:
        gone |= {"score": None, "candidate": None}
    protected = {n: p for n, p in audit.protected.items() if audit.column_of(n) not in missing}
    return audit.model_copy(
        update={
            "columns": audit.columns.model_copy(update=gone),
            "protected": protected,
            "strata": None if audit.strata in missing else audit.strata,
        }
    )
