"""Values that stand where an answer should be."""

import re

import numpy as np

from evenhand.labels import label_key, label_keys
from evenhand.readers.values import MISSING_WORDS
from evenhand.rows.protected import Protected
from evenhand.statistics.pairs import Flags, Floats

_NO_ANSWER = re.compile(
    r"((race|sex|gender|ethnicity|age|information|data) (is )?)?"
    r"(unknown|unk|unspecified|undisclosed|unreported|unavailable|undeclared|missing|refused|blank"
    r"|withheld|(not|no) (known|stated|given|specified|provided|available|applicable|reported"
    r"|disclosed|recorded|collected|declared|answered|answer|response|data)( by applicant.*)?"
    r"|(i )?(declined?|refused?)( to .*)?|(i )?(do not|don't) know"
    r"|(i )?(would )?(prefers? not|rather not|choose not|(do not|don't) wish) (to )?.*)"
)
# Statistical agencies' codes for no answer: -1, -99, 0, 8, 97, 999 and the like.
_USUAL_CODE = re.compile(r"-\d+|0|([789])\1*|9+[6-8]")
_LARGE_CODES = (777, 888, 997, 998, 999, 7777, 8888, 9997, 9998, 9999, 99999)
_OLDEST = 130


def is_placeholder(label: str) -> bool:
    """Whether a group's label says that no answer was given, as "Prefer not to say" does."""
    return bool(_NO_ANSWER.fullmatch(re.sub(r"[_-]+", " ", label_key(label)).strip("()[] ")))


def is_no_answer(label: str, settings: Protected) -> bool:
    return is_placeholder(label) and not settings.names(label)


def may_be_missing(label: str) -> bool:
    """`NA` and `None` mostly mean an empty cell, but can be North America, or no religion."""
    return label_key(label) in label_keys(MISSING_WORDS)


def is_ordinary_code(value: str) -> bool:
    """Whether it is a number that one column may use for no answer, and another for a real one."""
    return value.isdecimal() and not _USUAL_CODE.fullmatch(value)


def are_codes(numbers: Floats, column: str, cuts: tuple[float, ...]) -> Flags:
    """Which of the numbers that are to be cut into bands are surely codes, and no amounts."""
    if min(cuts) <= 0:
        return np.zeros(len(numbers), dtype=bool)
    codes = np.isin(-numbers, (1, 2, 7, 8, 9, 77, 88, 97, 98, 99, *_LARGE_CODES))
    if max(cuts) < _OLDEST and "age" in re.split(r"[\W_]+", column.casefold()):
        return np.asarray((numbers < 0) | (numbers > _OLDEST))
    return np.asarray(codes | (np.isin(numbers, _LARGE_CODES) & (max(cuts) < _OLDEST)))
