"""A run's way in: its job's days, contracts and hashes around the steps of `rows.intake`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from evenhand.audit_file.schema import Audit
from evenhand.data_contracts.expectations import require_known
from evenhand.data_contracts.terms import Terms
from evenhand.errors import RefusedError, listing
from evenhand.executor import Executor
from evenhand.pipeline.inputs import implied_freshness, without_copied_days
from evenhand.pipeline.job import Job
from evenhand.readers.joins.table import Match
from evenhand.readers.source import open_source
from evenhand.rows.account import Remarks
from evenhand.rows.intake import Normalised, normalise
from evenhand.rows.needs import Needs
from evenhand.rows.plan import Plan, plan_scan
from evenhand.rows.scan import Scan, scan_data
from evenhand.rows.validation import Validation


def find_data(job: Job, needs: Needs) -> Plan:
    """Open the data and join its tables."""
    plan = plan_scan(job.request, job.spec, needs, _terms(job, needs))
    unmatched = (_of_unmatched(match, job.spec) for match in plan.joins)
    return replace(plan, remarks=sum(unmatched, plan.remarks))


def load_contracts(plan: Plan) -> None:
    """Load Great Expectations, which takes seconds, and refuse expectations that it lacks."""
    require_known(plan.terms.checks if plan.terms else ())


def read_data(job: Job, plan: Plan, executor: Executor | None) -> Scan:
    """Scan the data while its files are hashed."""
    with ThreadPoolExecutor(1) as hashing:
        pending = {day: hashing.submit(each.fingerprints) for day, each in plan.sources.items()}
        scan = scan_data(plan, executor)
    for day, files in pending.items():
        scan.inputs[day] = [
            file | {"path": job.shown_path(scan.places.discreet(file["path"]))}
            for file in files.result()
        ]
    return scan


def normalise_labels(job: Job, plan: Plan, scan: Scan, validation: Validation) -> Normalised:
    """Refuse data that broke a rule; else merge spellings, and tell positive from negative."""
    validation.require_success()
    normalised = normalise(plan, scan)
    contents = {
        day: tuple(file["sha256"] for file in files[: len(plan.sources[day].files) or 1])
        for day, files in scan.inputs.items()
        if day and files
    }
    return replace(normalised, population=without_copied_days(job, normalised.population, contents))


def _terms(job: Job, needs: Needs) -> Terms:
    audit, contracts, day = job.audit, [*job.file.contracts, *implied_freshness(job)], job.data_day
    header: list[str] = []
    if any(contract.has_row_conditions for contract in contracts):
        data, query = job.data_of(day)
        options = replace(audit.read_options, query=query)
        tables = [join.of_day(day).open((), audit.timezone) for join in audit.join]
        for source in open_source(data, None, options, missing_ok=True), *tables:
            header += source.header
    last_day = job.window[1] if job.window else day or job.last_complete_day
    terms = Terms.of(contracts, audit, last_day, header, [*needs.count_by.values()])
    return terms.apart_from(audit.columns.target) if job.labels == "not yet" else terms


def _of_unmatched(match: Match, audit: Audit) -> Remarks:
    """Rows that `where` drops for want of a match never get to count as unknown."""
    name, share = match.data, 1 - match.matched / match.rows if match.rows else 0
    groups = set(map(audit.column_of, audit.protected))
    if share == 1 and groups.intersection(match.columns):
        raise RefusedError(
            f"No row of the data has a match in {name}, so nobody's group is known. Check that "
            f"the table has rows, and that {listing(match.on)} holds the same ids in both."
        )
    needed = [c for c, keeps in audit.where.items() if keeps.among or keeps.bounds]
    if round(share, 12) <= audit.policy.max_unknown or not {*needed} & {*match.columns}:
        return Remarks()
    lost = f"{share:.1%} of the rows have no match in {name}, so “where” leaves them out"
    # A table that gives nothing else may be meant as the list of who is audited.
    if {*groups, audit.columns.target}.intersection(match.columns):
        return Remarks(blind_spots=(f"{lost}: more than max_unknown allows.",))
    return Remarks(warnings=(f"{lost}.",))
