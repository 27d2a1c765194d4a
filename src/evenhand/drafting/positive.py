"""Which outcome is the positive one, and whether it is good for the person."""

from collections.abc import Collection, Iterator, Sequence

from evenhand.drafting.outline import Outline
from evenhand.drafting.profile import Column
from evenhand.drafting.questions import Choices, Question, split_names
from evenhand.errors import RefusedError, listing
from evenhand.labels import label_key, label_text, opposite_key
from evenhand.rows.outcomes import affirmative


def settle_positive(outline: Outline, choices: Choices) -> Iterator[Question]:
    columns = [outline.roles[role] for role in ("target", "prediction") if role in outline.roles]
    labels = _outcomes(columns, outline) if columns else {}
    shared = {label_key(label) for column in columns for label in outline.shared(column)}
    common = tuple(label for key, label in labels.items() if key in shared)
    if not columns:
        outline.positive = tuple(filter(None, map(label_text, choices.positive))) or ("selected",)
    elif given := split_names(choices.positive, labels.values()):
        outline.positive = tuple(dict.fromkeys(_named(g, columns, labels, outline) for g in given))
    elif yes := affirmative(labels.values()) or affirmative(common):
        outline.positive = (yes,)
        outline.guesses["positive"] = f"{yes!r}, the affirmative label"
    else:
        yield Question("positive", "Which label, or labels, are the positive outcome?", common)
    outline.positive_is = choices.positive_is or None
    if choices.positive_is is None:
        decision = f"a decision of {listing(outline.positive)}" if outline.positive else "that"
        text = f"Is {decision} good or bad for the person who gets it?"
        yield Question("positive-is", text, ("good", "bad"), optional=True)


def _named(given: str, columns: Sequence[Column], labels: Collection[str], outline: Outline) -> str:
    found = next(filter(None, (column.label(given) for column in columns)), None)
    if not found and list(labels) != [opposite_key(given)]:  # Else all were turned down.
        raise RefusedError(f"--positive {given!r} is not among {outline.listing(columns[0])}.")
    return found or given


def _outcomes(columns: Sequence[Column], outline: Outline) -> dict[str, str]:
    """The labels of the target and the predictions, by key."""
    first, last = columns[0], columns[-1]
    for column in columns:
        if not column.outcomes:
            raise RefusedError(
                f"Column {column.name!r} is empty or has too many values to hold labels. "
                "If it holds scores, give it as --score with a --threshold."
            )
    actual = {label_key(label): label for label in first.outcomes}
    predicted = [first.label(label) or label for label in last.outcomes]
    if not actual.keys() & set(map(label_key, predicted)) and len(actual) + len(predicted) > 2:
        raise RefusedError(
            f"Column {first.name!r} holds {outline.listing(first)} but {last.name!r} holds "
            f"{outline.listing(last)}. They need the same labels; or give a --score."
        )
    return {label_key(label): label for label in predicted} | actual
