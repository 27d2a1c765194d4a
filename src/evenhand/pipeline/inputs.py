"""Telling whether a day's inputs have changed, without reading their rows."""

from contextlib import suppress
from dataclasses import replace

from evenhand.errors import DataAbsentError
from evenhand.pipeline.job import Job
from evenhand.readers.lakehouse.finding import find_snapshot
from evenhand.readers.locations import list_files
from evenhand.readers.options import ReadOptions
from evenhand.readers.window import Window
from evenhand.store.manifest import sha256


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
                location = join.data.replace("{date}", str(day))
                stamps.append(_stamp(location, join.read_options_in(audit.timezone), None))
    return stamps


def _stamp(location: str, options: ReadOptions, window: Window | None) -> object:
    if snapshot := find_snapshot(location, options, window):
        return sorted(snapshot.files)
    return [(file.name, file.size, list(map(str, file.stamp))) for file in list_files(location)]
