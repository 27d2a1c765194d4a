"""Finding a run's data, reading it once, and judging it against the guards and the contracts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any

from evenhand.audit_file.schema import Audit
from evenhand.data_contracts.expectations import require_known
from evenhand.data_contracts.terms import Terms
from evenhand.errors import DataAbsentError, RefusedError, listing
from evenhand.executor import Executor
from evenhand.pipeline.job import Job
from evenhand.pipeline.stale_files import implied_freshness, without_copied_days
from evenhand.readers.joins.table import Match
from evenhand.readers.source import Source
from evenhand.rows.account import Remarks
from evenhand.rows.intake import cut_at_median
from evenhand.rows.needs import Needs
from evenhand.rows.normalising import Normalised, normalise
from evenhand.rows.opening import Opener
from evenhand.rows.plan import Plan, columns_read, plan_scan
from evenhand.rows.scan import Scan, scan_data
from evenhand.rows.validation import Validation, validate
from evenhand.store.manifest import JoinMatches


@dataclass(frozen=True)
class Found:
    plan: Plan
    terms: Terms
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
    contents: dict[date, tuple[str, ...]]
    """The hashes of each day's own data, where it has a {date}."""

    @property
    def outline(self) -> str:
        return f"{self.scan.received:,} rows, {self.scan.selected:,} of them selected"


def find_data(job: Job, needs: Needs) -> Found:
    audit = job.spec
    terms = _terms(job, needs)
    needs += Needs(guards=tuple(terms.guards))
    contracted = terms.columns
    columns = [*columns_read(audit, needs), *contracted]
    opener = Opener(audit, columns, job.window, job.data_day, job.shown_path, terms.dates)
    opened, absent = _open_days(job, opener)
    sources, matches = opener.complete(
        opened, if_needed=job.has_other_data or job.labels == "not yet"
    )
    unmatched = sum((_of_unmatched(match, audit) for match in matches), Remarks())
    plan = plan_scan(sources, audit, needs, job.window, contracted)
    terms = terms.without({name for name, why in plan.absences.items() if why})
    warning = f"The window has no data for {listing(absent)}."
    return Found(
        plan.changing(observer=terms.observer),
        terms,
        list(map(_recorded, matches)),
        Remarks(warnings=(warning,) if absent else ()) + unmatched,
    )


def load_contracts(found: Found) -> None:
    """Load Great Expectations, which takes seconds, and refuse expectations that it lacks."""
    require_known(found.terms.checks)


def read_data(job: Job, found: Found, executor: Executor | None) -> Read:
    plan = found.plan
    with ThreadPoolExecutor(1) as hashing:
        pending = [hashing.submit(source.fingerprints) for source in plan.sources.values()]
        if job.audit.cuts_at_median:
            plan = cut_at_median(plan, executor)
        scan = scan_data(plan, executor)
    inputs = [
        file | {"path": job.shown_path(scan.places.discreet(file["path"]))}
        for each in pending
        for file in each.result()
    ]
    contents = {
        day: hashes
        for (day, source), each in zip(plan.sources.items(), pending, strict=True)
        if day
        and all(hashes := tuple(f["sha256"] for f in each.result()[: len(source.files) or 1]))
    }
    return Read(plan, scan, inputs, found.joins, found.remarks, contents)


def validate_data(found: Found, read: Read) -> Validation:
    return validate(read.plan, read.scan, found.terms.judge(read.plan, read.scan))


def normalise_labels(job: Job, read: Read, validation: Validation) -> Normalised:
    """Refuse data that broke a rule; else merge spellings, and tell positive from negative."""
    validation.require_success()
    normalised = without_copied_days(job, normalise(read.plan, read.scan), read.contents)
    return replace(normalised, population=normalised.population.remarking(read.remarks))


def _terms(job: Job, needs: Needs) -> Terms:
    contracts, day = [*job.file.contracts, *implied_freshness(job)], job.data_day
    conditional = any(contract.has_row_conditions for contract in contracts)
    header = Opener(job.audit, [], day=day).header(*job.data_of(day)) if conditional else ()
    last_day = job.window[1] if job.window else day or job.last_complete_day
    terms = Terms.of(contracts, job.audit, last_day, header, [*needs.count_by.values()])
    return terms.apart_from(job.audit.columns.target) if job.labels == "not yet" else terms


def _open_days(job: Job, opener: Opener) -> tuple[dict[date | None, Source], list[date]]:
    """The audited day's data must be there. Earlier days may be absent, as long as one is not."""
    last = job.data_day
    if not (job.audit.is_dated and last):
        # Data that stands in for one day's is that day's.
        return {last if job.file.audit.is_dated else None: opener.open(*job.data_of(None))}, []
    sources: dict[date | None, Source] = {}
    absent = {}
    for back in range(job.audit.window.days if job.audit.window else 1):
        day = last - timedelta(days=back)
        try:
            sources[day] = opener.open(*job.data_of(day))
        except DataAbsentError as error:
            if day == job.day:
                raise
            absent[day] = error
    if not sources:
        raise absent[last]
    return dict(reversed(sources.items())), sorted(absent)


def _of_unmatched(match: Match, audit: Audit) -> Remarks:
    """Rows that `where` drops for want of a match never get to count as unknown."""
    name, share = match.table.name, 1 - match.matched / match.rows if match.rows else 0
    groups = set(map(audit.column_of, audit.protected))
    if share == 1 and groups.intersection(match.columns):
        raise RefusedError(
            f"No row of the data has a match in {name}, so nobody's group is known. Check that "
            f"the table has rows, and that {listing(match.table.on)} holds the same ids in both."
        )
    needed = [c for c, keeps in audit.where.items() if keeps.among or keeps.bounds]
    if round(share, 12) <= audit.policy.max_unknown or not {*needed} & {*match.columns}:
        return Remarks()
    lost = f"{share:.1%} of the rows have no match in {name}, so “where” leaves them out"
    # A table that gives nothing else may be meant as the list of who is audited.
    if {*groups, audit.columns.target}.intersection(match.columns):
        return Remarks(blind_spots=(f"{lost}: more than max_unknown allows.",))
    return Remarks(warnings=(f"{lost}.",))


def _recorded(match: Match) -> JoinMatches:
    return JoinMatches(
        data=match.table.name,
        on=list(match.table.on),
        rows=match.rows,
        matched=match.matched,
        match_rate=match.matched / match.rows if match.rows else None,
    )
