"""A run's inputs: whether they are new, and its days, contracts and hashes around `rows.intake`."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from evenhand.audit_file.contract import Contract
from evenhand.audit_file.schema import Audit
from evenhand.data_contracts.expectations import require_known
from evenhand.data_contracts.terms import Terms
from evenhand.errors import DataAbsentError, DataNotReadyError, RefusedError, listing
from evenhand.executor import Executor
from evenhand.pipeline.job import Job
from evenhand.policy.holes import Hole
from evenhand.readers.files import list_files
from evenhand.readers.joins.table import Match, on_day
from evenhand.readers.lakehouse.finding import find_snapshot
from evenhand.readers.options import ReadOptions
from evenhand.readers.source import open_source
from evenhand.readers.values import Window
from evenhand.rows.account import Remarks
from evenhand.rows.needs import Needs
from evenhand.rows.normalising import Normalised, normalise
from evenhand.rows.plan import Plan, plan_scan
from evenhand.rows.population import Population
from evenhand.rows.reading import FILE_DAY
from evenhand.rows.scan import Scan, scan_data
from evenhand.rows.validation import Validation
from evenhand.store.manifest import sha256

# With fewer people, two days can be identical by chance; a table of counts the more easily.
_FEWEST_ROWS, _FEWEST_COUNTED = 10, 1_000
_COPY = (
    "The data of {} is identical to that of {}, so its people would count twice. "
    "Check the job that exports it."
)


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
    return replace(
        normalised, population=_without_copied_days(job, normalised.population, contents)
    )


def _terms(job: Job, needs: Needs) -> Terms:
    audit, contracts, day = job.audit, [*job.file.contracts, *_implied_freshness(job)], job.data_day
    header: list[str] = []
    if any(contract.has_row_conditions for contract in contracts):
        data, query = job.data_of(day)
        options = replace(audit.read_options, query=query)
        tables = [join.of_day(day).open((), audit.timezone) for join in audit.join]
        for source in open_source(data, None, options, missing_ok=True), *tables:
            header += source.header
    last_day = job.window[1] if job.window else day or job.last_complete_day
    terms = Terms.of(contracts, audit, last_day, header, [*needs.count_by.values()])
    return terms.without([audit.columns.target]) if job.labels == "not yet" else terms


def _of_unmatched(match: Match, audit: Audit) -> Remarks:
    """Rows that `where` drops for want of a match never get to count as unknown."""
    name, share = match.data, 1 - match.matched / match.rows if match.rows else 0
    groups, left_empty = set(audit.group_columns), {*match.columns} - {*match.filled}
    if share == 1 and groups & left_empty:
        raise RefusedError(
            f"No row of the data has a match in {name}, so nobody's group is known. Check that "
            f"the table has rows, and that {listing(match.on)} holds the same ids in both."
        )
    # A decision whose key is broken is taken for the value `otherwise`.
    named = audit.columns
    decisions = {named.prediction, named.score, named.amount, named.candidate, *audit.decided_by}
    if round(match.unclaimed, 12) > audit.policy.max_unknown and decisions & {*match.filled}:
        return Remarks(holes=(Hole(kind="unclaimed", attribute=name, share=match.unclaimed),))
    if share == 1 and match.filled:
        return Remarks(warnings=(f"No row has a match in {name}, so all take its “otherwise”.",))
    needed = [c for c, keeps in audit.where.items() if keeps.among or keeps.bounds]
    if round(share, 12) <= audit.policy.max_unknown or not {*needed} & left_empty:
        return Remarks()
    lost = f"{share:.1%} of the rows have no match in {name}, so “where” leaves them out"
    # A table that gives nothing else may be meant as the list of who is audited.
    if {*groups, audit.columns.target}.intersection(match.columns):
        return Remarks(holes=(Hole(kind="unmatched", attribute=name, share=share),))
    return Remarks(warnings=(f"{lost}.",))


def input_stamp(job: Job) -> str | None:
    """A hash of the names, sizes and times of the files of the day's data and of its joins.

    It is None for a query, whose rows cannot be known without running it, and it takes no account
    of a joined one. Raises DataAbsentError if the day's data is not there.
    """
    if job.audit.query is not None or job.frame is not None:
        return None
    matured = replace(job, labels="matured")
    stamps = _stamps(matured if job.delay and not job.is_read_twice else job)
    if job.is_read_twice:
        with suppress(DataAbsentError):
            stamps += _stamps(matured)
    return sha256(repr(stamps).encode())


def _stamps(job: Job) -> list[object]:
    audit, day = job.audit, job.data_day
    window = Window(audit.columns.time, *job.window) if audit.columns.time and job.window else None
    stamps = [_stamp(job.data_of(day)[0], audit.read_options, window)]
    for join in audit.join:
        if join.query is None:
            with suppress(DataAbsentError):
                location = on_day(join.data, day)
                stamps.append(_stamp(location, join.read_options_in(audit.timezone), None))
    return stamps


def _stamp(location: str, options: ReadOptions, window: Window | None) -> object:
    if snapshot := find_snapshot(location, options, window):
        return sorted(snapshot.files)
    return [(file.name, file.size, list(map(str, file.stamp))) for file in list_files(location)]


def _implied_freshness(job: Job) -> list[Contract]:
    """A day's file has that day's rows or, if it is named for when it was made, the day before's.

    A window has its own rule for a silent feed, and a contract may state another.
    """
    audit, day = job.audit, job.data_day
    is_stated = any(contract.freshness for contract in job.file.contracts)
    if not (day and audit.is_dated and audit.columns.time) or audit.window or is_stated:
        return []
    within = "1d" if _copied_day(job, day) == day - timedelta(1) else "2d"
    return [Contract.model_validate({"freshness": {"within": within}})]


def _without_copied_days(
    job: Job, population: Population, contents: Mapping[date, object]
) -> Population:
    """A copy of an earlier day's file is late data, and in a window counts once.

    With a time column, their rows' days do that.
    """
    audit = job.audit
    fewest = _FEWEST_COUNTED if audit.columns.count else _FEWEST_ROWS
    is_alone = audit.is_dated and not (audit.window or any(join.is_dated for join in audit.join))
    if is_alone and job.day == job.data_day and not audit.columns.time:
        before = job.day and population.size >= fewest and _copied_day(job, job.day)
        if before:
            raise DataNotReadyError(_COPY.format(job.day, before))
    if len(contents) < 2 or audit.columns.time:
        return population
    file_day = population.contingency[FILE_DAY].astype("datetime64[s]").dt.date
    sizes = population.contingency["n"].groupby(file_day).sum()
    first_with: dict[object, date] = {}
    copies = [
        day
        for day, content in sorted(contents.items())
        if sizes.get(day, 0) >= fewest and first_with.setdefault(content, day) != day
    ]
    if job.day and job.day in copies:
        raise DataNotReadyError(_COPY.format(job.day, first_with[contents[job.day]]))
    warning = f"The data of {listing(copies)} is identical to an earlier day's, and is left out."
    population = population.without(file_day.isin(copies), "day_in_another_file")
    return population.remarking(Remarks(warnings=(warning,) if copies else ()))


def _copied_day(job: Job, day: date) -> date | None:
    """The last day of the week before that has files, if they are the same as this day's."""
    today, query = job.data_of(day)
    for before in (day - timedelta(back) for back in range(1, 8) if query is None):
        with suppress(RefusedError):
            both = [list_files(data) for data in (today, job.data_of(before)[0])]
            is_copy = [f.size for f in both[0]] == [f.size for f in both[1]] and all(
                a.fingerprint()["sha256"] == b.fingerprint()["sha256"]
                for a, b in zip(*both, strict=True)
            )
            return before if is_copy else None
    return None
