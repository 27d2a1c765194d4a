"""The errors that evenhand raises on purpose, and the phrases that their messages share.

A message names the cause and the remedy. It may name columns, groups, labels and row numbers, but
never a cell that could identify a person: messages reach logs, alerts and Prefect's database.
"""

import errno
import os
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import PurePath
from typing import Any

RowNames = Callable[[Sequence[int]], list[str]]
_row_names = ContextVar[RowNames]("row_names")


class EvenhandError(Exception):
    """Something went wrong that evenhand can explain."""


class RefusedError(EvenhandError, ValueError):
    """An argument, an audit file or the data cannot be used as given."""


class DataNotReadyError(RefusedError):
    """The data is absent, out of reach or still being written, so a later try may work."""


class DataAbsentError(DataNotReadyError):
    """The place was reached, and nothing is there."""


def describe(error: BaseException) -> str:
    """Any error in words that are safe to record. A library's own message may quote rows."""
    if isinstance(error, EvenhandError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        path = f": {error.filename}" if error.filename else ""
        if not path and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            path = f" in the temporary folder, {tempfile.gettempdir()}, which TMPDIR chooses"
        return f"{os.strerror(error.errno)}{path}. Put that right and try again."
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames[:-1] if "evenhand" in PurePath(frame.filename).parts]
    places = [f"{PurePath(f.filename).name}:{f.lineno}" for f in [*ours[-3:], *frames[-1:]]]
    return (
        f"Unexpected {type(error).__name__} at {' > '.join(places)}. "
        "Its message is withheld, as it could quote the data; --debug shows it. Please report this."
    )


def whole_traceback(error: BaseException) -> str:
    """The error with all that led to it, concealed or not. It may quote data: never record it."""
    whole = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = whole
    while link:
        link.__suppress_context__ = False
        link = link.__cause__ or link.__context__
    return "".join(whole.format())


@contextmanager
def recordable_errors(conceal: Callable[[str], str] = str) -> Iterator[None]:
    """Let only errors out that hold neither data nor secrets."""
    try:
        yield
    except EvenhandError as error:
        error.args = (conceal(str(error)),)
        error.__context__ = error.__cause__ or error.__context__  # For `whole_traceback`.
        raise error from None
    except Exception as error:
        raise EvenhandError(conceal(describe(error))) from None


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote the first values for a message: ``'a', 'b', and 3 more``."""
    return some((repr(str(value)[:80]) for value in values), most, ", ") or "none"


def some(phrases: Iterable[str], most: int, separator: str = "; ") -> str:
    """The first phrases, and how many more there are."""
    listed = list(phrases)
    more = [f"and {len(listed) - most:,} more"] if len(listed) > most else []
    return separator.join([*listed[:most], *more])


def refuse_rows(wrong: Any, problem: str, remedy: str) -> None:
    """Refuse if the mask `wrong` marks any row, and name the first ones."""
    if wrong.any():
        rows = wrong.nonzero()[0][:5]
        first = ", ".join(names(rows) if (names := _row_names.get(None)) else map(str, rows + 1))
        raise RefusedError(
            f"{problem} in {wrong.sum():,} of {wrong.size:,} rows (first rows: {first}). {remedy}"
        )


@contextmanager
def naming_rows(names: RowNames) -> Iterator[None]:
    """Let `refuse_rows` name rows as their file does, in code that sees only arrays."""
    token = _row_names.set(names)
    try:
        yield
    finally:
        _row_names.reset(token)


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists the choices."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(wrong.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=30)}."


def column_text(name: str) -> str:
    return f"Column {name!r}" if name else "A column"
