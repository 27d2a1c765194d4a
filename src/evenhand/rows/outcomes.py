"""Which outcome labels belong in the data, and which of them is the positive one."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

from evenhand.errors import RefusedError, listing
from evenhand.labels import find_label, label_key, opposite_key
from evenhand.limits import SHARED_BY
from evenhand.plain_text import counted


def is_undecided(label: str) -> bool:
    """Whether a label says that a case is still open, or that the person left it."""
    words = r"\b(withdr[ae]wn?|pending|in[ _-]progress|(in|under)[ _-]review|on[ _-]hold)\b"
    return bool(re.search(words, label_key(label)))


def is_foreign(positive: str, labels: Collection[str]) -> bool:
    """Whether `positive` cannot be one of this data's labels.

    It may be absent only because nobody got it: then there is one label, which must not look like
    a misspelling of it or belong to another pair, as 0 does beside yes.
    """
    keys = set(map(label_key, labels))
    if not keys or label_key(positive) in keys:
        return False
    if len(keys) > 1:
        return True
    (only,) = keys
    if only.isdigit() and label_key(positive).isdigit():
        return False
    if opposite_key(only) or opposite_key(positive):
        return only != opposite_key(positive)
    is_negation = only.endswith(label_key(positive))
    return not is_negation and bool(get_close_matches(label_key(positive), keys, cutoff=0.8))


def unknown_labels(
    found: Mapping[str, Collection[str]], positive: Collection[str], negative: Collection[str] = ()
) -> set[str]:
    """The labels that look like mistakes, and so must not count as negative in silence.

    `found` has the labels of each outcome column of the count table. Unless `negative` lists them,
    the doubtful ones among more than two are a prediction that the target never takes, numbers
    with no target to show that they are classes, and anything beside a complete pair, such as yes
    and no, that is not in both target and predictions. So is a case that was never decided.
    """
    labels = set().union(*found.values())
    others = set(map(label_key, labels)) - set(map(label_key, positive))
    actual = set(map(label_key, found.get("actual", ())))
    predicted = set(map(label_key, found.get("predicted", ())))
    if negative:
        doubtful = others - set(map(label_key, negative))
    elif len(others) <= 1:
        doubtful = set()
    elif len(positive) == 1 and (opposite := opposite_key(*positive)) in others:
        doubtful = others - {opposite} - (actual & predicted)
    elif not actual and all(re.fullmatch(r"[-\d.,]+", key) for key in others):
        doubtful = others
    else:
        doubtful = others - actual if actual & others else set()
    if not negative and len(others) > 1:
        doubtful |= set(filter(is_undecided, others))
    return {label for label in labels if label_key(label) in doubtful}


def affirmative(labels: Collection[str]) -> str | None:
    """The positive label of a column of 0/1, true/false or yes/no, even if nobody has it."""
    keys = set(map(label_key, labels))
    for yes in ("yes", "y"):
        if keys and keys <= {yes, opposite_key(yes)}:
            return find_label(yes, labels) or yes
    if keys and keys <= {"0", "1"}:
        return find_label("1", labels) or ("1" if "0" in labels else "true")
    return None


def shared_labels(people: Mapping[str, int]) -> list[str]:
    """The labels that may be named. A rare one may be a person's own text, in the wrong cell."""
    return sorted(label for label, n in people.items() if n >= SHARED_BY or opposite_key(label))


def label_listing(people: Mapping[str, int], among: Collection[str] | None = None) -> str:
    wanted = people.keys() if among is None else among
    named = [label for label in shared_labels(people) if label in wanted]
    parts = [listing(named, most=30)] if named or not wanted else []
    if rare := len(wanted) - len(named):
        parts.append(counted(rare, "rare value"))
    return " and ".join(parts)


def choose_positive(labels: Mapping[str, int], usual: str | None = None) -> str:
    """The label that counts as positive where none is named."""
    if chosen := (usual or affirmative(labels)) if labels else "1":
        return chosen
    raise RefusedError(f"Name the `positive` label. Choose from {label_listing(labels)}.")
