"""What the user has chosen, and what they must still be asked."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from evenhand.errors import RefusedError, listing
from evenhand.readers.headers import name_key


class Threshold(NamedTuple):
    at: float
    is_below: bool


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
    threshold: Threshold | None = None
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


class UnansweredError(RefusedError):
    """The data does not say enough for a draft."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = tuple(questions)
        lines = [f"--{q.flag}{' (optional)' if q.optional else ''}: {q}" for q in questions]
        super().__init__(
            "\n  ".join(["The data does not say everything. Answer with flags:", *lines])
        )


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


def _threshold(text: str) -> Threshold:
    digits, is_below = re.subn(r"^\s*(below|under|<)", "", text, flags=re.IGNORECASE)
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise RefusedError("The threshold must be a number, such as 5, 0.5 or 'below 0.5'.")
    return Threshold(number, bool(is_below))
