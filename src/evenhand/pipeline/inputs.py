"""Telling whether a day's inputs are new: since its last run, and since the day before."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from evenhand.audit_file.contract import Contract
from evenhand.errors import DataAbsentError, DataNotReadyError, RefusedError, listing
from evenhand.pipeline.job import Job
from evenhand.readers.files import list_files
from evenhand.readers.joins.table import on_day
from evenhand.readers.lakehouse.finding import find_snapshot
from evenhand.readers.options import ReadOptions
from evenhand.readers.window import Window
from evenhand.rows.account import Remarks
from evenhand.rows.population import Population
from evenhand.rows.reading import FILE_DAY
from evenhand.store.manifest import sha256

# With fewer people, two days can be identical by chance; a table of counts the more easily.
_FEWEST_ROWS, _FEWEST_COUNTED = 10, 1_000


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
    job: Job, population: Population, contents: Mapping[date, object]
) -> Population:
    """Count a window's identical files once. With a time column, their rows' days do that."""
    if len(contents) < 2 or job.audit.columns.time:
        return population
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
    return population.remarking(Remarks(warnings=(warning,) if copies else ()))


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
