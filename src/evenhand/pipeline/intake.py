"""Finding a run's data, reading it once, and judging it against the guards and the contracts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial
from typing import Any

from evenhand.data_contracts.checks import Check, columns_of
from evenhand.data_contracts.declared import declared_checks, has_row_conditions
from evenhand.data_contracts.evidence import observe
from evenhand.errors import DataAbsentError, listing
from evenhand.executor import Executor
from evenhand.pipeline.job import Job
from evenhand.readers.joins.table import Match
from evenhand.readers.source import Source
from evenhand.rows.account import Remarks
from evenhand.rows.cells import ValueLabels
from evenhand.rows.intake import cut_at_median
from evenhand.rows.needs import Needs
from evenhand.rows.opening import Opener
from evenhand.rows.plan import Plan, columns_read, plan_scan
from evenhand.rows.scan import Scan, scan_data
from evenhand.rows.settling import Settled, settle
from evenhand.rows.validation import Validation, validate
from evenhand.store.manifest import JoinMatches


@dataclass(frozen=True)
class Found:
    plan: Plan
    checks: list[Check]
    """The contracts' own."""
    joins: list[JoinMatches]
    remarks: Remarks

    @property
    def outline(self) -> str:
        parts = sum(len(source.parts) for source in self.plan.sources.values())
        return f"{parts:,} parts, {len(self.plan.absences):,} columns"


@dataclass(frozen=True)
class Read:
    plan: Plan
    scan: Scan = field(repr=False)
    inputs: list[dict[str, Any]]
    joins: list[JoinMatches]
    remarks: Remarks

    @property
    def outline(self) -> str:
        return f"{self.scan.received:,} rows, {self.scan.selected:,} of them selected"


def find_data(job: Job, needs: Needs) -> Found:
    audit = job.audit
    conditional = any(map(has_row_conditions, job.file.contracts))
    header = Opener(audit, [], day=job.day).header(*job.data_of(job.day)) if conditional else ()
    checks_for = partial(_contract_checks, job, needs, header)
    contracted = columns_of(checks_for({}))
    columns = [*columns_read(audit, needs), *contracted]
    opener = Opener(audit, columns, job.window, job.day, job.shown_path)
    opened, absent = _open_days(job, opener)
    sources, matches = opener.complete(opened, if_needed=job.has_other_data)
    plan = plan_scan(sources, audit, needs, job.window, contracted)
    checks = [
        check
        for check in checks_for(plan.scan_spec.value_labels)
        if not any(map(plan.absences.get, check.columns))
    ]
    warning = f"The window has no data for {listing(absent)}."
    return Found(
        plan.changing(observer=partial(observe, checks)) if checks else plan,
        checks,
        list(map(_recorded, matches)),
        Remarks(warnings=(warning,) if absent else ()),
    )


def load_contracts(found: Found) -> None:
    """Load Great Expectations, which takes seconds, and refuse expectations that it lacks."""
    from evenhand.data_contracts.validation import require_known

    require_known(found.checks)


def read_data(job: Job, found: Found, executor: Executor | None) -> Read:
    plan = found.plan
    with ThreadPoolExecutor(1) as hashing:
        pending = [hashing.submit(source.fingerprints) for source in plan.sources.values()]
        if job.audit.cuts_at_median:
            plan = cut_at_median(plan, executor)
        scan = scan_data(plan, executor)
        inputs = [
            file | {"path": job.shown_path(file["path"])}
            for each in pending
            for file in each.result()
        ]
    remarks = found.remarks + _copies(inputs if None in plan.sources and not found.joins else [])
    return Read(plan, scan, inputs, found.joins, remarks)


def validate_data(found: Found, read: Read) -> Validation:
    if not found.checks:
        return validate(read.plan, read.scan)
    from evenhand.data_contracts.validation import judge_contract

    header = next(iter(read.plan.sources.values())).header
    contract = judge_contract(found.checks, read.scan, header, read.plan.scan_spec.cells)
    return validate(read.plan, read.scan, contract)


def settle_labels(read: Read, validation: Validation) -> Settled:
    """Refuse data that broke a rule; else merge spellings, and tell positive from negative."""
    validation.require_success()
    settled = settle(read.plan, read.scan)
    return replace(settled, population=settled.population.remarking(read.remarks))


def _contract_checks(
    job: Job, needs: Needs, header: tuple[str, ...], words: ValueLabels
) -> list[Check]:
    day, verbatim = job.day or job.last_complete_day, [*needs.count_by.values()]
    return [
        check
        for contract in job.file.contracts
        for check in declared_checks(contract, job.audit, day, header, words, verbatim)
    ]


def _copies(inputs: list[dict[str, Any]]) -> Remarks:
    first_with: dict[str, dict[str, Any]] = {}
    copies = [f["path"] for f in inputs if first_with.setdefault(f["sha256"], f) is not f]
    warning = f"People may be counted twice: another input is identical to {listing(copies)}."
    return Remarks(warnings=(warning,) if copies else ())


def _open_days(job: Job, opener: Opener) -> tuple[dict[date | None, Source], list[date]]:
    """The audited day's data must be there. Earlier days of a window may be absent."""
    if not (job.audit.is_dated and job.day):
        # Data that stands in for one day's is that day's.
        return {job.day if job.file.audit.is_dated else None: opener.open(*job.data_of(None))}, []
    sources: dict[date | None, Source] = {job.day: opener.open(*job.data_of(job.day))}
    absent = []
    for back in range(1, job.audit.window.days if job.audit.window else 1):
        day = job.day - timedelta(days=back)
        try:
            sources[day] = opener.open(*job.data_of(day))
        except DataAbsentError:
            absent.append(day)
    return dict(reversed(sources.items())), absent[::-1]


def _recorded(match: Match) -> JoinMatches:
    return JoinMatches(
        data=match.table.name,
        on=list(match.table.on),
        rows=match.rows,
        matched=match.matched,
        match_rate=match.matched / match.rows if match.rows else None,
    )
