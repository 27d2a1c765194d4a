"""The decisions: where they come from, which outcome is positive, and which way a score runs."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.drafting import clues
from evenhand.drafting.outline import Choices, Outline, Question, split_names
from evenhand.drafting.profile import Column
from evenhand.errors import RefusedError, listing
from evenhand.labels import find_label, label_key, label_text, opposite_key
from evenhand.readers.headers import name_key
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.outcomes import affirmative, is_undecided
from evenhand.rows.shortlist import Shortlist

_DECISIVE_AUC = 0.8
_CUT_AUC = 0.999
"""The decisions are a cut-off on such a score, whichever others they follow."""


def draft_decisions(outline: Outline, choices: Choices) -> Iterator[Question]:
    outline.threshold, outline.scales = choices.threshold, clues.scales(outline.profile)
    trains = bool(choices.features) or not outline.roles.keys() & {"prediction", "score"}
    if "target" not in outline.roles and (choices.target is None or trains):
        text = "Which column holds what really happened?"
        needed = trains and bool(choices.features or outline.scales)
        question = outline.ask_for("target", text, optional=not needed)
        if needed or (choices.target is None and question.candidates):
            yield question
    if trains:
        yield from _draft_model(outline, choices)
    elif score := outline.roles.get("score"):
        if score.kind != "number":
            raise RefusedError(f"Column {score.name!r} does not hold numbers. Try --prediction.")
        if choices.threshold is None and "prediction" not in outline.roles:
            text = f"From which {score.name!r} up is a decision positive? Or 'below 5', or 'top 3'."
            yield Question("threshold", text)
        elif isinstance(top := choices.threshold, Shortlist):
            named = top.within and [outline.profile.column(top.within)]
            lists = named or clues.likely("within", outline.unused)
            outline.threshold = Shortlist(top=top.top, within=lists[0].name if lists else None)
            if lists and not top.within:
                outline.guesses["threshold"] = f"ranked within {lists[0].name!r}, going by its name"


def draft_amount(outline: Outline, choices: Choices) -> Iterator[Question]:
    for column in (outline.roles[role] for role in ("amount", "target") if role in outline.roles):
        if column.kind != "number":
            raise RefusedError(f"Column {column.name!r} does not hold numbers, as an amount must.")
    name, outline.more_is = outline.roles["amount"].name, choices.more_is
    outline.policy = {"metrics": ["mean", "bias", "mae"] if "target" in outline.roles else ["mean"]}
    if not choices.more_is:
        text = (
            f"Is more {name!r} good or bad for the person? If it is no decision, give --amount ''."
        )
        yield Question("more-is", text, ("good", "bad"))
    if choices.max_difference:
        with suppress(ValueError):
            outline.policy["max_difference"] = float(choices.max_difference)
    if "max_difference" not in outline.policy and (
        choices.more_is == "bad" or choices.max_difference
    ):
        yield Question(
            "max-difference", f"What is the largest acceptable gap in {name!r}, as a number?"
        )


def _draft_model(outline: Outline, choices: Choices) -> Iterator[Question]:
    profile, scales = outline.profile, {name_key(name): name for name in outline.scales}
    outline.features = [
        scales.get(name_key(name)) or profile.column(name).name
        for name in split_names(choices.features, profile.names)
    ]
    if not outline.features and scales and choices.threshold is None:
        outline.features = list(outline.scales)
        outline.guesses["model.features"] = f"{listing(outline.scales)}, for want of predictions"
    for name in outline.scales.keys() & outline.features:
        words = "{instrument}, with answers from {range[0]} to {range[1]} that are not yet reversed"
        outline.guesses[f"scales.{name}"] = words.format_map(outline.scales[name])
    if outline.features:
        return
    if choices.prediction is None and choices.threshold is None:
        yield outline.ask_for("prediction", "Which column holds the decisions?", optional=True)
    if choices.score is None:
        yield outline.ask_for("score", "Or which holds scores to cut?", optional=True)
    names = tuple(column.name for column in outline.unused)
    yield Question("features", "Or, with neither, which should a model learn from?", names)


def draft_positive(outline: Outline, choices: Choices) -> Iterator[Question]:
    columns = [outline.roles[role] for role in ("target", "prediction") if role in outline.roles]
    if isinstance(outline.stages, dict):  # Its values are no labels.
        columns.pop()
    labels = _outcomes(columns, outline) if columns else {}
    shared = {label_key(label) for column in columns for label in outline.shared(column)}
    common = tuple(label for key, label in labels.items() if key in shared)
    decided = [label for label in common if not is_undecided(label)]
    if not columns:
        outline.positive = tuple(filter(None, map(label_text, choices.positive))) or ("selected",)
    elif given := split_names(choices.positive, labels.values()):
        outline.positive = tuple(dict.fromkeys(_named(g, columns, labels, outline) for g in given))
    elif yes := affirmative(labels.values()) or affirmative(decided):
        outline.positive = (yes,)
        outline.guesses["positive"] = f"{yes!r}, the affirmative label"
    else:
        yield Question("positive", "Which label, or labels, are the positive outcome?", common)
    left = {*common} - {*decided, *outline.positive}
    if left and len(decided) > 1 and not outline.stages:
        outline.unknown = {column.name: sorted(left) for column in columns}
        outline.guesses["unknown"] = f"{listing(sorted(left))}, as cases with no decision"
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


def draft_score(outline: Outline, choices: Choices) -> None:
    roles, threshold = outline.roles, outline.threshold
    if "prediction" in roles and choices.score is None:
        _guess_score(outline)
    elif isinstance(threshold, Cutoff) and "score" in roles and "target" in roles:
        scores = roles["score"].numbers
        selected = np.where(np.isnan(scores), np.nan, threshold.decide(scores))
        # The AUC of a decision is its balanced accuracy.
        accuracy, error = _auc(selected, roles["target"], outline)
        if accuracy + 2 * error < 0.5:
            side, flag = ("high", "") if threshold.side == "below" else ("low", "below ")
            outline.notes.append(
                f"The decisions run against {roles['target'].name!r}: their balanced accuracy is "
                f"{accuracy:.0%}, so no run can pass. If {side} scores mean "
                f"{listing(outline.positive)}, give --threshold '{flag}{threshold.value:.12g}'."
            )


def _guess_score(outline: Outline) -> None:
    """A column named like a score may be one of the model's inputs, and not its output."""
    named = [outline.profile.column(c.name) for c in clues.likely("score", outline.unused)]
    prediction = outline.roles["prediction"]
    aucs = {c: _auc(c.numbers, prediction, outline)[0] for c in named if c.kind == "number"}
    scores = [column for column, auc in aucs.items() if auc >= _CUT_AUC] or [
        column for column, auc in aucs.items() if auc >= _DECISIVE_AUC
    ]
    if len(scores) == 1:
        outline.roles["score"] = scores[0]
        outline.guesses["columns.score"] = f"{scores[0].name!r}, which the decisions follow"


def _auc(values: NDArray[Any], outcomes: Column, outline: Outline) -> tuple[float, float]:
    """How well `values` rank the positive outcomes, and the standard error under chance."""
    labels = outcomes.batch.outcomes(outcomes.name, outline.positive)
    count = outline.roles.get("count")
    people = count.batch.counts(count.name) if count else 1
    is_positive = labels.isin([c for c in labels.categories if find_label(c, outline.positive)])
    sides = {"yes": is_positive * people, "no": (~is_positive & ~labels.isna()) * people}
    by_value = pd.DataFrame(sides, dtype=float).groupby(values).sum()
    yes, no = by_value.sum()
    if not yes * no:
        return math.nan, math.nan
    ranked_right = by_value["yes"] @ (by_value["no"].cumsum() - by_value["no"] / 2)
    return ranked_right / (yes * no), math.sqrt((yes + no + 1) / (12 * yes * no))
