"""Daily data that is an earlier day's over again, as when an export has stopped."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta

from evenhand.audit_file.contract import Contract
from evenhand.errors import DataNotReadyError, RefusedError, listing
from evenhand.pipeline.job import Job
from evenhand.readers.locations import list_files
from evenhand.rows.account import Remarks
from evenhand.rows.normalising import Normalised
from evenhand.rows.reading import FILE_DAY

# With fewer people, two days can be identical by chance; a table of counts the more easily.
_FEWEST_ROWS, _FEWEST_COUNTED = 10, 1_000


def implied_freshness(job: Job) -> list[Contract]:
    """A day's file has that day's rows or, if it is named for when it was made, the day before's.

    A window has its own rule for a silent feed, and a contract may state another.
    """
    audit, day = job.audit, job.data_day
    is_stated = any(contract.freshness for contract in job.file.contracts)
    if not (day and audit.is_dated and audit.columns.time) or audit.window or is_stated:
        return []
    within = "1d" if _is_yesterdays(job, day) else "2d"
    return [Contract.model_validate({"freshness": {"within": within}})]


def without_copied_days(
    job: Job, normalised: Normalised, contents: Mapping[date, object]
) -> Normalised:
    """Count a window's identical files once. With a time column, their rows' days do that."""
    population = normalised.population
    if len(contents) < 2 or job.audit.columns.time:
        return normalised
    file_day = population.contingency[FILE_DAY].astype("datetime64[s]").dt.date
    sizes = population.contingency["n"].groupby(file_day).sum()
    fewest = _FEWEST_COUNTED if job.audit.columns.count else _FEWEST_ROWS
    first_with: dict[object, date] = {}
    copies = [
        day
        for day, content in sorted(contents.items())
        if sizes.get(day, 0) >= fewest and first_with.setdefault(content, day) != day
    ]
    if job.day and job.day in copies:
        raise DataNotReadyError(
            f"The data of {job.day} is identical to that of {first_with[contents[job.day]]}, so "
            "its people would count twice. Check the job that exports it."
        )
    warning = f"The data of {listing(copies)} is identical to an earlier day's, and is left out."
    population = population.without(file_day.isin(copies), "day_in_another_file")
    remarks = Remarks(warnings=(warning,) if copies else ())
    return replace(normalised, population=population.remarking(remarks))


def _is_yesterdays(job: Job, day: date) -> bool:
    (today, query), (before, _) = job.data_of(day), job.data_of(day - timedelta(1))
    try:
        both = [list_files(data) for data in (today, before) if query is None]
    except RefusedError:
        return False
    if not both or [f.size for f in both[0]] != [f.size for f in both[1]]:
        return False
    pairs = zip(*both, strict=True)
    return all(a.fingerprint()["sha256"] == b.fingerprint()["sha256"] for a, b in pairs)
