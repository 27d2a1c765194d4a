"""The errors that evenhand raises on purpose, and the phrases that their messages share.

A message names the cause and the remedy. It may name columns, groups, labels and row numbers, but
never a cell that could identify a person: messages reach logs, alerts and Prefect's database.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class EvenhandError(Exception):
    """Something went wrong that evenhand can explain."""


class RefusedError(EvenhandError, ValueError):
    """An argument, an audit file or the data cannot be used as given."""


class DataNotReadyError(RefusedError):
    """The data is absent, out of reach or still being written, so a later try may work."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote the first values for a message: ``'a', 'b' and 3 more``."""
    quoted = [repr(str(value)[:80]) for value in values]
    shown = ", ".join(quoted[:most]) or "none"
    return shown if len(quoted) <= most else f"{shown} and {len(quoted) - most:,} more"


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists the choices."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(wrong.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=30)}."
