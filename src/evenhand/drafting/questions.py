"""What the user has chosen, and what they must still be asked."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from evenhand.errors import RefusedError, listing
from evenhand.readers.headers import name_key
from evenhand.rows.cutoff import Cutoff


@dataclass(frozen=True)
class Choices:
    """The flags of `evenhand init`. None leaves a column to be guessed; "" says there is none."""

    name: str | None = None
    target: str | None = None
    prediction: str | None = None
    score: str | None = None
    id: str | None = None
    time: str | None = None
    count: str | None = None
    weight: str | None = None
    cluster: str | None = None
    positive: tuple[str, ...] = ()
    positive_is: str | None = None
    threshold: Cutoff | None = None
    protected: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    search: tuple[str, ...] = ()

    def answered(self, flag: str, answer: str, columns: Sequence[str] = ()) -> Self:
        """These choices with one more, as it was typed."""
        value: Any = answer
        if flag == "threshold":
            value = _threshold(answer)
        elif flag == "positive":
            value = (answer,)
        elif flag == "positive-is":
            value = answer.casefold()
            if value not in ("good", "bad", ""):
                raise RefusedError("Answer good or bad, or press Enter to leave it open.")
        elif flag in ("protected", "features"):
            value = split_names([answer], columns)
        return replace(self, **{flag.replace("-", "_"): value})


@dataclass(frozen=True)
class Question:
    flag: str
    text: str
    candidates: tuple[str, ...] = ()
    optional: bool = False

    def __str__(self) -> str:
        return self.text + (f" Candidates: {listing(self.candidates)}." if self.candidates else "")


def split_names(texts: Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
    """Names between commas. A comma within a `known` name, or in double quotes, is part of it."""
    with_comma = {tuple(map(name_key, name.split(","))): name for name in known if "," in name}
    lengths = sorted(set(map(len, with_comma)), reverse=True)
    names = []
    for text in texts:
        parts = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
        while parts:
            runs = (tuple(map(name_key, parts[:length])) for length in lengths)
            run = next((run for run in runs if run in with_comma), ())
            names.append(with_comma.get(run, parts[0].strip()))
            del parts[: len(run) or 1]
    return tuple(filter(None, names))


def _threshold(text: str) -> Cutoff:
    digits, is_below = re.subn(r"^\s*(below|under|<)", "", text, flags=re.IGNORECASE)
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise RefusedError("The threshold must be a number, such as 5, 0.5 or 'below 0.5'.")
    return Cutoff(number, "below" if is_below else "at least")
