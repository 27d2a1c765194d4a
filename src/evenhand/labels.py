"""When two spellings are one label, for groups and outcomes alike."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache

INTERSECTION_JOINER = " & "

# 52.000 may be fifty-two thousand, so exactly three zeros stay.
_WHOLE_NUMBER = re.compile(
    r"(-?(?:0|[1-9]\d*))(?:[.,]0{1,2}|\.0{4,}|(?:\.0+)?[eE]\+00|(?<=^0)E-\d+)"
)
_TYPOGRAPHY = str.maketrans("\u2010\u2013\u2014\u2212\u2018\u2019\u201c\u201d", "----''\"\"")
_INVISIBLE = str.maketrans("", "", "\u200b\u2060\ufeff")
_TRUTH_KEYS = {"true": "1", "false": "0"}
_OPPOSITE_KEYS = {"1": "0", "0": "1", "yes": "no", "no": "yes", "y": "n", "n": "y"}


def label_text(value: object) -> str | None:
    """A value as a label: trimmed text, with 1.0 as ``1`` and 007 intact. None if it is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, Decimal):  # Its column's scale pads it: 0 may print as 0E-10.
        value = re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", f"{value:f}")
    text = " ".join(unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE).split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text or None


def label_key(value: object) -> str:
    """What a label's spellings share: case, typography and a full stop aside, and true as 1."""
    folded = (
        unicodedata.normalize("NFKC", label_text(value) or "").translate(_TYPOGRAPHY).casefold()
    )
    folded = folded.removesuffix(".") or folded
    return _TRUTH_KEYS.get(folded, folded)


@lru_cache(maxsize=256)
def label_keys(words: tuple[str, ...]) -> frozenset[str]:
    """The keys of a list of words that every batch is compared with."""
    return frozenset(map(label_key, words))


def opposite_key(value: object) -> str | None:
    """The key of the other half of 0/1, true/false, yes/no or y/n; None for any other label."""
    return _OPPOSITE_KEYS.get(label_key(value))


def find_label(wanted: object, labels: Iterable[str]) -> str | None:
    """The one of `labels` that `wanted` spells, if any."""
    key = label_key(wanted)
    return next((label for label in labels if label_key(label) == key), None)


def usual_spellings(people: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling to its label's most common one, whatever the order of the rows."""
    usual: dict[str, str] = {}
    for spelling, _ in Counter(dict(sorted(people.items()))).most_common():
        usual.setdefault(label_key(spelling), spelling)
    return {spelling: usual[label_key(spelling)] for spelling in people}
