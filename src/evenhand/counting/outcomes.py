"""Which outcome labels belong in the data, and which of them is the positive one."""

from collections.abc import Collection
from difflib import get_close_matches

from evenhand.errors import listing
from evenhand.labels import find_label, label_key, opposite_key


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


def stray_labels(actual: Collection[str], predicted: Collection[str], positive: str) -> set[str]:
    """The keys of labels that look like mistakes, which must not count as negative in silence.

    Among more than two labels, those are a prediction that the target never takes, and anything
    beside a complete pair, such as yes and no, that only one column holds.
    """
    in_target, in_predictions = set(map(label_key, actual)), set(map(label_key, predicted))
    others = (in_target | in_predictions) - {label_key(positive)}
    if len(others) <= 1:
        return set()
    if (opposite := opposite_key(positive)) in others:
        return others - {opposite} - (in_target & in_predictions)
    return others - in_target if in_target - {label_key(positive)} else set()


def affirmative(labels: Collection[str]) -> str | None:
    """The positive label of a column of 0/1, true/false or yes/no, even if nobody has it."""
    keys = set(map(label_key, labels))
    if keys and keys <= {"yes", "no"}:
        return find_label("yes", labels) or "yes"
    if keys and keys <= {"0", "1"}:
        return find_label("1", labels) or ("1" if "0" in labels else "true")
    return None


def foreign_positive_message(positive: str, labels: Collection[str]) -> str:
    return f"`positive` is {positive!r}, but the labels are {listing(sorted(labels))}. Name one."


def absent_privileged_message(privileged: str, column: str, groups: Collection[str]) -> str:
    return (
        f"`privileged` is {privileged!r}, but the groups in {column!r} are "
        f"{listing(sorted(groups), most=30)}. Name one."
    )


def stray_labels_message(stray: Collection[str], known: Collection[str]) -> str:
    return f"{listing(sorted(stray))} cannot be placed beside the labels {listing(sorted(known))}."
